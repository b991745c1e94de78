//! One boot of one machine.

mod peers;
mod state;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talos_cloud_emulator_world::{Link, Machine, Protocol, Running, World};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

pub(crate) use self::state::{Service, Stage, State};
use crate::config::Config;
use crate::fleet::{Fleet, lock};
use crate::pki::Identity;
use crate::release::Release;
use crate::{api, etcd, kubelet, kubernetes, network};

/// How long the API is closed after power-on, and again once a config has arrived.
const API_START: Duration = Duration::from_millis(150);
/// How long after that Bootstrap is still refused.
const RUNTIME_START: Duration = Duration::from_millis(500);
/// Lets the reply to the call that asked for a reboot get out.
const SHUTDOWN: Duration = Duration::from_millis(300);

pub(crate) struct Node {
    pub fleet: Arc<Fleet>,
    /// As it was at power-on. Links come from [`Node::links`].
    pub machine: Machine,
    pub release: Release,
    pub schematic: String,
    pub loopback: Ipv4Addr,
    pub disk: Arc<Disk>,
    /// Closes once the node's programs have exited.
    pub programs: TaskTracker,
    state: Mutex<State>,
    reboot: Notify,
}

/// What survives a reboot.
pub(crate) struct Disk {
    pub dir: PathBuf,
    pub saved: Mutex<Saved>,
}

#[derive(Default)]
pub(crate) struct Saved {
    pub config: Option<Arc<Config>>,
    /// Set once etcd's data directory counts as not empty.
    pub etcd: Option<etcd::Origin>,
    /// With the Node's name that it was issued for.
    pub kubelet: Option<(String, Identity)>,
}

impl Node {
    pub fn new(fleet: Arc<Fleet>, machine: Machine, disk: Arc<Disk>) -> Option<Arc<Self>> {
        let Running::Talos { version, schematic } = machine.running.clone() else { return None };
        Some(Arc::new(Self {
            release: Release::parse(&version)?,
            loopback: fleet.world.loopback(machine.id)?,
            fleet,
            machine,
            schematic,
            disk,
            programs: TaskTracker::new(),
            state: Mutex::default(),
            reboot: Notify::new(),
        }))
    }

    /// Returns when the node reboots.
    pub async fn run(self: &Arc<Self>) {
        let config = self.acquire_config().await;
        sleep(API_START).await;
        let control_plane = async {
            if config.is_control_plane() {
                tokio::join!(etcd::run(self), kubernetes::run(self));
            }
            std::future::pending().await
        };
        tokio::select! {
            () = async { self.reboot.notified().await; sleep(SHUTDOWN).await } => {}
            never = self.configure_links() => match never {},
            never = self.start_services() => match never {},
            never = api::serve(self) => match never {},
            never = kubelet::run(self) => match never {},
            () = control_plane => {}
        }
    }

    /// From the disk, else from user data, else from a caller in maintenance mode.
    async fn acquire_config(self: &Arc<Self>) -> Arc<Config> {
        let saved = lock(&self.disk.saved).config.clone();
        let user_data = self.machine.user_data.as_deref().unwrap_or_default();
        let found = match saved {
            Some(config) => Ok(Some(config)),
            None => Config::from_user_data(user_data.as_bytes(), &self.release).map(|config| config.map(Arc::new)),
        };
        match found {
            Ok(Some(config)) => {
                self.save(config.clone());
                self.activate(config);
            }
            Ok(None) => {
                sleep(API_START).await;
                api::serve_maintenance(self).await;
            }
            // Talos reads the user data again and again, with no API meanwhile.
            Err(error) => tracing::warn!(node = self.machine.name, "the user data is not a valid config: {error:#}"),
        }
        self.configured().await
    }

    async fn configure_links(&self) -> Infallible {
        self.fleet
            .until(|| {
                let (config, machine) = (self.config()?, self.world().machine(self.machine.id)?);
                for link in &machine.links {
                    self.world().set_dhcp(machine.id, &link.name, network::has_ipv4(&config, &machine.platform, link));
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
            self.report("cri", Service::waiting("Waiting for network"));
            sleep(RUNTIME_START).await;
            self.report("cri", Service::healthy());
        };
        let time = async {
            let control_plane = self.configured().await.is_control_plane();
            if control_plane {
                self.report("trustd", Service::waiting("Waiting for time sync"));
            }
            self.fleet.until(|| self.can_sync_time().then_some(())).await;
            self.update(|state| state.time_synced = true);
            if control_plane {
                self.report("trustd", Service::healthy());
            }
        };
        tokio::join!(runtime, time);
        std::future::pending().await
    }

    fn can_sync_time(&self) -> bool {
        let flows = self.config().map(|config| network::time_sync_flows(&config, &self.release));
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
        self.update(|state| {
            state.config = Some(config);
            state.config_version += 1;
        });
    }

    pub fn save(&self, config: Arc<Config>) {
        lock(&self.disk.saved).config = Some(config);
    }

    pub fn reboot(&self) {
        self.update(|state| state.stage = Stage::Rebooting);
        self.reboot.notify_one();
    }

    pub fn links(&self) -> Vec<Link> {
        self.world().links(self.machine.id)
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        self.links().into_iter().flat_map(|link| link.addresses).collect()
    }

    pub fn fqdn(&self) -> String {
        self.config().and_then(|config| config.hostname()).unwrap_or_else(|| self.machine.name.clone())
    }

    pub fn hostname(&self) -> String {
        self.fqdn().split('.').next().unwrap_or_default().to_owned()
    }

    fn has_egress(&self, protocol: Protocol, port: u16) -> bool {
        self.world().has_egress(self.machine.id, protocol, port)
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.state))
    }

    pub fn update(&self, edit: impl FnOnce(&mut State)) {
        if lock(&self.state).edit(edit) {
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

impl Disk {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, saved: Mutex::default() }
    }

    pub async fn wipe(&self) {
        *lock(&self.saved) = Saved::default();
        // Only control planes that have run etcd have a folder.
        tokio::fs::remove_dir_all(&self.dir).await.ok();
    }
}
