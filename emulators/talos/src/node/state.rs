//! What a running node knows about itself.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use time::OffsetDateTime;

use crate::config::{Config, STATIC_PODS};
use crate::etcd;
use crate::storage::volumes::Volume;
use crate::storage::{EPHEMERAL, STATE};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct State {
    pub config: Option<Arc<Config>>,
    pub config_version: u64,
    pub stage: Stage,
    pub time_synced: bool,
    /// How its work on an UnattendedInstallConfig has stalled.
    pub install_failure: Option<InstallFailure>,
    /// With the time of the last change.
    pub services: BTreeMap<&'static str, (Service, OffsetDateTime)>,
    /// Set from when its member first votes until the program stops.
    pub etcd_member: Option<etcd::Voter>,
    pub etcd_halted: bool,
    pub static_pods: BTreeMap<&'static str, StaticPod>,
    pub kubelet_restarts: u64,
    /// Whether the Node is unschedulable.
    pub cordoned: bool,
    /// None until the API server has been started, and then whether it is ready or why not.
    pub api_server: Option<Result<(), String>>,
    /// None until the Node is registered.
    pub node_ready: Option<bool>,
    /// Why the kubelet cannot do its work.
    pub kubelet_problem: Option<String>,
    /// Where Flannel on this node sends from and receives.
    pub overlay_address: Option<IpAddr>,
    /// Those that it holds now, each with its link.
    pub shared_addresses: Vec<(String, IpAddr)>,
    pub volumes: Vec<Volume>,
    /// For STATE and EPHEMERAL: whether it is encrypted, or why it cannot be opened.
    pub opened: BTreeMap<&'static str, Result<bool, String>>,
}

/// The settings of `kube-apiserver` or its like, whose version is 1 at every boot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StaticPod {
    pub version: u64,
    pub changed: Option<Instant>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum InstallFailure {
    NoDisk,
    Installer(String),
}

/// With the numbers of Talos's API.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    Booting = 1,
    Installing = 2,
    #[default]
    Maintenance = 3,
    Running = 4,
    Rebooting = 5,
    Resetting = 7,
    Upgrading = 8,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Service {
    pub state: &'static str,
    /// None while no health check runs.
    pub healthy: Option<bool>,
    pub message: String,
}

impl State {
    /// Says whether anything changed.
    pub(super) fn edit(&mut self, edit: impl FnOnce(&mut Self)) -> bool {
        let before = self.clone();
        edit(self);
        if self.stage == Stage::Maintenance && self.config.is_some() {
            self.stage = Stage::Booting;
        }
        // The boot waits for extensions too, although no unmet condition names them.
        let mut extensions = self.services.iter().filter(|(name, _)| name.starts_with("ext-"));
        let extensions_run = extensions.all(|(_, (service, _))| service.state == "Running");
        if self.stage == Stage::Booting && extensions_run && self.service_problems().is_empty() {
            self.stage = Stage::Running;
        }
        *self != before
    }

    pub(super) fn activate(&mut self, config: Arc<Config>) {
        let before = self.config.replace(config.clone());
        let restarts = |component| before.as_ref().is_some_and(|before| before.restarts(component, &config));
        self.config_version += 1;
        self.kubelet_restarts += u64::from(restarts("kubelet"));
        for component in STATIC_PODS {
            let pod = self.static_pods.entry(component).or_insert(StaticPod { version: 1, changed: None });
            if restarts(component) {
                *pod = StaticPod { version: pod.version + 1, changed: Some(Instant::now()) };
            }
        }
    }

    /// Whether Talos wants its Node cordoned. During a reboot it wants neither.
    pub fn wants_cordon(&self) -> Option<bool> {
        (self.stage != Stage::Rebooting).then_some(matches!(self.stage, Stage::Upgrading | Stage::Resetting))
    }

    pub fn is_healthy(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|(service, _)| service.healthy == Some(true))
    }

    /// A system volume that the services have to wait for.
    pub fn closed_volume(&self) -> Option<&'static str> {
        [STATE, EPHEMERAL].into_iter().find(|volume| !matches!(self.opened.get(volume), Some(Ok(_))))
    }

    pub fn serves_kubernetes(&self) -> bool {
        self.api_server == Some(Ok(()))
    }

    /// The names and reasons of MachineStatus's unmet conditions.
    pub fn unmet_conditions(&self, name: &str) -> Vec<(&'static str, String)> {
        if !matches!(self.stage, Stage::Booting | Stage::Running) {
            return Vec::new();
        }
        let services = self.service_problems();
        let static_pods = self.api_server.clone().and_then(Result::err);
        let node = match self.node_ready {
            None => Some(format!("node {name:?} status is not available yet")),
            Some(false) => Some(format!("node {name:?} is not ready")),
            Some(true) => None,
        };
        let cause = self.kubelet_problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
        let conditions = [
            ("time", (!self.time_synced).then(|| "time is not synced".to_owned())),
            ("services", (!services.is_empty()).then(|| services.join(", "))),
            ("staticPods", static_pods.map(|why| format!("kube-system/kube-apiserver-{name} not ready: {why}"))),
            ("nodeReady", node.map(|reason| reason + &cause)),
        ];
        conditions.into_iter().filter_map(|(name, reason)| Some((name, reason?))).collect()
    }

    fn service_problems(&self) -> Vec<String> {
        let control_plane = self.config.as_ref().is_some_and(|config| config.is_control_plane());
        let required = ["apid", "machined", "kubelet", "etcd", "trustd"];
        let problem = |name| match self.services.get(name).and_then(|(service, _)| service.healthy) {
            None => Some(format!("{name} not running")),
            Some(false) => Some(format!("{name} not healthy")),
            Some(true) => None,
        };
        required.into_iter().take(if control_plane { 5 } else { 3 }).filter_map(problem).collect()
    }
}

impl Service {
    pub fn waiting(message: impl Into<String>) -> Self {
        Self { state: "Waiting", healthy: None, message: message.into() }
    }

    pub fn preparing(message: impl Into<String>) -> Self {
        Self { state: "Preparing", healthy: None, message: message.into() }
    }

    /// Between the failure of a program and its next start.
    pub fn crashed(program: &str, error: &anyhow::Error) -> Self {
        Self::waiting(format!("Error running Containerd({program}), going to restart forever: {error:#}"))
    }

    pub fn finished() -> Self {
        Self { state: "Finished", healthy: None, message: "Service finished successfully".to_owned() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { state: "Failed", healthy: None, message: message.into() }
    }

    pub fn healthy() -> Self {
        Self { state: "Running", healthy: Some(true), message: "Health check successful".to_owned() }
    }

    pub fn unhealthy(reason: impl std::fmt::Display) -> Self {
        Self { state: "Running", healthy: Some(false), message: format!("Health check failed: {reason}") }
    }
}
