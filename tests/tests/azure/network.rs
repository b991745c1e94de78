//! Who can reach whom, within a region and between two.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::azure::Options;
use talos_cloud_sandbox::world::{DEFAULT_OPERATOR, Protocol, Source, Verdict};
use talos_cloud_sdk::{Cluster, Definition, Stage};

use crate::portal::{ADDRESS, BALANCER, INTERFACE, NETWORK, Portal, SECURITY_GROUP};
use crate::{ONE_NODE, azure, build, names};

const EXAMPLE: &str = include_str!("../../../examples/azure-two-regions/talos-cloud.yaml");
const PASSER_BY: Source = Source::Operator(IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 250)));

fn load(lab: &Lab, text: &str, region: Option<&str>) -> Result<Cluster> {
    std::fs::write(lab.path("uk.yaml"), text)?;
    let mut definition = Definition::load(lab.path("uk.yaml"), &azure().registry, None)?;
    if let Some(region) = region {
        definition = definition.only_in(region)?;
    }
    Ok(Cluster::new(definition, lab.environment.clone()))
}

fn arrives(lab: &Lab, from: Source, address: IpAddr, port: u16) -> bool {
    matches!(lab.sandbox.world().route(from, SocketAddr::new(address, port), Protocol::Tcp), Verdict::Delivered { .. })
}

/// Every node, a private or an autoscaled one too, has a way out, and reaches the nodes' endpoint and every other node.
pub fn assert_connected(lab: &Lab, endpoint: IpAddr, nodes: usize) {
    let (world, machines) = (lab.sandbox.world(), lab.sandbox.world().machines());
    assert_eq!(machines.len(), nodes);
    for machine in &machines {
        let (name, from) = (&machine.name, Source::Machine(machine.id));
        assert!(
            world.has_egress(machine.id, Protocol::Tcp, 443) && world.has_egress(machine.id, Protocol::Udp, 123),
            "{name}"
        );
        assert!(arrives(lab, from, endpoint, 6443), "{name} cannot reach its endpoint");
        for other in &machines {
            assert!(arrives(lab, from, other.links[0].addresses[0], 10250), "{name} cannot reach {}", other.name);
        }
    }
}

