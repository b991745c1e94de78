//! The cluster's NAT network. Its DHCP server has no range, and answers only the nodes that it has reservations for.

use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;
use serde::Deserialize;
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use crate::host::{Host, written};
use crate::marks::{Metadata, network_name};
use crate::settings::{Addresses, Lan};
use crate::virsh::Subject;
use crate::xml::{Element, element};

pub struct Networks(pub Arc<Host>);

#[derive(Clone)]
pub struct NetworkSpec {
    pub lan: Lan,
    pub reservations: Vec<Reservation>,
    pub has_domains: bool,
}

#[derive(Clone, Deserialize)]
pub struct Network {
    pub name: String,
    /// How many running domains use it.
    #[serde(rename = "@connections", default)]
    connections: usize,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    ip: Vec<Ip>,
    #[serde(skip)]
    is_active: bool,
}

#[derive(Clone, Deserialize)]
struct Ip {
    #[serde(rename = "@address")]
    address: IpAddr,
    #[serde(rename = "@prefix")]
    prefix: Option<u8>,
    #[serde(rename = "@netmask")]
    netmask: Option<IpAddr>,
    #[serde(default)]
    dhcp: Dhcp,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Dhcp {
    host: Vec<Reservation>,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Reservation {
    #[serde(rename = "@name", default)]
    pub name: String,
    #[serde(rename = "@mac", default)]
    pub mac: String,
    #[serde(rename = "@ip")]
    pub ip: IpAddr,
}

impl Network {
    pub fn subnets(&self) -> impl Iterator<Item = IpNet> {
        self.ip.iter().filter_map(|ip| {
            let subnet = match ip.netmask {
                Some(netmask) => IpNet::with_netmask(ip.address, netmask),
                None => IpNet::new(ip.address, ip.prefix?),
            };
            Some(subnet.ok()?.trunc())
        })
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.ip.iter().flat_map(|ip| &ip.dhcp.host)
    }

    pub fn has_subnets_of(&self, lan: &Lan) -> bool {
        self.subnets().eq(lan.subnets())
    }

    fn lacks<'a>(&'a self, spec: &'a NetworkSpec) -> impl Iterator<Item = &'a Reservation> {
        spec.reservations.iter().filter(|wanted| self.reservations().all(|held| held != *wanted))
    }

    /// Those of nodes that have gone, and those in a wanted one's way. Any other may be the user's.
    fn stale<'a>(&'a self, spec: &'a NetworkSpec) -> impl Iterator<Item = &'a Reservation> {
        let is_in_the_way = |held: &Reservation| {
            self.lacks(spec).any(|wanted| wanted.name == held.name || wanted.mac == held.mac || wanted.ip == held.ip)
        };
        self.reservations()
            .filter(move |held| is_in_the_way(held) || held.is_ours() && !spec.reservations.contains(held))
    }
}

#[async_trait]
impl Resource for Networks {
    const KIND: &'static str = "network";
    type Spec = NetworkSpec;
    type State = Network;

    async fn list(&self) -> Result<Vec<Found<Network>>> {
        let found = self.find(&network_name(&self.0.owner.name)).await?;
        Ok(found.into_iter().filter(|found| found.owner.is_some()).collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Network>>> {
        let is_active = self.0.virsh.is_active(Subject::Network, name).await?;
        let Some(network) = describe(&self.0, name).await? else { return Ok(None) };
        let state = Network { is_active, ..network };
        Ok(Some(Found::new(name.to_owned(), state.metadata.owner(&self.0.owner.name), state)))
    }

    fn diff(&self, spec: &NetworkSpec, network: &Network) -> Diff {
        if !network.has_subnets_of(&spec.lan) {
            let subnets = network.subnets().map(|subnet| format!("'{subnet}'")).collect::<Vec<_>>().join(", ");
            if !spec.has_domains {
                return Diff::Update("it is made anew with other subnets".to_owned());
            }
            let error = Error::refused("its subnets cannot change while it has nodes");
            return Diff::Refuse(error.with_hint(format!("set `subnets: [{subnets}]`")));
        }
        let lacking: Vec<_> = network.lacks(spec).map(|reservation| reservation.name.as_str()).collect();
        let stale: Vec<_> = network.stale(spec).map(|reservation| reservation.name.as_str()).collect();
        match (&lacking[..], &stale[..]) {
            _ if !network.is_active => Diff::Update("start it".to_owned()),
            ([], []) => Diff::Same,
            ([], _) => Diff::Update(format!("release the address of {}", stale.join(", "))),
            _ => Diff::Update(format!("reserve an address for {}", lacking.join(", "))),
        }
    }

    async fn create(&self, name: &str, spec: &NetworkSpec, _: &Progress) -> Result<Network> {
        self.0.virsh.send_xml("net-define", &self.definition(name, spec)).await?;
        self.look_again(name).await
    }

    async fn update(&self, spec: &NetworkSpec, network: &Network, progress: &Progress) -> Result<Network> {
        let name = &network.name;
        if !network.has_subnets_of(&spec.lan) {
            self.delete(network, progress).await?;
            return self.create(name, spec, progress).await;
        }
        if !network.is_active {
            for command in ["net-autostart", "net-start"] {
                self.0.virsh.write(&[command, "--network", name]).await?;
            }
        }
        let (stale, lacking): (Vec<_>, Vec<_>) = (network.stale(spec).collect(), network.lacks(spec).collect());
        for (command, reservations) in [("delete", stale), ("add-last", lacking)] {
            for reservation in reservations {
                let xml = reservation.element().to_xml()?;
                let change = ["--command", command, "--section", "ip-dhcp-host", "--xml", &xml, "--live", "--config"];
                self.0.virsh.write(&[&["net-update", "--network", name], &change[..]].concat()).await?;
            }
        }
        self.look_again(name).await
    }

    async fn delete(&self, network: &Network, _: &Progress) -> Result<()> {
        let name = &network.name;
        // The cluster's own domains have gone by now.
        if describe(&self.0, name).await?.is_some_and(|network| network.connections > 0) {
            let error = Error::refused("a running domain still uses it");
            return Err(error.with_hint("stop that domain or move it to another network, then run the command again"));
        }
        self.0.virsh.stop(Subject::Network, name).await?;
        self.0.virsh.remove(&["net-undefine", "--network", name]).await
    }
}

impl Networks {
    async fn look_again(&self, name: &str) -> Result<Network> {
        Ok(written(self.find(name).await?)?.state)
    }

    fn definition(&self, name: &str, NetworkSpec { lan, reservations, .. }: &NetworkSpec) -> Element {
        let ip = |family, address: IpAddr, prefix: u8| {
            element("ip").set("family", family).set("address", address).set("prefix", prefix)
        };
        let dhcp = element("dhcp").children(reservations.iter().map(Reservation::element));
        element("network")
            .child(element("name").text(name))
            .child(Metadata::element(&self.0.owner, None))
            .child(element("forward").set("mode", "nat").children(lan.ipv6.map(|_| element("nat").set("ipv6", "yes"))))
            .child(element("bridge").set("stp", "off"))
            .child(ip("ipv4", lan.gateway.into(), lan.ipv4.prefix_len()).child(dhcp))
            .children(lan.ipv6_gateway().map(|gateway| ip("ipv6", gateway.into(), 64)))
    }
}

pub async fn describe(host: &Host, name: &str) -> Result<Option<Network>> {
    host.virsh.read_xml(&["net-dumpxml", "--network", name]).await
}

impl Reservation {
    pub fn new(node: &str, addresses: Addresses) -> Self {
        Self { name: node.to_owned(), mac: addresses.mac(), ip: addresses.ipv4.into() }
    }

    fn is_ours(&self) -> bool {
        matches!(self.ip, IpAddr::V4(ipv4) if self.mac == Addresses { ipv4, ipv6: None }.mac())
    }

    fn element(&self) -> Element {
        let known = [("mac", &self.mac), ("name", &self.name)].into_iter().filter(|(_, value)| !value.is_empty());
        known.fold(element("host"), |host, (key, value)| host.set(key, value)).set("ip", self.ip)
    }
}
