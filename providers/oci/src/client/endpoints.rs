//! Regions, and where each service answers in one.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{Environment, Error, Result};
use url::Url;

use super::Ocid;

const TEMPLATE_VARIABLE: &str = "TALOS_CLOUD_OCI_ENDPOINT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Compute, networks and block volumes.
    Core,
    Identity,
    /// Identity in the home region, which alone takes its writes.
    HomeIdentity,
    LoadBalancer,
    ClassicBalancer,
    Objects,
}

/// A region's full name. One that is newer than this program is accepted by its form.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Region(String);

impl Region {
    /// What may have been meant, if this one is unknown.
    pub fn correction(&self) -> Option<&'static str> {
        let names = || known_regions().map(|(_, name)| name);
        // Of equally near names the last wins, and that should be the one that ends in 1.
        names().all(|name| name != self.0).then(|| nearest(&self.0, names().rev()))?
    }
}

impl TryFrom<String> for Region {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let region = Self(known_regions().find(|(key, _)| *key == text).map_or(text, |(_, name)| name.to_owned()));
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let words: Vec<_> = region.0.split('-').collect();
        match words[..] {
            [_, _, .., number] if words.iter().copied().all(is_word) && number.parse::<u8>().is_ok() => Ok(region),
            _ => Err(Error::input(match region.correction() {
                Some(near) => format!("`{region}` is not an OCI region; did you mean `{near}`?"),
                None => format!("`{region}` is not an OCI region, such as eu-frankfurt-1"),
            })),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Each one's short key and name.
fn known_regions() -> impl DoubleEndedIterator<Item = (&'static str, &'static str)> {
    include_str!("regions.txt").lines().filter_map(|line| line.split_once(' '))
}

pub struct Endpoints {
    pub region: Region,
    pub home: Region,
    domain: String,
    template: Option<String>,
}

impl Endpoints {
    /// A tenancy and all of its regions are in one realm, which its id names.
    pub fn new(region: Region, tenancy: &Ocid, environment: &Environment) -> Self {
        let domain = match tenancy.realm() {
            "oc1" => "oraclecloud.com".to_owned(),
            "oc2" | "oc3" => "oraclegovcloud.com".to_owned(),
            "oc4" => "oraclegovcloud.uk".to_owned(),
            "oc19" => "oraclecloud.eu".to_owned(),
            realm => match realm.strip_prefix("oc").and_then(|number| number.parse::<u8>().ok()) {
                Some(number @ (8..=10 | 14 | 15 | 20 | 21 | 23 | 24 | 26 | 29 | 35 | 42 | 51 | 52)) => {
                    format!("oraclecloud{number}.com")
                }
                _ => environment.get("OCI_DEFAULT_REALM").unwrap_or("oraclecloud.com").to_owned(),
            },
        };
        Self { home: region.clone(), region, domain, template: environment.get(TEMPLATE_VARIABLE).map(str::to_owned) }
    }

    /// What tells these services from those of another realm, or of an emulator.
    pub fn realm(&self) -> &str {
        self.template.as_ref().unwrap_or(&self.domain)
    }

    /// The service's URL, with its version.
    pub fn of(&self, service: Service) -> Result<Url> {
        let region = if service == Service::HomeIdentity { &self.home } else { &self.region };
        let (name, infix, version) = match service {
            Service::Core => ("iaas", "", "20160918"),
            Service::Identity | Service::HomeIdentity => ("identity", "oci.", "20160918"),
            Service::LoadBalancer => ("network-load-balancer-api", "oci.", "20200501"),
            Service::ClassicBalancer => ("iaas", "", "20170115"),
            Service::Objects => ("objectstorage", "", ""),
        };
        let origin = match &self.template {
            Some(template) => template.replace("{service}", name).replace("{region}", &region.0),
            None => format!("https://{name}.{region}.{infix}{}", self.domain),
        };
        let url = Url::parse(&format!("{}/{version}", origin.trim_end_matches('/'))).ok().filter(Url::has_host);
        url.ok_or_else(|| Error::input(format!("{TEMPLATE_VARIABLE} or OCI_DEFAULT_REALM does not give a URL")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_realm_comes_from_the_tenancy() {
        for (realm, region, service, url) in [
            ("oc1", "FRA", Service::Core, "https://iaas.eu-frankfurt-1.oraclecloud.com/20160918"),
            ("oc1", "xx-new-7", Service::Objects, "https://objectstorage.xx-new-7.oraclecloud.com/"),
            ("oc19", "eu-madrid-2", Service::Identity, "https://identity.eu-madrid-2.oci.oraclecloud.eu/20160918"),
            (
                "oc8",
                "ap-ibaraki-1",
                Service::LoadBalancer,
                "https://network-load-balancer-api.ap-ibaraki-1.oci.oraclecloud8.com/20200501",
            ),
        ] {
            let tenancy = Ocid::parse(&format!("ocid1.tenancy.{realm}..a"), &["tenancy"]).unwrap();
            let endpoints = Endpoints::new(region.to_owned().try_into().unwrap(), &tenancy, &Environment::default());
            assert_eq!(endpoints.of(service).unwrap().as_str(), url);
        }
    }

    #[test]
    fn a_region_cannot_name_another_host() {
        for text in ["eu-frankfurt", "example.com/a-b-1", "a-b-1.example.com", ""] {
            assert!(Region::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
