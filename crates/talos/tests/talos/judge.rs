//! Gives the same patches to us and to talosctl.

use std::collections::BTreeSet;

use talos_cloud_core::spec::Role;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Result};
use talos_cloud_talos::MachineConfig;

use crate::cluster::{Cluster, V1_12, text};
use crate::talosctl::Talosctl;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    Refused,
}

pub struct Trial {
    pub role: Role,
    /// Talos's validation mode: `cloud` or `metal`.
    pub mode: &'static str,
    pub patches: Vec<String>,
}

impl Trial {
    pub fn of(patches: &[&str]) -> Self {
        Self { role: Role::ControlPlane, mode: "cloud", patches: patches.iter().map(|&patch| patch.into()).collect() }
    }

    /// What both made of the patches, or how they differ.
    pub fn run(&self) -> Result<Outcome, String> {
        let Self { role, mode, patches } = self;
        self.compare().map_err(|fault| format!("{role} in {mode} mode:\n{}\n=> {fault}\n", patches.join("\n# then\n")))
    }

    fn compare(&self) -> Result<Outcome, String> {
        let mut cluster = Cluster::on(V1_12);
        if self.mode == "metal" {
            cluster.layout.platform = "metal";
        }
        let (base, talosctl) = (cluster.node(self.role, &[]).unwrap(), Talosctl::new());
        let (ours, theirs) = (self.apply(&cluster, base.clone()), talosctl.patch(&text(&base), &self.patches));
        let verdict = theirs.clone().and_then(|theirs| talosctl.validate(&theirs, self.mode));
        // talosctl writes some unset values, such as a protocol, in a form that it cannot read.
        let is_readable = !verdict.as_ref().is_err_and(|refusal| refusal.starts_with("error decoding"));
        if let (Ok(ours), Ok(theirs), true) = (&ours, &theirs, is_readable) {
            same_values(&text(ours), theirs)?;
        }
        match (ours.and_then(|ours| ours.validate()), verdict) {
            (Ok(()), Ok(_)) => Ok(Outcome::Accepted),
            (Err(_), Err(_)) => Ok(Outcome::Refused),
            (Err(ours), Ok(_)) if ours.problems().all(is_refused_on_purpose) => Ok(Outcome::Refused),
            (Err(ours), Ok(_)) => Err(format!("only we refuse: {ours}")),
            (Ok(()), Err(theirs)) if is_skipped_on_purpose(&theirs) => Ok(Outcome::Accepted),
            (Ok(()), Err(theirs)) => Err(format!("only talosctl refuses: {theirs:.600}")),
        }
    }

    fn apply(&self, cluster: &Cluster, mut config: MachineConfig) -> Result<MachineConfig> {
        for (index, patch) in self.patches.iter().enumerate() {
            config.patch(&cluster.patch(index, patch)?)?;
        }
        Ok(config)
    }
}

/// A node checks image tags, though talosctl does not. In a JSON patch, talosctl turns a date into a time.
fn is_refused_on_purpose(error: &Error) -> bool {
    ["with a Kubernetes version that Talos", "cannot hold a date"].iter().any(|text| error.message().contains(text))
}

/// Patches that change nothing: an empty one, and the deletion of a field of a later patch version.
fn is_skipped_on_purpose(refusal: &str) -> bool {
    refusal.starts_with("config not found") || refusal.contains("path 'strictCgroupClassOrdering'")
}

/// Compares every value with its spelling, and whether it is in quotes, as that decides its type.
pub fn same_values(ours: &str, theirs: &str) -> Result<(), String> {
    let (ours, theirs) = (leaves(ours), leaves(theirs));
    let only =
        |one: &BTreeSet<_>, other| one.difference(other).map(|leaf| format!("\n  {leaf:.200}")).collect::<String>();
    if ours == theirs { Ok(()) } else { Err(format!("ours:{}\ntheirs:{}", only(&ours, &theirs), only(&theirs, &ours))) }
}

fn leaves(text: &str) -> BTreeSet<String> {
    fn collect(node: &Node, path: &str, leaves: &mut BTreeSet<String>) {
        let leaf = match &node.value {
            yaml::Value::Scalar(scalar) if scalar.plain => scalar.text.clone(),
            yaml::Value::Scalar(scalar) => format!("{:?}", scalar.text),
            yaml::Value::Sequence(items) => {
                items.iter().enumerate().for_each(|(index, item)| collect(item, &format!("{path}[{index}]"), leaves));
                "a list".into()
            }
            yaml::Value::Mapping(entries) => {
                entries.iter().for_each(|entry| collect(&entry.value, &format!("{path}.{}", entry.key.text), leaves));
                "a mapping".into()
            }
        };
        leaves.insert(format!("{path}: {leaf}"));
    }
    let mut leaves = BTreeSet::new();
    for (index, document) in yaml::parse("config", text).unwrap().iter().enumerate() {
        collect(document, &index.to_string(), &mut leaves);
    }
    leaves
}

/// Runs every trial, and fails with all that end in a disagreement.
pub fn agree(trials: impl IntoIterator<Item = Trial>) -> Vec<Outcome> {
    let results: Vec<_> = trials.into_iter().map(|trial| trial.run()).collect();
    let faults: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(faults.is_empty(), "{} of {} differ:\n\n{}", faults.len(), results.len(), faults.join("\n"));
    results.into_iter().flatten().collect()
}
