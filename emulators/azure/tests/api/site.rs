//! Bodies that work, for tests to spoil.

use std::net::IpAddr;

use serde_json::{Value, json};
use talos_cloud_emulator_world::MachineId;

use crate::client::Client;
use crate::with;

pub const IMAGE: &str = "C/galleries/g/images/talos/versions/1.0.0";
pub const SUBNET: &str = "N/virtualNetworks/a/subnets/nodes";
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub fn located(properties: Value) -> Value {
    json!({"location": "uksouth", "properties": properties})
}

pub fn standard(properties: Value) -> Value {
    with(located(properties), [("/sku", json!({"name": "Standard"}))])
}

/// 10.N.0.0/16, with the subnet `nodes`, which has no egress.
pub fn network(n: u8) -> Value {
    let subnet = json!({"addressPrefix": format!("10.{n}.0.0/24"), "defaultOutboundAccess": false});
    let space = json!({"addressPrefixes": [format!("10.{n}.0.0/16"), format!("fd00:{n}::/48")]});
    located(json!({"addressSpace": space, "subnets": [{"name": "nodes", "properties": subnet}]}))
}

/// Inbound, for TCP 6443.
pub fn rule(priority: u16, access: &str, source: &str) -> Value {
    let properties = json!({
        "priority": priority, "access": access, "direction": "Inbound", "protocol": "Tcp",
        "sourceAddressPrefix": source, "sourcePortRange": "*",
        "destinationAddressPrefix": "*", "destinationPortRange": "6443",
    });
    json!({"name": format!("rule-{priority}"), "properties": properties})
}

impl Client {
    /// With an image in uksouth, and the network `a`.
    pub async fn with_site() -> Self {
        let client = Self::start().await;
        client.azure.seed(&json!({"azure": {"images": {"amd64": client.id(IMAGE)}}}));
        client.make("N/virtualNetworks/a", network(1)).await;
        client
    }

    pub async fn address(&self, name: &str) -> IpAddr {
        let body = standard(json!({"publicIPAllocationMethod": "Static"}));
        let made = self.make(&format!("N/publicIPAddresses/{name}"), body).await;
        made["properties"]["ipAddress"].as_str().unwrap().parse().unwrap()
    }

    /// `settings` are those of its one configuration.
    pub fn interface(&self, mut settings: Value) -> Value {
        settings.as_object_mut().unwrap().entry("subnet").or_insert(self.to(SUBNET));
        located(json!({"ipConfigurations": [{"name": "ipv4", "properties": settings}]}))
    }

    /// On the interface of the same name.
    pub fn machine(&self, name: &str) -> Value {
        let keys = json!([{"path": "/home/talos/.ssh/authorized_keys", "keyData": KEY}]);
        let linux = json!({"disablePasswordAuthentication": true, "ssh": {"publicKeys": keys}});
        located(json!({
            "hardwareProfile": {"vmSize": "Standard_D2as_v5"},
            "storageProfile": {"imageReference": self.to(IMAGE), "osDisk": {"createOption": "FromImage"}},
            "osProfile": {"computerName": name, "adminUsername": "talos", "customData": "YQ==", "linuxConfiguration": linux},
            "networkProfile": {"networkInterfaces": [self.to(&format!("N/networkInterfaces/{name}"))]},
        }))
    }

    pub async fn boot(&self, name: &str, settings: Value) -> MachineId {
        self.make(&format!("N/networkInterfaces/{name}"), self.interface(settings)).await;
        self.make(&format!("C/virtualMachines/{name}"), self.machine(name)).await;
        self.world.machines().iter().find(|machine| machine.name == name).unwrap().id
    }

    pub async fn set_on_subnet(&self, field: &str, path: &str) {
        let mut subnet = self.get(SUBNET).await.body;
        subnet["properties"][field] = self.to(path);
        self.make(SUBNET, subnet).await;
    }

    pub async fn guard_subnet(&self, rules: Value) {
        self.make("N/networkSecurityGroups/g", located(json!({"securityRules": rules}))).await;
        self.set_on_subnet("networkSecurityGroup", "N/networkSecurityGroups/g").await;
    }

    pub fn peering(&self, to: &str) -> Value {
        json!({"properties": {"remoteVirtualNetwork": self.to(&format!("N/virtualNetworks/{to}"))}})
    }

    pub async fn peer(&self, from: &str, to: &str) {
        self.make(&format!("N/virtualNetworks/{from}/virtualNetworkPeerings/{to}"), self.peering(to)).await;
    }

    /// `lb`, with the pool `pool` behind TCP 6443.
    pub fn balancer(&self, front_end: Value) -> Value {
        let rule = json!({
            "protocol": "Tcp", "frontendPort": 6443, "backendPort": 6443,
            "frontendIPConfiguration": self.to("N/loadBalancers/lb/frontendIPConfigurations/front"),
            "backendAddressPool": self.to("N/loadBalancers/lb/backendAddressPools/pool"),
        });
        standard(json!({
            "frontendIPConfigurations": [{"name": "front", "properties": front_end}],
            "backendAddressPools": [{"name": "pool"}],
            "loadBalancingRules": [{"name": "api", "properties": rule}],
        }))
    }
}
