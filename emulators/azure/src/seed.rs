//! Makes the existing things that a cluster file names. What is malformed is left for the product to refuse.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::{Value, json};
use talos_cloud_emulator_world::Arch;

use crate::access::IDENTITY;
use crate::arm::Arm;
use crate::compute::{DISK, GALLERY, IMAGE, System, VERSION};
use crate::id::Id;
use crate::is_guid;
use crate::json::Json;
use crate::kind::Kind;
use crate::network::{NAT_GATEWAY, NETWORK, PUBLIC_IP};
use crate::resources::{create_now, discard};
use crate::subscriptions::GROUP;

const DEFAULT_REGION: &str = "uksouth";
const DEFAULT_VERSION: &str = "v1.14.0";
/// The Image Factory's id for a schematic with no customisation.
const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

pub fn seed(arm: &mut Arm, file: &Value) {
    let block = &file["azure"];
    let mut regions: BTreeMap<_, _> =
        block["regions"].as_object().into_iter().flatten().map(|(name, it)| (&**name, it)).collect();
    let home = block["region"].as_str().or(regions.keys().next().copied()).unwrap_or(DEFAULT_REGION);
    if block.has("/subnets") || regions.is_empty() {
        regions.insert(home, block);
    }
    add_subscription(arm, block.text("/subscription"));
    for (kind, key) in [(&IDENTITY, "identity"), (&GALLERY, "gallery")] {
        block[key].as_str().and_then(|id| add(arm, kind, &Id::new(id.trim()), home, json!({})));
    }
    let version = format!("v{}", file["talos"]["version"].as_str().unwrap_or(DEFAULT_VERSION).trim_start_matches('v'));
    for arch in [Arch::Amd64, Arch::Arm64] {
        let system = System::Talos { arch, version: version.clone(), schematic: PLAIN_SCHEMATIC.to_owned() };
        let all = regions.keys().copied().chain([home]).collect();
        block["images"][arch.as_str()].as_str().and_then(|id| add_image(arm, &Id::new(id.trim()), home, all, system));
    }
    let networks: Vec<_> = regions.iter().filter_map(|(region, own)| add_network(arm, block, region, own)).collect();
    peer(arm, &networks);
}

fn add_subscription(arm: &mut Arm, id: &str) {
    arm.subscriptions.extend(is_guid(id.trim()).then(|| id.trim().to_ascii_lowercase()));
}

/// With its subscription and group. `None` if it is there already, or cannot be made.
fn add(arm: &mut Arm, kind: &'static Kind, id: &Id, region: &str, mut body: Value) -> Option<()> {
    let group = id.group().filter(|_| id.is_resource() && Kind::of(id) == Some(kind) && arm.store.get(id).is_none())?;
    add_subscription(arm, id.segment(1));
    if kind != &GROUP {
        add(arm, &GROUP, &group, region, json!({}));
    }
    body.set("/location", region);
    create_now(arm, kind, id, body).ok()?;
    arm.store.get_mut(id).map(|resource| resource.unseen.is_seeded = true)
}

fn sibling(of: &Id, kind: &Kind, ending: &str) -> Option<Id> {
    Some(of.group()?.join(&format!("providers/{}/{}-{ending}", kind.resource_type, of.name())))
}

fn add_image(arm: &mut Arm, id: &Id, home: &str, regions: BTreeSet<&str>, system: System) -> Option<()> {
    let image = Some(id.owner()).filter(|_| Kind::of(id) == Some(&VERSION) && arm.store.get(id).is_none())?;
    let is_arm = matches!(system, System::Talos { arch: Arch::Arm64, .. });
    let definition = json!({
        "osType": "Linux",
        "osState": "Generalized",
        "hyperVGeneration": "V2",
        "architecture": if is_arm { "Arm64" } else { "x64" },
        "identifier": {"publisher": "sandbox", "offer": "talos", "sku": image.name()},
        "features": [{"name": "DiskControllerTypes", "value": "SCSI,NVMe"}],
    });
    add(arm, &GALLERY, &image.owner(), home, json!({}));
    add(arm, &IMAGE, &image, home, json!({"properties": definition}));

    let (disk, controllers) = (sibling(&image, &DISK, "source")?, json!({"diskControllerTypes": "SCSI, NVMe"}));
    let source = json!({
        "creationData": {"createOption": "Empty"},
        "diskSizeGB": 11,
        "hyperVGeneration": "V2",
        "supportedCapabilities": controllers,
    });
    add(arm, &DISK, &disk, home, json!({"properties": source}))?;
    let targets: Value = regions.into_iter().map(|name| json!({"name": name})).collect();
    let storage = json!({"osDiskImage": {"source": disk.reference()}});
    let version = json!({"storageProfile": storage, "publishingProfile": {"targetRegions": targets}});
    add(arm, &VERSION, id, home, json!({"properties": version}));
    discard(arm, &disk);
    arm.store.get_mut(id).map(|version| version.unseen.system = system)
}

