//! One cluster's state on the local disk: a JSON file that is replaced atomically, under a lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use talos_cloud_core::{ClusterId, Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    state: T,
}

#[derive(Clone, Debug)]
pub struct Entry {
    folder: PathBuf,
}

/// The right to write a [`Entry`]. The operating system ends it with the process, however that ends.
#[derive(Debug)]
pub struct Locked {
    file: Entry,
    lock: File,
}

impl Entry {
    pub(crate) fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    /// `None` only if there is no file. A file that cannot be read is an error, so that it is never replaced.
    pub async fn load<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.load_offline()
    }

    /// The same without dialling, so `None` for a remote store.
    pub fn load_offline<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let path = self.path();
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| failed("read", &path, &cause))?,
        };
        // serde's own message may quote a key.
        let damaged = |cause: serde_json::Error| {
            Error::refused(format!("the state file {} is damaged near line {}", path.display(), cause.line()))
                .with_hint("it holds the cluster's only keys: put back a good copy. Nothing was changed")
        };
        match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(damaged)?.format {
            FORMAT => Ok(Some(serde_json::from_slice::<Versioned<T>>(&bytes).map_err(damaged)?.state)),
            other => Err(Error::refused(format!(
                "the state file {} has format {other}, and this version reads format {FORMAT}",
                path.display()
            ))
            .with_hint("use a newer talos-cloud")),
        }
    }

    pub async fn lock(&self) -> Result<Locked> {
        let path = self.folder.join("lock");
        let open = || {
            create_private_folder(&self.folder)?;
            fs::write(self.folder.join(".gitignore"), "*\n")?;
            File::options().create(true).write(true).truncate(false).open(&path)
        };
        let mut lock = open().map_err(|cause| failed("create", &path, &cause))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed("lock", &path, &cause)),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&path).unwrap_or_default();
                let message = format!("another run (process {holder}) holds the lock {}", path.display());
                return Err(Error::refused(message).with_hint("wait for it to end; the lock ends with it"));
            }
        }
        let sign = lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id()));
        sign.map_err(|cause| failed("write", &path, &cause))?;
        Ok(Locked { file: self.clone(), lock })
    }
}

impl Locked {
    /// Runs `work`, and stops it with an error as soon as the lock may be another's.
    pub async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        work.await
    }

    /// Gives the lock up at once. After a mere drop, a remote one may last until its lease ends.
    pub async fn release(self) {}

    /// Returns once the new state is on the disk. A kill leaves the old file or the new one.
    pub async fn save<T: Serialize>(&self, state: &T) -> Result<()> {
        let path = self.file.path();
        let write = || -> io::Result<()> {
            let mut temporary = tempfile::NamedTempFile::new_in(&self.file.folder)?;
            temporary.write_all(&serde_json::to_vec_pretty(&Versioned { format: FORMAT, state })?)?;
            temporary.as_file().sync_all()?;
            temporary.persist(&path)?;
            sync_folder(&self.file.folder)
        };
        write().map_err(|cause| failed("write", &path, &cause))
    }

    /// Sets a deleted cluster's state aside, since its etcd backups open only with those keys.
    pub async fn retire(&self, id: &ClusterId) -> Result<PathBuf> {
        let retired = self.file.folder.join(format!("deleted-{id}.json"));
        fs::rename(self.file.path(), &retired).map_err(|cause| failed("write", &retired, &cause))?;
        Ok(retired)
    }

    /// A private folder for short-lived credentials, cleared of whatever a killed run left there.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let folder = self.file.folder.join("scratch");
        fs::remove_dir_all(&folder).ok();
        create_private_folder(&folder).map_err(|cause| failed("create", &folder, &cause))?;
        Ok(folder)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        self.lock.unlock().ok();
    }
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    Error::permanent(format!("cannot {verb} {}: {cause}", path.display()))
}
