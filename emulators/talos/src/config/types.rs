//! The fields of the v1alpha1 document that change what an emulated node does.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;

/// Declares sections whose keys are in camel case and may all be left out.
macro_rules! sections {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),+ $(,)? })+) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub $field: $type),+ }
    )+};
}

sections! {
    Legacy { machine: Machine, cluster: Cluster }
    Machine {
        #[serde(rename = "type")] kind: String,
        token: String,
        ca: KeyAndCertificate,
        #[serde(rename = "acceptedCAs")] accepted_cas: Vec<KeyAndCertificate>,
        #[serde(rename = "certSANs")] cert_sans: Vec<String>,
        kubelet: Kubelet,
        network: MachineNetwork,
        install: Option<Install>,
        time: Time,
        features: Value,
        node_labels: Scalars,
        node_annotations: Scalars,
        node_taints: Scalars,
    }
    KeyAndCertificate { crt: Pem, key: Pem }
    Kubelet {
        image: String,
        extra_args: Scalars,
        extra_config: Value,
        #[serde(rename = "nodeIP")] node_ip: NodeIp,
        #[serde(rename = "registerWithFQDN")] register_with_fqdn: Flag,
    }
    Install {
        disk: String,
        disk_selector: Option<Scalars>,
        image: String,
        extra_kernel_args: Vec<String>,
        #[serde(rename = "grubUseUKICmdline")] grub_use_uki_cmdline: Flag,
    }
    Time { disabled: Flag, servers: Vec<String> }
    NodeIp { valid_subnets: Vec<String> }
    MachineNetwork { hostname: String, interfaces: Vec<Interface>, extra_host_entries: Vec<Value> }
    Interface {
        interface: String,
        device_selector: Option<Value>,
        dhcp: Flag,
        ignore: Flag,
        addresses: Vec<String>,
        routes: Vec<Value>,
        vip: Option<Value>,
    }
    Cluster {
        cluster_name: String,
        control_plane: ControlPlane,
        network: Option<ClusterNetwork>,
        token: String,
        secretbox_encryption_secret: String,
        ca: KeyAndCertificate,
        #[serde(rename = "aggregatorCA")] aggregator_ca: KeyAndCertificate,
        service_account: KeyAndCertificate,
        api_server: ApiServer,
        controller_manager: Component,
        scheduler: Component,
        proxy: Component,
        #[serde(rename = "coreDNS")] core_dns: Component,
        etcd: Etcd,
        external_cloud_provider: ExternalCloudProvider,
        inline_manifests: Vec<InlineManifest>,
        #[serde(alias = "allowSchedulingOnMasters")] allow_scheduling_on_control_planes: Flag,
    }
    ControlPlane { endpoint: String, #[serde(rename = "localAPIServerPort")] local_port: Option<u16> }
    Cni { name: String, urls: Vec<String>, flannel: Flannel }
    Flannel { extra_args: Vec<String> }
    ApiServer { image: String, #[serde(rename = "certSANs")] cert_sans: Vec<String>, admission_control: Vec<Value> }
    Component { image: String, disabled: Flag, extra_args: Scalars }
    Etcd { ca: KeyAndCertificate, advertised_subnets: Vec<String> }
    ExternalCloudProvider { enabled: Flag, manifests: Vec<String> }
    InlineManifest { name: String, contents: String }
}

#[derive(Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterNetwork {
    pub cni: Option<Cni>,
    pub dns_domain: String,
    pub pod_subnets: Vec<IpNet>,
    pub service_subnets: Vec<IpNet>,
}

impl Default for ClusterNetwork {
    fn default() -> Self {
        Self {
            cni: None,
            dns_domain: "cluster.local".to_owned(),
            pod_subnets: "10.244.0.0/16".parse().into_iter().collect(),
            service_subnets: "10.96.0.0/12".parse().into_iter().collect(),
        }
    }
}

impl ClusterNetwork {
    /// The `n`th address of each service range: the API is the first, and DNS the tenth.
    pub fn service_addresses(&self, n: usize) -> impl Iterator<Item = std::net::IpAddr> {
        self.service_subnets
            .iter()
            .filter_map(move |subnet| subnet.hosts().filter(|&ip| ip != subnet.network()).nth(n - 1))
    }
}

/// A map of strings, whose values may be written as any scalar.
pub(crate) type Scalars = BTreeMap<String, Value>;

/// PEM text, written as base64.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub(crate) struct Pem(pub String);

impl TryFrom<String> for Pem {
    type Error = &'static str;

    fn try_from(encoded: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Self).ok_or("illegal base64 data")
    }
}

/// A boolean, in any of the spellings that Go's YAML reader takes for one.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_bool(), value.as_str().map(str::to_ascii_lowercase).as_deref()) {
            (Some(flag), _) => Ok(Self(flag)),
            (_, Some("y" | "yes" | "on")) => Ok(Self(true)),
            (_, Some("n" | "no" | "off")) => Ok(Self(false)),
            _ => Err(format!("cannot unmarshal {value} into bool")),
        }
    }
}
