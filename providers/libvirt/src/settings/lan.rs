//! The nodes' network segment, and who gets which address on it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use aws_lc_rs::digest::{SHA256, digest};
use ipnet::{IpAdd, IpNet, IpSub, Ipv4Net, Ipv6Net};
use talos_cloud_core::spec::Cidr;
use talos_cloud_core::{ClusterName, ClusterSpec, Error, Result};

use super::Block;

#[derive(Clone)]
pub struct Lan {
    pub ipv4: Ipv4Net,
    pub ipv6: Option<Ipv6Net>,
    pub gateway: Ipv4Addr,
    pub vip: Ipv4Addr,
    /// Without one, the cluster has a NAT network of its own.
    pub bridge: Option<Bridge>,
    range: RangeInclusive<Ipv4Addr>,
}

#[derive(Clone)]
pub struct Bridge {
    pub name: String,
    pub nameservers: Vec<IpAddr>,
}

/// A node's addresses. The others follow from the IPv4 one, so they are unique wherever that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub ipv4: Ipv4Addr,
    pub ipv6: Option<Ipv6Addr>,
}

impl Lan {
    pub fn new(block: &Block, spec: &ClusterSpec) -> Result<Self> {
        let mistake = |keys: &[&str], text: String| Error::input(text).at(spec.place_in_block(keys));
        let (ipv4, ipv6) = match (&block.subnets, &block.bridge) {
            (Some(subnets), _) => families(subnets).map_err(|error| error.at(spec.place_in_block(&["subnets"])))?,
            (None, None) => subnets_for(&spec.name),
            (None, Some(_)) => {
                let error = mistake(&["bridge"], "`bridge` needs the subnet of its LAN".to_owned());
                return Err(error.with_hint("add it beside `bridge`, as in `subnets: [192.168.1.0/24]`"));
            }
        };
        let hosts = ipv4.network().saturating_add(1)..=ipv4.broadcast().saturating_sub(1);
        let bridge = block.bridge.as_ref();
        let gateway = bridge.and_then(|bridge| bridge.gateway).unwrap_or(*hosts.start());
        let range = bridge.map_or(&hosts, |bridge| &bridge.range.0).clone();
        let vip = block.vip.or(range.clone().find(|address| *address != gateway)).unwrap_or(gateway);

        for (keys, address) in [
            (&["bridge", "gateway"][..], &gateway),
            (&["bridge", "range"], range.start()),
            (&["bridge", "range"], range.end()),
            (&["vip"], &vip),
        ] {
            if !hosts.contains(address) {
                return Err(mistake(keys, format!("{address} is not a host's address in the subnet {ipv4}")));
            }
        }
        if vip == gateway {
            return Err(mistake(&["vip"], format!("{vip} is the gateway's address, so it cannot be the VIP")));
        }
        let bridge = bridge.map(|keys| Bridge {
            name: keys.name.0.clone(),
            nameservers: if keys.nameservers.is_empty() { vec![gateway.into()] } else { keys.nameservers.clone() },
        });
        let lan = Self { ipv4, ipv6, gateway, vip, bridge, range };
        let nodes = spec.nodes().count();
        match lan.for_nodes().take(nodes).count() {
            room if room < nodes => {
                let message = format!("beside the VIP there are addresses for {room} nodes, not {nodes}");
                Err(mistake(lan.range_key(), message).with_hint(format!("widen `{}`", lan.range_key().join("."))))
            }
            _ => Ok(lan),
        }
    }

    pub fn subnets(&self) -> impl Iterator<Item = IpNet> + use<> {
        std::iter::once(self.ipv4.into()).chain(self.ipv6.map(IpNet::from))
    }

    /// The host's IPv6 address on a NAT network.
    pub fn ipv6_gateway(&self) -> Option<Ipv6Addr> {
        self.ipv6.map(|subnet| subnet.network().saturating_add(1))
    }

    /// The addresses that nodes may take, lowest first.
    pub fn for_nodes(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.range.clone().filter(|address| self.is_for_nodes(*address))
    }

    pub fn is_for_nodes(&self, address: Ipv4Addr) -> bool {
        self.range.contains(&address) && ![self.gateway, self.vip].contains(&address)
    }

    pub fn addresses(&self, ipv4: Ipv4Addr) -> Addresses {
        Addresses { ipv4, ipv6: self.ipv6.map(|subnet| subnet.network().saturating_add(ipv4.to_bits().into())) }
    }

    /// The key of the block that says which addresses nodes may take.
    pub fn range_key(&self) -> &'static [&'static str] {
        if self.bridge.is_some() { &["bridge", "range"] } else { &["subnets"] }
    }
}

impl Addresses {
    /// Locally administered, and apart from the 52:54:00 of libvirt's own.
    pub fn mac(&self) -> String {
        let [a, b, c, d] = self.ipv4.octets();
        format!("52:7a:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
    }

    pub fn all(&self) -> Vec<IpAddr> {
        std::iter::once(self.ipv4.into()).chain(self.ipv6.map(IpAddr::from)).collect()
    }
}

fn families(subnets: &[Cidr]) -> Result<(Ipv4Net, Option<Ipv6Net>)> {
    let (ipv4, ipv6) = match *subnets {
        [Cidr(IpNet::V4(ipv4))] => (ipv4, None),
        [Cidr(IpNet::V4(ipv4)), Cidr(IpNet::V6(ipv6))] | [Cidr(IpNet::V6(ipv6)), Cidr(IpNet::V4(ipv4))] => {
            (ipv4, Some(ipv6))
        }
        _ => return Err(Error::input("`subnets` takes one IPv4 range, and at most one IPv6 range")),
    };
    let start = ipv4.network();
    if !(8..=29).contains(&ipv4.prefix_len()) {
        return Err(Error::input(format!("{ipv4} is not between a /8 and a /29")));
    }
    if start.is_loopback() || start.is_link_local() || !(1..224).contains(&start.octets()[0]) {
        return Err(Error::input(format!("nodes cannot have addresses in {ipv4}")));
    }
    match ipv6 {
        Some(subnet) if subnet.prefix_len() != 64 => Err(Error::input(format!("{subnet} is not a /64"))),
        Some(subnet) if !subnet.addr().is_unique_local() && subnet.addr().segments()[0] >> 13 != 1 => {
            Err(Error::input(format!("{subnet} is neither a global range nor one in fd00::/8")))
        }
        _ => Ok((ipv4, ipv6)),
    }
}

/// Nodes' configs hold these, so they must be known offline and this function must never change. The IPv4 ranges,
/// 10.200.0.0 to 10.239.255.0, miss the default pod and service ranges and what home routers use.
fn subnets_for(cluster: &ClusterName) -> (Ipv4Net, Option<Ipv6Net>) {
    let hash = digest(&SHA256, cluster.as_str().as_bytes());
    let [a, b, c, d, e] = hash.as_ref().first_chunk().copied().unwrap_or_default();
    let ipv6 = Ipv6Addr::from([0xfd, a, b, c, d, e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    (Ipv4Net::new_assert(Ipv4Addr::new(10, 200 + a % 40, b, 0), 24), Some(Ipv6Net::new_assert(ipv6, 64)))
}
