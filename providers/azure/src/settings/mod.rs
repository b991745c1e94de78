//! The `azure` block, checked as far as that can be done offline.

mod block;
mod pools;
mod regions;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use talos_cloud_core::spec::{Cidr, Role, overlap};
use talos_cloud_core::{Architecture, BuiltIn, ClusterSpec, Error, Problems, Result};

pub use self::block::{Block, DiskType, RegionName};
pub use self::pools::{Guard, PoolSettings, Tier};
pub use self::regions::{Front, RegionSettings};
use crate::arm::{Guid, Id};
use crate::tags::{self, Tags};

/// Holds the gallery that a subscription's clusters share.
pub const IMAGE_GROUP: &str = "talos-cloud-images";

/// No virtual network may overlap these.
const RESERVED_RANGES: [&str; 7] =
    ["127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32", "fe80::/10", "ff00::/8"];
const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 16);
const DEFAULT_RANGE_V6: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, 0x172, 0x16, 0, 0, 0, 0, 0), 48);
/// A scale set has nine of ours, and the cloud controller and policies add theirs.
const MAX_USER_TAGS: usize = 30;

pub struct Settings {
    /// Starts the names of what belongs to no region.
    pub prefix: String,
    pub subscription: Option<Guid>,
    pub group: String,
    /// Only a group that the file names may be somebody else's.
    pub is_group_named: bool,
    pub home: RegionName,
    /// By name, so the file's order never matters.
    pub regions: Vec<RegionSettings>,
    pub range: Ipv4Net,
    pub range_v6: Ipv6Net,
    pub identity: Option<Id>,
    pub gallery: Option<Id>,
    pub images: BTreeMap<Architecture, Id>,
    pub ssh_key: Option<String>,
    pub csi: bool,
    pub tags: Tags,
}

/// Collects the block's mistakes, each at its key.
struct Reader<'a> {
    spec: &'a ClusterSpec,
    problems: Problems,
}

impl Settings {
    pub fn read(spec: &ClusterSpec) -> Result<Self> {
        let mut reader = Reader { spec, problems: Problems::default() };
        let settings = spec.provider_block(&mut reader.problems).map(|block| reader.settings(&block));
        reader.problems.finish_with(settings)
    }

    pub fn pools(&self) -> impl Iterator<Item = &PoolSettings> {
        self.regions.iter().flat_map(|region| &region.pools)
    }

    pub fn home(&self) -> Result<&RegionSettings> {
        let home = self.regions.iter().find(|region| region.name == self.home);
        home.ok_or_else(|| Error::input("the home region is not among the regions"))
    }

    pub fn autoscales(&self) -> bool {
        self.pools().any(|pool| pool.spec.autoscale.is_some())
    }

    /// The names of the cloud controller's load balancers.
    pub fn service_balancers(&self) -> [String; 2] {
        [self.prefix.clone(), format!("{}-internal", self.prefix)]
    }

    pub fn identity_name(&self) -> String {
        format!("{}-controllers", self.prefix)
    }
}

