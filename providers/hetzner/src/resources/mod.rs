//! A driver for each kind of resource.

pub mod builder;
pub mod dns;
pub mod firewall;
pub mod floating_ip;
pub mod load_balancer;
pub mod network;
pub mod permit;
pub mod placement_group;
pub mod primary_ip;
mod rescue;
pub mod route;
pub mod server;
pub mod snapshot;
pub mod ssh_key;
pub mod workloads;

use talos_cloud_core::{Diff, Error, Place};

/// The system disk of every server type, in Talos and in the rescue system.
pub const DISK: &str = "/dev/sda";
pub const KUBERNETES_PORT: u16 = 6443;
pub const TALOS_PORT: u16 = 50000;

pub const FOR_GOOD: &str = "this cannot change in a running cluster: put the value back, or run `down` and then `up`";

/// Refuses a change that only a new cluster can make.
fn fixed_for_good(place: &Place, difference: String) -> Diff {
    Diff::Refuse(Error::refused(difference).at(place).with_hint(FOR_GOOD))
}
