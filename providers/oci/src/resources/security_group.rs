//! Network security groups. Our rules are known by their description, and anybody else's stay.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::json;
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use super::part::upkeep;
use super::rule::{Permit, Rule};
use super::steps;
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};

const RULES_PER_REQUEST: usize = 25;

pub struct SecurityGroups(pub Arc<Account>);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub vcn_id: Ocid,
}

impl Entity for Group {
    const COLLECTION: &'static str = "networkSecurityGroups";
}

#[derive(Clone)]
pub struct SecurityGroup {
    pub record: Record<Group>,
    rules: Vec<Listed>,
}

pub struct SecurityGroupSpec {
    pub vcn: Ocid,
    pub permits: Vec<Permit>,
}

#[derive(Clone, Deserialize)]
struct Listed {
    id: String,
    #[serde(flatten)]
    rule: Rule,
}

impl SecurityGroup {
    /// The rules to add, and the ids of those to remove, repeats among them.
    fn changes(&self, spec: &SecurityGroupSpec) -> (Vec<Rule>, Vec<&str>) {
        let mut missing: BTreeSet<_> = spec.permits.iter().map(|permit| permit.rule(&self.record.id)).collect();
        let ours = self.rules.iter().filter(|listed| listed.rule.is_ours());
        let surplus = ours.filter(|listed| !missing.remove(&listed.rule.normalised()));
        let surplus = surplus.map(|listed| listed.id.as_str()).collect();
        (missing.into_iter().collect(), surplus)
    }
}

impl SecurityGroups {
    async fn with_rules(&self, record: Record<Group>) -> Result<SecurityGroup> {
        let path = [Group::COLLECTION, record.id.as_str(), "securityRules"];
        let rules = match record.life() {
            Life::Ready => self.0.client.get(Service::Core, &path).settling(true).all().await?,
            _ => Vec::new(),
        };
        Ok(SecurityGroup { record, rules })
    }
}

#[async_trait]
impl Resource for SecurityGroups {
    const KIND: &'static str = "security group";
    type Spec = SecurityGroupSpec;
    type State = SecurityGroup;

    async fn list(&self) -> Result<Vec<Found<SecurityGroup>>> {
        let complete = |Found { name, owner, state, .. }| async move {
            Ok(Found::new(name, owner, self.with_rules(state).await?))
        };
        try_join_all(self.0.list().await?.into_iter().map(complete)).await
    }

    fn diff(&self, spec: &SecurityGroupSpec, group: &SecurityGroup) -> Diff {
        let (missing, surplus) = group.changes(spec);
        let count = |verb, count| (count > 0).then(|| format!("{verb} {count} of its rules"));
        steps([upkeep(&group.record, &self.0.tags), count("add", missing.len()), count("remove", surplus.len())])
    }

    async fn create(&self, name: &str, spec: &SecurityGroupSpec, _: &Progress) -> Result<SecurityGroup> {
        let record = self.0.create(&self.0.tags_for(name), json!({"displayName": name, "vcnId": spec.vcn})).await?;
        Ok(SecurityGroup { record, rules: Vec::new() })
    }

    async fn update(&self, spec: &Self::Spec, group: &SecurityGroup, progress: &Progress) -> Result<SecurityGroup> {
        let account = &self.0;
        let mut record = account.ready(&group.record, progress).await?;
        if record.tags.lacking(&account.tags).is_some() {
            record = account.retag(&record, &account.tags).await?;
        }
        // Adding takes no retry token, so only what is missing now is added.
        let group = self.with_rules(record).await?;
        let (missing, surplus) = group.changes(spec);
        let action =
            |name| account.client.post(Service::Core, &[Group::COLLECTION, group.record.id.as_str(), "actions", name]);
        // Removing comes first, or a changed list of admins could pass the limit of 120 rules.
        for ids in surplus.chunks(RULES_PER_REQUEST) {
            action("removeSecurityRules").json(json!({"securityRuleIds": ids})).send().await?;
        }
        for rules in missing.chunks(RULES_PER_REQUEST) {
            action("addSecurityRules").json(json!({"securityRules": rules})).send().await?;
        }
        self.with_rules(group.record.clone()).await
    }

    async fn delete(&self, group: &SecurityGroup, progress: &Progress) -> Result<()> {
        self.0.delete(&group.record, progress).await
    }
}
