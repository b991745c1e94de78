use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::CreateImageFromServerRequest;
use hcloud::models::create_image_from_server_request::Type;
use ipnet::IpNet;
use talos_cloud_core::{
    Architecture, Cost, CostItem, Diff, Error, ErrorClass, Found, Lifetime, Progress, Resource, Result,
};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::builder::Builder;
use super::server::Offer;
use crate::api::{Id, Image, ImageStatus, Server};
use crate::labels::{self, Labels};
use crate::project::Project;

/// A label's value has at most 63 characters, and a schematic has 64.
const SCHEMATIC_DIGITS: usize = 32;
const ATTEMPTS: usize = 5;

/// Talos snapshots, which all clusters of a project share. The API takes no uploads, so a server builds each one.
pub struct Snapshots(pub Arc<Project>);

#[derive(Clone)]
pub struct SnapshotSpec {
    pub source: talos_cloud_core::Image,
    pub architecture: Architecture,
    /// The smallest disk that it must fit, in GB.
    pub disk: f64,
    pub builders: Vec<Offer>,
    pub admin_cidrs: Vec<IpNet>,
}

impl SnapshotSpec {
    pub fn name(&self) -> String {
        name(&self.labels())
    }

    pub fn is_met_by(&self, image: &Image) -> bool {
        image.status != ImageStatus::Unavailable && image.disk_size <= self.disk
    }

    fn labels(&self) -> Labels {
        let own = labels::of([(labels::ROLE, labels::IMAGE), (labels::ARCHITECTURE, &self.architecture.to_string())]);
        source_labels(&self.source).into_iter().chain(own).collect()
    }
}

/// Whether the snapshot holds that version and schematic, for any architecture.
pub fn is_of(source: &talos_cloud_core::Image, image: &Image) -> bool {
    labels::includes(&image.labels, &source_labels(source))
}

fn source_labels(source: &talos_cloud_core::Image) -> Labels {
    labels::of([
        (labels::VERSION, &source.version.to_string().replace('+', "_")),
        (labels::SCHEMATIC, &format!("{:.SCHEMATIC_DIGITS$}", source.schematic)),
    ])
}

/// Snapshots have no names of their own.
fn name(labels: &Labels) -> String {
    let label = |key| labels.get(key).map_or("", String::as_str);
    format!("talos-{}-{}-{:.12}", label(labels::VERSION), label(labels::ARCHITECTURE), label(labels::SCHEMATIC))
}

