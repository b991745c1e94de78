//! The module hcloud-talos, variable by variable.

use serde_json::json;
use talos_cloud_terraform::FindingKind::{Changed, NoEquivalent, Obsolete, Unknown};

use super::{HETZNER, REQUIRED, hetzner, import};

#[test]
fn the_sample() {
    let imported = import(HETZNER);
    let file = &imported.file;
    let patches = json!([{"machine": {"kubelet": {"extraConfig": {"maxPods": 150}}}}]);
    assert_eq!(
        file["workers"],
        json!({
            "cpx32": {"count": 1, "type": "cpx32", "patches": patches},
            "cax21": {
                "count": 1, "type": "cax21", "labels": {"pool": "batch"}, "taints": ["example.com/batch=true:NoSchedule"],
                "patches": patches,
            },
            "cpx32-pool2": {"count": 1, "type": "cpx32", "labels": {"example.com/storage": "true"}, "patches": patches},
        })
    );
    let manifests =
        json!([{"cluster": {"extraManifests": ["https://git.example.com/platform/bootstrap/raw/main/crds.yaml"]}}]);
    assert_eq!(file["controlPlane"], json!({"count": 3, "type": "cx23", "patches": manifests}));
    assert_eq!(
        file["talos"],
        json!({"version": "v1.13.9", "patches": [{
            "machine": {
                "kubelet": {"extraArgs": {"system-reserved": "cpu=100m,memory=250Mi"}},
                "sysctls": {"net.core.rmem_max": "7500000"},
                "kernel": {"modules": [{"name": "dm_crypt"}]},
            },
            "cluster": {"network": {"cni": {"name": "none"}}, "proxy": {"disabled": true}},
        }]})
    );
    assert_eq!(
        file["hetzner"],
        json!({
            "location": "fsn1", "loadBalancer": false, "aliasIp": "10.0.1.100", "floatingIp": true,
            "networkRange": "10.0.0.0/16", "nodeSubnet": "10.0.1.0/24",
            "firewallRules": [{"protocol": "tcp", "port": 443, "cidrs": ["0.0.0.0/0", "::/0"], "description": "HTTPS"}],
            "images": {"amd64": 100000001, "arm64": 100000002},
        })
    );
    assert_eq!(
        file["endpoint"],
        json!({
            "host": "kube.example.com", "privateHost": "kube.internal.example.com",
            "kubeconfig": "publicHost", "talosconfig": "publicIp",
        })
    );
    assert_eq!(file["network"]["talosApiCidrs"], json!(["203.0.113.7/32", "198.51.100.42/32"]));
    assert_eq!(file["registries"], json!({"images.example.com": {"mirrors": ["https://mirror.example.com"]}}));
    assert_eq!(imported.reported(NoEquivalent), ["cilium_version", "cluster_prefix"]);
}

#[test]
fn what_is_left_out_has_the_modules_defaults() {
    let imported = hetzner("").validated();
    let file = &imported.file;
    assert_eq!(file["workers"], json!({}));
    assert_eq!(file["addons"]["cilium"], json!({"handOver": true, "version": "1.16.2", "nativeRouting": true}));
    assert_eq!(
        (&file["network"]["podSubnets"], &file["network"]["serviceSubnets"]),
        (&json!(["10.0.16.0/20"]), &json!(["10.0.8.0/21"]))
    );
    assert_eq!((&file["hetzner"]["loadBalancer"], &file["hetzner"]["aliasIp"]), (&json!(false), &json!("10.0.1.100")));
    assert_eq!(imported.reported(Obsolete), ["cilium_version"]);
    assert_eq!(imported.reported(Changed), ["firewall_kube_api_source", "firewall_talos_api_source"]);
}

#[test]
fn each_variable_of_the_module_is_known_and_reported_if_it_is_an_expression() {
    let page = include_str!("../../../../../docs/hcloud-talos.md");
    let names = page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once("` |")?.0));
    let names = Vec::from_iter(names);
    let imported = import(&names.iter().map(|name| format!("{name} = var.{name}\n")).collect::<String>()).validated();
    assert_eq!(imported.reported(Unknown), [""; 0]);
    let reported = |name: &&&str| imported.import.findings.iter().any(|finding| finding.variable == **name);
    assert_eq!(names.iter().filter(reported).count(), 58);
    assert!(!imported.import.text.contains("var."));
}

