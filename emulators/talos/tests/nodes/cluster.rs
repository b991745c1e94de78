//! One cluster that has all that it needs, from bootstrap to the loss of a control plane.

use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::lab::*;

#[tokio::test]
async fn a_cluster_comes_up_takes_add_ons_and_outlives_a_control_plane() {
    let lab = Lab::start().await;
    come_up(&lab).await;
    taints_stay_until_the_cloud_controller_knows_every_address(&lab).await;
    a_node_that_is_not_ready_goes_with_its_machine(&lab).await;
    argo_cd_reports_on_its_repository(&lab).await;
    controllers_move_when_their_node_dies(&lab).await;

    let servers: Vec<_> =
        [2, 3, 4].into_iter().flat_map(|n| [(lab.address(n), 2379), (lab.address(n), 6443)]).collect();
    lab.nodes.stop().await;
    assert!(servers.into_iter().all(|server| std::net::TcpStream::connect(server).is_err()));
}

async fn come_up(lab: &Lab) {
    let manifest = json!({"name": "extra", "contents": "{apiVersion: v1, kind: Namespace, metadata: {name: inline}}"});
    let inline = json!({"cluster": {"inlineManifests": [manifest]}});
    let patches = [private_kubelet(), private_etcd(), private_flannel(), cloud_provider(), inline];
    let control_plane = lab.config("cp.yaml", "controlplane", &patches).await;
    let labelled = json!({"machine": {"nodeLabels": {"pool": "general"}}});
    let worker = lab.config("worker.yaml", "worker", &[private_kubelet(), cloud_provider(), labelled]).await;
    (2..=4).for_each(|n| lab.boot(n, "v1.14.0", Some(&control_plane)));
    (5..=7).for_each(|n| lab.boot(n, "v1.14.0", Some(&worker)));
    lab.balance(&[2, 3, 4]);
    eventually("etcd Preparing", async || lab.talosctl(2, "service").await).await;
    fails(lab.talosctl_through(2, "10.0.1.5", "version").await, "connection refused");

    lab.bootstrap(2, lab.world.loopback_of(BALANCER).unwrap()).await;
    fails(lab.talosctl(2, "bootstrap").await, "AlreadyExists desc = etcd data directory is not empty");
    for n in 2..=7 {
        let node = lab.address(n).to_string();
        eventually("running true", async || lab.talosctl_through(2, &node, "get machinestatus").await).await;
    }
    fails(lab.talosctl(3, "bootstrap").await, "AlreadyExists");
    let members = lab.talosctl(4, "etcd members").await;
    for n in 2..=4 {
        prints(members.clone(), &format!("node-{n} https://10.0.1.{n}:2380 https://10.0.1.{n}:2379 false"));
    }
    prints(lab.talosctl(3, "etcd status").await, "3.4.16");

    let nodes = eventually("node-4 Ready control-plane", async || lab.kubectl("get nodes -o wide").await).await;
    assert_eq!(nodes.matches(" Ready ").count(), 6, "{nodes}");
    prints(Ok(nodes), "v1.35.2 10.0.1.7 <none> Talos (v1.14.0)");
    eventually("node-7", async || lab.kubectl("get nodes -l pool=general").await).await;
    eventually("kube-apiserver-node-4 1/1 Running", async || {
        lab.kubectl("get pods -A -l k8s-app=kube-apiserver").await
    })
    .await;
    eventually("coredns 2/2", async || lab.kubectl("get deployments -A").await).await;
    prints(lab.kubectl("get namespaces").await, "inline");
    let inventory = async || lab.kubectl("get cm -n kube-system talos-bootstrap-manifests-inventory -o yaml").await;
    eventually("kube-system_kube-proxy_apps_DaemonSet", inventory).await;
    fails(lab.kubectl("run privileged --image=x --privileged").await, r#"violates PodSecurity "baseline:latest""#);
}

async fn taints_stay_until_the_cloud_controller_knows_every_address(lab: &Lab) {
    let (chart, options) = ("hcloud-cloud-controller-manager", "-n kube-system --version 1.35.0");
    lab.install("hccm", chart, options).await;
    eventually("CreateContainerConfigError", async || lab.kubectl("get pods -n kube-system").await).await;
    lab.kubectl("create secret generic hcloud -n kube-system --from-literal=token=right --from-literal=network=1")
        .await
        .unwrap();
    eventually("matches ip: 10.0.1.5", async || lab.kubectl("get events").await).await;
    let taints = async || lab.kubectl("get nodes -o jsonpath={.items[*].spec.taints[*].key}").await;
    assert_eq!(taints().await.unwrap().matches("uninitialized").count(), 6);

    lab.install("hccm", chart, &format!("{options} --set networking.enabled=true")).await;
    until("no taints", |output| output.as_ref().is_ok_and(|keys| !keys.contains("uninitialized")), taints)
        .await
        .unwrap();
    prints(
        lab.kubectl("get node node-5 -o jsonpath={.spec.providerID},{.status.addresses[*].address}").await,
        "hcloud://5,10.0.1.5 203.0.113.5",
    );
}

async fn argo_cd_reports_on_its_repository(lab: &Lab) {
    lab.install("argocd", "argo-cd", "-n argocd --create-namespace --version 10.1.1 --set server.replicas=2 --wait")
        .await;
    prints(lab.kubectl("get deployments -n argocd").await, "argocd-server 2/2");
    eventually("argocd-initial-admin-secret", async || lab.kubectl("get secrets -n argocd").await).await;
    eventually("default", async || lab.kubectl("get appprojects -n argocd").await).await;

    let commit = "c0ffee".repeat(7)[..40].to_owned();
    let advertisement = format!("001e# service=git-upload-pack\n00000032{commit} HEAD\n0000");
    let refs = async move |headers: HeaderMap| {
        let wanted = format!("Basic {}", BASE64_STANDARD.encode("argocd:right"));
        let known = headers.get("authorization").is_some_and(|given| *given == wanted);
        if known { Ok(advertisement) } else { Err(StatusCode::UNAUTHORIZED) }
    };
    let git = lab.world.serve(axum::Router::new().route("/lab.git/info/refs", axum::routing::get(refs))).unwrap();
    let url = format!("http://{git}/lab.git");
    lab.create(json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "root", "namespace": "argocd"},
        "spec": {"project": "default", "source": {"repoURL": url, "path": "."}, "destination": {"name": "in-cluster"}},
    }))
    .await;
    let status = async || {
        lab.kubectl(
            "get app root -n argocd -o jsonpath={.status.sync.status},{.status.sync.revision},{.status.conditions}",
        )
        .await
    };
    prints(Ok(eventually("authentication required", status).await), "Unknown,,");
    lab.create(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "lab", "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "repository"}},
        "stringData": {"url": url, "username": "argocd", "password": "right"},
    }))
    .await;
    assert_eq!(eventually("Synced", status).await, format!("Synced,{commit},"));
}

async fn a_node_that_is_not_ready_goes_with_its_machine(lab: &Lab) {
    lab.world.remove_machine(id(7));
    let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let is_gone = |output: &Output| output.as_ref().is_err_and(|error| error.contains("NotFound"));
    let patch = async || lab.kubectl(&format!("patch node node-7 --subresource=status -p {silent}")).await;
    until("no node-7", is_gone, patch).await.unwrap_err();
}

async fn controllers_move_when_their_node_dies(lab: &Lab) {
    lab.world.kill(id(2));
    eventually("scaled", async || lab.kubectl("scale deployment argocd-server -n argocd --replicas=3").await).await;
    eventually("argocd-server 3/3", async || lab.kubectl("get deployments -n argocd").await).await;

    lab.change(2, |machine| machine.boots += 1);
    eventually("etcd Running OK", async || lab.talosctl(2, "service").await).await;
    assert_eq!(lab.talosctl(2, "etcd members").await.unwrap().matches(":2380").count(), 3);
}
