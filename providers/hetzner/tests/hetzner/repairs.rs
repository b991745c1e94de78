use reqwest::Method;
use serde_json::json;
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, POLL, SIX_NODES, assert_says, fault};

const UNHURRIED: Options = Options { action_time: POLL.saturating_mul(25), ..Options::INSTANT };

#[tokio::test]
async fn a_resumed_run_waits_out_running_actions_and_keeps_the_addresses() {
    let lab = Lab::with_cached_image().await;
    lab.up(SIX_NODES).await.unwrap();
    let undisturbed = lab.private_addresses().await;
    for path in ["/servers", "/attach_to_network", "/poweron"] {
        lab.cloud.set_options(Options::INSTANT);
        lab.down(false).await.unwrap();
        lab.cloud.set_options(UNHURRIED);
        lab.kill_up_at(SIX_NODES, Fault { nth: 4, ..fault(Effect::HoldAfter, "POST", path) }).await;
        // Lets the last requests of the killed run arrive before the plan counts writes.
        lab.survey().await;
        lab.up(SIX_NODES).await.unwrap();
        assert_eq!(lab.private_addresses().await, undisturbed);
        assert_eq!(lab.plan(SIX_NODES).await.unwrap().lines(), [""; 0]);
    }
}

#[tokio::test]
async fn down_waits_for_servers_that_are_still_being_made() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.set_options(UNHURRIED);
    lab.kill_up_at(ONE_NODE, fault(Effect::HoldAfter, "POST", "/servers")).await;
    lab.down(true).await.unwrap();
    assert_eq!(lab.cloud.inventory(), []);
}

#[tokio::test]
async fn lost_replies_and_lagging_lists_make_no_duplicates() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.set_options(Options { list_lag: POLL * 20, ..Options::INSTANT });
    for path in ["/networks", "/firewalls", "/ssh_keys", "/placement_groups", "/load_balancers", "/servers"] {
        lab.world.arm(fault(Effect::BadGateway, "POST", path));
    }
    lab.up(ONE_NODE).await.unwrap();
    for kind in ["network", "firewall", "ssh_key", "placement_group", "load_balancer", "server"] {
        assert_eq!(lab.names(kind).len(), 1, "{kind}");
    }
}

#[tokio::test]
async fn a_failed_action_is_reported_in_the_clouds_words_and_the_next_run_finishes() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.fail_next_action("start_server", "action_failed");
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["server lab-cp-1", "start_server", "(action_failed)"]);
    assert_eq!(lab.up(ONE_NODE).await.unwrap().lines(), ["Update server lab-cp-1"]);
    assert_eq!(lab.get("servers", "lab-cp-1").await["status"], "running");
}

#[tokio::test]
async fn actions_that_fail_for_no_known_reason_are_tried_again() {
    let lab = Lab::start().await;
    for command in ["create_server", "enable_rescue", "start_server", "attach_to_network"] {
        lab.cloud.fail_next_action(command, "unknown_error");
    }
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(lab.names("server"), ["lab-cp-1"]);
    assert_eq!(lab.plan(ONE_NODE).await.unwrap().lines(), [""; 0]);
}

#[tokio::test]
async fn a_server_gets_its_labels_firewall_and_power_back_and_keeps_a_users_label() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    let server = lab.get("servers", "lab-cp-1").await;
    let mut labels = server["labels"].clone();
    labels["team"] = json!("blue");
    let mut damaged = labels.clone();
    damaged["talos-cloud/role"] = json!("worker");
    lab.call(Method::PUT, &format!("servers/{}", server["id"]), json!({"labels": damaged})).await;
    lab.act("servers", "lab-cp-1", "poweroff", json!({})).await;
    let this_server = json!({"remove_from": [{"type": "server", "server": {"id": server["id"]}}]});
    lab.act("firewalls", "lab", "remove_from_resources", this_server).await;
    lab.delete("firewalls", "lab").await;

    assert_eq!(lab.up(ONE_NODE).await.unwrap().lines(), ["Create firewall lab", "Update server lab-cp-1"]);
    let server = lab.get("servers", "lab-cp-1").await;
    labels["talos-cloud/firewall"] = json!(lab.get("firewalls", "lab").await["id"].to_string());
    assert_eq!((&server["labels"], &server["status"]), (&labels, &json!("running")));
    assert_eq!(server["public_net"]["firewalls"][0]["id"], lab.get("firewalls", "lab").await["id"]);
}

