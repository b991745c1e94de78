//! Subnets, and the addresses in them.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{InVcn, RouteTable, SecurityList, Vcn, Vnic, check_dns_label, check_range, overlap};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Create, Entry, Head, Kind, Ocid, Phase, Update, endpoints};
use crate::tenancy::Tenancy;

const MOST_SECURITY_LISTS: usize = 5;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subnet {
    pub vcn_id: Ocid,
    pub cidr_block: Ipv4Net,
    pub ipv6_cidr_block: Option<Ipv6Net>,
    ipv6_cidr_blocks: Option<[Ipv6Net; 1]>,
    pub availability_domain: Option<String>,
    pub dns_label: Option<String>,
    prohibit_internet_ingress: Option<bool>,
    prohibit_public_ip_on_vnic: Option<bool>,
    #[serde(default)]
    pub route_table_id: Ocid,
    #[serde(default)]
    pub security_list_ids: Vec<Ocid>,
    #[serde(skip)]
    pub is_ipv6_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    route_table_id: Option<Ocid>,
    security_list_ids: Option<Vec<Ocid>>,
}

impl Kind for Subnet {
    const NAME: &str = "subnet";

    fn uses(&self) -> Vec<&Ocid> {
        [&self.vcn_id, &self.route_table_id].into_iter().chain(&self.security_list_ids).collect()
    }

    fn derived(subnet: &Entry<Self>, _: &Tenancy) -> Value {
        json!({
            // The field is required, so the real service spells its absence out.
            "cidrBlock": if subnet.is_ipv6_only { "<null>".to_owned() } else { subnet.cidr_block.to_string() },
            "ipv6CidrBlocks": subnet.ipv6_cidr_block.map(|block| [block]),
            "prohibitInternetIngress": subnet.is_private(),
            "prohibitPublicIpOnVnic": subnet.is_private(),
            "virtualRouterIp": subnet.cidr_block.hosts().next(),
            "virtualRouterMac": "00:00:17:00:00:01",
        })
    }
}

impl Create for Subnet {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        let vcn = tenancy.ready::<Vcn>(call, &self.vcn_id)?;
        self.availability_domain.as_deref().map(|name| call.region.domain_number(name)).transpose()?;
        let flags = self.prohibit_internet_ingress.and(self.prohibit_public_ip_on_vnic);
        require(flags.is_none(), "Only one of prohibitInternetIngress and prohibitPublicIpOnVnic may be given")?;
        check_dns_label(self.dns_label.as_deref())?;
        require(self.dns_label.is_none() || vcn.dns_label.is_some(), "DNS is not enabled for the VCN")?;
        self.ipv6_cidr_block = self.ipv6_cidr_block.or(self.ipv6_cidr_blocks.map(|[block]| block));
        self.check_ranges(vcn)?;
        for other in tenancy.store.live::<Self>().filter(|other| other.vcn_id == self.vcn_id) {
            let same_ipv6 = self.ipv6_cidr_block.is_some() && self.ipv6_cidr_block == other.ipv6_cidr_block;
            let clash = same_ipv6 || overlap(self.cidr_block, other.cidr_block);
            require(!clash, format!("The requested CIDR is invalid: subnet {} overlaps with it", other.head.id))?;
            require(self.dns_label.is_none() || self.dns_label != other.dns_label, "The dnsLabel is already in use")?;
        }
        if self.route_table_id.is_empty() {
            self.route_table_id = vcn.default_route_table_id.clone();
        }
        if self.security_list_ids.is_empty() {
            self.security_list_ids.push(vcn.default_security_list_id.clone());
        }
        self.check_references(tenancy, call)
    }
}

impl Update for Subnet {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, tenancy: &Tenancy, call: &Call) -> Result<()> {
        self.route_table_id = changes.route_table_id.unwrap_or(self.route_table_id.clone());
        self.security_list_ids = changes.security_list_ids.unwrap_or(self.security_list_ids.clone());
        self.check_references(tenancy, call)
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Subnet>("/subnets")
        .post_once("/subnets", endpoints::create::<Subnet>)
        .put("/subnets/{id}", endpoints::update::<Subnet>)
        .delete("/subnets/{id}", delete)
}

