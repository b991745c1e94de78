//! What `up` mends, and what it leaves alone.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::{Event, Events, StepState};
use talos_cloud_emulator_oci::Options;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, TWO_NODES, assert_says};

#[tokio::test]
async fn damage_is_mended_and_additions_are_kept() {
    let lab = Lab::start().await;
    lab.converge(TWO_NODES).await;
    let (balancer, group) = (("networkLoadBalancers", "lab"), ("networkSecurityGroups", "lab-cni"));
    let own_rule = json!({"securityRules": [{"direction": "INGRESS", "protocol": "6", "source": "10.0.0.0/8"}]});
    lab.act(Method::POST, group, "/actions/addSecurityRules", own_rule).await;
    lab.act(Method::PUT, ("instances", "lab-cp-1"), "", json!({"displayName": "renamed"})).await;
    assert_eq!(lab.plan(TWO_NODES).await, [""; 0]);

    let rules = lab.act(Method::GET, group, "/securityRules", Value::Null).await;
    let ours = rules.as_array().unwrap().iter().find(|rule| rule["description"].is_string()).unwrap();
    lab.act(Method::POST, group, "/actions/removeSecurityRules", json!({"securityRuleIds": [ours["id"]]})).await;
    lab.act(Method::PUT, ("routeTables", "lab-public"), "", json!({"routeRules": []})).await;
    lab.act(Method::PUT, ("internetGateways", "lab"), "", json!({"isEnabled": false})).await;
    lab.act(Method::POST, ("instances", "lab-general-1"), "?action=STOP", Value::Null).await;
    lab.act(Method::DELETE, balancer, "/listeners/talos", Value::Null).await;
    lab.act(Method::DELETE, balancer, "/backendSets/talos", Value::Null).await;
    lab.act(Method::DELETE, balancer, "/listeners/kubernetes", Value::Null).await;
    let moved = json!({"name": "kubernetes", "defaultBackendSetName": "kubernetes", "port": 443, "protocol": "TCP"});
    lab.act(Method::POST, balancer, "/listeners", moved).await;
    let expected = [
        "Update internet gateway lab",
        "Create routes lab-public",
        "Update security group lab-cni",
        "Update load balancer lab",
        "Update instance lab-general-1",
        "Update backends lab",
    ];
    assert_eq!(lab.plan(TWO_NODES).await, expected);
    lab.converge(TWO_NODES).await;
    assert_eq!(lab.get(balancer.0, balancer.1).await["listeners"]["kubernetes"]["port"], 6443);
    let mended = lab.act(Method::GET, group, "/securityRules", Value::Null).await;
    assert_eq!(mended.as_array().unwrap().len(), rules.as_array().unwrap().len());
}

#[tokio::test]
async fn a_backend_that_oci_has_named_leaves_with_its_node() {
    let mut lab = Lab::start().await;
    lab.converge("controlPlane: {count: 2}\nworkers: {}").await;
    let backends = ["172.16.1.11", "172.16.2.11"].map(|address| json!({"ipAddress": address, "port": 6443}));
    let set = json!({"backends": backends, "healthChecker": {"protocol": "TCP", "port": 6443}});
    lab.act(Method::PUT, ("networkLoadBalancers", "lab"), "/backendSets/kubernetes", set).await;
    lab.remove("lab-cp-2").await;
    let sets = lab.get("networkLoadBalancers", "lab").await["backendSets"].to_string();
    assert!(sets.contains("172.16.1.11:6443") && !sets.contains("172.16.2.11"), "{sets}");
}

#[tokio::test]
async fn new_admins_and_tags_are_applied_in_place() {
    let mut lab = Lab::start().await;
    lab.converge(ONE_NODE).await;
    lab.admin_cidrs = (0..50).map(|host| format!("100.64.0.{host}/32").parse().unwrap()).collect();
    lab.converge(&format!("{ONE_NODE}\noci: {{freeformTags: {{team: web}}}}")).await;
    let rules =
        lab.act(Method::GET, ("networkSecurityGroups", "lab-control-plane"), "/securityRules", Value::Null).await;
    assert!(!rules.to_string().contains(&talos_cloud_emulator_world::DEFAULT_OPERATOR.to_string()));
    for (collection, name) in [("instances", "lab-cp-1"), ("networkLoadBalancers", "lab"), ("vcns", "lab")] {
        assert_eq!(lab.get(collection, name).await["freeformTags"]["team"], "web", "{collection}");
    }
}

#[tokio::test]
async fn what_was_deleted_is_made_again_although_its_retry_token_is_spent() {
    let lab = Lab::start().await;
    lab.converge(TWO_NODES).await;
    lab.cloud.set_options(Options { operation_time: Duration::from_millis(100), ..Options::INSTANT });
    for _ in 0..2 {
        let old = lab.get("instances", "lab-general-1").await["id"].clone();
        lab.act(Method::DELETE, ("instances", "lab-general-1"), "", Value::Null).await;
        lab.converge(TWO_NODES).await;
        assert_ne!(lab.get("instances", "lab-general-1").await["id"], old);
    }
    lab.act(Method::DELETE, ("networkLoadBalancers", "lab"), "", Value::Null).await;
    lab.converge(TWO_NODES).await;
    assert!(lab.get("networkLoadBalancers", "lab").await["ipAddresses"].to_string().contains("\"172.16.0.10\""));
}

#[tokio::test]
async fn a_launch_that_no_list_shows_yet_is_not_made_twice() {
    let lab = Lab::start().await;
    lab.converge(ONE_NODE).await;
    lab.world.arm(Fault {
        method: Some("POST".into()),
        path: Some("instances".into()),
        ..Fault::new(Effect::HoldAfter)
    });
    tokio::select! {
        _ = lab.world.held() => lab.world.clear_faults(),
        outcome = lab.up(TWO_NODES) => panic!("the run was never held: {:?}", outcome.err()),
    }
    // Without its tags the list hides it from us, as a lagging one would.
    lab.act(Method::PUT, ("instances", "lab-general-1"), "", json!({"freeformTags": {}})).await;
    lab.up(TWO_NODES).await.unwrap();
    assert_eq!(lab.kinds().iter().filter(|kind| *kind == "instance").count(), 2);
}

#[tokio::test]
async fn a_failed_work_request_is_reported_and_the_next_run_recovers() {
    for operation in ["CreateImage", "CREATE_NETWORK_LOAD_BALANCER", "LaunchInstance"] {
        let lab = Lab::start().await;
        lab.cloud.fail_next_work_request(operation).unwrap();
        if let Err(error) = lab.up(ONE_NODE).await {
            assert_says(&error, &["OCI says"]);
        }
        lab.converge(ONE_NODE).await;
        lab.down("", true).await.unwrap();
        assert_eq!(lab.kinds(), [""; 0], "{operation}");
    }
}

#[tokio::test]
async fn a_balancer_that_fails_is_replaced_only_once_a_plan_has_shown_it() {
    let mut lab = Lab::start().await;
    let cloud = lab.cloud.clone();
    lab.events = Events::new(move |event| {
        if matches!(&event, Event::Step { kind, state: StepState::Started, .. } if *kind == "backends") {
            cloud.fail_balancers();
        }
    });
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["it is failed", "run `up` again"]);
    assert_eq!(lab.get("networkLoadBalancers", "lab").await["lifecycleState"], "FAILED");

    lab.events = Events::default();
    let mut plan = lab.plan(ONE_NODE).await;
    plan.retain(|change| !change.contains("instance"));
    assert_eq!(plan, ["Update load balancer lab", "Create backends lab"]);
    lab.converge(ONE_NODE).await;
}
