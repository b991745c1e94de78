use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

macro_rules! version {
    ($(#[$doc:meta])* $name:ident, $example:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String", into = "String")]
        #[schemars(inline)]
        pub struct $name(semver::Version);

        impl $name {
            /// A release with no suffix.
            pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
                Self(semver::Version::new(major, minor, patch))
            }

            /// Major and minor, which decide compatibility.
            pub fn release(&self) -> (u64, u64) {
                (self.0.major, self.0.minor)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                parse(text, $example).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(version: $name) -> Self {
                version.to_string()
            }
        }

        /// Always with the `v`, as in image tags.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "v{}", self.0)
            }
        }
    };
}

version!(
    /// A Talos Linux version, with or without the `v`.
    TalosVersion,
    "v1.14.0"
);
version!(
    /// A Kubernetes version, with or without the `v`.
    KubernetesVersion,
    "1.36.3"
);

pub(crate) fn parse(text: &str, example: &str) -> Result<semver::Version> {
    let text = text.trim();
    semver::Version::parse(text.strip_prefix(['v', 'V']).unwrap_or(text))
        .map_err(|_| Error::input(format!("`{text}` is not a full version such as {example}")))
}
