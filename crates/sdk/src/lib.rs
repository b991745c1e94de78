//! Takes one file to a running Talos Linux cluster with Argo CD.
//!
//! ```no_run
//! use talos_cloud_sdk::{Cluster, Definition, Environment, Registry, Result, Stage};
//!
//! async fn build(registry: &Registry) -> Result<()> {
//!     let definition = Definition::load("talos-cloud.yaml".as_ref(), registry, None)?;
//!     let cluster = Cluster::new(definition, Environment::new(std::env::vars()));
//!     let up = cluster.up(Stage::ArgoCd).await?;
//!     println!("{} changes", up.plan().changes.len());
//!     up.apply().await?;
//!     Ok(())
//! }
//! ```
//!
//! Dropping any future cancels its run safely: the next `up` or `down` finishes the job.
//!
//! `k8s-openapi` leaves its Kubernetes version to the final program. So add it to yours, with the feature `earliest`.

mod access;
mod addons;
mod addresses;
mod adopt;
mod backup;
mod blueprint;
mod caller;
mod cancel;
mod cluster;
mod definition;
mod down;
mod export;
mod files;
mod ledger;
mod nodes;
mod reach;
mod registry;
mod secrets;
mod state;
mod status;
mod up;
mod wait;

pub use access::Access;
pub use adopt::{Adopt, Adopted};
pub use backup::Backup;
pub use blueprint::Validated;
pub use cancel::Cancel;
pub use cluster::Cluster;
pub use definition::Definition;
pub use down::{Deleted, Down, DownOptions};
pub use export::Export;
pub use files::write_private;
pub use registry::Registry;
pub use status::{ArgoCdStatus, Certificate, NodeStatus, Status};
pub use talos_cloud_core::spec::{AdminRange, Api, Host, Role};
pub use talos_cloud_core::{
    Action, ClusterId, ClusterName, ClusterSpec, Cost, Environment, Error, ErrorClass, Event, NodeName, Pace, Place,
    Plugin, Result, Secret, Stage, StepState,
};
pub use talos_cloud_engine::{Change, Kept};
pub use talos_cloud_kube::argocd::{Service, SyncResult};
pub use talos_cloud_store::Store;
pub use up::{DnsRecord, Plan, Summary, Up};
