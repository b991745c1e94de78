//! A node's own reading of its machine config.

mod documents;
mod schema;
mod types;
mod validate;
mod validate_documents;
mod validate_features;

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

pub(crate) use self::types::*;
pub(crate) use self::validate::Mode;
use crate::release::Release;

pub(crate) struct Config {
    pub text: String,
    pub machine: Machine,
    pub cluster: Cluster,
    /// The v1alpha1 document.
    legacy: Value,
    documents: Vec<Value>,
    /// The two together, which `machine` and `cluster` were read from.
    in_effect: Value,
}

pub(crate) const STATIC_PODS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// The fields that 1.12 and 1.13 can change without a reboot.
const IMMEDIATE: &str = "debug cluster machine/ca machine/acceptedCAs machine/time machine/certSANs machine/install \
    machine/network machine/sysfs machine/sysctls machine/logging machine/controlPlane machine/kubelet machine/kernel \
    machine/registries machine/pods machine/seccompProfiles machine/nodeLabels machine/nodeAnnotations \
    machine/nodeTaints machine/features/kubernetesTalosAPIAccess machine/features/kubePrism machine/features/hostDNS \
    machine/features/imageCache machine/features/nodeAddressSortAlgorithm";

impl Config {
    pub fn parse(data: &[u8], release: &Release) -> Result<Self> {
        let text = String::from_utf8(data.to_vec()).context("invalid UTF-8")?;
        let (mut legacy, mut documents) = (None, Vec::<Value>::new());
        for mut document in read_yaml(&text)? {
            drop_nulls(&mut document);
            schema::check(&document, release)?;
            if document.get("kind").is_none() {
                ensure!(legacy.replace(document).is_none(), "duplicate document /v1alpha1/ is not allowed");
            } else if documents.iter().any(|other| ["kind", "name"].iter().all(|&key| other[key] == document[key])) {
                bail!("duplicate document {}/{} is not allowed", scalar(&document["kind"]), scalar(&document["name"]));
            } else {
                documents.push(document);
            }
        }
        let legacy = legacy.context("the applied machine configuration doesn't contain v1alpha1 config")?;
        let in_effect = documents::in_effect(&legacy, &documents);
        let Legacy { machine, cluster } = Legacy::deserialize(&in_effect).context("error decoding the config")?;
        Ok(Self { text, machine, cluster, legacy, documents, in_effect })
    }

    pub fn is_control_plane(&self) -> bool {
        matches!(self.machine.kind.as_str(), "controlplane" | "init")
    }

