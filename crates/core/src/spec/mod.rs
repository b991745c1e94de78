//! The cluster file: its keys, and the checked form that the rest of the product reads.

mod addons;
#[doc(hidden)]
mod argocd;
#[doc(hidden)]
mod contract;
mod counted;
mod endpoint;
#[doc(hidden)]
mod features;
mod file;
mod labels;
mod listed;
mod network;
mod nodes;
#[doc(hidden)]
mod registries;
#[doc(hidden)]
mod unavailable;

use std::collections::BTreeMap;

pub use addons::{AddonEntry, AddonSource, Addons, CiliumOptions, PodSecurity, RemoteUrl};
pub use argocd::{ArgoCd, ChartVersion, GitUrl, Repository};
pub use contract::ConfigContract;
pub use counted::{Bounds, Region, RegionalPool};
pub use endpoint::{Endpoint, Side, Target};
pub use features::{DiskEncryption, Tailscale};
pub use file::{ClusterFile, Delivery};
pub use labels::{LabelKey, LabelValue, Taint, TaintEffect};
pub use listed::ListedNode;
pub use network::{AdminRange, Api, Cidr, Host, Network, overlap};
pub use nodes::{Autoscale, NodeSpec, Pool, Role};
pub use registries::{ImageRepository, Registry, RegistryHost};
use serde::de::DeserializeOwned;
pub use unavailable::MaxUnavailable;

use crate::yaml::{Node, Value};
use crate::{ClusterName, Error, KubernetesVersion, NodeName, Place, Plugin, Problems, TalosVersion};

/// A cluster file whose shared keys have been read and checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterSpec {
    /// It starts the names of the cluster's nodes and resources.
    pub name: ClusterName,
    /// The chosen provider's name, which is also the key of its block.
    pub provider: String,
    /// `None` leaves the version as it was when the cluster was created.
    #[doc(hidden)]
    pub talos_version: Option<TalosVersion>,
    /// `None` leaves the form as it was when the cluster was created.
    #[doc(hidden)]
    pub config_contract: Option<ConfigContract>,
    #[doc(hidden)]
    pub kubernetes_version: Option<KubernetesVersion>,
    #[doc(hidden)]
    pub kubernetes_repository: Option<ImageRepository>,
    /// The system extensions in the image, sorted and without repeats.
    pub extensions: Vec<String>,
    /// Built into the image.
    pub kernel_args: Vec<String>,
    /// Each is a path or an inline patch. These come before a pool's and a node's.
    #[doc(hidden)]
    pub patches: Vec<Node>,
    /// Control planes first, then the worker pools by name. With regions, there is one for each pool in each region.
    pub pools: Vec<Pool>,
    /// The one region that this run may change, if it is limited to one.
    pub only_region: Option<String>,
    /// The ranges of pods and services.
    pub network: Network,
    /// The nodes are known by IPv6 addresses, so that is the cluster's first family.
    #[doc(hidden)]
    pub has_ipv6_nodes: bool,
    /// The names of the Kubernetes API.
    pub endpoint: Endpoint,
    #[doc(hidden)]
    pub tailscale: Option<Tailscale>,
    #[doc(hidden)]
    pub disk_encryption: DiskEncryption,
    #[doc(hidden)]
    pub registries: BTreeMap<RegistryHost, Registry>,
    /// Which add-ons are switched on.
    pub addons: Addons,
    #[doc(hidden)]
    pub argocd: ArgoCd,
    #[doc(hidden)]
    pub deletion_protection: bool,
    root: Node,
}

impl ClusterSpec {
    /// Reads a parsed file. Mistakes go to `problems`, and what can be read in spite of them is returned.
    ///
    /// `provider` overrides the file's. `providers` are the names that may have a block in the file. `plugin` is
    /// the chosen provider's, if the program has it.
    #[doc(hidden)]
    pub fn read(
        root: Node,
        provider: Option<&str>,
        providers: &[&str],
        plugin: Option<&dyn Plugin>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut file: ClusterFile = without_blocks(&root, providers).salvage(problems)?;
        let provider = provider.or(file.provider.as_deref()).map(str::to_owned);
        for (key, missing) in [
            ("apiVersion", file.api_version.is_none()),
            ("name", file.name.is_none()),
            ("provider", provider.is_none()),
        ] {
            if missing && root.get(key).is_none_or(Node::is_null) {
                problems.add(Error::input(format!("the key `{key}` is required")).at(root.place_of(&[key])));
            }
        }
        file.network.check(file.endpoint.bootstrap, &root, problems);
        file.endpoint.check(&root, problems);
        file.tailscale.iter().for_each(|tailscale| tailscale.check(&root, problems));
        file.argocd.check(&root, problems);
        registries::check(&mut file.registries, &root, problems);
        if file.name.is_none() {
            // A stand-in lets the rest be checked, but for the entries that are named after the real one.
            file.nodes.clear();
        }
        let (name, provider) = (file.name.clone().or_else(|| ClusterName::new("name").ok())?, provider?);
        let listed = plugin.and_then(|plugin| plugin.listed_nodes(&root, problems));
        let has_ipv6_nodes = listed.iter().flatten().next().is_some_and(|node| node.address.is_ipv6());
        if has_ipv6_nodes {
            file.network.default_to_ipv6(&root);
        }
        let pools = match listed {
            Some(listed) => listed::pools(&file, listed, &root, problems),
            None => {
                let regions = plugin.map(|plugin| plugin.regions(&root, problems)).unwrap_or_default();
                counted::Source { file: &file, root: &root, cluster: &name, provider: &provider, providers }
                    .pools(&regions, problems)
            }
        };
        if file.control_plane.max_unavailable.is_some() {
            let error = Error::input("`maxUnavailable` belongs to a worker pool: control planes go one at a time");
            problems.add(error.at(root.place_of(&["controlPlane", "maxUnavailable"])));
        }
        let mut extensions: Vec<String> = file.talos.extensions.into_iter().map(|extension| extension.0).collect();
        extensions.extend(file.tailscale.as_ref().map(|_| Tailscale::EXTENSION.to_owned()));
        extensions.sort();
        extensions.dedup();
        Some(Self {
            name,
            provider,
            talos_version: file.talos.version,
            config_contract: file.talos.config_contract,
            kubernetes_version: file.kubernetes.version,
            kubernetes_repository: file.kubernetes.image_repository,
            extensions,
            kernel_args: file.talos.kernel_args,
            patches: file.talos.patches,
            pools,
            only_region: None,
            network: file.network,
            has_ipv6_nodes,
            endpoint: file.endpoint,
            tailscale: file.tailscale,
            disk_encryption: file.talos.disk_encryption,
            registries: file.registries,
            addons: Addons::read(file.addons, &root, problems),
            argocd: file.argocd,
            deletion_protection: file.deletion_protection,
            root,
        })
    }

