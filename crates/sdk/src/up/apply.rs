//! The stages overlap: each node, and then each add-on, starts the moment that what it needs exists.

use futures::future::try_join_all;
use talos_cloud_core::spec::{Host, NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Error, ErrorClass, NodeName, Result, Stage, Values};
use talos_cloud_engine::{Change, LockedState};

use super::{Run, Summary};
use crate::nodes::Nursery;
use crate::wait::until;

impl Run {
    pub(super) async fn apply(&self, lock: &LockedState, changes: Vec<Change>) -> Result<Summary> {
        let is_saved = self.cluster.load_state()?.is_some_and(|stored| {
            stored.versions == self.state.versions
                && stored.bootstrap == self.state.bootstrap
                && stored.credentials_digest == self.state.credentials_digest
        });
        if !is_saved {
            lock.save(&self.state)?;
        }

        let (spec, events) = (&self.blueprint.spec, &self.cluster.events);
        let values = Values::new(&self.graph);
        let reach = self.reach()?;
        if spec.only_region.is_some() {
            reach.add_control_planes(spec, &self.cloud.survey);
        }
        let names = spec.nodes().map(|(_, node)| node.name.clone());
        let new_machines = names.filter(|name| !self.cloud.survey.machines.contains_key(name)).collect();
        let nursery = Nursery::new(&self.blueprint, &reach, events, (&self.state, lock), new_machines);

        let infrastructure = self.cloud.engine.apply(&self.graph, &self.cloud.observed, &values);
        let nodes = spec.nodes_in_scope().filter(|_| self.until >= Stage::Talos);
        let nodes: Vec<_> = nodes.map(|(pool, node)| self.tend(&nursery, &values, pool, node)).collect();
        let workloads = async {
            if self.until < Stage::Talos {
                return Ok(None);
            }
            nursery.etcd_runs().await;
            let endpoints = values.wait(&self.declared.endpoints).await?;
            let progress = events.start(Action::Wait, "kubernetes", "API");
            let kubernetes = until(reach.pace, progress, || reach.kubernetes(&endpoints)).await?;
            self.install_addons(&kubernetes, &values, &lock.scratch_folder()?).await
        };
        let ((), _, root_application) = futures::try_join!(infrastructure, try_join_all(nodes), workloads)?;

        let endpoints = values.wait(&self.declared.endpoints).await?;
        let address = |host: &Host| if let Host::Address(address) = host { Some(*address) } else { None };
        let (endpoint, addresses) =
            (endpoints.public_url(spec.endpoint_host.as_ref()), endpoints.public.iter().filter_map(address));
        Ok(Summary { stage: self.until, endpoint, addresses: addresses.collect(), changes, root_application })
    }

    async fn tend(&self, nursery: &Nursery<'_>, values: &Values, pool: &Pool, node: &NodeSpec) -> Result<()> {
        let machine = self.declared.machines.get(&node.name);
        let machine =
            machine.ok_or_else(|| Error::permanent(format!("the provider declared no machine for {}", node.name)))?;
        let (machine, endpoints) = values.wait(&machine.zip(&self.declared.endpoints)).await?;
        // A configured worker has no Talos API until it has joined. With no cluster to join, it could not even be reset.
        if pool.role == Role::Worker {
            nursery.etcd_runs().await;
        }
        let inspect = || self.cloud.provider.inspect(&node.name, &machine);
        let machine = match inspect().await {
            Err(error) if error.class().may_pass() => {
                let progress = self.cluster.events.start(Action::Wait, "machine", &node.name);
                until(self.cluster.environment.pace, progress, inspect).await?
            }
            outcome => outcome?,
        };
        match nursery.tend(pool, &node.name, &machine, &endpoints).await {
            Err(error) if error.class() == ErrorClass::TimedOut => Err(match nursery.culprit(&node.name) {
                // Their deadlines pass at nearly the same time, and the first ends the run.
                Some((other, reason)) => {
                    let error = error.followed_by(format_args!("node {other}: {reason}"));
                    self.with_console(error, &other).await
                }
                None => self.with_console(error, &node.name).await,
            }),
            outcome => outcome,
        }
    }

    async fn with_console(&self, error: Error, node: &NodeName) -> Error {
        let console =
            tokio::time::timeout(self.cluster.environment.pace.answer * 4, self.cloud.provider.console(node)).await;
        match console {
            Ok(Some(log)) => {
                error.followed_by(format_args!("the end of the console log of {node}:\n{}", log.trim_end()))
            }
            _ => error,
        }
    }
}
