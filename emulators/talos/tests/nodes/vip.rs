//! One cluster on an IPv6-only LAN, whose endpoint is the name of a shared address.

use std::net::{IpAddr, Ipv6Addr};

use serde_json::{Value, json};

use crate::lab::*;

const VIP: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 0x100));

#[tokio::test]
async fn a_shared_address_needs_etcd_and_its_link_and_outlives_its_holder() {
    let lab = Lab::start().await;
    let network = json!({"podSubnets": ["fd00:1::/56"], "serviceSubnets": ["fd00:2::/112"]});
    let nodes = [1, 2, 3, 4].map(|n| json!({"ip": format!("fd00::{n}"), "installDisk": "/dev/sda"}));
    let file = json!({"network": network, "endpoint": {"host": "api.lab"}, "metal": {"vip": VIP, "nodes": nodes}});
    lab.nodes.rack().seed(&file).unwrap();
    let machines: Vec<_> = lab.world.machines().iter().map(|machine| machine.id.0).collect();
    let [first, second, third, worker] = machines[..] else { panic!("{machines:?}") };

    let cluster = json!({"cluster": {"network": network, "controlPlane": {"endpoint": "https://api.lab:6443"}}});
    let on = |link| -> [Value; 2] {
        [cluster.clone(), json!({"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": VIP, "link": link})]
    };
    lab.config("wrong.yaml", "controlplane", &on("eth0")).await;
    lab.config("right.yaml", "controlplane", &on("enp1s0")).await;
    lab.config("worker.yaml", "worker", std::slice::from_ref(&cluster)).await;
    for (n, file) in [(first, "wrong"), (second, "right"), (third, "right"), (worker, "worker")] {
        lab.in_maintenance(n).await;
        lab.talosctl(n, &format!("apply-config -i -f {file}.yaml")).await.unwrap();
    }
    eventually("etcd Preparing", async || lab.talosctl(second, "service").await).await;
    lab.bootstrap(first, lab.world.loopback_of(VIP).unwrap()).await;
    eventually("running true", async || lab.talosctl(first, "get machinestatus").await).await;
    assert_eq!(lab.world.holder(VIP), None, "one node has no such link, and the others have no etcd");

    lab.talosctl(first, "apply-config -f right.yaml").await.unwrap();
    eventually("fd00::100/128 enp1s0", async || lab.talosctl(first, "get addresses").await).await;
    for address in ["fd00::2", "fd00::3", "fd00::4"] {
        eventually("running true", async || lab.talosctl_through(first, address, "get machinestatus").await).await;
    }
    prints(lab.talosctl(third, "etcd members").await, "https://[fd00::2]:2380");
    prints(lab.kubectl("get nodes -o wide").await, "v1.35.2 fd00::4");
    eventually("coredns 2/2", async || lab.kubectl("get deployments -A").await).await;

    lab.world.kill(id(first));
    eventually("ok", async || lab.kubectl("get --raw /readyz").await).await;
    assert!([second, third].map(|n| Some(id(n))).contains(&lab.world.holder(VIP)));

    lab.change(first, |machine| machine.boots += 1);
    eventually("etcd Running OK", async || lab.talosctl(first, "service").await).await;
    lab.talosctl(third, "reset --wait=false --reboot --system-labels-to-wipe STATE,EPHEMERAL").await.unwrap();
    lab.in_maintenance(third).await;
    let members = eventually("fd00::2", async || lab.talosctl(first, "etcd members").await).await;
    assert!(!members.contains("fd00::3"), "{members}");
    eventually("SchedulingDisabled", async || lab.kubectl(&format!("get node talos-{third}")).await).await;
}
