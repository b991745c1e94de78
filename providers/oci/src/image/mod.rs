//! Talos images: imported once through Object Storage, and then shared by every cluster in the compartment.

mod abilities;
pub mod bucket;
mod source;
mod upload;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use talos_cloud_core::{Architecture, Diff, Found, Lifetime, Progress, Resource, Result};
use tokio::sync::Mutex;

use self::abilities::Abilities;
pub use self::abilities::shapes;
use self::bucket::Buckets;
pub use self::source::check_converter;
pub use self::upload::Uploader;
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};
use crate::resources::{gone, steps};
use crate::settings::ImageRoute;
use crate::tags::{self, Tags};

const OPERATING_SYSTEM: &str = "Talos";

pub struct Images {
    account: Arc<Account>,
    buckets: Buckets,
    /// The images that this process has imported, which lists may be slow to show.
    imported: Arc<Mutex<BTreeSet<Ocid>>>,
}

#[derive(Clone, Deserialize)]
pub struct Image {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Firmware {
    #[serde(rename = "UEFI_64")]
    Uefi,
    #[serde(rename = "BIOS")]
    Bios,
}

impl Entity for Image {
    const COLLECTION: &'static str = "images";
}

/// What an instance boots, and how.
#[derive(Clone)]
pub struct Boot {
    pub image: Ocid,
    /// None leaves it to the image, as OCI refuses any other.
    pub firmware: Option<Firmware>,
}

#[derive(Clone)]
pub struct Imported {
    pub record: Record<Image>,
    abilities: Abilities,
}

#[derive(Clone)]
pub struct ImageSpec {
    pub source: talos_cloud_core::Image,
    pub architecture: Architecture,
    pub route: ImageRoute,
    /// Those that must be able to boot it.
    pub shapes: BTreeSet<String>,
}

impl ImageSpec {
    pub fn name(&self) -> String {
        let route = if self.route == ImageRoute::Vmdk { "-vmdk" } else { "" };
        let schematic: String = self.source.schematic.chars().take(16).collect();
        format!("talos-{}-{schematic}-{}{route}", self.source.version, self.architecture)
    }

    pub fn firmware(&self) -> Firmware {
        match self.route {
            ImageRoute::Archive => Firmware::Uefi,
            ImageRoute::Vmdk => Firmware::Bios,
        }
    }
}

impl Images {
    pub fn new(account: &Arc<Account>) -> Self {
        let imported = account.commons().get("images", Mutex::default);
        Self { account: account.clone(), buckets: Buckets::new(account), imported }
    }

    async fn with_abilities(&self, record: Record<Image>) -> Result<Imported> {
        let abilities = match record.life() {
            Life::Ready => Abilities::of(&self.account, &record).await?,
            _ => Abilities::default(),
        };
        Ok(Imported { record, abilities })
    }

    async fn await_import(&self, record: Record<Image>, progress: &Progress) -> Result<Imported> {
        let (account, client) = (&self.account, &self.account.client);
        let record = client.settle(record, progress).await?;
        if record.life() != Life::Ready {
            client.note_if_dead(&record);
            let cause = client.cause_of_failure(&account.compartment, &record.id).await;
            account.delete(&record, progress).await?;
            return Err(cause
                .context("the import failed")
                .with_hint("run `up` again, or try the other `oci.imageRoute`"));
        }
        self.with_abilities(record).await
    }
}

#[async_trait]
impl Resource for Images {
    const KIND: &'static str = "image";
    const LIFETIME: Lifetime = Lifetime::Cached;
    /// The import alone can take half an hour.
    const PATIENCE: u32 = 5;
    type Spec = ImageSpec;
    type State = Imported;

    async fn list(&self) -> Result<Vec<Found<Imported>>> {
        let list = self.account.client.get(Service::Core, &[Image::COLLECTION]).compartment(&self.account.compartment);
        let list = list.query("operatingSystem", OPERATING_SYSTEM);
        let mut all = list.tagged::<Image>(|tags| tags.get(tags::IMAGE).is_some()).await?;
        let mut unlisted = self.imported.lock().await.clone();
        unlisted.retain(|id| all.iter().all(|record| record.id != *id));
        for id in unlisted {
            all.extend(self.account.client.look(&id).await?);
        }
        // Two processes may have imported the same one at once.
        all.sort_by_key(|record| (record.life() != Life::Ready, record.id.clone()));
        let mut found = Vec::new();
        for record in all.into_iter().filter(|record| record.life() != Life::Gone) {
            if let Some(name) = record.tags.get(tags::IMAGE).map(str::to_owned) {
                found.push(Found::new(name, None, self.with_abilities(record).await?));
            }
        }
        Ok(found)
    }

    fn diff(&self, spec: &ImageSpec, image: &Imported) -> Diff {
        match image.record.life() {
            Life::Ready => steps(image.abilities.lacks(spec)),
            Life::Changing => Diff::Update("wait for its import".to_owned()),
            _ => Diff::Update(format!("import it again, as {}", image.record.status())),
        }
    }

    async fn create(&self, name: &str, spec: &ImageSpec, progress: &Progress) -> Result<Imported> {
        let bucket = self.buckets.ensure(spec.architecture).await?;
        let object = format!("{name}.{}", if spec.route == ImageRoute::Vmdk { "vmdk" } else { "oci" });
        if !self.buckets.objects(&bucket).await?.contains(&object) {
            let source = source::open(&self.account, spec, progress).await?;
            progress.note("uploading");
            self.account.uploader.send(&self.account.client, &bucket, &object, source).await?;
        }
        let body = json!({
            "displayName": name,
            "launchMode": "PARAVIRTUALIZED",
            "imageSourceDetails": {
                "sourceType": "objectStorageTuple",
                "namespaceName": bucket.namespace,
                "bucketName": bucket.name,
                "objectName": object,
                "sourceImageType": (spec.route == ImageRoute::Vmdk).then_some("VMDK"),
                "operatingSystem": OPERATING_SYSTEM,
                "operatingSystemVersion": spec.source.version.to_string(),
            },
        });
        // A tenancy can demand defined tags on everything.
        let tags = Tags { defined: self.account.tags.defined.clone(), ..Tags::default() }.with(tags::IMAGE, name);
        let record = self.account.create::<Image>(&tags, body).await?;
        self.imported.lock().await.insert(record.id.clone());
        let image = self.await_import(record, progress).await;
        // While the outcome is in doubt, the import may still be reading it.
        if !image.as_ref().is_err_and(|error| error.class().may_pass()) {
            self.buckets.delete(&bucket, progress).await?;
        }
        image
    }

    async fn update(&self, spec: &ImageSpec, image: &Imported, progress: &Progress) -> Result<Imported> {
        match image.record.life() {
            Life::Changing => self.await_import(image.record.clone(), progress).await,
            Life::Ready => {
                // `create` may have lost track of its import, or of the bucket's deletion.
                self.buckets.discard(spec.architecture, progress).await?;
                let abilities = image.abilities.grant(&self.account, &image.record.id, spec).await?;
                Ok(Imported { record: image.record.clone(), abilities })
            }
            _ => self.account.delete(&image.record, progress).await.and(Err(gone())),
        }
    }

    async fn delete(&self, image: &Imported, progress: &Progress) -> Result<()> {
        image.abilities.forget(&self.account).await?;
        self.account.delete(&image.record, progress).await
    }
}