impl Reader<'_> {
    fn settings(&mut self, block: &Block) -> Settings {
        let prefix = self.spec.name.prefix();
        let home = block.region.clone().or_else(|| block.regions.keys().next().cloned()).unwrap_or_default();
        let version = "Microsoft.Compute/galleries/GALLERY/images/IMAGE/versions/VERSION";
        let images = [(Architecture::Amd64, &block.images.amd64), (Architecture::Arm64, &block.images.arm64)];
        let images = images.into_iter().filter_map(|(architecture, text)| {
            Some((architecture, self.id(text, version, &["images", &architecture.to_string()])?))
        });
        let images = images.collect();
        let range = self.range(block.network_range, 20, &["networkRange"]).unwrap_or(DEFAULT_RANGE);
        let settings = Settings {
            subscription: block.subscription.clone(),
            group: self.group(block.resource_group.as_deref()).unwrap_or_else(|| prefix.clone()),
            is_group_named: block.resource_group.is_some(),
            regions: self.regions(block, &home, range),
            range,
            range_v6: self.range_v6(block.network_range_v6).unwrap_or(DEFAULT_RANGE_V6),
            identity: self.id(&block.identity, "Microsoft.ManagedIdentity/userAssignedIdentities/NAME", &["identity"]),
            gallery: self.id(&block.gallery, "Microsoft.Compute/galleries/NAME", &["gallery"]),
            images,
            ssh_key: block.ssh_key.as_deref().and_then(|key| self.check(&["sshKey"], ssh_key(key))),
            csi: self.spec.addons.wants(BuiltIn::Csi).unwrap_or(true),
            tags: self.tags(&block.tags),
            prefix,
            home,
        };
        if settings.group.eq_ignore_ascii_case(IMAGE_GROUP) {
            let error = Error::input(format!("the resource group {IMAGE_GROUP} is for the images that clusters share"));
            self.refuse(&["resourceGroup"], error.with_hint("name another in `azure.resourceGroup`"));
        }
        self.check_pool_names(block);
        self.check_endpoint(&settings, block);
        settings
    }

    fn check_endpoint(&mut self, settings: &Settings, block: &Block) {
        let home = &settings.home;
        let serving: Vec<_> = settings.regions.iter().filter(|region| region.has(Role::ControlPlane)).collect();
        if block.region.is_none() && block.regions.len() > 1 {
            let hint = format!("add `region: {home}`, say. It holds the nodes' endpoint, so it never changes");
            self.refuse(
                &["regions"],
                Error::input("with several regions, `region` must name the home").with_hint(hint),
            );
        } else if settings.home().is_err() {
            self.refuse(&["region"], Error::input(format!("the home region {home} is not among `regions`")));
        } else if !serving.is_empty() && serving.iter().all(|region| region.name != *home) {
            self.refuse(&["region"], Error::input(format!("the home region {home} needs a control plane")));
        }
        if serving.len() > 1 && self.spec.endpoint.host.is_none() {
            let error = Error::input("with control planes in several regions, `endpoint.host` is required");
            let hint =
                "each region has its own load balancer; `up` prints the DNS records that join them under one name";
            self.refuse(&["regions"], error.with_hint(hint));
        }
    }

    fn group(&mut self, name: Option<&str>) -> Option<String> {
        let name = name?.trim();
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c));
        if !is_plain || !(1..=90).contains(&name.chars().count()) || name.ends_with('.') {
            let rule = "up to 90 letters, digits and -_.() with no dot at the end";
            self.refuse(&["resourceGroup"], Error::input(format!("`{name}` is not a resource group's name: {rule}")));
        }
        Some(name.to_owned())
    }

    fn range(&mut self, range: Option<Cidr>, smallest: u8, path: &[&str]) -> Option<Ipv4Net> {
        let range = match range?.0 {
            IpNet::V4(range) if (8..=smallest).contains(&range.prefix_len()) => unreserved(range),
            other => Err(Error::input(format!("{other} is not an IPv4 range between a /8 and a /{smallest}"))),
        };
        self.check(path, range)
    }

    fn range_v6(&mut self, range: Option<Cidr>) -> Option<Ipv6Net> {
        let range = match range?.0 {
            IpNet::V6(range) if (7..=56).contains(&range.prefix_len()) => unreserved(range),
            other => Err(Error::input(format!("{other} is not an IPv6 range between a /7 and a /56"))),
        };
        self.check(&["networkRangeV6"], range)
    }

    fn tags(&mut self, given: &BTreeMap<String, String>) -> Tags {
        let mut tags = Tags::default();
        for (key, value) in given {
            let has_bad_character = key.contains(|c: char| "<>%&\\?/".contains(c) || c.is_control());
            let problem = match key.to_lowercase() {
                lower if lower.starts_with(tags::PREFIX) => "starts like the tags that mark the cluster",
                _ if has_bad_character => "has one of < > % & \\ ? /, which Azure does not allow",
                _ if key.is_empty() || key.trim() != key => "is empty, or has a space at one end",
                _ if key.chars().count() > 512 || value.chars().count() > 256 => "is too long",
                _ if tags.get(key).is_some() => "is there twice, as Azure ignores case",
                _ => {
                    // The cloud controller trims values, and would undo ours for ever.
                    tags = tags.with(key, value.trim());
                    continue;
                }
            };
            self.refuse(&["tags", key], Error::input(format!("the tag `{key}` {problem}")));
        }
        if given.len() > MAX_USER_TAGS {
            self.refuse(
                &["tags"],
                Error::input(format!("there is room for {MAX_USER_TAGS} tags beside the cluster's")),
            );
        }
        tags
    }

    fn id(&mut self, text: &Option<String>, shape: &str, path: &[&str]) -> Option<Id> {
        self.check(path, Id::parse(text.as_deref()?, shape))
    }

    fn check<T>(&mut self, path: &[&str], outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.refuse(path, error)).ok()
    }

    fn refuse(&mut self, path: &[&str], error: Error) {
        self.problems.add(error.at(self.spec.place_in_block(path)));
    }
}

fn unreserved<R: Copy + Into<IpNet>>(range: R) -> Result<R> {
    let given: IpNet = range.into();
    let mut reserved = RESERVED_RANGES.iter().filter_map(|text| text.parse::<IpNet>().ok());
    match reserved.find(|reserved| overlap(*reserved, given)) {
        Some(reserved) => Err(Error::input(format!("{given} overlaps {reserved}, which Azure keeps from networks"))),
        None => Ok(range),
    }
}

/// The text is never repeated, as it may be a private key.
fn ssh_key(text: &str) -> Result<String> {
    const RSA_2048_BYTES: usize = 279;
    let mut words = text.split_whitespace();
    let (kind, data) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    match (kind, BASE64_STANDARD.decode(data).map_or(0, |bytes| bytes.len())) {
        ("ssh-ed25519", 51) | ("ssh-rsa", RSA_2048_BYTES..) => Ok(format!("{kind} {data}")),
        _ => Err(Error::input("Azure takes an ssh-ed25519 public key, or an ssh-rsa one of at least 2048 bits")
            .with_hint("paste the line from the .pub file, or leave `sshKey` out")),
    }
}
