//! The provider and the engine against the emulated Hetzner Cloud.
#![allow(clippy::unwrap_used, clippy::panic)]

mod budgets;
mod cluster;
mod credentials;
mod images;
mod lab;
mod offline;
mod repairs;
mod stock;
mod strangers;
