//! What the shared stages give a provider.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::{Handle, Image, KubernetesVersion, NodeName, Observed, Result, Secret, TalosVersion};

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
    #[doc(hidden)]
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
