use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::MachineConfig;
use crate::document::Identity;
use crate::form;
use crate::value::{Data, NIL, Value, join_path, rest_of};

/// Fields whose values are never secret. Any other text may be, as users put secrets in files, variables and arguments.
const PUBLIC: [&str; 21] = [
    "machine.certSANs",
    "machine.install.disk",
    "machine.install.image",
    "machine.kernel",
    "machine.kubelet.extraConfig.registerWithTaints",
    "machine.kubelet.image",
    "machine.kubelet.nodeIP",
    "machine.nodeLabels",
    "machine.nodeTaints",
    "machine.sysctls",
    "machine.sysfs",
    "machine.time",
    "cluster.apiServer.certSANs",
    "cluster.apiServer.image",
    "cluster.controllerManager.image",
    "cluster.network.podSubnets",
    "cluster.network.serviceSubnets",
    "cluster.proxy.image",
    "cluster.scheduler.image",
    "SysctlConfig",
    "SysfsConfig",
];
/// Under a name with one of these, even a small number is hidden.
const SECRET_WORDS: [&str; 8] = ["auth", "content", "env", "key", "pass", "pin", "secret", "token"];

/// From Talos 1.14 each is a folder on EPHEMERAL, or with these settings a partition.
pub(super) const OWN_PARTITIONS: [&str; 4] = [
    "VolumeConfig/CRI.provisioning",
    "VolumeConfig/ETCD.provisioning",
    "VolumeConfig/KUBELET.provisioning",
    "VolumeConfig/LOG.provisioning",
];
/// The API server asks them in the order of their documents.
pub(super) const AUTHORIZER: &str = "KubeAuthorizerConfig";

/// One field in which two configs differ. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// Such as `machine.kubelet.image` or `LinkConfig/eth0.mtu`.
    pub path: String,
    from: Option<String>,
    to: Option<String>,
}

impl FieldChange {
    /// Whether it is one of these fields or documents, or lies inside one.
    pub(crate) fn is_within(&self, places: &[&str]) -> bool {
        is_within(&self.path, places)
    }
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| value.as_deref().unwrap_or("(unset)"));
        write!(f, "{}: {from} -> {to}", self.path)
    }
}

impl MachineConfig {
    /// What it takes to turn this config into the other, sorted by path. Spelling makes no difference, and nor does
    /// the order of keys, or of documents other than authorizers.
    pub fn changes_to(&self, other: &Self) -> Vec<FieldChange> {
        let mut changes = BTreeMap::new();
        let added = other.documents.iter().filter(|(identity, _)| !self.documents.contains_key(*identity));
        for (identity, document) in self.documents.iter().chain(added) {
            let path = if document.kind.is_legacy() { String::new() } else { identity.to_string() };
            let [from, to] = [self, other].map(|config| {
                let Some(document) = config.documents.get(identity) else { return Value::default() };
                let mut fields = document.written();
                fields.entries_mut().retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "name"));
                fields
            });
            compare(&from, &to, path, &mut changes);
        }
        let [from, to] = [(self, other), (other, self)].map(|(one, rest)| {
            let shared = one.authorizers().filter(|identity| rest.documents.contains_key(*identity));
            Vec::from_iter(shared.filter_map(|identity| identity.name.as_deref())).join(", ")
        });
        if from != to {
            let path = AUTHORIZER.to_owned();
            changes.insert(path.clone(), FieldChange { path, from: Some(from), to: Some(to) });
        }
        changes.into_values().collect()
    }

    pub(super) fn authorizers(&self) -> impl Iterator<Item = &Identity> {
        self.documents.keys().filter(|identity| identity.kind == AUTHORIZER)
    }

    /// The paths of [`Self::changes_to`].
    pub fn changed_paths(&self, other: &Self) -> Vec<String> {
        self.changes_to(other).into_iter().map(|change| change.path).collect()
    }
}

fn compare(from: &Value, to: &Value, path: String, changes: &mut BTreeMap<String, FieldChange>) {
    let keys: BTreeSet<_> = from.entries().chain(to.entries()).map(|(key, _)| key).collect();
    match (&from.data, &to.data) {
        _ if from == to => {}
        (Data::Nil, _) | (_, Data::Nil) if OWN_PARTITIONS.contains(&path.as_str()) => record(from, to, path, changes),
        (Data::Map(_) | Data::Nil, Data::Map(_) | Data::Nil) if !keys.is_empty() => {
            for key in keys {
                match [from, to].map(|side| side.entries().find(|(other, _)| *other == key)) {
                    // In a free-form block, a null differs from no key.
                    [Some((_, only)), None] | [None, Some((_, only))] if only.is_nil() => {
                        record(&NIL, &NIL, join_path(&path, key), changes);
                    }
                    _ => compare(from.get(key), to.get(key), join_path(&path, key), changes),
                }
            }
        }
        (Data::List(from), Data::List(to)) if from.len() == to.len() => {
            for (index, (from, to)) in from.iter().zip(to).enumerate() {
                compare(from, to, format!("{path}[{index}]"), changes);
            }
        }
        _ => record(from, to, path, changes),
    }
}

fn record(from: &Value, to: &Value, path: String, changes: &mut BTreeMap<String, FieldChange>) {
    changes.insert(path.clone(), FieldChange { from: shown(from, &path), to: shown(to, &path), path });
}

fn shown(value: &Value, path: &str) -> Option<String> {
    let json = value.to_json();
    let text = json.as_str().filter(|text| !text.is_empty()).map_or_else(|| json.to_string(), str::to_owned);
    let lower_case = path.to_lowercase();
    let is_trivial = matches!(text.as_str(), "true" | "false" | "{}" | "[]" | "\"\"")
        || text.parse::<u16>().is_ok() && !SECRET_WORDS.iter().any(|word| lower_case.contains(word));
    (!value.is_nil()).then(|| if is_trivial || is_within(path, &PUBLIC) { text } else { "(hidden)".to_owned() })
}

/// A field of the 1.12 form also stands for its place in the 1.14 form.
fn is_within(path: &str, places: &[&str]) -> bool {
    let is_inside = |path: &str| places.iter().any(|place| rest_of(path, place).is_some());
    is_inside(path) || form::fields_behind(path).any(|field| is_inside(&field))
}
