//! A driver for each kind of resource.

pub mod builder;
pub mod firewall;
pub mod load_balancer;
pub mod network;
pub mod placement_group;
mod rescue;
pub mod server;
pub mod snapshot;
pub mod ssh_key;

use talos_cloud_core::{Diff, Error, Place};

/// The system disk of every server type, in Talos and in the rescue system.
pub const DISK: &str = "/dev/sda";
pub const KUBERNETES_PORT: u16 = 6443;
pub const TALOS_PORT: u16 = 50000;

/// Refuses a change that only a new cluster can make.
fn fixed_for_good(place: &Place, difference: String) -> Diff {
    let hint = "this cannot change in a running cluster: put the value back, or run `down` and then `up`";
    Diff::Refuse(Error::refused(difference).at(place).with_hint(hint))
}
