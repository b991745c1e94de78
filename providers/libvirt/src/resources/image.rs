//! Talos images, cached as volumes. Each is the backing file of the system disks made from it, in any cluster.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Found, Lifetime, Progress, Resource, Result};
use tokio::io::BufReader;
use tokio_util::io::InspectReader;

use crate::host::{Backing, Host, Volume};
use crate::image_file::ImageFile;
use crate::marks::{ImageName, Part};

const CHUNK_BYTES: usize = 1 << 20;

pub struct Images(pub Arc<Host>);

#[derive(Clone)]
pub enum Source {
    Url(String),
    File(PathBuf),
}

#[derive(Clone)]
pub struct Image {
    name: ImageName,
    path: String,
    is_whole: bool,
    /// A volume of another cluster, or of a stranger, that is built on it.
    overlay: Option<String>,
}

impl Image {
    pub fn into_backing(self) -> Backing {
        Backing { path: self.path, format: self.name.format }
    }
}

#[async_trait]
impl Resource for Images {
    const KIND: &'static str = "image";
    const LIFETIME: Lifetime = Lifetime::Cached;
    const PATIENCE: u32 = 4;
    type Spec = Source;
    type State = Image;

    async fn list(&self) -> Result<Vec<Found<Image>>> {
        let (host, names) = (&self.0, self.0.volume_names().await?);
        if !names.iter().any(|name| ImageName::of_volume(name).is_some()) {
            return Ok(Vec::new());
        }
        let is_not_ours = |name: &str| match Part::of_volume(&host.owner.name, name) {
            Some((_, Part::System(id))) => id != host.owner.id,
            Some(_) => false,
            None => true,
        };
        let volumes = host.volumes(&names, |name| is_not_ours(name).then(|| (name.to_owned(), None))).await?;
        let volumes: Vec<_> = volumes.into_iter().map(|found| found.state).collect();
        let mut images: Vec<_> = volumes.iter().filter_map(|volume| image(volume, &volumes)).collect();
        // Two runs may have raced with downloads of two lengths.
        images.sort_by_key(|image| !image.is_whole);
        Ok(images.into_iter().map(|state| Found::new(state.name.label.clone(), None, state)).collect())
    }

    fn diff(&self, _: &Source, image: &Image) -> Diff {
        if image.is_whole { Diff::Same } else { Diff::Update("its upload was cut off".to_owned()) }
    }

    async fn create(&self, label: &str, source: &Source, progress: &Progress) -> Result<Image> {
        self.fill(label, source, None, progress).await
    }

    async fn update(&self, source: &Source, image: &Image, progress: &Progress) -> Result<Image> {
        self.fill(&image.name.label, source, Some(&image.name), progress).await
    }

    fn needed_by(&self, image: &Image) -> Option<String> {
        image.overlay.as_ref().map(|overlay| format!("the volume {overlay} is built on it"))
    }

    async fn delete(&self, image: &Image, _: &Progress) -> Result<()> {
        self.0.delete_volume(&image.name.volume_name()).await
    }
}

impl Images {
    /// A partial volume of the right name is written over, not deleted: another process may be filling it with the
    /// same bytes.
    async fn fill(
        &self,
        label: &str,
        source: &Source,
        partial: Option<&ImageName>,
        progress: &Progress,
    ) -> Result<Image> {
        let host = &self.0;
        let ImageFile { file, format, bytes, .. } = match source {
            Source::Url(url) => ImageFile::download(url, &host.dialer, progress).await?,
            Source::File(path) => ImageFile::open(path)?,
        };
        let name = ImageName { label: label.to_owned(), bytes, format };
        if partial != Some(&name) {
            if let Some(partial) = partial {
                host.delete_volume(&partial.volume_name()).await?;
            }
            host.create_empty_volume(&name.volume_name()).await?;
        }
        progress.note("uploading");
        let mut done = 0;
        let content = BufReader::with_capacity(CHUNK_BYTES, tokio::fs::File::from_std(file));
        let content = InspectReader::new(content, |chunk| {
            done += chunk.len() as u64;
            progress.transfer(done, bytes);
        });
        let volume = host.upload(&name.volume_name(), content).await?;
        Ok(Image { name, path: volume.target.path, is_whole: volume.physical.value == bytes, overlay: None })
    }
}

fn image(volume: &Volume, all: &[Volume]) -> Option<Image> {
    let name = ImageName::of_volume(&volume.name)?;
    let is_overlay = |other: &&Volume| other.backing_store.as_ref().is_some_and(|it| it.path == volume.target.path);
    let overlay = all.iter().find(is_overlay).map(|other| other.name.clone());
    Some(Image { is_whole: volume.physical.value == name.bytes, name, path: volume.target.path.clone(), overlay })
}
