//! The keys of the `azure` block.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talos_cloud_core::spec::{Cidr, RegionalPool};
use talos_cloud_core::{Error, Result};

use crate::arm::Guid;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Azure")]
pub struct Block {
    /// Default: AZURE_SUBSCRIPTION_ID, or else the only one that the login can see.
    pub subscription: Option<Guid>,
    /// Default: uksouth. With `regions`, the home region, which holds the nodes' endpoint and Services' load balancers.
    pub region: Option<RegionName>,
    /// Spreads the cluster over these regions. Each has every pool, and its name goes into its nodes' names.
    pub regions: BTreeMap<RegionName, RegionBlock>,
    /// It is used if it exists, and made if not. Default: a new one with the cluster's name.
    pub resource_group: Option<String>,
    /// The IPv4 range that holds every node. Each region takes a sixteenth. Default: 172.16.0.0/16.
    pub network_range: Option<Cidr>,
    /// The IPv6 range that holds every node. Each region takes a /56. Default: fd00:172:16::/48.
    pub network_range_v6: Option<Cidr>,
    /// Existing subnets to use, in place of a new network.
    pub subnets: Option<SubnetsBlock>,
    /// The id of an existing user-assigned identity that has the controllers' rights. No roles are then made.
    pub identity: Option<String>,
    /// The id of an existing Compute Gallery to publish Talos images in.
    pub gallery: Option<String>,
    /// The ids of existing gallery image versions to boot.
    pub images: ImagesBlock,
    /// A public key, which Azure demands and Talos ignores. Default: one whose private half is discarded.
    pub ssh_key: Option<String>,
    /// Added to everything that the cluster makes.
    pub tags: BTreeMap<String, String>,
    /// By pool name. The control planes are `cp`.
    pub pools: BTreeMap<String, PoolBlock>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "AzureRegion")]
pub struct RegionBlock {
    /// Its IPv4 range, within `networkRange`. Default: the first sixteenth that is free.
    pub range: Option<Cidr>,
    /// Existing subnets to use, in place of a new network.
    pub subnets: Option<SubnetsBlock>,
    pub control_plane: RegionalPool,
    pub workers: BTreeMap<String, RegionalPool>,
}

/// Subnet ids, all of one network. They may be the same.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "AzureSubnets")]
pub struct SubnetsBlock {
    pub control_plane: Option<String>,
    /// For pools with `public` or `ingress`.
    pub public: Option<String>,
    /// For the other workers.
    pub private: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "AzureImages")]
pub struct ImagesBlock {
    pub amd64: Option<String>,
    pub arm64: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "AzurePool")]
pub struct PoolBlock {
    /// The zones to spread over, in regions that have zones. Default: all that offer the size.
    pub zones: Vec<u8>,
    /// Spot machines, which Azure may take back at any time. Default: false.
    pub spot: bool,
    /// Keeps the system disk on the host, where it is free, fast, and lost with the host. Default: false.
    pub ephemeral_disk: bool,
    /// The system disk's size. Default: 50.
    pub disk_gb: Option<u32>,
    /// Default: Premium_LRS for control planes whose size can take it, and otherwise StandardSSD_LRS.
    pub disk_type: Option<DiskType>,
    /// Gives each worker a public address. Default: false.
    pub public: bool,
    /// Puts the pool's ports 80 and 443 behind a public load balancer in each region. Default: false.
    pub ingress: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum DiskType {
    #[serde(rename = "Standard_LRS")]
    Standard,
    #[serde(rename = "StandardSSD_LRS")]
    StandardSsd,
    #[serde(rename = "Premium_LRS")]
    Premium,
}

/// A region's short name, such as uksouth.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct RegionName(String);

impl RegionName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for RegionName {
    fn default() -> Self {
        Self("uksouth".to_owned())
    }
}

impl TryFrom<String> for RegionName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let short: String = text.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
        match short.as_str() {
            "" => Err(Error::input("a region has a name such as uksouth")),
            _ if short == text => Ok(Self(text)),
            _ => Err(Error::input(format!("`{text}` is not a region's short name: write {short}"))),
        }
    }
}

impl fmt::Display for RegionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
