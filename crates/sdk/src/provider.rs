//! What a provider is written with. Errors, names and the [`Environment`](crate::Environment) are at the crate's top.
//!
//! A [`Plugin`] checks its block of the file offline, and connects to give a [`Provider`]. That declares the cluster's
//! resources into a [`Graph`], with one [`Resource`] driver for each kind. The engine does the rest: it compares,
//! orders, retries and waits, and takes the machines from there to Kubernetes.
//!
//! The types here may gain fields. Make one with its constructor, and then set the fields that apply.

pub use async_trait::async_trait;
pub use talos_cloud_core::spec::{
    Addons, Autoscale, Cidr, Delivery, Endpoint, LabelKey, LabelValue, ListedNode, Network, NodeSpec, Pool, Region,
    RegionalPool, Side, Taint, TaintEffect,
};
pub use talos_cloud_core::yaml::Node as Yaml;
pub use talos_cloud_core::{
    Addon, Admins, Architecture, BuiltIn, Chart, ClusterSpec, Declared, Diff, Endpoints, Found, Front, Graph, Handle,
    Image, Kind, KubeSecret, KubernetesVersion, Layout, LeavingNode, Lifetime, Machine, Observed, Owner, Plugin,
    Problems, Progress, Provider, Request, Resource, Survey, TalosAdmin, TalosVersion, UserData,
};
// These crates' types are in the signatures.
#[doc(no_inline)]
pub use {ipnet, schemars, serde_json};

/// A client for a cloud's JSON API, with classed errors, retries, a rate limit and pages.
pub mod http {
    #[doc(no_inline)]
    pub use reqwest;
    pub use talos_cloud_http::{Budget, Commons, Dialect, Dialer, Failure, Page, Reply, Transport, all_pages};
}
