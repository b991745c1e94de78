//! The subnets that a cluster can use: those that it would make, or those that the file names.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use talos_cloud_core::spec::{AdminRange, Api, Delivery, Pool, Role};
use talos_cloud_core::{ClusterSpec, Error, Result};

use super::catalogue::{Catalogue, domain_number};
use crate::account::Account;
use crate::client::{Ocid, Record};
use crate::pools::SubnetKind;
use crate::resources::TALOS_PORT;
use crate::resources::network::{SecurityList, Subnet};
use crate::resources::routes::RouteTable;
use crate::resources::rule::is_the_world;
use crate::settings::{Settings, Subnets};

/// The hosts of a subnet at which each kind of member starts. OCI keeps the first two and the last.
pub const BALANCER_HOST: u32 = 10;
pub const CONTROL_PLANE_HOST: u32 = 11;
pub const WORKER_HOST: u32 = 32;

pub struct Sites {
    pub nodes: Vec<Site>,
    pub balancer: Site,
    /// For the load balancers of Kubernetes Services.
    pub services: Site,
    /// One of the existing subnets, if the file names any.
    pub existing: Option<Record<Subnet>>,
}

#[derive(Clone, Debug)]
pub struct Site {
    /// The name of a subnet of ours, or the id of an existing one.
    pub name: String,
    pub origin: Origin,
    pub range: Ipv4Net,
    /// None for a regional one.
    pub domain: Option<u8>,
    pub kind: SubnetKind,
    pub has_ipv6: bool,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// With the index of its /64 in the VCN's /56.
    Ours(u8),
    Existing(Ocid),
}

impl Site {
    pub fn serves(&self, kind: SubnetKind, domain: u8) -> bool {
        self.kind == kind && self.domain.is_none_or(|own| own == domain)
    }

    /// Its usable addresses, from that host on and then from the start.
    pub fn addresses_from(&self, host: u32) -> impl Iterator<Item = Ipv4Addr> {
        let (first, last) = (self.range.network().to_bits(), self.range.broadcast().to_bits());
        let start = first.saturating_add(host).min(last);
        (start..last).chain(first.saturating_add(2)..start).map(Ipv4Addr::from_bits)
    }
}

impl Sites {
    /// The layout of sergelogvinov/terraform-talos.
    pub fn ours(prefix: &str, range: Ipv4Net, domains: impl Iterator<Item = u8>) -> Self {
        let site = |name: String, offset: u32, prefix_len, ipv6_index, domain, kind| Site {
            name: format!("{prefix}-{name}"),
            origin: Origin::Ours(ipv6_index),
            range: Ipv4Net::new_assert(Ipv4Addr::from_bits(range.network().to_bits() + offset), prefix_len),
            domain,
            kind,
            has_ipv6: true,
        };
        let of_domain = |number: u8| {
            let block = |first: u32| (first + u32::from(number)) * 256;
            [
                site(format!("public-{number}"), block(0), 24, 9 + number, Some(number), SubnetKind::Public),
                site(format!("private-{number}"), block(7), 24, 15 + number, Some(number), SubnetKind::Private),
            ]
        };
        Self {
            // No region has more than three, and the layout has room for six.
            nodes: domains.filter(|number| (1..=6).contains(number)).flat_map(of_domain).collect(),
            balancer: site("load-balancer".to_owned(), 0, 26, 0, None, SubnetKind::Public),
            services: site("services".to_owned(), 64, 26, 1, None, SubnetKind::Public),
            existing: None,
        }
    }

