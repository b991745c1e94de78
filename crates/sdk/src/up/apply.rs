//! The stages overlap: each node, and then each add-on, starts the moment that what it needs exists.

use futures::future::try_join_all;
use talos_cloud_core::spec::{Delivery, Host, NodeSpec, Pool, Role};
use talos_cloud_core::{Action, Endpoints, Error, Result, Stage, Values};
use talos_cloud_engine::{Change, LockedState};

use super::{Run, Summary};
use crate::nodes::Nursery;
use crate::wait::until;

impl Run {
    pub(super) async fn apply(&self, lock: &LockedState, changes: Vec<Change>) -> Result<Summary> {
        let is_saved = self.cluster.load_state()?.is_some_and(|stored| {
            (&stored.versions, &stored.bootstrap) == (&self.state.versions, &self.state.bootstrap)
        });
        if !is_saved {
            lock.save(&self.state)?;
        }

        let (spec, events) = (&self.blueprint.spec, &self.cluster.events);
        let values = Values::new(&self.graph);
        let reach = self.reach()?;
        let names = spec.nodes().map(|(_, node)| node.name.clone());
        let new_machines = names.filter(|name| !self.cloud.survey.machines.contains_key(name)).collect();
        let nursery = Nursery::new(&self.blueprint, &reach, events, (&self.state, lock), new_machines);

        let infrastructure = self.cloud.engine.apply(&self.graph, &self.cloud.observed, &values);
        let nodes = spec.nodes().filter(|_| self.until >= Stage::Talos);
        let nodes: Vec<_> = nodes.map(|(pool, node)| self.tend(&nursery, &values, pool, node)).collect();
        let workloads = async {
            if self.until < Stage::Talos {
                return Ok(None);
            }
            nursery.etcd_runs().await;
            let endpoints = values.wait(&self.declared.endpoints).await?;
            let progress = events.start(Action::Wait, "kubernetes", "API");
            let kubernetes = until(reach.pace, progress, || reach.kubernetes(&endpoints)).await?;
            self.install_addons(&kubernetes, &lock.scratch_folder()?).await
        };
        let ((), _, root_application) = futures::try_join!(infrastructure, try_join_all(nodes), workloads)?;

        let Endpoints { public, .. } = values.wait(&self.declared.endpoints).await?;
        let host = spec.endpoint_host.clone().or(public.first().copied().map(Host::Address));
        let endpoint = host.map(|host| host.kubernetes_url());
        Ok(Summary { stage: self.until, endpoint, addresses: public, changes, root_application })
    }

    async fn tend(&self, nursery: &Nursery<'_>, values: &Values, pool: &Pool, node: &NodeSpec) -> Result<()> {
        let machine = self.declared.machines.get(&node.name);
        let machine =
            machine.ok_or_else(|| Error::permanent(format!("the provider declared no machine for {}", node.name)))?;
        let (machine, endpoints) = values.wait(&machine.zip(&self.declared.endpoints)).await?;
        // A worker cannot answer before there is a cluster to join, unless it is waiting for its config.
        if pool.role == Role::Worker && self.blueprint.delivery(pool) == Delivery::UserData {
            nursery.etcd_runs().await;
        }
        nursery.tend(pool, &node.name, &machine, &endpoints).await
    }
}
