//! Pitfall 28, and autoscaled pools. The tests make the calls that the cluster's controllers would.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::Plugin;
use talos_cloud_emulator_world::Effect;
use talos_cloud_engine::{Destroyed, Extras};
use talos_cloud_hetzner::Hetzner;

use crate::lab::{Lab, ONE_NODE, Planned, assert_says, fault, spec};

const AUTOSCALED: &str = "controlPlane: {count: 1}
workers:
  batch: {autoscale: {min: 0, max: 5}, type: cax11, labels: {tier: batch}, taints: ['dedicated=batch:NoSchedule']}";
const NO_EXTRAS: Extras = Extras { cached: false, data: false };

/// What the autoscaler is given.
struct Autoscaler {
    values: Value,
    variables: Value,
    config: Value,
}

impl Autoscaler {
    async fn of_new_cluster(lab: &Lab, keys: &str) -> Self {
        let planned = lab.plan(keys).await.unwrap();
        let (known, addon) = (planned.apply().await.unwrap(), planned.declared.addons.last().unwrap());
        let secret = |name: &Value| {
            let (_, data) = addon.late_secrets.iter().find(|(each, _)| name == each).unwrap();
            let data = known.peek(data).unwrap().unwrap();
            data.iter().map(|(key, value)| (key.clone(), json!(value.expose()))).collect::<Value>()
        };
        let (values, volume) = (addon.values.clone(), &addon.values["extraVolumeSecrets"]["config"]);
        let file = text(&values["extraEnv"]["HCLOUD_CLUSTER_CONFIG_FILE"]);
        let file = file.strip_prefix(&format!("{}/", text(&volume["mountPath"]))).unwrap();
        let config = serde_json::from_str(text(&secret(&volume["name"])[file])).unwrap();
        Self { variables: secret(&values["envFromSecret"]), config, values }
    }

