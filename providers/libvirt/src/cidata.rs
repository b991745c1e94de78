//! The FAT volume from which Talos's `nocloud` platform reads a node's config and addresses.

use std::io::{self, Cursor, Write};

use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use serde_json::{Value, json};
use talos_cloud_core::{Error, ErrorClass, NodeName, Result, Secret};

use crate::patches::LINK;
use crate::settings::{Addresses, Lan};

/// Every such volume has this length, so a shorter one is an upload that was cut off.
pub const BYTES: usize = 2 << 20;
pub const USER_DATA_LIMIT: usize = BYTES / 2;
const LABEL: [u8; 11] = *b"CIDATA     ";

#[derive(Clone)]
pub struct Cidata {
    meta_data: Value,
    network_config: Value,
    user_data: Secret,
}

impl Cidata {
    pub fn new(node: &NodeName, lan: &Lan, addresses: Addresses, user_data: Secret) -> Self {
        let meta_data = json!({"instance-id": node, "local-hostname": node});
        Self { meta_data, network_config: network_config(lan, addresses), user_data }
    }

    /// The volume's content, which holds the cluster's keys.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; BYTES];
        self.write(Cursor::new(&mut bytes)).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        Ok(bytes)
    }

    fn write(&self, mut disk: Cursor<&mut [u8]>) -> io::Result<()> {
        fatfs::format_volume(&mut disk, FormatVolumeOptions::new().volume_label(LABEL))?;
        disk.set_position(0);
        let system = FileSystem::new(disk, FsOptions::new())?;
        // JSON is YAML.
        for (name, text) in [
            ("meta-data", self.meta_data.to_string().as_str()),
            ("network-config", &self.network_config.to_string()),
            ("user-data", self.user_data.expose()),
        ] {
            system.root_dir().create_file(name)?.write_all(text.as_bytes())?;
        }
        system.unmount()
    }
}

/// Talos starts no DHCPv6, so IPv6 is always static. On a bridge IPv4 is too, as the LAN's DHCP server is not ours.
fn network_config(lan: &Lan, addresses: Addresses) -> Value {
    let mut link = json!({"match": {"macaddress": addresses.mac()}});
    let mut fixed: Vec<_> = addresses.ipv6.iter().map(|address| format!("{address}/64")).collect();
    if let Some(bridge) = &lan.bridge {
        fixed.insert(0, format!("{}/{}", addresses.ipv4, lan.ipv4.prefix_len()));
        link["gateway4"] = json!(lan.gateway);
        link["nameservers"] = json!({"addresses": bridge.nameservers});
    } else {
        link["dhcp4"] = json!(true);
        if let Some(gateway) = lan.ipv6_gateway() {
            link["gateway6"] = json!(gateway);
        }
    }
    link["addresses"] = json!(fixed);
    json!({"version": 2, "ethernets": {LINK: link}})
}
