//! The `metal` block, checked as a whole.

use std::collections::HashMap;
use std::net::IpAddr;

use talos_cloud_core::spec::{Host, ListedNode, Role};
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterSpec, Endpoints, Error, NodeName, Place, Problems, Result};

use crate::NAME;
use crate::block::{Address, ApiUrl, Block, DataDiskKeys, NodeKeys};
use crate::disk::DiskChoice;

const DEFAULT_INSTALL_DISK: &str = "/dev/vda";
const MAX_DATA_DISKS: usize = 256;

pub struct Settings {
    /// The bootstrap node first.
    pub members: Vec<Member>,
    pub endpoint: Endpoint,
    pub installer: Option<(String, Place)>,
    pub is_dual_stack: bool,
}

/// A node, and what the file says of its machine.
pub struct Member {
    pub node: ListedNode,
    pub install_disk: DiskChoice,
    pub data_disks: Vec<DataDisk>,
    pub interface: Option<String>,
}

#[derive(Clone)]
pub struct DataDisk {
    pub name: String,
    pub disk: DiskChoice,
}

pub enum Endpoint {
    Vip(IpAddr),
    Outside(Host, u16),
    BootstrapNode(IpAddr),
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        let (block, members) = read_block(spec.file(), &mut problems);
        let endpoint = match (block.vip, block.endpoint, &spec.endpoint.host) {
            (Some(Address(vip)), ..) => Some(Endpoint::Vip(vip)),
            (_, Some(ApiUrl { host, port }), _) => Some(Endpoint::Outside(host, port)),
            (.., Some(host)) => Some(Endpoint::Outside(host.clone(), Endpoints::USUAL_PORT)),
            _ => members.first().map(|first| Endpoint::BootstrapNode(first.address())),
        };
        let installer = block.installer_image.map(|image| (image.0, spec.place_in_block(&["installerImage"]).clone()));
        let is_dual_stack = spec.network.pod_subnets.len() > 1;
        problems.finish_with(endpoint.map(|endpoint| Self { members, endpoint, installer, is_dual_stack }))
    }

    pub fn vip(&self) -> Option<IpAddr> {
        if let Endpoint::Vip(vip) = self.endpoint { Some(vip) } else { None }
    }

    /// Every address that the file gives, with what it is.
    pub fn addresses(&self) -> impl Iterator<Item = (String, IpAddr)> {
        let own = self.members.iter().map(|member| (format!("{}'s address", member.name()), member.address()));
        own.chain(self.vip().map(|vip| ("the VIP".to_owned(), vip)))
    }

    pub fn has_ipv6(&self, member: &Member) -> bool {
        self.is_dual_stack || member.address().is_ipv6()
    }

    /// The VIP, if this node is one of those that take turns with it.
    pub fn vip_of(&self, member: &Member) -> Option<IpAddr> {
        self.vip().filter(|_| member.node.role == Role::ControlPlane)
    }
}

impl DataDisk {
    /// The label of its partition.
    pub fn label(&self) -> String {
        format!("u-{}", self.name)
    }
}

impl Member {
    pub fn name(&self) -> &NodeName {
        &self.node.name
    }

    pub fn address(&self) -> IpAddr {
        self.node.address
    }
}

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name(), self.address())
    }
}

impl Endpoint {
    pub fn endpoints(&self) -> Endpoints {
        match self {
            Self::Vip(address) | Self::BootstrapNode(address) => Endpoints::at(*address, [*address]),
            Self::Outside(host, port) => Endpoints::only(host.clone(), *port),
        }
    }
}

pub fn listed_nodes(file: &Node, problems: &mut Problems) -> Vec<ListedNode> {
    read_block(file, problems).1.into_iter().map(|member| member.node).collect()
}

/// Reports every mistake, and returns what can be read in spite of them.
fn read_block(file: &Node, problems: &mut Problems) -> (Block, Vec<Member>) {
    let written = file.get(NAME);
    let block: Block = written.and_then(|block| block.salvage(problems)).unwrap_or_default();
    let entries = block.nodes.iter().flatten();
    let mut entries: Vec<_> = entries.filter_map(|entry| Some((entry, entry.salvage(problems)?))).collect();
    check_identities(&entries, block.vip, file, problems);
    check_roles(&entries, file, problems);
    if block.vip.is_some() && block.endpoint.is_some() {
        let error = Error::input("give `endpoint` or `vip`, not both").at(file.place_of(&[NAME, "endpoint"]));
        problems.add(error.with_hint("a DNS name for the VIP goes in `endpoint.host`, at the top of the file"));
    }

    let install_disk = block.install_disk.clone().unwrap_or_else(|| DiskChoice::Path(DEFAULT_INSTALL_DISK.to_owned()));
    let data_disks = read_data_disks(block.data_disks.as_deref().unwrap_or_default(), problems);
    entries.sort_by_key(|(_, keys)| (keys.role, !keys.bootstrap));
    let member = |(entry, keys): (&Node, NodeKeys)| {
        require(entry, &["name", "ip", "role"], problems);
        let data_disks = keys.data_disks.map_or_else(|| data_disks.clone(), |own| read_data_disks(&own, problems));
        let install_disk = keys.install_disk.unwrap_or_else(|| install_disk.clone());
        if let Some(DataDisk { name, .. }) = data_disks.iter().find(|data| data.disk == install_disk) {
            problems.add(Error::input(format!("the data disk `{name}` is this node's install disk")).at(&entry.place));
        }
        let NodeKeys { name, ip, role, pool, labels, patches, interface, .. } = keys;
        let mut node = ListedNode::new(name?, role?, ip?.0, entry.place.clone());
        (node.pool, node.labels, node.patches) = (pool, labels, patches);
        Some(Member { node, install_disk, data_disks, interface: interface.map(|link| link.0) })
    };
    let members = entries.into_iter().filter_map(member).collect();
    (block, members)
}

