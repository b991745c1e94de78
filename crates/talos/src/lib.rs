//! Talos secrets, machine configs and patches. Nothing here does I/O.
//!
//! [`Secrets`] and a [`ClusterConfig`] make each node's [`MachineConfig`]. A [`Patch`] changes it by Talos's own rules.

mod client_config;
pub mod compatibility;
mod config;
mod document;
mod emit;
mod form;
mod go;
mod manifest;
mod patch;
mod pki;
mod schematic;
mod secrets;
#[doc(hidden)]
pub mod table;
mod validate;
mod value;

pub use client_config::{kubeconfig, merge_kubeconfig, merge_talosconfig, names_another_cluster, talosconfig};
pub use config::{ClusterConfig, Cni, Component, Effect, FieldChange, MachineConfig, NodeConfig};
pub use config::{Edit, KUBERNETES_VERSION, to_yaml};
pub use manifest::manifest_json;
pub use patch::Patch;
pub use pki::ClientCredentials;
pub use schematic::Schematic;
pub use secrets::Secrets;
#[doc(hidden)]
pub use table::compare_with_schema;
