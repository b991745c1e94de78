//! VNICs. Each instance and each load balancer has one, which holds its addresses and security groups.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Subnet, check_groups};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Entry, Kind, Ocid, Update, endpoints};
use crate::tenancy::Tenancy;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vnic {
    availability_domain: String,
    is_primary: bool,
    pub subnet_id: Ocid,
    pub nsg_ids: Vec<Ocid>,
    pub hostname_label: Option<String>,
    pub private_ip: Ipv4Addr,
    pub public_ip: Option<Ipv4Addr>,
    pub ipv6_addresses: Option<[Ipv6Addr; 1]>,
    skip_source_dest_check: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VnicRequest {
    pub subnet_id: Ocid,
    #[serde(default)]
    pub nsg_ids: Vec<Ocid>,
    pub private_ip: Option<Ipv4Addr>,
    pub assign_public_ip: Option<bool>,
    #[serde(default)]
    pub assign_ipv6_ip: bool,
    pub assign_private_dns_record: Option<bool>,
    pub hostname_label: Option<String>,
    #[serde(default)]
    pub skip_source_dest_check: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    nsg_ids: Option<Vec<Ocid>>,
    skip_source_dest_check: Option<bool>,
}

impl Kind for Vnic {
    const NAME: &str = "vnic";

    fn uses(&self) -> Vec<&Ocid> {
        self.nsg_ids.iter().chain([&self.subnet_id]).collect()
    }
}

impl Update for Vnic {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, tenancy: &Tenancy, call: &Call) -> Result<()> {
        self.nsg_ids = changes.nsg_ids.unwrap_or(self.nsg_ids.clone());
        self.skip_source_dest_check = changes.skip_source_dest_check.unwrap_or(self.skip_source_dest_check);
        check_groups(tenancy, call, &self.nsg_ids, &tenancy.find::<Subnet>(call, &self.subnet_id)?.vcn_id)
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes.get("/vnics/{id}", get).put("/vnics/{id}", endpoints::update::<Vnic>).get("/privateIps", private_ips)
}

impl Vnic {
    /// Those that the machine itself knows.
    pub fn own_addresses(&self) -> impl Iterator<Item = IpAddr> + use<> {
        [self.private_ip.into()].into_iter().chain(self.ipv6_addresses.into_iter().flatten().map(IpAddr::V6))
    }
}

impl VnicRequest {
    /// `domain` is the instance's. A load balancer has none.
    pub fn admit(self, tenancy: &mut Tenancy, call: &Call, domain: Option<&str>) -> Result<Vnic> {
        let subnet = tenancy.ready::<Subnet>(call, &self.subnet_id)?;
        let in_reach =
            subnet.availability_domain.as_deref().zip(domain).is_none_or(|(own, it)| own.eq_ignore_ascii_case(it));
        require(in_reach, format!("Subnet {} is in another availability domain", self.subnet_id))?;
        check_groups(tenancy, call, &self.nsg_ids, &subnet.vcn_id)?;
        let is_public = self.assign_public_ip.unwrap_or(!subnet.is_private());
        require(!is_public || !subnet.is_private(), "Public IP addresses are prohibited in this subnet")?;
        self.check_hostname(tenancy, subnet)?;
        Ok(Vnic {
            availability_domain: domain.map_or_else(|| call.region.domains().remove(0), str::to_owned),
            is_primary: true,
            private_ip: subnet.free_address(tenancy, self.private_ip)?,
            ipv6_addresses: self
                .assign_ipv6_ip
                .then(|| subnet.free_ipv6_address(tenancy).map(|it| [it]))
                .transpose()?,
            public_ip: is_public.then(|| tenancy.next_public_address()),
            subnet_id: self.subnet_id,
            nsg_ids: self.nsg_ids,
            hostname_label: self.hostname_label,
            skip_source_dest_check: self.skip_source_dest_check,
        })
    }

    fn check_hostname(&self, tenancy: &Tenancy, subnet: &Entry<Subnet>) -> Result<()> {
        let Some(label) = &self.hostname_label else { return Ok(()) };
        require(subnet.dns_label.is_some(), "Dns not enabled for subnet, so hostnameLabel cannot be set")?;
        require(self.assign_private_dns_record != Some(false), "hostnameLabel needs assignPrivateDnsRecord")?;
        let is_plain =
            label.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') && label.trim_matches('-') == label;
        require(is_plain && (1..=63).contains(&label.len()), "Invalid hostnameLabel")?;
        let is_taken = subnet.vnics(tenancy).any(|vnic| vnic.hostname_label.as_ref() == Some(label));
        if is_taken {
            Err(ApiError::conflict(format!("Hostname {label} is already used in the subnet")))
        } else {
            Ok(())
        }
    }
}

/// A VNIC is gone as soon as its instance is, although the attachment still names it.
fn get(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let is_live = tenancy.find::<Vnic>(call, call.id())?.head.is_live();
    if is_live { tenancy.show::<Vnic>(call.id()) } else { Err(ApiError::not_found()) }
}

fn private_ips(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    match call.optional("vnicId") {
        Some(id) => tenancy.find::<Vnic>(call, id).map(drop)?,
        None => tenancy.find::<Subnet>(call, call.required("subnetId")?).map(drop)?,
    }
    let addresses = tenancy.listed::<Vnic>(call)?.into_iter().filter(|vnic| vnic.head.is_live()).map(|vnic| {
        json!({
            "id": vnic.head.id.replacen("vnic", "privateip", 1),
            "compartmentId": vnic.head.compartment,
            "displayName": vnic.head.name,
            "timeCreated": vnic.head.time_created,
            "vnicId": vnic.head.id,
            "subnetId": vnic.subnet_id,
            "ipAddress": vnic.private_ip,
            "hostnameLabel": vnic.hostname_label,
            "isPrimary": true,
        })
    });
    call.page(tenancy, call.filter(&["subnetId", "vnicId", "ipAddress"], addresses)?)
}
