//! The few COSI resources that a node here has.

use prost::Message;
use serde_json::{Value, json};
use tonic::Status;

use super::{ADMIN, Call, machine, not_emulated, unknown, wire};
use crate::fleet::lock;
use crate::node::{Node, Stage};

struct Kind {
    namespace: &'static str,
    name: &'static str,
    display_name: &'static str,
    aliases: &'static [&'static str],
    /// Headings and JSON paths, for talosctl's tables.
    columns: &'static [(&'static str, &'static str)],
    admin_only: bool,
    items: fn(&Node) -> Vec<Item>,
}

/// A resource's id, and its spec in both forms.
struct Item(String, Vec<u8>, Value);

const KINDS: &[Kind] = &[
    Kind {
        namespace: "meta",
        name: "ResourceDefinitions.meta.cosi.dev",
        display_name: "ResourceDefinition",
        aliases: &["resourcedefinition", "resourcedefinitions", "rd", "rds"],
        columns: &[("Aliases", "{.aliases[:]}")],
        admin_only: false,
        items: definitions,
    },
    Kind {
        namespace: "config",
        name: "MachineConfigs.config.talos.dev",
        display_name: "MachineConfig",
        aliases: &["machineconfig", "machineconfigs", "mc", "mcs"],
        columns: &[],
        admin_only: true,
        items: configs,
    },
    Kind {
        namespace: "runtime",
        name: "MachineStatuses.runtime.talos.dev",
        display_name: "MachineStatus",
        aliases: &["machinestatus", "machinestatuses", "ms"],
        columns: &[("Stage", "{.stage}"), ("Ready", "{.status.ready}")],
        admin_only: false,
        items: status,
    },
    Kind {
        namespace: "runtime",
        name: "Disks.block.talos.dev",
        display_name: "Disk",
        aliases: &["disk", "disks"],
        columns: &[("Size", "{.pretty_size}"), ("Read Only", "{.readonly}"), ("Model", "{.model}")],
        admin_only: false,
        items: disks,
    },
    Kind {
        namespace: "runtime",
        name: "ExtensionStatuses.runtime.talos.dev",
        display_name: "ExtensionStatus",
        aliases: &["extensions", "extensionstatus", "extensionstatuses"],
        columns: &[("Name", "{.metadata.name}"), ("Version", "{.metadata.version}")],
        admin_only: false,
        items: extensions,
    },
];

pub(super) fn get(node: &Node, call: &Call) -> Result<wire::ResourceReply, Status> {
    let (wire::ResourceRequest { namespace, kind }, wire::ResourceId { id }) = (call.decode()?, call.decode()?);
    let has_id = |reply: &wire::ResourceReply| {
        reply.resource.iter().flat_map(|found| &found.metadata).any(|found| found.id == id)
    };
    let found = list(node, call)?.into_iter().find(has_id);
    found.ok_or_else(|| Status::not_found(format!("resource {kind}({namespace}/{id}@undefined) doesn't exist")))
}

pub(super) fn list(node: &Node, call: &Call) -> Result<Vec<wire::ResourceReply>, Status> {
    let request: wire::ResourceRequest = call.decode()?;
    let kind = KINDS.iter().find(|kind| kind.name == request.kind).ok_or_else(|| not_emulated(&request.kind))?;
    if kind.admin_only {
        call.require(ADMIN)?;
    }
    let items = if kind.namespace == request.namespace { (kind.items)(node) } else { Vec::new() };
    let version = if kind.admin_only { node.read(|state| state.config_version) } else { 1 };
    let now = || Some(time::OffsetDateTime::now_utc().into());
    let reply = |Item(id, proto_spec, spec)| {
        let metadata = wire::ResourceMetadata {
            namespace: kind.namespace.to_owned(),
            kind: kind.name.to_owned(),
            id,
            version: version.to_string(),
            phase: "running".to_owned(),
            created: now(),
            updated: now(),
        };
        let spec = wire::Spec { proto_spec, yaml_spec: serde_saphyr::to_string(&spec).map_err(unknown)? };
        Ok(wire::ResourceReply { resource: Some(wire::Resource { metadata: Some(metadata), spec: Some(spec) }) })
    };
    items.into_iter().map(reply).collect()
}

fn definitions(_: &Node) -> Vec<Item> {
    let define = |kind: &Kind| {
        let column =
            |&(name, path): &(&str, &str)| wire::PrintColumn { name: name.to_owned(), json_path: path.to_owned() };
        let spec = wire::DefinitionSpec {
            resource_type: kind.name.to_owned(),
            display_type: kind.display_name.to_owned(),
            default_namespace: kind.namespace.to_owned(),
            all_aliases: kind.aliases.iter().map(|&alias| alias.to_owned()).collect(),
            print_columns: kind.columns.iter().map(column).collect(),
            sensitive: kind.admin_only,
        };
        let text = json!({"type": kind.name, "defaultNamespace": kind.namespace, "aliases": kind.aliases});
        Item(kind.name.to_lowercase(), spec.encode_to_vec(), text)
    };
    KINDS.iter().map(define).collect()
}

fn configs(node: &Node) -> Vec<Item> {
    let saved = lock(&node.disk.saved).config.clone();
    let configs = [("persistent", saved), ("v1alpha1", node.config())].into_iter();
    let item = |(id, config): (&str, Option<std::sync::Arc<crate::config::Config>>)| {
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
        Stage::Maintenance => "maintenance",
        Stage::Running => "running",
        Stage::Rebooting => "rebooting",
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

fn disks(_: &Node) -> Vec<Item> {
    let (path, size, model) = machine::DISK;
    let spec =
        wire::DiskSpec { size, model: model.to_owned(), transport: "virtio".to_owned(), dev_path: path.to_owned() };
    let pretty_size = format!("{} GB", size / 1_000_000_000);
    let text = json!({"dev_path": path, "size": size, "pretty_size": pretty_size, "readonly": false, "model": model});
    vec![Item(path.trim_start_matches("/dev/").to_owned(), spec.encode_to_vec(), text)]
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
