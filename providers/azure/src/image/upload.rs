//! The managed disk that an image passes through on its way into the gallery. It needs no storage account.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{TryStreamExt, stream};
use reqwest::Method;
use serde_json::json;
use talos_cloud_core::{Architecture, Diff, Error, Found, Lifetime, Progress, Resource, Result};
use talos_cloud_http::Transport;
use url::Url;

use super::vhd::Vhd;
use super::{Publication, architecture_name};
use crate::account::{Account, found};
use crate::arm::{Id, Record, Storage, text, types};
use crate::tags::{self, purpose};

const PAGES_AT_ONCE: usize = 8;
const ACCESS_SECONDS: u32 = 6 * 60 * 60;

pub struct Uploads(pub Arc<Account>);

impl Uploads {
    pub fn name(&self, architecture: Architecture) -> String {
        format!("{}-upload-{architecture}", self.0.settings.prefix)
    }

    pub async fn upload(&self, vhd: Vhd, image: &Publication, progress: &Progress) -> Result<Id> {
        let (arm, name) = (&self.0.arm, self.name(image.architecture));
        let id = self.0.id(types::DISK, &name);
        self.discard(&name, progress).await?;
        let body = json!({
            "location": image.gallery.region,
            "tags": self.0.tags().with(tags::PURPOSE, purpose::UPLOAD),
            "sku": {"name": "Standard_LRS"},
            "properties": {
                "osType": "Linux",
                "hyperVGeneration": "V2",
                "creationData": {"createOption": "Upload", "uploadSizeBytes": vhd.bytes},
                "supportedCapabilities": {
                    "architecture": architecture_name(image.architecture),
                    "diskControllerTypes": "SCSI, NVMe",
                    "acceleratedNetwork": true,
                },
            },
        });
        progress.note("making a disk to upload to");
        arm.put(&id, &body, progress).await?;
        let access = json!({"access": "Write", "durationInSeconds": ACCESS_SECONDS});
        let granted = arm.post(&id.join("beginGetAccess"), Some(&access), progress).await?;
        let url =
            text(&granted, "/accessSAS").parse().map_err(|_| Error::transient("Azure gave no URL to upload to"))?;
        self.write_pages(vhd, url, progress).await?;
        arm.post(&id.join("endGetAccess"), None, progress).await?;
        Ok(id)
    }

    /// An upload cannot be resumed, and a disk cannot be deleted while it is open for one.
    pub async fn discard(&self, name: &str, progress: &Progress) -> Result<()> {
        let id = self.0.id(types::DISK, name);
        let Some(disk) = self.0.claim(Self::KIND, &id, progress).await? else { return Ok(()) };
        if disk.text("/diskState").starts_with("Active") {
            // Azure may object to the half-written contents. If that matters, the deletion says so.
            match self.0.arm.post(&id.join("endGetAccess"), None, progress).await {
                Err(error) if error.class().may_pass() => return Err(error),
                _ => {}
            }
        }
        self.0.arm.delete(&id, progress).await
    }

    /// The URL is a secret, and its host gets no token.
    async fn write_pages(&self, vhd: Vhd, mut url: Url, progress: &Progress) -> Result<()> {
        url.query_pairs_mut().append_pair("comp", "page");
        let storage = Transport::new(&self.0.dialer, self.0.arm.pace, Storage)?;
        let (total, mut done) = (vhd.filled_bytes(), 0);
        progress.note("uploading");
        let pages = stream::try_unfold(vhd, async |mut vhd| Ok(vhd.next_run().await?.map(|run| (run, vhd))));
        let written = pages.map_ok(|(offset, bytes): (u64, Vec<u8>)| {
            let length = bytes.len() as u64;
            let request = (storage.request(Method::PUT, url.clone()))
                .header("x-ms-version", "2021-12-02")
                .header("x-ms-page-write", "update")
                .header("x-ms-range", format!("bytes={offset}-{}", offset + length - 1))
                // Eight pages share the line, which may be a slow one.
                .timeout(self.0.arm.pace.deadline)
                .body(bytes);
            let storage = &storage;
            async move { storage.exchange(request).await.map(|_| length).map_err(Error::from) }
        });
        let mut written = std::pin::pin!(written.try_buffer_unordered(PAGES_AT_ONCE));
        while let Some(length) = written.try_next().await? {
            done += length;
            progress.transfer(done, total);
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Uploads {
    const KIND: &'static str = "upload disk";
    const LIFETIME: Lifetime = Lifetime::Scratch;
    type Spec = ();
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        if !self.0.has_group().await? {
            return Ok(Vec::new());
        }
        let [first, second] =
            [Architecture::Amd64, Architecture::Arm64].map(|it| self.0.id(types::DISK, &self.name(it)));
        let (first, second) = futures::try_join!(self.0.arm.get(&first), self.0.arm.get(&second))?;
        let disks = first.into_iter().chain(second);
        Ok(disks.filter(|disk| self.0.is_marked(disk, Some(purpose::UPLOAD))).map(found).collect())
    }

    fn diff(&self, (): &(), _: &Record) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Record> {
        Err(Error::permanent("only an image's upload makes one"))
    }

    async fn update(&self, (): &(), disk: &Record, _: &Progress) -> Result<Record> {
        Ok(disk.clone())
    }

    async fn delete(&self, disk: &Record, progress: &Progress) -> Result<()> {
        self.discard(&disk.name(), progress).await
    }
}
