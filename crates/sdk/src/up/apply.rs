//! The order of a run: found the cluster if it has no etcd, let the planner change its nodes, then the add-ons.

use talos_cloud_core::spec::{Host, Side};
use talos_cloud_core::{Action, Endpoints, Error, Problems, Result, Stage};
use talos_cloud_engine::Change;
use talos_cloud_kube::Kubernetes;
use talos_cloud_kube::argocd::{Service, SyncResult};

use super::{DnsRecord, Run, Summary};
use crate::access::Addresses;
use crate::ledger::Ledger;
use crate::nodes::Census;
use crate::nodes::planner::Reason;
use crate::state::Intent;
use crate::wait::until;

impl Run {
    pub(super) async fn apply(&mut self, ledger: &Ledger, changes: Vec<Change>) -> Result<Summary> {
        let is_new = self.round.survey.machines.is_empty() && self.errand.restore.is_none();
        let mut root_application = None;
        if self.errand.restore.is_some() {
            self.wipe_etcd(ledger).await?;
        } else if !self.stillborn.is_empty() {
            self.delete_machines(&self.stillborn.clone(), &Census::blind("there is no etcd yet"), ledger).await?;
        }
        match self.until == Stage::Infrastructure || ledger.state().has_etcd() {
            true => self.apply_round(ledger).await?,
            false => root_application = self.found(ledger).await?,
        }
        if self.until > Stage::Infrastructure {
            if !is_new {
                root_application = self.change(ledger).await?;
            }
            self.close_books(ledger).await?;
        }

        let endpoints = self.round.endpoints();
        let endpoint =
            Addresses::new(&self.blueprint.spec, endpoints.as_ref(), &self.round.machines()).kubernetes_url();
        let records = endpoints.map(|endpoints| self.records_to_make(&endpoints)).unwrap_or_default();
        let argocd = &self.blueprint.spec.argocd;
        let argocd_service = (self.until == Stage::ArgoCd && argocd.is_enabled()).then(|| Service::of_server(argocd));
        Ok(Summary { stage: self.until, endpoint, records, changes, root_application, argocd_service })
    }

    fn records_to_make(&self, endpoints: &Endpoints) -> Vec<DnsRecord> {
        let mut records = Vec::new();
        for side in [Side::Public, Side::Private] {
            let name = self.blueprint.spec.endpoint.name_on(side);
            let name = name.filter(|name| !self.blueprint.layout.published_names.contains(name));
            for host in endpoints.on(side) {
                if let (Some(Host::Name(name)), Host::Address(address)) = (name, host) {
                    records.push(DnsRecord { name: name.clone(), address });
                }
            }
        }
        records
    }

    /// A node that is down fails the run, but only after all that can be done without it.
    async fn change(&mut self, ledger: &Ledger) -> Result<Option<SyncResult>> {
        self.down = self.evolve(ledger).await?;
        ledger.update(|state| state.replaced.clear()).await?;
        self.tidy_cloud(ledger).await?;
        let endpoints = self.round.endpoints().ok_or_else(|| Error::permanent("the cluster has no API endpoint"))?;
        let kubernetes = self.await_kubernetes(&endpoints).await?;
        let root = self.install_addons(&kubernetes, &self.round.values, &ledger.lock.scratch_folder()?).await?;
        let mut problems = Problems::default();
        self.down.iter().map(Reason::to_error).for_each(|error| problems.add(error));
        problems.finish().map(|()| root)
    }

    pub(super) async fn await_kubernetes(&self, endpoints: &Endpoints) -> Result<Kubernetes> {
        let progress = self.cluster.events.start(Action::Wait, "kubernetes", "API");
        until(self.reach.pace, progress, || self.reach.kubernetes(endpoints)).await
    }

    /// Every node that the run has waited for has joined.
    async fn close_books(&self, ledger: &Ledger) -> Result<()> {
        ledger
            .update(|state| {
                for (_, node) in self.blueprint.spec.nodes_in_scope() {
                    if state.intent(&node.name) == Some(Intent::Joining) {
                        state.set_intent(&node.name, None);
                    }
                }
                state.replaced.clear();
            })
            .await
    }
}
