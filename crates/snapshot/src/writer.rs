use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use age::stream::StreamWriter;
use talos_cloud_core::{Error, ErrorClass, Result};
use tempfile::NamedTempFile;

use crate::check::Check;
use crate::{Recipients, Saved};

/// Saves a snapshot. Until [`Writer::finish`] succeeds, a file that is already at the path is untouched.
pub struct Writer {
    path: PathBuf,
    output: Output,
    check: Check,
}

enum Output {
    Plain(NamedTempFile),
    Encrypted(Box<StreamWriter<NamedTempFile>>),
}

impl Writer {
    pub fn create(path: &Path, recipients: &Recipients) -> Result<Self> {
        let names_folder = path.file_name().is_none() || path.to_string_lossy().ends_with(path::is_separator);
        // The rename would replace a link or a device, not write to it.
        if names_folder || fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(Error::input(format!("cannot write {}: it is not a regular file", path.display())));
        }
        let output = Output::create(folder_of(path), recipients);
        let output = output.map_err(|cause| cannot_write(path, &cause).with_class(ErrorClass::Input))?;
        Ok(Self { path: path.to_owned(), output, check: Check::new() })
    }

    pub fn write(&mut self, chunk: &[u8]) -> Result<()> {
        let written = match &mut self.output {
            Output::Plain(file) => file.write_all(chunk),
            Output::Encrypted(stream) => stream.write_all(chunk),
        };
        // A chunk that was not written is not counted either, so `finish` fails too.
        written.map(|()| self.check.update(chunk)).map_err(|cause| cannot_write(&self.path, &cause))
    }

    /// A snapshot that is not whole gives an error that may pass, since the next download may be.
    pub fn finish(self) -> Result<Saved> {
        let verdict = self.check.verdict();
        let saved = verdict.map_err(|flaw| Error::transient(format!("what the node sent {}", flaw.predicate())))?;
        self.output.persist(&self.path).map(|()| saved).map_err(|cause| cannot_write(&self.path, &cause))
    }
}

impl Output {
    fn create(folder: &Path, recipients: &Recipients) -> io::Result<Self> {
        // Only its owner can read a temporary file.
        let file = tempfile::Builder::new().prefix(".snapshot-").suffix(".partial").tempfile_in(folder)?;
        Ok(if recipients.is_empty() { Self::Plain(file) } else { Self::Encrypted(recipients.encrypt(file)?.into()) })
    }

    fn persist(self, path: &Path) -> io::Result<()> {
        let file = match self {
            Self::Plain(file) => file,
            Self::Encrypted(stream) => stream.finish()?,
        };
        file.as_file().sync_all()?;
        file.persist(path)?;
        // Not every system can sync a folder, and the file is in place by now.
        let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    let reason = match cause.kind() {
        io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
        _ => cause.to_string(),
    };
    Error::permanent(format!("cannot write {}: {reason}", path.display()))
}
