use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, ErrorClass, Found, Progress, Resource, Result};
use tokio::sync::OnceCell;

use crate::api::{Id, RecordSet, Zone};
use crate::labels;
use crate::project::Project;

/// The A and AAAA records of the API's names. Each set is named `NAME/TYPE`.
pub struct DnsRecords {
    project: Arc<Project>,
    wanted_zone: Option<String>,
    zones: OnceCell<Vec<Zone>>,
}

#[derive(Clone)]
pub struct RecordSpec {
    pub zone: Id,
    pub relative_name: String,
    pub kind: &'static str,
    pub ttl: u32,
    pub addresses: BTreeSet<IpAddr>,
}

impl RecordSpec {
    fn is_held_by(&self, set: &RecordSet) -> bool {
        set.records.iter().map(|record| record.value.parse().ok()).collect::<Option<_>>().as_ref()
            == Some(&self.addresses)
    }

    fn records(&self) -> Vec<Value> {
        self.addresses.iter().map(|address| json!({"value": address})).collect()
    }
}

impl DnsRecords {
    pub fn new(project: &Arc<Project>, wanted_zone: Option<String>) -> Self {
        Self { project: project.clone(), wanted_zone, zones: OnceCell::new() }
    }

    /// The file's zone, and any that it named before. Every zone of the project is searched only once in a run.
    pub async fn zones(&self) -> Result<&[Zone]> {
        let search = || async {
            let zones = self.project.api.list::<Zone>(&[("mode", "primary")]).await?;
            let keep = |zone: Zone| async move {
                let is_ours = Some(&zone.name) == self.wanted_zone.as_ref() || self.has_marks(&zone).await?;
                Result::<_>::Ok(is_ours.then_some(zone))
            };
            Result::<_>::Ok(try_join_all(zones.into_iter().map(keep)).await?.into_iter().flatten().collect())
        };
        self.zones.get_or_try_init(search).await.map(Vec::as_slice)
    }

    async fn has_marks(&self, zone: &Zone) -> Result<bool> {
        Ok(!self.project.api.record_sets(zone.id, &[("label_selector", &self.selector())]).await?.is_empty())
    }

    fn selector(&self) -> String {
        format!("{}={}", labels::CLUSTER, self.project.owner.name)
    }

    async fn sets_in(&self, zone: &Zone, filters: &[(&str, &str)]) -> Result<Vec<Found<RecordSet>>> {
        let running = self.project.api.running_actions::<Zone>(zone.id).await?.unwrap_or_default();
        let may_be_going = running.iter().any(|action| action.command == "delete_rrset");
        let sets = self.project.api.record_sets(zone.id, filters).await?;
        Ok(sets.into_iter().map(|set| found(zone, RecordSet { may_be_going, ..set })).collect())
    }
}

/// `None` if the name is not in the zone.
pub fn relative_name<'a>(name: &'a str, zone: &str) -> Option<&'a str> {
    match name.strip_suffix(zone)? {
        "" => Some("@"),
        front => front.strip_suffix('.'),
    }
}

fn found(zone: &Zone, set: RecordSet) -> Found<RecordSet> {
    let front = if set.name == "@" { String::new() } else { format!("{}.", set.name) };
    Found::new(format!("{front}{}/{}", zone.name, set.kind), labels::owner(&set.labels), set)
}

#[async_trait]
impl Resource for DnsRecords {
    const KIND: &'static str = "dns-record";
    type Spec = RecordSpec;
    type State = RecordSet;

    async fn list(&self) -> Result<Vec<Found<RecordSet>>> {
        let selector = self.selector();
        let filters = [("label_selector", selector.as_str())];
        let lists = try_join_all(self.zones().await?.iter().map(|zone| self.sets_in(zone, &filters))).await?;
        Ok(lists.into_iter().flatten().collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found<RecordSet>>> {
        let Some((host, kind)) = name.split_once('/') else { return Ok(None) };
        let zones = self.zones().await?;
        let Some((zone, relative)) = zones.iter().find_map(|zone| Some((zone, relative_name(host, &zone.name)?)))
        else {
            return Ok(None);
        };
        let sets = self.sets_in(zone, &[("name", relative), ("type", kind)]).await?;
        Ok(sets.into_iter().find(|found| found.name == name))
    }

    fn diff(&self, spec: &RecordSpec, set: &RecordSet) -> Diff {
        if set.may_be_going {
            Diff::Update("wait for a deletion in its zone".to_owned())
        } else if !spec.is_held_by(set) {
            Diff::Update(format!(
                "point at {}",
                spec.addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(", ")
            ))
        } else if set.ttl != Some(spec.ttl) {
            Diff::Update(format!("set the TTL to {} s", spec.ttl))
        } else {
            Diff::Same
        }
    }

    async fn create(&self, _: &str, spec: &RecordSpec, _: &Progress) -> Result<RecordSet> {
        let (labels, records) = (self.project.labels(false), spec.records());
        let body = json!({"name": spec.relative_name, "type": spec.kind, "ttl": spec.ttl, "records": records, "labels": labels});
        self.project.api.create_record_set(spec.zone, &body).await
    }

    async fn update(&self, spec: &RecordSpec, set: &RecordSet, _: &Progress) -> Result<RecordSet> {
        let api = &self.project.api;
        match spec.is_held_by(set) {
            _ if set.may_be_going => api.settle::<Zone>(set.zone).await?,
            false => api.act_on_record_set(set, "set_records", &json!({"records": spec.records()})).await?,
            true => api.act_on_record_set(set, "change_ttl", &json!({"ttl": spec.ttl})).await?,
        }
        let sets = api.record_sets(set.zone, &[("name", &set.name), ("type", &set.kind)]).await?;
        sets.into_iter().next().ok_or_else(|| Error::new(ErrorClass::Conflict, "it is gone"))
    }

    async fn delete(&self, set: &RecordSet, _: &Progress) -> Result<()> {
        self.project.api.delete_record_set(set).await
    }
}
