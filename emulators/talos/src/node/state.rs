//! What a running node knows about itself.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use time::OffsetDateTime;

use crate::config::Config;
use crate::storage::volumes::Volume;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct State {
    pub config: Option<Arc<Config>>,
    pub config_version: u64,
    pub stage: Stage,
    pub time_synced: bool,
    /// With the time of the last change.
    pub services: BTreeMap<&'static str, (Service, OffsetDateTime)>,
    /// The id of the etcd cluster in which this node has become a voting member.
    pub etcd_cluster: Option<u64>,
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
        if self.stage == Stage::Booting && self.service_problems().is_empty() {
            self.stage = Stage::Running;
        }
        *self != before
    }

    pub fn is_healthy(&self, service: &str) -> bool {
        self.services.get(service).is_some_and(|(service, _)| service.healthy == Some(true))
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

    pub fn healthy() -> Self {
        Self { state: "Running", healthy: Some(true), message: "Health check successful".to_owned() }
    }

    pub fn unhealthy(reason: impl std::fmt::Display) -> Self {
        Self { state: "Running", healthy: Some(false), message: format!("Health check failed: {reason}") }
    }
}
