//! What Hetzner sells, where, and at what price.

use serde::Deserialize;
use talos_cloud_core::Architecture;
use time::OffsetDateTime;

#[derive(Clone, Deserialize)]
pub struct Location {
    pub name: String,
    pub network_zone: String,
}

/// What server types and load balancer types have in common.
#[derive(Clone, Deserialize)]
pub struct Product {
    pub name: String,
    #[serde(default)]
    pub prices: Vec<LocalPrice>,
}

#[derive(Clone, Deserialize)]
pub struct ServerType {
    #[serde(flatten)]
    pub product: Product,
    architecture: String,
    /// In GB.
    pub disk: f64,
    pub locations: Vec<Stock>,
}

impl ServerType {
    pub fn architecture(&self) -> Option<Architecture> {
        [Architecture::Amd64, Architecture::Arm64]
            .into_iter()
            .find(|&ours| architecture_name(ours) == self.architecture)
    }
}

/// Hetzner's word for an architecture.
pub fn architecture_name(architecture: Architecture) -> &'static str {
    match architecture {
        Architecture::Arm64 => "arm",
        _ => "x86",
    }
}

#[derive(Clone, Deserialize)]
pub struct Stock {
    /// The location's.
    pub name: String,
    pub available: Option<bool>,
    pub deprecation: Option<Deprecation>,
}

#[derive(Clone, Deserialize)]
pub struct LoadBalancerType {
    #[serde(flatten)]
    pub product: Product,
    pub max_targets: usize,
    pub deprecation: Option<Deprecation>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Deprecation {
    #[serde(with = "time::serde::rfc3339")]
    pub unavailable_after: OffsetDateTime,
}

impl Deprecation {
    pub fn has_passed(self) -> bool {
        self.unavailable_after <= OffsetDateTime::now_utc()
    }
}

#[derive(Clone, Deserialize)]
pub struct Pricing {
    pub currency: String,
    pub primary_ips: Vec<AddressPricing>,
    pub floating_ips: Vec<AddressPricing>,
    pub image: SizePricing,
    pub volume: SizePricing,
}

#[derive(Clone, Deserialize)]
pub struct AddressPricing {
    #[serde(rename = "type")]
    pub family: String,
    pub prices: Vec<LocalPrice>,
}

#[derive(Clone, Deserialize)]
pub struct SizePricing {
    pub price_per_gb_month: Price,
}

#[derive(Clone, Deserialize)]
pub struct LocalPrice {
    location: String,
    price_monthly: Price,
}

#[derive(Clone, Deserialize)]
pub struct Price {
    net: String,
}

impl Price {
    pub fn before_tax(&self) -> Option<f64> {
        self.net.parse().ok().filter(|amount: &f64| amount.is_finite())
    }
}

pub fn monthly_price(prices: &[LocalPrice], location: &str) -> Option<f64> {
    prices.iter().find(|price| price.location == location)?.price_monthly.before_tax()
}
