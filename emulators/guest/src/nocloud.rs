//! The `cidata` volume, read by the rules of Talos's nocloud platform.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;
use serde::Deserialize;

use crate::busybox;
use crate::link::{self, Settings};

const MOUNT_POINT: &str = "/run/cidata";

#[derive(Default)]
pub struct Seed {
    /// Without it, the node waits in maintenance mode.
    pub user_data: Option<String>,
    pub hostname: Option<String>,
    pub link: Settings,
}

/// `mac` is the link's hardware address, by which network-config may name it.
pub fn read(mac: &str) -> Result<Seed> {
    let find = |label| busybox(&["findfs", label]).ok();
    let Some(device) = find("LABEL=cidata").or_else(|| find("LABEL=CIDATA")) else { return Ok(Seed::default()) };
    fs::create_dir_all(MOUNT_POINT)?;
    busybox(&["mount", "-r", "-t", "iso9660,vfat", device.trim(), MOUNT_POINT])?;
    parse(|name| fs::read(Path::new(MOUNT_POINT).join(name)).ok(), mac)
}

/// `file` gives the content of one of the volume's files.
fn parse(file: impl Fn(&str) -> Option<Vec<u8>>, mac: &str) -> Result<Seed> {
    let user_data = file("user-data").map(String::from_utf8).transpose().context("user-data")?;
    let mut seed = Seed { user_data: user_data.filter(|data| is_machine_config(data)), ..Seed::default() };
    // Talos takes a name from meta-data only where there is a network-config, and only if it can parse it.
    if let Some(text) = file("network-config") {
        seed.link = link_settings(&text, mac).context("network-config")?;
        let names: MetaData =
            file("meta-data").and_then(|text| serde_saphyr::from_slice(&text).ok()).unwrap_or_default();
        seed.hostname = [names.hostname, names.local_hostname].into_iter().find(|name| !name.is_empty());
    }
    Ok(seed)
}

fn is_machine_config(user_data: &str) -> bool {
    user_data.lines().next().is_some_and(|first| first.trim() != "#cloud-config")
}

