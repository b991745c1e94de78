//! The rights of the cloud controller and the CSI driver, which act as the control planes they run on.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Error, Found, Owner, Progress, Result};

use super::part::{Mend, Part};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service, is_forbidden};
use crate::tags::{DEFINED_CLUSTER_ID, DEFINED_ROLE, NAMESPACE};

const DESCRIPTION: &str = "Made by talos-cloud for a cluster's cloud controller and CSI driver";
const NO_RIGHTS: &str = "making the dynamic group and policy needs rights in the tenancy: get those, or have an \
                         administrator make both as docs/oci.md shows and write `identity: false` under `oci`";

/// It is unique in the tenancy, and within the limit of 100 characters.
pub fn unique_name(owner: &Owner) -> String {
    format!("talos-{}-{}", owner.name.prefix(), owner.id).chars().take(100).collect()
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DynamicGroup {
    pub name: String,
    /// Lists leave it out in a tenancy with identity domains.
    matching_rule: Option<String>,
}

#[derive(Clone)]
pub struct DynamicGroupSpec {
    pub name: String,
    pub rule: String,
}

impl Entity for DynamicGroup {
    const SERVICE: Service = Service::HomeIdentity;
    const COLLECTION: &'static str = "dynamicGroups";
}

#[async_trait]
impl Part for DynamicGroup {
    const KIND: &'static str = "dynamic group";
    type Spec = DynamicGroupSpec;

    fn request(_: &str, spec: &DynamicGroupSpec) -> Value {
        json!({"name": spec.name, "description": DESCRIPTION, "matchingRule": spec.rule})
    }

    fn drift(&self, spec: &DynamicGroupSpec) -> Result<Option<Mend>> {
        let mend = || Mend { what: "restore its rule", request: json!({"matchingRule": spec.rule}) };
        Ok(self.matching_rule.as_ref().is_some_and(|rule| !rule.is_empty() && *rule != spec.rule).then(mend))
    }

    async fn list(account: &Account) -> Result<Vec<Found<Record<Self>>>> {
        list_in_tenancy(account).await
    }

    /// The tags that the rule names serve every cluster and are never deleted, which would block the name for days.
    async fn prepare(account: &Account, progress: &Progress) -> Result<()> {
        progress.note(format!("checking the tag namespace {NAMESPACE}"));
        account.client.commons.ask("tags", ensure_tags(account)).await
    }
}

#[derive(Clone, Deserialize)]
pub struct Policy {
    statements: Vec<String>,
}

pub struct PolicySpec {
    pub name: String,
    pub statements: Vec<String>,
}

impl Entity for Policy {
    const SERVICE: Service = Service::HomeIdentity;
    const COLLECTION: &'static str = "policies";
}

#[async_trait]
impl Part for Policy {
    const KIND: &'static str = "policy";
    type Spec = PolicySpec;

    fn request(_: &str, spec: &PolicySpec) -> Value {
        json!({"name": spec.name, "description": DESCRIPTION, "statements": spec.statements})
    }

    fn drift(&self, spec: &PolicySpec) -> Result<Option<Mend>> {
        let mend = || Mend { what: "set its statements", request: json!({"statements": spec.statements}) };
        Ok((self.statements != spec.statements).then(mend))
    }

    async fn list(account: &Account) -> Result<Vec<Found<Record<Self>>>> {
        list_in_tenancy(account).await
    }
}

/// Fails unless the user may see, and so perhaps make, all that the controllers need in the tenancy.
pub async fn check_rights(account: &Account) -> Result<()> {
    let seen = futures::try_join!(account.all::<DynamicGroup>(), account.all::<Policy>(), account.all::<Named>());
    seen.map(drop).map_err(|error| if is_forbidden(&error) { error.with_hint(NO_RIGHTS) } else { error })
}

/// A user with no rights in the tenancy has made nothing there. Another compartment or region may have a cluster of
/// this name, so only this cluster's count.
async fn list_in_tenancy<T: Entity>(account: &Account) -> Result<Vec<Found<Record<T>>>> {
    match account.list().await {
        Ok(all) => Ok(all.into_iter().filter(|found| found.owner.as_ref() == Some(&account.owner.id)).collect()),
        Err(error) if is_forbidden(&error) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// A tag namespace or a tag.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    name: String,
    #[serde(default)]
    is_retired: bool,
}

impl Entity for Named {
    const SERVICE: Service = Service::HomeIdentity;
    const COLLECTION: &'static str = "tagNamespaces";
}

async fn ensure_tags(account: &Account) -> Result<()> {
    let namespace = ensure_named(account, &[Named::COLLECTION], Some(&account.client.tenancy), NAMESPACE).await?;
    for key in [DEFINED_CLUSTER_ID, DEFINED_ROLE] {
        ensure_named(account, &[Named::COLLECTION, namespace.as_str(), "tags"], None, key).await?;
    }
    Ok(())
}

async fn ensure_named(account: &Account, path: &[&str], compartment: Option<&Ocid>, name: &str) -> Result<Ocid> {
    let client = &account.client;
    let list = compartment.into_iter().fold(client.get(Named::SERVICE, path), |list, id| list.compartment(id));
    let all: Vec<Record<Named>> = list.settling(true).all().await?;
    match all.into_iter().find(|each| each.name.eq_ignore_ascii_case(name) && each.life() != Life::Gone) {
        Some(found) if found.is_retired || found.life() == Life::Going => {
            Err(Error::refused(format!("`{name}` among the tenancy's tags is retired"))
                .with_hint("reactivate it under Tag Namespaces in the OCI Console"))
        }
        Some(found) => Ok(found.id),
        None => {
            let body = json!({"compartmentId": compartment, "name": name, "description": "Marks talos-cloud's nodes"});
            Ok(client.post(Named::SERVICE, path).json(body).create::<Named>().await?.0.id)
        }
    }
}
