//! The `oci` block, and all that can be checked offline.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use schemars::JsonSchema;
use serde::Deserialize;
use talos_cloud_core::spec::Api;
use talos_cloud_core::spec::Cidr;
use talos_cloud_core::{Architecture, BuiltIn, ClusterSpec, Error, Problems, Result};

use crate::client::{Ocid, Region};
use crate::pools::{PoolBlock, PoolSettings};
use crate::tags::Tags;
use crate::user_tags;

const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 16);
/// Each takes two of the 120 rules of the load balancer's security group.
const MAX_ADMIN_RANGES: usize = 50;

/// Settings for Oracle Cloud Infrastructure.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Oci")]
pub struct Block {
    /// The profile in ~/.oci/config. Default: OCI_CLI_PROFILE, or else DEFAULT.
    profile: Option<String>,
    /// Such as eu-frankfurt-1. Default: the profile's.
    region: Option<Region>,
    /// The OCID of the compartment that holds the cluster. Default: the tenancy's root compartment.
    compartment: Option<String>,
    /// The range of the VCN, from /16 to /20; with `subnets`, any range that holds them. Default: 172.16.0.0/16.
    network_range: Option<Cidr>,
    /// Existing subnets, in place of a VCN of the cluster's own.
    subnets: Option<SubnetsBlock>,
    /// Whether a network load balancer stands in front of the control planes. Default: true.
    load_balancer: Option<bool>,
    /// Whether to make the controllers' dynamic group and policy, which needs rights in the tenancy. Default: true.
    identity: Option<bool>,
    /// How the Talos image is imported. Default: archive.
    image_route: ImageRoute,
    /// OCIDs of existing Talos images, in place of an import.
    images: ImagesBlock,
    /// Up to five free-form tags for everything that the cluster owns.
    freeform_tags: BTreeMap<String, String>,
    /// Defined tags for everything that the cluster owns, by namespace and key.
    defined_tags: BTreeMap<String, BTreeMap<String, String>>,
    /// Sizes and places by pool. The control planes are the pool `cp`.
    pools: BTreeMap<String, PoolBlock>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "OciSubnets")]
struct SubnetsBlock {
    /// OCIDs for nodes with public addresses: one regional subnet, or one for each availability domain.
    public: Vec<String>,
    /// The same for private pools.
    private: Vec<String>,
    /// The OCID of the load balancers' subnet. Default: the first public one.
    load_balancer: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "OciImages")]
struct ImagesBlock {
    amd64: Option<String>,
    arm64: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "OciImageRoute")]
pub enum ImageRoute {
    /// The Image Factory's disk in an OCI archive, booted by UEFI.
    #[default]
    Archive,
    /// The disk converted by `qemu-img`, booted by BIOS. Only for amd64.
    Vmdk,
}

pub struct Settings {
    pub profile: Option<String>,
    pub region: Option<Region>,
    pub compartment: Option<Ocid>,
    pub range: Ipv4Net,
    pub subnets: Option<Subnets>,
    pub load_balancer: bool,
    pub identity: bool,
    pub csi: bool,
    pub image_route: ImageRoute,
    pub images: BTreeMap<Architecture, Ocid>,
    pub tags: Tags,
    /// In the order of the spec's pools.
    pub pools: Vec<PoolSettings>,
}

