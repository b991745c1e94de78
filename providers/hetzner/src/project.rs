//! A Hetzner project as one cluster sees it: what is ours, and what is a stranger's.

use talos_cloud_core::{Found, Mark, Owner, Result};
use talos_cloud_http::Dialer;

use crate::api::{Api, Id, Named};
use crate::labels::{self, Labels};
use crate::recent::Recent;

pub struct Project {
    pub api: Api,
    pub dialer: Dialer,
    pub owner: Owner,
    pub recent: Recent,
    /// Some of the cluster's things have other names than ours, and are known by a label.
    pub is_adopted: bool,
}

impl Project {
    /// The labels of a resource that serves the whole cluster, or an image's builder.
    pub fn labels(&self, of_builder: bool) -> Labels {
        if of_builder { labels::of_builder(&self.owner) } else { labels::of_cluster(&self.owner) }
    }

    /// What is marked with the cluster's name: either the builders' resources, or all others.
    pub async fn list<T: Named>(&self, of_builder: bool) -> Result<Vec<Found<T>>> {
        let selector = format!("{}={}", labels::CLUSTER, self.owner.name);
        // The builder's kinds and the cluster's are listed together, and share a request.
        let (question, filters) = (format!("{} {selector}", T::COLLECTION), [("label_selector", selector.as_str())]);
        let mut marked = self.api.commons.ask(&question, self.api.list::<T>(&filters)).await?;
        if self.owner.marks.iter().any(is_for::<T>) {
            marked.retain(|entity| self.mark_due_on(entity).is_none());
            for mut entity in self.api.list::<T>(&[]).await? {
                if let Some(mark) = self.mark_due_on(&entity) {
                    entity.labels_mut().extend(mark.labels.clone());
                    marked.push(entity);
                }
            }
        }
        Ok(marked.into_iter().filter(|entity| labels::is_builder(entity.labels()) == of_builder).map(found).collect())
    }

    /// Whatever has that name, whoever owns it.
    pub async fn find<T: Named>(&self, name: &str) -> Result<Option<Found<T>>> {
        if self.is_adopted
            && let Some(ours) = self.list(false).await?.into_iter().find(|found| found.name == name)
        {
            return Ok(Some(ours));
        }
        Ok(self.api.list::<T>(&[("name", name)]).await?.into_iter().find(|entity| entity.name() == name).map(found))
    }

    /// Those of these ids that still exist. One list is cheaper than a request for each.
    pub async fn existing<T: Named>(&self, ids: &[Id]) -> Result<Vec<T>> {
        let all = if ids.is_empty() { Vec::new() } else { self.api.list::<T>(&[]).await? };
        Ok(all.into_iter().filter(|entity| ids.contains(&entity.id())).collect())
    }

    /// Describes those of these ids that exist and are not ours.
    pub async fn strangers<T: Named>(&self, ids: &[Id]) -> Result<Vec<String>> {
        Ok(self.existing::<T>(ids).await?.iter().filter(|entity| !self.owns(*entity)).map(describe).collect())
    }

    pub fn owns(&self, entity: &impl Named) -> bool {
        labels::owner(entity.labels()).as_ref() == Some(&self.owner.id) || self.mark_due_on(entity).is_some()
    }

    fn mark_due_on<T: Named>(&self, entity: &T) -> Option<&Mark> {
        self.owner.marks.iter().find(|mark| is_for::<T>(mark) && mark.id.parse() == Ok(entity.id()))
    }
}

fn is_for<T: Named>(mark: &Mark) -> bool {
    mark.kind.replace('-', "_") == T::KEY
}

pub fn describe<T: Named>(entity: &T) -> String {
    format!("{} `{}` (id {})", T::KEY.replace('_', " "), entity.name(), entity.id())
}

pub fn found<T: Named>(entity: T) -> Found<T> {
    let name = entity.labels().get(labels::NAME).map_or(entity.name(), String::as_str).to_owned();
    Found::new(name, labels::owner(entity.labels()), entity)
}
