//! The provider against the OCI emulator, as far as the infrastructure stage.
#![cfg(test)]

mod cluster;
mod credentials;
mod existing;
mod images;
mod lab;
mod offline;
mod repairs;
mod scale;
mod stock;
mod workloads;
