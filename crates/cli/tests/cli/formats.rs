//! What earlier releases have stored, on disks and in clouds. See crates/sdk/tests/fixtures/README.md.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use talos_cloud_sandbox::Sandbox;

use crate::project::Project;

const STATE: &str = "state/metal/lab/state.json";
const INDEX: &str = "adopted/metal/lab/adopted.yaml";
const RENDER: &str = "render --out out --state state";
const ID: &str = "0123456789abcdef01234567";

fn folder() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../sdk/tests/fixtures/format-1"))
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(name)).unwrap()
}

fn adopted_project() -> Project {
    let project = Project::empty();
    for entry in walkdir::WalkDir::new(folder()).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let name = entry.path().strip_prefix(folder()).unwrap().to_str().unwrap();
        project.write(name, fixture(name));
    }
    project
}

#[test]
fn an_adopted_cluster_of_format_1_opens_plain_and_encrypted() {
    let project = adopted_project();
    let state: Value = serde_json::from_slice(&fixture(STATE)).unwrap();
    project.run(RENDER).exits(0);
    let config = project.read("out/one.yaml");
    assert!(config.contains(state["secrets"]["certs"]["os"]["key"].as_str().unwrap()));
    assert!(config.contains("factory.example.com/") && config.contains("vm.max_map_count: \"262144\""), "{config}");
    assert!(project.read("out/two.yaml").contains("dummy0"));
    project.run("render --out opened --state encrypted --state-key throwaway.key").exits(0);
    assert_eq!(project.read("opened/one.yaml"), config);
}

#[test]
fn what_a_later_release_has_stored_is_refused() {
    let project = adopted_project();
    for (parent, key, words) in [
        ("", "format", "has format 2"),
        ("", "later", r#"the field "later""#),
        ("/versions", "later", r#"the field "versions.later""#),
        ("/nodes/one", "later", r#"the field "nodes.one.later""#),
        ("/secrets/certs/os", "later", r#"the field "secrets.certs.os.later""#),
    ] {
        let mut state: Value = serde_json::from_slice(&fixture(STATE)).unwrap();
        state.pointer_mut(parent).unwrap()[key] = json!(2);
        project.write(STATE, state.to_string());
        project.run(RENDER).exits(1).says(words).says("use a newer talos-cloud");
    }
    let mut state: Value = serde_json::from_slice(&fixture(STATE)).unwrap();
    for (index, empty) in [Value::Null, json!(false), json!(""), json!([]), json!({})].into_iter().enumerate() {
        state[format!("later{index}")] = empty;
    }
    project.write(STATE, state.to_string());
    project.run(RENDER).exits(0);
    let index = project.read(INDEX) + "later: 2\n";
    project.write(INDEX, &index);
    project.run(RENDER).exits(2).says("later");
    project.write(INDEX, index.replace("format: 1", "format: 2"));
    project.run(RENDER).exits(1).says("has format 2");
}

/// Living clusters are found by these, so a line may be added to a fixture, and none may change.
#[tokio::test(flavor = "multi_thread")]
async fn each_provider_marks_what_it_makes_as_it_always_has() {
    let home = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(&home).await.unwrap();
    sandbox.hetzner().record_exchanges();
    sandbox.oci().record_exchanges();
    sandbox.azure().record_exchanges();
    let mut project =
        Project::with("controlPlane: {count: 1}\nworkers: {general: {count: 1}}\ntalos: {version: v1.14.0}");
    project.variables = sandbox.variables(None).unwrap();
    let adopted: Value = serde_json::from_slice(&fixture(STATE)).unwrap();
    let providers = ["hetzner", "oci", "azure", "libvirt"];
    let runs = providers.map(|provider| {
        let state = json!({
            "format": 1, "id": ID, "name": "lab", "provider": provider, "configContract": "1.12", "bootstrap": null,
            "versions": {"talos": "v1.14.0", "kubernetes": "1.36.3", "argocdChart": "10.1.1"},
            "secrets": adopted["secrets"],
        });
        project.write(&format!(".talos-cloud/{provider}/lab/state.json"), state.to_string());
        project.spawn(&format!("up --yes --until infrastructure --provider {provider}"))
    });
    tokio::task::block_in_place(|| runs.map(|run| crate::project::Run::of(run).exits(0)));

    let mut found = [
        tags_in(sandbox.hetzner().take_exchanges().into_iter().map(|it| it.request)),
        tags_in(sandbox.oci().take_exchanges().into_iter().map(|it| it.request)),
        tags_in(sandbox.azure().take_exchanges().into_iter().map(|it| it.request)),
        tokio::task::block_in_place(|| libvirt_marks(&sandbox)),
    ];
    // A run whose scope is worded otherwise than the state's is refused.
    for (provider, found) in providers.iter().zip(&mut found) {
        let state = project.read(&format!(".talos-cloud/{provider}/lab/state.json"));
        found.insert(format!("scope={}", serde_json::from_str::<Value>(&state).unwrap()["scope"]));
    }
    let missing = providers.iter().zip(&found).flat_map(|(provider, found)| {
        let pinned = String::from_utf8(fixture(&format!("marks/{provider}.txt"))).unwrap();
        assert!(pinned.contains(ID), "{provider}: {found:#?}");
        let is_missing = |line: &&str| !found.iter().any(|mark| mark.starts_with(line));
        Vec::from_iter(pinned.lines().filter(is_missing).map(|line| format!("{provider}: {line}")))
    });
    assert_eq!(Vec::from_iter(missing), [""; 0], "{found:#?}");
}

fn tags_in(requests: impl Iterator<Item = Vec<u8>>) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for body in requests.filter_map(|body| serde_json::from_slice::<Value>(&body).ok()) {
        for tags in ["labels", "freeformTags", "definedTags", "tags"].iter().filter_map(|key| body[key].as_object()) {
            lines.extend(tags.iter().map(|(key, value)| format!("{key}={value}")));
        }
    }
    lines
}

fn libvirt_marks(sandbox: &Sandbox) -> BTreeSet<String> {
    let xml = std::process::Command::new(sandbox.libvirt().virsh()).args(["dumpxml", "lab-cp-1"]).output().unwrap();
    let xml = String::from_utf8(xml.stdout).unwrap();
    let metadata = xml.split('<').filter(|tag| tag.starts_with("tc:")).map(|tag| format!("<{}", tag.trim()));
    let items = sandbox.inventory().into_iter().filter(|item| item.provider == "libvirt");
    items.map(|item| format!("{} {}", item.kind, item.name)).chain(metadata).collect()
}
