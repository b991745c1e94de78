//! A driver for each kind of resource.

pub mod backends;
pub mod console;
pub mod identity;
pub mod instance;
mod launch;
pub mod load_balancer;
pub mod network;
pub mod part;
mod roster;
pub mod routes;
pub mod rule;
pub mod security_group;
pub mod vnic;
pub mod workloads;

pub use launch::{Offer, Order, Size};
use talos_cloud_core::{Diff, Error, ErrorClass, Place};

pub const KUBERNETES_PORT: u16 = 6443;
pub const TALOS_PORT: u16 = 50000;

/// Refuses a change that only a new cluster can make.
pub fn fixed_for_good(place: &Place, difference: String) -> Error {
    let hint = "this cannot change in a running cluster: put the value back, or run `down` and then `up`";
    Error::refused(difference).at(place).with_hint(hint)
}

/// Makes the engine look again, find nothing, and create the resource.
pub fn gone() -> Error {
    Error::new(ErrorClass::Transient, "it has been deleted")
}

/// The steps that apply, as one difference.
pub fn steps(steps: impl IntoIterator<Item = Option<String>>) -> Diff {
    let steps: Vec<_> = steps.into_iter().flatten().collect();
    if steps.is_empty() { Diff::Same } else { Diff::Update(steps.join(", ")) }
}