/// A subnet that is in use accepts the request, and then goes back to being available.
fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    if tenancy.check_unused(&tenancy.target::<Subnet>(call)?.head).is_ok() {
        return endpoints::delete::<Subnet>(tenancy, call);
    }
    let id = call.id().to_owned();
    tenancy.store.set_phase(&id, Phase::Deleting);
    tenancy.after(1, move |tenancy| tenancy.store.set_phase(&id, Phase::Ready));
    Ok(Reply::empty())
}

impl Subnet {
    /// A regional one, with its VCN's security list.
    pub fn new(vcn: &Entry<Vcn>, ranges: (Ipv4Net, Option<Ipv6Net>), route_table_id: Ocid, private: bool) -> Self {
        Self {
            vcn_id: vcn.head.id.clone(),
            cidr_block: ranges.0,
            ipv6_cidr_block: ranges.1,
            prohibit_internet_ingress: Some(private),
            route_table_id,
            security_list_ids: vec![vcn.default_security_list_id.clone()],
            ..Self::default()
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = IpNet> + use<> {
        [self.cidr_block.into()].into_iter().chain(self.ipv6_cidr_block.map(IpNet::V6))
    }

    pub fn is_private(&self) -> bool {
        self.prohibit_internet_ingress.or(self.prohibit_public_ip_on_vnic) == Some(true)
    }

    fn check_ranges(&self, vcn: &Vcn) -> Result<()> {
        let block = self.cidr_block;
        check_range(block)?;
        let fits = block.prefix_len() <= 30 && vcn.cidr_blocks.iter().any(|range| range.contains(&block));
        require(fits, format!("The requested CIDR {block} is invalid: it must be a /30 or more within the VCN's"))?;
        let Some(block) = self.ipv6_cidr_block else { return Ok(()) };
        check_range(block)?;
        let fits = block.prefix_len() == 64 && vcn.ipv6_cidr_blocks.is_some_and(|[range]| range.contains(&block));
        require(fits, format!("The requested IPv6 CIDR {block} is invalid: it must be a /64 within the VCN's"))
    }

    fn check_references(&self, tenancy: &Tenancy, call: &Call) -> Result<()> {
        let count = self.security_list_ids.len();
        require(
            (1..=MOST_SECURITY_LISTS).contains(&count),
            format!("A subnet has 1 to {MOST_SECURITY_LISTS} security lists"),
        )?;
        RouteTable::check_usable(tenancy, call, &self.route_table_id, &self.vcn_id)?;
        self.security_list_ids.iter().try_for_each(|id| SecurityList::check_usable(tenancy, call, id, &self.vcn_id))
    }
}

impl Entry<Subnet> {
    /// The wanted address, or else one from the middle: a client cannot count on which.
    pub fn free_address(&self, tenancy: &Tenancy, wanted: Option<Ipv4Addr>) -> Result<Ipv4Addr> {
        let taken: BTreeSet<_> = self.vnics(tenancy).map(|vnic| vnic.private_ip).collect();
        // The first two addresses and the last are reserved.
        let usable = || self.cidr_block.hosts().skip(1);
        match wanted {
            Some(address) if taken.contains(&address) => {
                Err(ApiError::conflict(format!("IP address {address} is already assigned in subnet {}", self.head.id)))
            }
            Some(address) => {
                let valid = usable().any(|usable| usable == address);
                require(valid, format!("IP address {address} is reserved or not in {}", self.cidr_block))
                    .map(|()| address)
            }
            None => {
                let mut candidates = usable().skip(usable().count() / 2).chain(usable());
                let free = candidates.find(|address| !taken.contains(address));
                free.ok_or_else(|| ApiError::invalid(format!("Subnet {} has no free IP address", self.head.id)))
            }
        }
    }

    pub fn free_ipv6_address(&self, tenancy: &Tenancy) -> Result<Ipv6Addr> {
        let block = self.ipv6_cidr_block.ok_or_else(|| ApiError::invalid("The subnet is not enabled for IPv6"))?;
        Ok(Ipv6Addr::from_bits(block.network().to_bits() | 0x5a1d << 48 | u128::from(tenancy.world.next_id())))
    }

    pub fn vnics<'a>(&'a self, tenancy: &'a Tenancy) -> impl Iterator<Item = &'a Entry<Vnic>> {
        tenancy.store.live::<Vnic>().filter(|vnic| vnic.subnet_id == self.head.id)
    }
}
