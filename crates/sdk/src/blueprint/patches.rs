//! The patches that keys of the file stand for.

use serde_json::{Value, json};
use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::{Endpoints, Secret};

use super::Blueprint;
use crate::addons;
use crate::secrets::PLACEHOLDER;

impl Blueprint {
    pub(super) fn own_patches(&self, pool: &Pool, endpoints: &Endpoints) -> Vec<Value> {
        let mut patches = self.endpoint_patches(pool.role, endpoints);
        patches.extend(self.feature_patches(pool.role));
        patches.extend(addons::patches(&self.spec, pool.role));
        if pool.autoscale.is_some() {
            patches.push(json!({"apiVersion": "v1alpha1", "kind": "HostnameConfig", "$patch": "delete"}));
        }
        if let Some(version) = &pool.kubelet_version {
            patches.push(json!({"machine": {"kubelet": {"image": format!("ghcr.io/siderolabs/kubelet:{version}")}}}));
        }
        if let Some(repository) = self.spec.kubernetes_repository.as_ref().filter(|_| pool.role == Role::ControlPlane) {
            let image =
                |name| json!({"image": format!("{}/kube-{name}:{}", repository.as_str(), self.versions.kubernetes)});
            patches.push(json!({"cluster": {
                "apiServer": image("apiserver"),
                "controllerManager": image("controller-manager"),
                "scheduler": image("scheduler"),
                "proxy": image("proxy"),
            }}));
        }
        for (host, registry) in &self.spec.registries {
            if let Some(username) = &registry.username {
                patches.push(json!({
                    "apiVersion": "v1alpha1", "kind": "RegistryAuthConfig", "name": host.as_str(),
                    "username": username,
                    "password": self.references.registry_passwords.get(host).map_or(PLACEHOLDER, Secret::expose),
                }));
            }
            if !registry.mirrors.is_empty() {
                let endpoints: Vec<_> = registry.mirrors.iter().map(|url| json!({"url": url})).collect();
                patches.push(json!({
                    "apiVersion": "v1alpha1", "kind": "RegistryMirrorConfig", "name": host.as_str(),
                    "endpoints": endpoints,
                }));
            }
        }
        patches
    }
}
