use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;
use schemars::{Schema, SchemaGenerator};
use serde::Serialize;
use url::Url;

use crate::spec::{ListedNode, Region, Side};
use crate::yaml::Node;
use crate::{
    Addon, ClusterSpec, Endpoints, Environment, Graph, Handle, Kind, KubernetesVersion, Layout, Lifetime, Mark,
    NodeName, Observed, Owner, Problems, Progress, Result, Scout, Secret, TalosVersion,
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

/// What a provider is asked to build.
#[non_exhaustive]
pub struct Request<'a> {
    /// What exists of the cluster.
    pub observed: &'a Observed,
    /// Who may reach its APIs.
    pub admins: &'a Admins,
    /// What new machines boot.
    pub image: &'a Image,
    /// The version that the cluster runs, which its add-ons must suit.
    pub kubernetes: &'a KubernetesVersion,
    /// Makes the configs that travel with new machines.
    pub user_data: &'a dyn UserData,
    /// The private address that each node has or last had. A rebuilt machine gets its own again, and no other does.
    pub addresses: &'a BTreeMap<NodeName, IpAddr>,
}

impl<'a> Request<'a> {
    #[doc(hidden)]
    pub fn new(
        observed: &'a Observed,
        admins: &'a Admins,
        image: &'a Image,
        kubernetes: &'a KubernetesVersion,
        user_data: &'a dyn UserData,
        addresses: &'a BTreeMap<NodeName, IpAddr>,
    ) -> Self {
        Self { observed, admins, image, kubernetes, user_data, addresses }
    }
}

/// Who the firewall admits. A list is empty if the layout has no firewall, or if the caller is on the private network.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Admins {
    /// To the Kubernetes API, on port 6443.
    pub kubernetes: Vec<IpNet>,
    /// To the Talos API, on port 50000.
    pub talos: Vec<IpNet>,
    /// To a machine that is no node, such as one that builds an image.
    pub helpers: Vec<IpNet>,
}

impl Admins {
    /// The same ranges for every purpose.
    pub fn alike(ranges: &[IpNet]) -> Self {
        Self { kubernetes: ranges.to_vec(), talos: ranges.to_vec(), helpers: ranges.to_vec() }
    }
}

/// Makes the user data of machines that get their config that way. Providers call it, and never implement it.
pub trait UserData: Send + Sync {
    /// The node's user data, or `None` if it boots into maintenance mode. The result depends only on the endpoints that
    /// this node's config mentions, so a machine waits for no more than it needs. An autoscaled pool's template
    /// counts as a node.
    fn of(&self, node: &NodeName, nodes: &Handle<IpAddr>, public: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>>;

    /// Fails if a machine that has booted another version of Talos than the file's would refuse the node's config.
    fn check_booted(&self, _node: &NodeName, _booted: &TalosVersion) -> Result<()> {
        Ok(())
    }
}

/// The Talos image to boot. The Image Factory has its schematic before any resource is created.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// The release of Talos.
    pub version: TalosVersion,
    /// 64 hexadecimal digits.
    pub schematic: String,
    /// The Image Factory that serves it.
    pub factory: Url,
}

impl Image {
    #[doc(hidden)]
    pub fn new(version: TalosVersion, schematic: String, factory: Url) -> Self {
        Self { version, schematic, factory }
    }

    /// Where the Image Factory serves a file such as `nocloud-amd64.raw.xz`.
    pub fn url(&self, file: &str) -> String {
        format!("{}/image/{}/{}/{file}", self.factory.as_str().trim_end_matches('/'), self.schematic, self.version)
    }
}

/// A kind of processor. It prints as in the Image Factory's file names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    Amd64,
    /// 64-bit Arm.
    Arm64,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

