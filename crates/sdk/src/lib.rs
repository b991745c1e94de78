//! Takes one file, or a few lines of code, to a running Talos Linux cluster with Argo CD.
//!
//! A [`Definition`] says what is wanted, a [`Registry`] holds the providers, and an [`Environment`] holds their
//! credentials. Together they give a [`Cluster`], on which every operation starts.
//!
//! ```no_run
//! use talos_cloud_sdk::{Cluster, Definition, Environment, Registry, Result, Secret, Stage};
//!
//! async fn build(registry: &Registry) -> Result<Secret> {
//!     let definition = Definition::load("talos-cloud.yaml", registry, None)?;
//!     let cluster = Cluster::new(definition, Environment::new(std::env::vars()));
//!     let up = cluster.up(Stage::ArgoCd).await?;
//!     println!("{} changes", up.plan().changes.len());
//!     up.apply().await?;
//!     cluster.access().await?.kubeconfig()
//! }
//! ```
//!
//! Every future is `Send` and needs a Tokio runtime. A run that is dropped, [cancelled](Cancel) or killed does no
//! harm: the next `up` or `down` finishes the job. With state in a bucket, await [`Store::settle`] before the program
//! ends.
//!
//! Scripts need only what is at the top of this crate, and a new cloud needs [`provider`]. What is documented in the
//! two keeps working in every later release. The crates that they come from are internal.
//!
//! # Features
//!
//! `k8s-earliest`, which is on by default, chooses the Kubernetes version that `k8s-openapi` demands. If your program
//! chooses another, turn the default features off.
#![warn(missing_docs)]

mod access;
mod addons;
mod addresses;
mod adopt;
mod backup;
mod blueprint;
mod builder;
mod caller;
mod cancel;
mod cloud;
mod cluster;
mod definition;
mod down;
mod export;
mod files;
mod fleet;
mod ledger;
mod nodes;
pub mod provider;
mod reach;
mod registry;
mod secrets;
mod state;
mod status;
mod storage;
mod up;
mod wait;

pub use access::Access;
pub use adopt::{Adopt, Adopted};
pub use backup::Backup;
pub use blueprint::Validated;
pub use builder::DefinitionBuilder;
pub use cancel::Cancel;
pub use cluster::Cluster;
pub use definition::Definition;
pub use down::{Deleted, Down, DownOptions};
pub use export::Export;
pub use files::{write_derived, write_private};
pub use fleet::{
    Candidate, Dropped, Fleet, FleetDefinition, FleetEvent, FleetEventKind, FleetPlan, FleetStatus, Halt, MemberPlan,
    MemberStatus, Phase, Rollout, RolloutOptions, RolloutSummary, WaveOutcome, WavePlan, Work,
};
pub use registry::Registry;
pub use status::{ArgoCdStatus, Certificate, NodeStatus, Status};
pub use talos_cloud_core::spec::{Host, Role};
pub use talos_cloud_core::{
    Action, ClusterId, ClusterName, Cost, CostItem, Environment, Error, ErrorClass, Event, NodeName, Pace, Place,
    Result, Secret, Stage, StepState,
};
pub use talos_cloud_engine::{Change, Kept};
pub use talos_cloud_kube::argocd::{Service, SyncResult};
pub use talos_cloud_store::{Location, Moved, Rekey, Rekeyed, Store};
pub use up::{DnsRecord, Plan, Summary, Up};
