//! The keys of the `metal` block.
//!
//! Required keys are optional here, and entries stay YAML nodes, so that one mistake hides no other and each has a place.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use talos_cloud_core::spec::{Host, LabelKey, LabelValue, Role};
use talos_cloud_core::yaml::Node;
use talos_cloud_core::{Error, NodeName, Result};
use url::Url;

use crate::disk::DiskChoice;

/// A partition's label holds 36 characters, and Talos takes two.
const MAX_VOLUME_NAME: usize = 34;

/// Machines that wait in Talos's maintenance mode.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Metal")]
pub struct Block {
    /// The HTTPS URL of your own load balancer or DNS name for the Kubernetes API. It cannot change later.
    pub endpoint: Option<ApiUrl>,
    /// A free address on the control planes' network, which one of them holds at a time. It cannot change later.
    pub vip: Option<Address>,
    /// The disk that is erased and gets Talos. Default: /dev/vda.
    pub install_disk: Option<DiskChoice>,
    /// An installer image, in place of the one for `talos.extensions`. Its tag must be `talos.version`.
    pub installer_image: Option<ImageName>,
    /// Every node's data disks.
    #[schemars(with = "Option<Vec<DataDiskKeys>>")]
    pub data_disks: Option<Vec<Node>>,
    #[schemars(required, with = "Vec<NodeKeys>")]
    pub nodes: Option<Vec<Node>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "MetalNode")]
pub struct NodeKeys {
    /// Its hostname, and its name in Kubernetes.
    #[schemars(required)]
    pub name: Option<NodeName>,
    /// The address that the machine has in maintenance mode, and keeps.
    #[schemars(required)]
    pub ip: Option<Address>,
    #[schemars(required)]
    pub role: Option<Role>,
    /// Starts etcd on this control plane. Default: the first one.
    #[serde(default)]
    pub bootstrap: bool,
    /// The entry of `workers` whose labels, taints and patches this worker takes. Default: general.
    pub pool: Option<String>,
    /// Kubernetes labels, over the pool's.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// Machine config patches, applied after the pool's.
    #[serde(default)]
    #[schemars(schema_with = "patches")]
    pub patches: Vec<Node>,
    /// In place of the block's.
    pub install_disk: Option<DiskChoice>,
    /// In place of the block's.
    #[schemars(with = "Option<Vec<DataDiskKeys>>")]
    pub data_disks: Option<Vec<Node>>,
    /// The link that carries `ip` once the node is configured, such as a bond. Default: the one that has it now.
    pub interface: Option<LinkName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "MetalDataDisk")]
pub struct DataDiskKeys {
    /// The volume is mounted at /var/mnt/NAME.
    #[schemars(required)]
    pub name: Option<VolumeName>,
    #[schemars(required)]
    pub disk: Option<DiskChoice>,
}

fn patches(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"type": ["string", "object", "array", "null"]}})
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Address(pub IpAddr);

impl TryFrom<String> for Address {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let Ok(address) = text.trim().parse::<IpAddr>().map(|address| address.to_canonical()) else {
            return Err(Error::input(format!("`{text}` is not an IP address without a prefix length or port")));
        };
        let is_local = match address {
            IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        if is_local || address.is_loopback() || address.is_unspecified() || address.is_multicast() {
            return Err(Error::input(format!("Kubernetes cannot use {address} as a node's address")));
        }
        Ok(Self(address))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct ApiUrl {
    pub host: Host,
    pub port: u16,
}

impl TryFrom<String> for ApiUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let read = |url: Url| {
            let is_bare = url.scheme() == "https" && url.as_str() == format!("{}/", url.origin().ascii_serialization());
            let host = Host::try_from(url.host_str()?.trim_matches(['[', ']']).to_owned()).ok()?;
            let port = url.port_or_known_default().filter(|port| *port != 0)?;
            is_bare.then_some(Self { host, port })
        };
        // It is not repeated, as it may hold a password.
        let mistake = "expected an HTTPS URL such as https://kube.example.com:6443, with no path or user";
        let url = Url::parse(&text).ok().and_then(read).ok_or_else(|| Error::input(mistake))?;
        if matches!(url.host, Host::Address(address) if address.is_loopback()) || url.host.to_string() == "localhost" {
            return Err(Error::input(format!("to each node, {} means that node itself", url.host)));
        }
        Ok(url)
    }
}

macro_rules! word {
    ($name:ident, $longest:expr, $punctuation:literal, $rule:literal) => {
        #[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                let is_valid = text.len() <= $longest
                    && text.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && text.chars().all(|letter| letter.is_ascii_alphanumeric() || $punctuation.contains(letter));
                if is_valid { Ok(Self(text)) } else { Err(Error::input(format!("`{text}` is not {}", $rule))) }
            }
        }
    };
}

word!(VolumeName, MAX_VOLUME_NAME, "-", "a volume's name: up to 34 letters, digits and hyphens");
word!(LinkName, 15, "-_.", "a link's name, such as enp1s0 or bond0");
word!(ImageName, 512, "-_./:@", "an image's name, such as registry.example.com/installer:v1.14.0");
