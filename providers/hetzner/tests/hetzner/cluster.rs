use std::net::{IpAddr, SocketAddr};

use serde_json::json;
use talos_cloud_core::{Chart, Plugin};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_emulator_world::{Arch, DEFAULT_OPERATOR, Running};
use talos_cloud_hetzner::Hetzner;

use crate::lab::{Lab, ONE_NODE, POLL, SIX_NODES, assert_says, spec};

#[tokio::test]
async fn a_cluster_comes_up_stays_unchanged_and_goes_without_a_trace() {
    let lab = Lab::start().await;
    lab.cloud.set_options(Options {
        action_time: POLL * 3,
        selector_lag: POLL * 20,
        rescue_delay: POLL * 10,
        ..Options::INSTANT
    });
    let planned = lab.plan(SIX_NODES).await.unwrap();
    let values = planned.apply().await.unwrap();

    let survey = lab.survey().await;
    assert_eq!(survey.machines.len(), 6);
    for (name, machine) in &survey.machines {
        assert_eq!(values.peek(&planned.declared.machines[name]).unwrap().as_ref(), Some(machine));
        assert!(
            matches!(machine.public[..], [IpAddr::V4(_), IpAddr::V6(host)] if host.segments()[4..] == [0, 0, 0, 1])
        );
    }
    let endpoints = values.peek(&planned.declared.endpoints).unwrap().unwrap();
    assert_eq!(
        Some(endpoints.nodes.clone()),
        Hetzner.layout(&spec("lab", SIX_NODES)).unwrap().endpoints.map(|endpoints| endpoints.nodes)
    );
    assert_eq!(endpoints.public.len(), 2);
    assert_eq!(survey.endpoints, Some(endpoints));
    for machine in lab.world.machines() {
        assert!(matches!(machine.running, Running::Talos { .. }), "{}", machine.name);
        assert_eq!((machine.boots, machine.links.len()), (1, 2));
        assert_eq!(machine.user_data.as_deref(), machine.name.contains("general").then_some("endpoint: 10.0.1.254"));
    }

    let writes = lab.writes();
    assert_eq!(lab.up(SIX_NODES).await.unwrap().lines(), [""; 0]);
    assert_eq!(lab.writes(), writes);

    lab.down(true).await.unwrap();
    assert_eq!(lab.cloud.inventory(), []);
}

#[tokio::test]
async fn labels_keep_their_stored_form() {
    let mut lab = Lab::start().await;
    lab.name = "eu.prod";
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(
        lab.get("servers", "eu-prod-cp-1").await["labels"],
        json!({
            "talos-cloud/cluster": "eu.prod",
            "talos-cloud/cluster-id": "id-of-eu-prod",
            "talos-cloud/role": "controlplane",
            "talos-cloud/pool": "cp",
            "talos-cloud/endpoint": "load-balancer",
            "talos-cloud/firewall": lab.get("firewalls", "eu-prod").await["id"].to_string(),
        })
    );
    assert_eq!(
        lab.get("servers", "eu-prod-cp-1").await["image"]["labels"],
        json!({
            "talos-cloud/role": "image",
            "talos-cloud/version": "v1.14.0",
            "talos-cloud/schematic": lab.image.schematic[..32],
            "talos-cloud/architecture": "amd64",
        })
    );
}

#[tokio::test]
async fn the_balancer_checks_only_control_planes_by_tcp_at_private_addresses() {
    let lab = Lab::start().await;
    lab.up(SIX_NODES).await.unwrap();
    let balancer = lab.get("load_balancers", "lab").await;
    assert_eq!(balancer["services"][0]["health_check"]["protocol"], "tcp");
    assert_eq!(balancer["targets"][0]["use_private_ip"], true);
    let targets = balancer["targets"][0]["targets"].as_array().unwrap().iter();
    let mut targets: Vec<_> = targets.map(|target| target["server"]["id"].to_string()).collect();
    let machines = lab.survey().await.machines.into_iter().filter(|(name, _)| name.as_str().contains("-cp-"));
    let mut control_planes: Vec<_> = machines.map(|(_, machine)| machine.id).collect();
    targets.sort();
    control_planes.sort();
    assert_eq!(targets, control_planes);
}

