//! Generates the form of Talos 1.12, which 1.13 and 1.14 accept too, and from it the form of 1.14.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde_json::{Value as Json, json};
use talos_cloud_core::spec::{ConfigContract, LabelKey, LabelValue, Role, Taint};
use talos_cloud_core::{ClusterName, Error, KubernetesVersion, Layout, NodeName, Result, TalosVersion};

use super::images::INSTALL;
use super::{Cni, MachineConfig};
use crate::document::Document;
use crate::table::{LEGACY, Table};
use crate::value::Value;
use crate::{Patch, Secrets, compatibility, form};

/// What the configs of all nodes share.
#[derive(Clone, Copy, Debug)]
pub struct ClusterConfig<'a> {
    pub name: &'a ClusterName,
    pub secrets: &'a Secrets,
    pub talos: &'a TalosVersion,
    pub contract: ConfigContract,
    pub kubernetes: &'a KubernetesVersion,
    pub layout: &'a Layout,
    pub installer: &'a str,
    /// The URL at which nodes reach the Kubernetes API.
    pub endpoint: &'a str,
    /// The outside names and addresses of the Kubernetes API. Only control planes use them.
    pub api_sans: &'a [String],
    pub pod_subnets: &'a [IpNet],
    pub service_subnets: &'a [IpNet],
    pub schedule_on_control_planes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeConfig<'a> {
    pub name: &'a NodeName,
    pub role: Role,
    /// A worker's config leaves out those that a kubelet may not set.
    pub labels: &'a BTreeMap<LabelKey, LabelValue>,
    pub taints: &'a [Taint],
    /// Ours and the provider's, which are written for the 1.12 form whatever the cluster's.
    pub own_patches: &'a [Patch],
    /// The user's, which follow, and are written for the cluster's form.
    pub patches: &'a [Patch],
}

impl MachineConfig {
    /// Generates a node's config, applies its patches, and validates the result.
    pub fn generate(cluster: &ClusterConfig<'_>, node: &NodeConfig<'_>) -> Result<Self> {
        compatibility::check(cluster.talos, cluster.kubernetes)?;
        compatibility::check_contract(cluster.talos, cluster.contract)?;
        let table = Table::of(cluster.talos)?;
        let mut legacy = Value::from(every_node(cluster, node));
        pin_to_platform(&mut legacy, cluster.layout, node.role);
        match node.role {
            Role::ControlPlane => add_control_plane(&mut legacy, cluster, node)?,
            Role::Worker => add_worker(&mut legacy, node),
        }
        let hostname = Value::from(json!({"auto": "off", "hostname": node.name.as_str()}));
        let documents = [(LEGACY, legacy), ("HostnameConfig", hostname)]
            .into_iter()
            .filter_map(|(kind, body)| Some(Document { kind: table.kind(kind)?, body }))
            .map(|document| (document.identity(), document));
        let mut config = Self {
            talos: cluster.talos.clone(),
            table,
            contract: ConfigContract::V1_12,
            documents: documents.collect(),
            needs_dhcp: !cluster.layout.node_subnets.is_empty(),
            installs_itself: cluster.layout.platform == "metal",
        };
        node.own_patches.iter().try_for_each(|patch| config.patch(patch))?;
        if cluster.contract == ConfigContract::V1_14 {
            config.documents = form::translate(config.documents, table, node.role)?;
            config.contract = cluster.contract;
        }
        node.patches.iter().try_for_each(|patch| config.patch_keeping_disk(patch))?;
        if config.role() == Role::ControlPlane {
            config.add_flannel_args(&cluster.layout.flannel_args);
        }
        config.fit_ipv6_node_mask();
        config.validate()?;
        Ok(config)
    }

    /// Talos erases a selector that a patch does not repeat, and then refuses the config. Nobody could repeat the one
    /// that a provider takes from the machine.
    fn patch_keeping_disk(&mut self, patch: &Patch) -> Result<()> {
        const SELECTOR: &str = "provisioning.diskSelector.match";
        let disk = self.body(INSTALL).at(SELECTOR).clone();
        self.patch(patch)?;
        if let Some(install) = self.body_mut(INSTALL).filter(|install| !install.at(SELECTOR).is_set()) {
            *install.slot_at(SELECTOR) = disk;
        }
        Ok(())
    }

