//! The machine's one network link.

use std::fs;
use std::net::IpAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use ipnet::IpNet;

use crate::busybox;

pub const NAME: &str = "eth0";

/// How long a network gets to advertise an IPv6 prefix. The kernel asks at once, and again after 4 and 12 seconds.
const SLAAC_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub dhcp: bool,
    pub addresses: Vec<IpNet>,
    /// Destinations and their gateways.
    pub routes: Vec<(IpNet, IpAddr)>,
}

/// What Talos does with a link that nothing names.
impl Default for Settings {
    fn default() -> Self {
        Self { dhcp: true, addresses: Vec::new(), routes: Vec::new() }
    }
}

pub fn mac() -> Result<String> {
    Ok(fs::read_to_string(format!("/sys/class/net/{NAME}/address"))?.trim().to_owned())
}

/// Returns the link's global addresses, once it has those that it is going to get.
pub fn bring_up(settings: &Settings) -> Result<Vec<IpNet>> {
    // An address that is still being checked for duplicates cannot be bound.
    fs::write(format!("/proc/sys/net/ipv6/conf/{NAME}/accept_dad"), "0")?;
    for link in ["lo", NAME] {
        busybox(&["ip", "link", "set", link, "up"])?;
    }
    let started = Instant::now();
    for &address in &settings.addresses {
        change_address("add", address)?;
    }
    if settings.dhcp {
        // It returns with the first lease, and renews it in the background.
        busybox(&["sh", "-c", "udhcpc -i \"$0\" -T 1 -A 1 -s /etc/lease.sh >/dev/console 2>&1", NAME])?;
    }
    for (to, via) in &settings.routes {
        busybox(&["ip", "route", "replace", &to.to_string(), "via", &via.to_string(), "dev", NAME])?;
    }
    loop {
        let addresses = addresses()?;
        if addresses.iter().any(|address| address.addr().is_ipv6()) || started.elapsed() > SLAAC_WAIT {
            return Ok(addresses);
        }
        sleep(Duration::from_millis(200));
    }
}

/// The name that came with the DHCP lease.
pub fn leased_hostname() -> Option<String> {
    let name = fs::read_to_string("/run/dhcp-hostname").ok()?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

pub fn claim(vip: IpAddr) -> Result<()> {
    change_address("replace", vip.into())?;
    if vip.is_ipv4() {
        // Neighbours may remember the last holder.
        busybox(&["arping", "-U", "-c", "1", "-w", "0", "-I", NAME, "-s", &vip.to_string(), &vip.to_string()])?;
    }
    Ok(())
}

pub fn release(vip: IpAddr) -> Result<()> {
    change_address("del", vip.into())
}

fn change_address(verb: &str, address: IpNet) -> Result<()> {
    busybox(&["ip", "address", verb, &address.to_string(), "dev", NAME]).map(drop)
}

fn addresses() -> Result<Vec<IpNet>> {
    let lines = busybox(&["ip", "-o", "address", "show", "dev", NAME, "scope", "global"])?;
    Ok(lines.lines().filter_map(|line| line.split_whitespace().find_map(|word| word.parse().ok())).collect())
}
