//! How a thing says whose it is. Domains and networks have metadata; a volume has only its name.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::Deserialize;
use talos_cloud_core::{ClusterId, ClusterName, Owner};

use crate::image_file::Format;
use crate::settings::Addresses;
use crate::xml::{Element, element};

/// The default pool's name, and the start of every volume's and network's.
pub const TOOL: &str = "talos-cloud";
const NAMESPACE: &str = "urn:talos-cloud:v1";

#[derive(Clone, Default, Deserialize)]
pub struct Metadata {
    #[serde(rename = "talos-cloud")]
    mark: Option<Mark>,
}

#[derive(Clone, Deserialize)]
struct Mark {
    #[serde(rename = "@cluster")]
    cluster: String,
    #[serde(rename = "@id")]
    id: String,
    node: Option<NodeRecord>,
}

/// What a domain was made with and libvirt does not know.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct NodeRecord {
    /// A clone of the domain has the same metadata, under another name.
    #[serde(rename = "@name")]
    pub name: String,
    #[serde(rename = "@pool")]
    pub pool: String,
    #[serde(rename = "@vip")]
    pub vip: Ipv4Addr,
    #[serde(rename = "@ipv4")]
    pub ipv4: Ipv4Addr,
    #[serde(rename = "@ipv6")]
    pub ipv6: Option<Ipv6Addr>,
}

impl Metadata {
    pub fn element(owner: &Owner, node: Option<&NodeRecord>) -> Element {
        let node = node.map(|NodeRecord { name, pool, vip, ipv4, ipv6 }| {
            let node = element("tc:node").set("name", name).set("pool", pool).set("vip", vip).set("ipv4", ipv4);
            ipv6.iter().fold(node, |node, ipv6| node.set("ipv6", ipv6))
        });
        let mark =
            element("tc:talos-cloud").set("xmlns:tc", NAMESPACE).set("cluster", &owner.name).set("id", &owner.id);
        element("metadata").child(mark.children(node))
    }

    /// The id that it is marked with, if it is marked with this cluster's name.
    pub fn owner(&self, cluster: &ClusterName) -> Option<ClusterId> {
        ClusterId::new(&self.mark.as_ref().filter(|mark| mark.cluster == cluster.as_str())?.id).ok()
    }

    pub fn node(&self) -> Option<&NodeRecord> {
        self.mark.as_ref()?.node.as_ref()
    }
}

impl NodeRecord {
    pub fn addresses(&self) -> Addresses {
        Addresses { ipv4: self.ipv4, ipv6: self.ipv6 }
    }
}

pub fn network_name(cluster: &ClusterName) -> String {
    format!("{TOOL}-{cluster}")
}

/// What one of a node's volumes is for. No name of a cluster, node or disk has an underscore. Each name ends in fixed
/// words, so that a copy such as `virt-clone` makes is nobody's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    System(ClusterId),
    Cidata(ClusterId),
    /// It has no cluster id, as it passes to the next cluster of the same name.
    Data(String),
}

impl Part {
    pub fn volume_name(&self, cluster: &ClusterName, node: &str) -> String {
        match self {
            Self::System(id) => format!("{TOOL}_{cluster}_{node}_{id}_system.qcow2"),
            Self::Cidata(id) => format!("{TOOL}_{cluster}_{node}_{id}_cidata.img"),
            Self::Data(name) => format!("{TOOL}_{cluster}_{node}_{name}_data.qcow2"),
        }
    }

    /// The node and the part, if the volume is marked with this cluster's name.
    pub fn of_volume<'a>(cluster: &ClusterName, volume: &'a str) -> Option<(&'a str, Self)> {
        let [TOOL, name, node, key, file] = volume.split('_').collect::<Vec<_>>()[..] else { return None };
        let part = match (key, file) {
            _ if name != cluster.as_str() => return None,
            (disk, "data.qcow2") => Self::Data(disk.to_owned()),
            (id, "system.qcow2") => Self::System(ClusterId::new(id).ok()?),
            (id, "cidata.img") => Self::Cidata(ClusterId::new(id).ok()?),
            _ => return None,
        };
        Some((node, part))
    }
}

/// libvirt cannot rename a volume, so an image's name says how long it is once its upload has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName {
    pub label: String,
    pub bytes: u64,
    pub format: Format,
}

impl ImageName {
    pub fn volume_name(&self) -> String {
        format!("{TOOL}_image_{}_{}.{}", self.label, self.bytes, self.format.as_str())
    }

    pub fn of_volume(volume: &str) -> Option<Self> {
        let [TOOL, "image", label, file] = volume.split('_').collect::<Vec<_>>()[..] else { return None };
        let (bytes, extension) = file.split_once('.')?;
        let format = [Format::Qcow2, Format::Raw].into_iter().find(|format| format.as_str() == extension)?;
        Some(Self { label: label.to_owned(), bytes: bytes.parse().ok()?, format })
    }
}
