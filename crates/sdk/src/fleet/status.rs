//! One look at every member.

use serde::Serialize;
use talos_cloud_core::{ClusterName, Error, Result};

use super::planning::is_among;
use super::record::Record;
use super::together::side_by_side;
use super::waves::{DEFAULT_CONCURRENCY, Target, Wave};
use super::{Dropped, Fleet, fingerprint};
use crate::{Cluster, Status};

/// How a fleet is doing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FleetStatus {
    /// The fleet's.
    pub name: String,
    /// Every one of `clusters` is.
    pub healthy: bool,
    /// In the order of their waves.
    pub clusters: Vec<MemberStatus>,
    /// The clusters that the file no longer has.
    pub dropped: Vec<Dropped>,
}

/// How one cluster of a fleet is doing.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberStatus {
    /// Its key under `clusters`.
    pub name: ClusterName,
    /// Where it runs.
    pub provider: String,
    /// Its wave, or one for each of its regions.
    pub waves: Vec<String>,
    /// It could be looked at, and is healthy.
    pub healthy: bool,
    /// Its gates have passed with the files as they are now. Only a plan shows whether it has drifted since.
    pub gate_passed: bool,
    /// `None` if it could not be looked at.
    pub status: Option<Status>,
    /// Why it could not.
    pub error: Option<Error>,
}

impl Fleet {
    /// Looks at these members, or at all if none is named. One that cannot be looked at does not hide the others.
    pub async fn status(&self, clusters: &[String]) -> Result<FleetStatus> {
        self.check_names(clusters)?;
        let record = self.load_record().await?;
        let (mut members, mut looks) = (Vec::<MemberStatus>::new(), Vec::new());
        for wave in &self.definition.waves {
            for target in &wave.targets {
                let gate_passed = self.is_on_record(&record, wave, target);
                if let Some(known) = members.iter_mut().find(|known| known.name == target.name) {
                    known.waves.push(wave.name.clone());
                    known.gate_passed &= gate_passed;
                } else if is_among(&target.name, clusters) {
                    let (name, definition) = (target.name.clone(), &target.member.definition);
                    looks.push(look(self.cluster(definition).with_listener(self.relay(wave, &name))));
                    let (provider, waves) = (definition.spec().provider.clone(), vec![wave.name.clone()]);
                    let (healthy, status, error) = Default::default();
                    members.push(MemberStatus { name, provider, waves, healthy, gate_passed, status, error });
                }
            }
        }
        let seen = self.cancel.guard(async { Ok(side_by_side(DEFAULT_CONCURRENCY, looks).await) }).await?;
        for (member, seen) in members.iter_mut().zip(seen) {
            member.gate_passed &= seen.as_ref().is_ok_and(|(_, fleet)| fleet.as_ref() == Some(&self.definition.name));
            match seen {
                Ok((status, _)) => (member.healthy, member.status) = (status.healthy, Some(status)),
                Err(error) => member.error = Some(error),
            }
        }
        let (name, healthy) = (self.definition.name.clone(), members.iter().all(|member| member.healthy));
        Ok(FleetStatus { name, healthy, clusters: members, dropped: self.dropped(&record).await })
    }

    /// Files that cannot be read are not those that passed.
    fn is_on_record(&self, record: &Record, wave: &Wave, target: &Target) -> bool {
        let digests = fingerprint::of_files(&target.member).ok().zip(fingerprint::of_gate(self, wave).ok());
        digests.is_some_and(|(files, gate)| record.has_passed(target, &files, &gate))
    }
}

/// With the fleet that last changed it.
async fn look(cluster: Cluster) -> Result<(Status, Option<String>)> {
    let fleet = cluster.load_state().await?.and_then(|state| state.rolled_out_by);
    Ok((cluster.status().await?, fleet))
}