/// What a provider hands over to the shared stages.
#[non_exhaustive]
pub struct Declared {
    /// Each node's machine, once it is switched on.
    pub machines: BTreeMap<NodeName, Handle<Machine>>,
    /// Where the Kubernetes API will answer.
    pub endpoints: Handle<Endpoints>,
    /// The machines that differ from the file in a way that only a new one mends, each with how. Until one has been
    /// replaced, its drivers take it as it is.
    pub outdated: BTreeMap<NodeName, String>,
    /// The platform's own add-ons, in the order to install them.
    pub addons: Vec<Addon>,
    /// Of the whole cluster, where the cloud gives prices.
    pub cost: Option<Cost>,
    /// What a person should know before approving the plan.
    pub notes: Vec<String>,
}

impl Declared {
    /// With nothing outdated, and no add-ons, cost or notes.
    pub fn new(machines: BTreeMap<NodeName, Handle<Machine>>, endpoints: Handle<Endpoints>) -> Self {
        Self { machines, endpoints, outdated: BTreeMap::new(), addons: Vec::new(), cost: None, notes: Vec::new() }
    }
}

/// The machines and endpoints that exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The machine of each node that has one.
    pub machines: BTreeMap<NodeName, Machine>,
    /// The machines of autoscaled pools, which `up` leaves alone, by hostname.
    pub autoscaled: BTreeMap<NodeName, Machine>,
    /// Where listing means asking the machines: those that did not answer, and why. A plan does not ask them again.
    pub silent: BTreeMap<NodeName, String>,
    /// `None` until the Kubernetes API has its addresses.
    pub endpoints: Option<Endpoints>,
}

impl Survey {
    /// With no machine autoscaled or silent.
    pub fn new(machines: BTreeMap<NodeName, Machine>, endpoints: Option<Endpoints>) -> Self {
        Self { machines, endpoints, ..Self::default() }
    }
}

/// What a node runs on.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The cloud's id. It changes when the machine is rebuilt.
    pub id: String,
    /// Where the operator can dial it, best first.
    pub public: Vec<IpAddr>,
    /// Where other nodes reach it. A half-made machine has no such address.
    pub private: Option<IpAddr>,
    /// Patches that follow from the machine itself, such as a link's name. They come after the layout's.
    pub patches: Vec<serde_json::Value>,
    /// Its hostname, if it never learns its public addresses. Its Talos certificate is then verified by that name,
    /// since the addresses get there only through `patches`, which user data is written too early to hold.
    pub certified_as: Option<NodeName>,
    /// Set on its Node, for a cloud controller that cannot find the machine without it.
    pub provider_id: Option<String>,
}

impl Machine {
    /// A machine that knows its own addresses, and needs no patches.
    pub fn new(id: impl Into<String>, public: Vec<IpAddr>, private: Option<IpAddr>) -> Self {
        Self { id: id.into(), public, private, ..Self::default() }
    }

    /// Its addresses on that side, best first.
    pub fn addresses(&self, side: Side) -> &[IpAddr] {
        match side {
            Side::Public => &self.public,
            Side::Private => self.private.as_slice(),
        }
    }
}

/// Its patches may hold the cloud's credentials.
impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, public, private, .. } = self;
        f.debug_struct("Machine")
            .field("id", id)
            .field("public", public)
            .field("private", private)
            .finish_non_exhaustive()
    }
}

/// What the whole cluster costs in a month, before tax and traffic.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// A code such as `EUR`.
    pub currency: String,
    /// What it is made of.
    pub items: Vec<CostItem>,
}

/// Things of one kind and price.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CostItem {
    /// What they are.
    pub description: String,
    /// How many there are.
    pub count: usize,
    /// The price of one for a month.
    pub monthly_each: f64,
}

impl CostItem {
    /// `count` things at that price each.
    pub fn new(description: impl Into<String>, count: usize, monthly_each: f64) -> Self {
        Self { description: description.into(), count, monthly_each }
    }
}

impl Cost {
    /// Items that are priced in one currency.
    pub fn new(currency: impl Into<String>, items: Vec<CostItem>) -> Self {
        Self { currency: currency.into(), items }
    }

    /// The sum of the items.
    pub fn monthly(&self) -> f64 {
        self.items.iter().map(|item| item.monthly_each * item.count as f64).sum()
    }
}
