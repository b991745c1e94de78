//! Internet and NAT gateways. A VCN may have one of each.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{InVcn, Vcn};
use crate::error::{ApiError, Result};
use crate::http::Call;
use crate::store::{Create, Head, Kind, Ocid, Update};
use crate::tenancy::Tenancy;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InternetGateway {
    pub vcn_id: Ocid,
    pub is_enabled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InternetChanges {
    is_enabled: Option<bool>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NatGateway {
    pub vcn_id: Ocid,
    #[serde(default)]
    pub block_traffic: bool,
    #[serde(skip_deserializing)]
    pub nat_ip: Option<Ipv4Addr>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NatChanges {
    block_traffic: Option<bool>,
}

impl Kind for InternetGateway {
    const NAME: &str = "internet_gateway";

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.vcn_id]
    }
}

impl InVcn for InternetGateway {
    fn vcn(&self) -> &str {
        &self.vcn_id
    }
}

impl Create for InternetGateway {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        check_first(self, tenancy, call, "internet-gateway-count")
    }
}

impl Update for InternetGateway {
    type Changes = InternetChanges;

    fn apply(&mut self, changes: InternetChanges, _: &Tenancy, _: &Call) -> Result<()> {
        self.is_enabled = changes.is_enabled.unwrap_or(self.is_enabled);
        Ok(())
    }
}

impl Kind for NatGateway {
    const NAME: &str = "nat_gateway";

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.vcn_id]
    }
}

impl InVcn for NatGateway {
    fn vcn(&self) -> &str {
        &self.vcn_id
    }
}

impl Create for NatGateway {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        check_first(self, tenancy, call, "nat-gateway-count")?;
        self.nat_ip = Some(tenancy.next_public_address());
        Ok(())
    }
}

impl Update for NatGateway {
    type Changes = NatChanges;

    fn apply(&mut self, changes: NatChanges, _: &Tenancy, _: &Call) -> Result<()> {
        self.block_traffic = changes.block_traffic.unwrap_or(self.block_traffic);
        Ok(())
    }
}

fn check_first<K: InVcn>(gateway: &K, tenancy: &Tenancy, call: &Call, limit: &str) -> Result<()> {
    tenancy.ready::<Vcn>(call, gateway.vcn())?;
    let has_one = tenancy.store.live::<K>().any(|other| other.vcn() == gateway.vcn());
    if has_one { Err(ApiError::limit_exceeded(limit)) } else { Ok(()) }
}
