//! What the factory sends in place of an image: a line that names it, behind the header of its format.

use super::{Image, parse_file_name};

const PREFACE: &str = "The sandbox holds no Talos image. This stands for ";
const QCOW2_VERSION_3: &[u8] = b"QFI\xfb\0\0\0\x03";
const QCOW2_SIZE_OFFSET: usize = 24;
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
        let mut bytes = Vec::new();
        if format == "qcow2" {
            bytes.extend(QCOW2_VERSION_3);
            bytes.resize(QCOW2_SIZE_OFFSET, 0);
            bytes.extend(VIRTUAL_SIZE.to_be_bytes());
        }
        bytes.resize(HEADER_BYTES, 0);
        bytes.extend(format!("{PREFACE}{schematic}/{version}/{platform}-{}.{format}\n", arch.as_str()).bytes());
        bytes
    }
}
