use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talos_cloud_core::{
    Action, ClusterSpec, Declared, Endpoints, Environment, Events, Graph, Kind, Machine, NodeName, Observed, Owner,
    Provider, Request, Resource, Result, Survey,
};

use crate::account::Account;
use crate::arm::{Life, Record};
use crate::image::{Galleries, Images, Uploads, gallery_id};
use crate::plan;
use crate::resources::access::{Assignments, Identity, Roles};
use crate::resources::balancer::Balancer;
use crate::resources::group::{CONTENTS, Groups};
use crate::resources::interface::Interface;
use crate::resources::machine::{AvailabilitySet, Machines};
use crate::resources::network::{NatGateway, Network, Peerings, PublicIp};
use crate::resources::part::Parts;
use crate::resources::scale_set::ScaleSets;
use crate::resources::security::{NodeRule, SecurityGroup};
use crate::resources::workloads::{ServiceAddress, ServiceBalancer, UnmarkedStorage, Volume, Workloads};
use crate::settings::Settings;

pub struct AzureProvider {
    account: Arc<Account>,
    spec: ClusterSpec,
}

impl AzureProvider {
    pub async fn connect(spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Self> {
        let account = Account::connect(Settings::read(spec)?, owner, environment).await?;
        Ok(Self { account: Arc::new(account), spec: spec.clone() })
    }
}

#[async_trait]
impl Provider for AzureProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        let account = &self.account;
        // Each refers only to those before it. The machines go first, or their controllers would make things again.
        vec![
            Arc::new(Galleries(account.clone())),
            Arc::new(Groups(account.clone())),
            Arc::new(Uploads(account.clone())),
            Arc::new(Images(account.clone())),
            // One that a stranger's machine holds stops `down`, so all else that is billed goes first.
            Workloads::<Volume>::new(account),
            Parts::<Identity>::new(account),
            Arc::new(Roles(account.clone())),
            Arc::new(Assignments(account.clone())),
            Parts::<PublicIp>::new(account),
            Parts::<NatGateway>::new(account),
            Parts::<Network>::new(account),
            Peerings::new(account),
            Parts::<SecurityGroup>::new(account),
            Arc::new(NodeRule(account.clone())),
            Parts::<AvailabilitySet>::new(account),
            Parts::<Balancer>::new(account),
            Workloads::<ServiceAddress>::new(account),
            Workloads::<ServiceBalancer>::new(account),
            Workloads::<UnmarkedStorage>::new(account),
            Parts::<Interface>::new(account),
            Arc::new(ScaleSets(account.clone())),
            Arc::new(Machines(account.clone())),
        ]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let machines = observed.all::<Machines>().filter_map(|(name, _)| {
            let (name, record) = (NodeName::new(name).ok()?, living::<Machines>(observed, name)?);
            let interface = observed.get::<Parts<Interface>>(name.as_str());
            let machine = machine(&name, record, interface, address(observed, name.as_str()));
            Some((name, machine))
        });
        let public: Vec<_> = plan::api_addresses(&self.account.settings).map(|name| address(observed, &name)).collect();
        let mut survey = Survey::new(
            machines.collect(),
            public.first().copied().flatten().map(|home| Endpoints::at(home, public.into_iter().flatten())),
        );
        survey.autoscaled = observed.all::<ScaleSets>().flat_map(|(_, set)| set.machines.clone()).collect();
        survey
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        let declared = plan::declare(&self.account, &self.spec, request, graph).await?;
        if let Some(region) = &self.spec.only_region {
            for kind in self.kinds() {
                let all = request.observed.of_kind(kind.name()).iter();
                let elsewhere =
                    all.filter(|it| it.state.downcast_ref::<Record>().is_none_or(|it| it.location != *region));
                elsewhere.for_each(|found| graph.spare(kind.name(), &found.name));
            }
        }
        Ok(declared)
    }

    /// The interface and the public address pass to the node's next machine, or go with the next round.
    fn parts_of(&self, node: &NodeName) -> Vec<(&'static str, String)> {
        vec![(Machines::KIND, node.to_string())]
    }

    fn cache(&self) -> Option<String> {
        Some(format!("{} {}", self.account.arm.cloud.endpoint.authority(), gallery_id(&self.account)).to_lowercase())
    }

    fn scope(&self) -> Option<String> {
        let Account { group, settings, .. } = &*self.account;
        let (name, subscription) = (group.name().to_lowercase(), group.subscription());
        Some(format!(
            "the resource group {name} of the subscription {}, at home in {}",
            subscription.name(),
            settings.home
        ))
    }

    fn left_alone(&self) -> Vec<String> {
        let (group, foreign) = (self.account.group.name(), self.account.strangers_of(CONTENTS).join(", "));
        let remark = format!("the resource group {group} stays, as it holds what is not the cluster's: {foreign}");
        (!foreign.is_empty()).then_some(remark).into_iter().collect()
    }

    async fn console(&self, node: &NodeName) -> Option<String> {
        let unseen = Events::default().start(Action::Wait, Machines::KIND, node);
        Machines(self.account.clone()).console(node.as_str(), &unseen).await
    }
}

/// One that an interrupted `down` has doomed is as good as gone.
pub fn living<'a, R: Resource<State = Record>>(observed: &'a Observed, name: &str) -> Option<&'a Record> {
    observed.get::<R>(name).filter(|record| record.life() != Life::Deleting)
}

pub fn address(observed: &Observed, name: &str) -> Option<IpAddr> {
    living::<Parts<PublicIp>>(observed, name)?.address()
}

pub fn machine(name: &NodeName, record: &Record, interface: Option<&Record>, public: Option<IpAddr>) -> Machine {
    let public = public.filter(|_| interface.is_some_and(Interface::has_public_address));
    let mut machine = Machine::new(
        record.text("/vmId").to_owned(),
        public.into_iter().collect(),
        interface.and_then(Record::private_address),
    );
    // Azure's metadata does not reliably tell a machine its Standard public address.
    machine.patches = public.map(|public| json!({"machine": {"certSANs": [public]}})).into_iter().collect();
    machine.certified_as = public.map(|_| name.clone());
    machine
}
