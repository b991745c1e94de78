//! Files on the emulated host. Only the start of each is kept.

use std::io;
use std::ops::Range;

use talos_cloud_emulator_world::Image;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

/// Enough for the used part of any `cidata` volume.
const KEPT_BYTES: u64 = 4 << 20;
const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
const QCOW2_SIZE: Range<usize> = 24..32;
const QCOW2_TABLE_ENTRIES: Range<usize> = 36..40;
const QCOW2_TABLE_OFFSET: Range<usize> = 40..48;
/// An empty qcow2 file has three clusters, then eight bytes for each 512 MiB of its size.
const EMPTY_QCOW2_BYTES: u64 = 3 << 16;

/// What a caller sent.
pub struct Content {
    head: Vec<u8>,
    length: u64,
}

impl Content {
    pub async fn read(source: impl AsyncRead + Unpin) -> io::Result<Self> {
        let (mut source, mut head) = (BufReader::with_capacity(1 << 18, source), Vec::new());
        let kept = (&mut source).take(KEPT_BYTES).read_to_end(&mut head).await? as u64;
        Ok(Self { head, length: kept + tokio::io::copy_buf(&mut source, &mut tokio::io::sink()).await? })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

pub struct File {
    /// A machine booted from this file has it as its id, since the disk holds all that Talos remembers.
    pub id: u64,
    pub backing: Option<Backing>,
    pub length: u64,
    /// Zeros follow, up to the length.
    head: Vec<u8>,
}

#[derive(Clone)]
pub struct Backing {
    pub path: String,
    pub format: String,
}

impl File {
    pub fn raw(id: u64, length: u64) -> Self {
        Self { id, backing: None, length, head: Vec::new() }
    }

    pub fn qcow2(id: u64, capacity: u64, backing: Option<Backing>) -> Self {
        let mut head = QCOW2_MAGIC.to_vec();
        head.resize(QCOW2_SIZE.start, 0);
        head.extend(capacity.to_be_bytes());
        Self { id, backing, length: EMPTY_QCOW2_BYTES + 8 * capacity.div_ceil(512 << 20), head }
    }

    /// Replaces the content. As in libvirt, the file does not shrink.
    pub fn overwrite(&mut self, content: &Content) {
        let rest = self.head.get(content.head.len()..).unwrap_or_default();
        (self.head, self.backing) = ([&content.head, rest].concat(), None);
        self.length = self.length.max(content.length);
    }

    pub fn resize(&mut self, capacity: u64) {
        let is_qcow2 = self.format() == "qcow2";
        match self.head.get_mut(QCOW2_SIZE).filter(|_| is_qcow2) {
            Some(size) => size.copy_from_slice(&capacity.to_be_bytes()),
            None => self.length = capacity,
        }
    }

    pub fn append(&mut self, text: &str) {
        self.head = [&self.start(), text.as_bytes()].concat();
        self.length = self.head.len() as u64;
    }

    /// The content, as far as it is kept.
    pub fn start(&self) -> Vec<u8> {
        let zeros = (self.length.min(KEPT_BYTES) as usize).saturating_sub(self.head.len());
        [&self.head[..], &vec![0; zeros]].concat()
    }

    pub fn format(&self) -> &'static str {
        match self.head.get(0x8001..0x8006) {
            _ if self.head.starts_with(QCOW2_MAGIC) => "qcow2",
            Some(b"CD001") => "iso",
            _ => "raw",
        }
    }

    pub fn capacity(&self) -> u64 {
        if self.format() == "qcow2" { self.number(QCOW2_SIZE) } else { self.length }
    }

    /// Whether it is a qcow2 file that ends before its own top-level table does.
    pub fn is_cut_short(&self) -> bool {
        let table_end = self.number(QCOW2_TABLE_OFFSET).saturating_add(self.number(QCOW2_TABLE_ENTRIES) * 8);
        self.format() == "qcow2" && self.length < table_end
    }

    fn number(&self, place: Range<usize>) -> u64 {
        self.head.get(place).unwrap_or_default().iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
    }

    pub fn allocation(&self) -> u64 {
        (self.head.len() as u64).next_multiple_of(4096)
    }

    /// Whether nothing, or only an empty qcow2 header, was ever written.
    pub fn is_blank(&self) -> bool {
        self.head.is_empty() || self.format() == "qcow2" && self.head.len() <= QCOW2_SIZE.end
    }

    pub fn factory_image(&self) -> Option<Image> {
        Image::in_download(&self.head)
    }
}
