//! Things that a user or test can make go wrong.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use talos_cloud_emulator_hetzner::Shortage;

use crate::platforms::Platform;
use crate::{Effect, RequestFault, Sandbox};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The machine goes silent until its next boot, while its cloud lists it as running.
    KillNode { name: String },
    /// No server of this type can be created, in one location or in all. If `hidden`, the catalogue still offers it.
    SoldOut { server_type: String, location: Option<String>, hidden: bool },
    /// Limits how many there may be of a kind, named as in the inventory.
    Quota { kind: String, limit: usize },
    /// Leaves this many requests before the cloud's rate limit.
    RateLimit { remaining: u64 },
    /// The next action of this command, such as `create_server`, ends with this error code.
    FailAction { command: String, code: String },
    /// Holds requests, loses their replies, or answers with 429 or a 5xx status.
    Requests(RequestFault),
    /// Undoes `Requests` and `SoldOut`.
    Clear,
}

impl Sandbox {
    /// Injects a fault. It is refused if it names something that the sandbox does not have.
    pub fn fault(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::KillNode { name } => self.kill_node(&name)?,
            Fault::SoldOut { server_type, location, hidden } => {
                let shortage = if hidden { Shortage::Hidden } else { Shortage::Listed };
                self.hetzner.sell_out(&server_type, location.as_deref(), shortage)?;
            }
            Fault::Quota { kind, limit } => self.hetzner.set_quota(&kind, limit)?,
            Fault::RateLimit { remaining } => self.hetzner.set_remaining_requests(remaining),
            Fault::FailAction { command, code } => self.hetzner.fail_next_action(&command, &code),
            Fault::Requests(fault) => self.arm(fault)?,
            Fault::Clear => {
                self.world().clear_faults();
                self.hetzner.restock();
            }
        }
        Ok(())
    }

    fn kill_node(&self, name: &str) -> Result<()> {
        let machines = self.world().machines();
        let named = machines.iter().find(|machine| machine.name == name).map(|machine| machine.id);
        let Some(id) = self.libvirt.machine_of(name).or(named) else {
            let names: Vec<_> = machines.iter().map(|machine| &machine.name).collect();
            bail!("the sandbox has no machine called {name:?}; its machines are {names:?}");
        };
        self.world().kill(id);
        Ok(())
    }

    fn arm(&self, fault: RequestFault) -> Result<()> {
        // Bare metal has no service of its own: its machines answer as `talos`.
        let providers = self.platforms().map(Platform::name).filter(|name| *name != "metal");
        let services: Vec<_> = providers.chain(["talos", "factory"]).collect();
        if let Some(service) = fault.service.as_deref() {
            ensure!(services.contains(&service), "the sandbox has no service {service:?}; it has {services:?}");
        }
        if let Effect::Status(status) = fault.effect {
            ensure!(matches!(status, 429 | 500..=599), "the status must be 429 or from 500 to 599, not {status}");
        }
        self.world().arm(fault);
        Ok(())
    }
}
