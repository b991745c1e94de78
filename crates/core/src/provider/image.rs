use std::fmt;

use url::Url;

use crate::TalosVersion;

/// The Talos image to boot. The Image Factory has its schematic before any resource is created.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// The release of Talos.
    pub version: TalosVersion,
    /// 64 hexadecimal digits.
    pub schematic: String,
    /// The Image Factory that serves it.
    pub factory: Url,
}

impl Image {
    #[doc(hidden)]
    pub fn new(version: TalosVersion, schematic: String, factory: Url) -> Self {
        Self { version, schematic, factory }
    }

    /// Where the Image Factory serves a file such as `nocloud-amd64.raw.xz`.
    pub fn url(&self, file: &str) -> String {
        format!("{}/image/{}/{}/{file}", self.factory.as_str().trim_end_matches('/'), self.schematic, self.version)
    }
}

/// A kind of processor. It prints as in the Image Factory's file names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    Amd64,
    /// 64-bit Arm.
    Arm64,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}