fn check_identities(entries: &[(&Node, NodeKeys)], vip: Option<Address>, file: &Node, problems: &mut Problems) {
    let nodes = entries.iter().filter_map(|(entry, keys)| Some((keys.ip?.0, entry.place_of(&["ip"]))));
    let addresses: Vec<_> = nodes.chain(vip.map(|vip| (vip.0, file.place_of(&[NAME, "vip"])))).collect();
    let names = entries.iter().filter_map(|(entry, keys)| Some((keys.name.as_ref()?, entry.place_of(&["name"]))));
    refuse_repeats("name", names, problems);
    refuse_repeats("address", addresses.iter().copied(), problems);
    let Some((first, _)) = addresses.first() else { return };
    for (address, place) in addresses.iter().filter(|(address, _)| address.is_ipv6() != first.is_ipv6()) {
        let error = Error::input(format!("{address} and the first node's {first} are of different families"));
        problems.add(error.at(place).with_hint("list every node, and the VIP, by IPv4 or all of them by IPv6"));
    }
}

fn check_roles(entries: &[(&Node, NodeKeys)], file: &Node, problems: &mut Problems) {
    // A role that cannot be read has been reported, and may be meant for a control plane.
    if entries.iter().all(|(_, keys)| keys.role == Some(Role::Worker)) {
        let error = Error::input("`metal.nodes` needs at least one control plane").at(file.place_of(&[NAME, "nodes"]));
        problems.add(error.with_hint("list each machine as {name: cp-1, ip: 192.0.2.11, role: controlplane}"));
    }
    let mut is_taken = false;
    for (entry, keys) in entries.iter().filter(|(_, keys)| keys.bootstrap) {
        let place = entry.place_of(&["bootstrap"]);
        if keys.role == Some(Role::Worker) {
            problems.add(Error::input("only a control plane can be marked `bootstrap`").at(place));
        } else if std::mem::replace(&mut is_taken, true) {
            problems.add(Error::input("only one node can be marked `bootstrap`").at(place));
        }
    }
}

fn read_data_disks(entries: &[Node], problems: &mut Problems) -> Vec<DataDisk> {
    if let Some(extra) = entries.get(MAX_DATA_DISKS) {
        let error = Error::input(format!("{} data disks are past the limit of {MAX_DATA_DISKS}", entries.len()));
        problems.add(error.at(&extra.place));
        return Vec::new();
    }
    let read = |entry| {
        let keys: DataDiskKeys = Node::salvage(entry, problems)?;
        require(entry, &["name", "disk"], problems);
        Some((DataDisk { name: keys.name?.0, disk: keys.disk? }, entry))
    };
    let disks: Vec<_> = entries.iter().filter_map(read).collect();
    refuse_repeats("name", disks.iter().map(|(data, entry)| (&data.name, entry.place_of(&["name"]))), problems);
    refuse_repeats("disk", disks.iter().map(|(data, entry)| (&data.disk, entry.place_of(&["disk"]))), problems);
    disks.into_iter().map(|(data, _)| data).collect()
}

fn require(entry: &Node, keys: &[&str], problems: &mut Problems) {
    for key in keys.iter().filter(|key| entry.get(key).is_none_or(Node::is_null)) {
        problems.add(Error::input(format!("the key `{key}` is required")).at(entry.place_of(&[key])));
    }
}

fn refuse_repeats<'a>(what: &str, values: impl Iterator<Item = (impl ToString, &'a Place)>, problems: &mut Problems) {
    let mut seen = HashMap::new();
    for (value, place) in values {
        let value = value.to_string();
        if let Some(line) = seen.insert(value.clone(), place.line) {
            problems.add(Error::input(format!("the {what} {value} is used on line {line} too")).at(place));
        }
    }
}
