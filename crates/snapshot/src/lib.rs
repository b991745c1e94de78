//! etcd snapshot files, plain or encrypted with age. All I/O blocks, and memory use does not grow with the file.

mod check;
mod keys;
mod reader;
mod writer;

pub use keys::{Identities, Recipients};
pub use reader::Snapshot;
pub use writer::Writer;

/// The size and hash of a whole snapshot. Both are of its plain bytes, so encryption changes neither.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub bytes: u64,
    /// In hexadecimal.
    pub sha256: String,
}
