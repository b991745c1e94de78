//! With no load balancer, the endpoint, the certificates' names and the kubeconfig follow the hcloud-talos module.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use talos_cloud_conformance::{Lab, up};
use talos_cloud_core::yaml;
use talos_cloud_sdk::{Cluster, Stage};

use crate::hetzner;

const CASES: &str = include_str!("endpoints.json");
const MODES: [(&str, &str); 4] = [
    ("public_ip", "publicIp"),
    ("private_ip", "privateIp"),
    ("public_endpoint", "publicHost"),
    ("private_endpoint", "privateHost"),
];

fn cases() -> Result<Vec<Value>> {
    let cases: Vec<Value> = serde_json::from_value(serde_json::from_str::<Value>(CASES)?["cases"].take())?;
    assert_eq!(cases.len(), 16);
    Ok(cases)
}

fn keys(input: &Value, kubeconfig: &str) -> String {
    let alias = if input["enable_alias_ip"] == true { json!("10.0.1.100") } else { json!(false) };
    let block = json!({"loadBalancer": false, "floatingIp": input["enable_floating_ip"], "aliasIp": alias});
    let mut endpoint = json!({"kubeconfig": kubeconfig});
    for (variable, key) in [("cluster_api_host", "host"), ("cluster_api_host_private", "privateHost")] {
        if input[variable].is_string() {
            endpoint[key] = input[variable].clone();
        }
    }
    format!("workers: {{general: {{count: 1}}}}\nendpoint: {endpoint}\nhetzner: {block}\n")
}

pub fn documents(text: &str) -> Result<Vec<Value>> {
    Ok(yaml::parse("test", text)?.iter().map(yaml::Node::read).collect::<Result<_, _>>()?)
}

async fn rendered(cluster: &Cluster) -> Result<BTreeMap<String, Vec<Value>>> {
    let configs = cluster.render().await?.into_iter();
    configs.map(|(name, config)| Ok((name.to_string(), documents(config.expose())?))).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_get_the_modules_endpoint_names_and_host_entries() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    for case in cases()? {
        let input = &case["input"];
        // The module numbers its control planes from .101. `render` uses the cases' public addresses.
        let is_own = input["enable_alias_ip"] == false && input["enable_floating_ip"] == false;
        let ours = if is_own { ["10.0.1.254", "10.0.1.2", "10.0.1.3"] } else { ["10.0.1.2", "10.0.1.3", "10.0.1.4"] };
        let theirs = ["10.0.1.101", "10.0.1.102", "10.0.1.103"].into_iter().zip(ours);
        let case: Value = theirs.fold(case.to_string(), |text, (from, to)| text.replace(from, to)).parse()?;

        for (name, config) in rendered(&lab.cluster("lab", &keys(input, "publicIp"))?).await? {
            assert_eq!(config[0]["cluster"]["controlPlane"]["endpoint"], case["cluster_endpoint"], "{name}: {input}");
            let entries = config.iter().filter(|document| document["kind"] == "StaticHostConfig");
            let entries: Value =
                entries.map(|entry| json!({"ip": entry["name"], "aliases": entry["hostnames"]})).collect();
            assert_eq!(entries, case["extra_host_entries"], "{name}: {input}");
            for names in ["/cluster/apiServer/certSANs", "/machine/certSANs"].iter().filter(|_| name.contains("-cp-")) {
                let names = sorted(config[0].pointer(names).context("it has no names")?)?;
                assert_eq!(names, sorted(&case["cert_sans"])?, "{name}: {input}");
            }
        }
    }
    Ok(())
}

fn sorted(list: &Value) -> Result<Vec<String>> {
    let mut names: Vec<String> = serde_json::from_value(list.clone())?;
    names.sort();
    Ok(names)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_kubeconfig_points_where_the_modules_does() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    // Each four cases differ only in their names.
    for alike in cases()?.chunks(4) {
        let cluster = lab.cluster("lab", &keys(&alike[0]["input"], "publicIp"))?;
        up(&cluster, Stage::Infrastructure).await?;
        let first = crate::get(&lab, "servers?name=lab-cp-1").await?["servers"][0].take();
        let floating = crate::get(&lab, "floating_ips").await?["floating_ips"][0]["ip"].clone();
        let real = |host: &Value| match host.as_str() {
            Some("203.0.113.1") => first["public_net"]["ipv4"]["ip"].clone(),
            Some("10.0.1.101") => first["private_net"][0]["ip"].clone(),
            Some("203.0.113.100") => floating.clone(),
            _ => host.clone(),
        };
        for (case, (theirs, ours)) in alike.iter().flat_map(|case| MODES.map(|mode| (case, mode))) {
            let chosen = lab.cluster("lab", &keys(&case["input"], ours));
            match real(&case["kubeconfig_host"][theirs]).as_str() {
                Some(host) => {
                    let kubeconfig = documents(chosen?.access().await?.kubeconfig()?.expose())?;
                    assert_eq!(
                        kubeconfig[0]["clusters"][0]["cluster"]["server"],
                        format!("https://{host}:6443"),
                        "{case}"
                    );
                }
                None => {
                    let error = chosen.and_then(|cluster| Ok(cluster.validate()?)).err().context("it was accepted")?;
                    assert!(error.to_string().contains(&format!("`kubeconfig: {ours}` needs a name")), "{error}");
                }
            }
        }
        cluster.down(Default::default()).await?.apply().await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_highly_available_cluster_that_hangs_on_one_node_gets_a_warning() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    let warnings = |keys: &str| -> Result<Vec<String>> {
        let all = lab.cluster("lab", keys)?.validate()?.warnings.into_iter();
        Ok(all.map(|warning| warning.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect())
    };
    for (keys, expected) in [
        ("hetzner: {loadBalancer: false}", &["nodes find", "the kubeconfig"][..]),
        ("hetzner: {loadBalancer: false}\ncontrolPlane: {count: 1}", &[]),
        ("hetzner: {loadBalancer: false, aliasIp: true}", &["the kubeconfig"]),
        ("hetzner: {loadBalancer: false, aliasIp: true}\nendpoint: {kubeconfig: privateIp}", &[]),
        ("hetzner: {loadBalancer: false, floatingIp: true}", &[]),
        ("hetzner: {loadBalancer: false, floatingIp: true}\nendpoint: {kubeconfig: privateIp}", &["the kubeconfig"]),
        ("hetzner: {loadBalancer: false}\nendpoint: {host: api.example.com, talosconfig: publicHost}", &[]),
        ("endpoint: {host: api.example.com, talosconfig: publicHost}", &["the talosconfig"]),
    ] {
        assert_eq!(warnings(keys)?, expected, "{keys}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_inner_name_follows_a_patched_domain() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    let keys = "talos: {patches: [{cluster: {network: {dnsDomain: prod.internal}}}]}
hetzner: {loadBalancer: false, aliasIp: true}";
    let worker = &rendered(&lab.cluster("lab", keys)?).await?["lab-general-1"];
    assert_eq!(worker[0]["cluster"]["controlPlane"]["endpoint"], "https://kube.prod.internal:6443");
    Ok(())
}
