//! Patches drawn from the field table give talosctl's result, or are refused by both.
//!
//! `PATCH_SEEDS=1000..3000` draws others, and more of them.

mod draw;
mod spellings;

use std::collections::BTreeSet;
use std::ops::Range;

use rand::prelude::*;
use talos_cloud_core::spec::Role;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_talos::MachineConfig;
use talos_cloud_talos::table::{Kind, LEGACY, Table};

use self::draw::{Draw, Yaml};
use crate::cluster::{Cluster, V1_12, V1_13, V1_14, legacy, text};
use crate::judge::{Outcome, Trial, agree};

const SEEDS: Range<u64> = 0..20;

#[test]
fn merges_into_the_v1alpha1_document() {
    check(|draw| {
        let example = &examples()[0];
        let focus = draw.focus(example.kind);
        let first = draw.rng.random_bool(0.5).then(|| example.text.to_owned());
        first.into_iter().chain((0..2).map(|_| draw.document(example.kind, None, &focus))).collect()
    });
}

#[test]
fn merges_into_other_documents() {
    check(|draw| {
        let example = draw.pick(&examples()[1..]);
        vec![example.text.to_owned(), example.change(draw)]
    });
}

#[test]
fn awkward_scalars_and_nulls() {
    check(|draw| {
        draw.awkwardness = 0.3;
        let example = any_example(draw);
        vec![example.text.to_owned(), example.change(draw)]
    });
}

#[test]
fn deletions() {
    check(|draw| {
        draw.deletions = 0.25;
        let example = any_example(draw);
        vec![example.text.to_owned(), example.change(draw)]
    });
}

#[test]
fn patches_of_several_documents() {
    check(|draw| {
        (draw.awkwardness, draw.deletions) = (0.0, 0.05);
        let examples = [draw.pick(&examples()), draw.pick(&examples()), any_example(draw)];
        let first: Vec<_> = examples.iter().map(|example| example.text).collect();
        let second: Vec<_> = examples[1..].iter().map(|example| example.change(draw)).collect();
        vec![first.join("\n---\n"), second.join("---\n")]
    });
}

#[test]
fn json_patches_on_a_config_of_one_document() {
    check(|draw| {
        let example = &examples()[0];
        let config = legacy(&Cluster::on(V1_12).control_plane(&[example.text]).unwrap());
        let operations = (0..draw.pick(&[1, 1, 2])).map(|_| draw.operation(&example.kind.ty, &config));
        let operations = Yaml::List(operations.collect());
        let one_document = "{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}";
        [one_document, example.text, &operations.text()].map(String::from).to_vec()
    });
}

#[test]
fn every_kind_has_a_valid_example() {
    let examples = examples();
    let kinds = Table::of(&V1_12).unwrap().kinds.iter().map(|kind| kind.name);
    assert_eq!(BTreeSet::from_iter(examples.iter().map(|example| example.kind.name)), kinds.collect());
    for talos in [V1_12, V1_13, V1_14] {
        for example in &examples {
            Cluster::on(talos.clone()).control_plane(&[example.text]).unwrap();
        }
    }
}

/// No talosctl judges these, but nothing may panic, and `up` must see no change in a config that it has applied.
#[test]
fn what_we_write_for_later_releases_reads_back_the_same() {
    let mut draw = Draw { rng: StdRng::seed_from_u64(0), awkwardness: 0.1, deletions: 0.02 };
    let mut accepted = 0;
    for talos in [V1_13, V1_14] {
        let cluster = Cluster::on(talos.clone());
        for kind in Table::of(&talos).unwrap().kinds.iter().flat_map(|kind| [kind; 6]) {
            let (focus, name) = (draw.focus(kind), kind.ty.field("name").map(|_| "a"));
            let patches = [(); 2].map(|()| draw.document(kind, name, &focus));
            let Ok(config) = cluster.control_plane(&[&patches[0], &patches[1]]) else { continue };
            let read = MachineConfig::parse("node", &text(&config), &talos).unwrap();
            assert_eq!(read.changed_paths(&config), [""; 0], "{patches:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 100, "only {accepted} were accepted");
}

fn check(patches: impl Fn(&mut Draw) -> Vec<String>) {
    let seeds = std::env::var("PATCH_SEEDS").map_or(SEEDS, |seeds| {
        let (start, end) = seeds.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    let outcomes = agree(seeds.map(|seed| {
        let mut draw = Draw { rng: StdRng::seed_from_u64(seed), awkwardness: 0.05, deletions: 0.0 };
        let role = draw.pick(&[Role::ControlPlane, Role::ControlPlane, Role::Worker]);
        Trial { role, mode: draw.pick(&["cloud", "metal"]), patches: patches(&mut draw) }
    }));
    let accepted = outcomes.iter().filter(|outcome| **outcome == Outcome::Accepted).count();
    println!("both accept {accepted} of {}", outcomes.len());
    assert!(accepted * 10 >= outcomes.len(), "patches that are all refused say little about merging");
}

#[derive(Clone)]
struct Example {
    kind: &'static Kind,
    name: Option<String>,
    text: &'static str,
}

impl Example {
    fn change(&self, draw: &mut Draw) -> String {
        let focus = draw.focus(self.kind);
        draw.document(self.kind, self.name.as_deref(), &focus)
    }
}

/// The first is the v1alpha1 document.
fn examples() -> Vec<Example> {
    let kinds = &Table::of(&V1_12).unwrap().kinds;
    let example = |text| {
        let document = yaml::parse("examples.yaml", text).unwrap().remove(0);
        let [kind, name] = ["kind", "name"].map(|key| document.get(key).and_then(Node::text));
        let kind = kinds.iter().find(|known| known.name == kind.unwrap_or(LEGACY)).unwrap();
        Example { kind, name: name.map(str::to_owned), text }
    };
    include_str!("examples.yaml").split("---\n").map(example).collect()
}

fn any_example(draw: &mut Draw) -> Example {
    let examples = examples();
    if draw.rng.random_bool(0.4) { examples[0].clone() } else { draw.pick(&examples) }
}
