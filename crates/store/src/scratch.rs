//! A private folder on this machine, for a run whose state is in a bucket.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use tempfile::TempDir;

const PREFIX: &str = "talos-cloud-scratch-";
const SIGN: &str = "in-use";

/// It is removed when dropped or, after a kill, when the next one is made.
pub(crate) struct Scratch {
    /// Locked for as long as the folder is in use.
    _sign: File,
    folder: TempDir,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        remove_abandoned();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir()?;
        // It gets its name once it is locked, so that no other run finds it free.
        let sign = tempfile::NamedTempFile::new_in(&folder)?;
        sign.as_file().lock()?;
        Ok(Self { _sign: sign.persist(folder.path().join(SIGN))?, folder })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().to_owned()
    }
}

fn remove_abandoned() {
    for child in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let sign = child.path().join(SIGN);
        if child.file_name().to_string_lossy().starts_with(PREFIX)
            && sign.is_file()
            && File::open(sign).is_ok_and(|sign| sign.try_lock().is_ok())
        {
            fs::remove_dir_all(child.path()).ok();
        }
    }
}
