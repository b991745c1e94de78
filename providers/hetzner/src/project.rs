//! A Hetzner project as one cluster sees it: what is ours, and what is a stranger's.

use talos_cloud_core::{Found, Owner, Result};
use talos_cloud_http::Dialer;

use crate::api::{Api, Id, Named};
use crate::labels::{self, Labels};
use crate::recent::Recent;

pub struct Project {
    pub api: Api,
    pub dialer: Dialer,
    pub owner: Owner,
    pub recent: Recent,
}

impl Project {
    /// The labels of a resource that serves the whole cluster, or an image's builder.
    pub fn labels(&self, of_builder: bool) -> Labels {
        if of_builder { labels::of_builder(&self.owner) } else { labels::of_cluster(&self.owner) }
    }

    /// What is marked with the cluster's name: either the builders' resources, or all others.
    pub async fn list<T: Named>(&self, of_builder: bool) -> Result<Vec<Found<T>>> {
        let mut selector = format!("{}={}", labels::CLUSTER, self.owner.name);
        if of_builder {
            selector += &format!(",{}={}", labels::ROLE, labels::BUILDER);
        }
        let marked = self.api.list::<T>(&[("label_selector", &selector)]).await?;
        Ok(marked.into_iter().filter(|entity| labels::is_builder(entity.labels()) == of_builder).map(found).collect())
    }

    /// Whatever has that name, whoever owns it.
    pub async fn find<T: Named>(&self, name: &str) -> Result<Option<Found<T>>> {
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
        labels::owner(entity.labels()).as_ref() == Some(&self.owner.id)
    }
}

pub fn describe<T: Named>(entity: &T) -> String {
    format!("{} `{}` (id {})", T::KEY.replace('_', " "), entity.name(), entity.id())
}

pub fn found<T: Named>(entity: T) -> Found<T> {
    Found::new(entity.name().to_owned(), labels::owner(entity.labels()), entity)
}