fn link_settings(text: &[u8], mac: &str) -> Result<Settings> {
    let outer: NetworkConfig = serde_saphyr::from_slice(text)?;
    let config = outer.network.as_deref().unwrap_or(&outer);
    let is_ours = |name: &str, address: &str| name == link::NAME || address.eq_ignore_ascii_case(mac);
    let settings = match config.version {
        1 => {
            let mut physical = config.config.iter().filter(|entry| entry.r#type == "physical");
            physical.find(|entry| is_ours(&entry.name, &entry.mac_address)).map(Entry::settings)
        }
        2 => {
            let ours = config.ethernets.iter().find(|(name, ethernet)| is_ours(name, &ethernet.r#match.macaddress));
            ours.map(|(_, ethernet)| ethernet.settings())
        }
        other => bail!("version {other} is not supported"),
    };
    Ok(settings.transpose()?.unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct MetaData {
    hostname: String,
    local_hostname: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkConfig {
    /// cloud-init's form, which has the rest under this key.
    network: Option<Box<NetworkConfig>>,
    version: u8,
    config: Vec<Entry>,
    ethernets: BTreeMap<String, Ethernet>,
}

/// A link in version 1.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    r#type: String,
    name: String,
    mac_address: String,
    subnets: Vec<Subnet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subnet {
    r#type: String,
    address: String,
    netmask: Option<IpAddr>,
    gateway: Option<IpAddr>,
}

impl Entry {
    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings { dhcp: false, ..Settings::default() };
        for subnet in &self.subnets {
            match subnet.r#type.as_str() {
                "dhcp" | "dhcp4" => settings.dhcp = true,
                "static" | "static6" => {
                    settings.addresses.push(subnet.address()?);
                    settings.routes.extend(subnet.gateway.map(default_route));
                }
                "ipv6_dhcpv6-stateful" => bail!("the stand-in has no DHCPv6 client"),
                _ => {}
            }
        }
        Ok(settings)
    }
}

impl Subnet {
    fn address(&self) -> Result<IpNet> {
        if let Ok(address) = self.address.parse() {
            return Ok(address);
        }
        let netmask = self.netmask.with_context(|| format!("{} has no prefix length or netmask", self.address))?;
        Ok(IpNet::with_netmask(self.address.parse()?, netmask)?)
    }
}

/// A link in version 2.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ethernet {
    r#match: Match,
    dhcp4: bool,
    dhcp6: bool,
    addresses: Vec<IpNet>,
    gateway4: Option<IpAddr>,
    gateway6: Option<IpAddr>,
    routes: Vec<Route>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Match {
    macaddress: String,
}

#[derive(Deserialize)]
struct Route {
    to: String,
    via: IpAddr,
}

impl Ethernet {
    fn settings(&self) -> Result<Settings> {
        ensure!(!self.dhcp6, "the stand-in has no DHCPv6 client");
        let gateways = self.gateway4.into_iter().chain(self.gateway6).map(|gateway| Ok(default_route(gateway)));
        let routes = self.routes.iter().map(|route| match route.to.as_str() {
            "default" => Ok(default_route(route.via)),
            to => Ok((to.parse()?, route.via)),
        });
        let routes = gateways.chain(routes).collect::<Result<_>>()?;
        Ok(Settings { dhcp: self.dhcp4, addresses: self.addresses.clone(), routes })
    }
}

fn default_route(gateway: IpAddr) -> (IpNet, IpAddr) {
    (IpNet::new_assert(gateway, 0).trunc(), gateway)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAC: &str = "52:54:00:ab:cd:ef";

    fn settings(text: &str) -> Result<Settings> {
        link_settings(text.as_bytes(), MAC)
    }

    #[test]
    fn both_versions_name_the_link_by_name_or_hardware_address() {
        let expected = Settings {
            dhcp: true,
            addresses: vec!["2001:db8::2/64".parse().unwrap()],
            routes: vec![("::/0".parse().unwrap(), "2001:db8::1".parse().unwrap())],
        };
        for text in [
            "{version: 2, ethernets: {eth0: {dhcp4: true, addresses: ['2001:db8::2/64'], gateway6: '2001:db8::1'}}}",
            "network: {version: 2, ethernets: {lan: {match: {macaddress: '52:54:00:AB:CD:EF'}, dhcp4: true,
              addresses: ['2001:db8::2/64'], routes: [{to: default, via: '2001:db8::1'}]}}}",
            "{version: 1, config: [{type: physical, name: lan, mac_address: '52:54:00:ab:cd:ef', subnets: [{type: dhcp},
              {type: static6, address: '2001:db8::2', netmask: 'ffff:ffff:ffff:ffff::', gateway: '2001:db8::1'}]}]}",
        ] {
            assert_eq!(settings(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn naming_the_link_ends_default_dhcp() {
        assert!(settings("{version: 2, ethernets: {eth1: {}}}").unwrap().dhcp);
        assert!(!settings("{version: 2, ethernets: {eth0: {addresses: ['2001:db8::2/64']}}}").unwrap().dhcp);
    }

    #[test]
    fn what_talos_refuses_is_refused() {
        assert!(settings("ethernets: {eth0: {dhcp4: true}}").is_err());
        assert!(settings("{version: 2, ethernets: {eth0: {addresses: [192.0.2.2]}}}").is_err());
    }

    #[test]
    fn meta_data_names_the_node_only_beside_a_network_config() {
        let files = [("meta-data", "local-hostname: lab-cp-1"), ("network-config", "version: 2")];
        let name = |files: &[(&str, &str)]| {
            parse(|name| files.iter().find(|file| file.0 == name).map(|file| file.1.into()), MAC).unwrap().hostname
        };
        assert_eq!(name(&files).as_deref(), Some("lab-cp-1"));
        assert_eq!(name(&files[..1]), None);
    }

    #[test]
    fn empty_user_data_and_cloud_config_are_no_machine_config() {
        assert!(!is_machine_config(""));
        assert!(!is_machine_config("#cloud-config \r\nhostname: a\n"));
        assert!(is_machine_config("version: v1alpha1\n"));
    }
}
