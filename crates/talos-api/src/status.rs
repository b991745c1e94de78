//! What a running node says of itself.

use std::fmt;

use futures::TryStreamExt;
use talos_cloud_core::{Error, Result};

use crate::{Client, messages, resources};

/// The Image Factory adds an extension of this name, whose version is the schematic's id.
const SCHEMATIC_EXTENSION: &str = "schematic";
/// Talos's imager adds these by itself.
const GENERATED_EXTENSIONS: [&str; 2] = ["modules.dep", "embedded-config"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineStatus {
    pub stage: MachineStage,
    /// Why Talos does not count the node as ready, as name and reason.
    pub unmet: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineStage {
    Unknown,
    Booting,
    Installing,
    Maintenance,
    Running,
    Rebooting,
    ShuttingDown,
    Resetting,
    Upgrading,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub id: String,
    /// Talos's word, such as `Waiting`, `Preparing` or `Running`.
    pub state: String,
    pub healthy: bool,
    /// The failing health check's message, or else the last event.
    pub detail: String,
}

/// What was built into the image that has booted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions {
    /// `None` for an image that the Image Factory did not build.
    pub schematic: Option<String>,
    /// As they name themselves, such as `iscsi-tools`, without the Factory's `siderolabs/`.
    pub names: Vec<String>,
}

impl Client {
    /// Works in maintenance mode too, on every version.
    pub async fn machine_status(&self) -> Result<MachineStatus> {
        use MachineStage::*;
        let spec: resources::MachineStatusSpec =
            self.resource("runtime", "MachineStatuses.runtime.talos.dev", "machine").await?;
        let stages =
            [Unknown, Booting, Installing, Maintenance, Running, Rebooting, ShuttingDown, Resetting, Upgrading];
        let stage = usize::try_from(spec.stage).ok().and_then(|number| stages.get(number).copied()).unwrap_or(Unknown);
        let unmet = spec.status.into_iter().flat_map(|status| status.unmet_conditions);
        Ok(MachineStatus { stage, unmet: unmet.map(|condition| (condition.name, condition.reason)).collect() })
    }

    /// The true status of a node that works on an UnattendedInstallConfig, and says that it boots. Needs Talos 1.14.
    pub async fn unattended_install(&self) -> Result<Option<MachineStatus>> {
        let installs: Vec<resources::UnattendedInstallSpec> =
            self.resources("runtime", "UnattendedInstallStatuses.runtime.talos.dev").await?;
        Ok(installs.into_iter().find(|install| install.phase != resources::PHASE_INSTALLED).map(|install| {
            let failure = (!install.error.is_empty()).then(|| ("installer".to_owned(), install.error));
            MachineStatus { stage: MachineStage::Installing, unmet: Vec::from_iter(failure) }
        }))
    }

    pub async fn version(&self) -> Result<String> {
        let reply = self.read::<messages::VersionReply>("/machine.MachineService/Version", ()).await?;
        Ok(reply.version.unwrap_or_default().tag)
    }

    pub async fn services(&self) -> Result<Vec<Service>> {
        let reply = self.read::<messages::ServiceListReply>("/machine.MachineService/ServiceList", ()).await?;
        Ok(reply.services.into_iter().map(Service::from).collect())
    }

    /// Changes with every boot.
    pub async fn boot_id(&self) -> Result<String> {
        let request = messages::ReadRequest { path: "/proc/sys/kernel/random/boot_id".into() };
        let chunks = self.download("/machine.MachineService/Read", request, self.answer);
        let text = chunks.map_ok(Vec::from).try_concat().await?;
        match String::from_utf8_lossy(&text).trim() {
            // Talos ends the stream as usual when it fails to read, and an empty id would pass for a reboot.
            "" => Err(Error::transient("the node sent no boot id")),
            id => Ok(id.to_owned()),
        }
    }

    pub async fn extensions(&self) -> Result<Extensions> {
        let statuses: Vec<resources::ExtensionStatusSpec> =
            self.resources("runtime", "ExtensionStatuses.runtime.talos.dev").await?;
        let mut extensions = Extensions::default();
        for resources::ExtensionMetadata { name, version } in statuses.into_iter().filter_map(|each| each.metadata) {
            if name == SCHEMATIC_EXTENSION {
                extensions.schematic = Some(version);
            } else if !GENERATED_EXTENSIONS.contains(&name.as_str()) {
                extensions.names.push(name);
            }
        }
        Ok(extensions)
    }
}

impl From<messages::ServiceInfo> for Service {
    fn from(info: messages::ServiceInfo) -> Self {
        let health = info.health.unwrap_or_default();
        let running = info.state == "Running";
        let last_event = info.events.and_then(|mut list| list.events.pop()).unwrap_or_default().msg;
        let detail = if running && !health.last_message.is_empty() { health.last_message } else { last_event };
        Self { id: info.id, state: info.state, healthy: running && health.healthy, detail }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.state == "Running" && !self.healthy { "not healthy yet" } else { &self.state };
        write!(f, "{} is {}", self.id, state.to_lowercase())?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, " ({})", self.detail) }
    }
}

impl fmt::Display for MachineStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("starting"),
            Self::Maintenance => f.write_str("in maintenance mode"),
            Self::ShuttingDown => f.write_str("shutting down"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}
