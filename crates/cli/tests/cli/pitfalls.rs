//! The page of pitfalls, and the tests for it that fit nowhere else.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::offline::documents;
use crate::project::Project;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn the_page_has_all_45_and_each_test_that_it_names_exists() {
    let page = std::fs::read_to_string(Path::new(REPOSITORY).join("docs/pitfalls.md")).unwrap();
    let mut functions = BTreeSet::new();
    ["crates", "providers", "tests"].iter().for_each(|it| collect(&Path::new(REPOSITORY).join(it), &mut functions));
    let mut numbers = Vec::new();
    for row in page.lines() {
        let ["", number, _, _, tests, ""] = Vec::from_iter(row.split('|').map(str::trim))[..] else { continue };
        let Ok(number) = number.parse::<usize>() else { continue };
        let tests = Vec::from_iter(tests.split('`').skip(1).step_by(2));
        assert!(!tests.is_empty(), "{number} has no test");
        tests.iter().for_each(|test| assert!(functions.contains(*test), "{number} names {test}, which does not exist"));
        numbers.push(number);
    }
    assert_eq!(numbers, Vec::from_iter(1..=45));
}

/// The functions in files that have tests. A long scenario is a function that a test calls.
fn collect(path: &Path, functions: &mut BTreeSet<String>) {
    if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| collect(&entry.unwrap().path(), functions));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let text = std::fs::read_to_string(path).unwrap();
        if text.contains("#[test]") || text.contains("#[tokio::test") {
            functions.extend(text.split("fn ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0.to_owned())));
        }
    }
}

#[test]
fn the_order_of_pools_means_nothing_and_another_schematic_gets_another_image() {
    let file = |pools: [&str; 2]| format!("controlPlane: {{count: 1}}\nworkers: {{{}}}\n", pools.join(", "));
    let (db, web) = ("db: {count: 1}", "web: {count: 1, labels: {tier: web}}");
    let project = Project::with(&file([db, web]));
    project.run("up --sandbox --yes --until infrastructure").exits(0);
    let changes = |keys: String| {
        project.edit(&keys);
        project.run("plan --sandbox --until infrastructure -o json").exits(0).json()["changes"].take()
    };
    assert_eq!(changes(file([web, db])), json!([]));

    let grown = file([db, "web: {count: 2}"]);
    let builds = |changes: Value| changes.as_array().unwrap().iter().filter(|it| it["kind"] == "image").count();
    assert_eq!(builds(changes(grown.clone())), 0);
    assert_eq!(builds(changes(grown + "talos: {extensions: [siderolabs/iscsi-tools]}")), 1);
}

#[test]
fn on_every_cloud_a_node_serves_the_api_on_its_own_loopback() {
    let project = Project::with("controlPlane: {count: 1}\nworkers: {general: {count: 1}}");
    project.tool(talos_cloud_tools::Tool::Talosctl, "gen secrets --talos-version v1.6");
    for provider in ["hetzner", "oci", "azure"] {
        project.run(&format!("render --provider {provider} --out {provider} --secrets secrets.yaml")).exits(0);
        for node in ["lab-cp-1", "lab-general-1"] {
            let config = &documents(&project, &format!("{provider}/{node}.yaml"))[0];
            assert_eq!(
                config["machine"]["features"]["kubePrism"],
                json!({"enabled": true, "port": 7445}),
                "{provider}"
            );
        }
    }
}
