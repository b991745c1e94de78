use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use talos_cloud_core::yaml::MAX_FILE_BYTES;
use talos_cloud_core::{Error, Result, Secret};

/// Reads a user's text file, without its byte order mark. It never reads past the size limit.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable = |cause: io::Error| Error::input(format!("cannot read {}: {cause}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::input(format!("{} is larger than the limit of 4 MiB", path.display())));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::input(format!("{} is not UTF-8 text", path.display())).with_hint("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Replaces a file in one step with one that only its owner can read. A symbolic link is followed, not replaced.
pub fn write_private(path: &Path, content: &Secret) -> Result<()> {
    replace(path, content, File::sync_all)
}

/// The same for one of many files that can be made again. It does not wait for the disk.
#[doc(hidden)]
pub fn write_derived(path: &Path, content: &Secret) -> Result<()> {
    replace(path, content, |_| Ok(()))
}

fn replace(path: &Path, content: &Secret, settle: fn(&File) -> io::Result<()>) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(content.expose().as_bytes())?;
        settle(temporary.as_file())?;
        temporary.persist(&path)?;
        Ok(())
    };
    write().map_err(|cause| Error::permanent(format!("cannot write {}: {cause}", path.display())))
}
