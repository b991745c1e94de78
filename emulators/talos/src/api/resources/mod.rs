//! The COSI resources that a node here has.

mod block;
mod kubernetes;
mod runtime;

use prost::Message;
use serde_json::{Value, json};
use tonic::Status;

use super::{ADMIN, Call, not_emulated, unknown, wire};
use crate::node::Node;

/// The only namespace that needs an administrator.
const SENSITIVE: &str = "config";

struct Kind {
    namespace: &'static str,
    name: &'static str,
    display_name: &'static str,
    /// Besides its names in lower case.
    aliases: &'static [&'static str],
    /// Headings and JSON paths, for talosctl's tables.
    columns: &'static [(&'static str, &'static str)],
    items: fn(&Node) -> Vec<Item>,
}

/// A resource's id, and its spec in both forms.
struct Item(String, Vec<u8>, Value);

const DEFINITIONS: Kind = Kind {
    namespace: "meta",
    name: "ResourceDefinitions.meta.cosi.dev",
    display_name: "ResourceDefinition",
    aliases: &["rd", "rds"],
    columns: &[("Aliases", "{.aliases[:]}")],
    items: definitions,
};

fn kinds() -> impl Iterator<Item = &'static Kind> {
    [&DEFINITIONS].into_iter().chain(runtime::KINDS).chain(block::KINDS).chain(kubernetes::KINDS)
}

pub(super) fn get(node: &Node, call: &Call) -> Result<wire::ResourceReply, Status> {
    let (wire::ResourceRequest { namespace, kind }, wire::ResourceId { id }) = (call.decode()?, call.decode()?);
    let found = find(node, call, |candidate| candidate == id)?.pop();
    found.ok_or_else(|| Status::not_found(format!("resource {kind}({namespace}/{id}@undefined) doesn't exist")))
}

pub(super) fn list(node: &Node, call: &Call) -> Result<Vec<wire::ResourceReply>, Status> {
    find(node, call, |_| true)
}

fn find(node: &Node, call: &Call, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<wire::ResourceReply>, Status> {
    let request: wire::ResourceRequest = call.decode()?;
    let kind = kinds().find(|kind| kind.name == request.kind).ok_or_else(|| not_emulated(&request.kind))?;
    if kind.name == runtime::UNATTENDED_INSTALL && !node.release.since(14) {
        return Err(Status::permission_denied(format!("resource type {:?} is not supported", kind.name)));
    }
    if kind.namespace == SENSITIVE {
        call.require(ADMIN)?;
    }
    let items = if kind.namespace == request.namespace { (kind.items)(node) } else { Vec::new() };
    let now = || Some(time::OffsetDateTime::now_utc().into());
    let reply = |Item(id, proto_spec, spec)| {
        let version = match kind.namespace {
            SENSITIVE => node.read(|state| state.config_version),
            _ => kubernetes::version(node, &id).unwrap_or(1),
        };
        // Without it talosctl takes the node for an old one, and wraps the config's text once more.
        let is_text = wire::Annotation { key: "talos.dev/yaml-spec".to_owned(), value: "1".to_owned() };
        let metadata = wire::ResourceMetadata {
            namespace: kind.namespace.to_owned(),
            kind: kind.name.to_owned(),
            id,
            version: version.to_string(),
            phase: "running".to_owned(),
            created: now(),
            updated: now(),
            annotations: Vec::from_iter((kind.namespace == SENSITIVE).then_some(is_text)),
        };
        let spec = wire::Spec { proto_spec, yaml_spec: serde_saphyr::to_string(&spec).map_err(unknown)? };
        Ok(wire::ResourceReply { resource: Some(wire::Resource { metadata: Some(metadata), spec: Some(spec) }) })
    };
    items.into_iter().filter(|Item(id, ..)| is_wanted(id)).map(reply).collect()
}

fn definitions(_: &Node) -> Vec<Item> {
    let define = |kind: &Kind| {
        let column =
            |&(name, path): &(&str, &str)| wire::PrintColumn { name: name.to_owned(), json_path: path.to_owned() };
        let names = [kind.display_name, kind.name.split('.').next().unwrap_or_default()];
        let aliases: Vec<_> = names.iter().chain(kind.aliases).map(|alias| alias.to_lowercase()).collect();
        let text = json!({"type": kind.name, "defaultNamespace": kind.namespace, "aliases": aliases});
        let spec = wire::DefinitionSpec {
            resource_type: kind.name.to_owned(),
            display_type: kind.display_name.to_owned(),
            default_namespace: kind.namespace.to_owned(),
            all_aliases: aliases,
            print_columns: kind.columns.iter().map(column).collect(),
            sensitive: kind.namespace == SENSITIVE,
        };
        Item(kind.name.to_lowercase(), spec.encode_to_vec(), text)
    };
    kinds().map(define).collect()
}
