//! Keys that stand for Talos patches, and the documented patches that stand for keys. talosctl judges the configs.

use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use crate::offline::documents;
use crate::project::{HEAD, Project};

const FEATURES: &str = "talos: {diskEncryption: true}
network: {kubeSpan: true}
tailscale: {authKey: {env: TS_AUTHKEY}, roles: [controlplane]}
metal: {installDisk: /dev/vda, nodes: [
  {name: lab-cp-1, ip: 192.0.2.1, role: controlplane}, {name: lab-general-1, ip: 192.0.2.2, role: worker}]}
";
const KEY: &str = "tskey-auth-a: #b";

fn render(project: &Project, provider: &str, node: &str) -> Vec<Value> {
    project.run(&format!("render --provider {provider} --out out")).exits(0).hides(KEY);
    let mode = if provider == "metal" { "metal" } else { "cloud" };
    project.tool(Tool::Talosctl, &format!("validate -m {mode} -c out/{node}.yaml"));
    documents(project, &format!("out/{node}.yaml"))
}

fn of_kind<'a>(config: &'a [Value], kind: &str) -> Vec<&'a Value> {
    config.iter().filter(|document| document["kind"] == kind).collect()
}

#[test]
fn tailscale_kubespan_and_encryption_reach_the_configs_of_every_provider() {
    let mut project = Project::with(FEATURES);
    project.variables.insert("TS_AUTHKEY".to_owned(), format!("{KEY}\n"));
    for provider in ["hetzner", "oci", "azure", "libvirt", "metal"] {
        let config = render(&project, provider, "lab-cp-1");
        assert_eq!(of_kind(&config, "ExtensionServiceConfig")[0]["environment"][0], format!("TS_AUTHKEY={KEY}"));
        let volumes = of_kind(&config, "VolumeConfig").into_iter();
        let volumes: Value = volumes.map(|it| json!([it["name"], it["encryption"]["keys"][0]["nodeID"]])).collect();
        assert_eq!(volumes, json!([["STATE", {}], ["EPHEMERAL", {}]]));
        let kube_span = &config[0]["machine"]["network"]["kubespan"];
        assert_eq!(
            (&kube_span["enabled"], kube_span["mtu"].as_u64()),
            (&json!(true), (provider == "hetzner").then_some(1370))
        );

        assert_eq!(of_kind(&documents(&project, "out/lab-general-1.yaml"), "ExtensionServiceConfig").len(), 1);
        assert!(!project.read("out/lab-general-1.yaml").contains("tskey"));
    }
}

#[test]
fn a_key_server_and_mistakes_in_these_keys() {
    let project = Project::with("talos: {diskEncryption: {kms: 'grpc://kms.example.com:4050'}}");
    let config = render(&project, "hetzner", "lab-general-1");
    assert_eq!(
        of_kind(&config, "VolumeConfig")[0]["encryption"]["keys"][0]["kms"]["endpoint"],
        "grpc://kms.example.com:4050"
    );
    for (keys, words) in [
        ("talos: {diskEncryption: luks}", "expected true, false or {kms: URL}"),
        ("talos: {diskEncryption: {kms: 'kms.example.com:4050'}}", "starts with https://"),
        ("tailscale: {authKey: a, roles: []}", "no node joins"),
        ("tailscale: {roles: [worker]}", "authKey"),
        ("endpoint: {talosconfig: privateHost}", "needs a name in `endpoint.privateHost`"),
        ("endpoint: {host: a.example.com, privateHost: A.example.com.}", "the same name"),
        ("network: {talosApiCidrs: []}", "with no `talosApiCidrs`"),
    ] {
        project.edit(keys);
        project.run("validate").exits(2).says("talos-cloud.yaml:4:").says(words);
    }
}

#[test]
fn the_page_for_users_of_hcloud_talos_has_every_variable_and_valid_examples() {
    let page = include_str!("../../../../docs/hcloud-talos.md");
    let variables = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    assert_eq!(variables.map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>().len(), 58);

    let project = Project::empty();
    let examples: Vec<_> = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split_once("```")).collect();
    assert_eq!(examples.len(), 3);
    for (example, _) in examples {
        let head = if example.starts_with("apiVersion") { "" } else { HEAD };
        project.write("talos-cloud.yaml", format!("{head}{}", example.replace("name: prod\n", "name: lab\n")));
        render(&project, "hetzner", "lab-cp-1");
    }
}