    pub async fn read(
        account: &Account,
        spec: &ClusterSpec,
        settings: &Settings,
        catalogue: &Catalogue,
    ) -> Result<Self> {
        let Some(Subnets { public, private, load_balancer }) = &settings.subnets else {
            return Ok(Self::ours(&spec.name.prefix(), settings.range, catalogue.domains.keys().copied()));
        };
        let is_dual_stack = spec.has_ipv6_pods();
        let read = async |id: &Ocid, kind, key, vcn: Option<&Ocid>| {
            let checked = async {
                let (site, subnet) = existing(account, id, kind, settings.range, vcn).await?;
                if is_dual_stack && !site.has_ipv6 && key != "loadBalancer" {
                    return Err(Error::input("it has no IPv6 range for dual stack"));
                }
                if kind == SubnetKind::Public && uses_maintenance_mode(spec) {
                    check_closed(account, &subnet).await?;
                }
                Ok((site, subnet))
            };
            let checked = checked.await;
            checked
                .map_err(|error| error.context(format_args!("subnet {id}")).at(spec.place_in_block(&["subnets", key])))
        };
        let key = if public.contains(load_balancer) { "public" } else { "loadBalancer" };
        let (balancer, subnet) = read(load_balancer, SubnetKind::Public, key, None).await?;
        let mut nodes = Vec::new();
        for (ids, kind, key) in [(public, SubnetKind::Public, "public"), (private, SubnetKind::Private, "private")] {
            for id in ids {
                nodes.push(read(id, kind, key, Some(&subnet.vcn_id)).await?.0);
            }
        }
        Ok(Self { nodes, services: balancer.clone(), balancer, existing: Some(subnet) })
    }
}

async fn existing(
    account: &Account,
    id: &Ocid,
    kind: SubnetKind,
    within: Ipv4Net,
    vcn: Option<&Ocid>,
) -> Result<(Site, Record<Subnet>)> {
    let unseen = || Error::input(format!("it is not in {}, or the user may not see it", account.client.region()));
    let subnet = account.client.look::<Subnet>(id).await?.filter(|each| each.life().is_alive()).ok_or_else(unseen)?;
    let range = subnet.ipv4_range().ok_or_else(|| Error::input("it has no IPv4 range"))?;
    if !within.contains(&range) {
        return Err(Error::input(format!("its range {range} is outside {within}, to which the nodes are pinned"))
            .with_hint("set `oci.networkRange` to the range of the VCN"));
    }
    if vcn.is_some_and(|vcn| *vcn != subnet.vcn_id) {
        return Err(Error::input("it is not in the VCN of the other subnets"));
    }
    if kind == SubnetKind::Public && subnet.prohibit_public_ip_on_vnic {
        return Err(Error::input("it is private, and public addresses are needed here"));
    }
    if account.client.look::<RouteTable>(&subnet.route_table_id).await?.is_some_and(|table| !table.has_default_route())
    {
        return Err(Error::input("it has no route to 0.0.0.0/0, and nodes must pull images")
            .with_hint("route it through an internet gateway, or a private subnet through a NAT gateway"));
    }
    let site = Site {
        name: id.to_string(),
        origin: Origin::Existing(id.clone()),
        range,
        domain: subnet.availability_domain.as_deref().and_then(domain_number),
        kind,
        has_ipv6: subnet.ipv6_cidr_block.is_some(),
    };
    Ok((site, subnet))
}

/// Whether a control plane or a public worker waits in maintenance mode for whoever calls first.
fn uses_maintenance_mode(spec: &ClusterSpec) -> bool {
    let is_open = |range: &AdminRange| matches!(range, AdminRange::Fixed(range) if is_the_world(range));
    let by_api = |pool: &Pool| pool.delivery.map_or(pool.role == Role::ControlPlane, |chosen| chosen == Delivery::Api);
    !spec.network.admitted_to(Api::Talos).1.iter().any(is_open) && spec.pools.iter().any(by_api)
}

/// A subnet's security lists admit traffic whatever the security groups say.
async fn check_closed(account: &Account, subnet: &Subnet) -> Result<()> {
    for id in &subnet.security_list_ids {
        if account.client.look::<SecurityList>(id).await?.is_some_and(|list| list.admits_the_world(TALOS_PORT)) {
            let hint = "anyone could claim a new machine: close port 50000 there, or write `configDelivery: userData`";
            return Err(Error::refused(format!("{id} admits everyone to the Talos API")).with_hint(hint));
        }
    }
    Ok(())
}

/// The load balancer's private address in a VCN of ours.
pub fn balancer_address(range: Ipv4Net) -> Option<Ipv4Addr> {
    Sites::ours("", range, std::iter::empty()).balancer.addresses_from(BALANCER_HOST).next()
}
