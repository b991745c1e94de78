use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Side;
use crate::name::is_dns_name;
use crate::yaml::Node;
use crate::{Error, Problems, Result};

/// The cluster's address ranges, and who may reach it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Network {
    /// Who may reach the Talos and Kubernetes APIs on the machines. `auto`, the default, is the caller's address.
    #[doc(hidden)]
    pub admin_cidrs: Vec<AdminRange>,
    /// Who may reach the Kubernetes API, in place of `adminCidrs`.
    kubernetes_api_cidrs: Option<Vec<AdminRange>>,
    /// Who may reach the Talos API, in place of `adminCidrs`.
    talos_api_cidrs: Option<Vec<AdminRange>>,
    /// Default: 10.244.0.0/16. For dual stack, add an IPv6 range here and to `serviceSubnets`.
    pub pod_subnets: Vec<Cidr>,
    /// Default: 10.96.0.0/12.
    pub service_subnets: Vec<Cidr>,
    /// Encrypts the traffic between nodes with WireGuard. It needs Talos's discovery service.
    pub kube_span: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Api {
    Kubernetes,
    Talos,
}

impl Api {
    pub const BOTH: [Self; 2] = [Self::Kubernetes, Self::Talos];
}

impl Default for Network {
    fn default() -> Self {
        const PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
        const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 12);
        Self {
            admin_cidrs: vec![AdminRange::Auto],
            kubernetes_api_cidrs: None,
            talos_api_cidrs: None,
            kube_span: false,
            pod_subnets: vec![Cidr(PODS.into())],
            service_subnets: vec![Cidr(SERVICES.into())],
        }
    }
}

impl Network {
    /// The key that says who may reach an API, and its ranges.
    #[doc(hidden)]
    pub fn admitted_to(&self, api: Api) -> (&'static str, &[AdminRange]) {
        match (api, &self.kubernetes_api_cidrs, &self.talos_api_cidrs) {
            (Api::Kubernetes, Some(ranges), _) => ("kubernetesApiCidrs", ranges),
            (Api::Talos, _, Some(ranges)) => ("talosApiCidrs", ranges),
            _ => ("adminCidrs", &self.admin_cidrs),
        }
    }

    /// Kubernetes wants the first ranges in the nodes' own family.
    pub(super) fn default_to_ipv6(&mut self, root: &Node) {
        const PODS: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, 0x10, 0x244, 0, 0, 0, 0, 0), 56);
        const SERVICES: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, 0x10, 0x96, 0, 0, 0, 0, 0), 112);
        for (key, ranges, default) in
            [("podSubnets", &mut self.pod_subnets, PODS), ("serviceSubnets", &mut self.service_subnets, SERVICES)]
        {
            if root.get("network").and_then(|network| network.get(key)).is_none() {
                *ranges = vec![Cidr(default.into())];
            }
        }
    }

    pub(super) fn check(&self, side: Side, root: &Node, problems: &mut Problems) {
        for (key, ranges) in Api::BOTH.map(|api| self.admitted_to(api)) {
            let written = root.get("network").and_then(|network| network.get(key));
            if side == Side::Public && ranges.is_empty() && written.is_some_and(|list| list.items().is_empty()) {
                let error = Error::input(format!("with no `{key}` nobody could reach the cluster to set it up"));
                problems.add(error.at(root.place_of(&["network", key])).with_hint("write [auto], or list ranges"));
            }
        }
    }
}

/// An address range with no host bits set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Cidr(pub IpNet);

impl TryFrom<String> for Cidr {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.trim().parse::<IpNet>() {
            Ok(range) if range == range.trunc() => Ok(Self(range)),
            // Either reading could be meant, and for a firewall they differ by a whole network.
            Ok(range) => Err(Error::input(format!(
                "`{text}` has host bits set: write {} for the range or {} for the address",
                range.trunc(),
                IpNet::from(range.addr())
            ))),
            Err(_) => Err(Error::input(format!("`{text}` is not an address range such as 10.0.0.0/16"))),
        }
    }
}

/// Whether two ranges have an address in common.
#[doc(hidden)]
pub fn overlap(one: impl Into<IpNet>, other: impl Into<IpNet>) -> bool {
    let (one, other): (IpNet, IpNet) = (one.into(), other.into());
    one.contains(&other) || other.contains(&one)
}

/// `auto`, an address or a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
#[doc(hidden)]
pub enum AdminRange {
    Auto,
    Fixed(IpNet),
}

impl TryFrom<String> for AdminRange {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match text.trim().parse::<IpAddr>() {
            Ok(address) => Ok(Self::Fixed(address.into())),
            Err(_) if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(_) => Cidr::try_from(text).map(|Cidr(range)| Self::Fixed(range)),
        }
    }
}

/// A DNS name or an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub enum Host {
    /// In lower case, with no dot at the end.
    Name(String),
    /// Of either family.
    Address(IpAddr),
}

impl Host {
    /// Such as `https://[2001:db8::1]:6443`.
    #[doc(hidden)]
    pub fn https_url(&self, port: u16) -> String {
        match self {
            Self::Address(IpAddr::V6(address)) => format!("https://[{address}]:{port}"),
            _ => format!("https://{self}:{port}"),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
        match name.parse() {
            Ok(address) => Ok(Self::Address(address)),
            Err(_) if is_dns_name(&name) => Ok(Self::Name(name)),
            Err(_) => Err(Error::input("expected a DNS name or an address, with no scheme, port or path")),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}
