//! What we set on a Node. Annotations record which labels and taints are ours, so that we remove no others.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use talos_cloud_core::Result;

use crate::{Kubernetes, NodeReport, NodeTaint, classify};

const MACHINE_ANNOTATION: &str = "talos-cloud/machine";
const LABELS_ANNOTATION: &str = "talos-cloud/labels";
const TAINTS_ANNOTATION: &str = "talos-cloud/taints";

/// What we want on a Node.
#[derive(Clone, Debug)]
pub struct Marks {
    /// Tells this Node from one that an earlier machine of the same name left behind.
    pub machine_id: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<NodeTaint>,
    /// Set only on a Node that has none, since Kubernetes allows no change.
    pub provider_id: Option<String>,
}

impl Kubernetes {
    /// Fails, in a way that may pass, if the Node has changed since `node` was read.
    pub async fn mark_node(&self, name: &str, node: &NodeReport, marks: &Marks) -> Result<()> {
        let Some(mut patch) = node.patch_for(marks) else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = json!(node.resource_version);
        self.patch_node(name, patch).await.map_err(classify)
    }
}

impl NodeReport {
    /// The machine for which we last marked it.
    pub fn machine_id(&self) -> Option<&str> {
        self.annotations.get(MACHINE_ANNOTATION).map(String::as_str)
    }

    /// How its labels and taints have to change, as in `label a=b` or `no taint c:NoSchedule`.
    pub fn lacks(&self, marks: &Marks) -> Vec<String> {
        let labels = self.label_changes(marks).map(|change| match change {
            (key, Some(value)) => format!("label {key}={value}"),
            (key, None) => format!("no label {key}"),
        });
        let missing = self.missing_taints(marks).map(|taint| format!("taint {taint}"));
        let stale = self.taints.iter().filter(|taint| self.is_ours(taint) && !marks.has_slot_of(taint));
        labels.chain(missing).chain(stale.map(|taint| format!("no taint {taint}"))).collect()
    }

    /// Whether there is nothing at all to write.
    pub fn is_marked(&self, marks: &Marks) -> bool {
        self.patch_for(marks).is_none()
    }

    /// A merge patch, in which a null removes its key.
    fn patch_for(&self, marks: &Marks) -> Option<Value> {
        let mut patch = Value::Null;
        for (key, value) in marks.annotations() {
            if self.annotations.get(key) != value.as_ref() {
                patch["metadata"]["annotations"][key] = json!(value);
            }
        }
        for (key, value) in self.label_changes(marks) {
            patch["metadata"]["labels"][key] = json!(value);
        }
        let stays =
            |taint: &&NodeTaint| marks.taints.contains(taint) || !(self.is_ours(taint) || marks.has_slot_of(taint));
        let taints: Vec<_> = self.taints.iter().filter(stays).chain(self.missing_taints(marks)).collect();
        if !taints.iter().copied().eq(&self.taints) {
            patch["spec"]["taints"] = json!(taints);
        }
        if let (None, Some(id)) = (&self.provider_id, &marks.provider_id) {
            patch["spec"]["providerID"] = json!(id);
        }
        Some(patch).filter(Value::is_object)
    }

    fn label_changes<'a>(&'a self, marks: &'a Marks) -> impl Iterator<Item = (&'a str, Option<&'a String>)> {
        let keys: BTreeSet<_> = marks.labels.keys().map(String::as_str).chain(self.listed(LABELS_ANNOTATION)).collect();
        keys.into_iter()
            .map(|key| (key, marks.labels.get(key)))
            .filter(|(key, wanted)| self.labels.get(*key) != *wanted)
    }

    fn missing_taints<'a>(&self, marks: &'a Marks) -> impl Iterator<Item = &'a NodeTaint> {
        marks.taints.iter().filter(|taint| !self.taints.contains(taint))
    }

    fn is_ours(&self, taint: &NodeTaint) -> bool {
        self.listed(TAINTS_ANNOTATION).any(|ours| ours == slot(taint))
    }

    fn listed(&self, annotation: &str) -> impl Iterator<Item = &str> {
        self.annotations.get(annotation).into_iter().flat_map(|list| list.split(','))
    }
}

impl Marks {
    fn annotations(&self) -> [(&'static str, Option<String>); 3] {
        let list = |items: BTreeSet<String>| items.into_iter().reduce(|list, item| format!("{list},{item}"));
        [
            (MACHINE_ANNOTATION, Some(self.machine_id.clone())),
            (LABELS_ANNOTATION, list(self.labels.keys().cloned().collect())),
            (TAINTS_ANNOTATION, list(self.taints.iter().map(slot).collect())),
        ]
    }

    fn has_slot_of(&self, taint: &NodeTaint) -> bool {
        self.taints.iter().any(|wanted| slot(wanted) == slot(taint))
    }
}

/// A Node has at most one taint for each key and effect.
fn slot(taint: &NodeTaint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    fn taint(key: &str, value: &str) -> NodeTaint {
        NodeTaint { key: key.into(), value: value.into(), effect: "NoSchedule".into() }
    }

    fn marks() -> Marks {
        let (labels, taints) = (map(&[("a", "new")]), vec![taint("x", "new")]);
        Marks { machine_id: "7".into(), labels, taints, provider_id: Some("cloud://7".into()) }
    }

    #[test]
    fn only_what_was_ours_is_removed() {
        let node = NodeReport {
            labels: map(&[("a", "old"), ("b", ""), ("theirs", "")]),
            taints: vec![taint("x", "old"), taint("y", ""), taint("theirs", "")],
            annotations: map(&[(LABELS_ANNOTATION, "a,b,gone"), (TAINTS_ANNOTATION, "y:NoSchedule")]),
            ..NodeReport::default()
        };
        assert_eq!(
            node.lacks(&marks()),
            ["label a=new", "no label b", "taint x=new:NoSchedule", "no taint y:NoSchedule"]
        );
        let annotations = json!({MACHINE_ANNOTATION: "7", LABELS_ANNOTATION: "a", TAINTS_ANNOTATION: "x:NoSchedule"});
        let patch = json!({
            "metadata": {"annotations": annotations, "labels": {"a": "new", "b": null}},
            "spec": {"taints": [taint("theirs", ""), taint("x", "new")], "providerID": "cloud://7"},
        });
        assert_eq!(node.patch_for(&marks()), Some(patch));
    }

    #[test]
    fn a_node_that_lacks_nothing_is_marked_once_that_is_recorded() {
        let Marks { labels, taints, .. } = marks();
        let mut node = NodeReport { labels, taints, provider_id: Some("other://7".into()), ..NodeReport::default() };
        assert!(node.lacks(&marks()).is_empty() && !node.is_marked(&marks()));
        node.annotations =
            map(&[(MACHINE_ANNOTATION, "7"), (LABELS_ANNOTATION, "a"), (TAINTS_ANNOTATION, "x:NoSchedule")]);
        assert!(node.is_marked(&marks()));
    }
}
