//! The regions, and their zones.

use serde_json::Value;

use crate::error::{ApiError, Result, require};
use crate::json::Json;

const WITH_ZONES: &str = "Australia East,Brazil South,Canada Central,Central India,Central US,East Asia,East US,\
    East US 2,France Central,Germany West Central,Italy North,Japan East,Korea Central,North Europe,Norway East,\
    Poland Central,South Africa North,South Central US,Southeast Asia,Spain Central,Sweden Central,\
    Switzerland North,UAE North,UK South,West Europe,West US 2,West US 3";
const WITHOUT_ZONES: &str =
    "Australia Southeast,Canada East,North Central US,South India,UK West,West Central US,West US";
const ZONES: [&str; 3] = ["1", "2", "3"];

#[derive(Clone, Copy)]
pub struct Region {
    /// Such as `UK South`.
    pub title: &'static str,
    pub zones: &'static [&'static str],
}

impl Region {
    pub fn all() -> impl Iterator<Item = Self> {
        let of = |titles: &'static str, zones| titles.split(',').map(move |title| Self { title, zones });
        of(WITH_ZONES, &ZONES[..]).chain(of(WITHOUT_ZONES, &[]))
    }

    /// By either of its names.
    pub fn named(text: &str) -> Result<Self> {
        let letters = |text: &str| text.replace(' ', "").to_ascii_lowercase();
        let (wanted, message) = (letters(text), format!("The provided location '{text}' is not available."));
        let region = Self::all().find(|region| letters(region.title) == wanted);
        region.ok_or_else(|| ApiError::new(400, "LocationNotAvailableForResourceType", message))
    }

    /// Such as `uksouth`.
    pub fn name(self) -> String {
        self.title.replace(' ', "").to_ascii_lowercase()
    }

    pub fn check_zones(self, body: &Value) -> Result<()> {
        let (name, zones) = (self.name(), body.items("/zones"));
        require!(
            zones.is_empty() || !self.zones.is_empty(),
            400,
            "LocationNotSupportAvailabilityZones",
            "The resource '{}' does not support availability zones at location '{name}'.",
            body.text("/name")
        );
        require!(
            zones.iter().all(|zone| self.zones.contains(&zone.text(""))),
            400,
            "InvalidAvailabilityZone",
            "The zone(s) {} are not supported. The supported zones for location '{name}' are '1,2,3'.",
            body.at("/zones")
        );
        Ok(())
    }
}
