//! What each node's config needs on metal: first what the file says, then what only the machine can.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Result, Secret};

use crate::admission::Disks;
use crate::settings::{DataDisk, Member, Settings};

/// Stands in for the VIP's link in configs that are made offline.
const PLACEHOLDER_LINK: &str = "eth0";
const VIP_KIND: &str = "Layer2VIPConfig";
const VOLUME_KIND: &str = "UserVolumeConfig";
/// A sysctl's name around a link's. With slashes between its parts, the link's name may have dots.
const ACCEPT_RA: (&str, &str) = ("net/ipv6/conf/", "/accept_ra");
pub const MIN_VOLUME_GIB: u64 = 1;

pub fn of_file(settings: &Settings, member: &Member) -> Vec<Value> {
    let mut patches = vec![json!({"machine": {"install": member.install_disk.as_install()}})];
    patches.extend(pin_to_address(member, settings.is_dual_stack));
    match &member.interface {
        Some(link) => patches.extend(of_link(settings, member, link)),
        None => patches.extend(settings.vip_of(member).map(|vip| vip_on(PLACEHOLDER_LINK, vip))),
    }
    patches.extend(member.data_disks.iter().map(|data| user_volume(&data.name, &data.disk.as_expression())));
    patches
}

/// For a machine in maintenance mode that has the node's address on `link`.
pub fn of_machine(settings: &Settings, member: &Member, link: &str, disks: &Disks<'_>) -> Vec<Value> {
    let mut patches = install_size(member, &format!("== {}", disks.install.size));
    patches.extend(disks.pinned.iter().map(|data| user_volume(&data.name, &data.disk.as_expression())));
    if member.interface.is_none() {
        patches.extend(of_link(settings, member, link));
    }
    patches
}

/// Reads those patches back from the config that they went into. Asking the hardware again could give another answer.
pub fn in_config(settings: &Settings, member: &Member, config: &Secret) -> Result<Vec<Value>> {
    let documents = yaml::parse_generated("the node's config", config.expose())?;
    let machine = documents.iter().find_map(|document| document.get("machine"));
    let size = machine.and_then(|machine| text_at(machine, &["install", "diskSelector", "size"]));
    let size = size.or_else(|| documents.iter().find_map(unattended_size));
    let mut patches = size.map(|size| install_size(member, size)).unwrap_or_default();
    for DataDisk { name, .. } in member.data_disks.iter().filter(|data| data.disk.is_kernel_name()) {
        let volume = documents.iter().find(|document| {
            text_at(document, &["kind"]) == Some(VOLUME_KIND) && text_at(document, &["name"]) == Some(name)
        });
        let expression = volume.and_then(|volume| text_at(volume, &["provisioning", "diskSelector", "match"]));
        patches.extend(expression.map(|expression| user_volume(name, expression)));
    }
    if member.interface.is_some() {
        return Ok(patches);
    }
    if let Some(vip) = settings.vip_of(member) {
        let is_vip = |document: &&Node| {
            text_at(document, &["kind"]) == Some(VIP_KIND)
                && text_at(document, &["name"]).and_then(|name| name.parse().ok()) == Some(vip)
        };
        patches.extend(documents.iter().filter(is_vip).find_map(|found| Some(vip_on(text_at(found, &["link"])?, vip))));
    }
    if settings.has_ipv6(member) {
        let sysctls = machine.and_then(|machine| machine.get("sysctls")).map(Node::entries).unwrap_or_default();
        let links =
            sysctls.iter().filter_map(|each| each.key.text.strip_prefix(ACCEPT_RA.0)?.strip_suffix(ACCEPT_RA.1));
        patches.extend(links.map(keep_listening_to_routers));
    }
    Ok(patches)
}

/// In the 1.14 form the condition on the size leads an expression: `disk.size == 512u && ...`.
fn unattended_size(document: &Node) -> Option<&str> {
    let expression = text_at(document, &["provisioning", "diskSelector", "match"])
        .filter(|_| text_at(document, &["kind"]) == Some("UnattendedInstallConfig"))?;
    Some(expression.strip_prefix("disk.size ")?.split_once("u &&")?.0)
}

fn text_at<'a>(node: &'a Node, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(node, |node, key| node.get(key))?.text()
}

/// Left alone, the kubelet, etcd and Flannel may each take another link's address, or the VIP.
fn pin_to_address(member: &Member, is_dual_stack: bool) -> Vec<Value> {
    let address = member.address();
    let own = IpNet::from(address).to_string();
    let (other_family, annotation) = match address {
        IpAddr::V4(_) => ("::/0", "flannel.alpha.coreos.com/node-public-ip"),
        IpAddr::V6(_) => ("0.0.0.0/0", "flannel.alpha.coreos.com/node-public-ipv6"),
    };
    let subnets: Vec<_> = [own.as_str()].into_iter().chain(is_dual_stack.then_some(other_family)).collect();
    let mut patches = vec![json!({"machine": {"kubelet": {"nodeIP": {"validSubnets": subnets}}}})];
    if member.node.role == Role::ControlPlane {
        patches.push(json!({"cluster": {"etcd": {"advertisedSubnets": [own]}}}));
    }
    // Flannel's arguments are the same on all nodes and fixed at bootstrap, and its pod is not told its own address.
    // From 0.27.4, which Talos 1.12 has, it finds the other address of a dual stack on the same link.
    patches.push(json!({"machine": {"nodeAnnotations": {annotation: address}}}));
    patches
}

/// Replaces a range's first bound. Talos cannot merge two conditions on the size, so the old one is deleted first.
fn install_size(member: &Member, condition: &str) -> Vec<Value> {
    let set = |size| json!({"machine": {"install": {"diskSelector": {"size": size}}}});
    let replace = || vec![set(json!({"$patch": "delete"})), set(json!(condition))];
    member.install_disk.is_size_range().then(replace).unwrap_or_default()
}

fn of_link(settings: &Settings, member: &Member, link: &str) -> Vec<Value> {
    let vip = settings.vip_of(member).map(|vip| vip_on(link, vip));
    vip.into_iter().chain(settings.has_ipv6(member).then(|| keep_listening_to_routers(link))).collect()
}

/// Once pods turn forwarding on, a link at the default of 1 ignores routers, and its SLAAC address and route expire.
fn keep_listening_to_routers(link: &str) -> Value {
    json!({"machine": {"sysctls": {format!("{}{link}{}", ACCEPT_RA.0, ACCEPT_RA.1): "2"}}})
}

fn vip_on(link: &str, vip: IpAddr) -> Value {
    json!({"apiVersion": "v1alpha1", "kind": VIP_KIND, "name": vip, "link": link})
}

/// A partition, not the whole disk: Talos finds it again by its label, and makes it only in free space.
fn user_volume(name: &str, expression: &str) -> Value {
    json!({
        "apiVersion": "v1alpha1",
        "kind": VOLUME_KIND,
        "name": name,
        "provisioning": {
            "diskSelector": {"match": expression},
            "minSize": format!("{MIN_VOLUME_GIB}GiB"),
            "grow": true,
        },
    })
}
