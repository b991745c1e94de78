//! Things that a user or test can make go wrong.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::platforms::Platform;
use crate::world::MachineId;
use crate::{Effect, RequestFault, Sandbox, azure, hetzner, oci};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The machine goes silent until its next boot, while its cloud lists it as running.
    KillNode { name: String },
    /// The machine is deleted in its cloud, by someone else. A bare-metal one is taken out of the rack.
    DeleteMachine { name: String },
    /// A control plane's etcd stops until its next boot, while the node answers.
    StopEtcd { name: String },
    /// The machine's next upgrade seems to work, and boots the old version again.
    FailUpgrade { name: String },
    /// No server of this type can be created, in one location or in all. If `hidden`, the catalogue still offers it.
    /// For an OCI shape, a location is an availability domain's number or name.
    /// For an Azure size, it is a region, or a zone such as `uksouth-2`.
    SoldOut { server_type: String, location: Option<String>, hidden: bool },
    /// Limits how many there may be of a kind, named as in the inventory, in each cloud that has it.
    Quota { kind: String, limit: usize },
    /// Leaves this many requests before Hetzner's rate limit.
    RateLimit { remaining: u64 },
    /// The next action of this command, such as `create_server`, ends with this error code.
    /// On OCI the command is a work request's operation, such as `CreateImage`, and the code is not used.
    /// On Azure it is a kind, named as in the inventory.
    FailAction { command: String, code: String },
    /// New OCI and Azure machines run, but never leave their firmware.
    StallBoots,
    /// Holds requests, loses their replies, or answers with 429 or a 5xx status.
    Requests(RequestFault),
    /// Undoes `Requests`, `FailAction`, `SoldOut` and `StallBoots`.
    Clear,
}

impl Sandbox {
    /// Injects a fault. It is refused if it names something that the sandbox does not have.
    pub fn fault(&self, fault: Fault) -> Result<()> {
        match fault {
            Fault::KillNode { name } => self.world().kill(self.machine_called(&name)?),
            Fault::DeleteMachine { name } => self.delete_machine(&name)?,
            Fault::StopEtcd { name } => self
                .nodes
                .stop_etcd(self.machine_called(&name)?)
                .with_context(|| format!("cannot stop etcd on {name}"))?,
            Fault::FailUpgrade { name } => self.nodes.fail_upgrade(self.machine_called(&name)?),
            Fault::SoldOut { server_type, location, hidden } => {
                self.sell_out(&server_type, location.as_deref(), hidden)?
            }
            Fault::Quota { kind, limit } => {
                if let (Err(hetzner), Err(oci), Err(azure)) = (
                    self.hetzner.set_quota(&kind, limit),
                    self.oci.set_quota(&kind, limit),
                    self.azure.set_quota(&kind, limit),
                ) {
                    bail!("{hetzner}, {oci}, and {azure}");
                }
            }
            Fault::RateLimit { remaining } => self.hetzner.set_remaining_requests(remaining),
            Fault::FailAction { command, code } => {
                if self.oci.fail_next_work_request(&command).is_err()
                    && self.azure.fail_next_operation(&command, &code).is_err()
                {
                    self.hetzner.fail_next_action(&command, &code);
                }
            }
            Fault::StallBoots => self.stall_boots(true),
            Fault::Requests(fault) => self.arm(fault)?,
            Fault::Clear => {
                self.world().clear_faults();
                self.withdraw_failures();
                self.hetzner.restock();
                self.oci.restock();
                self.azure.restock();
                self.stall_boots(false);
            }
        }
        Ok(())
    }

    /// Withdraws each [`Fault::FailAction`] that has met no action yet, and counts them.
    pub fn withdraw_failures(&self) -> usize {
        self.hetzner.withdraw_failures() + self.oci.withdraw_failures() + self.azure.withdraw_failures()
    }

    fn stall_boots(&self, on: bool) {
        self.oci.stall_boots(on);
        self.azure.stall_boots(on);
    }

    fn sell_out(&self, server_type: &str, location: Option<&str>, hidden: bool) -> Result<()> {
        if server_type.starts_with("Standard_") {
            let shortage = if hidden { azure::Shortage::Hidden } else { azure::Shortage::Listed };
            return Ok(self.azure.sell_out(server_type, location, shortage)?);
        }
        if !server_type.starts_with("VM.") {
            let shortage = if hidden { hetzner::Shortage::Hidden } else { hetzner::Shortage::Listed };
            return Ok(self.hetzner.sell_out(server_type, location, shortage)?);
        }
        let number = |name: &str| name.rsplit("AD-").next()?.parse().ok().filter(|number| (1..=3).contains(number));
        let domain =
            location.map(|name| number(name).with_context(|| format!("{name:?} is not availability domain 1, 2 or 3")));
        let place = oci::Place { domain: domain.transpose()?, fault_domain: None };
        let shortage = if hidden { oci::Shortage::Hidden } else { oci::Shortage::Listed };
        Ok(self.oci.sell_out(server_type, place, shortage)?)
    }

    fn delete_machine(&self, name: &str) -> Result<()> {
        let id = self.machine_called(name)?;
        self.hetzner.delete_machine(id);
        self.oci.delete_machine(id);
        self.azure.delete_machine(id);
        self.libvirt.delete_machine(id);
        self.guests.iter().for_each(|guest| guest.delete_machine(id));
        if self.world().machine(id).is_some_and(|machine| machine.platform == self.rack().name()) {
            self.world().remove_machine(id);
        }
        Ok(())
    }

    fn machine_called(&self, name: &str) -> Result<MachineId> {
        let machines = self.world().machines();
        let named = machines.iter().find(|machine| machine.name == name).map(|machine| machine.id);
        let Some(id) = self.libvirt.machine_of(name).or(named) else {
            let names: Vec<_> = machines.iter().map(|machine| &machine.name).collect();
            bail!("the sandbox has no machine called {name:?}; its machines are {names:?}");
        };
        Ok(id)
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
