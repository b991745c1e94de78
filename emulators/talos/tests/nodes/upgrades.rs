//! One control plane and one worker, through changes of config, reboots and upgrades.

use serde_json::{Value, json};

use crate::lab::*;

const BOOT_ID: &str = "read /proc/sys/kernel/random/boot_id";

#[tokio::test]
async fn nodes_take_changes_in_place_and_upgrade_themselves() {
    let lab = Lab::start().await;
    lab.boot(2, "v1.12.6", Some(&lab.config("cp.yaml", "controlplane", &control_plane(json!({}))).await));
    lab.boot(3, "v1.12.6", Some(&lab.config("worker.yaml", "worker", &[private_kubelet()]).await));
    lab.balance(&[2]);
    lab.bootstrap(2, lab.world.loopback_of(BALANCER).unwrap()).await;
    eventually("node-3 Ready", async || lab.kubectl("get nodes").await).await;

    static_pods_and_manifests_follow_the_config(&lab).await;
    a_worker_drains_and_upgrades(&lab).await;
    a_deleted_node_returns_only_with_its_kubelet(&lab).await;
    a_staged_config_waits_for_the_reboot(&lab).await;
    assert_eq!(lab.nodes.history().most_down_at_once("node"), 1);
}

fn control_plane(patch: Value) -> [Value; 4] {
    [private_kubelet(), private_etcd(), private_flannel(), json!({"cluster": patch})]
}

async fn static_pods_and_manifests_follow_the_config(lab: &Lab) {
    let image = |name: &str| json!({"image": format!("registry.k8s.io/{name}:v1.35.3")});
    let newer = json!({
        "scheduler": image("kube-scheduler"), "proxy": image("kube-proxy"), "allowSchedulingOnControlPlanes": true,
    });
    lab.config("newer.yaml", "controlplane", &control_plane(newer)).await;
    lab.talosctl(2, "image pull registry.k8s.io/kube-scheduler:v1.35.3").await.unwrap();
    lab.talosctl(2, "apply-config -f newer.yaml -m no-reboot").await.unwrap();
    prints(lab.talosctl(2, "get schedulerconfig").await, "kube-scheduler 2");
    prints(lab.talosctl(2, "get staticpods kube-scheduler -o yaml").await, "talos.dev/config-version");
    prints(lab.talosctl(2, "get apiserverconfig").await, "kube-apiserver 1");
    let fields = r"{.metadata.annotations.talos\.dev/config-version},{.spec..image},{..ready}";
    let scheduler = format!("get pod kube-scheduler-node-2 -n kube-system -o jsonpath={fields}");
    eventually("2,registry.k8s.io/kube-scheduler:v1.35.3,true", async || lab.kubectl(&scheduler).await).await;
    eventually("[]", async || lab.kubectl("get node node-2 -o jsonpath=[{.spec.taints}]").await).await;

    prints(lab.talosctl(2, "get manifests 10-kube-proxy -o yaml").await, "kube-proxy:v1.35.3");
    prints(lab.kubectl("get daemonset kube-proxy -n kube-system -o wide").await, "kube-proxy:v1.35.2");
}

async fn a_worker_drains_and_upgrades(lab: &Lab) {
    let on_worker = json!({"kubernetes.io/hostname": "node-3"});
    let pod = json!({"nodeSelector": on_worker, "containers": [{"name": "app", "image": "app"}]});
    let template = json!({"metadata": {"labels": {"app": "app"}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": "app"}}, "template": template});
    lab.create(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "app"}, "spec": spec})).await;
    let pods = eventually("Running", async || lab.kubectl("get pods --no-headers").await).await;
    let evicted = pods.split(' ').next().unwrap();

    let upgrade = async |image: &str| lab.talosctl(3, &format!("upgrade --wait=false --image {image}")).await;
    fails(upgrade("ghcr.io/siderolabs/installer:v1.13.99").await, "not found");
    fails(upgrade(&format!("factory.talos.dev/hcloud-installer/{}:v1.13.9", "0".repeat(64))).await, "not found");
    lab.nodes.fail_upgrade(id(3));
    for outcome in ["v1.12.6", "v1.13.9"] {
        let booted = boots_again(lab, 3, upgrade("ghcr.io/siderolabs/installer:v1.13.9")).await;
        let fields = "{..bootID},{..osImage},[{.spec.unschedulable}]";
        let node = async || lab.kubectl(&format!("get node node-3 -o jsonpath={fields}")).await;
        eventually(&format!("{booted},Talos ({outcome}),[]"), node).await;
    }
    let pods = eventually("Running", async || lab.kubectl("get pods").await).await;
    assert!(!pods.contains(evicted), "{pods}");
}

async fn a_deleted_node_returns_only_with_its_kubelet(lab: &Lab) {
    lab.kubectl("delete node node-3").await.unwrap();
    eventually("status is not available yet", async || lab.talosctl(3, "get machinestatus -o yaml").await).await;
    fails(lab.talosctl(3, "service apid restart").await, "doesn't support restart operation");
    lab.talosctl(3, "service kubelet restart").await.unwrap();
    eventually("node-3 Ready", async || lab.kubectl("get nodes").await).await;
}

async fn a_staged_config_waits_for_the_reboot(lab: &Lab) {
    let kubelet = json!({"machine": {"kubelet": {"image": "ghcr.io/siderolabs/kubelet:v1.35.3"}}});
    lab.config("worker.yaml", "worker", &[private_kubelet(), kubelet]).await;
    lab.talosctl(3, "apply-config -f worker.yaml -m staged").await.unwrap();
    prints(lab.talosctl(3, "get mc v1alpha1 -o yaml").await, "kubelet:v1.35.2");
    for n in [2, 3] {
        boots_again(lab, n, lab.talosctl(n, "reboot --wait=false")).await;
        eventually("running true", async || lab.talosctl(n, "get machinestatus").await).await;
    }
    eventually("v1.35.3 10.0.1.3 <none> Talos (v1.13.9)", async || lab.kubectl("get nodes -o wide").await).await;
}

/// Gives the new boot's id.
async fn boots_again(lab: &Lab, n: u64, command: impl Future<Output = Output>) -> String {
    let before = lab.talosctl(n, BOOT_ID).await.unwrap();
    command.await.unwrap();
    let is_new = |output: &Output| output.as_ref().is_ok_and(|now| *now != before);
    until("a new boot", is_new, async || lab.talosctl(n, BOOT_ID).await).await.unwrap().trim().to_owned()
}
