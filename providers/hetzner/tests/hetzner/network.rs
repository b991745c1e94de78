//! Rules, routes, locations and addresses of a cluster's own.

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_NODE, assert_says};

fn with(block: &str) -> String {
    format!("{ONE_NODE}\nhetzner: {{{block}}}")
}

async fn converge(lab: &Lab, keys: &str) -> Vec<String> {
    let lines = lab.up(keys).await.unwrap().lines();
    assert_eq!(lab.plan(keys).await.unwrap().lines(), [""; 0]);
    lines
}

#[tokio::test]
async fn extra_rules_come_and_go_and_each_api_has_its_own_list() {
    let mut lab = Lab::with_cached_image().await;
    lab.kubernetes_cidrs = Some(vec!["198.51.100.0/24".parse().unwrap()]);
    let rules = "firewallRules: [
        {protocol: tcp, port: 443, cidrs: [0.0.0.0/0, '::/0'], description: 'web: \"all\"'},
        {direction: out, protocol: udp, port: any, cidrs: ['2001:DB8::/32']}]";
    converge(&lab, &with(rules)).await;
    let made = lab.get("firewalls", "lab").await["rules"].take();
    let rule = |port: &str| made.as_array().unwrap().iter().find(|rule| rule["port"] == port).unwrap().clone();
    assert_eq!(rule("6443")["source_ips"], json!(["198.51.100.0/24"]));
    assert_eq!(rule("50000")["source_ips"], json!([lab.admin_cidrs[0]]));
    assert_eq!(rule("443")["description"], "web: \"all\"");
    assert_eq!(rule("1-65535")["destination_ips"], json!(["2001:db8::/32"]));
    assert_eq!(converge(&lab, ONE_NODE).await, ["Update firewall lab"]);
}

#[tokio::test]
async fn routes_follow_the_file_and_those_of_others_stay() {
    let lab = Lab::with_cached_image().await;
    let routes = |gateway| {
        format!(
            "routes: [{{destination: 0.0.0.0/0, gateway: {gateway}}}, {{destination: 192.168.0.0/24, gateway: 10.0.0.9}}]"
        )
    };
    converge(&lab, &with(&routes("10.0.1.2"))).await;
    assert_eq!(lab.private_addresses().await["lab-cp-1"], "10.0.1.3");
    let theirs = json!({"destination": "10.0.64.0/24", "gateway": "10.0.1.3"});
    lab.act("networks", "lab", "add_route", theirs.clone()).await;
    assert_eq!(converge(&lab, &with(&routes("10.0.0.8"))).await, ["Update route 0.0.0.0/0"]);
    assert_eq!(converge(&lab, ONE_NODE).await, ["Delete route 0.0.0.0/0", "Delete route 192.168.0.0/24"]);
    assert_eq!(lab.get("networks", "lab").await["routes"], json!([theirs]));
}

#[tokio::test]
async fn pools_take_their_locations_in_turn_and_a_moved_node_is_outdated() {
    let lab = Lab::with_cached_image().await;
    let keys = |workers: &str| {
        format!(
            "workers: {{general: {{count: 1}}}}
hetzner:
  routes: [{{destination: 0.0.0.0/0, gateway: 10.0.0.2}}]
  pools: {{cp: {{location: [fsn1, nbg1]}}, general: {{{workers}}}}}"
        )
    };
    converge(&lab, &keys("location: hel1, publicIpv4: false")).await;
    let mut places = Vec::new();
    for name in lab.names("server") {
        let server = lab.get("servers", &name).await;
        places.push((server["location"]["name"].clone(), server["public_net"]["ipv4"] != Value::Null));
    }
    assert_eq!(json!(places), json!([["fsn1", true], ["nbg1", true], ["fsn1", true], ["hel1", false]]));

    for (workers, words) in
        [("publicIpv4: false", "it is in hel1, not fsn1"), ("location: hel1", "it has no public IPv4")]
    {
        let outdated = lab.plan(&keys(workers)).await.unwrap().declared.outdated;
        assert!(matches!(&Vec::from_iter(outdated.values())[..], [only] if only.contains(words)), "{outdated:?}");
    }
    assert_says(&lab.refusal(&keys("location: ash")).await, &["test.yaml:7:", "a network stays in one zone"]);
}

#[tokio::test]
async fn control_planes_without_ipv4_need_a_caller_with_ipv6() {
    let mut lab = Lab::with_cached_image().await;
    let keys = with("publicIpv4: false, routes: [{destination: 0.0.0.0/0, gateway: 10.0.0.2}]");
    assert_says(&lab.refusal(&keys).await, &["no IPv6 address may reach"]);
    lab.admin_cidrs.push("2001:db8::/64".parse().unwrap());
    assert!(
        lab.plan(&keys).await.unwrap().declared.notes.iter().any(|note| note.contains("No member of the network has"))
    );
}

#[tokio::test]
async fn the_endpoint_of_a_running_cluster_cannot_change() {
    let lab = Lab::with_cached_image().await;
    let fronts = [
        "",
        "loadBalancer: false",
        "loadBalancer: false, floatingIp: true",
        "loadBalancer: false, aliasIp: true",
        "loadBalancer: false, aliasIp: 10.0.1.100",
    ];
    for first in fronts {
        converge(&lab, &with(first)).await;
        for second in fronts.into_iter().filter(|second| *second != first) {
            assert_says(&lab.refusal(&with(second)).await, &["the nodes' endpoint is the"]);
        }
        match first {
            "" => assert_says(&lab.refusal(&with("aliasIp: 10.0.1.2")).await, &["needs 10.0.1.2"]),
            "loadBalancer: false, floatingIp: true" => {
                lab.delete("floating_ips", "lab").await;
                assert_says(&lab.refusal(&with(first)).await, &["is gone"]);
            }
            _ => {}
        }
        lab.down(false).await.unwrap();
        assert_eq!(lab.cloud.inventory().len(), 1, "only the snapshot stays");
    }
}

#[tokio::test]
async fn nodes_that_call_a_public_endpoint_are_admitted_as_they_come_and_go() {
    let mut lab = Lab::with_cached_image().await;
    let keys = |workers| {
        format!(
            "controlPlane: {{count: 1}}\nworkers: {{web: {{count: {workers}}}}}\nhetzner: {{loadBalancer: false, floatingIp: true}}"
        )
    };
    let admitted =
        async |lab: &Lab| lab.get("firewalls", "lab-nodes").await["rules"][0]["source_ips"].as_array().unwrap().len();
    converge(&lab, &keys(2)).await;
    converge(&lab, &keys(1)).await;
    assert_eq!(admitted(&lab).await, 3);
    lab.remove("lab-web-2").await;
    converge(&lab, &keys(1)).await;
    assert_eq!(admitted(&lab).await, 2);
}
