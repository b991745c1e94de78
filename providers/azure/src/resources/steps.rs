//! The steps that every driver of a tagged resource shares.

use std::collections::HashSet;

use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Progress, Result};

use super::read_all;
use crate::account::{Account, name_taken};
use crate::arm::{Id, Life, Record, overlay};
use crate::tags::purpose;

/// An interrupted run can leave any resource in the middle of an operation.
pub fn unfinished(record: &Record) -> Option<Diff> {
    match record.life() {
        Life::Ready => None,
        Life::Failed => Some(Diff::Update("its last operation failed".to_owned())),
        _ => Some(Diff::Update(record.activity())),
    }
}

impl Account {
    /// What is marked with the cluster's name. Lists lag behind writes, so each name that they lack is asked for.
    pub async fn observe(&self, kind: &'static str, resource_type: &str, names: Vec<String>) -> Result<Vec<Record>> {
        if !self.has_group().await? {
            return Ok(Vec::new());
        }
        let listed = self.arm.list::<Record>(&self.group.all(resource_type), &[]).await?;
        let Some(mut all) = listed else { return Ok(Vec::new()) };
        let listed: HashSet<_> = all.iter().map(Record::name).collect();
        let unlisted = names.iter().filter(|name| !listed.contains(*name)).map(|name| self.id(resource_type, name));
        all.extend(read_all(unlisted.map(|id| async move { self.arm.get(&id).await }).collect()).await?);
        let (marked, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|record| self.is_marked(record, Some(purpose::INFRASTRUCTURE)));
        self.saw_strangers(kind, others.iter().map(Record::name).collect());
        Ok(marked)
    }

    /// A PUT would overwrite a stranger's resource, so a create looks first. `None` means that the name is free.
    pub async fn claim(&self, kind: &str, id: &Id, progress: &Progress) -> Result<Option<Record>> {
        if self.take_vacancy(id) {
            return Ok(None);
        }
        match self.arm.settled(id, progress).await? {
            Some(record) if !self.owns(&record) => Err(name_taken(kind, id.name())),
            record => Ok(record),
        }
    }

    /// Looks first, since the name may have passed to a stranger while the plan waited for its approval.
    pub async fn remove(&self, record: &Record, progress: &Progress) -> Result<()> {
        match self.arm.get(&record.id).await? {
            Some(now) if now.life() == Life::Deleting => self.arm.settled(&now.id, progress).await.map(drop),
            Some(now) if now.tags.owner() == record.tags.owner() => {
                // An interrupted run may have left an interface's machine in mid-deletion.
                if let Some(machine) = Id::referred_by(&now.properties["virtualMachine"]) {
                    self.arm.settled(&machine, progress).await?;
                }
                self.arm.delete(&now.id, progress).await
            }
            _ => Ok(()),
        }
    }

    pub fn tag_change(&self, record: &Record) -> Diff {
        if record.tags.include(&self.tags()) { Diff::Same } else { Diff::Update("tags".to_owned()) }
    }

    pub async fn retag(&self, record: &Record, progress: &Progress) -> Result<Record> {
        self.arm.tag(&record.id, "Merge", json!(self.tags()), progress).await?;
        self.reread(&record.id, progress).await
    }

    pub async fn reread(&self, id: &Id, progress: &Progress) -> Result<Record> {
        self.arm.settled(id, progress).await?.ok_or_else(vanished)
    }

    /// Revives a failed resource as it is.
    pub async fn put_back(&self, id: &Id, progress: &Progress) -> Result<Record> {
        self.amend(id, &json!({}), progress).await
    }

    /// Sends back all that others have added, as a PUT without it would delete it. Azure ignores the read-only fields.
    pub async fn amend(&self, id: &Id, changes: &Value, progress: &Progress) -> Result<Record> {
        let mut whole: Value = self.arm.get_as(id, &[]).await?.ok_or_else(vanished)?;
        overlay(&mut whole, changes);
        self.arm.put(id, &whole, progress).await
    }
}

pub fn vanished() -> Error {
    Error::transient("it has gone")
}