#[tokio::test]
async fn a_rule_that_opens_the_firewall_is_taken_out() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    let rules = lab.get("firewalls", "lab").await["rules"].clone();
    let open = json!({"direction": "in", "protocol": "tcp", "port": "50000", "source_ips": ["0.0.0.0/0"]});
    lab.act("firewalls", "lab", "set_rules", json!({"rules": [open]})).await;
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(lab.get("firewalls", "lab").await["rules"], rules);
}

#[tokio::test]
async fn the_balancer_is_mended_and_resized_in_place() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    let before = lab.get("load_balancers", "lab").await;
    let mut target = json!({"type": "label_selector", "label_selector": before["targets"][0]["label_selector"]});
    lab.act("load_balancers", "lab", "remove_target", target.clone()).await;
    target["use_private_ip"] = json!(false);
    lab.act("load_balancers", "lab", "add_target", target).await;
    lab.act("load_balancers", "lab", "update_service", json!({"listen_port": 6443, "proxyprotocol": true})).await;

    let larger = format!("{ONE_NODE}\nhetzner: {{loadBalancerType: lb21}}");
    assert_eq!(lab.up(&larger).await.unwrap().lines(), ["Update load-balancer lab"]);
    let after = lab.get("load_balancers", "lab").await;
    assert_eq!((&after["id"], &after["services"]), (&before["id"], &before["services"]));
    assert_eq!(after["targets"][0]["use_private_ip"], true);
    assert_eq!(after["load_balancer_type"]["name"], "lb21");

    lab.act("load_balancers", "lab", "delete_service", json!({"listen_port": 6443})).await;
    lab.up(&larger).await.unwrap();
    assert_eq!(lab.get("load_balancers", "lab").await["services"], before["services"]);
}

#[tokio::test]
async fn a_deleted_balancer_returns_at_the_address_that_nodes_know() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    lab.delete("load_balancers", "lab").await;
    assert_eq!(lab.up(ONE_NODE).await.unwrap().lines(), ["Create load-balancer lab"]);
    assert_eq!(lab.survey().await.endpoints.unwrap().nodes.to_string(), "10.0.1.254");
}

#[tokio::test]
async fn a_balancer_that_is_still_being_deleted_is_made_anew() {
    let lab = Lab::with_cached_image().await;
    lab.up(ONE_NODE).await.unwrap();
    let doomed = lab.get("load_balancers", "lab").await["id"].clone();
    lab.cloud.set_options(Options { action_time: POLL * 200, ..Options::INSTANT });
    lab.delete("load_balancers", "lab").await;
    lab.cloud.set_options(Options::INSTANT);
    lab.up(ONE_NODE).await.unwrap();
    assert_ne!(lab.get("load_balancers", "lab").await["id"], doomed);
}

#[tokio::test]
async fn a_selector_that_is_still_being_taken_off_a_firewall_is_put_back() {
    let keys = format!("{ONE_NODE}\nhetzner: {{loadBalancer: false, floatingIp: true}}");
    let lab = Lab::with_cached_image().await;
    lab.up(&keys).await.unwrap();
    let selector = async || lab.get("firewalls", "lab-nodes").await["applied_to"][0]["label_selector"].clone();
    let before = selector().await;
    lab.cloud.set_options(Options { action_time: POLL * 200, ..Options::INSTANT });
    let removal = json!({"remove_from": [{"type": "label_selector", "label_selector": before}]});
    lab.act("firewalls", "lab-nodes", "remove_from_resources", removal).await;
    lab.cloud.set_options(Options::INSTANT);
    assert_eq!(lab.up(&keys).await.unwrap().lines(), ["Update firewall lab-nodes"]);
    assert_eq!(lab.plan(&keys).await.unwrap().lines(), [""; 0]);
    assert_eq!(selector().await, before);
}
