//! The tags that mark what we make. Live clusters are found by them, so they never change.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{ClusterId, Owner};

pub const CLUSTER: &str = "talos-cloud-cluster";
pub const CLUSTER_ID: &str = "talos-cloud-cluster-id";
/// Display names can repeat and be edited, so this is what a resource is known by.
pub const NAME: &str = "talos-cloud-name";
pub const ROLE: &str = "talos-cloud-role";
pub const POOL: &str = "talos-cloud-pool";
/// The name of a cached image, which belongs to no cluster.
pub const IMAGE: &str = "talos-cloud-image";
/// The role of the load balancers and volumes that the cluster's controllers make.
pub const WORKLOAD: &str = "workload";
pub const PREFIX: &str = "talos-cloud-";

/// A dynamic group can match only defined tags.
pub const NAMESPACE: &str = "TalosCloud";
pub const DEFINED_CLUSTER_ID: &str = "ClusterId";
pub const DEFINED_ROLE: &str = "Role";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tags {
    #[serde(rename = "freeformTags")]
    pub freeform: BTreeMap<String, String>,
    #[serde(rename = "definedTags")]
    pub defined: BTreeMap<String, BTreeMap<String, Value>>,
}

impl Tags {
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        *slot(&mut self.freeform, key) = value.to_string();
        self
    }

    #[must_use]
    pub fn with_defined(mut self, namespace: &str, key: &str, value: impl Into<Value>) -> Self {
        *slot(slot(&mut self.defined, namespace), key) = value.into();
        self
    }

    #[must_use]
    pub fn of_cluster(self, owner: &Owner) -> Self {
        self.with(CLUSTER, &owner.name).with(CLUSTER_ID, &owner.id)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.freeform.get(key).map(String::as_str)
    }

    pub fn owner(&self) -> Option<ClusterId> {
        ClusterId::new(self.get(CLUSTER_ID)?).ok()
    }

    /// These with `wanted` over them, unless that changes nothing. Tenancies add tags of their own, which stay.
    pub fn lacking(&self, wanted: &Self) -> Option<Self> {
        let mut all = wanted.freeform.iter().fold(self.clone(), |all, (key, value)| all.with(key, value));
        for (namespace, keys) in &wanted.defined {
            all = keys.iter().fold(all, |all, (key, value)| all.with_defined(namespace, key, value.clone()));
        }
        (all.freeform != self.freeform || all.defined != self.defined).then_some(all)
    }

    /// The request's body with these tags in it.
    pub fn on(&self, mut body: Value) -> Value {
        body["freeformTags"] = json!(self.freeform);
        body["definedTags"] = json!((!self.defined.is_empty()).then_some(&self.defined));
        body
    }
}

/// Keys are the same whatever their case.
fn slot<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    let known = map.keys().find(|known| known.eq_ignore_ascii_case(key)).cloned();
    map.entry(known.unwrap_or_else(|| key.to_owned())).or_default()
}