#[tokio::test]
async fn a_changed_admin_address_moves_the_firewall_and_nothing_else() {
    let mut lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    let node = lab.survey().await.machines.into_values().next().unwrap().public[0];
    let elsewhere: IpAddr = "192.0.2.77".parse().unwrap();
    assert_eq!(admitted_ports(&lab, DEFAULT_OPERATOR, node), [6443, 50000]);
    assert_eq!(admitted_ports(&lab, elsewhere, node), [0; 0]);

    lab.admin_cidrs = vec![elsewhere.into(), "2001:DB8:0::/48".parse().unwrap(), elsewhere.into()];
    assert_eq!(lab.up(ONE_NODE).await.unwrap().lines(), ["Update firewall lab"]);
    assert_eq!(admitted_ports(&lab, DEFAULT_OPERATOR, node), [0; 0]);
    assert_eq!(admitted_ports(&lab, elsewhere, node), [6443, 50000]);
    assert_eq!(lab.plan(ONE_NODE).await.unwrap().lines(), [""; 0]);
}

fn admitted_ports(lab: &Lab, caller: IpAddr, node: IpAddr) -> Vec<u16> {
    use talos_cloud_emulator_world::{Protocol, Source, Verdict};
    let verdict = |port| lab.world.route(Source::Operator(caller), SocketAddr::new(node, port), Protocol::Tcp);
    [22, 2379, 6443, 10250, 50000, 50001]
        .into_iter()
        .filter(|&port| !matches!(verdict(port), Verdict::Dropped))
        .collect()
}

#[tokio::test]
async fn pools_of_both_architectures_boot_their_own_images() {
    let lab = Lab::start().await;
    lab.up("controlPlane: {count: 1}\nworkers: {arm: {count: 1, type: cax21}}").await.unwrap();
    let mut machines: Vec<_> =
        lab.world.machines().into_iter().map(|machine| (machine.name, machine.arch, machine.running)).collect();
    machines.sort_by(|a, b| a.0.cmp(&b.0));
    assert!(
        matches!(&machines[..], [(_, Arch::Arm64, Running::Talos { .. }), (_, Arch::Amd64, Running::Talos { .. })]),
        "{machines:?}"
    );
    assert_eq!(lab.names("image").len(), 2);
}

#[tokio::test]
async fn a_growing_pool_gains_placement_groups_and_no_node_moves() {
    let lab = Lab::start().await;
    lab.up("workers: {web: {count: 9}}").await.unwrap();
    let before = lab.private_addresses().await;

    let grown = "workers: {api: {count: 2}, web: {count: 52}}";
    let lines = lab.up(grown).await.unwrap().lines();
    assert!(lines.iter().all(|line| line.starts_with("Create")), "{lines:?}");
    let after = lab.private_addresses().await;
    assert_eq!(after.len(), 57);
    assert!(before.iter().all(|(name, address)| after[name] == *address));
    for (group, servers) in [("lab-cp-1", 3), ("lab-api-1", 2), ("lab-web-1", 10), ("lab-web-5", 10), ("lab-web-6", 2)]
    {
        assert_eq!(lab.get("placement_groups", group).await["servers"].as_array().unwrap().len(), servers);
    }
    assert_eq!(lab.plan(grown).await.unwrap().lines(), [""; 0]);
    assert_eq!(
        lab.plan("workers: {web: {count: 9}}").await.unwrap().lines(),
        [""; 0],
        "surplus servers keep their groups"
    );
    lab.down(true).await.unwrap();
    assert_eq!(lab.cloud.inventory(), []);
}

#[tokio::test]
async fn what_cannot_change_in_place_is_refused_at_its_key() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    for (keys, words) in [
        (format!("hetzner: {{location: hel1}}\n{ONE_NODE}"), ["test.yaml:4:21", "fsn1, not hel1"]),
        (
            format!("hetzner: {{networkRange: 10.1.0.0/16}}\n{ONE_NODE}"),
            ["test.yaml:4:11", "10.0.0.0/16, not 10.1.0.0/16"],
        ),
        (
            format!("hetzner: {{nodeSubnet: 10.0.2.0/24}}\n{ONE_NODE}"),
            ["test.yaml:4:11", "10.0.1.0/24, not 10.0.2.0/24"],
        ),
    ] {
        assert_says(&lab.refusal(&keys).await, &words);
    }
}