    fn add_flannel_args(&mut self, args: &[String]) {
        if args.is_empty() || self.cni() != Cni::Flannel {
            return;
        }
        let args = args.iter().map(|arg| Value::from(arg.as_str()));
        if let Some(flannel) = self.body_mut("KubeFlannelCNIConfig") {
            flannel.slot("extraArgs").items_mut().extend(args);
        } else if let Some(legacy) = self.body_mut(LEGACY) {
            let cni = legacy.slot_at("cluster.network.cni");
            if cni.is_nil() {
                *cni.slot("name") = "flannel".into();
            }
            cni.slot_at("flannel.extraArgs").items_mut().extend(args);
        }
    }

    /// The controller manager exits unless each node's range is longer than the pod range, by at most 16 bits. This
    /// follows the patches, as they may change the pod range or choose a mask.
    fn fit_ipv6_node_mask(&mut self) {
        let Some(pods) = self.pod_subnets().into_iter().find(|range| range.addr().is_ipv6()) else { return };
        let is_chosen =
            ["node-cidr-mask-size", "node-cidr-mask-size-ipv6"].iter().any(|key| self.manager_argument(key).is_set());
        // These hold at least 256 ranges of the default /64.
        if (48..=56).contains(&pods.prefix_len()) {
            return;
        }
        let takes_argument =
            !is_chosen && self.role() == Role::ControlPlane && self.body("KubeControllerManagerConfig").is_nil();
        let mask = (pods.prefix_len() + 16).min(120).max(pods.prefix_len() + 1).min(128);
        // Workers too check this document's mask against its ranges.
        if let Some(network) = self.body_mut("KubeNetworkConfig") {
            if !network.get("nodeCIDRMaskSizeIPv6").is_set() {
                set(network, "nodeCIDRMaskSizeIPv6", json!(mask));
            }
        } else if let Some(legacy) = self.body_mut(LEGACY).filter(|_| takes_argument) {
            set(legacy, "cluster.controllerManager.extraArgs.node-cidr-mask-size-ipv6", json!(mask.to_string()));
        }
    }
}

fn set(body: &mut Value, path: &str, value: Json) {
    *body.slot_at(path) = value.into();
}

fn every_node(cluster: &ClusterConfig<'_>, node: &NodeConfig<'_>) -> Json {
    let bundle = cluster.secrets.bundle();
    let is_worker = node.role == Role::Worker;
    let labels = node.labels.iter().filter(|(key, _)| !is_worker || key.is_settable_by_kubelet());
    let labels: BTreeMap<_, _> = labels.map(|(key, value)| (key.as_str(), value.as_str())).collect();
    json!({
        "version": "v1alpha1",
        "debug": false,
        "persist": true,
        "machine": {
            "type": node.role.to_string(),
            "token": bundle.trustdinfo.token,
            "ca": {"crt": bundle.certs.os.crt},
            "kubelet": {
                "image": format!("ghcr.io/siderolabs/kubelet:{}", cluster.kubernetes),
                "defaultRuntimeSeccompProfileEnabled": true,
                "disableManifestsDirectory": true,
            },
            "network": {},
            "install": {
                "disk": cluster.layout.install_disk,
                "image": cluster.installer,
                "wipe": false,
                "grubUseUKICmdline": true,
            },
            "features": {
                "diskQuotaSupport": true,
                "kubePrism": {"enabled": true, "port": 7445},
                "hostDNS": {"enabled": true, "forwardKubeDNSToHost": true},
            },
            "nodeLabels": labels,
        },
        "cluster": {
            "id": bundle.cluster.id,
            "secret": bundle.cluster.secret,
            "controlPlane": {"endpoint": cluster.endpoint},
            "clusterName": cluster.name.as_str(),
            // Talos 1.14 starts neither the kubelet nor Flannel without this section.
            "network": {
                "dnsDomain": "cluster.local",
                "podSubnets": cluster.pod_subnets,
                "serviceSubnets": cluster.service_subnets,
            },
            "token": bundle.secrets.bootstraptoken,
            "ca": {"crt": bundle.certs.k8s.crt},
            "discovery": {"enabled": true, "registries": {"kubernetes": {"disabled": true}}},
        },
    })
}

