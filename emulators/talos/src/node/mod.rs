//! One boot of one machine.

mod ending;
mod extensions;
mod hardware;
mod peers;
mod state;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use talos_cloud_emulator_world::{Machine, Protocol, Running, World};
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

pub(crate) use self::ending::{Ending, Reset};
pub(crate) use self::state::{InstallFailure, Service, Stage, State};
use crate::config::{self, Config, Mode};
use crate::fleet::{Fleet, lock};
use crate::release::Release;
use crate::storage::{self, Storage, install, volumes};
use crate::{api, etcd, kubelet, kubernetes, network, vip};

/// How long the API is closed after power-on, and again once a config has arrived.
const API_START: Duration = Duration::from_millis(150);
/// How long after that Bootstrap is still refused.
const RUNTIME_START: Duration = Duration::from_millis(500);
/// The least that a node takes from power-on until its services can start.
pub const BOOT_TIME: Duration = API_START.saturating_add(RUNTIME_START);
const INSTALLATION: Duration = Duration::from_millis(500);

pub(crate) struct Node {
    pub fleet: Arc<Fleet>,
    /// As it was at power-on. Links come from [`Node::links`].
    pub machine: Machine,
    pub release: Release,
    pub schematic: String,
    pub boot_id: String,
    pub loopback: Ipv4Addr,
    pub storage: Arc<Storage>,
    /// Closes once the node's programs have exited.
    pub programs: TaskTracker,
    /// The nodes that calls have been forwarded to, by the address that was meant and the one that it led to.
    pub peers: Mutex<BTreeMap<(SocketAddr, SocketAddr), api::Peer>>,
    /// Held while an installer runs.
    pub installing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    ending: SetOnce<Ending>,
}

impl Node {
    pub fn new(fleet: Arc<Fleet>, machine: Machine) -> Option<Arc<Self>> {
        let storage = fleet.storage(machine.id);
        let running = lock(&storage.saved).upgrade.clone().unwrap_or_else(|| machine.running.clone());
        let Running::Talos { version, schematic } = running else { return None };
        Some(Arc::new(Self {
            release: Release::parse(&version)?,
            loopback: fleet.world.loopback(machine.id)?,
            boot_id: random_uuid()?,
            storage,
            fleet,
            machine,
            schematic,
            programs: TaskTracker::new(),
            peers: Mutex::default(),
            installing: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            ending: SetOnce::new(),
        }))
    }

    pub async fn run(self: &Arc<Self>) -> Ending {
        for link in &self.machine.links {
            self.world().set_dhcp(self.machine.id, &link.name, true);
            self.world().set_default_route(self.machine.id, &link.name, false);
        }
        let config = self.acquire_config().await;
        sleep(API_START).await;
        let work = async {
            match storage::system_disk(&self.machine) {
                Some(_) => self.run_services(&config).await,
                None => self.install(&config).await,
            }
        };
        tokio::select! {
            ending = self.wind_down() => ending,
            never = self.configure_links() => match never {},
            never = work => match never {},
        }
    }

    async fn run_services(self: &Arc<Self>, config: &Config) -> Infallible {
        let control_plane = async {
            if config.is_control_plane() {
                tokio::join!(api::serve_trustd(self), etcd::run(self), vip::run(self), kubernetes::run(self));
            }
        };
        tokio::join!(volumes::run(self), self.start_services(), api::serve(self), kubelet::run(self), control_plane).0
    }

    /// A machine that fails to install has nowhere to keep its config, and so comes back in maintenance mode.
    async fn install(self: &Arc<Self>, config: &Config) -> Infallible {
        let installer = async {
            if let Some(document) = config.document("UnattendedInstallConfig") {
                // The node is booting meanwhile, and stays up if this fails.
                sleep(INSTALLATION).await;
                let failure = match install::attempt_unattended(self, document) {
                    Some(Ok(installation)) => return self.end(Ending::Installed(installation)),
                    Some(Err(error)) => InstallFailure::Installer(format!("{error:#}")),
                    None => InstallFailure::NoDisk,
                };
                return self.update(|state| state.install_failure = Some(failure));
            }
            let Some(settings) = &config.machine.install else { return };
            self.update(|state| state.stage = Stage::Installing);
            sleep(INSTALLATION).await;
            self.end(install::attempt(self, settings).map(Ending::Installed).unwrap_or_else(|error| {
                tracing::warn!(node = self.machine.name, "the installation failed: {error:#}");
                Ending::Reboot
            }));
        };
        // Before 1.13 the API starts only after the installation.
        let api = async { if self.release.since(13) { api::serve(self).await } else { std::future::pending().await } };
        tokio::join!(api, installer).0
    }

    /// From the disk, else from user data, else from a caller in maintenance mode.
    async fn acquire_config(self: &Arc<Self>) -> Arc<Config> {
        let saved = lock(&self.storage.saved).config.clone();
        let found = saved.map_or_else(|| self.config_in_user_data(), |config| Ok(Some(config)));
        match found {
            Ok(Some(config)) => {
                self.save(config.clone());
                self.activate(config);
            }
            Ok(None) => {
                lock(&self.fleet.chronicle).gone(self.machine.id);
                sleep(API_START).await;
                api::serve_maintenance(self).await;
            }
            // Talos reads the user data again and again, with no API meanwhile.
            Err(error) => tracing::warn!(node = self.machine.name, "the user data is not a valid config: {error:#}"),
        }
        self.configured().await
    }

