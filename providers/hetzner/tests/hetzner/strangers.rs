use reqwest::Method;
use serde_json::json;
use talos_cloud_core::ErrorClass;

use crate::lab::{Lab, ONE_NODE, SIX_NODES, assert_says};

#[tokio::test]
async fn names_that_strangers_hold_are_all_reported_before_any_write() {
    let lab = Lab::start().await;
    lab.add_stranger("lab-general-2").await;
    lab.add_stranger("lab-builder-amd64").await;
    lab.call(Method::POST, "firewalls", json!({"name": "lab"})).await;
    let error = lab.refusal(SIX_NODES).await;
    assert_says(&error, &["test.yaml:2:1", "server `lab-general-2`", "server `lab-builder-amd64`", "firewall `lab`"]);
    assert_eq!(error.class(), ErrorClass::Refused);
}

#[tokio::test]
async fn down_leaves_strangers_and_other_clusters_alone() {
    let mut lab = Lab::start().await;
    lab.add_stranger("lab-general-9").await;
    lab.name = "lab-2";
    lab.up(ONE_NODE).await.unwrap();
    let before = lab.cloud.inventory();
    lab.name = "lab";
    lab.up(SIX_NODES).await.unwrap();
    lab.down(false).await.unwrap();
    assert_eq!(lab.cloud.inventory(), before);
}

#[tokio::test]
async fn new_nodes_avoid_the_addresses_of_other_members() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    let network = lab.get("networks", "lab").await["id"].clone();
    lab.add_stranger("database").await;
    let link = json!({"network": network, "ip": "10.0.1.3", "alias_ips": ["10.0.1.4"]});
    lab.act("servers", "database", "attach_to_network", link).await;
    lab.call(
        Method::POST,
        "load_balancers",
        json!({"name": "ingress", "load_balancer_type": "lb11", "location": "fsn1"}),
    )
    .await;
    lab.act("load_balancers", "ingress", "attach_to_network", json!({"network": network, "ip": "10.0.1.5"})).await;

    lab.up("controlPlane: {count: 2}\nworkers: {}").await.unwrap();
    assert_eq!(lab.private_addresses().await["lab-cp-2"], "10.0.1.6");
    assert_says(&lab.refusal("workers: {general: {count: 95}}").await, &["has 5 members", "96 more do not fit"]);

    let error = lab.down(false).await.unwrap_err();
    assert_says(&error, &["network lab", "server `database`", "load balancer `ingress`"]);
    assert_eq!((lab.names("server"), lab.names("load_balancer")), (vec!["database".into()], vec!["ingress".into()]));
    assert_eq!(lab.get("servers", "database").await["private_net"][0]["ip"], "10.0.1.3");
}

#[tokio::test]
async fn a_firewall_that_guards_a_stranger_is_kept() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    lab.add_stranger("database").await;
    let server = json!({"type": "server", "server": {"id": lab.get("servers", "database").await["id"]}});
    lab.act("firewalls", "lab", "apply_to_resources", json!({"apply_to": [server]})).await;
    assert_says(&lab.down(false).await.unwrap_err(), &["firewall lab", "server `database`"]);
    assert_eq!(lab.names("server"), ["database"]);
}
