//! The cluster file: its keys, and the checked form that the rest of the product reads.

mod argocd;
mod file;
mod labels;
mod network;
mod nodes;

use std::collections::BTreeMap;

pub use argocd::{ArgoCd, ChartVersion, GitUrl, Repository};
pub use file::{ClusterFile, Delivery};
pub use labels::{LabelKey, LabelValue, Taint, TaintEffect};
pub use network::{AdminRange, Cidr, Host, Network};
pub use nodes::{NodeSpec, Pool, Role};
use serde::de::DeserializeOwned;

use crate::yaml::{Node, Value};
use crate::{ClusterName, Error, KubernetesVersion, NodeName, Place, Problems, TalosVersion};

/// A cluster file whose shared keys have been read and checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterSpec {
    pub name: ClusterName,
    pub provider: String,
    /// `None` leaves the version as it was when the cluster was created.
    pub talos_version: Option<TalosVersion>,
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Sorted, without repeats.
    pub extensions: Vec<String>,
    pub kernel_args: Vec<String>,
    /// Each is a path or an inline patch. These come before a pool's and a node's.
    pub patches: Vec<Node>,
    /// Control planes first, then the worker pools by name.
    pub pools: Vec<Pool>,
    pub network: Network,
    pub endpoint_host: Option<Host>,
    pub argocd: ArgoCd,
    root: Node,
}

impl ClusterSpec {
    /// Reads a parsed file. Mistakes go to `problems`, and what can be read in spite of them is returned.
    ///
    /// `provider` overrides the file's. `providers` are the names that may have a block in the file.
    pub fn read(root: Node, provider: Option<&str>, providers: &[&str], problems: &mut Problems) -> Option<Self> {
        let file: ClusterFile = without_blocks(&root, providers).salvage(problems)?;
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
        file.network.check(&root, problems);
        file.argocd.check(&root, problems);
        let (name, provider) = (file.name.clone()?, provider?);
        let pools = nodes::pools(&file, &name, &provider, providers, &root, problems);
        let mut extensions: Vec<String> = file.talos.extensions.into_iter().map(|extension| extension.0).collect();
        extensions.sort();
        extensions.dedup();
        Some(Self {
            name,
            provider,
            talos_version: file.talos.version,
            kubernetes_version: file.kubernetes.version,
            extensions,
            kernel_args: file.talos.kernel_args,
            patches: file.talos.patches,
            pools,
            network: file.network,
            endpoint_host: file.endpoint.host,
            argocd: file.argocd,
            root,
        })
    }

    /// Every node with its pool, control planes first.
    pub fn nodes(&self) -> impl Iterator<Item = (&Pool, &NodeSpec)> {
        self.pools.iter().flat_map(|pool| pool.nodes.iter().map(move |node| (pool, node)))
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &NodeName> {
        self.nodes().filter(|(pool, _)| pool.role == Role::ControlPlane).map(|(_, node)| &node.name)
    }

    pub fn has_workers(&self) -> bool {
        self.nodes().any(|(pool, _)| pool.role == Role::Worker)
    }

    /// The labels that a node gets from its pool and from its own entry.
    pub fn labels_of(pool: &Pool, node: &NodeSpec) -> BTreeMap<LabelKey, LabelValue> {
        pool.labels.clone().into_iter().chain(node.labels.clone()).collect()
    }

    /// Reads the chosen provider's block, less the entries that are wrong, so that checks of the rest can go on.
    pub fn provider_block<T: DeserializeOwned + Default>(&self, problems: &mut Problems) -> Option<T> {
        self.root.get(&self.provider).map_or_else(|| Some(T::default()), |block| block.salvage(problems))
    }

    /// Where a key stands in the file, or its nearest parent if it is left to its default.
    pub fn place_of(&self, path: &[&str]) -> &Place {
        self.root.place_of(path)
    }
}

fn without_blocks(root: &Node, providers: &[&str]) -> Node {
    if !matches!(root.value, Value::Mapping(_)) {
        return root.clone();
    }
    let shared = root.entries().into_iter().filter(|entry| !providers.contains(&entry.key.text.as_str()));
    Node { place: root.place.clone(), value: Value::Mapping(shared.cloned().collect()) }
}
