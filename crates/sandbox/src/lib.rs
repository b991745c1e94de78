//! Emulated clouds and Talos nodes on loopback.
//!
//! A script uses a [`Rehearsal`]. Tests run a [`Sandbox`] in their own process. The CLI runs one in the background with [`serve`],
//! and talks to it through a [`Client`]. Either way the product is aimed at it by variables alone.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! let sandbox = talos_cloud_sandbox::Sandbox::start("/tmp/rehearsal").await?;
//! std::process::Command::new("talos-cloud").arg("up").envs(sandbox.variables(None)?).status()?;
//! assert!(!sandbox.inventory().is_empty());
//! sandbox.stop().await;
//! # Ok(())
//! # }
//! ```

mod client;
mod control;
mod daemon;
mod fault;
mod gitea;
mod latency;
mod platforms;
mod rehearsal;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
pub use talos_cloud_emulator_azure as azure;
use talos_cloud_emulator_azure::Azure;
pub use talos_cloud_emulator_hetzner as hetzner;
use talos_cloud_emulator_hetzner::Hetzner;
pub use talos_cloud_emulator_libvirt as libvirt;
use talos_cloud_emulator_libvirt::Libvirt;
pub use talos_cloud_emulator_oci as oci;
use talos_cloud_emulator_oci::Oci;
use talos_cloud_emulator_talos::Nodes;
pub use talos_cloud_emulator_talos::{Change, Event, History, Rack, Server};
pub use talos_cloud_emulator_world as world;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Operator, World};
pub use talos_cloud_emulator_world::{Effect, Fault as RequestFault, Item, Request};

pub use crate::client::Client;
pub use crate::daemon::serve;
pub use crate::fault::Fault;
pub use crate::gitea::Gitea;
pub use crate::latency::{Latency, Times};
pub use crate::platforms::{Emulator, Platform};
pub use crate::rehearsal::{Rehearsal, scene};

/// Holds the nodes' keys, data and logs, the stand-in for `virsh`, and the OCI user's key.
const NODES_FOLDER: &str = "sandbox-nodes";

/// A sandbox in this process. Dropping it ends its listeners and programs.
pub struct Sandbox {
    world: RunningWorld,
    azure: Azure,
    hetzner: Hetzner,
    libvirt: Libvirt,
    oci: Oci,
    nodes: Nodes,
    guests: Vec<Box<dyn Platform>>,
}

struct RunningWorld(World);

impl Sandbox {
    /// Starts an empty sandbox that keeps its files in `dir`. Kubernetes is installed when a node first needs it.
    pub async fn start(dir: impl AsRef<Path>) -> Result<Self> {
        // Both ends of every connection may be in this process.
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
        let folder = dir.as_ref().join(NODES_FOLDER);
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot empty {}", folder.display()))?;
        }
        create_private_folder(&folder)?;

