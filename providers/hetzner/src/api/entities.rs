//! What the API returns, cut down to the fields that we use, so that changes to the others cannot break us.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpAdd, IpNet, Ipv4Net, Ipv6Net};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{LoadBalancerType, Location, Product, ServerType};
use crate::labels::Labels;

pub type Id = i64;

pub trait Entity: DeserializeOwned + Send + Sync + 'static {
    /// Its key in a reply.
    const KEY: &'static str;
    /// Its path, which is also the key of a list.
    const COLLECTION: &'static str;
}

/// An entity whose name is unique in the project.
pub trait Named: Entity + Clone {
    fn id(&self) -> Id;
    fn name(&self) -> &str;
    fn labels(&self) -> &Labels;
    fn labels_mut(&mut self) -> &mut Labels;
}

macro_rules! entities {
    ($($entity:ident $key:literal),*) => {$(
        impl Entity for $entity {
            const KEY: &'static str = $key;
            const COLLECTION: &'static str = concat!($key, "s");
        }
    )*};
}

macro_rules! named {
    ($($entity:ident $key:literal),*) => {$(
        entities!($entity $key);

        impl Named for $entity {
            fn id(&self) -> Id {
                self.id
            }

            fn name(&self) -> &str {
                &self.name
            }

            fn labels(&self) -> &Labels {
                &self.labels
            }

            fn labels_mut(&mut self) -> &mut Labels {
                &mut self.labels
            }
        }
    )*};
}

entities!(Image "image", Location "location", ServerType "server_type", LoadBalancerType "load_balancer_type");
named!(
    Server "server", LoadBalancer "load_balancer", Network "network", Firewall "firewall",
    PlacementGroup "placement_group", SshKey "ssh_key", FloatingIp "floating_ip", Zone "zone",
    PrimaryIp "primary_ip"
);

#[derive(Clone, Deserialize)]
pub struct Server {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub status: ServerStatus,
    pub server_type: Product,
    pub location: Location,
    pub public_net: ServerPublicNet,
    pub private_net: Vec<Attachment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerStatus {
    Initializing,
    Starting,
    Running,
    Stopping,
    Off,
    Rebuilding,
    Deleting,
    /// Migrating, for one, which a server does while it runs.
    #[serde(other)]
    Other,
}

#[derive(Clone, Deserialize)]
pub struct ServerPublicNet {
    pub ipv4: Option<Address<Ipv4Addr>>,
    pub ipv6: Option<Address<Ipv6Net>>,
    pub firewalls: Option<Vec<Reference>>,
}

impl Server {
    pub fn public_addresses(&self) -> Vec<IpAddr> {
        let ipv4 = self.public_net.ipv4.and_then(|address| address.ip).map(IpAddr::V4);
        // A server is given a /64 and takes the first address in it.
        let ipv6 = self.public_net.ipv6.and_then(|range| range.ip).map(|range| range.network().saturating_add(1));
        ipv4.into_iter().chain(ipv6.map(IpAddr::V6)).collect()
    }