/// A dual-stack network with a part of the file's ranges. The subnets of workers have a NAT gateway.
fn add_network(arm: &mut Arm, block: &Value, region: &str, own: &Value) -> Option<Id> {
    let named = |key: &str| Some(Id::new(own["subnets"][key].as_str()?.trim()));
    let mut subnets = BTreeMap::new();
    for (key, is_for_workers) in [("controlPlane", false), ("public", true), ("private", true)] {
        named(key).map(|id| subnets.insert(id, is_for_workers));
    }
    let id = subnets.keys().next()?.owner();
    if arm.store.get(&id).is_some() {
        return Some(id);
    }
    let index = arm.store.all(&NETWORK).filter(|network| network.unseen.is_seeded).count() % 16;
    let range = |key: &str, default: &str| block[key].as_str().unwrap_or(default).trim().parse::<IpNet>().ok();
    let (ipv4, ipv6) = (range("networkRange", "172.16.0.0/16")?, range("networkRangeV6", "fd00:172:16::/48")?);
    let ipv4 =
        own["range"].as_str().and_then(|it| it.parse().ok()).or_else(|| part(ipv4, ipv4.prefix_len() + 4, index))?;
    let ipv6 = part(ipv6, 56, index)?;

    let (address, gateway) = (sibling(&id, &PUBLIC_IP, "egress")?, sibling(&id, &NAT_GATEWAY, "egress")?);
    let standard = |properties: Value| json!({"sku": {"name": "Standard"}, "properties": properties});
    add(arm, &PUBLIC_IP, &address, region, standard(json!({"publicIPAllocationMethod": "Static"})));
    add(arm, &NAT_GATEWAY, &gateway, region, standard(json!({"publicIpAddresses": [address.reference()]})));
    let subnets = subnets.iter().filter(|(subnet, _)| subnet.owner() == id).enumerate();
    let subnets = subnets.map(|(index, (subnet, is_for_workers))| {
        let prefixes = [part(ipv4, ipv4.prefix_len() + 2, index)?.to_string(), part(ipv6, 64, index)?.to_string()];
        let mut properties = json!({"addressPrefixes": prefixes, "defaultOutboundAccess": false});
        properties.set("/natGateway", is_for_workers.then(|| gateway.reference()));
        Some(json!({"name": subnet.name(), "properties": properties}))
    });
    let space = json!({"addressPrefixes": [ipv4.to_string(), ipv6.to_string()]});
    let properties = json!({"addressSpace": space, "subnets": subnets.collect::<Option<Value>>()?});
    add(arm, &NETWORK, &id, region, json!({"properties": properties})).map(|()| id)
}

fn part(range: IpNet, length: u8, index: usize) -> Option<IpNet> {
    range.subnets(length).ok()?.nth(index)
}

fn peer(arm: &mut Arm, networks: &[Id]) {
    const PEERINGS: &str = "/properties/virtualNetworkPeerings";
    for id in networks {
        let Some(mut body) = arm.store.get(id).filter(|it| it.unseen.is_seeded).map(|it| it.body.clone()) else {
            continue;
        };
        if body.items(PEERINGS).is_empty() && networks.len() > 1 {
            let peering = |(index, other): (usize, &Id)| json!({"name": format!("peer-{index}"), "properties": {"remoteVirtualNetwork": other.reference()}});
            body.set(
                PEERINGS,
                networks.iter().filter(|other| *other != id).enumerate().map(peering).collect::<Value>(),
            );
            create_now(arm, &NETWORK, id, body).ok();
        }
    }
}
