//! What a file builds.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::NodeName;
use talos_cloud_core::spec::Host;

use crate::lab::{Lab, ONE_NODE, TWO_NODES, assert_says, text};

#[tokio::test]
async fn a_node_is_launched_as_talos_needs_it() {
    let lab = Lab::start().await;
    lab.converge(&format!("{TWO_NODES}\noci: {{freeformTags: {{team: web}}, pools: {{general: {{ocpus: 3}}}}}}")).await;
    let created = lab.created();
    let (control_plane, worker) = (&created["instances"]["lab-cp-1"], &created["instances"]["lab-general-1"]);
    for (pointer, expected) in [
        ("/shape", json!("VM.Standard.E5.Flex")),
        ("/shapeConfig", json!({"ocpus": 3.0, "memoryInGBs": 12.0})),
        ("/sourceDetails/bootVolumeSizeInGBs", json!(50)),
        ("/launchOptions/firmware", json!("UEFI_64")),
        ("/launchOptions/networkType", json!("PARAVIRTUALIZED")),
        ("/agentConfig/areAllPluginsDisabled", json!(true)),
        ("/instanceOptions/areLegacyImdsEndpointsDisabled", json!(true)),
        ("/availabilityConfig", json!({"isLiveMigrationPreferred": true, "recoveryAction": "RESTORE_INSTANCE"})),
        ("/createVnicDetails/assignPublicIp", json!(true)),
        ("/createVnicDetails/assignIpv6Ip", json!(true)),
        ("/freeformTags/team", json!("web")),
        ("/freeformTags/talos-cloud-role", json!("worker")),
        ("/definedTags/TalosCloud/Role", json!("worker")),
        ("/metadata/user_data", json!(BASE64_STANDARD.encode("endpoint: 172.16.0.10"))),
    ] {
        assert_eq!(worker.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert_eq!(control_plane["metadata"].get("user_data"), None);
    assert_eq!(created.get("natGateways"), None);
    assert_eq!(lab.up(TWO_NODES).await.unwrap().0.notes, [""; 0]);

    lab.down("", true).await.unwrap();
    assert_eq!(lab.kinds(), [""; 0]);
}

#[tokio::test]
async fn control_planes_spread_over_domains_and_then_fault_domains() {
    let one = [
        (1, 1, "1.11"),
        (1, 2, "1.12"),
        (1, 3, "1.13"),
        (1, 1, "1.14"),
        (1, 2, "1.15"),
        (1, 1, "1.17"),
        (1, 1, "1.20"),
    ];
    let three = [
        (1, 1, "1.11"),
        (2, 1, "2.11"),
        (3, 1, "3.11"),
        (1, 2, "1.12"),
        (2, 2, "2.12"),
        (1, 3, "1.13"),
        (1, 1, "1.14"),
    ];
    for (region, table) in [("eu-zurich-1", one), ("eu-frankfurt-1", three)] {
        let lab = Lab::start().await;
        lab.converge(&format!("controlPlane: {{count: 10}}\nworkers: {{}}\noci: {{region: {region}}}")).await;
        let created = lab.created();
        for (index, (domain, fault_domain, host)) in [0, 1, 2, 3, 4, 6, 9].into_iter().zip(table) {
            let node = &created["instances"][format!("lab-cp-{}", index + 1)];
            assert!(text(&node["availabilityDomain"]).ends_with(&format!("AD-{domain}")), "{node}");
            assert_eq!(node["faultDomain"], format!("FAULT-DOMAIN-{fault_domain}"));
            assert_eq!(node["createVnicDetails"]["privateIp"], format!("172.16.{host}"));
        }
    }
}

#[tokio::test]
async fn a_private_pool_in_one_domain_goes_out_through_nat() {
    let lab = Lab::start().await;
    let keys = "controlPlane: {count: 1}\nworkers: {db: {count: 2}}\noci: {pools: {db: {private: true, domains: [2]}}}";
    lab.converge(keys).await;
    let (created, run) = (lab.created(), lab.observe(keys).await.unwrap());
    assert_eq!(created["subnets"]["lab-private-2"]["prohibitPublicIpOnVnic"], true);
    let route = &lab.get("routeTables", "lab-private").await["routeRules"][0];
    assert_eq!(route["networkEntityId"], lab.get("natGateways", "lab").await["id"]);
    let workers = run.provider.survey(&run.observed).machines.into_values().skip(1);
    let addresses: Vec<_> =
        workers.map(|machine| (machine.private.unwrap().to_string(), machine.public.len())).collect();
    assert_eq!(addresses, [("172.16.9.32".to_owned(), 0), ("172.16.9.33".to_owned(), 0)]);
}

#[tokio::test]
async fn the_balancer_forwards_both_ports_and_every_address_is_certified() {
    let lab = Lab::start().await;
    let (declared, values) = lab.converge("workers: {}").await;
    let balancer = lab.get("networkLoadBalancers", "lab").await;
    for set in ["kubernetes", "talos"].map(|name| &balancer["backendSets"][name]) {
        assert_eq!((&set["isPreserveSource"], &set["healthChecker"]["protocol"]), (&json!(false), &json!("TCP")));
        assert_eq!(set["backends"].as_array().unwrap().len(), 3);
    }

    let (run, endpoints) = (lab.observe("workers: {}").await.unwrap(), values.wait(&declared.endpoints).await.unwrap());
    let survey = run.provider.survey(&run.observed);
    assert_eq!(survey.endpoints.as_ref(), Some(&endpoints));
    for (name, handle) in &declared.machines {
        let machine = values.wait(handle).await.unwrap();
        assert_eq!(machine, survey.machines[name]);
        assert_eq!(machine.provider_id, Some(format!("oci://{}", machine.id)));
        let (ipv4, ipv6, shared) = (machine.public[0], machine.public[1], endpoints.public[0].to_string());
        assert_eq!(machine.patches[0]["machine"]["certSANs"], json!([ipv4, ipv6, shared, "172.16.0.10"]));
    }
}

#[tokio::test]
async fn without_a_balancer_nodes_use_the_first_control_plane() {
    let (lab, keys) = (Lab::start().await, format!("{TWO_NODES}\noci: {{loadBalancer: false}}"));
    let (declared, values) = lab.converge(&keys).await;
    let endpoints = values.wait(&declared.endpoints).await.unwrap();
    let first = values.wait(declared.machines.values().next().unwrap()).await.unwrap();
    assert_eq!(endpoints.nodes.to_string(), "172.16.1.11");
    assert_eq!(endpoints.public, first.public.into_iter().map(Host::Address).collect::<Vec<_>>());
    assert_eq!(lab.created().get("networkLoadBalancers"), None);

    lab.act(Method::DELETE, ("instances", "lab-cp-1"), "", Value::Null).await;
    lab.converge(&keys).await;
    assert_eq!(lab.created()["instances"]["lab-cp-1"]["createVnicDetails"]["privateIp"], "172.16.1.11");
    assert_says(&lab.refusal(TWO_NODES).await, &["`loadBalancer` has changed"]);
    let moved = format!("{TWO_NODES}\noci: {{loadBalancer: false, pools: {{cp: {{domains: [2]}}}}}}");
    assert_says(&lab.refusal(&moved).await, &["lab-cp-1 cannot leave its domain"]);
}

#[tokio::test]
async fn the_controllers_learn_the_network_and_get_no_key() {
    let lab = Lab::start().await;
    let (declared, values) = lab.converge(ONE_NODE).await;
    let releases: Vec<_> = declared.addons.iter().map(|addon| addon.release.as_str()).collect();
    assert_eq!(releases, ["oci-cloud-controller-manager", "oci-csi"]);
    let secret = values.wait(&declared.addons[0].late_secrets[0].1).await.unwrap();
    let config: Value = serde_json::from_str(secret["cloud-provider.yaml"].expose()).unwrap();
    assert_eq!((&config["useInstancePrincipals"], config.get("auth")), (&json!(true), None));
    assert_eq!(config["vcn"], lab.get("vcns", "lab").await["id"]);
    assert_eq!(config["loadBalancer"]["subnet1"], lab.get("subnets", "lab-services").await["id"]);
}

#[tokio::test]
async fn what_a_new_instance_mends_is_outdated_and_the_rest_is_refused() {
    let lab = Lab::start().await;
    lab.converge(TWO_NODES).await;
    for (keys, words) in [
        ("cp: {ocpus: 4}", "it has 2 OCPUs, not 4"),
        ("cp: {bootVolumeGb: 80}", "has 50 GB, not 80"),
        ("general: {private: true}", "it is public, not private"),
        ("general: {domains: [2]}", "which `domains` does not list"),
    ] {
        let outdated = lab.up(&format!("{TWO_NODES}\noci: {{pools: {{{keys}}}}}")).await.unwrap().0.outdated;
        assert!(outdated.len() == 1 && outdated.values().all(|how| how.ends_with(words)), "{outdated:?}");
    }
    for (keys, words) in [("networkRange: 10.0.0.0/16", "is 172.16.0.0/16"), ("pools: {cp: {ocpus: 900}}", "not 900")] {
        assert_says(&lab.refusal(&format!("{TWO_NODES}\noci: {{{keys}}}")).await, &["test.yaml:6:", words]);
    }
}

#[tokio::test]
async fn leaving_nodes_keep_what_they_need_and_a_rebuilt_one_gets_its_address_again() {
    let mut lab = Lab::start().await;
    lab.converge(ONE_NODE).await;
    let kinds = lab.kinds();
    lab.converge("controlPlane: {count: 2}\nworkers: {db: {count: 1}}\noci: {pools: {db: {private: true}}}").await;
    assert_eq!(lab.plan(ONE_NODE).await, [""; 0]);

    lab.remove("lab-db-1").await;
    lab.remove("lab-cp-2").await;
    let sets = lab.get("networkLoadBalancers", "lab").await["backendSets"].to_string();
    assert!(sets.contains("lab-cp-1") && !sets.contains("lab-cp-2"), "{sets}");
    lab.converge(ONE_NODE).await;
    assert_eq!(lab.kinds(), kinds);

    // By its number it would go to the second domain, and the first worker would take the lowest address.
    lab.addresses.insert(NodeName::new("lab-web-2").unwrap(), "172.16.1.32".parse().unwrap());
    lab.converge("controlPlane: {count: 1}\nworkers: {web: {count: 2}}").await;
    let launched = &lab.created()["instances"];
    let address = |node: &str| text(&launched[node]["createVnicDetails"]["privateIp"]);
    assert_eq!(["lab-web-1", "lab-web-2"].map(address), ["172.16.1.33", "172.16.1.32"]);
}