#[tokio::test]
async fn an_outdated_server_is_rebuilt_at_its_own_address_which_no_other_takes() {
    let mut lab = Lab::start().await;
    let keys =
        |count, types| format!("controlPlane: {{count: 1}}\nworkers: {{web: {{count: {count}, type: {types}}}}}");
    lab.up(&keys(1, "cpx22")).await.unwrap();
    let before = lab.private_addresses().await;
    assert!(lab.plan(&keys(1, "[cax21, cpx22]")).await.unwrap().declared.outdated.is_empty());
    assert_says(&lab.refusal(&keys(1, "cax-21")).await, &["did you mean `cax21`"]);
    let planned = lab.plan(&keys(1, "cax21")).await.unwrap();
    assert_eq!(planned.lines(), [""; 0]);
    assert_eq!(Vec::from_iter(planned.declared.outdated.values()), ["its type is cpx22, not cax21"]);

    lab.remove("lab-web-1").await;
    let other_pool = "controlPlane: {count: 1}\nworkers: {api: {count: 1}, web: {count: 1, type: cax21}}";
    assert!(lab.up(other_pool).await.unwrap().declared.outdated.is_empty());
    assert_eq!(lab.private_addresses().await["lab-web-1"], before["lab-web-1"]);

    assert_eq!(lab.plan(&keys(1, "cax21")).await.unwrap().lines(), [""; 0]);
    lab.remove("lab-api-1").await;
    assert_eq!(lab.up(&keys(1, "cax21")).await.unwrap().lines(), ["Delete placement-group lab-api-1"]);
}

#[tokio::test]
async fn the_plan_prices_the_cluster_and_warns_of_the_open_balancer() {
    let lab = Lab::with_cached_image().await;
    let declared = lab.plan("workers: {big: {count: 2, type: cpx32}}").await.unwrap().declared;
    let cost = declared.cost.unwrap();
    let items: Vec<_> = cost.items.iter().map(|item| (item.description.as_str(), item.count)).collect();
    let snapshot = format!("snapshot talos-v1.14.0-amd64-{}", &lab.image.schematic[..12]);
    assert_eq!(
        items,
        [("server cpx22", 3), ("server cpx32", 2), ("IPv4 address", 5), ("load balancer lb11", 1), (&snapshot, 1)]
    );
    let prices = lab.get("server_types", "cpx22").await["prices"].clone();
    let in_fsn1 = prices.as_array().unwrap().iter().find(|price| price["location"] == "fsn1").unwrap();
    assert_eq!(cost.items[0].monthly_each, in_fsn1["price_monthly"]["net"].as_str().unwrap().parse::<f64>().unwrap());
    assert!(
        matches!(&declared.notes[..], [note] if note.contains("do not cover load balancers")),
        "{:?}",
        declared.notes
    );
}

#[tokio::test]
async fn the_cloud_controller_gets_the_network_and_keeps_the_token_out_of_its_values() {
    let lab = Lab::start().await;
    let keys = "hetzner: {location: hel1}\ncontrolPlane: {taints: ['own=cp:NoSchedule']}\n\
                network: {podSubnets: [10.200.0.0/16, 'fd00:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:2::/112']}";
    let addon = lab.plan(keys).await.unwrap().declared.addons.remove(0);
    assert!(matches!(&addon.chart, Chart::Published { version, .. } if version == "1.35.0"));
    assert_eq!(
        addon.values,
        json!({
            "networking": {"enabled": true, "clusterCIDR": "10.200.0.0/16"},
            "env": {
                "HCLOUD_NETWORK_ROUTES_ENABLED": {"value": "false"},
                "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": {"value": "true"},
                "HCLOUD_LOAD_BALANCERS_LOCATION": {"value": "hel1"},
                "HCLOUD_INSTANCES_ADDRESS_FAMILY": {"value": "dualstack"},
            },
            "additionalTolerations": [{"key": "own", "operator": "Exists", "effect": "NoSchedule"}],
        })
    );
    let secret = &addon.secrets[0];
    assert_eq!((&*addon.namespace, &*secret.name), ("kube-system", "hcloud"));
    assert_eq!((secret.data["token"].expose(), secret.data["network"].expose()), (lab.cloud.token(), "lab"));
}
