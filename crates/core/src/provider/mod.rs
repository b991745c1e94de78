//! The two traits that a provider implements.

mod cost;
mod image;
mod machines;
mod request;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::{Schema, SchemaGenerator};

pub use self::cost::{Cost, CostItem};
pub use self::image::{Architecture, Image};
pub use self::machines::{Declared, Machine, Survey};
pub use self::request::{Admins, Request, UserData};
use crate::spec::{ListedNode, Region};
use crate::yaml::Node;
use crate::{
    ClusterSpec, Environment, Graph, Kind, Layout, Lifetime, Mark, NodeName, Observed, Owner, Problems, Progress,
    Result, Scout,
};

/// A provider as the registry holds it: what it knows without credentials, and the way to connect.
#[async_trait]
pub trait Plugin: Send + Sync {
    /// The value of `provider`, and the key of its block in the cluster file.
    fn name(&self) -> &'static str;

    /// The commented block that `init` appends to the starter file, beginning with its key.
    fn template(&self) -> &'static str;

    /// The JSON Schema of its block.
    fn schema(&self, generator: &mut SchemaGenerator) -> Schema;

    /// The nodes, if its block lists machines where other providers count them in pools. The first control plane is
    /// the one that is bootstrapped. `file` is the whole cluster file.
    fn listed_nodes(&self, _file: &Node, _problems: &mut Problems) -> Option<Vec<ListedNode>> {
        None
    }

    /// The regions, if its block spreads the pools over named ones. `file` is the whole cluster file.
    fn regions(&self, _file: &Node, _problems: &mut Problems) -> Vec<Region> {
        Vec::new()
    }

    /// Checks its block and its limits, reporting every problem, and says what Talos needs on this platform.
    fn layout(&self, spec: &ClusterSpec) -> Result<Layout>;

    /// Reads the credentials and makes a client.
    async fn connect(&self, spec: &ClusterSpec, owner: &Owner, environment: &Environment) -> Result<Box<dyn Provider>>;

    /// Looks for a running cluster that something else has built. `None` if the provider cannot adopt one.
    #[doc(hidden)]
    async fn scout(&self, _spec: &ClusterSpec, _environment: &Environment) -> Result<Option<Box<dyn Scout>>> {
        Ok(None)
    }
}

/// A provider that is connected for one cluster. It declares; the engine acts.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Its resource drivers. `down` deletes one kind after another, from the last to the first.
    fn kinds(&self) -> Vec<Arc<dyn Kind>>;

    /// The machines and endpoints among what exists.
    fn survey(&self, observed: &Observed) -> Survey;

    /// Checks stock and prices, and declares every resource of the cluster. It writes nothing.
    async fn declare(&self, request: &Request<'_>, graph: &mut Graph) -> Result<Declared>;

    /// The kind and name of each resource that makes up a node's machine, whether or not it exists, in the order to
    /// delete them. They are deleted when the node is removed or rebuilt, so a data disk is not among them.
    ///
    /// Whatever else a machine needs must stay, declared or spared, for as long as that machine exists, although the
    /// file may no longer have its node. That includes a control plane's place in the API's load balancer.
    fn parts_of(&self, node: &NodeName) -> Vec<(&'static str, String)> {
        let machines = self.kinds().into_iter().rev().filter(|kind| kind.lifetime() == Lifetime::Machine);
        machines.map(|kind| (kind.name(), node.to_string())).collect()
    }

    /// Takes a control plane out of the API's load balancer just before its machine is deleted, where deleting it is
    /// not enough. It may be asked again, and for a machine that is gone.
    async fn withdraw(&self, _node: &NodeName, _observed: &Observed, _progress: &Progress) -> Result<()> {
        Ok(())
    }

    /// The machine with all of its patches, where they must be read from one that was silent when it was observed.
    /// After an error that may pass, it is asked again.
    async fn inspect(&self, _node: &NodeName, machine: &Machine) -> Result<Machine> {
        Ok(machine.clone())
    }

    /// Where in the cloud it looks, such as an account and a region, if credentials or a profile can change that. It is
    /// recorded with the cluster, since anywhere else the cluster would seem to be gone.
    fn scope(&self) -> Option<String> {
        None
    }

    /// Tells its credentials from others without revealing them, where they alone choose a scope that has no name. A
    /// cluster that is not found with other credentials than it last ran with does not count as gone.
    fn credentials_digest(&self) -> Option<String> {
        None
    }

    /// Names the place that holds its [cached](crate::Lifetime::Cached) resources, such as a project, with no secret
    /// in the clear. Clusters in one process that name the same place make each of those resources once.
    fn cache(&self) -> Option<String> {
        None
    }

    /// What was seen that is not the cluster's, though a person might expect `down` to touch it.
    fn left_alone(&self) -> Vec<String> {
        Vec::new()
    }

    /// Writes one of its scout's marks. It may be asked again.
    #[doc(hidden)]
    async fn mark(&self, _mark: &Mark) -> Result<()> {
        Ok(())
    }

    /// The end of a machine's console log, to show when its node never answers.
    async fn console(&self, _node: &NodeName) -> Option<String> {
        None
    }
}