/// Left alone, the kubelet and etcd may take a public address, which the firewall closes.
fn pin_to_platform(legacy: &mut Value, layout: &Layout, role: Role) {
    if !layout.node_subnets.is_empty() {
        set(legacy, "machine.kubelet.nodeIP.validSubnets", json!(layout.node_subnets));
    }
    if role == Role::ControlPlane {
        let (ipv4, ipv6): (Vec<IpNet>, _) = layout.node_subnets.iter().partition(|range| range.addr().is_ipv4());
        set(legacy, "cluster.etcd.advertisedSubnets", json!(if ipv4.is_empty() { ipv6 } else { ipv4 }));
    }
    if layout.external_cloud_provider {
        set(legacy, "cluster.externalCloudProvider.enabled", json!(true));
    }
}

/// A worker may not change its own taints, so they go on as it joins.
fn add_worker(legacy: &mut Value, node: &NodeConfig<'_>) {
    if !node.taints.is_empty() {
        set(legacy, "machine.kubelet.extraConfig.registerWithTaints", json!(node.taints));
    }
}

fn add_control_plane(legacy: &mut Value, cluster: &ClusterConfig<'_>, node: &NodeConfig<'_>) -> Result<()> {
    let bundle = cluster.secrets.bundle();
    let image = |component: &str| json!(format!("registry.k8s.io/kube-{component}:{}", cluster.kubernetes));
    for (path, value) in [
        ("machine.ca", json!(bundle.certs.os)),
        ("cluster.ca", json!(bundle.certs.k8s)),
        ("cluster.aggregatorCA", json!(bundle.certs.k8saggregator)),
        ("cluster.serviceAccount", json!(bundle.certs.k8sserviceaccount)),
        ("cluster.etcd.ca", json!(bundle.certs.etcd)),
        ("cluster.aescbcEncryptionSecret", json!(bundle.secrets.aescbcencryptionsecret)),
        ("cluster.secretboxEncryptionSecret", json!(bundle.secrets.secretboxencryptionsecret)),
        ("cluster.apiServer.image", image("apiserver")),
        ("cluster.apiServer.certSANs", json!(cluster.api_sans)),
        ("cluster.apiServer.admissionControl", json!([pod_security()])),
        (
            "cluster.apiServer.auditPolicy",
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}),
        ),
        ("cluster.controllerManager.image", image("controller-manager")),
        ("cluster.proxy.image", image("proxy")),
        ("cluster.scheduler.image", image("scheduler")),
    ] {
        set(legacy, path, value);
    }
    if cluster.schedule_on_control_planes {
        set(legacy, "cluster.allowSchedulingOnControlPlanes", json!(true));
    } else {
        let label = legacy.slot_at("machine.nodeLabels").slot(form::NOT_BALANCED);
        if label.is_nil() {
            *label = "".into();
        }
    }
    for Taint { key, value, effect, .. } in node.taints {
        let taint = legacy.slot_at("machine.nodeTaints").slot(key.as_str());
        if !taint.is_nil() {
            return Err(Error::input(format!(
                "Talos gives a control plane only one taint with the key `{}`",
                key.as_str()
            )));
        }
        *taint = format!("{}:{effect}", value.as_str()).as_str().into();
    }
    Ok(())
}

fn pod_security() -> Json {
    json!({
        "name": "PodSecurity",
        "configuration": {
            "apiVersion": "pod-security.admission.config.k8s.io/v1alpha1",
            "kind": "PodSecurityConfiguration",
            "defaults": {
                "enforce": "baseline",
                "enforce-version": "latest",
                "audit": "restricted",
                "audit-version": "latest",
                "warn": "restricted",
                "warn-version": "latest",
            },
            "exemptions": {"namespaces": ["kube-system"], "runtimeClasses": [], "usernames": []},
        },
    })
}
