//! One cluster that lacks the settings which a cloud with a public and a private network calls for.

use serde_json::json;

use crate::lab::*;

#[tokio::test]
async fn what_a_config_leaves_out_fails_as_it_would_on_real_nodes() {
    let lab = Lab::start().await;
    let no_cni = json!({"cluster": {"network": {"cni": {"name": "none"}}}});
    let control_plane = lab.config("cp.yaml", "controlplane", &[private_kubelet(), no_cni]).await;
    (2..=3).for_each(|n| lab.boot(n, "v1.14.0", Some(&control_plane)));
    lab.boot(4, "v1.14.0", Some(&lab.config("worker.yaml", "worker", &[]).await));
    let wrong_token =
        json!({"cluster": {"token": "aaaaaa.aaaaaaaaaaaaaaaa", "controlPlane": {"endpoint": "https://10.0.1.2:6443"}}});
    lab.boot(5, "v1.14.0", Some(&lab.config("stranger.yaml", "worker", &[wrong_token]).await));
    lab.balance(&[2]);
    lab.bootstrap(2, lab.address(2)).await;

    // Unpinned, etcd and the kubelet take the public address.
    eventually("dial tcp 203.0.113.2:2380: i/o timeout", async || lab.talosctl(3, "service").await).await;
    eventually("v1.35.2 203.0.113.4", async || lab.kubectl("get nodes -o wide").await).await;
    eventually("requesting a certificate: Unauthorized", async || lab.talosctl(5, "get machinestatus -o yaml").await)
        .await;

    certificates_hold_an_outside_address_only_once_it_is_listed(&lab).await;
    flannel_on_the_public_link_leaves_nodes_ready_and_pods_not(&lab).await;
    the_api_server_dials_no_kubelet(&lab).await;

    lab.talosctl(3, "bootstrap").await.unwrap();
    let members = eventually("node-3", async || lab.talosctl(3, "etcd members").await).await;
    assert!(!members.contains("node-2"), "a second bootstrap founds a second cluster: {members}");

    let etcd = (lab.address(2), 2379);
    drop(lab.nodes);
    let connect =
        async || std::net::TcpStream::connect(etcd).map(|_| "open".to_owned()).map_err(|error| error.to_string());
    fails(until("etcd's end", Result::is_err, connect).await, "refused");
}

async fn certificates_hold_an_outside_address_only_once_it_is_listed(lab: &Lab) {
    let verify = async |name: &str| lab.kubectl(&format!("get --raw /readyz --tls-server-name {name}")).await;
    prints(verify("10.0.1.250").await, "ok");
    fails(verify(&BALANCER.to_string()).await, "not 198.51.100.1");
    prints(lab.kubectl("get nodes node-4").await, "node-4 NotReady");

    // This config has a CNI too.
    let listed = json!({"cluster": {"apiServer": {"certSANs": [BALANCER]}}});
    lab.config("cp.yaml", "controlplane", &[private_kubelet(), listed]).await;
    lab.talosctl(2, "apply-config -f cp.yaml").await.unwrap();
    eventually("ok", async || verify(&BALANCER.to_string()).await).await;
}

async fn flannel_on_the_public_link_leaves_nodes_ready_and_pods_not(lab: &Lab) {
    eventually("node-4 Ready", async || lab.kubectl("get nodes").await).await;
    let dns = async || lab.kubectl("get pods -n kube-system -l k8s-app=kube-dns -o yaml").await;
    eventually(":4789: i/o timeout", dns).await;

    // Talos leaves the DaemonSet as it is, whatever the config says now.
    lab.config("cp.yaml", "controlplane", &[private_kubelet(), private_flannel()]).await;
    lab.talosctl(2, "apply-config -f cp.yaml").await.unwrap();
    eventually("coredns 0/2", async || lab.kubectl("get deployments -A").await).await;
    assert!(
        !lab.kubectl("get daemonset kube-flannel -n kube-system -o yaml").await.unwrap().contains("iface-can-reach")
    );

    let argument = json!([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--iface=eth1"}]);
    lab.kubectl(&format!("patch daemonset kube-flannel -n kube-system --type json -p {argument}")).await.unwrap();
    eventually("coredns 2/2", async || lab.kubectl("get deployments -A").await).await;
}

/// Real Nodes have modelled addresses, so this one has a loopback address of the lab's.
async fn the_api_server_dials_no_kubelet(lab: &Lab) {
    let status = json!({"addresses": [{"type": "InternalIP", "address": lab.address(2)}]});
    lab.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "local"}, "status": status})).await;
    let spec = json!({"nodeName": "local", "containers": [{"name": "only", "image": "any"}]});
    lab.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "local"}, "spec": spec})).await;
    fails(lab.kubectl("logs local").await, "the-sandbox-runs-no-containers");
}