    /// Release 1.35 ignores `serverLabels`.
    async fn scale_up(&self, lab: &Lab, suffix: &str, knows_server_labels: bool) -> String {
        let (group, id) = (&self.values["autoscalingGroups"][0], |name| text(&self.variables[name]).parse::<i64>());
        let config = &self.config["nodeConfigs"][text(&group["name"])];
        let name = format!("{}-{suffix:0>16}", text(&group["name"]));
        let mut labels = if knows_server_labels { config["serverLabels"].clone() } else { json!({}) };
        labels["hcloud/node-group"] = group["name"].clone();
        let server = json!({
            "name": name, "server_type": group["instanceType"], "location": group["region"], "labels": labels,
            "image": config["imagesForArch"]["arm64"], "user_data": config["cloudInit"], "start_after_create": false,
            "ssh_keys": [self.variables["HCLOUD_SSH_KEY"]], "firewalls": [{"firewall": id("HCLOUD_FIREWALL").unwrap()}],
        });
        lab.call(Method::POST, "servers", server).await;
        let link = json!({"network": id("HCLOUD_NETWORK").unwrap(), "ip_range": self.config["defaultSubnetIPRange"]});
        lab.act("servers", &name, "attach_to_network", link).await;
        lab.act("servers", &name, "poweron", Value::Null).await;
        name
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The cloud controller makes it, attaches it and adds the targets, and may be stopped between those.
async fn add_balancer(lab: &Lab, name: &str, network: Option<&str>, targets: &[&str]) {
    let labels = json!({"hcloud-ccm/service-uid": format!("uid-of-{name}")});
    let balancer = json!({"name": name, "load_balancer_type": "lb11", "location": "fsn1", "labels": labels});
    lab.call(Method::POST, "load_balancers", balancer).await;
    if let Some(network) = network {
        join(lab, name, network, targets).await;
    }
}

async fn join(lab: &Lab, balancer: &str, network: &str, targets: &[&str]) {
    let network = json!({"network": lab.get("networks", network).await["id"]});
    lab.act("load_balancers", balancer, "attach_to_network", network).await;
    for server in targets {
        let server = json!({"id": lab.get("servers", server).await["id"]});
        let target = json!({"type": "server", "server": server, "use_private_ip": true});
        lab.act("load_balancers", balancer, "add_target", target).await;
    }
}

async fn add_volume(lab: &Lab, name: &str, server: &str) {
    let labels = json!({
        "talos-cloud/cluster": "lab", "talos-cloud/cluster-id": "id-of-lab", "pvc-namespace": "shop", "pvc-name": name,
    });
    let server = lab.get("servers", server).await["id"].clone();
    lab.call(Method::POST, "volumes", json!({"name": name, "size": 10, "server": server, "labels": labels})).await;
}

async fn down(lab: &Lab, keys: &str, extras: Extras) -> Destroyed {
    let (_, engine) = lab.connect(keys).await.unwrap();
    engine.destroy(&engine.observe().await.unwrap().ours, extras).await.unwrap()
}

fn kept(destroyed: &Destroyed) -> Vec<String> {
    let others = destroyed.kept.iter().filter(|kept| kept.kind != "image");
    others.map(|kept| format!("{}: {}", kept.name, kept.reason)).collect()
}

fn autoscaler_values(planned: &Planned) -> Option<&Value> {
    planned.declared.addons.iter().find(|addon| addon.release == "cluster-autoscaler").map(|addon| &addon.values)
}

#[tokio::test]
async fn down_deletes_what_controllers_made_even_at_the_last_moment_and_prices_what_stays() {
    let lab = Lab::start().await;
    let autoscaler = Autoscaler::of_new_cluster(&lab, AUTOSCALED).await;
    let worker = autoscaler.scale_up(&lab, "1", true).await;
    add_balancer(&lab, "web", Some("lab"), &[&worker]).await;
    add_balancer(&lab, "half-made", None, &[]).await;
    lab.add_stranger("rescue").await;
    add_volume(&lab, "data", &worker).await;
    add_volume(&lab, "lent", "rescue").await;

    lab.world.arm(fault(Effect::HoldBefore, "DELETE", "servers"));
    let last_gasp = async {
        lab.world.held().await;
        autoscaler.scale_up(&lab, "2", false).await;
        add_balancer(&lab, "late", Some("lab"), &["lab-cp-1"]).await;
        lab.world.clear_faults();
    };
    let (destroyed, ()) = tokio::join!(down(&lab, AUTOSCALED, NO_EXTRAS), last_gasp);
    assert_eq!([lab.names("server"), lab.names("load_balancer")], [["rescue"], ["half-made"]]);
    assert_eq!([lab.names("network"), lab.names("firewall"), lab.names("ssh_key")].concat(), [""; 0]);
    let prices = destroyed.kept.iter().map(|it| (it.kind, it.deleted_with, it.monthly_cost > Some(0.0)));
    let (volume, image) = (("volume", Some("volumes"), true), ("image", Some("images"), true));
    let expected = [("service-load-balancer", None, true), volume, ("volume", None, true), image, image];
    assert_eq!(Vec::from_iter(prices), expected);
    let data = &destroyed.kept[1];
    assert_eq!(format!("{}, {:.3?}", data.detail, data.monthly_cost), "10 GB of shop/data, Some(0.572)");

    let again = down(&lab, AUTOSCALED, Extras { data: true, cached: false }).await;
    assert!(kept(&again)[1].starts_with("lent: it is attached to the server `rescue`"), "{again:?}");
    assert_eq!(lab.names("volume"), ["lent"]);
}

#[tokio::test]
async fn in_a_shared_network_only_what_is_proven_goes_and_a_kill_loses_no_proof() {
    let mut lab = Lab::start().await;
    let subnet = |range| json!({"type": "cloud", "network_zone": "eu-central", "ip_range": range});
    let subnets = ["10.0.1.0/24", "10.0.2.0/24"].map(subnet);
    lab.call(Method::POST, "networks", json!({"name": "main", "ip_range": "10.0.0.0/16", "subnets": subnets})).await;
    add_balancer(&lab, "imported", None, &[]).await;
    // Hetzner's times are whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let keys = |subnet| {
        format!(
            "{AUTOSCALED}\nhetzner: {{network: main, nodeSubnet: {subnet}, loadBalancer: false}}\n\
                                 endpoint: {{privateHost: api.example.com}}"
        )
    };
    lab.name = "other";
    let theirs = Autoscaler::of_new_cluster(&lab, &keys("10.0.2.0/24")).await.scale_up(&lab, "1", false).await;
    lab.name = "lab";
    let keys = keys("10.0.1.0/24");
    let ours = Autoscaler::of_new_cluster(&lab, &keys).await.scale_up(&lab, "1", false).await;
    join(&lab, "imported", "main", &[&ours]).await;
    let ours = ours.as_str();
    for (name, targets) in [("web", vec![ours]), ("theirs", vec![&theirs]), ("both", vec![ours, &theirs])] {
        add_balancer(&lab, name, Some("main"), &targets).await;
    }
    add_balancer(&lab, "guarded", Some("main"), &[ours]).await;
    lab.act("load_balancers", "guarded", "change_protection", json!({"delete": true})).await;
    add_balancer(&lab, "terraformed", Some("main"), &[ours]).await;
    let mut adopted = lab.get("load_balancers", "terraformed").await;
    adopted["labels"]["managed-by"] = json!("terraform");
    lab.call(Method::PUT, &format!("load_balancers/{}", adopted["id"]), json!({"labels": adopted["labels"]})).await;
    let (_, engine) = lab.connect(&keys).await.unwrap();
    let observed = engine.with_unwatched(engine.observe().await.unwrap().ours).await.unwrap();
    let planned = engine.plan_destroy(&observed, NO_EXTRAS).into_iter().filter(|it| it.kind.starts_with("service"));
    assert_eq!(Vec::from_iter(planned.map(|change| change.name)), ["web"]);

    lab.world.arm(fault(Effect::HoldBefore, "DELETE", "load_balancers"));
    tokio::select! {
        _ = lab.world.held() => lab.world.clear_faults(),
        _ = down(&lab, &keys, NO_EXTRAS) => panic!("the run was never held"),
    }
    let destroyed = down(&lab, &keys, NO_EXTRAS).await;
    assert!(destroyed.deleted.iter().any(|change| change.name == "web"));
    assert_eq!(lab.names("load_balancer"), ["both", "guarded", "imported", "terraformed", "theirs"]);
    assert_eq!(lab.names("server"), [&theirs, "other-cp-1"]);
    let listed = destroyed.kept.iter().filter(|kept| kept.kind != "image").map(|kept| &kept.name);
    assert_eq!(Vec::from_iter(listed), ["guarded", "imported", "terraformed"]);
}

#[tokio::test]
async fn what_stays_is_listed_also_when_it_also_serves_strangers_and_holds_the_network() {
    let lab = Lab::with_cached_image().await;
    lab.up(ONE_NODE).await.unwrap();
    add_volume(&lab, "data", "lab-cp-1").await;
    lab.add_stranger("theirs").await;
    lab.act("servers", "theirs", "attach_to_network", json!({"network": lab.get("networks", "lab").await["id"]})).await;
    add_balancer(&lab, "both", Some("lab"), &["lab-cp-1", "theirs"]).await;
    let error = lab.down(false).await.unwrap_err();
    assert_says(
        &error,
        &["it is kept", "volume data (0.57 EUR a month)", "service-load-balancer both (", "nothing proves"],
    );
}

#[tokio::test]
async fn a_dead_cluster_cannot_delete_the_volumes_that_its_successor_has_taken_over() {
    let mut lab = Lab::with_cached_image().await;
    lab.up(ONE_NODE).await.unwrap();
    add_volume(&lab, "data", "lab-cp-1").await;
    lab.down(false).await.unwrap();
    lab.id = Some("second");
    lab.up(ONE_NODE).await.unwrap();
    lab.id = None;
    assert_eq!(down(&lab, ONE_NODE, Extras { data: true, cached: false }).await.deleted, []);
    assert_eq!(lab.names("volume"), ["data"]);
}

#[tokio::test]
async fn up_leaves_autoscaled_servers_alone_and_stops_the_autoscaler_with_its_last_pool() {
    let lab = Lab::start().await;
    assert_eq!(autoscaler_values(&lab.plan(ONE_NODE).await.unwrap()), None);
    let autoscaler = Autoscaler::of_new_cluster(&lab, AUTOSCALED).await;
    let template = &autoscaler.config["nodeConfigs"][text(&autoscaler.values["autoscalingGroups"][0]["name"])];
    assert_eq!(template["labels"], json!({"tier": "batch", "kubernetes.io/os": "linux"}));
    assert_eq!(template["taints"], json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]));
    assert_eq!(autoscaler.variables["HCLOUD_TOKEN"], lab.cloud.token());
    let values = autoscaler.values.to_string();
    assert!(!values.contains(lab.cloud.token()) && !values.contains(text(&template["cloudInit"])), "{values}");

    let first = autoscaler.scale_up(&lab, "1", true).await;
    assert_eq!(lab.plan(AUTOSCALED).await.unwrap().lines(), [""; 0]);
    // Hetzner gives this one an address after the plan has chosen the new node's.
    let grown = lab.plan(&format!("{AUTOSCALED}\n  web: {{count: 1}}")).await.unwrap();
    let second = autoscaler.scale_up(&lab, "2", false).await;
    grown.apply().await.unwrap();
    let survey = lab.survey().await;
    assert_eq!(Vec::from_iter(survey.machines.keys().map(ToString::to_string)), ["lab-cp-1", "lab-web-1"]);
    assert_eq!(Vec::from_iter(survey.autoscaled.keys().map(ToString::to_string)), [first.clone(), second]);
    assert!(survey.autoscaled.values().all(|machine| machine.private.is_some()));
    assert_says(&lab.refusal("controlPlane: {count: 1}\nworkers: {web: {count: 97}}").await, &["has 5 members"]);

    let without = lab.up(ONE_NODE).await.unwrap();
    assert_eq!(autoscaler_values(&without).unwrap().get("autoscalingGroups"), None);
    assert!(without.declared.notes.iter().any(|note| note.contains(&first) && note.contains("billed")));
    assert_eq!(lab.survey().await.autoscaled.len(), 2);
}

#[test]
fn what_the_autoscaler_cannot_do_is_refused_offline() {
    let two = "workers: {a: {autoscale: {min: 0, max: 1}}, b: {autoscale: {min: 0, max: 1}}}";
    for (keys, words) in [
        ("kubernetes: {version: 1.34.1}", "needs Kubernetes 1.35 or later"),
        ("hetzner: {network: main, pools: {b: {publicIpv4: false}}}", "`a` and `b` differ in `publicIpv4`"),
    ] {
        assert_says(&Hetzner.layout(&spec("lab", &format!("{two}\n{keys}"))).unwrap_err(), &["test.yaml:4", words]);
    }
}
