//! Regions and their availability and fault domains. The tenancy is subscribed to any region that it is asked about.

use crate::error::{ApiError, Result, require};

pub const FAULT_DOMAINS: [&str; 3] = ["FAULT-DOMAIN-1", "FAULT-DOMAIN-2", "FAULT-DOMAIN-3"];

/// Every tenancy has its own.
const DOMAIN_PREFIX: &str = "Sbox";

/// The regions with three availability domains: name, key, and the stem of the domains' names.
const LARGE: [(&str, &str, &str); 5] = [
    (Region::HOME, "IAD", "US-ASHBURN"),
    (Region::CONFIGURED, "FRA", "EU-FRANKFURT-1"),
    ("uk-london-1", "LHR", "UK-LONDON-1"),
    ("us-chicago-1", "ORD", "US-CHICAGO-1"),
    ("us-phoenix-1", "PHX", "PHX"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region(String);

impl Region {
    pub const HOME: &str = "us-ashburn-1";
    /// The one in the config file. It is not the home region, so that a misdirected Identity write fails.
    pub const CONFIGURED: &str = "eu-frankfurt-1";

    /// Takes a full name, such as `eu-zurich-1`, and no key.
    pub fn parse(name: &str) -> Option<Self> {
        let (place, number) = name.rsplit_once('-')?;
        let is_place = place.contains('-') && place.chars().all(|it| it.is_ascii_lowercase() || it == '-');
        (is_place && number.parse::<u8>().is_ok()).then(|| Self(name.to_owned()))
    }

    pub fn home() -> Self {
        Self(Self::HOME.to_owned())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The real key for a large region, and the start of the city's name for the others.
    pub fn key(&self) -> String {
        let from_city = || self.0.split('-').skip(1).flat_map(str::chars).take(3).collect::<String>().to_uppercase();
        self.large().map_or_else(from_city, |(_, key, _)| key.to_owned())
    }

    /// The two oldest regions go by their keys in ids and instances.
    pub fn short_name(&self) -> String {
        let key = self.key().to_lowercase();
        if matches!(self.name(), "us-ashburn-1" | "us-phoenix-1") { key } else { self.0.clone() }
    }

    pub fn domains(&self) -> Vec<String> {
        let (stem, count) = self.large().map_or((self.0.to_uppercase(), 1), |(.., stem)| (stem.to_owned(), 3));
        (1..=count).map(|number| format!("{DOMAIN_PREFIX}:{stem}-AD-{number}")).collect()
    }

    /// Counted from 1. The name needs the tenancy's prefix.
    pub fn domain_number(&self, name: &str) -> Result<usize> {
        let index = self.domains().iter().position(|domain| domain.eq_ignore_ascii_case(name));
        index.map(|index| index + 1).ok_or_else(ApiError::not_found)
    }

    fn large(&self) -> Option<(&'static str, &'static str, &'static str)> {
        LARGE.into_iter().find(|(name, ..)| *name == self.0)
    }
}

pub fn check_fault_domain(name: Option<&str>) -> Result<()> {
    require(name.is_none_or(|name| FAULT_DOMAINS.contains(&name)), "Invalid faultDomain")
}