        let world = RunningWorld(World::start().await?);
        let azure = Azure::start(&world.0, azure::Options::default()).await?;
        let hetzner = Hetzner::start(&world.0, hetzner::Options::default()).await?;
        let libvirt = Libvirt::start(&world.0, &folder).await.context("cannot write the stand-in for virsh")?;
        libvirt.add_default_network();
        let oci = Oci::start(&world.0, folder.join("oci"), oci::Options::default()).await?;
        let nodes = Nodes::start(world.0.clone(), folder).await?;
        Ok(Self { world, azure, hetzner, libvirt, oci, nodes, guests: Vec::new() })
    }

    /// Starts further providers' emulators in it.
    pub fn with(mut self, emulators: &[Emulator]) -> Result<Self> {
        for start in emulators {
            self.guests.push(start(&self.world.0)?);
        }
        Ok(self)
    }

    fn platforms(&self) -> impl Iterator<Item = &dyn Platform> {
        let own = [&self.hetzner as &dyn Platform, &self.oci, &self.azure, &self.libvirt, self.rack()];
        own.into_iter().chain(self.guests.iter().map(|guest| &**guest as &dyn Platform))
    }

    /// Makes the existing things that a cluster file names, and leaves alone those that are there already.
    ///
    /// `file` holds the file's `name`, `provider`, `talos`, `network`, `endpoint` and `addons`, and the provider's block.
    /// If its `endpoint.bootstrap` is `privateIp`, callers count as being on the cluster's private network.
    pub fn seed(&self, file: &Value) -> Result<()> {
        // Such a provider might find real credentials by itself, and use them.
        if let Some(name) = file["provider"].as_str().filter(|name| self.platforms().all(|it| it.name() != *name)) {
            anyhow::bail!("this sandbox has no emulator for the provider `{name}`, so it cannot rehearse the cluster");
        }
        if let Some(name) = file["name"].as_str() {
            self.world().visit(&control_planes_of(name), file["endpoint"]["bootstrap"] == "privateIp");
        }
        self.nodes.stock_charts(&file["addons"]);
        self.platforms().filter(|platform| file["provider"] == platform.name()).try_for_each(|it| it.seed(file))
    }

    /// The environment that aims the product at this sandbox, as a caller with this public address.
    /// The default is [`world::DEFAULT_OPERATOR`].
    pub fn variables(&self, caller: Option<IpAddr>) -> Result<BTreeMap<String, String>> {
        self.variables_through(self.world().operator(caller.unwrap_or(DEFAULT_OPERATOR))?)
    }

    /// The same for one seeded cluster of several, which may have the same private addresses.
    pub fn variables_of(&self, cluster: &str, caller: Option<IpAddr>) -> Result<BTreeMap<String, String>> {
        let caller = caller.unwrap_or(DEFAULT_OPERATOR);
        self.variables_through(self.world().operator_of(&control_planes_of(cluster), caller)?)
    }

    fn variables_through(&self, operator: Operator) -> Result<BTreeMap<String, String>> {
        let shared = [
            ("TALOS_CLOUD_PROXY", format!("socks5://{}", operator.proxy)),
            ("TALOS_CLOUD_FACTORY_URL", self.world().factory_url().to_owned()),
            ("TALOS_CLOUD_CHART_REPOSITORY", self.nodes.chart_repository().to_owned()),
            ("TALOS_CLOUD_MANIFEST_MIRROR", format!("{}/manifests", self.nodes.chart_repository())),
            ("TALOS_CLOUD_ADDRESS_URL", format!("http://{}/", operator.echo)),
        ];
        let own = self.platforms().map(Platform::variables).collect::<Result<Vec<_>>>()?;
        let variables = own.into_iter().flatten().chain(shared);
        Ok(variables.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// Everything that a client created and that still exists.
    pub fn inventory(&self) -> Vec<Item> {
        self.platforms().flat_map(Platform::inventory).collect()
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.world().requests()
    }

    /// Which nodes went down and came up, and what became of etcd, since the start or [`Sandbox::clear_history`].
    pub fn history(&self) -> History {
        self.nodes.history()
    }

    pub fn clear_history(&self) {
        self.nodes.clear_history();
    }

    /// Where a client without the proxy reaches this address or host name. A private address is looked for in the
    /// networks of seeded clusters, the latest first.
    pub fn loopback_of_host(&self, host: &str) -> Option<Ipv4Addr> {
        self.world().loopback_of_host(host)
    }

    /// The same, but a private address is looked for in this cluster's network first.
    pub fn loopback_in(&self, cluster: &str, host: &str) -> Option<Ipv4Addr> {
        self.world().loopback_in(&control_planes_of(cluster), host)
    }

    /// The machines and network, and finer control of faults, such as [`World::held`].
    pub fn world(&self) -> &World {
        &self.world.0
    }

    pub fn hetzner(&self) -> &Hetzner {
        &self.hetzner
    }

    pub fn oci(&self) -> &Oci {
        &self.oci
    }

    pub fn azure(&self) -> &Azure {
        &self.azure
    }

    pub fn libvirt(&self) -> &Libvirt {
        &self.libvirt
    }

    /// The bare-metal machines.
    pub fn rack(&self) -> &Rack {
        self.nodes.rack()
    }

    /// Ends the sandbox, and returns once its programs have exited.
    pub async fn stop(self) {
        drop(self.world);
        self.nodes.stop().await;
    }
}

impl Drop for RunningWorld {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

/// How their names begin.
fn control_planes_of(cluster: &str) -> String {
    format!("{}-cp-", cluster.replace('.', "-"))
}

fn create_private_folder(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))
}

fn random_bytes() -> Result<[u8; 32]> {
    Ok(aws_lc_rs::rand::generate(&aws_lc_rs::rand::SystemRandom::new()).context("no source of randomness")?.expose())
}
