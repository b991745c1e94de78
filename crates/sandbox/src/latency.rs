//! How long the emulated clouds take. docs/sandbox.md says where each figure comes from.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Sandbox, azure, hetzner, oci};

/// By service, in milliseconds.
const ROUND_TRIPS: [(&str, u64); 5] =
    [("hetzner", 100), ("oci", 150), ("azure", 250), ("libvirt", 30), ("factory", 100)];

/// How long requests and the clouds' operations take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Latency {
    /// Requests are answered at once, and operations take under a second. A sandbox starts so.
    Quick,
    /// The real clouds' times, each multiplied by `scale`, and their rate limits as they are.
    Realistic { scale: f64 },
}

impl Latency {
    /// The scales that are accepted.
    pub const SCALES: RangeInclusive<f64> = 0.001..=10.0;
}

/// What a [`Latency`] comes to. The benchmarks compute their floors from it.
#[doc(hidden)]
#[derive(Default)]
pub struct Times {
    pub hetzner: hetzner::Options,
    pub oci: oci::Options,
    pub azure: azure::Options,
    scale: f64,
}

impl Sandbox {
    /// Changes how long things take from now on.
    pub fn set_latency(&self, latency: Latency) -> Result<()> {
        let times = match latency {
            Latency::Quick => Times::default(),
            Latency::Realistic { scale } => Times::realistic(scale)?,
        };
        for (service, _) in ROUND_TRIPS {
            self.world().set_round_trip(service, times.round_trip(service));
        }
        self.hetzner.set_options(times.hetzner);
        self.oci.set_options(times.oci);
        self.azure.set_options(times.azure);
        Ok(())
    }
}

impl Times {
    pub fn realistic(scale: f64) -> Result<Self> {
        ensure!(Latency::SCALES.contains(&scale), "the scale {scale} is outside {:?}", Latency::SCALES);
        let seconds = |seconds| Duration::from_secs(seconds).mul_f64(scale);
        let hetzner = hetzner::Options {
            action_time: seconds(5),
            machine_factor: 12,
            image_factor: 24,
            selector_lag: seconds(5),
            list_lag: seconds(1),
            rescue_delay: seconds(45),
            shutdown_delay: seconds(5),
        };
        let oci = oci::Options {
            operation_time: seconds(5),
            machine_factor: 12,
            image_factor: 120,
            read_lag: seconds(1),
            list_lag: seconds(1),
            identity_lag: seconds(10),
            ..oci::Options::default()
        };
        let azure = azure::Options {
            operation_time: seconds(5),
            machine_factor: 12,
            image_factor: 180,
            list_lag: seconds(1),
            identity_lag: seconds(10),
            nic_hold: seconds(180),
            refill_speed: Some(1),
            ..azure::Options::default()
        };
        Ok(Self { hetzner, oci, azure, scale })
    }

    pub fn round_trip(&self, service: &str) -> Duration {
        let milliseconds = ROUND_TRIPS.iter().find(|(name, _)| *name == service).map_or(0, |(_, time)| *time);
        Duration::from_millis(milliseconds).mul_f64(self.scale)
    }
}