    pub fn documents<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.documents.iter().filter(move |document| document["kind"] == kind)
    }

    pub fn document(&self, kind: &str) -> Option<&Value> {
        self.documents.iter().find(|document| document["kind"] == kind)
    }

    /// The issuer and audience of service accounts' tokens.
    pub fn issuer(&self) -> &str {
        let named = self.document("KubeServiceAccountConfig").and_then(|it| it["issuer"]["issuerURL"].as_str());
        named.unwrap_or(&self.cluster.control_plane.endpoint)
    }

    /// Empty if the system volume is not to be encrypted.
    pub fn encryption_keys(&self, volume: &str) -> &[Value] {
        let document = self.documents("VolumeConfig").find(|document| document["name"] == volume);
        let keys = document.and_then(|document| document["encryption"]["keys"].as_array());
        keys.or(self.legacy_encryption(volume)["keys"].as_array()).map_or(&[], Vec::as_slice)
    }

    fn legacy_encryption(&self, volume: &str) -> &Value {
        &self.legacy["machine"]["systemDiskEncryption"][volume.to_ascii_lowercase()]
    }

    pub fn hostname(&self) -> Option<String> {
        let document = self.documents("HostnameConfig").map(|document| scalar(&document["hostname"]));
        document.chain([self.machine.network.hostname.clone()]).find(|name| !name.is_empty())
    }

    /// The host and port at which nodes look for the Kubernetes API.
    pub fn endpoint(&self) -> Option<(String, u16)> {
        let url = Url::parse(&self.cluster.control_plane.endpoint).ok()?;
        Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
    }

    pub fn api_server_port(&self) -> u16 {
        self.cluster.control_plane.local_port.filter(|&port| port != 0).unwrap_or(6443)
    }

    pub fn network(&self) -> ClusterNetwork {
        self.cluster.network.clone().unwrap_or_default()
    }

    /// The image of the kubelet or of `kube-apiserver` and its like.
    pub fn image(&self, component: &str, release: &Release) -> String {
        let (configured, registry) = match component {
            "kubelet" => (&self.machine.kubelet.image, "ghcr.io/siderolabs"),
            "kube-apiserver" => (&self.cluster.api_server.image, "registry.k8s.io"),
            "kube-controller-manager" => (&self.cluster.controller_manager.image, "registry.k8s.io"),
            "kube-scheduler" => (&self.cluster.scheduler.image, "registry.k8s.io"),
            _ => (&self.cluster.proxy.image, "registry.k8s.io"),
        };
        match configured.as_str() {
            "" => format!("{registry}/{component}:{}", release.default_kubernetes()),
            image => image.to_owned(),
        }
    }

    /// Whether the kubelet, or `kube-apiserver` or its like, restarts on the way to `next`.
    pub fn restarts(&self, component: &str, next: &Self) -> bool {
        let sections = match component {
            "kubelet" => "/machine/kubelet /cluster/externalCloudProvider/enabled /cluster/network/dnsDomain",
            "kube-apiserver" => {
                "/cluster/apiServer/image /cluster/apiServer/extraArgs /cluster/apiServer/env \
                /cluster/apiServer/extraVolumes /cluster/apiServer/resources /cluster/controlPlane"
            }
            "kube-controller-manager" => "/cluster/controllerManager /cluster/externalCloudProvider/enabled",
            _ => "/cluster/scheduler",
        };
        sections.split_whitespace().any(|section| self.in_effect.pointer(section) != next.in_effect.pointer(section))
    }

    pub fn needs_reboot_to_become(&self, next: &Self) -> bool {
        let fixed_at_boot = |config: &Self| {
            let mut rest = config.legacy.clone();
            for path in IMMEDIATE.split_whitespace().map(|path| format!("/{path}")) {
                if let Some((parent, key)) = path.rsplit_once('/')
                    && let Some(Value::Object(parent)) = rest.pointer_mut(parent)
                {
                    parent.remove(key);
                }
            }
            rest
        };
        fixed_at_boot(self) != fixed_at_boot(next)
    }

    /// Whether the two differ in layout at most.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.legacy == other.legacy && self.documents == other.documents
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// What a platform takes for a config in a machine's user data, if anything.
pub(crate) fn unpack_user_data(text: &str, platform: &str) -> Result<Option<Vec<u8>>> {
    let is_for_cloud_init = text.lines().next().is_some_and(|line| line.trim() == "#cloud-config");
    let data = match platform {
        "metal" => return Ok(None),
        "nocloud" if is_for_cloud_init => return Ok(None),
        _ if text.trim().is_empty() => return Ok(None),
        "nocloud" => text.into(),
        _ => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).unwrap_or_else(|_| text.into()),
    };
    if !data.starts_with(&[0x1f, 0x8b]) {
        return Ok(Some(data));
    }
    let mut plain = Vec::new();
    GzDecoder::new(data.as_slice()).take(32 << 20).read_to_end(&mut plain)?;
    Ok(Some(plain))
}

/// The tag of an image reference.
pub(crate) fn image_tag(image: &str) -> Option<&str> {
    let name = image.split('@').next()?;
    name.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/'))
}

/// The documents of a YAML text that are not empty. Errors quote none of it, as it may hold keys.
pub(crate) fn read_yaml(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { strict_booleans: true, legacy_octal_numbers: true, with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// A scalar as Go reads it into a string.
pub(crate) fn scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(map) = value {
        map.retain(|_, value| !value.is_null());
        map.values_mut().for_each(drop_nulls);
    }
}

#[cfg(test)]
pub(crate) mod tests;
