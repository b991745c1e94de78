//! Which add-on comes after which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::AddonEntry;
use crate::BuiltIn::{self, Autoscaler, Cilium, CloudController, Csi, PrometheusCrds};
use crate::yaml::{self, Node};
use crate::{Error, Problems};

/// Each comes after the one beside it.
const FIXED: [(BuiltIn, BuiltIn); 4] =
    [(Cilium, PrometheusCrds), (CloudController, Cilium), (Csi, CloudController), (Autoscaler, CloudController)];

type Edges = BTreeMap<String, BTreeSet<String>>;

/// Widens each entry's `after` to all that comes before it, and marks what the CNI and the cloud controller need.
pub(super) fn resolve(entries: &mut [AddonEntry], root: &Node, problems: &mut Problems) {
    check_names(entries, root, problems);
    let names: BTreeSet<_> = entries.iter().map(|entry| entry.name.clone()).collect();
    let with_fixed = |entry: &AddonEntry| {
        let fixed = FIXED.iter().filter(|(later, _)| entry.is(*later)).map(|(_, earlier)| earlier.key().to_owned());
        (entry.name.clone(), entry.after.intersection(&names).cloned().chain(fixed).collect())
    };
    let edges: Edges = entries.iter().map(with_fixed).collect();

    let (mut early, mut in_cycles) = (BTreeSet::new(), BTreeSet::new());
    for entry in entries.iter_mut() {
        let reached = reach(&edges, &entry.name);
        // The file's own `after` is the place to mend.
        if reached.contains_key(entry.name.as_str()) && !entry.after.is_empty() && !in_cycles.contains(&entry.name) {
            let cycle = cycle(&reached, &entry.name);
            let problem = format!("add-ons wait for each other: {} after {}", cycle.join(" after "), entry.name);
            problems.add(Error::input(problem).at(&entry.place));
            in_cycles.extend(cycle);
        }
        let before: BTreeSet<_> = reached.into_keys().map(str::to_owned).collect();
        let is_vital = entry.is_early || [PrometheusCrds, Cilium, CloudController].into_iter().any(|it| entry.is(it));
        if is_vital && entry.enabled != Some(false) {
            early.extend(before.iter().chain([&entry.name]).cloned());
        }
        entry.after = before;
    }
    entries.iter_mut().for_each(|entry| entry.is_early = early.contains(&entry.name));
}

fn check_names(entries: &[AddonEntry], root: &Node, problems: &mut Problems) {
    // An entry with a mistake of its own has been left out, but its name is no further mistake.
    let groups = ["charts", "manifests"].into_iter().filter_map(|group| root.get("addons")?.get(group));
    let written = groups.flat_map(Node::entries).map(|entry| entry.key.text.as_str());
    let known: BTreeSet<_> = entries.iter().map(|entry| entry.name.as_str()).chain(written).collect();
    let mentions = entries.iter().flat_map(|entry| entry.after.iter().map(move |name| (entry, name)));
    for (entry, name) in mentions.filter(|(_, name)| !known.contains(name.as_str())).take(Problems::MOST) {
        let hint = match name.as_str() {
            "argocd" => "Argo CD comes last: put what needs it in your Git repository".to_owned(),
            _ => yaml::suggest(name, known.iter().copied(), "expected one of"),
        };
        let error = Error::input(format!("`after` names `{name}`, which is no add-on"));
        problems.add(error.at(&entry.place).with_hint(hint));
    }
}

/// All that comes before `start`, each with the add-on through which it was reached.
fn reach<'a>(edges: &'a Edges, start: &str) -> BTreeMap<&'a str, &'a str> {
    let (mut reached, mut queue) = (BTreeMap::new(), VecDeque::from_iter(edges.get_key_value(start)));
    while let Some((name, earlier)) = queue.pop_front() {
        for next in earlier {
            if !reached.contains_key(next.as_str()) {
                reached.insert(next.as_str(), name.as_str());
                queue.extend(edges.get_key_value(next));
            }
        }
    }
    reached
}

fn cycle(reached: &BTreeMap<&str, &str>, start: &str) -> Vec<String> {
    let back = std::iter::successors(reached.get(start), |name| reached.get(**name));
    let mut names: Vec<_> = back.take_while(|name| **name != start).map(|name| (*name).to_owned()).collect();
    names.push(start.to_owned());
    names.reverse();
    names
}
