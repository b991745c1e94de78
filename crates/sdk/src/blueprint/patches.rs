//! The patches of each node: those that keys of the file stand for, and the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Endpoints, Error, NodeName, Problems, Result, Secret, TalosVersion};
use talos_cloud_talos::Patch;

use super::{Blueprint, NodeRecipe};
use crate::files::read_text;
use crate::secrets::PLACEHOLDER;
use crate::{Definition, addons};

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

pub(super) fn recipes(
    definition: &Definition,
    talos: &TalosVersion,
    problems: &mut Problems,
) -> BTreeMap<NodeName, NodeRecipe> {
    let mut load = |entries: &[Node]| -> Vec<Patch> {
        entries.iter().filter_map(|entry| problems.check(load_patch(entry, &definition.folder, talos))).collect()
    };
    let shared = load(&definition.spec.patches);
    let mut recipes = BTreeMap::new();
    for (pool_index, pool) in definition.spec.pools.iter().enumerate() {
        let of_pool = load(&pool.patches);
        for (node_index, node) in pool.configured().iter().enumerate() {
            let patches = [&shared[..], &of_pool, &load(&node.patches)].concat();
            recipes.insert(node.name.clone(), NodeRecipe { position: (pool_index, node_index), patches });
        }
    }
    recipes
}

fn load_patch(entry: &Node, folder: &Path, talos: &TalosVersion) -> Result<Patch> {
    let documents = match entry.text() {
        // It is not repeated, as it may hold secrets.
        Some(text) if text.contains('\n') || text.contains(": ") => {
            let error = Error::input("a patch written as text is taken for a path").at(&entry.place);
            return Err(error.with_hint("write it as a mapping, without `|` or quotes, or move it to a file"));
        }
        Some(path) => {
            // talosctl marks a path with `@`.
            let path = folder.join(path.strip_prefix('@').unwrap_or(path));
            let text = read_text(&path).map_err(|error| error.at(&entry.place))?;
            yaml::parse(&path.display().to_string(), &text)?
        }
        None if entry.is_null() => Vec::new(),
        None => vec![entry.clone()],
    };
    Patch::new(documents, talos)
}
