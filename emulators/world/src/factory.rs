//! The Image Factory.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use axum::Router;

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

/// Why a download would fail.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{status}: {message}")]
pub struct ImageError {
    /// The HTTP status.
    pub status: u16,
    pub message: String,
}

pub(crate) struct Factory {
    url: String,
    schematics: Mutex<BTreeMap<String, Vec<String>>>,
}

impl Factory {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { url: format!("http://{address}"), schematics: Mutex::default() }
    }
}

impl World {
    /// The emulated Image Factory's URL, with no slash at the end.
    pub fn factory_url(&self) -> &str {
        &self.0.factory.url
    }

    /// What downloading `url` would give. No request is made, and none is recorded.
    pub fn image_at(&self, url: &str) -> Result<Image, ImageError> {
        Err(ImageError { status: 404, message: format!("nothing is at {url}") })
    }

    /// The official extensions of a schematic that was posted, such as `siderolabs/iscsi-tools`.
    pub fn schematic_extensions(&self, id: &str) -> Option<Vec<String>> {
        lock(&self.0.factory.schematics).get(id).cloned()
    }
}

pub(crate) fn router(_world: &World) -> Router {
    Router::new()
}

pub(crate) fn minor(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}
