//! Which gates have passed. This is a stored format: every later release must read it.
//!
//! It cannot know of a change that another run has made, so a gate counts only while the cluster's own state names
//! this fleet as the last to change it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use talos_cloud_core::{ClusterName, Result};

use super::Fleet;
use super::waves::Target;

/// In place of a region's name.
const WHOLE: &str = "*";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    clusters: Vec<Known>,
}

/// A cluster that a rollout has worked on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Known {
    name: ClusterName,
    provider: String,
    /// The digest of the files that were last rolled out to it.
    files: String,
    /// The digest of each gate that it has passed since, by region.
    passed: BTreeMap<String, String>,
}

/// A cluster that a rollout has worked on and that still exists, although the fleet file no longer has it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// The key that it had under `clusters`.
    pub name: ClusterName,
    /// Where it runs.
    pub provider: String,
}

impl Known {
    fn is(&self, target: &Target) -> bool {
        self.name == target.name && self.provider == target.member.definition.spec().provider
    }
}

impl Record {
    pub fn has_passed(&self, target: &Target, files: &str, gate: &str) -> bool {
        let known = self.clusters.iter().find(|known| known.is(target) && known.files == files);
        known.and_then(|known| known.passed.get(key(target))).is_some_and(|passed| passed == gate)
    }

    /// Forgets every gate of the cluster.
    pub fn forget(&mut self, target: &Target) {
        self.clusters.iter_mut().filter(|known| known.is(target)).for_each(|known| known.passed.clear());
    }

    /// Makes the target's gate due. A change to one region is also one to the whole.
    pub fn begin(&mut self, target: &Target, files: &str, has_changes: bool) {
        let old = self.clusters.extract_if(.., |known| known.is(target)).next();
        let mut passed = old.filter(|old| old.files == files).map(|old| old.passed).unwrap_or_default();
        passed.retain(|scope, _| scope != key(target) && !(has_changes && scope == WHOLE));
        let provider = target.member.definition.spec().provider.clone();
        self.clusters.push(Known { name: target.name.clone(), provider, files: files.to_owned(), passed });
    }

    pub fn pass(&mut self, target: &Target, gate: &str) {
        if let Some(known) = self.clusters.iter_mut().find(|known| known.is(target)) {
            known.passed.insert(key(target).to_owned(), gate.to_owned());
        }
    }
}

fn key(target: &Target) -> &str {
    target.scope().unwrap_or(WHOLE)
}

impl Fleet {
    pub(super) async fn load_record(&self) -> Result<Record> {
        Ok(self.record_entry().load().await?.unwrap_or_default())
    }

    /// A state that cannot be read counts as one that exists, and does not hold the other clusters up.
    pub(super) async fn dropped(&self, record: &Record) -> Vec<Dropped> {
        let mut dropped = Vec::new();
        for Known { name, provider, .. } in &record.clusters {
            if self.definition.members.get(name).is_none_or(|member| member.definition.spec().provider != *provider)
                && !matches!(self.store.entry(provider, name.as_str()).load::<serde_json::Value>().await, Ok(None))
            {
                dropped.push(Dropped { name: name.clone(), provider: provider.clone() });
            }
        }
        dropped
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_record_of_format_1_loses_nothing() {
        crate::state::tests::assert_nothing_is_lost::<super::Record>("format-1/state", "fleet", "fleet").await;
    }
}
