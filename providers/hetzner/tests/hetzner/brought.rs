//! A network, firewall, floating IP or snapshot of the user's.

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_engine::Extras;

use crate::lab::{Lab, ONE_NODE, assert_says};

fn with(block: &str) -> String {
    format!("{ONE_NODE}\nhetzner: {{{block}}}")
}

async fn bring(lab: &Lab) -> Value {
    let subnet = json!({"type": "cloud", "network_zone": "eu-central", "ip_range": "10.0.1.0/24"});
    let network = json!({"name": "shared", "ip_range": "10.0.0.0/16", "subnets": [subnet]});
    lab.call(Method::POST, "networks", network).await;
    lab.call(Method::POST, "firewalls", json!({"name": "mine"})).await;
    let address = json!({"name": "api", "type": "ipv4", "home_location": "nbg1"});
    lab.call(Method::POST, "floating_ips", address).await["floating_ip"].take()
}

#[tokio::test]
async fn they_are_used_by_name_or_id_and_outlive_the_cluster() {
    let lab = Lab::with_cached_image().await;
    let floating = bring(&lab).await;
    let image = lab.call(Method::GET, "images?type=snapshot", Value::Null).await["images"][0]["id"].take();
    let before = lab.cloud.inventory();
    let keys = with(&format!(
        "network: shared, firewall: mine, floatingIp: {}, loadBalancer: false, aliasIp: true, images: {{amd64: {image}}}, \
         routes: [{{destination: 192.168.0.0/24, gateway: 10.0.0.2}}]",
        floating["id"]
    ));
    let planned = lab.up(&keys).await.unwrap();
    let made = ["route 192.168.0.0/24", "ssh-key lab", "placement-group lab-cp-1", "server lab-cp-1"];
    assert_eq!(planned.lines(), made.map(|made| format!("Create {made}")));
    assert!(planned.declared.notes.iter().any(|note| note.contains("mine admits nobody to TCP port 50000")));
    assert_eq!(lab.plan(&keys).await.unwrap().lines(), [""; 0]);
    let server = lab.get("servers", "lab-cp-1").await;
    assert_eq!(server["public_net"]["firewalls"][0]["id"], lab.get("firewalls", "mine").await["id"]);
    let subnet = json!({"type": "cloud", "network_zone": "eu-central", "ip_range": "10.0.2.0/24"});
    lab.act("networks", "shared", "add_subnet", subnet).await;
    let moved = keys.replace("network: shared", "network: shared, nodeSubnet: 10.0.2.0/24");
    assert_says(&lab.refusal(&moved).await, &["outside the node subnet"]);
    assert_says(&lab.refusal(ONE_NODE).await, &["made with another `network`"]);

    let (provider, engine) = lab.connect(&keys).await.unwrap();
    let observed = engine.observe().await.unwrap().ours;
    assert_eq!(provider.survey(&observed).endpoints.unwrap().public[0].to_string(), floating["ip"]);
    engine.destroy(&observed, Extras::default()).await.unwrap();
    assert_eq!(lab.cloud.inventory(), before);
    assert_eq!(lab.get("networks", "shared").await["routes"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn what_does_not_fit_is_refused_before_any_write() {
    let lab = Lab::with_cached_image().await;
    let floating = bring(&lab).await;
    lab.add_stranger("theirs").await;
    let holder = json!({"server": lab.get("servers", "theirs").await["id"]});
    lab.call(Method::POST, &format!("floating_ips/{}/actions/assign", floating["id"]), holder).await;
    lab.act("networks", "shared", "add_route", json!({"destination": "192.168.0.0/24", "gateway": "10.0.0.3"})).await;
    for (block, words) in [
        ("network: other", "no network with the name or id `other`"),
        ("firewall: 4711", "no firewall with the name or id `4711`"),
        ("network: shared, networkRange: 10.0.0.0/8", "write `networkRange: 10.0.0.0/16`"),
        ("network: shared, nodeSubnet: 10.0.2.0/24", "[10.0.1.0/24]"),
        ("network: shared, location: ash", "is in eu-central"),
        ("network: shared, publicIpv4: false", "no route for 0.0.0.0/0"),
        ("network: shared, routes: [{destination: 192.168.0.0/24, gateway: 10.0.0.2}]", "through 10.0.0.3"),
        ("floatingIp: api", "is assigned to server `theirs`"),
        ("images: {arm64: 4711}", "image 4711 does not exist"),
    ] {
        assert_says(&lab.refusal(&with(block)).await, &[words]);
    }
}

#[tokio::test]
async fn nothing_is_routed_into_another_subnet_of_the_users_network() {
    let lab = Lab::start().await;
    bring(&lab).await;
    let subnet = json!({"type": "cloud", "network_zone": "eu-central", "ip_range": "10.0.130.0/24"});
    lab.act("networks", "shared", "add_subnet", subnet).await;
    let route = with("network: shared, routes: [{destination: 10.0.130.0/25, gateway: 10.0.1.9}]");
    assert_says(&lab.refusal(&route).await, &["the route to 10.0.130.0/25 overlaps the subnet 10.0.130.0/24"]);

    let overlay = format!("{}\nnetwork: {{podSubnets: [10.0.128.0/17]}}", with("network: shared"));
    lab.plan(&overlay).await.unwrap();
    let native = format!("{overlay}\naddons: {{cilium: {{nativeRouting: true}}}}");
    assert_says(&lab.refusal(&native).await, &["the pod range 10.0.128.0/17 overlaps the subnet 10.0.130.0/24"]);
}

#[tokio::test]
async fn a_running_cluster_can_move_behind_the_users_firewall_but_not_into_their_network() {
    let lab = Lab::with_cached_image().await;
    bring(&lab).await;
    lab.up(ONE_NODE).await.unwrap();
    assert_says(&lab.refusal(&with("network: shared")).await, &["made with another `network`"]);
    assert_says(&lab.refusal(&with("firewall: lab")).await, &["this cluster's own"]);
    assert_eq!(
        lab.up(&with("firewall: mine")).await.unwrap().lines(),
        ["Update server lab-cp-1", "Delete firewall lab"]
    );
    assert_eq!(lab.names("firewall"), ["mine"]);
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(lab.get("firewalls", "mine").await["applied_to"], json!([]));
}
