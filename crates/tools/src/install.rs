//! Downloads a package, verifies it, and moves its programs into the cache.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use rattler_package_streaming::read::{extract_conda_via_streaming, extract_tar_bz2};

use crate::Error;
use crate::pins::Package;

pub(crate) async fn ensure(package: &'static Package, url: &str, cache: &Path) -> Result<(), Error> {
    if package.is_in(cache) {
        return Ok(());
    }
    let failed = |source| Error::Install { folder: cache.to_owned(), source };
    let lock = lock(package, cache).await.map_err(failed)?;
    if package.is_in(cache) {
        return Ok(());
    }

    tracing::info!(file = package.file, "downloading");
    let archive = download(url).await.map_err(|source| Error::Download { file: package.file, source })?;
    let actual = hex::encode(digest(&SHA256, &archive));
    if actual != package.sha256 {
        return Err(Error::Checksum { file: package.file, expected: package.sha256, actual });
    }

    let cache = cache.to_owned();
    let unpacking = tokio::task::spawn_blocking(move || {
        // The lock lives here, because this thread goes on if the caller is cancelled.
        let _lock = lock;
        unpack(package, &archive, &cache)
    });
    unpacking.await.map_err(io::Error::from).flatten().map_err(failed)
}

/// Polls, since a thread blocked on the lock could not be cancelled.
async fn lock(package: &Package, cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(package.folder(cache).with_added_extension("lock"))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn download(url: &str) -> reqwest::Result<Bytes> {
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
        .build()?;
    let attempt = || async { client.get(url).send().await?.error_for_status()?.bytes().await };
    attempt
        .retry(ExponentialBuilder::new())
        .when(|error| error.status().is_none_or(|status| status.is_server_error() || status == 429))
        .await
}

/// Each program arrives whole, by one rename. The next install clears what a killed one left.
fn unpack(package: &Package, archive: &[u8], cache: &Path) -> io::Result<()> {
    let folder = package.folder(cache);
    let staging = folder.with_added_extension("partial");
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    let extract = if package.file.ends_with(".conda") { extract_conda_via_streaming } else { extract_tar_bz2 };
    extract(archive, &staging).map_err(io::Error::other)?;

    fs::create_dir_all(&folder)?;
    for name in package.programs {
        let program = staging.join("bin").join(name);
        File::open(&program)?.sync_all()?;
        fs::rename(program, folder.join(name))?;
    }
    fs::remove_dir_all(staging)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rattler_package_streaming::write::write_tar_bz2_package;

    use super::*;

    struct Channel {
        package: &'static Package,
        url: String,
        downloads: Arc<AtomicUsize>,
    }

    /// Pins a package whose one program holds "pinned", and serves one whose program holds `served`.
    async fn channel(served: &str) -> Channel {
        let pinned = archive("pinned");
        let sha256 = hex::encode(digest(&SHA256, &pinned)).leak();
        let package = Box::leak(Box::new(Package { file: "demo-1.0-0.tar.bz2", sha256, programs: &["demo"] }));
        let body = if served == "pinned" { pinned } else { archive(served) };

        let downloads = Arc::new(AtomicUsize::new(0));
        let counter = downloads.clone();
        let router = axum::Router::new().fallback(move || async move {
            counter.fetch_add(1, Ordering::SeqCst);
            body
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Channel { package, url, downloads }
    }

    fn archive(program: &str) -> Vec<u8> {
        let root = tempfile::tempdir().unwrap();
        let paths = [root.path().join("bin/demo")];
        fs::create_dir(root.path().join("bin")).unwrap();
        fs::write(&paths[0], program).unwrap();
        let mut archive = Vec::new();
        write_tar_bz2_package(&mut archive, root.path(), &paths, Default::default(), None, None).unwrap();
        archive
    }

    #[tokio::test]
    async fn racing_installs_download_once() {
        let (Channel { package, url, downloads }, cache) = (channel("pinned").await, tempfile::tempdir().unwrap());
        let install = || ensure(package, &url, cache.path());
        tokio::try_join!(install(), install(), install()).unwrap();

        assert_eq!(downloads.load(Ordering::SeqCst), 1);
        assert_eq!(fs::read_to_string(package.program(cache.path(), "demo")).unwrap(), "pinned");
    }

    #[tokio::test]
    async fn a_download_with_another_checksum_is_not_unpacked() {
        let (Channel { package, url, .. }, cache) = (channel("tampered").await, tempfile::tempdir().unwrap());
        let error = ensure(package, &url, cache.path()).await.unwrap_err();

        assert!(matches!(error, Error::Checksum { .. }), "{error}");
        let left: Vec<_> = fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["demo-1.0-0.lock"]);
    }

    #[tokio::test]
    async fn what_a_killed_install_left_is_replaced() {
        let (Channel { package, url, .. }, cache) = (channel("pinned").await, tempfile::tempdir().unwrap());
        let staging = cache.path().join("demo-1.0-0.partial");
        fs::create_dir_all(staging.join("bin")).unwrap();
        fs::write(staging.join("bin/demo"), "pin").unwrap();
        fs::create_dir(package.folder(cache.path())).unwrap();

        ensure(package, &url, cache.path()).await.unwrap();
        assert_eq!(fs::read_to_string(package.program(cache.path(), "demo")).unwrap(), "pinned");
        assert!(!staging.exists());
    }
}
