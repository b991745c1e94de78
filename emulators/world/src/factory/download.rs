//! What the factory sends in place of an image: a line that names it, behind the header of its format.

use super::{Image, parse_file_name};

const PREFACE: &str = "The sandbox holds no Talos image. This stands for ";
const QCOW2_VERSION_3: &[u8] = b"QFI\xfb\0\0\0\x03";
const HEADER_BYTES: usize = 512;
const VIRTUAL_SIZE: u64 = 4 << 30;

impl Image {
    /// The image that a download stands for, wherever it has been copied.
    pub fn in_download(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes.get(HEADER_BYTES..)?);
        let (schematic, rest) = text.strip_prefix(PREFACE)?.lines().next()?.split_once('/')?;
        let (version, file) = rest.split_once('/')?;
        let (platform, arch, format) = parse_file_name(file)?;
        let [platform, version, schematic, format] = [platform, version, schematic, format].map(str::to_owned);
        Some(Self { platform, arch, version, schematic, format })
    }

    pub(super) fn download(&self) -> Vec<u8> {
        let Self { platform, arch, version, schematic, format } = self;
        let mut disk = vec![0; HEADER_BYTES];
        disk.extend(format!("{PREFACE}{schematic}/{version}/{platform}-{}.{format}\n", arch.as_str()).bytes());
        if format == "qcow2" { qcow2(&disk) } else { disk }
    }
}

/// A file that `qemu-img` can convert, whose disk starts with `start`. So does the file, but for its header.
fn qcow2(start: &[u8]) -> Vec<u8> {
    const CLUSTER: u64 = 4096;
    const IN_USE: u64 = 1 << 63;
    let [refcount_table, refcounts, l2_table, data, l1_table] = [1, 2, 3, 4, 5].map(|index| index * CLUSTER);
    let l1_entries = VIRTUAL_SIZE / (CLUSTER * CLUSTER / 8);
    let length = l1_table + l1_entries * 8;
    let header: [&[u8]; 11] = [
        QCOW2_VERSION_3,
        &[0; 12], // No backing file.
        &CLUSTER.ilog2().to_be_bytes(),
        &VIRTUAL_SIZE.to_be_bytes(),
        &l1_entries.to_be_bytes(), // Its upper half says that there is no encryption.
        &l1_table.to_be_bytes(),
        &refcount_table.to_be_bytes(),
        &1_u32.to_be_bytes(),
        &[0; 36], // No snapshots or features.
        &u16::BITS.ilog2().to_be_bytes(),
        &104_u32.to_be_bytes(), // The header's length.
    ];
    let pieces: [(u64, &[u8]); 7] = [
        (0, start),
        (0, &header.concat()),
        (refcount_table, &refcounts.to_be_bytes()),
        (refcounts, &1_u16.to_be_bytes().repeat((length / CLUSTER) as usize)),
        (l2_table, &(data | IN_USE).to_be_bytes()),
        (data, start),
        (l1_table, &(l2_table | IN_USE).to_be_bytes()),
    ];
    let mut file = vec![0; length as usize];
    for (offset, bytes) in pieces {
        file.iter_mut().skip(offset as usize).zip(bytes).for_each(|(place, byte)| *place = *byte);
    }
    file
}
