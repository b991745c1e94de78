use serde_json::json;

use crate::client::Client;
use crate::site::{SUBNET, located, network, rule, standard};
use crate::with;

#[tokio::test]
async fn mistakes_in_network_bodies_are_refused() {
    let client = Client::with_site().await;
    let subnet = |prefix: &str| json!({"properties": {"addressPrefix": prefix}});
    let (other, address) = ("N/virtualNetworks/a/subnets/b", json!({"publicIPAllocationMethod": "Static"}));
    let zoned = with(standard(address.clone()), [("/location", json!("ukwest")), ("/zones", json!(["1"]))]);
    let group = |rules| located(json!({"securityRules": rules}));
    let mixed = [
        ("/properties/sourceAddressPrefix", json!(null)),
        ("/properties/sourceAddressPrefixes", json!(["192.0.2.1", "fd00::/8"])),
    ];
    let fixed = |address| client.interface(json!({"privateIPAllocationMethod": "Static", "privateIPAddress": address}));
    let cases = [
        (other, subnet("10.1.0.128/25"), "NetcfgSubnetRangesOverlap"),
        (other, subnet("10.2.0.0/24"), "NetcfgSubnetRangeOutsideVnet"),
        (other, subnet("fd00:1::/56"), "NetcfgInvalidSubnet"),
        ("N/publicIPAddresses/p", located(address), "IPv4BasicSkuPublicIpCountLimitReached"),
        ("N/publicIPAddresses/p", zoned, "LocationNotSupportAvailabilityZones"),
        ("N/networkSecurityGroups/g", group(json!([rule(99, "Allow", "*")])), "SecurityRuleInvalidPriority"),
        (
            "N/networkSecurityGroups/g",
            group(json!([with(rule(100, "Allow", "*"), mixed)])),
            "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies",
        ),
        ("N/networkInterfaces/m", fixed("10.1.0.3"), "PrivateIPAddressInReservedRange"),
        (
            "N/networkInterfaces/m",
            with(fixed("10.1.0.4"), [("/location", json!("ukwest"))]),
            "InvalidResourceReference",
        ),
    ];
    for (path, body, code) in cases {
        assert_eq!(client.put(path, body).await.code(), code);
    }
    assert_eq!(client.azure.inventory().len(), 2, "only the group and its network");
}

#[tokio::test]
async fn what_is_in_use_cannot_be_deleted_left_out_or_taken() {
    let client = Client::with_site().await;
    client.address("p").await;
    client.guard_subnet(json!([])).await;
    let public = json!({"publicIPAddress": client.to("N/publicIPAddresses/p")});
    client.boot("m", public.clone()).await;
    let cases = [
        ("N/networkInterfaces/m", "NicInUse"),
        ("N/publicIPAddresses/p", "PublicIPAddressCannotBeDeleted"),
        ("N/networkSecurityGroups/g", "InUseNetworkSecurityGroupCannotBeDeleted"),
        ("N/virtualNetworks/a", "InUseSubnetCannotBeDeleted"),
        (SUBNET, "InUseSubnetCannotBeDeleted"),
    ];
    for (path, code) in cases {
        assert_eq!(client.delete(path).await.code(), code);
    }
    let bare = with(network(1), [("/properties/subnets", json!(null))]);
    assert_eq!(client.put("N/virtualNetworks/a", bare).await.code(), "InUseSubnetCannotBeDeleted");
    assert_eq!(client.put("N/networkInterfaces/n", client.interface(public)).await.code(), "PublicIPAddressInUse");
}

#[tokio::test]
async fn a_peering_that_lost_its_other_half_must_be_made_again() {
    let client = Client::with_site().await;
    client.make("N/virtualNetworks/b", network(2)).await;
    client.make("N/virtualNetworks/twin", network(1)).await;
    let (there, back) =
        ("N/virtualNetworks/a/virtualNetworkPeerings/b", "N/virtualNetworks/b/virtualNetworkPeerings/a");
    assert_eq!(client.put(there, client.peering("twin")).await.code(), "VnetAddressSpacesOverlap");
    let state = async || client.get(there).await.body["properties"]["peeringState"].clone();
    client.peer("a", "b").await;
    assert_eq!(state().await, "Initiated");
    client.peer("b", "a").await;
    assert_eq!(state().await, "Connected");
    client.delete(back).await;
    assert_eq!(state().await, "Disconnected");
    assert_eq!(client.put(back, client.peering("a")).await.code(), "RemotePeeringIsDisconnected");
}

#[tokio::test]
async fn seeded_networks_are_peered_and_stay_out_of_the_inventory() {
    let client = Client::start().await;
    let region =
        |name: &str| json!({"subnets": {"private": client.id(&format!("N/virtualNetworks/{name}/subnets/s"))}});
    let file = json!({"azure": {"regions": {"uksouth": region("a"), "ukwest": region("b")}}});
    client.azure.seed(&file);
    client.azure.seed(&file);
    let network = client.get("N/virtualNetworks/b").await.body;
    assert_eq!(network["location"], "ukwest");
    assert_eq!(network["properties"]["virtualNetworkPeerings"][0]["properties"]["peeringState"], "Connected");
    assert!(network["properties"]["subnets"][0]["properties"]["natGateway"].is_object());
    assert_eq!(client.azure.inventory().len(), 1, "only the client's group");
}
