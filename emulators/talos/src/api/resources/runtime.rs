//! Resources about the running system and its network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;
use prost::Message;
use serde_json::{Value, json};
use talos_cloud_emulator_world::{Link, LinkKind};

use super::{Item, Kind, SENSITIVE, wire};
use crate::config::Config;
use crate::fleet::lock;
use crate::node::{InstallFailure, Node, Stage};
use crate::storage;

/// It came with 1.14.
pub(super) const UNATTENDED_INSTALL: &str = "UnattendedInstallStatuses.runtime.talos.dev";

pub(super) const KINDS: &[Kind] = &[
    Kind {
        namespace: SENSITIVE,
        name: "MachineConfigs.config.talos.dev",
        display_name: "MachineConfig",
        aliases: &["mc", "mcs"],
        columns: &[],
        items: configs,
    },
    Kind {
        namespace: "runtime",
        name: "MachineStatuses.runtime.talos.dev",
        display_name: "MachineStatus",
        aliases: &["ms"],
        columns: &[("Stage", "{.stage}"), ("Ready", "{.status.ready}")],
        items: status,
    },
    Kind {
        namespace: "runtime",
        name: "ExtensionStatuses.runtime.talos.dev",
        display_name: "ExtensionStatus",
        aliases: &["extensions"],
        columns: &[("Name", "{.metadata.name}"), ("Version", "{.metadata.version}")],
        items: extensions,
    },
    Kind {
        namespace: "runtime",
        name: "Versions.runtime.talos.dev",
        display_name: "Version",
        aliases: &[],
        columns: &[("Version", "{.version}")],
        items: version,
    },
    Kind {
        namespace: "runtime",
        name: UNATTENDED_INSTALL,
        display_name: "UnattendedInstallStatus",
        aliases: &[],
        columns: &[("Phase", "{.phase}")],
        items: unattended_install,
    },
    Kind {
        namespace: "network",
        name: "AddressStatuses.net.talos.dev",
        display_name: "AddressStatus",
        aliases: &["address", "addresses"],
        columns: &[("Address", "{.address}"), ("Link", "{.linkName}")],
        items: addresses,
    },
];

/// Scopes of addresses, by name and number.
const GLOBAL: (&str, i32) = ("global", 0);
const LINK: (&str, i32) = ("link", 253);
const HOST: (&str, i32) = ("host", 254);

fn configs(node: &Node) -> Vec<Item> {
    let saved = lock(&node.storage.saved).config.clone();
    let configs = [("persistent", saved), ("v1alpha1", node.config())].into_iter();
    let item = |(id, config): (&str, Option<Arc<Config>>)| {
        let text = config?.text.clone();
        let spec = wire::MachineConfigSpec { yaml_marshalled: text.clone().into_bytes() };
        Some(Item(id.to_owned(), spec.encode_to_vec(), text.into()))
    };
    configs.filter_map(item).collect()
}

fn status(node: &Node) -> Vec<Item> {
    let name = node.hostname();
    let (stage, unmet) = node.read(|state| (state.stage, state.unmet_conditions(&name)));
    let stage_name = match stage {
        Stage::Booting => "booting",
        Stage::Installing => "installing",
        Stage::Maintenance => "maintenance",
        Stage::Running => "running",
        Stage::Rebooting => "rebooting",
        Stage::Resetting => "resetting",
        Stage::Upgrading => "upgrading",
    };
    let ready = unmet.is_empty();
    let conditions: Value = unmet.iter().map(|(name, reason)| json!({"name": name, "reason": reason})).collect();
    let unmet_conditions =
        unmet.into_iter().map(|(name, reason)| wire::UnmetCondition { name: name.to_owned(), reason });
    let status = Some(wire::Readiness { ready, unmet_conditions: unmet_conditions.collect() });
    let spec = wire::MachineStatusSpec { stage: stage as i32, status };
    let text = json!({"stage": stage_name, "status": {"ready": ready, "unmetConditions": conditions}});
    vec![Item("machine".to_owned(), spec.encode_to_vec(), text)]
}

