use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{
    ClusterSpec, Declared, Endpoints, Environment, Graph, Kind, NodeName, Observed, Owner, Progress, Provider, Request,
    Resource, Result, Survey,
};
use talos_cloud_http::Dialer;

use crate::account::Account;
use crate::client::{Client, Life};
use crate::image::bucket::Buckets;
use crate::image::{Images, Uploader};
use crate::plan::{self, birth, living, machine};
use crate::resources::backends::Backends;
use crate::resources::console;
use crate::resources::identity::{DynamicGroup, Policy};
use crate::resources::instance::{EndpointKind, Instances};
use crate::resources::load_balancer::LoadBalancers;
use crate::resources::network::{InternetGateway, NatGateway, SecurityList, Subnet, Vcn};
use crate::resources::part::Parts;
use crate::resources::routes::{RouteTable, Routes};
use crate::resources::security_group::SecurityGroups;
use crate::resources::vnic::Vnics;
use crate::resources::workloads::{Classic, Network, ServiceGroup, Traces, Volume, Workloads};
use crate::settings::Settings;

pub struct OciProvider {
    account: Arc<Account>,
    spec: ClusterSpec,
    settings: Settings,
    traces: Arc<Traces>,
}

impl OciProvider {
    pub async fn connect(spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Self> {
        let settings = Settings::read(spec)?;
        let (profile, region) = (settings.profile.as_deref(), settings.region.as_ref());
        let client = Client::connect(profile, region, &owner.id, environment).await?;
        let account = Account {
            compartment: settings.compartment.clone().unwrap_or_else(|| client.tenancy.clone()),
            client,
            dialer: Dialer::new(environment)?,
            owner: owner.clone(),
            tags: settings.tags.clone(),
            uploader: environment.shared("", Uploader::new),
            vnics: Vnics::new(),
        };
        let account = Arc::new(account);
        let traces = Arc::new(Traces::new(&account, &settings));
        Ok(Self { account, spec: spec.clone(), settings, traces })
    }
}

#[async_trait]
impl Provider for OciProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        let account = &self.account;
        // The network goes last, since a stranger can hold it up, and the instances first, or their controllers would
        // make Services' load balancers again.
        vec![
            Parts::<Vcn>::new(account),
            Parts::<InternetGateway>::new(account),
            Parts::<NatGateway>::new(account),
            Parts::<RouteTable>::new(account),
            Arc::new(Routes(account.clone())),
            Parts::<SecurityList>::new(account),
            Parts::<Subnet>::new(account),
            Arc::new(SecurityGroups(account.clone())),
            Parts::<DynamicGroup>::new(account),
            Parts::<Policy>::new(account),
            Arc::new(Buckets::new(account)),
            Arc::new(Images::new(account)),
            Workloads::<Volume>::new(&self.traces),
            Workloads::<ServiceGroup>::new(&self.traces),
            Workloads::<Classic>::new(&self.traces),
            Workloads::<Network>::new(&self.traces),
            Arc::new(LoadBalancers(account.clone())),
            Arc::new(Backends(account.clone())),
            Arc::new(Instances::new(account)),
        ]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let balancer = observed.get::<LoadBalancers>(&self.spec.name.prefix()).filter(|each| each.life().is_alive());
        let shared: Vec<_> = balancer.into_iter().flat_map(|balancer| balancer.addresses(true)).collect();
        let machines = observed.all::<Instances>().filter_map(|(name, _)| {
            let name = NodeName::new(name).ok()?;
            let node = living(observed, &name)?;
            Some((name.clone(), machine(&name, node, if node.is_control_plane() { &shared } else { &[] })))
        });
        let machines: BTreeMap<_, _> = machines.collect();
        let endpoints = birth(observed).and_then(|birth| {
            let public = match birth.endpoint_kind {
                EndpointKind::LoadBalancer => shared.clone(),
                EndpointKind::ControlPlane => {
                    let of_file: Vec<_> =
                        self.spec.control_planes().filter_map(|name| living(observed, name)).collect();
                    // While the only one is rebuilt, the extra one is all there is.
                    let others = machines.keys().filter_map(|name| living(observed, name));
                    let others = others.filter(|node| node.is_control_plane() && of_file.is_empty());
                    of_file.iter().copied().chain(others).flat_map(|node| node.public_addresses()).collect()
                }
            };
            Some(Endpoints::at(birth.endpoint.filter(|_| !public.is_empty())?.into(), public))
        });
        Survey::new(machines, endpoints)
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        plan::declare(&self.account, &self.spec, &self.settings, request, graph).await
    }

    fn parts_of(&self, node: &NodeName) -> Vec<(&'static str, String)> {
        vec![(Instances::KIND, node.to_string())]
    }

    /// A backend is an address, which outlives its instance and may pass to another.
    async fn withdraw(&self, node: &NodeName, observed: &Observed, progress: &Progress) -> Result<()> {
        let balancer = observed.get::<Backends>(&self.spec.name.prefix()).filter(|each| each.life() != Life::Failed);
        let Some(balancer) = balancer else { return Ok(()) };
        let address = living(observed, node).and_then(|node| node.private_address()).map(Into::into);
        Backends(self.account.clone()).withdraw(&balancer.id, (node, address), progress).await
    }

    fn scope(&self) -> Option<String> {
        Some(self.account.scope())
    }

    fn cache(&self) -> Option<String> {
        Some(self.account.commons().name().to_owned())
    }

    fn left_alone(&self) -> Vec<String> {
        self.traces.blind_spot().into_iter().collect()
    }

    async fn console(&self, node: &NodeName) -> Option<String> {
        console::report(&self.account, node).await
    }
}
