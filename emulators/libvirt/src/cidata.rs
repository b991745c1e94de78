//! What Talos's `nocloud` platform takes from a FAT volume labelled `cidata`.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::net::IpAddr;

use fatfs::{FileSystem, FsOptions};
use ipnet::IpNet;
use serde::Deserialize;

#[derive(Default)]
pub struct Cidata {
    pub user_data: Option<String>,
    pub hostname: Option<String>,
    ethernets: BTreeMap<String, Ethernet>,
}

/// A link in version 2 of `network-config`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ethernet {
    #[serde(rename = "match")]
    selector: Selector,
    pub dhcp4: bool,
    pub addresses: Vec<IpNet>,
    gateway4: Option<IpAddr>,
    gateway6: Option<IpAddr>,
    routes: Vec<Route>,
}

#[derive(Default, Deserialize)]
struct Selector {
    macaddress: Option<String>,
}

#[derive(Deserialize)]
struct Route {
    to: String,
    via: IpAddr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkConfig {
    network: Option<Box<NetworkConfig>>,
    version: u8,
    ethernets: BTreeMap<String, Ethernet>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetaData {
    hostname: Option<String>,
    local_hostname: Option<String>,
}

impl Cidata {
    /// `None` if this is not such a volume.
    pub fn read(volume: Vec<u8>) -> Option<Self> {
        let system = FileSystem::new(Cursor::new(volume), FsOptions::new()).ok()?;
        let label = system.read_volume_label_from_root_dir().ok()?.unwrap_or_else(|| system.volume_label());
        if !["cidata", "CIDATA"].contains(&label.as_str()) {
            return None;
        }
        let file = |name| {
            let mut text = String::new();
            system.root_dir().open_file(name).ok()?.read_to_string(&mut text).ok()?;
            Some(text)
        };
        let is_config = |text: &String| text.lines().next().is_some_and(|line| line.trim() != "#cloud-config");
        let mut cidata = Self { user_data: file("user-data").filter(is_config), ..Self::default() };

        // Talos publishes the host name along with the network's settings, so only if there are any.
        let config = file("network-config").and_then(|text| serde_saphyr::from_str::<NetworkConfig>(&text).ok());
        let config = config.map(|mut config| config.network.take().map_or(config, |inner| *inner));
        if let Some(config) = config.filter(|config| config.version == 2) {
            let meta = file("meta-data").and_then(|text| serde_saphyr::from_str::<MetaData>(&text).ok());
            cidata.hostname = meta.and_then(|meta| meta.hostname.or(meta.local_hostname));
            cidata.ethernets = config.ethernets;
        }
        Some(cidata)
    }

    pub fn ethernet(&self, link: &str, mac: &str) -> Option<&Ethernet> {
        let has_mac = |it: &&Ethernet| it.selector.macaddress.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(mac));
        self.ethernets.values().find(has_mac).or_else(|| self.ethernets.get(link))
    }
}

impl Ethernet {
    pub fn gateway(&self) -> Option<IpAddr> {
        let default = self.routes.iter().find(|route| ["default", "0.0.0.0/0", "::/0"].contains(&route.to.as_str()));
        self.gateway4.or(default.map(|route| route.via)).or(self.gateway6)
    }
}
