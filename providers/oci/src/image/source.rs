//! The Image Factory's disk, as a stream in a form that OCI imports.

use std::io::{self, Write};
use std::process::Stdio;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use serde_json::{Value, json};
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio_util::io::ReaderStream;

use super::{ImageSpec, OPERATING_SYSTEM};
use crate::account::Account;
use crate::settings::ImageRoute;

const CONVERTER: &str = "qemu-img";
const TAR_BLOCK: u64 = 512;
/// The factory builds an image when it is first asked for it, and is silent for minutes meanwhile.
const FACTORY_PATIENCE: u32 = 120;

pub type Source<'a> = BoxStream<'a, Result<Bytes>>;

pub async fn open<'a>(account: &Account, spec: &ImageSpec, progress: &'a Progress) -> Result<Source<'a>> {
    let file = format!("oracle-{}.qcow2", spec.architecture);
    progress.note("waiting for the Image Factory");
    let (size, disk) = download(account, &spec.source.url(&file)).await?;
    progress.note("downloading");
    let disk = counted(disk, size, progress);
    match spec.route {
        ImageRoute::Archive => archive(&file, size, disk, &metadata(spec)).map_err(local),
        ImageRoute::Vmdk => vmdk(disk, progress).await,
    }
}

/// Fails unless the vmdk route can run here.
pub async fn check_converter() -> Result<()> {
    let hint = "install it (qemu-utils on Debian, qemu in Homebrew), or write `imageRoute: archive`";
    let ran = Command::new(CONVERTER).arg("--version").stdin(Stdio::null()).output().await;
    ran.map(drop).map_err(|cause| Error::input(format!("the vmdk route needs {CONVERTER}: {cause}")).with_hint(hint))
}

async fn download(account: &Account, url: &str) -> Result<(u64, Source<'static>)> {
    let broken = |cause: reqwest::Error| {
        let is_final = cause.status().is_some_and(|status| status.is_client_error() && status.as_u16() != 429);
        let class = if is_final { ErrorClass::Permanent } else { ErrorClass::Transient };
        Error::from_cause(class, &cause.without_url()).context("the Image Factory")
    };
    let client = account.dialer.http()?.read_timeout(account.client.pace.answer.saturating_mul(FACTORY_PATIENCE));
    let reply = client.build().map_err(broken)?.get(url).send().await.map_err(broken)?;
    let reply = reply.error_for_status().map_err(broken)?;
    // A body that ends before this length is an error, so a cut download is never imported.
    let size = reply.content_length().ok_or_else(|| Error::permanent("the Image Factory gives the image no length"))?;
    Ok((size, reply.bytes_stream().map_err(broken).boxed()))
}

fn counted<'a>(source: Source<'a>, total: u64, progress: &'a Progress) -> Source<'a> {
    let mut done = 0;
    let count = move |chunk: &Bytes| {
        done += chunk.len() as u64;
        progress.transfer(done, total);
    };
    source.inspect_ok(count).boxed()
}

/// A gzipped tar of the disk and its description. The disk's content is compressed already, so gzip only frames it.
fn archive<'a>(file: &str, size: u64, disk: Source<'a>, metadata: &Value) -> io::Result<Source<'a>> {
    let header = |path: &str, size| {
        let mut header = tar::Header::new_gnu();
        header.set_path(path)?;
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(size);
        header.set_cksum();
        io::Result::Ok(header)
    };
    let description = metadata.to_string();
    let mut end = tar::Builder::new(vec![0; (size.next_multiple_of(TAR_BLOCK) - size) as usize]);
    end.append(&header("image_metadata.json", description.len() as u64)?, description.as_bytes())?;
    let piece = |bytes: Vec<u8>| stream::once(future::ok(Bytes::from(bytes)));
    let tar = piece(header(file, size)?.as_bytes().to_vec()).chain(disk).chain(piece(end.into_inner()?));

    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    let frame = move |chunk: Option<Bytes>| {
        let written = match chunk {
            Some(chunk) => gzip.write_all(&chunk),
            None => gzip.try_finish(),
        };
        future::ready(written.map(|()| Bytes::from(std::mem::take(gzip.get_mut()))).map_err(local))
    };
    Ok(tar.map_ok(Some).chain(stream::once(future::ok(None))).and_then(frame).boxed())
}

fn metadata(spec: &ImageSpec) -> Value {
    let compatibility = |shape| json!({"internalShapeName": shape, "ocpuConstraints": null, "memoryConstraints": null});
    json!({
        "version": 2,
        "operatingSystem": OPERATING_SYSTEM,
        "operatingSystemVersion": spec.source.version.to_string(),
        "externalLaunchOptions": {
            "firmware": spec.firmware(),
            "networkType": "PARAVIRTUALIZED",
            "bootVolumeType": "PARAVIRTUALIZED",
            "remoteDataVolumeType": "PARAVIRTUALIZED",
            "localDataVolumeType": "PARAVIRTUALIZED",
            "launchOptionsSource": "PARAVIRTUALIZED",
            "pvAttachmentVersion": 2,
            "pvEncryptionInTransitEnabled": true,
            "consistentVolumeNamingEnabled": true,
        },
        "imageCapabilityData": null,
        "imageCapsFormatVersion": null,
        "additionalMetadata": {"shapeCompatibilities": spec.shapes.iter().map(compatibility).collect::<Vec<_>>()},
    })
}

/// The converter needs whole files, which a temporary folder holds.
async fn vmdk<'a>(mut disk: Source<'a>, progress: &'a Progress) -> Result<Source<'a>> {
    let folder = tempfile::tempdir().map_err(local)?;
    let (from, to) = (folder.path().join("disk.qcow2"), folder.path().join("disk.vmdk"));
    let mut file = File::create(&from).await.map_err(local)?;
    while let Some(chunk) = disk.try_next().await? {
        file.write_all(&chunk).await.map_err(local)?;
    }
    file.flush().await.map_err(local)?;

    progress.note("converting");
    let mut convert = Command::new(CONVERTER);
    convert.args(["convert", "-f", "qcow2", "-O", "vmdk", "-o", "subformat=streamOptimized"]).arg(&from).arg(&to);
    let output = convert.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(local)?;
    if !output.status.success() {
        return Err(Error::permanent(String::from_utf8_lossy(&output.stderr).trim()));
    }
    // It stays readable after its folder is gone.
    let file = File::open(&to).await.map_err(local)?;
    let size = file.metadata().await.map_err(local)?.len();
    Ok(counted(ReaderStream::with_capacity(file, 1 << 20).map_err(local).boxed(), size, progress))
}

fn local(cause: io::Error) -> Error {
    Error::from_cause(ErrorClass::Permanent, &cause).context("cannot prepare the image")
}
