//! The patch that turns one config into another, in pieces that can be shared out between nodes.

use std::collections::BTreeSet;
use std::mem::discriminant;

use indexmap::IndexMap;
use serde_json::json;
use talos_cloud_core::Secret;

use super::MachineConfig;
use super::as_found::{NAME_LISTS, NETWORK};
use super::diff::AUTHORIZER;
use crate::compatibility::Release;
use crate::document::{Document, Identity};
use crate::emit;
use crate::table::{LEGACY, Type};
use crate::value::{Data, Value, join_path};

/// What every node of a cluster needs alike, by the start of its path.
const CLUSTER_WIDE: [&str; 16] = [
    "cluster.clusterName",
    "cluster.controlPlane.endpoint",
    "cluster.discovery",
    "cluster.externalCloudProvider",
    "cluster.network",
    "machine.network.extraHostEntries",
    "machine.network.kubespan",
    "machine.registries",
    "machine.time",
    "DiscoveryServiceConfig",
    "KubeClusterConfig",
    "KubeNetworkConfig",
    "KubeSpanConfig",
    "Registry",
    "StaticHostConfig",
    "TimeSyncConfig",
];
/// The keys whose values belong to one machine.
const OF_ONE_MACHINE: [&str; 10] = [
    "address",
    "addresses",
    "cidr",
    "hardwareAddr",
    "permanentAddr",
    "link.hardware_addr",
    "link.permanent_addr",
    "privateKey",
    "disk.serial",
    "disk.wwid",
];
/// What claims one machine's disks or names its devices, by the start of its path.
const HARDWARE: [&str; 10] = [
    "machine.disks",
    "BondConfig",
    "BridgeConfig",
    "ExistingVolumeConfig",
    "LVM",
    "PCIDriverRebindConfig",
    "RAIDArrayConfig",
    "RawVolumeConfig",
    "SwapVolumeConfig",
    "UserVolumeConfig",
];
/// What sets up links, likewise.
const LINKS: [&str; 13] = [
    "machine.network.interfaces",
    "BondConfig",
    "BridgeConfig",
    "DHCPv",
    "DummyLinkConfig",
    "EthernetConfig",
    "HCloudVIPConfig",
    "Layer2VIPConfig",
    "Link",
    "VLANConfig",
    "VRFConfig",
    "VethConfig",
    "WireguardConfig",
];

/// One field or document that a patch deletes, sets, or both. It may hold a secret.
#[derive(Clone, PartialEq)]
pub struct Edit {
    document: Identity,
    /// Empty for the whole document.
    keys: Vec<String>,
    deletes: bool,
    sets: Option<Value>,
}

impl MachineConfig {
    /// What a patch must do to this config to give the other.
    pub fn edits_to(&self, other: &Self) -> Vec<Edit> {
        let mut edits = Vec::new();
        let added = other.documents.iter().filter(|(identity, _)| !self.documents.contains_key(*identity));
        for (identity, Document { kind, .. }) in self.documents.iter().chain(added) {
            let [from, to] = [self, other].map(|config| config.documents.get(identity).map(Document::written));
            let whole = Edit { document: identity.clone(), keys: Vec::new(), deletes: from.is_some(), sets: None };
            // These hold keys and versions, which must stay out of a patch. Merging into any other can erase fields.
            let is_split = kind.is_legacy() || self.table.release >= Release::V1_14 && kind.name.starts_with("Kube");
            match (from, to) {
                (from, to) if from == to => {}
                (Some(from), Some(to)) if is_split => whole.split(Some(&kind.ty), &from, &to, &mut edits),
                (_, sets) => edits.push(Edit { sets, ..whole }),
            }
        }
        self.reorder_authorizers(other, &mut edits);
        edits
    }

    /// A patch adds documents only at the end, so another order takes deleting them all and adding them again.
    fn reorder_authorizers(&self, other: &Self, edits: &mut Vec<Edit>) {
        let kept = self.authorizers().filter(|identity| other.documents.contains_key(*identity));
        if kept.zip(other.authorizers()).all(|(own, theirs)| own == theirs) {
            return;
        }
        edits.retain(|edit| edit.document.kind != AUTHORIZER || !other.documents.contains_key(&edit.document));
        edits.extend(other.authorizers().map(|identity| Edit {
            document: identity.clone(),
            keys: Vec::new(),
            deletes: self.documents.contains_key(identity),
            sets: other.documents.get(identity).map(Document::written),
        }));
    }
}

