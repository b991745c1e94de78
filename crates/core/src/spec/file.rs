//! The keys of the cluster file. Their doc comments are what editors show, through the JSON Schema.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::addons::AddonKeys;
use super::{
    ArgoCd, Bounds, ConfigContract, DiskEncryption, Endpoint, ImageRepository, LabelKey, LabelValue, MaxUnavailable,
    Network, Registry, RegistryHost, Tailscale, Taint,
};
use crate::yaml::Node;
use crate::{ClusterName, Error, KubernetesVersion, NodeName, Result, TalosVersion};

/// A Talos Linux Kubernetes cluster with Argo CD.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "talos-cloud cluster file", extend("required" = ["apiVersion", "name", "provider"]))]
#[doc(hidden)]
pub struct ClusterFile {
    pub(super) api_version: Option<ApiVersion>,
    /// Names the cluster and starts the name of each node and cloud resource.
    pub(super) name: Option<ClusterName>,
    /// Where the cluster runs.
    pub(super) provider: Option<String>,
    pub(super) talos: Talos,
    pub(super) kubernetes: Kubernetes,
    /// The nodes NAME-cp-1, NAME-cp-2 and so on.
    pub(super) control_plane: PoolKeys,
    /// Pools by name. `{}` lets the control planes run workloads. Default: a pool `general` of three.
    pub(super) workers: Option<BTreeMap<String, PoolKeys>>,
    /// Settings for single nodes, by name.
    pub(super) nodes: BTreeMap<NodeName, NodeKeys>,
    pub(super) network: Network,
    pub(super) endpoint: Endpoint,
    pub(super) tailscale: Option<Tailscale>,
    /// Pull credentials and mirrors, by the registry's host, such as docker.io.
    pub(super) registries: BTreeMap<RegistryHost, Registry>,
    /// What is installed before Argo CD.
    pub(super) addons: AddonKeys,
    pub(super) argocd: ArgoCd,
    /// Makes `down` refuse, until this key is taken out.
    pub(super) deletion_protection: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(super) enum ApiVersion {
    #[serde(rename = "talos-cloud/v1")]
    V1,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Talos {
    /// 1.12 to 1.14. The default is pinned when the cluster is created.
    pub version: Option<TalosVersion>,
    /// The form of the machine configs and patches: 1.12, the default, or 1.14. Fixed when the cluster is created.
    pub config_contract: Option<ConfigContract>,
    /// Official system extensions, such as siderolabs/iscsi-tools.
    pub extensions: Vec<Extension>,
    /// Kernel arguments, built into the image.
    pub kernel_args: Vec<String>,
    /// Encrypts each node's STATE and EPHEMERAL volumes: `true` with a key from its UUID, or `{kms: URL}`.
    pub disk_encryption: DiskEncryption,
    /// Machine config patches for every node: paths or inline mappings.
    #[schemars(schema_with = "patches")]
    pub patches: Vec<Node>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct Extension(pub String);

impl TryFrom<String> for Extension {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        match name.split_once('/') {
            Some((owner, extension)) if is_word(owner) && is_word(extension) => Ok(Self(name)),
            _ => Err(Error::input(format!("`{name}` is not an extension's name, such as siderolabs/iscsi-tools"))),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Kubernetes {
    /// The default is pinned when the cluster is created.
    pub version: Option<KubernetesVersion>,
    /// Where the images of kube-apiserver, its fellows and kube-proxy come from. Default: registry.k8s.io.
    pub image_repository: Option<ImageRepository>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Pool")]
pub(super) struct PoolKeys {
    /// Default: 3.
    pub count: Option<usize>,
    /// The names of its first nodes, in place of NAME-POOL-NUMBER.
    pub names: Vec<NodeName>,
    /// A machine type, a list of types in order of preference, or a mapping from provider to either.
    #[serde(rename = "type")]
    #[schemars(schema_with = "machine_type")]
    pub machine_type: Option<Node>,
    /// Hands a worker pool's size to the cluster autoscaler, in place of `count`.
    pub autoscale: Option<Bounds>,
    /// Holds a worker pool's kubelet at an older version than the cluster's.
    pub kubelet_version: Option<KubernetesVersion>,
    /// How many of a worker pool's nodes a change may take at once: a number, or a share such as 25%. Default: 1.
    pub max_unavailable: Option<MaxUnavailable>,
    /// Kubernetes labels of each node.
    #[schemars(with = "BTreeMap<String, String>")]
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// Kubernetes taints of each node.
    pub taints: Vec<Taint>,
    /// Machine config patches, applied after the cluster's.
    #[schemars(schema_with = "patches")]
    pub patches: Vec<Node>,
    /// How a new machine gets its config. Default: `api` for control planes, `userData` for workers.
    pub config_delivery: Option<Delivery>,
}

/// How a new machine gets its config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Delivery {
    /// Over the Talos API in maintenance mode, which trusts any caller that the firewall admits.
    Api,
    /// As user data, which the machine's pods can read from the metadata service.
    UserData,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Node")]
pub(super) struct NodeKeys {
    /// Kubernetes labels, over the pool's.
    #[schemars(with = "BTreeMap<String, String>")]
    pub labels: BTreeMap<LabelKey, LabelValue>,
    /// Machine config patches, applied after the pool's.
    #[schemars(schema_with = "patches")]
    pub patches: Vec<Node>,
}

fn patches(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"type": ["string", "object", "array", "null"]}})
}

pub(super) fn machine_type(_: &mut SchemaGenerator) -> Schema {
    let types = json_schema!({"type": ["string", "array"], "items": {"type": "string"}});
    json_schema!({"anyOf": [types, {"type": "object", "additionalProperties": types}]})
}
