//! The cluster's resource group. Deleting one destroys all that it holds, so it is deleted only when that is nothing.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use super::steps::unfinished;
use crate::account::{Account, name_taken};
use crate::arm::{Life, Record, types};
use crate::settings::RegionName;
use crate::tags::{self, Tags, purpose};

/// Stands for a kind, under which the group's foreign contents are remembered.
pub const CONTENTS: &str = "contents";

/// What we make and delete. Backups and copies carry their source's tags, so a tag alone does not prove it ours.
const OUR_TYPES: [&str; 10] = [
    types::AVAILABILITY_SET,
    types::BALANCER,
    types::IDENTITY,
    types::INTERFACE,
    types::MACHINE,
    types::NAT_GATEWAY,
    types::NETWORK,
    types::PUBLIC_IP,
    types::SCALE_SET,
    types::SECURITY_GROUP,
];

pub struct Groups(pub Arc<Account>);

#[async_trait]
impl Resource for Groups {
    const KIND: &'static str = "resource group";
    type Spec = RegionName;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        let account = &self.0;
        let Some(group) = account.read_group().await? else { return Ok(Vec::new()) };
        let is_released = self.is_released(&group);
        if !is_released && !account.is_marked(&group, Some(purpose::GROUP)) {
            account.saw_strangers(Self::KIND, vec![group.name()]);
            return Ok(Vec::new());
        }
        let staying = self.staying().await?;
        if is_released && !staying.is_empty() {
            return Ok(Vec::new());
        }
        let foreign = staying.iter().filter(|record| !account.is_marked(record, Some(purpose::VOLUME)));
        account.saw_strangers(CONTENTS, foreign.map(Record::name).collect());
        Ok(vec![self.found(group)])
    }

    async fn find(&self, _: &str) -> Result<Option<Found<Record>>> {
        Ok(self.0.arm.get(&self.0.group).await?.map(|group| self.found(group)))
    }

    fn diff(&self, _: &RegionName, group: &Record) -> Diff {
        let is_tagged = group.tags.include(&self.tags());
        unfinished(group).unwrap_or_else(|| if is_tagged { Diff::Same } else { Diff::Update("tags".to_owned()) })
    }

    async fn create(&self, name: &str, region: &RegionName, progress: &Progress) -> Result<Record> {
        let account = &self.0;
        match account.arm.settled(&account.group, progress).await? {
            None => {
                let body = json!({"location": region, "tags": self.tags()});
                let (group, is_new) = account.arm.put_first(&account.group, &body, progress).await?;
                if is_new {
                    account.made_group();
                }
                Ok(group)
            }
            Some(group) if group.tags.include(&self.tags()) => Ok(group),
            Some(group) if account.owns(&group) || self.is_released(&group) => {
                account.arm.tag(&group.id, "Merge", json!(self.tags()), progress).await?;
                account.reread(&group.id, progress).await
            }
            Some(_) => Err(name_taken(Self::KIND, name)),
        }
    }

    async fn update(&self, region: &RegionName, group: &Record, progress: &Progress) -> Result<Record> {
        self.create(&group.name(), region, progress).await
    }

    fn loss(&self, _: &Record) -> String {
        "only if nothing else is in it".to_owned()
    }

    async fn delete(&self, _: &Record, progress: &Progress) -> Result<()> {
        let (account, arm) = (&self.0, &self.0.arm);
        let group = arm.get(&account.group).await?.filter(|group| account.owns(group) || self.is_released(group));
        let Some(group) = group else { return Ok(()) };
        if group.life() == Life::Deleting {
            return arm.settled(&group.id, progress).await.map(drop);
        }
        if self.staying().await?.is_empty() {
            return arm.delete(&group.id, progress).await;
        }
        let marks = json!({tags::CLUSTER: account.owner.name, tags::CLUSTER_ID: account.owner.id});
        arm.tag(&group.id, "Delete", marks, progress).await
    }
}

impl Account {
    /// Everything in the cluster's group.
    pub async fn contents(&self) -> Result<Vec<Record>> {
        let disks = self.group.all(types::DISK);
        let mut all = self.arm.records(&self.group.join("resources")).await?;
        // That list lags the most. Disks hold data, so Compute itself is asked about them.
        all.retain(|record| !record.id.is_within(&disks));
        all.extend(self.arm.records(&disks).await?);
        Ok(all)
    }
}

impl Groups {
    fn tags(&self) -> Tags {
        self.0.shared_tags().with(tags::PURPOSE, purpose::GROUP).with(tags::MADE_FOR, &self.0.owner.name)
    }

    /// An earlier cluster of this name made it, and had to leave it.
    fn is_released(&self, group: &Record) -> bool {
        group.tags.get(tags::MADE_FOR) == Some(self.0.owner.name.as_str()) && group.tags.owner().is_none()
    }

    fn found(&self, group: Record) -> Found<Record> {
        let owner = if self.is_released(&group) { Some(self.0.owner.id.clone()) } else { group.tags.owner() };
        Found::new(group.name(), owner, group)
    }

    /// What must outlive the cluster: its volumes, and whatever is not its own.
    async fn staying(&self) -> Result<Vec<Record>> {
        let all = self.0.contents().await?;
        let (going, mut rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|record| self.goes_with_cluster(record));
        let going: HashSet<_> = going.into_iter().map(|record| record.id).collect();
        // A machine takes its extensions and its system disk with it.
        rest.retain(|record| {
            let is_system_disk = !record.text("/osType").is_empty();
            let holder = record.managed_by.as_ref().filter(|_| is_system_disk).unwrap_or(&record.id);
            !going.contains(&holder.outermost())
        });
        Ok(rest)
    }

    fn goes_with_cluster(&self, record: &Record) -> bool {
        let types: &[&str] = match record.tags.get(tags::PURPOSE) {
            _ if record.life() == Life::Deleting => return true,
            Some(purpose::INFRASTRUCTURE) => &OUR_TYPES,
            Some(purpose::UPLOAD) => &[types::DISK],
            // The cloud controller's.
            None => &[types::BALANCER, types::PUBLIC_IP],
            Some(_) => &[],
        };
        self.0.owns(record) && types.iter().any(|each| record.id.is_within(&self.0.group.all(each)))
    }
}