impl Edit {
    /// Inside a free-form mapping there is no type.
    fn split(self, ty: Option<&Type>, from: &Value, to: &Value, edits: &mut Vec<Self>) {
        let keys: BTreeSet<_> = from.entries().chain(to.entries()).map(|(key, _)| key).collect();
        let is_mapping = |value: &Value| matches!(value.data, Data::Map(_) | Data::Nil);
        let has_parts = match ty.map(Type::bare) {
            // An emptied group is not an absent one.
            Some(Type::Group(group)) => !group.whole && (!to.is_nil() || self.path() == NETWORK),
            Some(_) => true,
            None => !to.is_nil(),
        };
        let is_names = NAME_LISTS.contains(&(self.document.kind, self.keys.join(".").as_str()));
        if from == to || self.path() == NETWORK && keys.is_empty() {
            return;
        }
        if has_parts && is_mapping(from) && is_mapping(to) && !keys.is_empty() {
            for key in keys {
                let inner = match ty.map(Type::bare) {
                    Some(Type::Map(inner)) => Some(&**inner),
                    group => group.and_then(|group| Some(&group.field(key)?.ty)),
                };
                let keys = self.keys.iter().cloned().chain([key.to_owned()]).collect();
                Self { keys, ..self.clone() }.split(inner, from.get(key), to.get(key), edits);
            }
        } else if let Some(more) = to.items().strip_prefix(from.items()).filter(|_| is_names) {
            let sets = Some(Data::List(more.to_vec()).into());
            edits.extend((!more.is_empty()).then_some(Self { deletes: false, sets, ..self }));
        } else {
            let overwrites = match to.data {
                Data::Bool(_) => true,
                Data::Text(_) | Data::Int(_) => to.is_set(),
                _ => false,
            };
            let deletes = !(from.is_nil() || overwrites && discriminant(&from.data) == discriminant(&to.data));
            edits.push(Self { deletes, sets: (!to.is_nil()).then(|| to.clone()), ..self });
        }
    }

    /// Such as `machine.time.servers` or `LinkConfig/eth0`.
    pub fn path(&self) -> String {
        let document = if self.document.kind == LEGACY { String::new() } else { self.document.to_string() };
        self.keys.iter().fold(document, |path, key| join_path(&path, key))
    }

    pub fn only_deletes(&self) -> bool {
        self.sets.is_none()
    }

    /// Whether the order of the two makes a difference.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.document == other.document
            && self.keys.iter().zip(&other.keys).all(|(own, theirs)| own == theirs)
            && !NAME_LISTS.contains(&(self.document.kind, self.keys.join(".").as_str()))
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.is_among(&CLUSTER_WIDE)
    }

    pub fn is_of_links(&self) -> bool {
        self.is_among(&LINKS)
    }

    fn is_among(&self, starts: &[&str]) -> bool {
        let path = self.path();
        starts.iter().any(|start| path.starts_with(start))
    }

    /// Whether it is about one machine, which has these names and addresses.
    pub fn is_particular_to(&self, identifiers: &[String]) -> bool {
        let text = self.sets.as_ref().map(emit::document).unwrap_or_default();
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.:".contains(letter));
        // A colon ends a key, or comes before a port.
        let mut words = words.flat_map(|word| [word, word.rsplit_once(':').map_or(word, |(start, _)| start)]);
        self.is_among(&HARDWARE)
            || words.any(|word| OF_ONE_MACHINE.contains(&word) || identifiers.iter().any(|own| own == word))
    }

    /// The strategic merge patch that makes all of these edits.
    pub fn patch<'a>(edits: impl IntoIterator<Item = &'a Self>) -> Secret {
        let mut documents: IndexMap<(bool, Identity), Value> = IndexMap::new();
        for edit in edits {
            let deletion = edit.deletes.then(|| (false, Value::from(json!({"$patch": "delete"}))));
            for (is_merged, value) in deletion.into_iter().chain(edit.sets.clone().map(|value| (true, value))) {
                let document = documents.entry((is_merged, edit.document.clone())).or_insert_with(|| edit.header());
                match edit.keys.iter().fold(document, |parent, key| parent.slot(key)) {
                    whole if edit.keys.is_empty() => {
                        value.entries().for_each(|(key, it)| whole.slot(key).clone_from(it))
                    }
                    field => *field = value,
                }
            }
        }
        documents.sort_by_cached_key(|(is_merged, _), _| *is_merged);
        Secret::new(documents.values().map(emit::document).collect::<Vec<_>>().join("---\n"))
    }

    fn header(&self) -> Value {
        let Identity { kind, name } = &self.document;
        let mut header = if *kind == LEGACY { json!({}) } else { json!({"apiVersion": "v1alpha1", "kind": kind}) };
        name.iter().for_each(|name| header["name"] = json!(name));
        header.into()
    }
}

/// JSON as YAML that every reader takes for the same.
pub fn to_yaml(json: serde_json::Value) -> Secret {
    Secret::new(emit::document(&json.into()))
}
