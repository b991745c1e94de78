//! The gallery that all clusters of a subscription share, with the resource group that lets it outlive them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};

use super::{Images, cache_tags, is_cached, visible};
use crate::account::Account;
use crate::arm::{FORBIDDEN, Id, Life, Record, types};
use crate::settings::{IMAGE_GROUP, RegionName};

#[derive(Clone)]
pub struct Gallery {
    pub id: Id,
    /// Its images are uploaded there, and copied from there.
    pub region: String,
}

#[derive(Clone)]
pub struct Cache {
    pub gallery: Gallery,
    is_ready: bool,
    /// Something that must stay in it.
    tenant: Option<String>,
}

/// The one that the file names, or else the shared one.
pub fn id(account: &Account) -> Id {
    let shared =
        || account.group.subscription().child("resourceGroups", IMAGE_GROUP).all(types::GALLERY).join(Galleries::NAME);
    account.settings.gallery.clone().unwrap_or_else(shared)
}

pub struct Galleries(pub Arc<Account>);

#[async_trait]
impl Resource for Galleries {
    const KIND: &'static str = "gallery";
    const LIFETIME: Lifetime = Lifetime::Cached;
    /// Where to make it. One that exists stays where it is.
    type Spec = RegionName;
    type State = Cache;

    async fn list(&self) -> Result<Vec<Found<Cache>>> {
        let (account, id) = (&self.0, id(&self.0));
        if account.settings.gallery.is_some() {
            return Ok(Vec::new());
        }
        let (arm, group) = (&account.arm, id.group());
        let (group, gallery, tenant) =
            futures::join!(arm.get_together::<Record>(&group), arm.get_together::<Record>(&id), self.tenant());
        let group = match group {
            Err(failure) if failure.is(FORBIDDEN) => return Ok(self.unusable()),
            group => group?,
        };
        let Some(group) = group else { return Ok(Vec::new()) };
        let gallery = gallery?;
        if !is_cached(&group) || !gallery.iter().all(is_cached) {
            return Ok(self.unusable());
        }
        let is_ready = group.life() == Life::Ready && gallery.as_ref().is_some_and(|it| it.life() == Life::Ready);
        let gallery = Gallery { id, region: gallery.unwrap_or(group).location };
        let state = Cache { gallery, is_ready, tenant: tenant? };
        Ok(vec![Found::new(Self::NAME.to_owned(), None, state)])
    }

    fn diff(&self, _: &RegionName, cache: &Cache) -> Diff {
        if cache.is_ready { Diff::Same } else { Diff::Update("it is half made".to_owned()) }
    }

    async fn create(&self, _: &str, region: &RegionName, progress: &Progress) -> Result<Cache> {
        let id = id(&self.0);
        self.ensure(&id.group(), region, progress).await?;
        let region = self.ensure(&id, region, progress).await?.location;
        Ok(Cache { gallery: Gallery { id, region }, is_ready: true, tenant: None })
    }

    async fn update(&self, region: &RegionName, _: &Cache, progress: &Progress) -> Result<Cache> {
        self.create(Self::NAME, region, progress).await
    }

    fn needed_by(&self, cache: &Cache) -> Option<String> {
        cache.tenant.as_ref().map(|tenant| format!("its resource group still holds {tenant}"))
    }

    /// The gallery goes by itself first. Azure refuses that while it holds an image, which may be a new one.
    async fn delete(&self, _: &Cache, progress: &Progress) -> Result<()> {
        let (account, id) = (&self.0, id(&self.0));
        if self.tenant().await?.is_some() {
            return Ok(());
        }
        for id in [id.clone(), id.group()] {
            if let Some(record) = account.arm.get(&id).await?.filter(is_cached) {
                account.remove(&record, progress).await?;
            }
        }
        Ok(())
    }
}

impl Galleries {
    /// Hyphens are not allowed.
    pub const NAME: &str = "talos_cloud";

    pub fn not_ours() -> Error {
        Error::refused(format!("the resource group {IMAGE_GROUP} is somebody else's, or the login has no rights there"))
            .with_hint("name a gallery of your own in `azure.gallery`, or existing images in `azure.images`")
    }

    fn unusable(&self) -> Vec<Found<Cache>> {
        self.0.saw_strangers(Self::KIND, vec![Self::NAME.to_owned()]);
        Vec::new()
    }

    async fn ensure(&self, id: &Id, region: &RegionName, progress: &Progress) -> Result<Record> {
        match self.0.arm.settled(id, progress).await? {
            Some(record) if !is_cached(&record) => Err(Self::not_ours()),
            Some(record) if record.life() == Life::Ready => Ok(record),
            failed => {
                let region = failed.map_or_else(|| region.to_string(), |record| record.location);
                self.0.arm.put(id, &json!({"location": region, "tags": cache_tags()}), progress).await
            }
        }
    }

    async fn tenant(&self) -> Result<Option<String>> {
        let (images, id) = (Images(self.0.clone()), id(&self.0));
        let contents = id.group().join("resources");
        let (contents, definitions, ours) =
            futures::try_join!(visible(&self.0, &contents, &[]), images.definitions(), images.list())?;
        let beside = contents.into_iter().filter(|record| !record.id.is_within(&id));
        let mut foreign = beside.chain(definitions.into_iter().filter(|record| !is_cached(record)));
        let needed = ours.into_iter().find(|image| image.state.user.is_some());
        Ok(foreign.next().map(|record| record.name()).or(needed.map(|image| image.name)))
    }
}
