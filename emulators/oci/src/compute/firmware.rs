//! Whether an imported disk boots. One that does not still leaves its instance running.
//!
//! Reports on Talos disagree, so only what somebody saw working works here: an image that allows nothing but UEFI,
//! and a VMDK under the BIOS on x86.

use serde::{Deserialize, Serialize};
use talos_cloud_emulator_world::Arch;

use crate::PLATFORM;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Firmware {
    #[serde(rename = "BIOS")]
    Bios,
    #[serde(rename = "UEFI_64")]
    Uefi,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Format {
    Qcow2,
    Vmdk,
}

#[derive(Clone)]
pub enum Contents {
    Talos {
        image: talos_cloud_emulator_world::Image,
        format: Format,
    },
    /// Talos that the user says they have, so it boots anywhere.
    Proven {
        version: String,
        schematic: String,
    },
    OtherSystem,
    Unbootable,
}

#[derive(Clone)]
pub enum Boot {
    Talos { version: String, schematic: String },
    OtherSystem,
    Stuck(Firmware),
}

impl Contents {
    /// `allowed` is what the image's capabilities permit.
    pub fn boot(&self, arch: Arch, firmware: Firmware, allowed: &[Firmware]) -> Boot {
        let talos = |version: &str, schematic: &str| Boot::Talos {
            version: version.to_owned(),
            schematic: schematic.to_owned(),
        };
        match self {
            Self::Talos { image, format } if image.arch == arch => {
                let starts = match firmware {
                    Firmware::Uefi => allowed == [Firmware::Uefi],
                    Firmware::Bios => *format == Format::Vmdk && arch == Arch::Amd64,
                };
                match (starts, image.platform == PLATFORM) {
                    (true, true) => talos(&image.version, &image.schematic),
                    (true, false) => Boot::OtherSystem,
                    (false, _) => Boot::Stuck(firmware),
                }
            }
            Self::Proven { version, schematic } => talos(version, schematic),
            Self::OtherSystem => Boot::OtherSystem,
            Self::Talos { .. } | Self::Unbootable => Boot::Stuck(firmware),
        }
    }
}

impl Boot {
    /// What the serial console shows, with a real one's escape sequences and line ends.
    pub fn console(&self) -> String {
        let text = match self {
            Self::Talos { version, .. } => {
                format!("[    0.000000] Linux version (emulated)\n[talos] Talos {version}\n")
            }
            Self::OtherSystem => "[    0.000000] Linux version (emulated)\nlogin: ".to_owned(),
            Self::Stuck(Firmware::Bios) => "Booting from Hard Disk...\nNo bootable device.\n".to_owned(),
            Self::Stuck(Firmware::Uefi) => "BdsDxe: failed to load Boot0001 \"UEFI ORACLE BlockVolume\": Not Found\n\
                                            UEFI Interactive Shell v2.2\n\x1b[1m\x1b[33m\x1b[40mShell> \x1b[0m"
                .to_owned(),
        };
        format!("\x1b[2J\x1b[01;01H{}", text.replace('\n', "\r\n"))
    }
}
