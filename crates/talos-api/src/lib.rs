//! Clients for the Talos gRPC API and the Image Factory.

mod client;
mod factory;
mod inventory;
mod messages;
mod resources;
mod tls;

pub use client::{Client, EtcdMember, MachineStage, MachineStatus, Service};
pub use factory::Factory;
pub use inventory::{Address, Disk, Inventory, Partition};
pub use tls::Trust;

/// The port of the Talos API.
pub const PORT: u16 = 50000;
