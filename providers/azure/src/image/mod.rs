//! Talos images in a Compute Gallery: one definition with one version for each release, schematic and architecture.

mod gallery;
mod upload;
mod vhd;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::{Value, json};
use talos_cloud_core::{Architecture, ClusterId, Diff, Found, Image, Lifetime, Progress, Resource, Result};

pub use self::gallery::{Galleries, Gallery, id as gallery_id};
pub use self::upload::Uploads;
use self::vhd::Vhd;
use crate::account::{Account, name_taken};
use crate::arm::{FORBIDDEN, Id, Life, Query, Record, text, types};
use crate::resources::steps::unfinished;
use crate::settings::RegionName;
use crate::tags::{self, Tags};

/// A version's name holds only three numbers, so the definition's name says what the image is.
const VERSION: &str = "versions/1.0.0";
const TARGETS: &str = "/publishingProfile/targetRegions";
const COPIES: &str = "/replicationStatus/summary";
/// Azure may throttle the making of more machines than this from one replica.
const MACHINES_PER_REPLICA: usize = 20;
const MOST_REPLICAS: usize = 50;

#[derive(Clone)]
pub struct Publication {
    pub gallery: Gallery,
    pub architecture: Architecture,
    pub url: String,
    pub regions: BTreeSet<RegionName>,
    /// The most that are made from it at once in one region.
    pub machines: usize,
    /// An interrupted run of this cluster left an upload disk, which the version may still be copied from.
    pub has_old_upload: bool,
}

#[derive(Clone)]
pub struct Published {
    pub definition: Record,
    pub version: Option<Record>,
    /// A scale set of another cluster that boots it.
    pub user: Option<String>,
    /// Set on the look after a failed attempt, which may have left its upload disk. The engine clears older ones.
    may_have_upload: bool,
    /// The cluster whose upload disk is known to be gone.
    tidied_by: Option<ClusterId>,
}

impl Published {
    pub fn version_id(&self) -> Id {
        self.definition.id.join(VERSION)
    }
}

pub struct Images(pub Arc<Account>);

#[async_trait]
impl Resource for Images {
    const KIND: &'static str = "image";
    const LIFETIME: Lifetime = Lifetime::Cached;
    /// Publishing takes 7 to 23 minutes, and copying to a distant region can take hours.
    const PATIENCE: u32 = 16;
    type Spec = Publication;
    type State = Published;

