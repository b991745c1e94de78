//! The sandbox as a script uses it.
#![warn(missing_docs)]

use std::collections::BTreeMap;
use std::future::ready;
use std::net::{IpAddr, Ipv4Addr};

use serde_json::Value;
use talos_cloud_core::spec::{AdminRange, Api};
use talos_cloud_sdk::{
    Access, Cluster, ClusterName, Definition, Environment, Error, Fleet, FleetDefinition, Host, Result, Store,
};
use tempfile::TempDir;

use crate::world::{DEFAULT_OPERATOR, World};
use crate::{Emulator, Sandbox, control_planes_of};

/// Emulated clouds in this process, for clusters that cost nothing and end with it.
///
/// Its clusters get none of the process's variables, so no real credential is in reach, and their state is kept in a
/// temporary folder.
pub struct Rehearsal {
    sandbox: Sandbox,
    environment: Environment,
    folder: TempDir,
}

impl Rehearsal {
    /// Starts the emulators of every built-in provider, empty.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// Starts those of other crates' providers too.
    pub async fn start_with(emulators: &[Emulator]) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(failure)?;
        let sandbox = Sandbox::start(&folder).await.and_then(|sandbox| sandbox.with(emulators)).map_err(failure)?;
        Ok(Self { sandbox, environment: Environment::default(), folder })
    }

    /// Stands in for [`Cluster::new`]. What the definition names as existing is made, and unset secrets get placeholders.
    pub fn cluster(&self, definition: Definition) -> Result<Cluster> {
        let definition = definition.for_rehearsal()?;
        let environment = self.prepare(&definition)?;
        Ok(rehearsed(definition, environment).with_state_in(self.folder.path()))
    }

    /// Stands in for [`Fleet::new`]. Its gates get credentials as from [`Self::access`].
    pub fn fleet(&self, definition: FleetDefinition) -> Result<Fleet> {
        let prepared = definition.members().map(|member| Ok((member.name().clone(), self.prepare(member)?)));
        let environments = prepared.collect::<Result<BTreeMap<_, _>>>()?;
        let world = self.sandbox.world().clone();
        // Its own environment leads here too, since a script may give it other clusters.
        Ok(Fleet::new(definition, self.aimed(self.sandbox.variables(None))?)
            .with_state(Store::in_folder(self.folder.path()))
            .with_clusters(move |member, shared| {
                let own = environments.get(member.name()).cloned();
                rehearsed(member, own.unwrap_or(shared))
            })
            .with_access(move |name, access| ready(Ok(on_loopback(&world, &name, access)))))
    }

    /// Stands in for [`Cluster::access`], with credentials that `kubectl` and other clients can use as they are.
    pub async fn access(&self, cluster: &Cluster) -> Result<Access> {
        Ok(on_loopback(self.sandbox.world(), cluster.definition().name(), cluster.access().await?))
    }

    /// The sandbox itself, for its inventory, its requests and its faults.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Ends it as a drop does, and waits until its programs have exited.
    pub async fn stop(self) {
        self.sandbox.stop().await;
    }

    fn prepare(&self, definition: &Definition) -> Result<Environment> {
        let (file, caller) = scene(definition);
        self.sandbox.seed(&file).map_err(failure)?;
        self.aimed(self.sandbox.variables_of(definition.name().as_str(), caller))
    }

    fn aimed(&self, variables: anyhow::Result<BTreeMap<String, String>>) -> Result<Environment> {
        Ok(self.environment.with_variables(variables.map_err(failure)?))
    }
}

/// What to give [`Sandbox::seed`] and [`Sandbox::variables`] for a cluster. The caller is in its first admin range.
pub fn scene(definition: &Definition) -> (Value, Option<IpAddr>) {
    let spec = definition.spec();
    let caller = match spec.network.admitted_to(Api::Talos).1.first() {
        Some(AdminRange::Fixed(range)) if !range.contains(&DEFAULT_OPERATOR) => range.hosts().take(2).last(),
        _ => None,
    };
    (spec.as_json(), caller)
}

fn rehearsed(definition: Definition, environment: Environment) -> Cluster {
    Cluster::new(definition, environment).with_placeholder_secrets().with_disposable_cloud()
}

fn on_loopback(world: &World, name: &ClusterName, access: Access) -> Access {
    let near = control_planes_of(name.as_str());
    let loopback = |host: &Host| world.loopback_in(&near, &host.to_string()).unwrap_or(Ipv4Addr::LOCALHOST).into();
    access.relocated(format!("sandbox-{name}"), loopback)
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::permanent(format!("{cause:#}"))
}