    /// Every node with its pool, control planes first.
    pub fn nodes(&self) -> impl Iterator<Item = (&Pool, &NodeSpec)> {
        self.pools.iter().flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node)))
    }

    /// The nodes that this run may change.
    pub fn nodes_in_scope(&self) -> impl Iterator<Item = (&Pool, &NodeSpec)> {
        self.nodes().filter(|(pool, _)| self.only_region.is_none() || pool.region == self.only_region)
    }

    /// The names of the control planes, in order.
    pub fn control_planes(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes().filter(|(pool, _)| pool.role == Role::ControlPlane).map(|(_, node)| &node.name)
    }

    /// Whether any worker pool has nodes or is autoscaled.
    pub fn has_workers(&self) -> bool {
        self.pools.iter().any(|pool| pool.role == Role::Worker && !pool.configured().is_empty())
    }

    /// Whether any of the pods' ranges is IPv6.
    #[doc(hidden)]
    pub fn has_ipv6_pods(&self) -> bool {
        self.network.pod_subnets.iter().any(|range| range.0.addr().is_ipv6())
    }

    /// Whether it adds nothing to Talos's image. An upgrade needs the Image Factory to know any other schematic.
    #[doc(hidden)]
    pub fn has_plain_image(&self) -> bool {
        self.extensions.is_empty() && self.kernel_args.is_empty()
    }

    /// What an add-on's pod must tolerate to start on a control plane, even before that is usable.
    pub fn control_plane_tolerations(&self) -> serde_json::Value {
        let usual = [
            "node-role.kubernetes.io/control-plane",
            "node.kubernetes.io/not-ready",
            "node.cloudprovider.kubernetes.io/uninitialized",
        ];
        let pool = self.pools.iter().find(|pool| pool.role == Role::ControlPlane);
        let own = pool.iter().flat_map(|pool| &pool.taints).map(|taint| (taint.key.as_str(), taint.effect));
        let taints = usual.into_iter().map(|key| (key, TaintEffect::NoSchedule)).chain(own);
        taints.map(|(key, effect)| serde_json::json!({"key": key, "operator": "Exists", "effect": effect})).collect()
    }

    /// The labels that a node gets from its pool and from its own entry.
    #[doc(hidden)]
    pub fn labels_of(pool: &Pool, node: &NodeSpec) -> BTreeMap<LabelKey, LabelValue> {
        pool.labels.clone().into_iter().chain(node.labels.clone()).collect()
    }

    /// Reads the chosen provider's block, less the entries that are wrong, so that checks of the rest can go on.
    pub fn provider_block<T: DeserializeOwned + Default>(&self, problems: &mut Problems) -> Option<T> {
        self.root.get(&self.provider).map_or_else(|| Some(T::default()), |block| block.salvage(problems))
    }

    /// The keys that name things which exist already, untyped: the provider's block, `talos`, `endpoint`,
    /// `network` and `addons`.
    #[doc(hidden)]
    pub fn as_json(&self) -> serde_json::Value {
        let block = |key| self.root.get(key).and_then(|block| block.read::<serde_json::Value>().ok());
        serde_json::json!({
            "name": self.name,
            "provider": self.provider,
            "talos": {"version": self.talos_version, "extensions": self.extensions},
            "endpoint": block("endpoint"),
            "network": block("network"),
            "addons": block("addons"),
            &self.provider: block(&self.provider),
        })
    }

    /// The whole file, as it was written.
    pub fn file(&self) -> &Node {
        &self.root
    }

    /// Where a key stands in the file, or its nearest parent if it is left to its default.
    pub fn place_of(&self, path: &[&str]) -> &Place {
        self.root.place_of(path)
    }

    /// The same for a key of the chosen provider's block.
    #[doc(hidden)]
    pub fn place_in_block(&self, path: &[&str]) -> &Place {
        self.place_of(&[&[self.provider.as_str()], path].concat())
    }
}

fn without_blocks(root: &Node, providers: &[&str]) -> Node {
    if !matches!(root.value, Value::Mapping(_)) {
        return root.clone();
    }
    let shared = root.entries().into_iter().filter(|entry| !providers.contains(&entry.key.text.as_str()));
    Node { place: root.place.clone(), value: Value::Mapping(shared.cloned().collect()) }
}
