//! Network security groups. A new one has no rule, not even for egress, and the same rule can be added twice.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Direction, InVcn, Peer, Rule, Vcn, Vnic};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes, parse, take};
use crate::random_text;
use crate::store::{Create, Head, Kind, Nothing, Ocid, Update};
use crate::tenancy::{Tenancy, timestamp};

const MOST_RULES_PER_CALL: usize = 25;
const MOST_RULES: usize = 120;
const MOST_GROUPS_PER_VNIC: usize = 5;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecurityGroup {
    vcn_id: Ocid,
    #[serde(skip)]
    rules: Vec<GroupRule>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupRule {
    id: String,
    direction: Direction,
    time_created: String,
    #[serde(flatten)]
    rule: Rule,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Additions {
    security_rules: Vec<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Removals {
    security_rule_ids: Vec<String>,
}

impl Kind for SecurityGroup {
    const NAME: &str = "network_security_group";

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.vcn_id]
    }
}

impl InVcn for SecurityGroup {
    fn vcn(&self) -> &str {
        &self.vcn_id
    }
}

impl Create for SecurityGroup {
    fn admit(&mut self, _: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()> {
        tenancy.ready::<Vcn>(call, &self.vcn_id).map(drop)
    }
}

impl Update for SecurityGroup {
    type Changes = Nothing;
}

impl SecurityGroup {
    pub fn rules(&self) -> impl Iterator<Item = (Direction, &Rule)> {
        self.rules.iter().map(|it| (it.direction, &it.rule))
    }
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .managed::<SecurityGroup>("/networkSecurityGroups")
        .get("/networkSecurityGroups/{id}/securityRules", list_rules)
        .get("/networkSecurityGroups/{id}/vnics", list_members)
        .post("/networkSecurityGroups/{id}/actions/addSecurityRules", add_rules)
        .post("/networkSecurityGroups/{id}/actions/removeSecurityRules", remove_rules)
}

/// Checks the groups of a VNIC in `vcn`.
pub fn check_groups(tenancy: &Tenancy, call: &Call, ids: &[Ocid], vcn: &str) -> Result<()> {
    require(
        ids.len() <= MOST_GROUPS_PER_VNIC,
        format!("A VNIC can be in at most {MOST_GROUPS_PER_VNIC} security groups"),
    )?;
    ids.iter().try_for_each(|id| SecurityGroup::check_usable(tenancy, call, id, vcn))
}

fn list_rules(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let rules = tenancy.find::<SecurityGroup>(call, call.id())?.rules.iter().map(|rule| render(tenancy, rule));
    call.page(tenancy, call.filter(&["direction"], rules)?)
}

fn list_members(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let group = &tenancy.find::<SecurityGroup>(call, call.id())?.head.id;
    let members = tenancy.store.live::<Vnic>().filter(|vnic| vnic.nsg_ids.contains(group));
    call.page(tenancy, members.map(|vnic| json!({"vnicId": vnic.head.id, "resourceId": vnic.head.parent})).collect())
}

fn add_rules(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let group = tenancy.ready::<SecurityGroup>(call, call.id())?;
    let has_ipv6 = tenancy.find::<Vcn>(call, &group.vcn_id)?.ipv6_cidr_blocks.is_some();
    let requests = call.json::<Additions>()?.security_rules;
    check_batch(requests.len())?;
    if group.rules.len() + requests.len() > MOST_RULES {
        return Err(ApiError::limit_exceeded("securityrules-per-networksecuritygroup-count"));
    }
    let admit = |mut fields| {
        let direction = take(&mut fields, "direction")?.ok_or_else(|| ApiError::missing("direction"))?;
        let mut rule: Rule = parse(Value::Object(fields))?;
        rule.admit(direction, has_ipv6)?;
        if let Some(Peer::Group(id)) = rule.peer() {
            SecurityGroup::check_usable(tenancy, call, id, &group.vcn_id)?;
        }
        Ok(GroupRule { id: random_text(6).to_uppercase(), direction, time_created: timestamp(), rule })
    };
    let rules = requests.into_iter().map(admit).collect::<Result<Vec<_>>>()?;
    let added: Value = rules.iter().map(|rule| render(tenancy, rule)).collect();
    tenancy.store.edit::<SecurityGroup, _>(call.id(), |group| group.rules.extend(rules));
    Ok(Reply::json(json!({"securityRules": added})))
}

fn remove_rules(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let group = tenancy.ready::<SecurityGroup>(call, call.id())?;
    let ids = call.json::<Removals>()?.security_rule_ids;
    check_batch(ids.len())?;
    if !ids.iter().all(|id| group.rules.iter().any(|rule| rule.id == *id)) {
        return Err(ApiError::not_found());
    }
    tenancy.store.edit::<SecurityGroup, _>(call.id(), |group| group.rules.retain(|rule| !ids.contains(&rule.id)));
    Ok(Reply::empty())
}

fn check_batch(rules: usize) -> Result<()> {
    require((1..=MOST_RULES_PER_CALL).contains(&rules), format!("One call takes 1 to {MOST_RULES_PER_CALL} rules"))
}

/// A rule outlives the group that it names, and is then no longer valid.
fn render(tenancy: &Tenancy, rule: &GroupRule) -> Value {
    let mut fields = json!(rule);
    fields["isValid"] = json!(match rule.rule.peer() {
        Some(Peer::Group(id)) => tenancy.store.head(id).is_some_and(Head::is_live),
        _ => true,
    });
    fields
}
