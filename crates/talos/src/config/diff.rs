use std::collections::BTreeSet;

use super::MachineConfig;
use crate::document::Document;
use crate::value::{Data, Value, join_path};

impl MachineConfig {
    /// The paths at which two configs differ, such as `machine.kubelet.image` or `LinkConfig/eth0.mtu`, in sorted order.
    /// Spelling and the order of keys and documents make no difference.
    pub fn changed_paths(&self, other: &Self) -> Vec<String> {
        let mut paths = BTreeSet::new();
        let added = other.documents.iter().filter(|(identity, _)| !self.documents.contains_key(*identity));
        for (identity, document) in self.documents.iter().chain(added) {
            let path = if document.kind.is_legacy() { String::new() } else { identity.to_string() };
            match [self, other].map(|config| config.documents.get(identity).map(Document::written)) {
                [Some(ours), Some(theirs)] => compare(&ours, &theirs, path, &mut paths),
                _ => drop(paths.insert(identity.to_string())),
            }
        }
        paths.into_iter().collect()
    }
}

fn compare(ours: &Value, theirs: &Value, path: String, paths: &mut BTreeSet<String>) {
    match (&ours.data, &theirs.data) {
        _ if ours == theirs => {}
        (Data::Map(our_entries), Data::Map(their_entries)) => {
            for key in our_entries.keys().chain(their_entries.keys()).collect::<BTreeSet<_>>() {
                match (our_entries.get(key), their_entries.get(key)) {
                    (Some(ours), Some(theirs)) => compare(ours, theirs, join_path(&path, key), paths),
                    _ => drop(paths.insert(join_path(&path, key))),
                }
            }
        }
        (Data::List(ours), Data::List(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                compare(ours, theirs, format!("{path}[{index}]"), paths);
            }
        }
        _ => drop(paths.insert(path)),
    }
}
