//! The waves, checked: each cluster, or each region of it, is in exactly one.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use talos_cloud_core::yaml::{Node, nearest};
use talos_cloud_core::{ClusterName, Error, Place, Problems, Result};

use super::check::Check;
use super::definition::Member;
use super::file::WaveKeys;

pub(super) const DEFAULT_CONCURRENCY: usize = 20;

#[derive(Clone)]
pub(super) struct Wave {
    pub name: String,
    pub targets: Vec<Target>,
    pub soak: Duration,
    pub check: Option<Check>,
    pub approval: bool,
    pub concurrency: usize,
}

/// A cluster in a wave.
#[derive(Clone)]
pub(super) struct Target {
    pub name: ClusterName,
    pub member: Member,
    pub region: Option<String>,
    /// A later wave has another of its regions. The last one is run for the whole cluster, which also does what
    /// belongs to no region, such as add-ons.
    pub is_partial: bool,
}

/// A mention of a cluster in a wave.
struct Mention {
    wave: String,
    region: Option<String>,
    place: Place,
}

impl Target {
    /// The region that its run is limited to.
    pub fn scope(&self) -> Option<&str> {
        self.region.as_deref().filter(|_| self.is_partial)
    }
}

/// `members` lacks the clusters that could not be read.
pub(super) fn read(
    written: &[Node],
    root: &Node,
    members: &BTreeMap<ClusterName, Member>,
    folder: &Path,
    problems: &mut Problems,
) -> Vec<Wave> {
    let names = root.get("clusters").map(Node::entries).unwrap_or_default();
    let mut mentions: BTreeMap<_, _> = names.iter().map(|entry| (entry.key.text.as_str(), Vec::new())).collect();
    let mut waves: Vec<Wave> = Vec::new();
    for (node, number) in written.iter().zip(1_usize..) {
        let Some(keys) = node.salvage::<WaveKeys>(problems) else { continue };
        let name = keys.name.map_or_else(|| number.to_string(), |name| name.0);
        if name.parse().is_ok_and(|other: usize| other != number) || waves.iter().any(|wave| wave.name == name) {
            problems.add(Error::input(format!("`{name}` stands for another wave")).at(node.place_of(&["name"])));
        }
        if node.get("clusters").is_none_or(|list| list.text().is_none() && list.items().is_empty()) {
            problems.add(Error::input(format!("wave {name} has no `clusters`")).at(node.place_of(&["clusters"])));
        }
        let mut targets = Vec::new();
        for item in &keys.clusters {
            let Some(cluster) = problems.check(item.read::<String>()) else { continue };
            let mention = Mention { wave: name.clone(), region: keys.region.clone(), place: item.place.clone() };
            match mentions.get_mut(cluster.as_str()) {
                Some(all) => all.push(mention),
                None => problems.add(unknown("cluster", &cluster, mentions.keys().copied()).at(&item.place)),
            }
            if let Some((name, member)) = members.iter().find(|(name, _)| name.as_str() == cluster) {
                let (name, member, region) = (name.clone(), member.clone(), keys.region.clone());
                targets.push(Target { name, member, region, is_partial: false });
            }
        }
        waves.push(Wave {
            name,
            targets,
            soak: keys.soak.map(|soak| soak.0).unwrap_or_default(),
            check: keys.check.and_then(|words| problems.check(Check::new(words, folder, node.place_of(&["check"])))),
            approval: keys.approval,
            concurrency: keys.concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get).min(keys.clusters.len()),
        });
    }
    if written.is_empty() {
        problems.add(Error::input("a fleet needs at least one entry under `waves`").at(root.place_of(&["waves"])));
        return waves;
    }
    for (name, mentions) in &mentions {
        let member = members.iter().find(|(known, _)| known.as_str() == *name).map(|(_, member)| member);
        let checked = check_mentions(name, mentions).and_then(|()| check_regions(name, mentions, member));
        problems.check(checked.map_err(|error| error.at(root.place_of(&["clusters", name]))));
    }
    let mut later = BTreeSet::new();
    for target in waves.iter_mut().rev().flat_map(|wave| &mut wave.targets) {
        target.is_partial = !later.insert(target.name.clone());
    }
    waves
}

fn check_mentions(name: &str, mentions: &[Mention]) -> Result<()> {
    if mentions.is_empty() {
        return Err(Error::input(format!("the cluster {name} is in no wave")).with_hint("add it to one under `waves`"));
    }
    for (index, this) in mentions.iter().enumerate() {
        let overlaps =
            |other: &&Mention| this.region.is_none() || other.region.is_none() || this.region == other.region;
        if let Some(earlier) = mentions.iter().take(index).find(overlaps) {
            let error = Error::input(match earlier.wave == this.wave {
                true => format!("the cluster {name} is in wave {} twice", this.wave),
                false => format!("the cluster {name} is in two waves, {} and {}", earlier.wave, this.wave),
            });
            return Err(error.at(&this.place).with_hint("keep one, unless each wave is for another `region` of it"));
        }
    }
    Ok(())
}

fn check_regions(name: &str, mentions: &[Mention], member: Option<&Member>) -> Result<()> {
    let Some(Member { definition, .. }) = member else { return Ok(()) };
    let mut left: BTreeSet<_> = definition.spec().pools.iter().filter_map(|pool| pool.region.as_deref()).collect();
    for Mention { region, place, .. } in mentions {
        let Some(region) = region else { return Ok(()) };
        definition.clone().only_in(region).map_err(|error| error.context(name).at(place))?;
        left.remove(region.as_str());
    }
    left.first().map_or(Ok(()), |region| {
        Err(Error::input(format!("the region {region} of {name} is in no wave"))
            .with_hint(format!("add a wave: {{clusters: [{name}], region: {region}}}")))
    })
}

/// Makes sure that every wave's check can be started.
pub(super) fn find_checks(waves: &[Wave]) -> Result<()> {
    let mut problems = Problems::default();
    for check in waves.iter().filter_map(|wave| wave.check.as_ref()) {
        problems.check(check.find());
    }
    problems.finish()
}

/// The indexes of the waves that have these names or numbers.
pub(super) fn named(waves: &[Wave], names: &[String]) -> Result<BTreeSet<usize>> {
    let find = |name: &String| {
        let index = waves.iter().zip(1_usize..).position(|(wave, at)| wave.name == *name || at.to_string() == *name);
        index.ok_or_else(|| unknown("wave", name, waves.iter().map(|wave| wave.name.as_str())))
    };
    names.iter().map(find).collect()
}

pub(super) fn unknown<'a>(what: &str, word: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.collect();
    let error = Error::input(format!("the fleet has no {what} `{word}`"));
    match nearest(word, known.iter().copied()) {
        Some(near) => error.with_hint(format!("did you mean `{near}`?")),
        None if known.is_empty() => error,
        None => error.with_hint(format!("it has: {}", known.join(", "))),
    }
}
