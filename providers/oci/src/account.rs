//! A compartment as one cluster sees it.

use std::sync::Arc;

use serde_json::{Value, json};
use talos_cloud_core::{Error, ErrorClass, Found, Owner, Progress, Result};
use talos_cloud_http::{Commons, Dialer};
use tokio::time::Instant;

use crate::client::{Client, Entity, Life, Ocid, Record, Service};
use crate::image::Uploader;
use crate::resources::vnic::Vnics;
use crate::tags::{self, Tags};

/// For how many polls a deletion waits for its last user to let go, as a terminated instance's VNIC soon does.
const RELEASE_POLLS: u32 = 240;

pub struct Account {
    pub client: Client,
    pub dialer: Dialer,
    pub owner: Owner,
    pub compartment: Ocid,
    /// The user's, for everything that the cluster owns.
    pub tags: Tags,
    /// One for all clusters, so that many images at once take the memory of one.
    pub uploader: Arc<Uploader>,
    pub vnics: Vnics,
}

impl Account {
    pub fn scope(&self) -> String {
        format!("{} in {}", self.compartment, self.client.region())
    }

    /// What the clusters of this compartment and region share.
    pub fn commons(&self) -> Commons {
        self.client.commons.within(&self.scope())
    }

    pub fn tags_for(&self, name: &str) -> Tags {
        self.tags.clone().of_cluster(&self.owner).with(tags::NAME, name)
    }

    /// Everything of a kind that carries the cluster's name.
    pub async fn namesakes<T: Entity>(&self) -> Result<Vec<Record<T>>> {
        let list = self.client.get(T::SERVICE, &[T::COLLECTION]).compartment(self.home_of::<T>());
        list.tagged(|tags| self.is_namesake(tags)).await
    }

    /// The same less the dead, which stay listed for hours.
    pub async fn all<T: Entity>(&self) -> Result<Vec<Record<T>>> {
        let mut all = self.namesakes::<T>().await?;
        all.retain(|record| record.life() != Life::Gone);
        // Pages shift while things are made, so one may come twice.
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all.dedup_by(|a, b| a.id == b.id);
        Ok(all)
    }

    /// What this tool made under the cluster's name.
    pub async fn list<T: Entity>(&self) -> Result<Vec<Found<Record<T>>>> {
        Ok(self.marked(self.all().await?))
    }

    /// Those that `up` made. Of two with one name, this cluster's living one comes first.
    pub fn marked<T>(&self, records: impl IntoIterator<Item = Record<T>>) -> Vec<Found<Record<T>>> {
        let found = |record: Record<T>| {
            let name = record.tags.get(tags::NAME)?.to_owned();
            Some(Found::new(name, record.tags.owner(), record))
        };
        let mut marked: Vec<_> = records.into_iter().filter_map(found).collect();
        marked.sort_by_key(|found| (found.owner.as_ref() != Some(&self.owner.id), !found.state.life().is_alive()));
        marked
    }

    pub fn is_namesake(&self, tags: &Tags) -> bool {
        tags.get(tags::CLUSTER) == Some(self.owner.name.as_str())
    }

    /// A request's body, completed with the compartment and the tags.
    pub fn body<T: Entity>(&self, tags: &Tags, mut body: Value) -> Value {
        body["compartmentId"] = json!(self.home_of::<T>());
        tags.on(body)
    }

    pub async fn create<T: Entity>(&self, tags: &Tags, body: Value) -> Result<Record<T>> {
        let call = self.client.post(T::SERVICE, &[T::COLLECTION]).json(self.body::<T>(tags, body));
        Ok(call.create().await?.0)
    }

    /// Sends what `change` makes of the resource as it is now, unless somebody else changes it meanwhile.
    pub async fn update<T: Entity>(&self, id: &Ocid, change: impl FnOnce(&Record<T>) -> Value) -> Result<Record<T>> {
        let path = [T::COLLECTION, id.as_str()];
        let current = self.client.get(T::SERVICE, &path).settling(true).send().await?;
        let call = self.client.put(T::SERVICE, &path).json(change(&current.json()?));
        Ok(call.if_match(current.header("etag")).read().await?)
    }

    pub async fn retag<T: Entity>(&self, record: &Record<T>, wanted: &Tags) -> Result<Record<T>> {
        self.update(&record.id, |now| now.tags.lacking(wanted).unwrap_or_else(|| now.tags.clone()).on(json!({}))).await
    }

    /// Deletes it and waits until it is gone. If something else keeps using it, the error is `Refused`.
    pub async fn delete<T: Entity>(&self, record: &Record<T>, progress: &Progress) -> Result<()> {
        let (client, mut pauses) = (&self.client, self.client.pauses());
        let give_up = Instant::now() + client.pace.poll * RELEASE_POLLS;
        let mut current = Some(record.clone());
        while let Some(record) = current.filter(|record| record.life() != Life::Gone) {
            let request = client.delete(T::SERVICE, &[T::COLLECTION, record.id.as_str()]);
            let sent = if record.life() == Life::Going { Ok(()) } else { request.ensure_going::<T>(&record.id).await };
            let obstacle = match sent {
                Ok(()) if client.await_gone::<T>(&record.id, progress).await? => break,
                Ok(()) => Error::refused("OCI accepted the deletion and then gave it up"),
                Err(error) if error.class() == ErrorClass::Conflict => error,
                Err(error) => return Err(error),
            };
            if record.life() != Life::Changing && Instant::now() > give_up {
                let hint = "something that this cluster did not make still uses it: delete that, then run the same \
                            command";
                return Err(obstacle.with_class(ErrorClass::Refused).with_hint(hint));
            }
            progress.note(obstacle.message());
            pauses.next().await;
            current = client.look(&record.id).await?;
        }
        Ok(())
    }

    fn home_of<T: Entity>(&self) -> &Ocid {
        if T::SERVICE == Service::HomeIdentity { &self.client.tenancy } else { &self.compartment }
    }
}