    async fn list(&self) -> Result<Vec<Found<Published>>> {
        let (definitions, users) = futures::try_join!(self.definitions(), self.users())?;
        try_join_all(definitions.into_iter().filter(is_cached).map(|definition| self.found(definition, &users))).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Published>>> {
        let definition = self.0.arm.get(&gallery::id(&self.0).child("images", name)).await?;
        let Some(definition) = definition.filter(is_cached) else { return Ok(None) };
        let mut found = self.found(definition, &[]).await?;
        found.state.may_have_upload = !Uploads(self.0.clone()).list().await?.is_empty();
        Ok(Some(found))
    }

    fn diff(&self, wanted: &Publication, image: &Published) -> Diff {
        let Some(version) = &image.version else { return Diff::Update("it has yet to be uploaded".to_owned()) };
        let lacking: Vec<_> = wanted.regions.iter().filter(|it| !is_in(version, it)).map(RegionName::as_str).collect();
        let is_untidied = wanted.has_old_upload && image.tidied_by.as_ref() != Some(&self.0.owner.id);
        unfinished(version).unwrap_or_else(|| match lacking[..] {
            [] if image.may_have_upload || is_untidied => Diff::Update("its upload disk is left".to_owned()),
            [] => Diff::Same,
            _ => Diff::Update(format!("it will be copied to {}", lacking.join(", "))),
        })
    }

    async fn create(&self, name: &str, wanted: &Publication, progress: &Progress) -> Result<Published> {
        let (arm, id) = (&self.0.arm, wanted.gallery.id.child("images", name));
        let definition = match arm.settled(&id, progress).await? {
            Some(definition) if !is_cached(&definition) => return Err(name_taken(Self::KIND, name)),
            Some(definition) if definition.life() == Life::Ready => definition,
            _ => arm.put(&id, &wanted.definition(name), progress).await?,
        };
        let id = id.join(VERSION);
        let version = match self.settled(&id, progress).await? {
            // One failed copy fails the whole version, while other clusters go on booting the rest.
            Some(version) if sound_targets(&version).next().is_some() => {
                self.replicate(version, wanted, progress).await?
            }
            failed => {
                if failed.is_some() {
                    arm.delete(&id, progress).await?;
                }
                self.publish(&id, wanted, progress).await?
            }
        };
        let uploads = Uploads(self.0.clone());
        uploads.discard(&uploads.name(wanted.architecture), progress).await?;
        let tidied_by = Some(self.0.owner.id.clone());
        Ok(Published { definition, version: Some(version), user: None, may_have_upload: false, tidied_by })
    }

    async fn update(&self, wanted: &Publication, image: &Published, progress: &Progress) -> Result<Published> {
        self.create(&image.definition.name(), wanted, progress).await
    }

    /// Azure copies to all regions at once, and takes no other write to the version meanwhile.
    fn combine(&self, own: &Publication, other: &Publication) -> Option<Publication> {
        Some(Publication {
            regions: &own.regions | &other.regions,
            machines: own.machines.max(other.machines),
            ..own.clone()
        })
    }

    fn needed_by(&self, image: &Published) -> Option<String> {
        image.user.as_ref().map(|set| format!("the scale set {set} makes its machines from it"))
    }

    async fn delete(&self, image: &Published, progress: &Progress) -> Result<()> {
        if let Some(version) = self.settled(&image.version_id(), progress).await? {
            self.0.arm.delete(&version.id, progress).await?;
        }
        self.0.remove(&image.definition, progress).await
    }
}

impl Images {
    pub fn name(image: &Image, architecture: Architecture) -> String {
        format!("talos-{}-{architecture}-{:.16}", image.version, image.schematic).to_lowercase()
    }

    async fn definitions(&self) -> Result<Vec<Record>> {
        visible(&self.0, &gallery::id(&self.0).join("images"), &[]).await
    }

    /// Other clusters' scale sets.
    async fn users(&self) -> Result<Vec<Record>> {
        let filter = format!("resourceType eq '{}'", types::SCALE_SET);
        let all = visible(&self.0, &self.0.group.subscription().join("resources"), &[("$filter", &filter)]).await?;
        Ok(all.into_iter().filter(|set| !self.0.owns(set)).collect())
    }

    async fn found(&self, definition: Record, users: &[Record]) -> Result<Found<Published>> {
        let (name, version) = (definition.name(), self.0.arm.get_together(&definition.id.join(VERSION)).await?);
        let user = users.iter().find(|set| set.tags.get(tags::IMAGE) == Some(&name)).map(Record::name);
        let state = Published { definition, version, user, may_have_upload: false, tidied_by: None };
        Ok(Found::new(name, None, state))
    }

    async fn settled(&self, version: &Id, progress: &Progress) -> Result<Option<Record>> {
        let report = |version: &Record| {
            let share =
                |region: &Value| format!("{} {}%", text(region, "/region"), region["progress"].as_u64().unwrap_or(0));
            let shares: Vec<_> = version.items(COPIES).iter().map(share).collect();
            progress.note(format!("{}: {}", version.activity(), shares.join(", ")));
        };
        self.0.arm.settled_with(version, &[("$expand", "ReplicationStatus")], report).await
    }

