//! Real talosctl, kubectl and Helm against emulated nodes, with configs that talosctl made.
#![allow(clippy::unwrap_used, clippy::panic)]

mod api;
mod cluster;
mod etcd;
mod features;
mod hetzner;
mod lab;
mod metal;
mod mistakes;
mod upgrades;
mod vip;
