//! The cluster spec, the provider traits, errors and events of talos-cloud. Nothing here does I/O.
//!
//! This crate is internal. `talos-cloud-sdk` exposes much of it, so what is documented here is promised to users,
//! and what only our own crates need is `#[doc(hidden)]`.
#![warn(missing_docs)]

mod addon;
#[doc(hidden)]
mod adoption;
mod endpoints;
mod environment;
mod error;
mod event;
mod graph;
mod layout;
mod name;
mod provider;
mod resource;
mod secret;
pub mod spec;
mod version;
pub mod yaml;

pub use addon::{Addon, BuiltIn, Chart, KubeSecret};
pub use adoption::{Candidate, Mark, RunningCluster, RunningNode, Scout};
pub use endpoints::{Endpoints, Front};
pub use environment::{Environment, Pace};
pub use error::{Error, ErrorClass, Place, Problems, Result};
pub use event::{Action, Event, Events, Progress, Stage, StepState};
pub use graph::{Declaration, Graph, Handle, Values};
pub use layout::Layout;
pub use name::{ClusterId, ClusterName, LeavingNode, NodeName, Owner, TalosAdmin};
pub use provider::{
    Admins, Architecture, Cost, CostItem, Declared, Image, Machine, Plugin, Provider, Request, Survey, UserData,
};
pub use resource::{Diff, Erased, Found, Kind, Lifetime, Observed, Resource};
pub use secret::{Secret, SecretRef};
pub use spec::ClusterSpec;
pub use version::{KubernetesVersion, TalosVersion};
