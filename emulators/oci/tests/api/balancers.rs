//! Network load balancers: their one change at a time, and the settings without which nothing passes.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};
use talos_cloud_emulator_oci::Options;
use talos_cloud_emulator_world::Protocol::Tcp;
use tokio::net::TcpListener;

use crate::site::{ADMIN, Node, Site, address, admit, let_out};
use crate::{FOREVER, with};

const VCN: &str = "172.16.0.0/16";

struct Balancer {
    path: String,
    addresses: Vec<IpAddr>,
}

fn set(node: &Node, port: u16, settings: Value) -> Value {
    let backends = json!([{"targetId": node.id, "port": port}]);
    with(json!({"isPreserveSource": false, "healthChecker": {"protocol": "TCP"}, "backends": backends}), settings)
}

async fn balance(site: &Site, node: &Node, settings: Value) -> Balancer {
    let balancer = json!({
        "displayName": "api",
        "subnetId": site.public.id,
        "isPrivate": false,
        "backendSets": {"api": set(node, 6443, json!({}))},
        "listeners": {"api": {"name": "api", "defaultBackendSetName": "api", "port": 6443, "protocol": "TCP"}},
    });
    let path =
        format!("/networkLoadBalancers/{}", site.create("/networkLoadBalancers", with(balancer, settings)).await);
    let addresses = site.get(&path).await.ok()["ipAddresses"].take();
    Balancer { path, addresses: addresses.as_array().unwrap().iter().map(|it| address(&it["ipAddress"])).collect() }
}

async fn becomes(site: &Site, balancer: &Balancer, wanted: &str) {
    for _ in 0..600 {
        if site.get(&format!("{}/backendSets/api/health", balancer.path)).await.ok()["status"] == wanted {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the backend set never became {wanted}");
}

async fn open_node(site: &Site) -> (Node, String) {
    let group = site.group(&[let_out("0.0.0.0/0"), admit(Tcp, 6443, VCN)]).await;
    (site.node(&site.public, &[&group]).await, group)
}

#[tokio::test]
async fn it_is_private_by_default_and_its_group_must_admit_each_caller() {
    let site = Site::start().await;
    let (node, group) = (open_node(&site).await.0, site.group(&[]).await);
    assert_eq!(balance(&site, &node, json!({"isPrivate": null})).await.addresses.len(), 1);

    let balancer = balance(&site, &node, json!({"networkSecurityGroupIds": [group]})).await;
    let [public, private] = balancer.addresses[..] else { panic!("it has not two addresses") };
    let reached = || (site.connects(ADMIN, public, 6443), site.connects(node.source(), private, 6443));
    assert_eq!(reached(), (false, false));
    site.add_rule(&group, admit(Tcp, 6443, "192.0.2.10/32")).await.ok();
    assert_eq!(reached(), (true, false));
    site.add_rule(&group, admit(Tcp, 6443, VCN)).await.ok();
    assert_eq!(reached(), (true, true));
    assert!(!site.connects(ADMIN, private, 6443) && !site.connects(node.source(), public, 6443));
}

#[tokio::test]
async fn a_preserved_source_drops_a_backends_own_call_and_meets_its_rules() {
    let site = Site::start().await;
    let (node, group) = (open_node(&site).await.0, site.group(&[admit(Tcp, 6443, "0.0.0.0/0")]).await);
    let settings = json!({"networkSecurityGroupIds": [group], "backendSets": {"api": {"isPreserveSource": null}}});
    let Balancer { path, addresses } = balance(&site, &node, settings).await;
    let reached = || (site.connects(ADMIN, addresses[0], 6443), site.connects(node.source(), addresses[1], 6443));
    assert_eq!(reached(), (false, false));
    site.put(&format!("{path}/backendSets/api"), set(&node, 6443, json!({}))).await.ok();
    assert_eq!(reached(), (true, true));
}

#[tokio::test]
async fn a_backend_is_healthy_only_with_rules_on_both_sides_and_a_tcp_check() {
    let site = Site::start().await;
    let (nodes, own) = (site.group(&[]).await, site.group(&[]).await);
    let node = site.node(&site.private, &[&nodes]).await;
    let listener = TcpListener::bind((site.world.loopback(node.machine).unwrap(), 6443)).await.unwrap();
    site.world.spawn(async move { while listener.accept().await.is_ok() {} });
    let balancer = balance(&site, &node, json!({"networkSecurityGroupIds": [own]})).await;
    let source = talos_cloud_emulator_world::Source::Balancer(site.world.balancers()[0].id);

    site.add_rule(&own, let_out(VCN)).await.ok();
    assert!(!site.connects(source, node.private(), 6443));
    becomes(&site, &balancer, "CRITICAL").await;
    site.add_rule(&nodes, admit(Tcp, 6443, "172.16.1.0/24")).await.ok();
    becomes(&site, &balancer, "OK").await;

    let https = json!({"healthChecker": {"protocol": "HTTPS", "urlPath": "/readyz", "returnCode": 401}});
    site.put(&format!("{}/backendSets/api", balancer.path), set(&node, 6443, https)).await.ok();
    becomes(&site, &balancer, "CRITICAL").await;
    site.put(&format!("{}/networkSecurityGroups", balancer.path), json!({"networkSecurityGroupIds": []})).await.ok();
    assert!(!site.connects(source, node.private(), 6443));
}

#[tokio::test]
async fn it_takes_one_change_at_a_time_and_shows_none_before_it_is_done() {
    let site = Site::start().await;
    let node = open_node(&site).await.0;
    let Balancer { path, .. } = balance(&site, &node, json!({})).await;
    let backends = format!("{path}/backendSets/api/backends");
    let again = json!({"ipAddress": node.private(), "port": 6443});
    site.post(&backends, again).await.refused(409, "NotAuthorizedOrResourceAlreadyExists");
    site.delete(&format!("{path}/backendSets/api")).await.says(400, "needs the backend set");

    let count = async || site.get(&format!("{path}/backendSets/api")).await.ok()["backends"].as_array().unwrap().len();
    let other = json!({"ipAddress": "172.16.1.12", "port": 6443});
    site.oci.fail_next_work_request("CREATE_BACKEND").unwrap();
    site.post(&backends, other.clone()).await.ok();
    assert_eq!(count().await, 1);

    site.oci.set_options(Options { operation_time: FOREVER, ..Options::INSTANT });
    assert_eq!(site.post(&backends, other.clone()).await.status, 202);
    site.post(&backends, other).await.says(409, "from Updating to Updating");
    site.delete(&path).await.refused(409, "Conflict");
    assert_eq!(count().await, 1);
}