    async fn publish(&self, id: &Id, wanted: &Publication, progress: &Progress) -> Result<Record> {
        let vhd = Vhd::download(&wanted.url, &self.0.dialer, progress).await?;
        let disk = Uploads(self.0.clone()).upload(vhd, wanted, progress).await?;
        // Another process may have been quicker.
        if let Some(version) = self.settled(id, progress).await? {
            return Ok(version);
        }
        let home = &wanted.gallery.region;
        let away = wanted.regions.iter().map(RegionName::as_str).filter(|region| region != home);
        let targets: Vec<_> = [home.as_str()].into_iter().chain(away).map(|region| wanted.target(region)).collect();
        let body = json!({"location": home, "tags": cache_tags(), "properties": {
            "storageProfile": {"osDiskImage": {"source": disk.reference()}},
            "publishingProfile": {"targetRegions": targets},
        }});
        progress.note("publishing it in the gallery, which takes 10 minutes or more");
        self.0.arm.put(id, &body, progress).await
    }

    /// Other clusters' regions stay.
    async fn replicate(&self, version: Record, wanted: &Publication, progress: &Progress) -> Result<Record> {
        let mut targets: Vec<_> = sound_targets(&version).cloned().collect();
        let lacking = wanted.regions.iter().filter(|region| !targets.iter().any(|it| is_for(it, region.as_str())));
        let lacking: Vec<_> = lacking.map(|region| wanted.target(region.as_str())).collect();
        if lacking.is_empty() && version.life() == Life::Ready {
            return Ok(version);
        }
        targets.extend(lacking);
        let body = json!({"properties": {"storageProfile": {}, "publishingProfile": {"targetRegions": targets}}});
        progress.note("copying it to further regions");
        self.0.arm.patch(&version.id, &body, progress).await
    }
}

impl Publication {
    fn definition(&self, name: &str) -> Value {
        json!({"location": self.gallery.region, "tags": cache_tags(), "properties": {
            "osType": "Linux",
            // A specialised image takes no user data.
            "osState": "Generalized",
            "hyperVGeneration": "V2",
            "architecture": architecture_name(self.architecture),
            "identifier": {"publisher": "talos-cloud", "offer": "talos", "sku": name},
            "features": [
                {"name": "DiskControllerTypes", "value": "SCSI, NVMe"},
                {"name": "IsAcceleratedNetworkSupported", "value": "True"},
            ],
        }})
    }

    fn target(&self, region: &str) -> Value {
        let replicas = self.machines.div_ceil(MACHINES_PER_REPLICA).clamp(1, MOST_REPLICAS);
        json!({"name": region, "regionalReplicaCount": replicas})
    }
}

pub fn is_in(version: &Record, region: &RegionName) -> bool {
    version.items(TARGETS).iter().any(|target| is_for(target, region.as_str()))
}

/// Galleries answer `UK South` for `uksouth`.
fn is_for(target: &Value, region: &str) -> bool {
    text(target, "/name").replace(' ', "").eq_ignore_ascii_case(&region.replace(' ', ""))
}

/// The regions that hold a whole copy.
fn sound_targets(version: &Record) -> impl Iterator<Item = &Value> {
    version.items(TARGETS).iter().filter(|target| {
        let is_copy = |copy: &Value| is_for(target, text(copy, "/region")) && text(copy, "/state") == "Completed";
        version.life() == Life::Ready || version.items(COPIES).iter().any(is_copy)
    })
}

pub fn architecture_name(architecture: Architecture) -> &'static str {
    match architecture {
        Architecture::Arm64 => "Arm64",
        _ => "x64",
    }
}

fn cache_tags() -> Tags {
    Tags::default().with(tags::CACHE, "images")
}

fn is_cached(record: &Record) -> bool {
    record.tags.get(tags::CACHE).is_some()
}

/// A login whose rights end at the cluster's group sees no cache, and can still manage its cluster.
async fn visible(account: &Account, collection: &Id, query: Query<'_>) -> Result<Vec<Record>> {
    match account.arm.list_together(collection, query).await {
        Err(failure) if failure.is(FORBIDDEN) => Ok(Vec::new()),
        listed => Ok(listed?.unwrap_or_default()),
    }
}
