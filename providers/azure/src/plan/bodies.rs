//! The request bodies of machines, scale sets and their interfaces.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talos_cloud_core::{Error, NodeName, Result, Secret};

use super::existing::Subnet;
use super::sku::{Disk, Offer};
use crate::arm::Id;
use crate::resources::balancer::{Balancer, FAMILIES};

/// Azure demands a user, and Talos has none.
const USER: &str = "talos";

/// What a pool's interfaces are connected to.
pub struct Plug {
    pub subnet: Subnet,
    pub guard: Id,
    pub balancer: Option<Id>,
}

impl Plug {
    /// An interface and a scale set's description of one have the same properties.
    pub fn properties(&self, public: Option<&Id>) -> Value {
        let configuration = |(name, version): (&str, &str)| {
            let is_primary = version == "IPv4";
            let mut properties = json!({"subnet": self.subnet.id.reference(), "privateIPAddressVersion": version});
            if is_primary {
                properties["primary"] = json!(true);
            }
            if let Some(balancer) = &self.balancer {
                properties["loadBalancerBackendAddressPools"] = json!([Balancer::pool(balancer, name)]);
            }
            if let Some(public) = public.filter(|_| is_primary) {
                properties["publicIPAddress"] = public.reference();
            }
            json!({"name": name, "properties": properties})
        };
        let families = FAMILIES.into_iter().zip(["IPv4", "IPv6"]).take(self.subnet.families());
        let configurations: Vec<_> = families.map(configuration).collect();
        json!({"networkSecurityGroup": self.guard.reference(), "ipConfigurations": configurations})
    }
}

pub struct Boot {
    pub image: Id,
    pub user_data: Option<Secret>,
    pub ssh_key: String,
    pub disk: Disk,
    pub disk_gb: u32,
    pub is_spot: bool,
}

impl Boot {
    pub fn machine(&self, name: &NodeName, size: &str, interface: &Id, zone: Option<&str>, set: Option<&Id>) -> Value {
        // An evicted machine keeps its disk if it can, so that the next `up` has only to start it.
        let mut properties = self.profile(if matches!(self.disk, Disk::Managed(_)) { "Deallocate" } else { "Delete" });
        properties["hardwareProfile"] = json!({"vmSize": size});
        properties["osProfile"]["computerName"] = json!(name);
        properties["storageProfile"]["osDisk"]["deleteOption"] = json!("Delete");
        properties["networkProfile"] = json!({"networkInterfaces": [interface.reference()]});
        if let Some(set) = set {
            properties["availabilitySet"] = set.reference();
        }
        with_zones(json!({"properties": properties}), zone.as_slice())
    }

    pub fn scale_set(&self, name: &NodeName, offer: &Offer, count: usize, interface: &Value) -> Value {
        let (mut profile, mut interface) = (self.profile("Delete"), interface.clone());
        interface["primary"] = json!(true);
        profile["osProfile"]["computerNamePrefix"] = json!(format!("{name}-"));
        profile["networkProfile"] =
            json!({"networkInterfaceConfigurations": [{"name": name, "properties": interface}]});
        let body = json!({"sku": {"name": offer.size, "capacity": count}, "properties": {
            "orchestrationMode": "Uniform",
            "upgradePolicy": {"mode": "Manual"},
            // Spare machines would join the cluster before Azure deleted them.
            "overprovision": false,
            "singlePlacementGroup": false,
            "virtualMachineProfile": profile,
        }});
        with_zones(body, &offer.zones)
    }

    fn profile(&self, on_eviction: &str) -> Value {
        let mut disk = json!({"createOption": "FromImage", "diskSizeGB": self.disk_gb, "caching": "ReadOnly"});
        match self.disk {
            Disk::Managed(kind) => disk["managedDisk"] = json!({"storageAccountType": kind}),
            Disk::Ephemeral(place) => disk["diffDiskSettings"] = json!({"option": "Local", "placement": place}),
        }
        let key = json!({"path": format!("/home/{USER}/.ssh/authorized_keys"), "keyData": self.ssh_key});
        let mut profile = json!({
            "storageProfile": {"imageReference": self.image.reference(), "osDisk": disk},
            "osProfile": {
                "adminUsername": USER,
                "allowExtensionOperations": false,
                "linuxConfiguration": {
                    "disablePasswordAuthentication": true,
                    "provisionVMAgent": false,
                    "ssh": {"publicKeys": [key]},
                },
            },
            "diagnosticsProfile": {"bootDiagnostics": {"enabled": true}},
        });
        if let Some(config) = &self.user_data {
            profile["osProfile"]["customData"] = json!(BASE64_STANDARD.encode(config.expose()));
        }
        if self.is_spot {
            profile["priority"] = json!("Spot");
            profile["evictionPolicy"] = json!(on_eviction);
            // Never evicted for the price, which is at most the usual one.
            profile["billingProfile"] = json!({"maxPrice": -1});
        }
        profile
    }
}

fn with_zones(mut body: Value, zones: &[impl serde::Serialize]) -> Value {
    if !zones.is_empty() {
        body["zones"] = json!(zones);
    }
    body
}

/// A public key whose private half is dropped at once.
pub fn useless_key() -> Result<String> {
    let pair = Ed25519KeyPair::generate().map_err(|_| Error::permanent("cannot generate an SSH key"))?;
    let wire = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", pair.public_key().as_ref()].concat();
    Ok(format!("ssh-ed25519 {}", BASE64_STANDARD.encode(wire)))
}
