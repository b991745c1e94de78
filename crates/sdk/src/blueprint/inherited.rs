//! What an adopted cluster changes about its configs.

use talos_cloud_core::{Endpoints, Error, Machine, NodeName, Problems, Result};
use talos_cloud_talos::{MachineConfig, Secrets};

use super::Blueprint;
use crate::Definition;
use crate::adopt::{Heritage, scopes};
use crate::state::State;

impl Blueprint {
    /// Puts the heritage's patches around the file's.
    pub(super) fn inherit(&mut self, definition: &Definition, state: Option<&State>, problems: &mut Problems) {
        let Some(heritage) = &self.heritage else {
            if self.inheritance.is_some() {
                let folder = Heritage::folder_of(definition);
                let error = Error::refused(format!("the cluster was adopted, and {} is missing", folder.display()));
                problems.add(error.with_hint("without it nodes would be rebuilt: put it back, or run `adopt` again"));
            }
            return;
        };
        if state.is_some_and(|state| state.inheritance.is_some() && !heritage.came_with(state)) {
            let error = Error::refused(format!("{} is from another adoption", heritage.folder.display()));
            problems.add(error.with_hint("put this cluster's folder back, or run `adopt` again"));
        }
        // They would follow every patch, and those have the ones that the cluster runs with.
        self.layout.flannel_args.clear();
        let layers = heritage.layers(&self.versions, problems);
        for (pool, node) in self.spec.pools.iter().flat_map(|pool| pool.configured().iter().map(move |it| (pool, it))) {
            if let Some(recipe) = self.nodes.get_mut(&node.name) {
                recipe.patches = layers.around(&recipe.patches, &scopes(pool.role, &pool.name, &node.name));
            }
        }
    }

    /// The file's, unless the node was adopted with one that no key stands for.
    pub(super) fn own_installer(&self, name: &NodeName) -> String {
        let heritage = self.heritage.as_ref().zip(self.pool_of(name));
        let repository = heritage.and_then(|(heritage, pool)| heritage.installer(&scopes(pool.role, &pool.name, name)));
        repository.map_or_else(|| self.installer.clone(), |repository| format!("{repository}:{}", self.versions.talos))
    }

    /// The schematic that a node with this config must have booted, if that is known.
    pub fn schematic_of(&self, wanted: &MachineConfig) -> Option<String> {
        self.schematic_id().filter(|id| self.heritage.is_none() || wanted.installer().contains(id))
    }

    /// Whether an adopted node's installer is as good as the wanted one. Its config need not name any.
    pub fn accepts_installer(&self, live: &MachineConfig, wanted: &MachineConfig) -> bool {
        let pair = (live.installer().to_owned(), wanted.installer().to_owned());
        self.inheritance.as_ref().is_some_and(|record| record.installers.contains(&pair))
    }

    pub fn unpatched_config(
        &self,
        secrets: &Secrets,
        name: &NodeName,
        endpoints: &Endpoints,
        machine: Option<&Machine>,
    ) -> Result<MachineConfig> {
        self.config_with(secrets, name, endpoints, machine, &[])
    }
}