fn unattended_install(node: &Node) -> Vec<Item> {
    if node.config().is_none_or(|config| config.document("UnattendedInstallConfig").is_none()) {
        return Vec::new();
    }
    let (phase, phase_name, error) = match node.read(|state| state.install_failure.clone()) {
        Some(InstallFailure::NoDisk) => (0, "pending", "no disk matched the selector".to_owned()),
        None if storage::system_disk(&node.machine).is_none() => (1, "installing", String::new()),
        None => (2, "installed", String::new()),
        Some(InstallFailure::Installer(error)) => (4, "failed", error),
    };
    let text = json!({"phase": phase_name, "error": error});
    vec![Item("unattended-install".to_owned(), wire::UnattendedInstallSpec { phase, error }.encode_to_vec(), text)]
}

/// The factory adds one last extension, whose version is the schematic's id.
fn extensions(node: &Node) -> Vec<Item> {
    let official = node.world().schematic_extensions(&node.schematic).unwrap_or_default();
    let official = official.iter().map(|name| (name.trim_start_matches("siderolabs/"), node.release.to_string()));
    let item = |(index, (name, version)): (usize, (&str, String))| {
        let text = json!({"metadata": {"name": name, "version": version}});
        let spec = wire::ExtensionSpec { metadata: Some(wire::ExtensionMetadata { name: name.to_owned(), version }) };
        Item(index.to_string(), spec.encode_to_vec(), text)
    };
    official.chain([("schematic", node.schematic.clone())]).enumerate().map(item).collect()
}

fn version(node: &Node) -> Vec<Item> {
    let spec = wire::VersionSpec { version: node.release.to_string() };
    vec![Item("version".to_owned(), spec.encode_to_vec(), json!({"version": spec.version}))]
}

/// Like the kernel's list, it holds loopback, link-local and shared addresses too.
fn addresses(node: &Node) -> Vec<Item> {
    let loopback = [IpNet::new_assert(Ipv4Addr::LOCALHOST.into(), 8), IpAddr::from(Ipv6Addr::LOCALHOST).into()];
    let mut items: Vec<_> = loopback.map(|prefix| address("lo", 1, prefix, HOST)).into();
    let shared = node.read(|state| state.shared_addresses.clone());
    for (index, link) in (2..).zip(node.links()) {
        let own = link.addresses.iter().map(|own| with_prefix(&link, *own));
        let held = shared.iter().filter(|(name, _)| *name == link.name).map(|(_, held)| IpNet::from(*held));
        items.extend(own.chain(held).map(|prefix| address(&link.name, index, prefix, GLOBAL)));
        let local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0x5054, 0xff, 0xfe00, index);
        items.push(address(&link.name, index, IpNet::new_assert(local.into(), 64), LINK));
    }
    items
}

/// Only a LAN says how wide it is.
fn with_prefix(link: &Link, address: IpAddr) -> IpNet {
    let LinkKind::Lan(lan) = link.kind else { return address.into() };
    let network = lan.gateways().find(|network| network.contains(&address));
    network.map_or(address.into(), |network| IpNet::new_assert(address, network.prefix_len()))
}

fn address(link: &str, index: u16, prefix: IpNet, (scope_name, scope): (&str, i32)) -> Item {
    let (ip, family_name, family) = match prefix.addr() {
        IpAddr::V4(address) => (address.octets().to_vec(), "inet4", 2),
        IpAddr::V6(address) => (address.octets().to_vec(), "inet6", 10),
    };
    let address = Some(wire::IpPrefix { ip, prefix_length: prefix.prefix_len().into() });
    let spec = wire::AddressSpec { address, link_index: index.into(), link_name: link.to_owned(), family, scope };
    let text =
        json!({"address": prefix, "linkIndex": index, "linkName": link, "family": family_name, "scope": scope_name});
    Item(format!("{link}/{prefix}"), spec.encode_to_vec(), text)
}
