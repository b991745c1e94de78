//! The provider and the engine against the emulated Hetzner Cloud.
#![allow(clippy::unwrap_used, clippy::panic)]

mod adoption;
mod brought;
mod budgets;
mod cluster;
mod credentials;
mod dns;
mod images;
mod lab;
mod network;
mod offline;
mod repairs;
mod stock;
mod strangers;
mod workloads;
