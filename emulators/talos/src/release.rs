//! What differs between releases of Talos.

use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

/// The schematic that adds nothing.
pub(crate) const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// The release that a machine booted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Release {
    version: String,
    minor: u32,
}

impl Release {
    pub fn parse(version: &str) -> Option<Self> {
        let version = version.trim_start_matches('v');
        Some(Self { version: version.to_owned(), minor: minor(version)? })
    }

    /// Whether this is 1.`minor` or later.
    pub fn since(&self, minor: u32) -> bool {
        self.minor >= minor
    }

    /// An installer goes up by two minor versions at most, and down by one.
    pub fn check_upgrade_to(&self, target: &Self) -> Result<()> {
        let (host, new) = (&self.version, &target.version);
        ensure!(target.minor <= self.minor + 2, "host version {host} is too old to upgrade to Talos {new}");
        ensure!(self.minor <= target.minor + 1, "host version {host} is too new to downgrade to Talos {new}");
        Ok(())
    }

    pub fn kubernetes_minors(&self) -> RangeInclusive<u32> {
        self.minor + 18..=self.minor + 23
    }

    /// The Kubernetes version of a config that names no image.
    pub fn default_kubernetes(&self) -> String {
        format!("v1.{}.0", self.kubernetes_minors().end())
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.version)
    }
}

/// The Y of `1.Y.Z`.
pub(crate) fn minor(version: &str) -> Option<u32> {
    version.trim_start_matches('v').strip_prefix("1.")?.split_once('.')?.0.parse().ok()
}
