//! Reads Terraform's files, to move a cluster to talos-cloud.

mod import;
pub mod state;

pub use import::{Finding, FindingKind, Import};
