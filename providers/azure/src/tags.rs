//! The tags that mark what we make. Live clusters are found by them, so they never change.

use std::collections::BTreeMap;

use serde::Serialize;
use talos_cloud_core::{ClusterId, Owner};

pub const PREFIX: &str = "talos-cloud-";
pub const CLUSTER: &str = "talos-cloud-cluster";
pub const CLUSTER_ID: &str = "talos-cloud-cluster-id";
/// The cloud controller copies the two tags above onto what it makes, but not this one.
pub const PURPOSE: &str = "talos-cloud-purpose";
/// Stays on a resource group that has outlived its cluster, so that the next one of that name can take it over.
pub const MADE_FOR: &str = "talos-cloud-made-for";
/// Marks what belongs to the image cache, and so to no cluster.
pub const CACHE: &str = "talos-cloud-cache";
/// The image that a scale set boots, which must stay for as long as the set may grow.
pub const IMAGE: &str = "talos-cloud-image";
/// A digest of a scale set's user data, which Azure never shows again.
pub const CONFIG: &str = "talos-cloud-config";
/// The most that Azure allows on one resource.
pub const LIMIT: usize = 50;

pub mod purpose {
    /// A group's tags are often copied onto what it holds, so they must not be those of our resources.
    pub const GROUP: &str = "group";
    pub const INFRASTRUCTURE: &str = "infrastructure";
    pub const UPLOAD: &str = "upload";
    pub const VOLUME: &str = "volume";
}

/// Keys are the same whatever their case.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tags(pub BTreeMap<String, String>);

impl Tags {
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.retain(|known, _| !known.eq_ignore_ascii_case(key));
        self.0.insert(key.to_owned(), value.to_string());
        self
    }

    #[must_use]
    pub fn with_all(self, others: &Self) -> Self {
        others.0.iter().fold(self, |all, (key, value)| all.with(key, value))
    }

    #[must_use]
    pub fn of_cluster(self, owner: &Owner) -> Self {
        self.with(CLUSTER, &owner.name).with(CLUSTER_ID, &owner.id)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    pub fn owner(&self) -> Option<ClusterId> {
        ClusterId::new(self.get(CLUSTER_ID)?).ok()
    }

    /// Policies add tags of their own, so further ones are no difference.
    pub fn include(&self, wanted: &Self) -> bool {
        wanted.0.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}
