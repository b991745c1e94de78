//! What runs on a machine or on a scale set's instance.

use serde_json::{Value, json};
use talos_cloud_emulator_world::{Arch, Running};

use super::{Size, capacity, gallery};
use crate::arm::Arm;
use crate::error::{Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::store::{Resource, STATE};

pub const SIZE: &str = "/properties/hardwareProfile/vmSize";

/// What a disk holds.
#[derive(Clone, Default)]
pub enum System {
    Talos {
        arch: Arch,
        version: String,
        schematic: String,
    },
    #[default]
    Unbootable,
}

#[derive(Clone)]
pub struct Guest {
    system: System,
    pub size: Size,
    pub boots: u64,
    /// `running`, `stopped` or `deallocated`.
    pub power: &'static str,
}

impl Guest {
    pub fn running(&self) -> Running {
        match &self.system {
            System::Talos { version, schematic, .. } if self.power == "running" => {
                Running::Talos { version: version.clone(), schematic: schematic.clone() }
            }
            // Firmware answers no packet.
            _ => Running::Off,
        }
    }

    pub fn console(&self) -> String {
        match &self.system {
            System::Talos { version, .. } => {
                format!("[    0.000000] Linux version (emulated)\r\n[talos] Talos {version}\r\n")
            }
            System::Unbootable => "\x1b[2J\x1b[01;01HNo operating system was loaded.\r\n".to_owned(),
        }
    }
}

/// Boots a new machine, or restarts one whose size has changed. Talos reports ready before it reads its config.
pub fn provision(arm: &mut Arm, id: &Id) -> Result<()> {
    let machine = arm.store.require(id)?;
    let size = Size::named(machine.body.text(SIZE))?;
    let guest = match machine.unseen.guest.clone() {
        Some(guest) if guest.size.name() == size.name() => guest,
        Some(guest) => {
            capacity::allocate(arm, &machine.body, size)?;
            Guest { size, boots: guest.boots + 1, ..guest }
        }
        None => {
            capacity::allocate(arm, &machine.body, size)?;
            let image = gallery::usable_version(arm, machine.body.at("/properties"), machine.location())?;
            let system = Some(image.unseen.system.clone()).filter(|system| {
                !arm.stalls_boots && matches!(system, System::Talos { arch, .. } if *arch == size.arch())
            });
            Guest { system: system.unwrap_or_default(), size, boots: 1, power: "running" }
        }
    };
    let has_booted = !matches!(guest.system, System::Unbootable);
    arm.store.require_mut(id)?.unseen.guest = Some(guest);
    require!(
        has_booted,
        409,
        "OSProvisioningTimedOut",
        "OS Provisioning for VM '{}' did not finish in the allotted time. The VM may still finish provisioning.",
        id.name()
    );
    Ok(())
}

pub fn view(machine: &Resource) -> Value {
    let state = machine.body.text(STATE).to_ascii_lowercase();
    let provisioning = match machine.unseen.failure.as_ref().filter(|_| state == "failed") {
        Some(error) => {
            json!({"code": format!("ProvisioningState/failed/{}", error.code), "level": "Error", "message": error.message})
        }
        None => json!({"code": format!("ProvisioningState/{state}"), "level": "Info"}),
    };
    let power = machine.unseen.guest.as_ref().map(|guest| {
        json!({"code": format!("PowerState/{}", guest.power), "level": "Info", "displayStatus": format!("VM {}", guest.power)})
    });
    let statuses: Value = [provisioning].into_iter().chain(power).collect();
    json!({"hyperVGeneration": "V2", "statuses": statuses})
}

pub fn expand(_: &Arm, machine: &Resource, body: &mut Value) {
    body.set("/properties/instanceView", view(machine));
}
