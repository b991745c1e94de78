use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::Role;
use crate::{Error, Mark, Result, Secret};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $is_valid:expr, $rule:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            /// Fails if the text breaks the rule for such names.
            pub fn new(text: impl Into<String>) -> Result<Self> {
                let text = text.into();
                if $is_valid(&text) { Ok(Self(text)) } else { Err(Error::input(format!("`{text}` is not {}", $rule))) }
            }

            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                Self::new(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(
    /// The name of a cluster. It is safe as a folder name and as a cloud label's value.
    ClusterName,
    |text: &str| text.len() <= 63 && is_dns_name(text),
    "a cluster name: up to 63 lower-case letters, digits, hyphens and dots, with a letter or digit at each end"
);
name!(
    /// The name of a node, which is also its machine's name and its hostname.
    NodeName,
    is_dns_label,
    "a node name: up to 63 lower-case letters, digits and hyphens, with a letter or digit at each end"
);
name!(
    /// Tells a cluster from every other, including an earlier one of the same name.
    ClusterId,
    is_dns_label,
    "a cluster id"
);

impl ClusterName {
    /// The name as it starts the names of nodes and cloud resources: dots become hyphens.
    pub fn prefix(&self) -> String {
        self.0.replace('.', "-")
    }
}

/// What tells a cluster's things from others'.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Owner {
    /// Marks a resource as belonging to some cluster of this name.
    pub name: ClusterName,
    /// Marks it as belonging to this one.
    pub id: ClusterId,
    /// For machines that cannot carry a mark: those that accept this are the cluster's. `None` before it has keys.
    pub talos_admin: Option<TalosAdmin>,
    /// For machines that cannot be listed: the nodes that have not left yet, although the file no longer has them.
    pub leaving: Vec<LeavingNode>,
    /// Those that `adopt` has yet to write. Their resources are observed as if it had.
    #[doc(hidden)]
    pub marks: Vec<Mark>,
}

/// A node that is still in the cluster, although the file no longer has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeavingNode {
    /// Its name.
    pub name: NodeName,
    /// The role that it had.
    pub role: Role,
    /// Where other nodes reach it.
    pub address: IpAddr,
}

impl LeavingNode {
    #[doc(hidden)]
    pub fn new(name: NodeName, role: Role, address: IpAddr) -> Self {
        Self { name, role, address }
    }
}

impl Owner {
    /// An owner with no keys and no leaving nodes.
    pub fn new(name: ClusterName, id: ClusterId) -> Self {
        Self { name, id, talos_admin: None, leaving: Vec::new(), marks: Vec::new() }
    }
}

/// Short-lived credentials for the Talos API, as PEM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TalosAdmin {
    /// The certificate of the cluster's Talos authority.
    pub authority: String,
    /// The client's certificate.
    pub certificate: String,
    /// The client's key.
    pub key: Secret,
}

impl TalosAdmin {
    #[doc(hidden)]
    pub fn new(authority: String, certificate: String, key: Secret) -> Self {
        Self { authority, certificate, key }
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}

pub(crate) fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}
