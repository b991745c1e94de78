//! A size as Azure's catalogue describes it, and what it can do for a pool.

use serde::Deserialize;
use talos_cloud_core::{Architecture, Error, Result};

use crate::arm::or_default;
use crate::settings::{DiskType, PoolSettings};

/// A size that suits a pool.
#[derive(Clone)]
pub struct Offer {
    pub size: String,
    pub family: String,
    pub cores: usize,
    pub architecture: Architecture,
    /// Those that the pool may use.
    pub zones: Vec<String>,
    pub disk: Disk,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Disk {
    Managed(DiskType),
    /// Where on the host.
    Ephemeral(&'static str),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sku {
    pub resource_type: String,
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    family: String,
    #[serde(deserialize_with = "or_default")]
    location_info: Vec<Zones>,
    #[serde(deserialize_with = "or_default")]
    pub restrictions: Vec<Restriction>,
    #[serde(deserialize_with = "or_default")]
    capabilities: Vec<Capability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Zones {
    #[serde(deserialize_with = "or_default")]
    zones: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Restriction {
    r#type: String,
    #[serde(deserialize_with = "or_default")]
    restriction_info: Zones,
}

#[derive(Deserialize)]
struct Capability {
    name: String,
    value: String,
}

impl Sku {
    pub fn offer(&self, pool: &PoolSettings, restrictions: &[Restriction], region_has_zones: bool) -> Result<Offer> {
        let refuse = |problem: &str| Err(Error::input(problem));
        if restrictions.iter().any(|restriction| restriction.r#type == "Location") {
            return refuse("it is not available to this subscription");
        }
        if !self.capability("HyperVGenerations").contains("V2") {
            return refuse("it cannot boot a generation 2 image");
        }
        if pool.keys.spot && !self.can("LowPriorityCapable") {
            return refuse("it is not sold as Spot");
        }
        let is_barred = |zone: &&String| restrictions.iter().any(|it| it.restriction_info.zones.contains(zone));
        let mut zones: Vec<_> = self.zones().filter(|zone| !is_barred(zone)).cloned().collect();
        zones.sort();
        if region_has_zones && !pool.keys.zones.is_empty() {
            let wanted: Vec<_> = pool.keys.zones.iter().map(u8::to_string).collect();
            if let Some(lacking) = wanted.iter().find(|zone| !zones.contains(zone)) {
                let hint = format!("the zones that have it are: [{}]", zones.join(", "));
                return Err(Error::input(format!("it is not offered in zone {lacking}"))
                    .at(&pool.place)
                    .with_hint(hint));
            }
            zones = wanted;
        }
        let is_arm = self.capability("CpuArchitectureType").eq_ignore_ascii_case("Arm64");
        Ok(Offer {
            size: self.name.clone(),
            family: self.family.clone(),
            cores: self.number("vCPUs") as usize,
            architecture: if is_arm { Architecture::Arm64 } else { Architecture::Amd64 },
            zones,
            disk: self.disk(pool)?,
        })
    }

    fn disk(&self, pool: &PoolSettings) -> Result<Disk> {
        if pool.keys.ephemeral_disk {
            let places = [
                ("NvmeDisk", self.number("NvmeDiskSizeInMiB") >> 10),
                ("CacheDisk", self.number("CachedDiskBytes") >> 30),
                ("ResourceDisk", self.number("MaxResourceVolumeMB") >> 10),
            ];
            let supported = self.capability("SupportedEphemeralOSDiskPlacements");
            let fits = |(place, gb): &(&str, u64)| {
                *gb >= pool.disk_gb().into() && (supported.is_empty() || supported.contains(place))
            };
            let place = places.into_iter().find(fits).filter(|_| self.can("EphemeralOSDiskSupported"));
            return place.map(|(place, _)| Disk::Ephemeral(place)).ok_or_else(|| {
                Error::input(format!("it has no room on its host for an ephemeral disk of {} GB", pool.disk_gb()))
                    .with_hint("choose a size with a `d`, such as Standard_D2ads_v5, or a smaller `diskGb`")
            });
        }
        match (pool.keys.disk_type, self.can("PremiumIO")) {
            (Some(DiskType::Premium), false) => Err(Error::input("it cannot take a Premium_LRS disk")),
            (Some(chosen), _) => Ok(Disk::Managed(chosen)),
            // etcd waits for every write.
            (None, true) if pool.is_control_plane() => Ok(Disk::Managed(DiskType::Premium)),
            (None, _) => Ok(Disk::Managed(DiskType::StandardSsd)),
        }
    }

    pub fn zones(&self) -> impl Iterator<Item = &String> {
        self.location_info.iter().flat_map(|info| &info.zones)
    }

    fn capability(&self, name: &str) -> &str {
        self.capabilities.iter().find(|each| each.name == name).map_or("", |each| &each.value)
    }

    fn can(&self, name: &str) -> bool {
        self.capability(name).eq_ignore_ascii_case("true")
    }

    fn number(&self, name: &str) -> u64 {
        self.capability(name).parse().unwrap_or(0)
    }
}
