//! A disk image on this machine: the user's file, or a download that no folder lists.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use talos_cloud_http::{Dialer, download_image};

const ISO_MAGIC_OFFSET: usize = 0x8001;
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Qcow2,
    Raw,
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Qcow2 => "qcow2",
            Self::Raw => "raw",
        }
    }
}

pub struct ImageFile {
    pub file: File,
    pub format: Format,
    pub bytes: u64,
    /// The size of the disk that it holds.
    pub disk_bytes: u64,
}

impl ImageFile {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::open(path).map_err(unreadable).and_then(Self::inspect);
        opened.map_err(|error| error.context(path.display()))
    }

    /// Opens the file and names it by its content, so that a changed file is another image.
    pub async fn open_and_label(path: PathBuf) -> Result<(Self, String)> {
        let work = move || {
            let mut image = Self::open(&path)?;
            let hash = image.hash().map_err(|cause| unreadable(cause).context(path.display()))?;
            Ok((image, format!("file-{hash}")))
        };
        tokio::task::spawn_blocking(work).await.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?
    }

    pub async fn download(url: &str, dialer: &Dialer, progress: &Progress) -> Result<Self> {
        let unwritable = |cause: io::Error| {
            let error = Error::permanent(format!("cannot keep the download in a temporary file: {cause}"));
            error.with_hint("point TMPDIR at a folder with some hundred MB free")
        };
        Self::inspect(download_image(url, dialer, progress, unwritable).await?)
            .map_err(|error| Error::permanent(format!("the Image Factory's download: {}", error.message())))
    }

    fn inspect(mut file: File) -> Result<Self> {
        let mut head = Vec::new();
        let mut read = || {
            file.rewind()?;
            (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
            file.rewind()?;
            Ok(file.metadata()?.len())
        };
        let bytes = read().map_err(unreadable)?;
        let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
        let number = |offset: usize| head.get(offset..)?.first_chunk().copied().map(u64::from_be_bytes);
        let refuse = |what: &str, hint: &str| Err(Error::input(format!("it is {what}")).with_hint(hint));
        let get_another = "get nocloud-amd64.qcow2 from the Image Factory, or leave `image` out";

        if let (true, Some(backing_offset), Some(disk_bytes)) = (has(0, b"QFI\xfb"), number(8), number(24)) {
            return match backing_offset {
                0 => Ok(Self { file, format: Format::Qcow2, bytes, disk_bytes }),
                _ => refuse("an overlay of another file", "flatten it with `qemu-img convert -O qcow2`"),
            };
        }
        for (magic, program) in [(&b"\xfd7zXZ"[..], "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"\x1f\x8b", "gzip")] {
            if has(0, magic) {
                return refuse("compressed", &format!("unpack it with `{program} -d`"));
            }
        }
        if has(ISO_MAGIC_OFFSET, b"CD001") {
            return refuse("an ISO, not a disk image", get_another);
        }
        // A disk with a GPT has this signature too.
        if has(510, b"\x55\xaa") {
            return Ok(Self { file, format: Format::Raw, bytes, disk_bytes: bytes });
        }
        refuse("neither qcow2 nor a raw disk with a partition table", get_another)
    }

    fn hash(&mut self) -> io::Result<String> {
        let (mut context, mut buffer) = (Context::new(&SHA256), vec![0; 1 << 20]);
        loop {
            match self.file.read(&mut buffer)? {
                0 => return Ok(hex::encode(&context.finish().as_ref()[..8])),
                length => context.update(&buffer[..length]),
            }
        }
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::input(format!("cannot read it: {cause}"))
}
