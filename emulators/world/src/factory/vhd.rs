//! A fixed VHD in xz. It names its image at the start, has one stretch of data, and is zero but for its footer.

use std::io::{self, Write};
use std::ops::Range;

use liblzma::write::XzEncoder;

use super::Image;
use crate::Arch;

const MIB: usize = 1 << 20;
const FOOTER_BYTES: usize = 512;
/// The least that Azure takes.
const SMALL_MEBIBYTES: usize = 20;
const DATA_START: usize = 2;

impl Image {
    /// Where a VHD of this length has its data, besides its first kibibyte and its footer.
    pub fn vhd_data(length: u64) -> Range<u64> {
        let end = DATA_START + data_mebibytes((length / MIB as u64) as usize);
        (DATA_START * MIB) as u64..(end * MIB) as u64
    }

    /// Each mebibyte is an xz stream of its own, so that a disk of any size is packed at once.
    pub(super) fn packed_vhd(&self, is_full_size: bool) -> io::Result<Vec<u8>> {
        let mebibytes = match (is_full_size, self.arch) {
            (false, _) => SMALL_MEBIBYTES,
            (true, Arch::Amd64) => 11_193,
            (true, Arch::Arm64) => 9_192,
        };
        let mut start = self.download();
        start.resize(MIB, 0);
        let (zeros, data) = (pack(&vec![0; MIB])?, data_mebibytes(mebibytes));
        let pieces = [
            pack(&start)?,
            zeros.repeat(DATA_START - 1),
            pack(&vec![b'T'; MIB])?.repeat(data),
            zeros.repeat(mebibytes - DATA_START - data),
            pack(&footer((mebibytes * MIB) as u64))?,
        ];
        Ok(pieces.concat())
    }
}

/// More than one request can carry, and at full size about as much as Talos has.
fn data_mebibytes(mebibytes: usize) -> usize {
    (mebibytes / 50).max(5)
}

fn pack(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = XzEncoder::new(Vec::new(), 0);
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn footer(size: u64) -> Vec<u8> {
    const FIXED: u32 = 2;
    let fields: [&[u8]; 8] = [
        b"conectix",
        &[0, 0, 0, 2, 0, 1, 0, 0], // No features, and version 1.0.
        &[0xff; 8],                // A fixed disk has no further header.
        b"\0\0\0\0qem2\0\x05\0\x03Wi2k",
        &size.to_be_bytes(),
        &size.to_be_bytes(),
        &[0xff, 0xff, 16, 255], // The largest geometry, which tells readers to go by the size.
        &FIXED.to_be_bytes(),
    ];
    let mut footer = fields.concat();
    let checksum = !footer.iter().copied().map(u32::from).sum::<u32>();
    footer.extend(checksum.to_be_bytes());
    footer.resize(FOOTER_BYTES, 0);
    footer
}
