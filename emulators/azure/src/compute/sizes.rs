//! The sizes on offer: the common series, each with the traits that decide what it can boot.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};
use talos_cloud_emulator_world::Arch;

use crate::error::{ApiError, Result};

pub struct Series {
    /// A star stands for the number of cores.
    pattern: &'static str,
    pub family: &'static str,
    cores: &'static [u64],
    memory_per_core: u64,
    /// Words: `arm`, `nvme` (and no SCSI), `gen1` (only), `no-premium` and `old` (no Spot or fast network).
    traits: &'static str,
    /// Where an ephemeral disk can go, and the GiB there for every two cores.
    local: Option<(&'static str, u64)>,
}

const fn series(pattern: &'static str, family: &'static str, memory: u64, traits: &'static str) -> Series {
    Series { pattern, family, cores: &[2, 4, 8, 16, 32], memory_per_core: memory, traits, local: None }
}

const RESOURCE_DISK: Option<(&str, u64)> = Some(("ResourceDisk", 75));
pub static SERIES: [Series; 22] = [
    Series { cores: &[2, 4, 8], ..series("A*_v2", "standardAv2Family", 2, "gen1 no-premium old") },
    Series { cores: &[2], ..series("B*s", "standardBSFamily", 2, "old") },
    Series { cores: &[2, 4, 8], ..series("B*ms", "standardBSFamily", 4, "old") },
    series("B*s_v2", "standardBsv2Family", 4, ""),
    series("B*as_v2", "standardBasv2Family", 4, ""),
    series("B*ps_v2", "standardBpsv2Family", 4, "arm"),
    Series { local: Some(("CacheDisk", 50)), ..series("D*s_v3", "standardDSv3Family", 4, "") },
    series("D*_v5", "standardDv5Family", 4, "no-premium"),
    series("D*s_v5", "standardDSv5Family", 4, ""),
    Series { local: RESOURCE_DISK, ..series("D*ds_v5", "standardDDSv5Family", 4, "") },
    series("D*as_v5", "standardDASv5Family", 4, ""),
    Series { local: RESOURCE_DISK, ..series("D*ads_v5", "standardDADSv5Family", 4, "") },
    series("D*ps_v5", "standardDPSv5Family", 4, "arm"),
    Series { local: RESOURCE_DISK, ..series("D*pds_v5", "standardDPDSv5Family", 4, "arm") },
    series("D*s_v6", "StandardDsv6Family", 4, "nvme"),
    series("D*as_v6", "standardDav6Family", 4, "nvme"),
    Series { local: Some(("NvmeDisk", 110)), ..series("D*ads_v6", "standardDadv6Family", 4, "nvme") },
    Series { local: Some(("CacheDisk", 50)), ..series("E*as_v4", "standardEASv4Family", 8, "") },
    series("E*s_v5", "standardESv5Family", 8, ""),
    series("E*as_v5", "standardEASv5Family", 8, ""),
    series("E*ps_v5", "standardEPSv5Family", 8, "arm"),
    Series { local: Some(("CacheDisk", 32)), ..series("F*s_v2", "standardFSv2Family", 2, "") },
];
const WITHOUT_ARM: [&str; 3] = ["canadaeast", "southindia", "westcentralus"];

#[derive(Clone, Copy)]
pub struct Size {
    pub series: &'static Series,
    pub cores: u64,
}

impl Size {
    pub fn all() -> impl Iterator<Item = Self> {
        SERIES.iter().flat_map(|series| series.cores.iter().map(move |&cores| Self { series, cores }))
    }

    pub fn named(name: &str) -> Result<Self> {
        static BY_NAME: LazyLock<HashMap<String, Size>> =
            LazyLock::new(|| Size::all().map(|size| (size.name().to_ascii_lowercase(), size)).collect());
        let size = BY_NAME.get(&name.to_ascii_lowercase()).copied();
        size.ok_or_else(|| ApiError::invalid(format!("The value {name} provided for the VM size is not valid.")))
    }

    pub fn name(self) -> String {
        format!("Standard_{}", self.series.pattern.replace('*', &self.cores.to_string()))
    }

    pub fn is(self, word: &str) -> bool {
        self.series.traits.split(' ').any(|own| own == word)
    }

    pub fn is_offered_in(self, region: &str) -> bool {
        !self.is("arm") || !WITHOUT_ARM.contains(&region)
    }

    pub fn arch(self) -> Arch {
        if self.is("arm") { Arch::Arm64 } else { Arch::Amd64 }
    }

    /// As Azure spells it.
    pub fn architecture(self) -> &'static str {
        if self.is("arm") { "Arm64" } else { "x64" }
    }

    pub fn generations(self) -> &'static str {
        match self.is("gen1") {
            true => "V1",
            false if self.is("arm") || self.is("nvme") => "V2",
            false => "V1,V2",
        }
    }

    /// The GiB that an ephemeral disk can have in this place.
    pub fn room_in(self, placement: &str) -> u64 {
        self.series.local.filter(|(own, _)| *own == placement).map_or(0, |(_, each)| each * self.cores / 2)
    }

    pub fn placement(self) -> Option<&'static str> {
        self.series.local.map(|(placement, _)| placement)
    }

    /// As in the real list, some are left out where they do not apply.
    pub fn capabilities(self) -> Value {
        let flag = |is_set: bool| Some(if is_set { "True" } else { "False" }.to_owned());
        let room = |placement, shift: u32| (self.room_in(placement) << shift).to_string();
        let if_any = |placement, shift| (self.room_in(placement) > 0).then(|| room(placement, shift));
        let all = [
            ("MaxResourceVolumeMB", Some(room("ResourceDisk", 10))),
            ("vCPUs", Some(self.cores.to_string())),
            ("MemoryGB", Some((self.cores * self.series.memory_per_core).to_string())),
            ("HyperVGenerations", Some(self.generations().to_owned())),
            ("CpuArchitectureType", Some(self.architecture().to_owned())),
            ("DiskControllerTypes", self.is("nvme").then(|| "NVMe".to_owned())),
            ("LowPriorityCapable", flag(!self.is("old"))),
            ("PremiumIO", flag(!self.is("no-premium"))),
            ("AcceleratedNetworkingEnabled", flag(!self.is("old"))),
            ("EphemeralOSDiskSupported", flag(self.placement().is_some())),
            ("SupportedEphemeralOSDiskPlacements", self.placement().map(str::to_owned)),
            ("CachedDiskBytes", if_any("CacheDisk", 30)),
            ("NvmeDiskSizeInMiB", if_any("NvmeDisk", 10)),
        ];
        all.into_iter().filter_map(|(name, value)| Some(json!({"name": name, "value": value?}))).collect()
    }
}
