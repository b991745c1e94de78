//! What a config that another tool has made may keep, because ours would say the same in other words.

use std::collections::BTreeSet;
use std::net::IpAddr;

use talos_cloud_core::spec::ConfigContract;

use super::{Component, MachineConfig};
use crate::document::Identity;
use crate::table::LEGACY;
use crate::value::{Data, Value};

/// In a patch from [`MachineConfig::edits_to`], what stands for the version in an image's tag.
pub const KUBERNETES_VERSION: &str = "${kubernetes.version}";

/// A node that is installed and has its name is done with these, and a new one needs ours.
const SPENT_FIELDS: [&str; 3] = ["machine.install", "machine.network.hostname", "machine.features.stableHostname"];
const SPENT_DOCUMENTS: [&str; 2] = ["HostnameConfig", "UnattendedInstallConfig"];
/// The lists of further names in its certificates: for the Talos API, then for Kubernetes in either form.
pub(super) const NAME_LISTS: [(&str, &str); 3] =
    [(LEGACY, "machine.certSANs"), (LEGACY, "cluster.apiServer.certSANs"), ("KubeAPIServerConfig", "certExtraSANs")];
/// Some releases write it although it is empty.
pub(super) const NETWORK: &str = "machine.network";

impl MachineConfig {
    /// Takes the node's own way of saying things. `optional_names` are those that its certificates may have or lack.
    pub fn defer_to(&mut self, live: &Self, optional_names: &BTreeSet<String>) {
        self.take_spent(live);
        for (kind, path) in NAME_LISTS {
            let required = |config: &Self| -> BTreeSet<String> {
                config.names_in(kind, path).filter(|name| !optional_names.contains(*name)).map(str::to_owned).collect()
            };
            if required(self) == required(live) {
                self.put(kind, path, live.body(kind).at(path));
            }
        }
        for component in Component::ALL {
            if let Some(pinned) = live.image(component).filter(|it| Some(without_digest(it)) == self.image(component)) {
                self.set_image(component, pinned);
            }
        }
        let has_network = |config: &Self| {
            let legacy = config.documents.get(&Identity { kind: LEGACY, name: None });
            legacy.is_some_and(|document| document.written().at(NETWORK).is_set())
        };
        if !has_network(self) && !has_network(live) {
            self.put(LEGACY, NETWORK, live.legacy(NETWORK));
        }
    }

    /// This live config, with whatever no patch should fix for good taken from ours: what [`Self::defer_to`] lets
    /// it keep, and the versions of Kubernetes.
    pub fn worth_keeping(&self, ours: &Self, optional_names: &BTreeSet<String>) -> Self {
        let mut kept = self.clone();
        kept.take_spent(ours);
        for (kind, path) in NAME_LISTS {
            let mut names: Vec<_> = ours.names_in(kind, path).collect();
            for name in self.names_in(kind, path).filter(|name| !optional_names.contains(*name)) {
                names.extend((!names.contains(&name)).then_some(name));
            }
            if !names.iter().copied().eq(self.names_in(kind, path)) {
                kept.put(kind, path, &Data::List(names.into_iter().map(Value::from).collect()).into());
            }
        }
        for (component, our_image) in Component::ALL.into_iter().filter_map(|it| Some((it, ours.image(it)?))) {
            match self.unversioned(component) {
                Some(image) if Some(&image) != ours.unversioned(component).as_ref() => {
                    kept.set_image(component, &image)
                }
                // In the recent form no image means no document, and so no such program.
                None if self.image(component).is_some() || self.contract != ConfigContract::V1_12 => {}
                _ => kept.set_image(component, our_image),
            }
        }
        kept
    }

    /// Whether the certificate of the Kubernetes API has this among its further names.
    pub fn certifies(&self, name: &str) -> bool {
        NAME_LISTS.iter().skip(1).any(|(kind, path)| self.names_in(kind, path).any(|own| own == name))
    }

    pub fn cluster_name(&self) -> Option<&str> {
        self.either("KubeClusterConfig", "clusterName", "cluster.clusterName")
    }

    /// The addresses that the node takes turns to hold.
    pub fn moving_addresses(&self) -> Vec<IpAddr> {
        let links = self.legacy("machine.network.interfaces").items();
        let links = links.iter().chain(links.iter().flat_map(|link| link.get("vlans").items()));
        let documents = self.documents.values().filter(|document| document.kind.name.ends_with("VIPConfig"));
        let addresses = links.map(|link| link.at("vip.ip")).chain(documents.map(|document| document.body.get("name")));
        addresses.filter_map(|address| address.text().parse().ok()).collect()
    }

    fn unversioned(&self, component: Component) -> Option<String> {
        let tag = format!(":{}", self.version_of(component)?);
        Some(without_digest(self.image(component)?).replace(&tag, &format!(":{KUBERNETES_VERSION}")))
    }

    fn take_spent(&mut self, other: &Self) {
        SPENT_FIELDS.into_iter().for_each(|path| self.put(LEGACY, path, other.legacy(path)));
        for identity in SPENT_DOCUMENTS.map(|kind| Identity { kind, name: None }) {
            match other.documents.get(&identity) {
                Some(document) => self.documents.insert(identity, document.clone()),
                None => self.documents.shift_remove(&identity),
            };
        }
    }

    fn names_in(&self, kind: &'static str, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.body(kind).at(path).items().iter().map(Value::text)
    }

    /// It makes no section for a value that stays unset.
    fn put(&mut self, kind: &'static str, path: &str, value: &Value) {
        if let Some(body) = self.body_mut(kind).filter(|body| body.at(path) != value) {
            body.slot_at(path).clone_from(value);
        }
    }
}

fn without_digest(image: &str) -> &str {
    image.split_once('@').map_or(image, |(name, _)| name)
}
