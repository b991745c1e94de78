//! An etcd snapshot is a bbolt database, in whole sectors, followed by its SHA-256.

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use crate::Saved;

const SECTOR_BYTES: u64 = 512;
const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const MAGIC_OFFSET: usize = 16;
const HEAD_BYTES: usize = MAGIC_OFFSET + MAGIC.len();
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why some bytes are no whole snapshot.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Flaw {
    Empty,
    Gzip,
    Foreign,
    Truncated,
    Damaged,
}

impl Flaw {
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Empty => "is empty",
            Self::Gzip => "is compressed with gzip",
            Self::Foreign => "is not an etcd snapshot",
            Self::Truncated => "is truncated: it does not end with its checksum",
            Self::Damaged => "is damaged: its checksum does not match",
        }
    }
}

/// Checks a snapshot as its bytes go by.
pub(crate) struct Check {
    bytes: u64,
    head: Vec<u8>,
    /// The last bytes so far, which are not hashed until more follow.
    tail: Vec<u8>,
    hash: Context,
}

impl Check {
    pub fn new() -> Self {
        Self { bytes: 0, head: Vec::new(), tail: Vec::new(), hash: Context::new(&SHA256) }
    }

    pub fn update(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        self.head.extend(chunk.iter().take(HEAD_BYTES - self.head.len()));
        self.tail.extend_from_slice(chunk);
        let body = self.tail.len().saturating_sub(SHA256_OUTPUT_LEN);
        self.hash.update(&self.tail[..body]);
        self.tail.drain(..body);
    }

    /// Whether the first bytes already show that this is something else.
    pub fn is_hopeless(&self) -> bool {
        self.head.len() == HEAD_BYTES && !self.head.ends_with(&MAGIC)
    }

    pub fn verdict(&self) -> Result<Saved, Flaw> {
        if self.bytes == 0 {
            Err(Flaw::Empty)
        } else if self.head.starts_with(&GZIP_MAGIC) {
            Err(Flaw::Gzip)
        } else if self.head.get(MAGIC_OFFSET..) != Some(&MAGIC) {
            Err(Flaw::Foreign)
        } else if self.bytes % SECTOR_BYTES != SHA256_OUTPUT_LEN as u64 {
            Err(Flaw::Truncated)
        } else if self.hash.clone().finish().as_ref() != self.tail {
            Err(Flaw::Damaged)
        } else {
            let mut whole = self.hash.clone();
            whole.update(&self.tail);
            Ok(Saved { bytes: self.bytes, sha256: hex::encode(whole.finish()) })
        }
    }
}