    pub fn address_in(&self, network: Id) -> Option<Ipv4Addr> {
        self.private_net.iter().find(|attachment| attachment.network == network)?.ip
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Address<T> {
    pub ip: Option<T>,
}

#[derive(Clone, Deserialize)]
pub struct Attachment {
    pub network: Id,
    pub ip: Option<Ipv4Addr>,
    #[serde(default)]
    pub alias_ips: Vec<Ipv4Addr>,
}

#[derive(Clone, Deserialize)]
pub struct Reference {
    pub id: Id,
}

#[derive(Clone, Deserialize)]
pub struct Selector {
    pub selector: String,
}

#[derive(Clone, Deserialize)]
pub struct LoadBalancer {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub load_balancer_type: Product,
    pub location: Location,
    pub public_net: BalancerPublicNet,
    pub private_net: Vec<Attachment>,
    pub services: Vec<Service>,
    pub targets: Vec<Target>,
    /// An action ran on it when it was listed. It has no status, so nothing else shows that it is being deleted.
    #[serde(skip)]
    pub is_busy: bool,
}

#[derive(Clone, Deserialize)]
pub struct BalancerPublicNet {
    pub enabled: bool,
    pub ipv4: Option<Address<Ipv4Addr>>,
    pub ipv6: Option<Address<Ipv6Addr>>,
}

impl LoadBalancer {
    pub fn public_addresses(&self) -> Vec<IpAddr> {
        let ipv4 = self.public_net.ipv4.and_then(|address| address.ip).map(IpAddr::V4);
        let ipv6 = self.public_net.ipv6.and_then(|address| address.ip).map(IpAddr::V6);
        ipv4.into_iter().chain(ipv6).filter(|_| self.public_net.enabled).collect()
    }

    /// Those that it forwards to, one by one or by their labels.
    pub fn servers(&self) -> impl Iterator<Item = Id> {
        let selected = self.targets.iter().flat_map(|target| target.targets.iter().flatten());
        self.targets.iter().chain(selected).filter_map(|target| Some(target.server.as_ref()?.id))
    }

    /// Such a target is a dedicated server.
    pub fn has_address_target(&self) -> bool {
        self.targets.iter().any(|target| target.server.is_none() && target.label_selector.is_none())
    }
}

#[derive(Clone, Deserialize)]
pub struct Service {
    pub protocol: String,
    pub listen_port: u16,
    pub destination_port: u16,
    pub proxyprotocol: bool,
    pub health_check: HealthCheck,
}

#[derive(Clone, Deserialize)]
pub struct HealthCheck {
    pub protocol: String,
    pub port: u16,
}

#[derive(Clone, Deserialize)]
pub struct Target {
    pub label_selector: Option<Selector>,
    pub use_private_ip: Option<bool>,
    server: Option<Reference>,
    /// What the selector matches.
    targets: Option<Vec<Target>>,
}

#[derive(Clone, Deserialize)]
pub struct PrimaryIp {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    /// An IPv4 address, or an IPv6 range.
    pub ip: String,
    #[serde(rename = "type")]
    pub family: String,
    pub assignee_id: Option<Id>,
    pub auto_delete: bool,
    pub location: Location,
}

#[derive(Clone, Deserialize)]
pub struct Network {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub ip_range: Ipv4Net,
    pub subnets: Vec<Subnet>,
    pub routes: Vec<Route>,
    pub servers: Vec<Id>,
    #[serde(default)]
    pub load_balancers: Vec<Id>,
}

#[derive(Clone, Deserialize)]
pub struct Subnet {
    pub ip_range: Option<Ipv4Net>,
    pub network_zone: String,
    /// Dedicated servers join through it, and no list has them.
    pub vswitch_id: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub destination: Ipv4Net,
    pub gateway: Ipv4Addr,
}

impl Route {
    pub fn is_default(&self) -> bool {
        self.destination.prefix_len() == 0
    }
}

#[derive(Clone, Deserialize)]
pub struct FloatingIp {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    /// An IPv4 address, or an IPv6 range.
    ip: String,
    pub server: Option<Id>,
    pub home_location: Location,
}

impl FloatingIp {
    pub fn ipv4(&self) -> Option<IpAddr> {
        self.ip.parse().ok().map(IpAddr::V4)
    }
}

#[derive(Clone, Deserialize)]
pub struct Zone {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
}

#[derive(Clone, Deserialize)]
pub struct Firewall {
    pub id: Id,
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
    pub rules: Vec<Rule>,
    pub applied_to: Vec<Application>,
    /// It has our selector, and an action that may be taking that off.
    #[serde(skip)]
    pub is_busy: bool,
}

#[derive(Clone, Deserialize)]
pub struct Rule {
    pub direction: String,
    pub protocol: String,
    pub port: Option<String>,
    #[serde(default)]
    pub source_ips: Vec<IpNet>,
    #[serde(default)]
    pub destination_ips: Vec<IpNet>,
    pub description: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Application {
    pub server: Option<Reference>,
    pub label_selector: Option<Selector>,
}

#[derive(Clone, Deserialize)]
pub struct PlacementGroup {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub servers: Vec<Id>,
}

#[derive(Clone, Deserialize)]
pub struct SshKey {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
}

#[derive(Clone, Deserialize)]
pub struct Image {
    pub id: Id,
    pub labels: Labels,
    pub status: ImageStatus,
    pub architecture: String,
    /// The disk that it was taken from, in GB. A server type with a smaller one refuses it.
    pub disk_size: f64,
    /// What is billed, in GB.
    pub image_size: Option<f64>,
}

/// In order of usefulness.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageStatus {
    Available,
    Creating,
    #[serde(other)]
    Unavailable,
}
