//! Each provider's emulator, as the sandbox uses it.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde_json::Value;
use talos_cloud_emulator_azure::Azure;
use talos_cloud_emulator_hetzner::Hetzner;
use talos_cloud_emulator_libvirt::Libvirt;
use talos_cloud_emulator_oci::Oci;
use talos_cloud_emulator_talos::Rack;

use crate::Item;
use crate::world::{MachineId, World};

const DEFAULT_TALOS: &str = "v1.14.0";
const NO_EXTENSIONS: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// Starts the emulator of a provider from another crate. It puts its machines into the world, where they boot Talos.
pub type Emulator = fn(&World) -> Result<Box<dyn Platform>>;

/// A provider's running emulator.
pub trait Platform: Send + Sync {
    /// The provider's name, which is also the service's in the journal.
    fn name(&self) -> &'static str;

    /// Everything that a client created and that still exists.
    fn inventory(&self) -> Vec<Item>;

    /// Deletes a machine as someone else might, if it is one of its own.
    fn delete_machine(&self, _id: MachineId) {}

    /// What aims the provider at the emulator.
    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }

    /// Makes the existing things that a cluster file names, unless they are there.
    fn seed(&self, _file: &Value) -> Result<()> {
        Ok(())
    }
}

impl Platform for Hetzner {
    fn name(&self) -> &'static str {
        "hetzner"
    }

    fn inventory(&self) -> Vec<Item> {
        self.inventory()
    }

    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("HCLOUD_TOKEN", self.token().to_owned()), ("HCLOUD_ENDPOINT", self.endpoint().to_owned())])
    }

    fn seed(&self, file: &Value) -> Result<()> {
        self.seed(file);
        Ok(())
    }
}

impl Platform for Oci {
    fn name(&self) -> &'static str {
        "oci"
    }

    fn inventory(&self) -> Vec<Item> {
        self.inventory()
    }

    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        self.variables().context("cannot write the emulated OCI user's key")
    }

    fn seed(&self, file: &Value) -> Result<()> {
        self.seed(file);
        Ok(())
    }
}

impl Platform for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn inventory(&self) -> Vec<Item> {
        self.inventory()
    }

    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(self.variables())
    }

    fn seed(&self, file: &Value) -> Result<()> {
        self.seed(file);
        Ok(())
    }
}

impl Platform for Rack {
    fn name(&self) -> &'static str {
        "metal"
    }

    fn inventory(&self) -> Vec<Item> {
        self.inventory()
    }

    fn seed(&self, file: &Value) -> Result<()> {
        self.seed(file)
    }
}

impl Platform for Libvirt {
    fn name(&self) -> &'static str {
        "libvirt"
    }

    fn inventory(&self) -> Vec<Item> {
        self.inventory()
    }

    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("TALOS_CLOUD_VIRSH", self.virsh().display().to_string())])
    }

    fn seed(&self, file: &Value) -> Result<()> {
        let block = &file["libvirt"];
        if let Some(pool) = block["pool"].as_str() {
            self.add_pool(pool);
        }
        if let Some(bridge) = block["bridge"]["name"].as_str() {
            self.add_bridge(bridge, &routers(block).context("cannot make the bridge that the file names")?);
        }
        if block["tunnel"] == true {
            self.add_tunnel();
        }
        if block["image"].is_string() {
            let version = file["talos"]["version"].as_str().unwrap_or(DEFAULT_TALOS);
            self.assume_images(&format!("v{}", version.trim_start_matches('v')), NO_EXTENSIONS);
        }
        Ok(())
    }
}

/// The router of each of a bridge's subnets: the one that the file names, or else the first address.
fn routers(block: &Value) -> Result<Vec<IpNet>> {
    let named: Option<IpAddr> = block["bridge"]["gateway"].as_str().map(|text| text.trim().parse()).transpose()?;
    let router = |subnet: &str| {
        let subnet: IpNet = subnet.trim().parse()?;
        let first = subnet.hosts().find(|host| *host != subnet.network());
        let address = named.filter(|named| subnet.contains(named)).or(first).context("the subnet has no addresses")?;
        Ok(IpNet::new(address, subnet.prefix_len())?)
    };
    block["subnets"].as_array().into_iter().flatten().filter_map(Value::as_str).map(router).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_named_gateway_serves_only_its_own_subnet() {
        let block = json!({"subnets": ["192.0.2.0/24", "2001:db8::/64"], "bridge": {"gateway": "192.0.2.254"}});
        let found: Vec<_> = routers(&block).unwrap().iter().map(ToString::to_string).collect();
        assert_eq!(found, ["192.0.2.254/24", "2001:db8::1/64"]);
    }
}
