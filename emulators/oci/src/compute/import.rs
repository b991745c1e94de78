//! Reading an object as an image: a QCOW2 or VMDK disk, or an archive with a disk and `image_metadata.json`.

use std::io::{self, Read};

use flate2::read::{GzDecoder, ZlibDecoder};
use serde_json::Value;
use talos_cloud_emulator_world::Image as FactoryImage;

use super::firmware::{Contents, Firmware, Format};

const METADATA: &str = "image_metadata.json";
const QCOW2_MAGIC: &[u8] = b"QFI\xfb";
const VMDK_MAGIC: &[u8] = b"KDMV";
/// Enough of a disk to tell what it is.
const START_BYTES: u64 = 1 << 20;

pub struct Import {
    pub contents: Contents,
    pub firmware: Firmware,
    /// `None` unless the archive narrows them.
    pub allowed_firmware: Option<Vec<Firmware>>,
    pub shapes: Vec<String>,
    pub operating_system: Option<(String, String)>,
}

/// The error is the work request's.
pub fn read(object: impl Read, declared: Option<Format>) -> Result<Import, String> {
    let mut object = io::BufReader::new(object);
    let is_archive = io::BufRead::fill_buf(&mut object).is_ok_and(|start| start.starts_with(&[0x1f, 0x8b]));
    if is_archive {
        return archive(object).map_err(|error| format!("The image archive cannot be read: {error}"));
    }
    let format = declared.ok_or("The object is not an OCI image archive, and no sourceImageType was given")?;
    let contents = disk(object, format).map_err(|error| format!("The image cannot be read: {error}"))?;
    Ok(Import {
        contents,
        firmware: Firmware::Bios,
        allowed_firmware: None,
        shapes: Vec::new(),
        operating_system: None,
    })
}

fn archive(object: impl Read) -> io::Result<Import> {
    let (mut contents, mut metadata) = (None, None::<Value>);
    let mut archive = tar::Archive::new(GzDecoder::new(object));
    for entry in archive.entries()? {
        let entry = entry?;
        match entry.path()?.to_string_lossy().into_owned().as_str() {
            METADATA => metadata = Some(serde_json::from_reader(entry)?),
            name if name.to_lowercase().ends_with(".qcow2") && !name.contains('/') => {
                contents = Some(disk(entry, Format::Qcow2)?);
            }
            _ => {}
        }
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    let contents = contents.ok_or_else(|| io::Error::other("it has no QCOW2 file at its top level"))?;
    let metadata = metadata.ok_or_else(|| io::Error::other(format!("it has no {METADATA} at its top level")))?;

    let capabilities: Value =
        metadata["imageCapabilityData"].as_str().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let shapes = metadata["additionalMetadata"]["shapeCompatibilities"].as_array().into_iter().flatten();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    Ok(Import {
        contents,
        firmware: serde_json::from_value(metadata["externalLaunchOptions"]["firmware"].clone())?,
        allowed_firmware: serde_json::from_value(capabilities["capabilities"]["Compute.Firmware"]["values"].clone())?,
        shapes: shapes.filter_map(|entry| text(&entry["internalShapeName"])).collect(),
        operating_system: text(&metadata["operatingSystem"]).zip(text(&metadata["operatingSystemVersion"])),
    })
}

fn disk(file: impl Read, format: Format) -> io::Result<Contents> {
    let mut start = Vec::new();
    file.take(START_BYTES).read_to_end(&mut start)?;
    let image = match format {
        Format::Qcow2 if start.starts_with(QCOW2_MAGIC) => FactoryImage::in_download(&start),
        Format::Vmdk if start.starts_with(VMDK_MAGIC) => {
            first_grain(&start).and_then(|it| FactoryImage::in_download(&it))
        }
        _ => return Err(io::Error::other("the disk is not in the format that was declared")),
    };
    Ok(image.map_or(Contents::Unbootable, |image| Contents::Talos { image, format }))
}

/// The start of a stream-optimised VMDK's disk. It follows the header's overhead and a marker, compressed.
fn first_grain(vmdk: &[u8]) -> Option<Vec<u8>> {
    const OVERHEAD_FIELD: usize = 64;
    const SECTOR_BYTES: usize = 512;
    const MARKER_BYTES: usize = 12;
    let sectors = usize::try_from(u64::from_le_bytes(*vmdk.get(OVERHEAD_FIELD..)?.first_chunk()?)).ok()?;
    let compressed = vmdk.get(sectors.checked_mul(SECTOR_BYTES)?..)?.get(MARKER_BYTES..)?;
    let mut grain = Vec::new();
    ZlibDecoder::new(compressed).take(START_BYTES).read_to_end(&mut grain).ok().map(|_| grain)
}
