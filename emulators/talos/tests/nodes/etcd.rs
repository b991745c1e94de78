//! One cluster whose control planes leave, die, are replaced, and are recovered from a snapshot.

use talos_cloud_emulator_talos::Change;

use crate::lab::*;

const VERSION: &str = "v1.12.6";
const UPGRADE: &str = "upgrade --wait=false --image ghcr.io/siderolabs/installer:v1.13.9";

#[tokio::test]
async fn control_planes_come_and_go_and_a_snapshot_brings_the_cluster_back() {
    let lab = Lab::start().await;
    let control_plane =
        lab.config("cp.yaml", "controlplane", &[private_kubelet(), private_etcd(), private_flannel()]).await;
    (2..=3).for_each(|n| lab.boot(n, VERSION, Some(&control_plane)));
    lab.boot(5, VERSION, Some(&lab.config("worker.yaml", "worker", &[private_kubelet()]).await));
    lab.balance(&[2, 3, 4]);
    lab.bootstrap(2, lab.world.loopback_of(BALANCER).unwrap()).await;
    votes(&lab, 3).await;
    fails(lab.talosctl(3, UPGRADE).await, "etcd member count(2) is insufficient");

    a_sick_member_blocks_changes_until_it_is_removed(&lab, &control_plane).await;
    the_first_control_plane_leaves(&lab).await;
    let history = lab.nodes.history();
    assert!(!history.lost_quorum(), "{history:?}");
    assert_eq!(history.nodes_with(Change::LeftEtcd), ["node-4", "node-2"]);
    a_snapshot_is_recovered_and_another_node_rejoins(&lab).await;
}

async fn a_sick_member_blocks_changes_until_it_is_removed(lab: &Lab, control_plane: &str) {
    lab.boot(4, VERSION, Some(control_plane));
    votes(lab, 4).await;
    lab.nodes.stop_etcd(id(4)).unwrap();
    eventually("etcd Failed", async || lab.talosctl(4, "service").await).await;
    fails(lab.talosctl(2, UPGRADE).await, "is not healthy; all members must be healthy");

    let members = lab.talosctl(2, "etcd members").await.unwrap();
    let remove = async |name: &str| {
        let words: Vec<_> = members.split_whitespace().collect();
        let member = words.windows(2).find(|pair| pair[1] == name).unwrap()[0];
        lab.talosctl(2, &format!("etcd remove-member {member}")).await
    };
    fails(remove("node-3").await, "etcdserver: unhealthy cluster");
    eventually("", async || remove("node-4").await).await;
    fails(remove("node-4").await, "code = NotFound");
    lab.world.remove_machine(id(4));
}

async fn the_first_control_plane_leaves(lab: &Lab) {
    lab.talosctl(2, "etcd forfeit-leadership").await.unwrap();
    let status = lab.talosctl(3, "etcd status").await.unwrap();
    let member = status.lines().nth(1).unwrap().split(' ').nth(1).unwrap();
    assert_eq!(status.matches(member).count(), 2, "node-3 does not lead: {status}");

    lab.talosctl(2, "etcd leave").await.unwrap();
    prints(lab.talosctl(2, "service").await, "etcd Finished");
    let servers = async || lab.kubectl("get pods -A -l k8s-app=kube-apiserver -o jsonpath=[{..nodeName}]").await;
    eventually("[node-3]", servers).await;
    fails(lab.talosctl(3, "etcd forfeit-leadership").await, "only one member");
    fails(lab.talosctl(3, "etcd leave").await, "not enough started members");
    // The controllers have moved.
    lab.kubectl("create namespace before").await.unwrap();
    eventually("default", async || lab.kubectl("get serviceaccounts -n before").await).await;
}

async fn a_snapshot_is_recovered_and_another_node_rejoins(lab: &Lab) {
    prints(lab.talosctl(3, "etcd snapshot db").await, "snapshot info");
    lab.kubectl("create namespace after").await.unwrap();
    for n in [3, 2] {
        let reset = "reset --wait=false --graceful=false --reboot --system-labels-to-wipe EPHEMERAL";
        lab.talosctl(n, reset).await.unwrap();
        eventually("etcd Preparing", async || lab.talosctl(n, "service").await).await;
    }
    lab.talosctl(2, "bootstrap --recover-from db").await.unwrap();
    let is_write = |rpc| lab.world.requests().iter().find(|request| request.path.ends_with(rpc)).unwrap().write;
    assert!(is_write("/EtcdRecover") && !is_write("/EtcdSnapshot"));
    votes(lab, 3).await;
    let namespaces = eventually("before", async || lab.kubectl("get namespaces").await).await;
    assert!(!namespaces.contains("after"), "{namespaces}");
    lab.kubectl("run app -n before --image=app").await.unwrap();
    eventually("Running,node-5", async || lab.kubectl("get pods -n before -o jsonpath={..phase},{..nodeName}").await)
        .await;

    lab.nodes.stop_etcd(id(3)).unwrap();
    eventually("etcd Running Fail", async || lab.talosctl(2, "service").await).await;
    assert!(lab.nodes.history().lost_quorum());
}

async fn votes(lab: &Lab, n: u64) {
    eventually("etcd Running OK", async || lab.talosctl(n, "service").await).await;
}