#[test]
fn a_private_cluster_in_an_existing_network() {
    let imported = hetzner(
        r#"bootstrap_endpoint_mode = "private_ip"
        kubeconfig_endpoint_mode = "private_ip"
        disable_public_ipv4 = true
        network_id = "42"
        node_ipv4_cidr = "10.0.2.0/23"
        network_routes = [{ destination = "0.0.0.0/0", gateway = "10.0.0.2" }]
        cluster_domain = "lab.internal"
        control_plane_allow_schedule = true
        worker_nodes = [{ id = 2, type = "cx33" }, { id = 1, type = "cx33" }]
        tailscale = { enabled = true, auth_key = "k" }
        deploy_hcloud_ccm = false
        cilium_enable_encryption = true
        extra_firewall_rules = [
          { direction = "in", protocol = "tcp", port = 50000, source_ips = ["10.8.0.0/24"] },
          { direction = "out", protocol = "icmp", destination_ips = ["0.0.0.0/0"] },
        ]"#,
    )
    .validated();
    let file = &imported.file;
    assert_eq!(
        file["endpoint"],
        json!({"bootstrap": "privateIp", "kubeconfig": "privateIp", "talosconfig": "publicIp"})
    );
    assert_eq!(
        (&file["network"]["kubernetesApiCidrs"], &file["network"]["talosApiCidrs"]),
        (&json!([]), &json!(["10.8.0.0/24"]))
    );
    assert_eq!(
        file["hetzner"],
        json!({
            "location": "fsn1", "loadBalancer": false, "aliasIp": "10.0.2.100", "publicIpv4": false, "network": 42,
            "networkRange": "10.0.0.0/16", "nodeSubnet": "10.0.2.0/23",
            "routes": [{"destination": "0.0.0.0/0", "gateway": "10.0.0.2"}],
            "firewallRules": [{"direction": "out", "protocol": "icmp", "cidrs": ["0.0.0.0/0"]}],
        })
    );
    assert_eq!(file["workers"], json!({"worker": {"count": 2, "type": "cx33"}}));
    assert_eq!(
        file["controlPlane"]["patches"][0]["cluster"],
        json!({"allowSchedulingOnControlPlanes": true, "controllerManager": {"extraArgs": {"node-cidr-mask-size-ipv4": "23"}}})
    );
    assert_eq!(
        file["talos"]["patches"][0]["cluster"],
        json!({"network": {"dnsDomain": "lab.internal"}, "externalCloudProvider": {"enabled": true}})
    );
    assert_eq!(file["tailscale"], json!({"authKey": {"env": "TS_AUTHKEY"}, "roles": ["controlplane"]}));
    assert_eq!(
        (&file["addons"]["cilium"]["wireGuard"], &file["addons"]["cloudController"]),
        (&json!(true), &json!(false))
    );
}

#[test]
fn an_expression_in_a_rule_opens_nothing_without_a_word() {
    let imported = hetzner(
        r#"firewall_kube_api_source = ["0.0.0.0/0"]
        extra_firewall_rules = [
          { direction = "in", protocol = "tcp", port = "6443", source_ips = var.office },
          { description = "To ${var.name}", direction = "out", protocol = "icmp", destination_ips = ["10.0.0.0/8"] },
          { direction = "out", protocol = "tcp", port = "443", destination_ips = var.proxies },
          { direction = "in", protocol = "tcp", port = var.port, source_ips = ["0.0.0.0/0"] },
        ]"#,
    )
    .validated();
    assert_eq!(imported.file["network"]["kubernetesApiCidrs"], json!(["auto"]));
    assert_eq!(
        imported.file["hetzner"]["firewallRules"],
        json!([{"direction": "out", "protocol": "icmp", "cidrs": ["10.0.0.0/8"]}])
    );
    assert_eq!(imported.reported(Changed)[..2], ["extra_firewall_rules[2]", "extra_firewall_rules[3]"]);
    assert!(imported.import.notes().iter().any(|note| note.contains("[2]") && note.ends_with("lets everything out")));
}

#[test]
fn a_server_that_is_reported_as_left_out_is_not_counted() {
    let imported = hetzner(r#"worker_nodes = [{ id = 1, type = "cx23" }, "cx33", null, var.node]"#);
    assert_eq!(imported.file["workers"], json!({"worker": {"count": 1, "type": "cx23"}}));
}

#[test]
fn control_planes_that_differ_share_what_they_can() {
    let nodes = r#"[
      { id = 2, type = "cx33", labels = { a = "1", rack = "b" }, taints = [{ key = "k", value = "", effect = "NoExecute" }] },
      { id = 1, type = "cx23", labels = { a = "1" } },
      { id = 3, type = "cx23", labels = { a = 1 } },
    ]"#;
    let imported =
        import(&REQUIRED.replace(r#"[{ id = 1, type = "cax11" }]"#, nodes).replace("lab\"", "My_Lab\"")).validated();
    assert_eq!(imported.file["controlPlane"], json!({"count": 3, "type": ["cx23", "cx33"], "labels": {"a": "1"}}));
    assert_eq!(imported.file["nodes"], json!({"my-lab-cp-2": {"labels": {"rack": "b"}}}));
    assert_eq!(imported.reported(NoEquivalent), ["control_plane_nodes"]);
    assert!(imported.reported(Changed).contains(&"cluster_name"));
}

#[test]
fn the_names_of_version_2_and_retired_types_are_converted_and_reported() {
    let variables = r#"hcloud_token = "t"
        cluster_name = "old"
        talos_version = "v1.12.6"
        cilium_version = "1.19.4"
        datacenter_name = "nbg1-dc3"
        control_plane_count = "3"
        control_plane_server_type = "cx22"
        worker_count = 2
        worker_nodes = [{ type = "cax21" }]
        cluster_api_host = "kube.example.com"
        output_mode_config_cluster_endpoint = "cluster_endpoint""#;
    let imported = import(variables).validated();
    let file = &imported.file;
    assert_eq!((&file["hetzner"]["location"], &file["kubernetes"]["version"]), (&json!("nbg1"), &json!("1.30.3")));
    assert_eq!(file["controlPlane"], json!({"count": 3, "type": ["cx23", "cx22"]}));
    assert_eq!(
        file["workers"],
        json!({"cpx11": {"count": 2, "type": ["cpx22", "cpx11"]}, "cax21": {"count": 1, "type": "cax21"}})
    );
    assert_eq!(file["endpoint"]["kubeconfig"], "publicHost");
    assert_eq!(
        imported.reported(Obsolete),
        [
            "control_plane_count",
            "control_plane_server_type",
            "datacenter_name",
            "output_mode_config_cluster_endpoint",
            "worker_count",
            "worker_server_type"
        ]
    );
    assert_eq!(import(&variables.replace("nbg1-dc3", "ash-dc1")).file["workers"]["cpx11"]["type"], "cpx11");
}
