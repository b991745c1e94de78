use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{
    ClusterSpec, Declared, Endpoints, Environment, Graph, Kind, NodeName, Observed, Owner, Provider, Request, Resource,
    Result, Survey,
};
use talos_cloud_http::Dialer;

use crate::host::Host;
use crate::plan::Planner;
use crate::resources::cidata::CidataVolumes;
use crate::resources::disk::{Disks, SystemDisks};
use crate::resources::domain::Domains;
use crate::resources::image::Images;
use crate::resources::network::Networks;
use crate::resources::pool::Pools;
use crate::serial_log::Logs;
use crate::settings::Settings;
use crate::virsh::Virsh;

pub struct LibvirtProvider {
    host: Arc<Host>,
    logs: Arc<Logs>,
    spec: ClusterSpec,
    settings: Settings,
}

impl LibvirtProvider {
    pub fn new(spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Self> {
        let settings = Settings::read(spec)?;
        let host = Arc::new(Host {
            virsh: Virsh::new(&settings.uri, environment)?,
            dialer: Dialer::new(environment)?,
            owner: owner.clone(),
            pool: settings.pool.clone(),
        });
        Ok(Self { logs: Arc::new(Logs::new(host.clone())), host, spec: spec.clone(), settings })
    }
}

#[async_trait]
impl Provider for LibvirtProvider {
    fn kinds(&self) -> Vec<Arc<dyn Kind>> {
        let host = || self.host.clone();
        // A stranger may hold the network up, so it goes after the volumes that have the cluster's keys.
        vec![
            Arc::new(Pools(host())),
            Arc::new(Images(host())),
            Arc::new(Networks(host())),
            Arc::new(Disks::<true>(host())),
            Arc::new(Disks::<false>(host())),
            Arc::new(CidataVolumes(host())),
            Arc::new(Domains(host())),
            self.logs.clone(),
        ]
    }

    fn survey(&self, observed: &Observed) -> Survey {
        let domains = || observed.all::<Domains>();
        Survey::new(
            domains().filter_map(|(name, it)| Some((NodeName::new(name).ok()?, it.machine()))).collect(),
            domains().find_map(|(_, domain)| Some(endpoints(domain.record()?.vip))),
        )
    }

    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared> {
        Planner { host: &self.host, spec: &self.spec, settings: &self.settings, request }.declare(graph).await
    }

    fn parts_of(&self, node: &NodeName) -> Vec<(&'static str, String)> {
        [Domains::KIND, SystemDisks::KIND, CidataVolumes::KIND].map(|kind| (kind, node.to_string())).into()
    }

    fn scope(&self) -> Option<String> {
        Some(format!("libvirt on {}", self.settings.uri.remote_host.as_deref().unwrap_or("localhost")))
    }

    fn cache(&self) -> Option<String> {
        Some(self.host.virsh.commons.within(&self.host.pool).name().to_owned())
    }

    async fn console(&self, node: &NodeName) -> Option<String> {
        Some(self.logs.tail(node.as_str()).await.unwrap_or_else(|error| format!("(it cannot be read: {error})")))
    }
}

pub fn endpoints(vip: Ipv4Addr) -> Endpoints {
    Endpoints::at(vip.into(), [vip.into()])
}
