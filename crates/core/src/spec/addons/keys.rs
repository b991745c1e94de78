//! The keys under `addons`. Their doc comments are what editors show.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use url::{Host, Url};

use super::Common;
use crate::name::is_dns_label;
use crate::{Error, Result, yaml};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Addons")]
pub(in crate::spec) struct AddonKeys {
    /// Cilium in place of Flannel and kube-proxy. It is chosen when the cluster is created. Default: false.
    pub(super) cilium: Option<Switch<CiliumKeys>>,
    /// The cloud's controller. Without it, nodes join untainted and Services get no load balancers. Default: true.
    pub(super) cloud_controller: Option<Switch<BuiltInKeys>>,
    /// The cloud's volume driver and a default StorageClass. The default is the provider's.
    pub(super) csi: Option<Switch<BuiltInKeys>>,
    /// The cluster autoscaler. Default: true where a pool has `autoscale`.
    pub(super) autoscaler: Option<Switch<BuiltInKeys>>,
    /// Gives kubelets serving certificates from the cluster's CA, as metrics-server needs. Default: false.
    pub(super) certificate_approver: Option<Switch<BuiltInKeys>>,
    /// The Prometheus operator's CRDs. Default: true with `cilium.serviceMonitors`.
    pub(super) prometheus_crds: Option<Switch<BuiltInKeys>>,
    /// Further Helm releases, by name.
    pub(super) charts: BTreeMap<String, ChartKeys>,
    /// Further Kubernetes objects, in groups by name.
    pub(super) manifests: BTreeMap<String, ManifestKeys>,
}

/// Declares an entry with the keys that all have. serde cannot both flatten a struct and refuse unknown keys.
macro_rules! entry {
    ($name:ident as $title:literal { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        #[schemars(rename = $title)]
        pub(super) struct $name {
            /// With false it is not installed, and what is installed already stays as it is. Default: true.
            enabled: Option<bool>,
            /// Installs it once and never touches it again, so that Argo CD can take it over.
            hand_over: bool,
            /// The add-ons to install before it.
            after: Vec<String>,
            $($(#[$doc])* pub $field: $type),*
        }

        impl $name {
            pub fn common(&self) -> Common {
                Common { enabled: self.enabled.or(Some(true)), hand_over: self.hand_over, after: self.after.clone() }
            }
        }
    };
}

entry!(BuiltInKeys as "BuiltInAddon" {
    /// The chart's version.
    version: Option<ExactVersion>,
    /// A local chart, as a folder or an archive, in place of ours.
    chart: Option<PathBuf>,
    /// Helm values, merged over ours. Helm stores them readably, so keep secrets out.
    values: Map<String, Value>,
});

entry!(CiliumKeys as "Cilium" {
    /// The chart's version. The default is pinned when the cluster is created.
    version: Option<ExactVersion>,
    /// A local chart, as a folder or an archive, in place of the published one.
    chart: Option<PathBuf>,
    /// Helm values, merged over ours. Helm stores them readably, so keep secrets out.
    values: Map<String, Value>,
    /// Encrypts pods' traffic between nodes.
    wire_guard: bool,
    /// Sends pods' traffic by the cloud's routes, with no tunnel, where the provider can.
    native_routing: bool,
    /// Makes ServiceMonitors for the agent and the operator.
    service_monitors: bool,
});

entry!(ChartKeys as "Chart" {
    /// An https:// Helm repository, or an oci:// registry path without the chart's name.
    repository: Option<RemoteUrl>,
    /// The chart's name in the repository. Default: the release's.
    name: Option<String>,
    /// The chart's version, required with `repository`.
    version: Option<ExactVersion>,
    /// A local chart, as a folder or an archive, in place of `repository`.
    chart: Option<PathBuf>,
    /// It is made if it is missing. Default: the release's name.
    namespace: Option<NamespaceName>,
    /// The level to enforce in the namespace. Talos's default is baseline.
    pod_security: Option<PodSecurity>,
    /// Helm values. Helm stores them readably, so keep secrets out.
    values: Map<String, Value>,
    /// Installs it without waiting for usable nodes, as a CNI or cloud controller of your own needs.
    early: bool,
});

entry!(ManifestKeys as "Manifests" {
    /// Files, or folders of .yaml, .yml and .json files.
    paths: Vec<PathBuf>,
    /// https:// URLs. Each is fetched again only when the entry changes, so name a fixed version.
    urls: Vec<RemoteUrl>,
    /// For objects that name none. It is made if it is missing. Default: default.
    namespace: Option<NamespaceName>,
    /// The level to enforce in `namespace`. Talos's default is baseline.
    pod_security: Option<PodSecurity>,
    /// Applies them without waiting for usable nodes, as a CNI or cloud controller of your own needs.
    early: bool,
});

/// `true`, `false`, or a mapping of keys.
pub(super) enum Switch<T> {
    Plain(bool),
    Keys(T),
}

impl<T: Default> Switch<T> {
    pub fn open(switch: Option<Self>, common: fn(&T) -> Common) -> (Common, T) {
        match switch {
            Some(Self::Keys(keys)) => (common(&keys), keys),
            Some(Self::Plain(enabled)) => (Common { enabled: Some(enabled), ..Common::default() }, T::default()),
            None => Default::default(),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::deserialize_with(deserializer, |node| match node.value {
            yaml::Value::Mapping(_) => node.read().map(Self::Keys),
            _ => node.read().map(Self::Plain).map_err(|_| Error::input("an add-on takes true, false or a mapping")),
        })
    }
}

impl<T: JsonSchema> JsonSchema for Switch<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Switch", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<T>()]})
    }
}

/// A level of the Pod Security Standards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub enum PodSecurity {
    Privileged,
    Baseline,
    Restricted,
}

impl PodSecurity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}

/// A full version. Its `v` is kept, since a registry finds a tag by its spelling.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct ExactVersion(pub String);

impl TryFrom<String> for ExactVersion {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        crate::version::parse(&text, "1.2.3").map(|_| Self(text.trim().to_owned()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct NamespaceName(pub String);

impl TryFrom<String> for NamespaceName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match is_dns_label(&text) {
            true => Ok(Self(text)),
            false => Err(Error::input("a namespace's name is up to 63 lower-case letters, digits and inner hyphens")),
        }
    }
}

/// Where charts or manifests come from. What is found there runs with every right, so plain HTTP stays on this machine.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
#[doc(hidden)]
pub struct RemoteUrl(#[schemars(with = "String")] Url);

impl RemoteUrl {
    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// Whether the URL names this machine, for which no mirror can stand in.
    pub fn is_loopback(url: &Url) -> bool {
        match url.host() {
            // Only the schemes of the web have their addresses parsed.
            Some(Host::Domain(name)) => {
                name == "localhost" || name.parse().is_ok_and(|address: std::net::Ipv4Addr| address.is_loopback())
            }
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

impl TryFrom<String> for RemoteUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let url = text.trim().parse::<Url>().ok().filter(Url::has_host);
        let url = url.ok_or_else(|| Error::input("expected a URL such as https://example.com/path"))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            let error = Error::input("the URL has credentials or a query, which would show in plans and logs");
            return Err(error.with_hint("download what it names, and give the path"));
        }
        match url.scheme() {
            "https" | "oci" => Ok(Self(url)),
            "http" if Self::is_loopback(&url) => Ok(Self(url)),
            other => Err(Error::input(format!("expected an https:// URL, not {other}://"))),
        }
    }
}