pub async fn address(portal: &Portal, name: &str) -> Result<IpAddr> {
    Ok(portal.get(ADDRESS, name).await?["properties"]["ipAddress"].as_str().context("no address")?.parse()?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_node_has_a_way_out_and_a_lone_control_plane_reaches_itself() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    build(&lab.cluster("lab", ONE_NODE)?).await?;
    assert_eq!(names(&lab, "nat_gateway"), [""; 0]);

    let portal = Portal::of(&lab.sandbox, "lab")?;
    let rule = json!({"properties": {
        "priority": 500, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "sourceAddressPrefix": "*", "destinationAddressPrefix": "*", "destinationPortRange": "8080",
    }});
    portal.write(Method::PUT, SECURITY_GROUP, "lab-workers/securityRules/service", rule).await?;
    let mut subnet = portal.get(NETWORK, "lab-net/subnets/private").await?;
    subnet["properties"]["privateLinkServiceNetworkPolicies"] = json!("Disabled");
    portal.write(Method::PUT, NETWORK, "lab-net/subnets/private", subnet).await?;
    let pools = "workers: {private: {count: 1}, open: {count: 1}}\nazure: {pools: {open: {public: true}}}";
    build(&lab.cluster("lab", &format!("controlPlane: {{count: 1}}\n{pools}"))?).await?;
    assert_connected(&lab, address(&portal, "lab-api-v4").await?, 3);

    let (control_plane, worker) = (address(&portal, "lab-cp-1").await?, address(&portal, "lab-open-1").await?);
    assert!(arrives(&lab, Source::Operator(DEFAULT_OPERATOR), control_plane, 50000));
    for (address, port) in [(control_plane, 50000), (control_plane, 6443), (control_plane, 2379), (worker, 50000)] {
        assert!(!arrives(&lab, PASSER_BY, address, port), "{address}:{port} is open");
    }
    assert!(arrives(&lab, PASSER_BY, worker, 8080), "the cloud controller's rule has gone");
    let subnet = portal.get(NETWORK, "lab-net/subnets/private").await?;
    assert_eq!(subnet["properties"]["privateLinkServiceNetworkPolicies"], "Disabled");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_spans_two_regions_one_at_a_time() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let error = up(&load(&lab, EXAMPLE, Some("ukwest"))?, Stage::Infrastructure).await.unwrap_err();
    assert!(error.message().contains("home region uksouth does not exist yet"), "{error}");

    build(&load(&lab, EXAMPLE, Some("uksouth"))?).await?;
    assert_eq!(names(&lab, "virtual_network"), ["uk-uksouth-net"]);
    build(&load(&lab, EXAMPLE, Some("ukwest"))?).await?;
    assert_eq!(names(&lab, "availability_set"), ["uk-ukwest-control-planes"]);

    let cluster = load(&lab, EXAMPLE, None)?;
    let plan = cluster.plan(Stage::Infrastructure).await?;
    assert_eq!(plan.changes, []);
    assert!(plan.warnings.iter().any(|it| it.starts_with("uksouth has 2 of the 3 control planes")), "{plan:?}");
    let (portal, mut records) = (Portal::of(&lab.sandbox, "uk")?, Vec::new());
    for name in ["uksouth-api-v4", "uksouth-api-v6", "ukwest-api-v4", "ukwest-api-v6"] {
        records.push(address(&portal, &format!("uk-{name}")).await?);
    }
    let to_make = up(&cluster, Stage::Infrastructure).await?.records;
    assert_eq!(to_make.iter().map(|record| record.address).collect::<Vec<_>>(), records);
    assert_connected(&lab, records[0], 8);

    let peering = "uk-uksouth-net/virtualNetworkPeerings/talos-cloud-ukwest";
    portal.delete(NETWORK, peering).await?;
    build(&cluster).await?;
    assert_connected(&lab, records[0], 8);

    lab.sandbox.azure().set_options(Options { operation_time: Duration::from_secs(3), ..Options::INSTANT });
    portal.begin_delete(NETWORK, peering).await?;
    lab.sandbox.azure().set_options(Options::INSTANT);
    build(&cluster).await?;
    assert_connected(&lab, records[0], 8);

    let (wider, writes) = (EXAMPLE.replace("web:\n    count: 1", "web:\n    count: 2"), lab.writes().len());
    build(&load(&lab, &wider, Some("ukwest"))?).await?;
    let written: Vec<_> = lab.writes().split_off(writes).into_iter().map(|write| write.path).collect();
    assert!(written.len() == 2 && written.iter().all(|path| path.ends_with("/uk-web-ukwest-2")), "{written:?}");

    lab.down(&cluster).await?;
    assert_eq!(lab.sandbox.inventory(), []);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_address_is_revived_in_its_zones() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", ONE_NODE)?;
    build(&cluster).await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;
    let before = portal.get(ADDRESS, "lab-api-v4").await?;
    lab.sandbox.azure().fail_next_operation("public_ip_address", "InternalServerError")?;
    portal.write(Method::PUT, ADDRESS, "lab-api-v4", before.clone()).await?;
    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes.len(), 1);

    build(&cluster).await?;
    let after = portal.get(ADDRESS, "lab-api-v4").await?;
    assert_eq!((&after["zones"], &after["properties"]), (&json!(["1", "2", "3"]), &before["properties"]));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn mending_keeps_what_others_have_added() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let cluster = lab.cluster("lab", &lab.size("lab", 1))?;
    build(&cluster).await?;
    let portal = Portal::of(&lab.sandbox, "lab")?;

    let mut balancer = portal.get(BALANCER, "lab-api").await?;
    let (ours, theirs) = ("/properties/probes/0/properties/port", "/properties/probes/1/name");
    *balancer.pointer_mut(ours).unwrap() = json!(1);
    let probe = json!({"name": "theirs", "properties": {"protocol": "Tcp", "port": 50000}});
    balancer["properties"]["probes"].as_array_mut().unwrap().push(probe);
    portal.write(Method::PUT, BALANCER, "lab-api", balancer).await?;

    let mut tags = portal.get(NETWORK, "lab-net").await?["tags"].take();
    tags.as_object_mut().unwrap().remove("talos-cloud-purpose");
    let properties = json!({"backendAddressPools": [{"name": "lab"}]});
    let services = json!({"location": "uksouth", "tags": tags, "sku": {"name": "Standard"}, "properties": properties});
    portal.write(Method::PUT, BALANCER, "lab", services).await?;
    let pools = json!([{"id": portal.get(BALANCER, "lab").await?["properties"]["backendAddressPools"][0]["id"]}]);
    let mut interface = portal.get(INTERFACE, "lab-general-1").await?;
    interface["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] = pools.clone();
    interface["properties"].as_object_mut().unwrap().remove("networkSecurityGroup");
    portal.write(Method::PUT, INTERFACE, "lab-general-1", interface).await?;

    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes.len(), 2);
    build(&cluster).await?;
    let balancer = portal.get(BALANCER, "lab-api").await?;
    assert_eq!(json!([balancer.pointer(ours), balancer.pointer(theirs)]), json!([6443, "theirs"]));
    let interface = portal.get(INTERFACE, "lab-general-1").await?;
    assert_eq!(interface["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"], pools);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_file_names_is_used_and_never_changed() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    let ids = format!("/subscriptions/{}/resourceGroups/shared/providers", lab.sandbox.azure().subscription());
    let subnets = format!("{ids}/Microsoft.Network/virtualNetworks/main/subnets");
    let block = json!({
        "resourceGroup": "shared",
        "subnets": {"controlPlane": format!("{subnets}/a"), "private": format!("{subnets}/b")},
        "identity": format!("{ids}/Microsoft.ManagedIdentity/userAssignedIdentities/controllers"),
        "gallery": format!("{ids}/Microsoft.Compute/galleries/images"),
    });
    let cluster = lab.cluster("lab", &format!("{}azure: {block}", lab.size("lab", 1)))?;
    let before = lab.sandbox.inventory();
    build(&cluster).await?;
    assert_connected(&lab, address(&Portal::of(&lab.sandbox, "shared")?, "lab-api-v4").await?, 2);
    lab.down(&cluster).await?;
    assert_eq!(lab.sandbox.inventory(), before);
    let is_theirs = |path: &str| {
        ["/virtualNetworks/", "/natGateways/", "/Microsoft.ManagedIdentity/", "/Microsoft.Authorization/"]
            .iter()
            .any(|part| path.contains(part))
            || ["/shared", "/galleries/images"].iter().any(|end| path.ends_with(end))
    };
    assert_eq!(lab.writes().into_iter().map(|write| write.path).find(|path| is_theirs(path)), None);
    Ok(())
}
