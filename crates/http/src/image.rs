//! The Image Factory's disks, for providers that must have the whole file before they upload it.

use std::fs::File;
use std::io::{self, Seek};
use std::time::Duration;

use reqwest::StatusCode;
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use tokio::io::AsyncWriteExt;

use crate::Dialer;

/// The factory builds an image when it is first asked for, and sends nothing meanwhile.
const BUILD_TIME: Duration = Duration::from_mins(10);

/// Gives a file that no folder lists, at its start. `no_room` words a failure to write it.
pub async fn download_image(
    url: &str,
    dialer: &Dialer,
    progress: &Progress,
    no_room: fn(io::Error) -> Error,
) -> Result<File> {
    let cut_off = |cause: reqwest::Error| Error::from_cause(ErrorClass::Transient, &cause.without_url());
    progress.note("waiting for the Image Factory");
    let client = dialer.http()?.read_timeout(BUILD_TIME).build().map_err(cut_off)?;
    let mut reply = client.get(url).send().await.map_err(cut_off)?;
    match reply.status() {
        status if status.is_success() => progress.note("downloading"),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            return Err(Error::transient(format!("the Image Factory answers {status}")));
        }
        status => return Err(Error::permanent(format!("the Image Factory answers {status} for {url}"))),
    }
    let (mut file, mut done) = (tokio::fs::File::from_std(tempfile::tempfile().map_err(no_room)?), 0);
    let total = reply.content_length();
    while let Some(chunk) = reply.chunk().await.map_err(cut_off)? {
        file.write_all(&chunk).await.map_err(no_room)?;
        done += chunk.len() as u64;
        total.inspect(|total| progress.transfer(done, *total));
    }
    file.flush().await.map_err(no_room)?;
    let mut file = file.into_std().await;
    file.rewind().map_err(no_room)?;
    Ok(file)
}