impl Snapshots {
    /// Retries by itself: the engine would stop at a finished snapshot, and leave its builder running.
    async fn obtain(&self, spec: &SnapshotSpec, progress: &Progress) -> Result<Image> {
        let api = &self.0.api;
        // The rest of the step's time is kept for removing the builder.
        let allowed = api.pace.deadline / 5 * 4;
        let (start, mut pauses) = (Instant::now(), api.pauses().take(ATTEMPTS - 1));
        loop {
            let mut builder = Builder::new(&self.0, spec.architecture);
            let attempt = tokio::time::timeout(
                allowed.saturating_sub(start.elapsed()),
                self.attempt(spec, &mut builder, progress),
            );
            let outcome = attempt.await.unwrap_or_else(|_| {
                let message = format!("not built after {} s; last seen: {}", allowed.as_secs(), progress.last_note());
                Err(Error::new(ErrorClass::TimedOut, message).with_hint("`--timeout` allows each step longer"))
            });
            if let Err(error) = builder.remove(progress).await {
                let error = outcome.err().into_iter().fold(error, |error, first| error.context(first.message()));
                let hint = "the builder may still be billed: run `up` or `down` again to remove it";
                return Err(error.with_class(ErrorClass::Permanent).with_hint(hint));
            }
            match outcome {
                Err(error) if error.class().may_pass() => {
                    let Some(pause) = pauses.next() else { return Err(error.with_class(ErrorClass::Permanent)) };
                    progress.note(format!("starting again: {}", error.message()));
                    tokio::time::sleep(pause).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, spec: &SnapshotSpec, builder: &mut Builder, progress: &Progress) -> Result<Image> {
        let api = &self.0.api;
        if let Some(image) = self.reusable(spec, progress).await? {
            return Ok(image);
        }
        let server = builder.prepare_disk(spec, progress).await?;
        // Another process may have been quicker.
        if let Some(image) = self.reusable(spec, progress).await? {
            return Ok(image);
        }
        progress.note("taking the snapshot");
        let source = &spec.source;
        let request = CreateImageFromServerRequest {
            description: Some(format!("Talos {} {} {}", source.version, spec.architecture, source.schematic)),
            labels: Some(spec.labels()),
            r#type: Some(Type::Snapshot),
        };
        let mut reply = api.begin::<Server>(server, "create_image", &request).await?;
        let image: Image = reply.take("image")?;
        self.taken().lock().await.insert(image.id);
        if let Err(failure) = api.wait(reply.into_actions()).await {
            if failure.code.is_some() {
                api.delete::<Image>(image.id).await.ok();
            }
            return Err(failure.into());
        }
        self.finished(image, progress).await?.ok_or_else(|| Error::permanent("Hetzner did not keep the snapshot"))
    }

    /// The snapshots that this process has taken, which lists may be slow to show.
    fn taken(&self) -> Arc<Mutex<BTreeSet<Id>>> {
        self.0.api.commons.get("snapshots", Mutex::default)
    }

    async fn reusable(&self, spec: &SnapshotSpec, progress: &Progress) -> Result<Option<Image>> {
        match self.find(&spec.name()).await? {
            Some(found) if spec.is_met_by(&found.state) => self.finished(found.state, progress).await,
            _ => Ok(None),
        }
    }

    /// The image once it can be used, or `None` if it never can.
    async fn finished(&self, mut image: Image, progress: &Progress) -> Result<Option<Image>> {
        let mut pauses = std::iter::once(Default::default()).chain(self.0.api.pauses());
        while image.status == ImageStatus::Creating {
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
            progress.note(format!("waiting for snapshot {}", image.id));
            let Some(latest) = self.0.api.get(image.id).await? else { return Ok(None) };
            image = latest;
        }
        Ok((image.status == ImageStatus::Available).then_some(image))
    }
}

#[async_trait]
impl Resource for Snapshots {
    const KIND: &'static str = "image";
    const LIFETIME: Lifetime = Lifetime::Cached;
    type Spec = SnapshotSpec;
    type State = Image;

    /// Of snapshots that are alike, the one that fits most servers has the plain name.
    async fn list(&self) -> Result<Vec<Found<Image>>> {
        let selector = format!("{}={}", labels::ROLE, labels::IMAGE);
        let mut images = self.0.api.list::<Image>(&[("type", "snapshot"), ("label_selector", &selector)]).await?;
        let mut unlisted = self.taken().lock().await.clone();
        unlisted.retain(|id| images.iter().all(|image| image.id != *id));
        for id in unlisted {
            match self.0.api.get(id).await? {
                Some(image) => images.push(image),
                None => _ = self.taken().lock().await.remove(&id),
            }
        }
        images.sort_by_key(|image| {
            (image.status == ImageStatus::Unavailable, image.disk_size as u64, image.status, image.id)
        });
        let mut seen = HashSet::new();
        let found = |image: Image| {
            let plain = name(&image.labels);
            let name = if seen.insert(plain.clone()) { plain } else { format!("{plain}-{}", image.id) };
            Found::new(name, None, image)
        };
        Ok(images.into_iter().map(found).collect())
    }

    fn diff(&self, spec: &SnapshotSpec, image: &Image) -> Diff {
        match image.status {
            ImageStatus::Unavailable => Diff::Update("build another, as this one is unavailable".to_owned()),
            _ if image.disk_size > spec.disk => {
                Diff::Update(format!("build another that fits a {} GB disk", spec.disk))
            }
            ImageStatus::Creating => Diff::Update("wait until it is finished".to_owned()),
            ImageStatus::Available => Diff::Same,
        }
    }

    async fn create(&self, _: &str, spec: &SnapshotSpec, progress: &Progress) -> Result<Image> {
        self.obtain(spec, progress).await
    }

    async fn update(&self, spec: &SnapshotSpec, _: &Image, progress: &Progress) -> Result<Image> {
        self.obtain(spec, progress).await
    }

    async fn cost(&self, image: &Image) -> Option<Cost> {
        let pricing = self.0.api.pricing().await.ok()?;
        let monthly_each = image.image_size? * pricing.image.price_per_gb_month.before_tax()?;
        let item = CostItem::new(format!("snapshot {}", image.id), 1, monthly_each);
        Some(Cost::new(pricing.currency, vec![item]))
    }

    async fn delete(&self, image: &Image, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<Image>(image.id).await?)
    }
}
