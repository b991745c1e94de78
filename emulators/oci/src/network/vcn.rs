//! Virtual cloud networks. Each comes with a route table and a security list.

use std::net::Ipv6Addr;

use ipnet::{Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};
use talos_cloud_emulator_world::NetworkId;

use super::{RouteTable, SecurityList, check_dns_label, check_range, overlap};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Head, Kind, Nothing, Ocid, Phase, Update, endpoints};
use crate::tenancy::Tenancy;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vcn {
    cidr_block: Ipv4Net,
    pub cidr_blocks: Vec<Ipv4Net>,
    pub ipv6_cidr_blocks: Option<[Ipv6Net; 1]>,
    pub dns_label: Option<String>,
    pub default_route_table_id: Ocid,
    pub default_security_list_id: Ocid,
    #[serde(skip)]
    pub network: NetworkId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    cidr_block: Option<Ipv4Net>,
    cidr_blocks: Option<Vec<Ipv4Net>>,
    dns_label: Option<String>,
    #[serde(default)]
    is_ipv6_enabled: bool,
    is_oracle_gua_allocation_enabled: Option<bool>,
}

impl Kind for Vcn {
    const NAME: &str = "vcn";
    const FILTERS: &[&str] = &["displayName", "lifecycleState"];
}

impl Update for Vcn {
    type Changes = Nothing;
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Vcn>("/vcns")
        .post_once("/vcns", create)
        .put("/vcns/{id}", endpoints::update::<Vcn>)
        .delete("/vcns/{id}", endpoints::delete::<Vcn>)
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, request) = tenancy.draft::<Vcn, Request>(call, call.object()?)?;
    require(request.cidr_block.is_none() || request.cidr_blocks.is_none(), "Give cidrBlock or cidrBlocks, not both")?;
    let blocks = request.cidr_blocks.unwrap_or_else(|| Vec::from_iter(request.cidr_block));
    for (index, block) in blocks.iter().enumerate() {
        check_range(*block)?;
        require((16..=30).contains(&block.prefix_len()), format!("The CIDR {block} must be between /16 and /30"))?;
        require(blocks[..index].iter().all(|other| !overlap(*other, *block)), "The CIDR blocks overlap")?;
    }
    check_dns_label(request.dns_label.as_deref())?;
    let has_ipv6 = request.is_ipv6_enabled && request.is_oracle_gua_allocation_enabled != Some(false);
    let id = Vcn::add(tenancy, head, blocks, has_ipv6, request.dns_label)?;
    tenancy.set_phase_after(1, &id, Phase::Ready);
    tenancy.show::<Vcn>(&id)
}

impl Vcn {
    pub fn add(
        tenancy: &mut Tenancy,
        head: Head,
        cidr_blocks: Vec<Ipv4Net>,
        has_ipv6: bool,
        dns_label: Option<String>,
    ) -> Result<Ocid> {
        let cidr_block = *cidr_blocks.first().ok_or_else(|| ApiError::missing("cidrBlocks"))?;
        let number = tenancy.store.all::<Self>().count() as u16;
        let prefix = Ipv6Addr::new(0x2001, 0xdb8, 0xc000 | number, 0x4a00, 0, 0, 0, 0);
        let table = head.child::<RouteTable>(&format!("Default Route Table for {}", head.name));
        let list = head.child::<SecurityList>(&format!("Default Security List for {}", head.name));
        let vcn = Self {
            cidr_block,
            cidr_blocks,
            ipv6_cidr_blocks: has_ipv6.then(|| [Ipv6Net::new_assert(prefix, 56)]),
            dns_label,
            default_route_table_id: tenancy.store.insert(table, RouteTable::new(&head.id, Vec::new())),
            default_security_list_id: tenancy.store.insert(list, SecurityList::default_of(&head.id, has_ipv6)?),
            network: NetworkId(tenancy.world.next_id()),
        };
        Ok(tenancy.store.insert(head, vcn))
    }
}