pub struct Subnets {
    pub public: Vec<Ocid>,
    pub private: Vec<Ocid>,
    pub load_balancer: Ocid,
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut problems = Problems::default();
        let settings = spec.provider_block(&mut problems).map(|block| Self::of(block, spec, &mut problems));
        if let Some(settings) = &settings {
            settings.check_combinations(spec, &mut problems);
        }
        problems.finish_with(settings)
    }

    fn of(block: Block, spec: &ClusterSpec, problems: &mut Problems) -> Self {
        let mut id = |text: &String, kinds: &[&str], path: &[&str]| {
            problems.check(Ocid::parse(text, kinds).map_err(|error| error.at(spec.place_in_block(path))))
        };
        let compartment = block.compartment.and_then(|text| id(&text, &["compartment", "tenancy"], &["compartment"]));
        let images = [(Architecture::Amd64, block.images.amd64), (Architecture::Arm64, block.images.arm64)]
            .into_iter()
            .filter_map(|(arch, text)| Some((arch, id(&text?, &["image"], &["images", &arch.to_string()])?)))
            .collect();
        let range = range(block.network_range, block.subnets.is_none());
        let range = problems.check(range.map_err(|error| error.at(spec.place_in_block(&["networkRange"]))));
        Self {
            profile: block.profile,
            region: block.region,
            compartment,
            range: range.unwrap_or(DEFAULT_RANGE),
            subnets: block.subnets.and_then(|subnets| Subnets::of(&subnets, spec, problems)),
            load_balancer: block.load_balancer.unwrap_or(true),
            identity: block.identity.unwrap_or(true),
            csi: spec.addons.wants(BuiltIn::Csi).unwrap_or(true),
            image_route: block.image_route,
            images,
            tags: user_tags::read(block.freeform_tags, block.defined_tags, spec, problems),
            pools: PoolSettings::all(&block.pools, spec, problems),
        }
    }

    fn check_combinations(&self, spec: &ClusterSpec, problems: &mut Problems) {
        for pool in &self.pools {
            if pool.is_private() && self.subnets.as_ref().is_some_and(|subnets| subnets.private.is_empty()) {
                let error = Error::input(format!("the pool {} is private, and `subnets` has no `private`", pool.name));
                problems.add(error.at(&pool.place));
            }
            let architecture = pool.architecture();
            if self.image_route == ImageRoute::Vmdk
                && architecture == Architecture::Arm64
                && !self.images.contains_key(&architecture)
            {
                let error = Error::input(format!("the vmdk route boots by BIOS, and the pool {} is Arm", pool.name));
                problems.add(error.at(spec.place_in_block(&["imageRoute"])).with_hint("write `imageRoute: archive`"));
            }
        }
        for (key, ranges) in Api::BOTH.map(|api| spec.network.admitted_to(api)) {
            if ranges.len() > MAX_ADMIN_RANGES {
                let message = format!("{} ranges are past the {MAX_ADMIN_RANGES} that fit OCI's rules", ranges.len());
                problems.add(Error::input(message).at(spec.place_of(&["network", key])));
            }
        }
    }
}

impl Subnets {
    fn of(block: &SubnetsBlock, spec: &ClusterSpec, problems: &mut Problems) -> Option<Self> {
        if block.public.is_empty() {
            let error = Error::input("`subnets` needs a `public` one, for the control planes");
            problems.add(error.at(spec.place_in_block(&["subnets"])));
        }
        let mut ids = |texts: &[String], key: &str| -> Vec<Ocid> {
            let parse = |text: &String| {
                Ocid::parse(text, &["subnet"]).map_err(|e| e.at(spec.place_in_block(&["subnets", key])))
            };
            texts.iter().filter_map(|text| problems.check(parse(text))).collect()
        };
        let (public, private) = (ids(&block.public, "public"), ids(&block.private, "private"));
        let load_balancer = ids(block.load_balancer.as_slice(), "loadBalancer").first().or(public.first())?.clone();
        Some(Self { public, private, load_balancer })
    }
}

fn range(written: Option<Cidr>, is_ours: bool) -> Result<Ipv4Net> {
    match written {
        None => Ok(DEFAULT_RANGE),
        Some(Cidr(IpNet::V4(range))) if is_reserved(range.network()) => {
            Err(Error::input(format!("{range} is reserved, and no VCN can have it")))
        }
        Some(Cidr(IpNet::V4(range))) if !is_ours || (16..=20).contains(&range.prefix_len()) => Ok(range),
        Some(Cidr(IpNet::V4(range))) => {
            Err(Error::input(format!("{range} does not suit the VCN and its subnets, which need a /16 to a /20")))
        }
        Some(Cidr(range)) => Err(Error::input(format!("{range} is IPv6, and Oracle chooses a VCN's IPv6 range"))),
    }
}

fn is_reserved(address: Ipv4Addr) -> bool {
    address.is_link_local() || address.is_loopback() || address.octets()[0] >= 224
}
