//! State on the local disk: files that are replaced atomically, and a lock that ends with its process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use talos_cloud_core::{Error, Result};

/// The right to write in a folder. The operating system ends it with the process, however that ends.
pub(crate) struct LockedFolder {
    folder: PathBuf,
    lock: File,
}

impl LockedFolder {
    pub fn take(folder: PathBuf) -> Result<Self> {
        let path = folder.join("lock");
        let open = || {
            create_private_folder(&folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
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
        Ok(Self { folder, lock })
    }

    /// Returns once the bytes are on the disk. A kill leaves the old file or the new one.
    pub fn write(&self, file: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(file);
        let write = || -> io::Result<()> {
            let mut temporary = tempfile::NamedTempFile::new_in(&self.folder)?;
            temporary.write_all(bytes)?;
            temporary.as_file().sync_all()?;
            temporary.persist(&path)?;
            if cfg!(unix) { File::open(&self.folder)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|cause| failed("write", &path, &cause))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let path = self.folder.join(to);
        fs::rename(self.folder.join(from), &path).map_err(|cause| failed("write", &path, &cause))
    }

    /// Cleared of whatever a killed run left there.
    pub fn scratch(&self) -> Result<PathBuf> {
        let folder = self.folder.join("scratch");
        fs::remove_dir_all(&folder).ok();
        create_private_folder(&folder).map_err(|cause| failed("create", &folder, &cause))?;
        Ok(folder)
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        self.lock.unlock().ok();
    }
}

pub(crate) fn read(path: &Path) -> Result<Option<Bytes>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(|bytes| Some(bytes.into())).map_err(|cause| failed("read", path, &cause)),
    }
}

/// The paths of the files that are just `depth` levels below the folder, starting there.
pub(crate) fn list(folder: &Path, depth: usize) -> Result<Vec<String>> {
    let unreadable = |cause| failed("read", folder, &cause);
    let children = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        children => children.map_err(unreadable)?,
    };
    let mut files = Vec::new();
    for child in children {
        let child = child.map_err(unreadable)?;
        let name = child.file_name().to_string_lossy().into_owned();
        match (depth, child.path().is_dir()) {
            (1, false) => files.push(name),
            (2.., true) => files.extend(list(&child.path(), depth - 1)?.iter().map(|file| format!("{name}/{file}"))),
            _ => {}
        }
    }
    Ok(files)
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

pub(crate) fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    Error::permanent(format!("cannot {verb} {}: {cause}", path.display()))
}