    fn config_in_user_data(&self) -> Result<Option<Arc<Config>>> {
        let user_data = self.machine.user_data.as_deref().unwrap_or_default();
        let Some(data) = config::unpack_user_data(user_data, &self.machine.platform)? else { return Ok(None) };
        let config = Config::parse(&data, &self.release)?;
        self.validate(&config)?;
        Ok(Some(Arc::new(config)))
    }

    /// The release that has booted is the judge, whichever the config would install.
    pub fn validate(&self, config: &Config) -> Result<()> {
        let disks = self.disks();
        config.validate(&self.release, if self.is_metal() { Mode::Metal(&disks) } else { Mode::Cloud })
    }

    async fn configure_links(&self) -> Infallible {
        self.fleet
            .until(|| {
                let (config, machine) = (self.config()?, self.world().machine(self.machine.id)?);
                for link in &machine.links {
                    self.world().set_dhcp(machine.id, &link.name, network::has_ipv4(&config, &machine.platform, link));
                    self.world().set_default_route(machine.id, &link.name, network::adds_default_route(&config, link));
                }
                None
            })
            .await
    }

    async fn start_services(&self) -> Infallible {
        for service in ["containerd", "machined", "udevd"] {
            self.report(service, Service::healthy());
        }
        let runtime = async {
            self.until_ready("cri", || match self.read(|state| state.closed_volume()) {
                Some(volume) => Err(Service::waiting(format!("Waiting for volume {volume:?} to be mounted"))),
                None => Ok(()),
            })
            .await;
            self.report("cri", Service::waiting("Waiting for network"));
            sleep(RUNTIME_START).await;
            self.report("cri", Service::healthy());
        };
        let time = async {
            self.fleet.until(|| self.can_sync_time().then_some(())).await;
            self.update(|state| state.time_synced = true);
        };
        tokio::join!(self.run_extensions(), runtime, time).0
    }

    fn can_sync_time(&self) -> bool {
        let flows =
            self.config().map(|config| network::time_sync_flows(&config, &self.machine.platform, &self.release));
        flows.is_some_and(|flows| flows.iter().all(|&(protocol, port)| self.has_egress(protocol, port)))
    }

    /// What etcd and the kubelet wait for before anything of their own.
    pub async fn prepare(&self, service: &'static str) {
        self.until_ready(service, || {
            let (time, runtime) = self.read(|state| (state.time_synced, state.is_healthy("cri")));
            match (time, runtime, self.has_egress(Protocol::Tcp, 443)) {
                (false, ..) => Err(Service::waiting("Waiting for time sync")),
                (_, false, _) => Err(Service::waiting(r#"Waiting for service "cri" to be "up""#)),
                (.., false) => Err(Service::preparing(format!("failed to pull the {service} image: i/o timeout"))),
                _ => Ok(()),
            }
        })
        .await;
    }

    /// Waits for `check` to pass, and meanwhile shows its objection as the state of `service`.
    pub async fn until_ready<T>(&self, service: &'static str, mut check: impl FnMut() -> Result<T, Service>) -> T {
        self.fleet.until(|| check().map_err(|objection| self.report(service, objection)).ok()).await
    }

    pub fn world(&self) -> &World {
        &self.fleet.world
    }

    pub fn config(&self) -> Option<Arc<Config>> {
        self.read(|state| state.config.clone())
    }

    pub async fn configured(&self) -> Arc<Config> {
        self.fleet.until(|| self.config()).await
    }

    /// Runs `task` for the active config, and afresh whenever that changes in a way that `matters`.
    pub async fn with_config<F: Future>(
        &self,
        matters: impl Fn(&Config, &Config) -> bool,
        task: impl Fn(Arc<Config>) -> F,
    ) -> Infallible {
        loop {
            let config = self.configured().await;
            let changed = || self.config().filter(|now| !Arc::ptr_eq(now, &config) && matters(&config, now));
            tokio::select! {
                _ = self.fleet.until(changed) => {}
                () = async { task(config.clone()).await; std::future::pending().await } => {}
            }
        }
    }

    pub fn activate(&self, config: Arc<Config>) {
        lock(&self.peers).clear();
        self.update(|state| state.activate(config));
    }

    pub fn save(&self, config: Arc<Config>) {
        lock(&self.storage.saved).config = Some(config);
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.state))
    }

    pub fn update(&self, edit: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        let (before, changed, after) = (state.stage, state.edit(edit), state.stage);
        drop(state);
        if before != after && after == Stage::Running {
            let name = self.hostname();
            lock(&self.fleet.chronicle).up(self.machine.id, name);
        }
        if changed {
            self.fleet.announce();
        }
    }

    pub fn report(&self, name: &'static str, service: Service) {
        self.update(|state| {
            if state.services.get(name).is_none_or(|(current, _)| *current != service) {
                tracing::debug!(node = self.machine.name, "{name}: {}: {}", service.state, service.message);
                state.services.insert(name, (service, time::OffsetDateTime::now_utc()));
            }
        });
    }
}

fn random_uuid() -> Option<String> {
    let random: [u8; 16] = aws_lc_rs::rand::generate(&aws_lc_rs::rand::SystemRandom::new()).ok()?.expose();
    Some([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&random[part])).join("-"))
}
