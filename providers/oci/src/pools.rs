//! A pool's shapes, size and place.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talos_cloud_core::spec::{Delivery, Pool, Role};
use talos_cloud_core::yaml::suggest;
use talos_cloud_core::{Architecture, ClusterSpec, Error, Place, Problems};

const BOOT_VOLUME_GB: std::ops::RangeInclusive<u32> = 50..=32_768;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "OciPool")]
pub struct PoolBlock {
    /// For a flexible shape. An OCPU is two threads on x86 and one core on A1. Default: 2.
    ocpus: Option<u32>,
    /// For a flexible shape. Default: 4 for each OCPU.
    memory_gb: Option<u32>,
    /// The size of the system disk. Default: 50.
    boot_volume_gb: Option<u32>,
    /// Availability domains by number. Nodes spread over them, and move to another of them if one is full.
    /// Default: nodes spread over all, and do not move.
    domains: Vec<u8>,
    /// Workers without public addresses, behind a NAT gateway. Default: false.
    private: bool,
}

#[derive(Clone)]
pub struct PoolSettings {
    pub name: String,
    pub role: Role,
    /// In order of preference. None means the default.
    pub shapes: Vec<String>,
    pub ocpus: Option<u32>,
    pub memory_gb: Option<u32>,
    pub boot_volume_gb: u32,
    pub domains: Vec<u8>,
    pub subnet_kind: SubnetKind,
    /// Of its entry in the block.
    pub place: Place,
    pub type_place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SubnetKind {
    #[default]
    Public,
    Private,
}

impl PoolSettings {
    pub fn all(blocks: &BTreeMap<String, PoolBlock>, spec: &ClusterSpec, problems: &mut Problems) -> Vec<Self> {
        let names: Vec<_> = spec.pools.iter().map(|pool| pool.name.as_str()).collect();
        for unknown in blocks.keys().filter(|name| !names.contains(&name.as_str())) {
            let hint = suggest(unknown, names.iter().copied(), "the pools are");
            let error = Error::input(format!("there is no pool `{unknown}`"));
            problems.add(error.at(spec.place_in_block(&["pools", unknown])).with_hint(hint));
        }
        let read = |pool: &Pool| {
            let block = blocks.get(&pool.name).cloned().unwrap_or_default();
            let settings = Self {
                name: pool.name.clone(),
                role: pool.role,
                shapes: pool.types.clone(),
                ocpus: block.ocpus,
                memory_gb: block.memory_gb,
                boot_volume_gb: block.boot_volume_gb.unwrap_or(*BOOT_VOLUME_GB.start()),
                domains: block.domains,
                subnet_kind: if block.private { SubnetKind::Private } else { SubnetKind::Public },
                place: spec.place_in_block(&["pools", &pool.name]).clone(),
                type_place: pool.type_place.clone(),
            };
            settings.check_shapes(problems);
            for (key, problem) in settings.mistakes(pool) {
                problems.add(Error::input(problem).at(spec.place_in_block(&["pools", &pool.name, key])));
            }
            settings
        };
        spec.pools.iter().map(read).collect()
    }

    pub fn architecture(&self) -> Architecture {
        self.shapes.first().map_or(Architecture::Amd64, |shape| architecture(shape))
    }

    pub fn is_private(&self) -> bool {
        self.subnet_kind == SubnetKind::Private
    }

    fn check_shapes(&self, problems: &mut Problems) {
        for shape in &self.shapes {
            let is_plain = shape.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
            let problem = if shape.starts_with("BM.") {
                format!("{shape} is bare metal, which has no paravirtualised devices for the image")
            } else if !is_plain || !shape.starts_with("VM.") {
                format!("`{shape}` is not an OCI shape, such as VM.Standard.E5.Flex")
            } else if architecture(shape) != self.architecture() {
                format!("{shape} is {}, and the pool's first shape is {}", architecture(shape), self.architecture())
            } else {
                continue;
            };
            problems.add(Error::input(problem).at(&self.type_place));
        }
    }

    fn mistakes(&self, pool: &Pool) -> impl Iterator<Item = (&'static str, &'static str)> {
        let repeats = self.domains.iter().enumerate().any(|(index, domain)| self.domains[..index].contains(domain));
        [
            ("ocpus", self.ocpus == Some(0), "a machine needs at least one OCPU"),
            ("memoryGb", self.memory_gb == Some(0), "a machine needs memory"),
            ("bootVolumeGb", !BOOT_VOLUME_GB.contains(&self.boot_volume_gb), "a boot volume has 50 to 32768 GB"),
            ("domains", self.domains.contains(&0), "availability domains are numbered from 1"),
            ("domains", repeats, "an availability domain is listed twice"),
            (
                "private",
                self.is_private() && self.role == Role::ControlPlane,
                "control planes are dialled directly, so they cannot be private",
            ),
            (
                "private",
                self.is_private() && self.role == Role::Worker && pool.delivery == Some(Delivery::Api),
                "a private pool cannot be dialled, so it cannot have `configDelivery: api`",
            ),
        ]
        .into_iter()
        .filter_map(|(key, is_wrong, problem)| is_wrong.then_some((key, problem)))
    }
}

/// Ampere's families are A1, A2, A4 and so on, while a GPU called A10 sits beside an x86 processor.
pub fn architecture(shape: &str) -> Architecture {
    let mut words = shape.split('.').skip(1);
    let (series, family) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_arm = match series {
        "GPU" => family.starts_with("GB") || family.starts_with("GH"),
        _ => family == "Ampere" || family.strip_prefix('A').is_some_and(|rest| rest.starts_with(char::is_numeric)),
    };
    if is_arm { Architecture::Arm64 } else { Architecture::Amd64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_follows_from_the_shape() {
        for shape in ["Standard.A1.Flex", "Standard.A2.Flex", "Standard.A4.Ax.Flex", "Standard.Ampere.Generic"] {
            assert_eq!(architecture(&format!("VM.{shape}")), Architecture::Arm64, "{shape}");
        }
        for shape in ["Standard.E6.Ax.Flex", "Standard.AMD.Generic", "GPU.A10.1", "Standard3.Flex", "Standard2.1"] {
            assert_eq!(architecture(&format!("VM.{shape}")), Architecture::Amd64, "{shape}");
        }
    }
}
