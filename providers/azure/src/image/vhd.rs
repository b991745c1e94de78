//! The Image Factory's disk: 11 GiB that are mostly zeros, of which only the rest is kept, in a temporary file.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Seek, Write};
use std::sync::Arc;

use liblzma::bufread::XzDecoder;
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use talos_cloud_http::{Dialer, download_image};
use tokio::io::AsyncReadExt;

const BLOCK: usize = 64 << 10;
/// The most that one Put Page takes.
const LONGEST_RUN: usize = 4 << 20;
const FOOTER: usize = 512;
const MIB: u64 = 1 << 20;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

pub struct Vhd {
    /// Of the whole disk, with its footer.
    pub bytes: u64,
    /// The offset and length of each stretch that is not zero.
    runs: VecDeque<(u64, usize)>,
    /// Their contents, one after another.
    spool: tokio::fs::File,
}

impl Vhd {
    /// Azure wants the size before the first byte, and only the end of the file tells it.
    pub async fn download(url: &str, dialer: &Dialer, progress: &Progress) -> Result<Self> {
        let packed = download_image(url, dialer, progress, no_room).await?;
        progress.note("unpacking");
        // A blocking task outlives its future, so it watches for that to be dropped.
        let wanted = Arc::new(());
        let watch = Arc::downgrade(&wanted);
        let disk = XzDecoder::new_multi_decoder(BufReader::new(packed));
        let unpacked = tokio::task::spawn_blocking(move || Self::sift(disk, || watch.strong_count() > 0)).await;
        unpacked.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?
    }

    pub fn filled_bytes(&self) -> u64 {
        self.runs.iter().map(|(_, length)| *length as u64).sum()
    }

    pub async fn next_run(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        let Some((offset, length)) = self.runs.pop_front() else { return Ok(None) };
        let mut bytes = vec![0; length];
        self.spool.read_exact(&mut bytes).await.map_err(no_room)?;
        Ok(Some((offset, bytes)))
    }

    fn sift(mut disk: impl Read, is_wanted: impl Fn() -> bool) -> Result<Self> {
        let damaged = |what: &dyn std::fmt::Display| Error::permanent(format!("the Image Factory's download: {what}"));
        let mut spool = tempfile::tempfile().map_err(no_room)?;
        let (mut bytes, mut runs, mut block) = (0, VecDeque::new(), Vec::with_capacity(BLOCK));
        while is_wanted() {
            block.clear();
            let length = disk.by_ref().take(BLOCK as u64).read_to_end(&mut block).map_err(|cause| damaged(&cause))?;
            if block[..] != ZEROS[..length] {
                spool.write_all(&block).map_err(no_room)?;
                match runs.back_mut() {
                    Some((start, run)) if *start + *run as u64 == bytes && *run < LONGEST_RUN => *run += length,
                    _ => runs.push_back((bytes, length)),
                }
            }
            bytes += length as u64;
            if length < BLOCK {
                break;
            }
        }
        if bytes % MIB != FOOTER as u64 || !block.starts_with(b"conectix") {
            return Err(damaged(&"it is not a fixed VHD of whole mebibytes"));
        }
        spool.rewind().map_err(no_room)?;
        Ok(Self { bytes, runs, spool: spool.into() })
    }
}

fn no_room(cause: io::Error) -> Error {
    Error::permanent(format!("cannot keep the image in a temporary file: {cause}"))
        .with_hint("point TMPDIR at a folder with 1 GB free")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(mebibytes: usize) -> Vec<u8> {
        let mut disk = vec![0; (mebibytes << 20) + FOOTER];
        disk[mebibytes << 20..][..8].copy_from_slice(b"conectix");
        disk
    }

    #[tokio::test]
    async fn the_runs_rebuild_the_disk_and_skip_its_zeros() {
        let mut disk = disk(20);
        disk[BLOCK + 1..][..5 << 20].fill(7);
        disk[(20 << 20) - 1] = 1;
        let mut vhd = Vhd::sift(&disk[..], || true).unwrap();
        assert_eq!((vhd.bytes, vhd.filled_bytes()), (disk.len() as u64, ((5 << 20) + 2 * BLOCK + FOOTER) as u64));
        let mut rebuilt = vec![0; disk.len()];
        while let Some((offset, bytes)) = vhd.next_run().await.unwrap() {
            assert!(offset % 512 == 0 && bytes.len() % 512 == 0 && bytes.len() <= LONGEST_RUN);
            rebuilt[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        assert!(rebuilt == disk);
    }

    #[test]
    fn anything_but_a_whole_vhd_is_refused() {
        let whole = disk(1);
        for other in [&whole[..1 << 20], &whole[FOOTER..], &vec![0; whole.len()], &[]] {
            assert!(Vhd::sift(other, || true).is_err_and(|error| error.message().contains("not a fixed VHD")));
        }
    }
}
