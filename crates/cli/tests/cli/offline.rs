//! `init`, `schema`, `render` and `completions`.

use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use crate::project::{HEAD, Project};

pub fn documents(project: &Project, file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&project.read(file)).unwrap()
}

#[test]
fn init_writes_a_valid_file_and_never_overwrites() {
    let project = Project::empty();
    project.run("init").exits(2).says("--provider");
    project.run("init --provider hetzner --name prod.eu").exits(0);
    project.run("validate").exits(0);
    project.write("talos-cloud.yaml", "mine");
    project.run("init --provider hetzner").exits(1).says("exists already");
    assert_eq!(project.read("talos-cloud.yaml"), "mine");
}

#[test]
fn the_starter_file_is_valid_with_every_comment_switched_on_and_the_schema_agrees() {
    let project = Project::empty();
    project.run("init --provider hetzner").exits(0);
    let schema = jsonschema::validator_for(&project.run("schema").exits(0).json()).unwrap();
    let uncommented = |line: &str| line.replacen("# ", "", usize::from(line.trim_start().starts_with('#'))) + "\n";
    let full: String = project.read("talos-cloud.yaml").lines().skip(2).map(uncommented).collect();
    project.write("talos-cloud.yaml", &full);
    project.write("patches/all.yaml", "");
    project.run("validate").exits(0);

    let mut file: Value = serde_saphyr::from_str(&full).unwrap();
    assert_eq!(schema.iter_errors(&file).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
    file["controlPlane"]["cuont"] = json!(3);
    assert!(!schema.is_valid(&file));
}

#[test]
fn one_file_serves_several_providers() {
    let project = Project::empty();
    let keys = "controlPlane: {type: {hetzner: cpx22, azure: Standard_D2as_v5}}\nazure: {region: uksouth}\n";
    project.write("talos-cloud.yaml", format!("{}{keys}", HEAD.replace("hetzner", "azure")));
    project.run("validate --provider hetzner").exits(0);
    project.run("validate --provider hetzer").exits(2).says("no provider `hetzer`");
}

#[test]
fn render_applies_patches_from_the_cluster_to_the_node_and_talosctl_accepts_the_result() {
    let project = Project::empty();
    let file = "apiVersion: talos-cloud/v1\nname: prod.eu\nprovider: hetzner
talos:
  extensions: [siderolabs/util-linux-tools, siderolabs/iscsi-tools]
  patches: [empty.yaml, {machine: {sysctls: {a: cluster, b: cluster, c: cluster}}}]
endpoint: {host: API.example.com}
workers:
  web: {count: 2, labels: {example.com/rack: 007}, patches: [{machine: {sysctls: {b: pool, c: pool}}}]}
nodes:
  prod-eu-web-2: {patches: [{machine: {sysctls: {c: node}}}]}
";
    project.write("infra/cluster.yaml", file);
    project.write("infra/empty.yaml", "# nothing yet\n");
    project.run("render -f infra/cluster.yaml --out out").exits(0).says("throwaway");

    let worker = documents(&project, "out/prod-eu-web-2.yaml");
    assert_eq!(worker[0]["machine"]["sysctls"], json!({"a": "cluster", "b": "pool", "c": "node"}));
    assert_eq!(worker[0]["machine"]["nodeLabels"], json!({"example.com/rack": "007"}));
    let schematic = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
    assert_eq!(
        worker[0]["machine"]["install"]["image"],
        format!("factory.talos.dev/hcloud-installer/{schematic}:v1.14.0")
    );
    assert_eq!(worker[1]["hostname"], "prod-eu-web-2");
    assert_eq!(documents(&project, "out/prod-eu-web-1.yaml")[0]["machine"]["sysctls"]["c"], "pool");

    let cluster = &documents(&project, "out/prod-eu-cp-3.yaml")[0]["cluster"];
    assert_eq!(cluster["apiServer"]["certSANs"], json!(["api.example.com", "203.0.113.10", "2001:db8::10"]));
    assert_eq!(cluster["controlPlane"]["endpoint"], "https://10.0.1.254:6443");
    for node in ["cp-1", "web-2"] {
        assert_eq!(project.mode(&format!("out/prod-eu-{node}.yaml")), 0o600);
        project.tool(Tool::Talosctl, &format!("validate -m cloud -c out/prod-eu-{node}.yaml"));
    }
    assert!(!project.path("infra/.talos-cloud").exists());
}

#[test]
fn a_warning_stays_out_of_a_json_document() {
    let project = Project::with("registries: {r.example.com: {username: me, password: {env: UNSET}}}");
    let run = project.run("render --out out -o json").exits(0).says("a placeholder is the password");
    assert_eq!(run.json()["files"].as_array().unwrap().len(), 6);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_meets_a_full_disk_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_talos-cloud"));
    let child = command.arg("schema").stdout(full).stderr(std::process::Stdio::piped()).spawn().unwrap();
    crate::project::Run::of(child).exits(1).says("cannot write the output");
}

#[test]
fn a_build_without_a_provider_says_so() {
    let registry = talos_cloud_sdk::Registry::default().tolerating(&["hetzner", "oci"]);
    let file = "apiVersion: talos-cloud/v1\nname: lab\nprovider: oci\noci: {region: fra}\n";
    let error = talos_cloud_sdk::Definition::from_yaml(file, ".", &registry).err().unwrap();
    assert_eq!(error.message(), "this program has no provider `oci`");
    assert_eq!(error.hint(), Some("it was built without it, and has: none"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Project::empty().run(&format!("completions {shell}")).exits(0).stdout.contains("talosconfig"));
    }
}

#[test]
fn without_a_load_balancer_nodes_know_the_api_by_its_name() {
    let project = Project::empty();
    let endpoint_with = |balancer: bool| {
        project.edit(&format!("endpoint: {{host: api.example.com}}\noci: {{loadBalancer: {balancer}}}"));
        project.run("render --provider oci --out out").exits(0);
        project.tool(Tool::Talosctl, "validate -m cloud -c out/lab-general-1.yaml");
        let documents = documents(&project, "out/lab-general-1.yaml");
        let entry = documents.iter().find(|document| document["kind"] == "StaticHostConfig");
        (documents[0]["cluster"]["controlPlane"]["endpoint"].clone(), entry.map(|entry| entry["hostnames"].clone()))
    };
    assert_eq!(endpoint_with(false), (json!("https://api.example.com:6443"), Some(json!(["api.example.com"]))));
    assert!(matches!(endpoint_with(true), (endpoint, None) if endpoint != "https://api.example.com:6443"));
}

#[test]
fn on_azure_each_nvme_volume_gets_the_link_of_its_lun() {
    let project = Project::empty();
    project.edit("");
    project.run("render --provider azure --out out").exits(0);
    project.tool(Tool::Talosctl, "validate -m cloud -c out/lab-general-1.yaml");
    let rules = documents(&project, "out/lab-general-1.yaml")[0]["machine"]["udev"]["rules"].take();
    assert_eq!(rules[1], r#"ENV{AZURE_NSID}=="2", SYMLINK+="disk/azure/data/by-lun/0""#);
    assert_eq!(rules[64], r#"ENV{AZURE_NSID}=="65", SYMLINK+="disk/azure/data/by-lun/63""#);
}
