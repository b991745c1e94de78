//! The Image Factory. It builds no image, but knows what each URL would give.

mod catalogue;
mod download;
mod routes;
mod schematic;
mod vhd;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

pub(crate) use self::routes::router;
use self::schematic::Schematic;
use crate::world::lock;
use crate::{Arch, World};

/// What a disk image from the factory boots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// The Talos platform, such as `hcloud`.
    pub platform: String,
    pub arch: Arch,
    /// A tag such as `v1.14.0`.
    pub version: String,
    pub schematic: String,
    /// What follows the architecture in the file's name, such as `raw.xz`.
    pub format: String,
}

/// Why the factory refuses a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{status}: {message}")]
pub struct ImageError {
    /// The HTTP status.
    pub status: u16,
    pub message: String,
}

pub(crate) struct Factory {
    url: String,
    schematics: Mutex<BTreeMap<String, Schematic>>,
    serves_full_size_disks: AtomicBool,
}

impl World {
    /// The emulated Image Factory's URL, with no slash at the end.
    pub fn factory_url(&self) -> &str {
        &self.0.factory.url
    }

    /// What downloading `url` would give. No request is made, and none is recorded.
    pub fn image_at(&self, url: &str) -> Result<Image, ImageError> {
        let path = url.strip_prefix(self.factory_url()).and_then(|path| path.split(['?', '#']).next());
        match path.unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
            ["", "image", id, version, file] => self.0.factory.image(id, version, file),
            _ => Err(ImageError::not_found(format!("nothing is at {url}"))),
        }
    }

    /// Whether the factory has this release, such as `v1.14.0`.
    pub fn offers_talos(&self, version: &str) -> bool {
        catalogue::release(version).is_ok()
    }

    /// The official extensions of a schematic that was posted, such as `siderolabs/iscsi-tools`.
    pub fn schematic_extensions(&self, id: &str) -> Option<Vec<String>> {
        self.0.factory.schematic(id).ok().map(|schematic| schematic.extensions().to_vec())
    }
}

impl Factory {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { url: format!("http://{address}"), schematics: Mutex::default(), serves_full_size_disks: false.into() }
    }

    fn schematic(&self, id: &str) -> Result<Schematic, ImageError> {
        let schematic = lock(&self.schematics).get(id).cloned();
        schematic.ok_or_else(|| ImageError::not_found(format!("schematic ID {id:?} not found")))
    }

    fn image(&self, id: &str, version: &str, file: &str) -> Result<Image, ImageError> {
        if [".sha256", ".sha512", ".sigstore.json"].iter().any(|suffix| file.ends_with(suffix)) {
            return Err(ImageError { status: 402, message: "enterprise not enabled".to_owned() });
        }
        let schematic = self.schematic(id)?;
        let (platform, arch, format) =
            parse_file_name(file).ok_or_else(|| ImageError::invalid(format!("invalid profile path: {file:?}")))?;
        let version = catalogue::release(version)?;
        if let Some(name) = schematic.extensions().iter().find(|name| !catalogue::has_extension(name)) {
            let message = format!("official extension {name:?} is not available for Talos version {version}");
            return Err(ImageError::invalid(message));
        }
        Ok(Image { platform: platform.to_owned(), arch, version, schematic: id.to_owned(), format: format.to_owned() })
    }
}

/// Reads `PLATFORM-ARCH[-secureboot].FORMAT`, for disk images and ISOs.
fn parse_file_name(file: &str) -> Option<(&str, Arch, &str)> {
    let (stem, format) = file.split_once('.')?;
    let (platform, arch) = stem.strip_suffix("-secureboot").unwrap_or(stem).rsplit_once('-')?;
    let arch = [Arch::Amd64, Arch::Arm64].into_iter().find(|known| known.as_str() == arch)?;
    let disk = [".tar.gz", ".gz", ".xz", ".zst"].iter().find_map(|packing| format.strip_suffix(packing));
    let is_known = format == "iso" || ["raw", "qcow2", "vhd", "ova"].contains(&disk.unwrap_or(format));
    is_known.then_some((platform, arch, format))
}

pub(crate) fn minor(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}

fn sha256(text: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()))
}

impl ImageError {
    fn invalid(message: String) -> Self {
        Self { status: 400, message }
    }

    fn not_found(message: String) -> Self {
        Self { status: 404, message }
    }
}
