use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::spec::{Delivery, Host};
use crate::{Endpoints, Front, NodeName, Place};

/// What Talos needs on a platform. It is known offline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Layout {
    /// Talos's name for the platform, as in image and installer names.
    pub platform: &'static str,
    /// The disk that upgrades write to, such as `/dev/sda`.
    pub install_disk: String,
    /// The private ranges that the kubelet and etcd are pinned to.
    pub node_subnets: Vec<IpNet>,
    /// Further ranges that pods and services must stay out of, each with its description.
    pub reserved_subnets: Vec<(String, IpNet)>,
    /// Arguments for Flannel, if the CNI is still Flannel after the user's patches.
    pub flannel_args: Vec<String>,
    /// Why Flannel cannot carry IPv6 pods here, if it cannot.
    pub no_ipv6_flannel: Option<&'static str>,
    /// Whether a cloud controller initialises the nodes.
    pub external_cloud_provider: bool,
    /// The address at which nodes reach the Kubernetes API, if it is known before anything exists.
    pub node_endpoint: Option<IpAddr>,
    /// What stands before the control planes.
    pub front: Front,
    /// The names of the API whose DNS records the provider makes.
    pub published_names: Vec<Host>,
    /// The MTU between nodes, if it is less than 1500.
    pub link_mtu: Option<u16>,
    /// The range inside which the cloud routes pods' addresses, if the file asks for that and the provider can.
    #[doc(hidden)]
    pub routed_range: Option<IpNet>,
    /// The most bytes of user data that a machine takes.
    pub user_data_limit: usize,
    /// Every endpoint, if all are known before anything exists.
    pub endpoints: Option<Endpoints>,
    /// The only way in which a machine can get its config here, if there is no choice.
    pub only_delivery: Option<Delivery>,
    /// Whether the provider admits callers by their address.
    pub has_firewall: bool,
    /// Machine config patches for single nodes, one document each. The user's patches come after them.
    pub patches: BTreeMap<NodeName, Vec<serde_json::Value>>,
    /// An installer image that the file gives outright, and where.
    #[doc(hidden)]
    pub installer: Option<(String, Place)>,
    /// The provider checks the install disk and installer against each machine, so no patch may change them.
    #[doc(hidden)]
    pub checks_install: bool,
    /// The file names what machines boot, so the Image Factory is not asked.
    pub has_own_image: bool,
    /// The provider can hand a pool to the cluster autoscaler.
    pub can_autoscale: bool,
    /// The file lists the machines, so none can be added for a while, and deleting one wipes it through Talos.
    pub lists_machines: bool,
    /// What is allowed but unwise.
    pub warnings: Vec<String>,
}

impl Layout {
    /// A platform with every other field at its default. Set those that apply.
    pub fn new(platform: &'static str) -> Self {
        Self { platform, ..Self::default() }
    }
}
