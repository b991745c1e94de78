//! A cluster's first run. The stages overlap: each node, and then each add-on, starts the moment that it can.

use futures::future::try_join_all;
use talos_cloud_core::spec::{NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Error, ErrorClass, NodeName, Result, Values};
use talos_cloud_kube::argocd::SyncResult;

use super::Run;
use crate::Stage;
use crate::ledger::Ledger;
use crate::nodes::Nursery;
use crate::wait::until;

impl Run {
    /// A restore founds only the control planes, and leaves the rest to the planner.
    pub(super) async fn found(&mut self, ledger: &Ledger) -> Result<Option<SyncResult>> {
        let (Self { site, round, reach, .. }, events) = (&*self, &self.cluster.events);
        let (spec, snapshot) = (&site.blueprint.spec, self.errand.restore.as_ref());
        let values = Values::new(&round.graph);
        reach.set_control_planes(Vec::new()).await;
        let names = spec.nodes().map(|(_, node)| node.name.clone());
        let new_machines = names.filter(|name| !round.survey.machines.contains_key(name)).collect();
        let nursery = Nursery::new(&site.blueprint, reach, events, (ledger, snapshot), new_machines);

        let infrastructure = site.engine.apply(&round.graph, &round.observed, &values);
        let nodes = spec.nodes_in_scope().filter(|(pool, _)| snapshot.is_none() || pool.role == Role::ControlPlane);
        let nodes: Vec<_> = nodes.map(|(pool, node)| self.tend(&nursery, &values, pool, node)).collect();
        let workloads = async {
            if snapshot.is_some() {
                return Ok(None);
            }
            nursery.etcd_runs().await;
            let endpoints = values.wait(&round.declared.endpoints).await?;
            let kubernetes = self.await_kubernetes(&endpoints).await?;
            let root_application = self.install_addons(&kubernetes, &values, &ledger.lock.scratch_folder()?).await?;
            if self.until >= Stage::Addons {
                self.await_api_servers(&kubernetes).await?;
            }
            Ok(root_application)
        };
        let ((), _, root_application) = futures::try_join!(infrastructure, try_join_all(nodes), workloads)?;
        self.round.values = values;
        ledger.update(|state| state.record_addresses(&self.round.machines())).await?;
        Ok(root_application)
    }

    async fn tend(&self, nursery: &Nursery<'_>, values: &Values, pool: &Pool, node: &NodeSpec) -> Result<()> {
        let machine = self.round.declared.machines.get(&node.name);
        let machine =
            machine.ok_or_else(|| Error::permanent(format!("the provider declared no machine for {}", node.name)))?;
        let (machine, endpoints) = values.wait(&machine.zip(&self.round.declared.endpoints)).await?;
        // A configured worker has no Talos API until it has joined. With no cluster to join, it could not even be reset.
        if pool.role == Role::Worker {
            nursery.etcd_runs().await;
        }
        let inspect = || self.site.provider.inspect(&node.name, &machine);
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

    pub(super) async fn with_console(&self, error: Error, node: &NodeName) -> Error {
        let console =
            tokio::time::timeout(self.cluster.environment.pace.answer * 4, self.site.provider.console(node)).await;
        match console {
            Ok(Some(log)) => {
                error.followed_by(format_args!("the end of the console log of {node}:\n{}", log.trim_end()))
            }
            _ => error,
        }
    }
}
