//! Fleet files, offline.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::offline::documents;
use crate::project::{Project, SMALL};

pub const FLEET: &str = "apiVersion: talos-cloud/v1\nbase: talos-cloud.yaml\n";

impl Project {
    pub fn fleet(&self, clusters: &str, waves: &str) {
        self.write("fleet.yaml", format!("{FLEET}clusters: {clusters}\nwaves: {waves}\n"));
    }

    pub fn script(&self, name: &str, lines: &str) {
        self.write(name, format!("#!/bin/sh\n{lines}\n"));
        std::fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn a_bad_fleet_is_refused_before_anything_is_started() {
    let project = Project::with(SMALL);
    project.write("plain.sh", "#!/bin/sh\n");
    let scripts = [
        ("dos.sh", "#!/bin/sh\r\ntrue\r\n"),
        ("bom.sh", "\u{feff}#!/bin/sh\n"),
        ("bare.sh", "true\n"),
        ("env.py", "#!/usr/bin/env python0\n"),
    ];
    for (name, text) in scripts {
        project.script(name, "");
        project.write(name, text);
    }
    let (two, both) = ("{canary: {}, eu: {}}", "clusters: [canary, eu]");
    let stretched = "{uk: {provider: azure, endpoint: {host: api.example.com}, \
                     azure: {region: uksouth, regions: {uksouth: {}, ukwest: {}}}}}";
    let metal =
        "{provider: metal, metal: {installDisk: /dev/vda, nodes: [{name: a, ip: 192.0.2.1, role: controlplane}]}}";
    let waves = [
        ("[{clusters: [canary]}]".to_owned(), "fleet.yaml:3:24: the cluster eu is in no wave"),
        (format!("[{{{both}}}, {{clusters: [eu]}}]"), "the cluster eu is in two waves, 1 and 2"),
        ("[{clusters: [canary, eu, eu]}]".to_owned(), "is in wave 1 twice"),
        ("[{clusters: [cannary, eu]}]".to_owned(), "did you mean `canary`?"),
        (format!("[{{{both}}}, {{clusters: []}}]"), "wave 2 has no `clusters`"),
        ("[]".to_owned(), "at least one entry under `waves`"),
    ];
    let keys = [
        ("soke: 1m", "did you mean `soak`?"),
        ("soak: 10", "`10` is not a time with its unit"),
        ("soak: 1y", "past the limit of 30 days"),
        ("concurrency: 0", "concurrency: out of range"),
        ("name: 2", "`2` stands for another wave"),
        ("region: uksouth", "it is not spread over regions"),
        ("check: []", "names no program"),
        ("check: [./gone.sh]", "the check `./gone.sh` was not found"),
        ("check: [plain.sh]", "write `./plain.sh`"),
        ("check: ['./dos.sh --quick']", "no shell runs it"),
        ("check: [./plain.sh]", "is not executable"),
        ("check: [./dos.sh]", "has CRLF line ends"),
        ("check: [./bom.sh]", "starts with a byte order mark"),
        ("check: [./bare.sh]", "does not start with `#!`"),
        ("check: [./env.py]", "needs python0, which is missing"),
        (r#"check: [true, "\0"]"#, "holds a NUL character"),
    ];
    let keys = keys.map(|(key, words)| (format!("[{{{both}, {key}}}]"), words));
    let refuses = |clusters: &str, waves: &str, words: &str| {
        project.fleet(clusters, waves);
        project.run("rollout -f fleet.yaml --sandbox --yes").exits(2).says(words);
    };
    waves.iter().chain(&keys).for_each(|(waves, words)| refuses(two, waves, words));
    refuses("{a: {name: b}}", "[{clusters: [a]}]", "a cluster's name is its key");
    refuses("{a: {controlPlane: }}", "[{clusters: [a]}]", "`controlPlane` has no value");
    refuses("{a.b: {}, a-b: {}}", "[{clusters: [a.b, a-b]}]", "would be the same cluster");
    refuses(&format!("{{a: &m {metal}, b: *m}}"), "[{clusters: [a, b]}]", "both have the machine at 192.0.2.1");
    refuses(stretched, "[{clusters: [uk], region: uksouth}]", "the region ukwest of uk is in no wave");
    refuses(stretched, "[{clusters: [uk], region: uksouth}, {clusters: [uk]}]", "is in two waves");
    assert!(!project.path(".talos-cloud").exists());
}

#[test]
fn every_problem_is_reported_once_in_the_file_that_has_it() {
    let project = Project::with("controlPlane: {cuont: 1}\n");
    project.fleet("{a: {}, b: {talos: {patches: [gone.yaml]}}}", "[{clusters: [a, b], soak: soon, check: [./gone]}]");
    let run = project.run("validate -f fleet.yaml").exits(2);
    assert_eq!(run.stderr.matches("error:").count(), 4, "{}", run.stderr);
    run.says("talos-cloud.yaml:4:16: a, b: unknown key `cuont`")
        .says("fleet.yaml:3:41: b: cannot read gone.yaml")
        .says("fleet.yaml:4:28: soak:")
        .says("fleet.yaml:4:40: the check");
}

#[test]
fn a_host_that_members_share_is_warned_of() {
    let project = Project::with(&format!("{SMALL}endpoint: {{host: api.example.com}}"));
    project.fleet("{a: {}, b: {endpoint: {host: b.example.com}}, c: {}}", "[{clusters: [a, b, c], check: [true]}]");
    project.run("validate -f fleet.yaml").exits(0).says("a, c: all have `endpoint.host` api.example.com");
}

#[test]
fn a_command_says_whether_it_wants_a_fleet_or_a_cluster() {
    let project = Project::with(SMALL);
    project.fleet("{canary: {}, eu: {}}", "[{clusters: [canary, eu]}]");
    project.run("up -f fleet.yaml --yes").exits(2).says("--cluster names one of: canary, eu");
    project.run("down -f fleet.yaml --cluster canary,eu").exits(2).says("this works on one cluster");
    project.run("kubeconfig -f fleet.yaml --cluster canry").exits(2).says("did you mean `canary`?");
    project.run("rollout --yes").exits(2).says("talos-cloud.yaml is not a fleet file");
    project.run("status --cluster eu").exits(2).says("talos-cloud.yaml is not a fleet file");
    project.run("rollout -f fleet.yaml --wave 2").exits(2).says("the fleet has no wave `2`");
    project.run("rollout -f fleet.yaml --approve prod").exits(2).says("the fleet has no wave `prod`");
    project.run("rollout -f fleet.yaml --yes").exits(2).says("canary, eu: ").says("HCLOUD_TOKEN");
    let status = project.run("status -f fleet.yaml -o json").exits(1).json();
    assert!(status["clusters"][1]["error"]["message"].as_str().unwrap().contains("HCLOUD_TOKEN"), "{status}");
}

#[test]
fn overrides_are_merged_and_each_path_starts_at_the_file_that_has_it() {
    let project = Project::empty();
    let base = "apiVersion: talos-cloud/v1\nprovider: hetzner\ntalos: {patches: [all.yaml]}
controlPlane: {count: 1, labels: {a: base, b: base, c: base}, patches: [role.yaml]}
workers: {web: {count: 1}, db: {count: 1}}
argocd: {repository: {url: 'https://git.example.com/a.git', password: {env: TOKEN}}}";
    project.write("infra/base/cluster.yaml", base);
    project.write("infra/base/all.yaml", "machine: {sysctls: {all: base}}");
    project.write("infra/base/role.yaml", "machine: {sysctls: {old: base}}");
    project.write("infra/role.yaml", "machine: {sysctls: {new: fleet}}");
    let fleet = "\u{feff}apiVersion: talos-cloud/v1\nbase: base/cluster.yaml\nclusters:
  a:
    controlPlane: {labels: {b: own, c: null}, patches: [role.yaml]}
    workers: {db: null, never: null}
    argocd: {repository: {password: {file: token}}}
  b: {workers: {}}
  c:
waves: [{clusters: [a, b, c], concurrency: '2'}]";
    project.write("infra/fleet.yaml", fleet.replace('\n', "\r\n"));
    let validated = project.run("validate -f infra/fleet.yaml -o json").exits(0).json();
    assert_eq!((&validated["clusters"], &validated["nodes"]), (&json!(3), &json!(2 + 1 + 3)));

    project.run("render -f infra/fleet.yaml --cluster a --out out").exits(0);
    assert!(project.path("out/a-web-1.yaml").exists());
    let machine = &documents(&project, "out/a-cp-1.yaml")[0]["machine"];
    assert_eq!(machine["sysctls"], json!({"all": "base", "new": "fleet"}));
    assert_eq!(["a", "b", "c"].map(|key| machine["nodeLabels"][key].as_str()), [Some("base"), Some("own"), None]);
    let token = project.path("infra/token").display().to_string();
    project.run("plan -f infra/fleet.yaml --cluster a").exits(2).says(&format!("{token} is missing"));
}

#[test]
fn the_example_fleet_is_valid_and_the_schema_agrees() {
    let (project, example) =
        (Project::empty(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fleet/fleet.yaml"));
    project.run(&format!("validate -f '{example}'")).exits(0);
    let schema = jsonschema::validator_for(&project.run("schema --fleet").exits(0).json()).unwrap();
    let file: Value = serde_saphyr::from_str(&std::fs::read_to_string(example).unwrap()).unwrap();
    let accepts = |pointer: &str, value: Value| {
        let mut file = file.clone();
        *file.pointer_mut(pointer).unwrap() = value;
        schema.is_valid(&file)
    };
    assert!(accepts("/clusters/eu", json!({"argocd": {"repository": {"path": "eu"}}, "workers": {"general": null}})));
    assert!(accepts("/clusters/eu/hetzner/location", Value::Null));
    assert!(!accepts("/clusters/eu", json!({"controlPlane": {"cuont": 1}})));
    assert!(!accepts("/waves/0", json!({"clusters": ["canary"], "soke": "1m"})));
}
