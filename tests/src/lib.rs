//! The conformance suite that every talos-cloud provider passes, against the sandbox.
//!
//! A provider joins by describing itself as a [`Subject`] and calling each check from a test of its own.
#![warn(missing_docs)]

mod admission;
mod day_two;
mod infrastructure;
mod lab;
mod later_stages;
mod life_cycle;
mod sharing;

pub use admission::each_api_has_its_own_list;
use anyhow::Result;
pub use day_two::{Act, DayTwo, Kills, Outcome};
use futures::future::BoxFuture;
pub use infrastructure::interruptions_converge;
pub use lab::{Lab, up};
pub use later_stages::later_stages_survive_interruption;
pub use life_cycle::life_cycle;
pub use sharing::clusters_share_one_image;
use talos_cloud_sandbox::{Emulator, Sandbox};
use talos_cloud_sdk::Registry;
use talos_cloud_sdk::provider::Plugin;

/// A provider under test.
#[derive(Clone)]
#[non_exhaustive]
pub struct Subject {
    /// Holds the provider.
    pub registry: Registry,
    /// Its name.
    pub provider: &'static str,
    /// Where its machines come from.
    pub machines: Machines,
    /// Makes the emulated cloud quick, though never so quick that nothing is caught half done.
    pub hasten: fn(&Sandbox),
    /// Makes resources as someone who does not use this tool would, named like those of the cluster `lab`.
    pub add_strangers: for<'a> fn(&'a Sandbox) -> BoxFuture<'a, Result<()>>,
    /// Its emulator, unless the sandbox has one built in.
    pub emulator: Option<Emulator>,
}

impl Subject {
    /// One with no haste, strangers or emulator. [`life_cycle`] fails until it has strangers.
    pub fn new(plugin: impl Plugin + 'static, machines: Machines) -> Self {
        Self {
            provider: plugin.name(),
            registry: Registry::default().with(plugin),
            machines,
            hasten: |_| {},
            add_strangers: |_| Box::pin(async { Ok(()) }),
            emulator: None,
        }
    }
}

/// Where a provider's machines come from.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Machines {
    /// With two machine types to change between.
    Made([&'static str; 2]),
    /// They exist already, so there is no infrastructure stage, and `down` needs them alive to wipe them. The
    /// function writes the keys for [`Lab::size`], with other addresses for each name.
    Listed(fn(name: &str, control_planes: usize) -> String),
}
