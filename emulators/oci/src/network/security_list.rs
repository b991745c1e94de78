//! Security lists, which cover every VNIC of a subnet.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Direction, InVcn, Peer, Rule, Vcn};
use crate::error::{Result, require};
use crate::http::{Call, parse};
use crate::store::{Create, Head, Kind, Ocid, Update};
use crate::tenancy::Tenancy;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecurityList {
    vcn_id: Ocid,
    ingress_security_rules: Vec<Rule>,
    egress_security_rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Changes {
    ingress_security_rules: Option<Vec<Rule>>,
    egress_security_rules: Option<Vec<Rule>>,
}

impl Kind for SecurityList {
    const NAME: &str = "security_list";

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.vcn_id]
    }
}

impl InVcn for SecurityList {
    fn vcn(&self) -> &str {
        &self.vcn_id
    }
}

impl Create for SecurityList {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        self.admit_rules(tenancy.ready::<Vcn>(call, &self.vcn_id)?.ipv6_cidr_blocks.is_some())
    }
}

impl Update for SecurityList {
    type Changes = Changes;

    fn apply(&mut self, changes: Changes, tenancy: &Tenancy, call: &Call) -> Result<()> {
        self.ingress_security_rules = changes.ingress_security_rules.unwrap_or(self.ingress_security_rules.clone());
        self.egress_security_rules = changes.egress_security_rules.unwrap_or(self.egress_security_rules.clone());
        self.admit_rules(tenancy.ready::<Vcn>(call, &self.vcn_id)?.ipv6_cidr_blocks.is_some())
    }
}

impl SecurityList {
    /// The one that a VCN comes with. It admits SSH from anywhere, and lets everything out.
    pub fn default_of(vcn: &str, has_ipv6: bool) -> Result<Self> {
        let everywhere = || ["0.0.0.0/0"].into_iter().chain(has_ipv6.then_some("::/0"));
        let ssh = json!({"destinationPortRange": {"min": 22, "max": 22}});
        let too_big = json!({"protocol": "1", "source": "0.0.0.0/0", "icmpOptions": {"type": 3, "code": 4}});
        let ingress = everywhere().map(|range| json!({"protocol": "6", "source": range, "tcpOptions": ssh}));
        let egress = everywhere().map(|range| json!({"protocol": "all", "destination": range}));
        let mut list = Self {
            vcn_id: vcn.to_owned(),
            ingress_security_rules: parse(ingress.chain([too_big]).collect())?,
            egress_security_rules: parse(egress.collect())?,
        };
        list.admit_rules(has_ipv6).map(|()| list)
    }

    pub fn rules(&self) -> impl Iterator<Item = (Direction, &Rule)> {
        let ingress = self.ingress_security_rules.iter().map(|rule| (Direction::Ingress, rule));
        ingress.chain(self.egress_security_rules.iter().map(|rule| (Direction::Egress, rule)))
    }

    fn admit_rules(&mut self, has_ipv6: bool) -> Result<()> {
        self.ingress_security_rules.iter_mut().try_for_each(|rule| rule.admit(Direction::Ingress, has_ipv6))?;
        self.egress_security_rules.iter_mut().try_for_each(|rule| rule.admit(Direction::Egress, has_ipv6))?;
        let by_range = self.rules().all(|(_, rule)| matches!(rule.peer(), Some(Peer::Range(_))));
        require(by_range, "A security list cannot name a network security group")
    }
}
