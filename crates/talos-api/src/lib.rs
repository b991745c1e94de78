//! Clients for the Talos gRPC API and the Image Factory.

mod client;
mod config;
mod control_plane;
mod cosi;
mod etcd;
mod factory;
mod images;
mod inventory;
mod json;
mod messages;
mod power;
mod resources;
mod status;
mod tls;

pub use client::Client;
pub use etcd::{EtcdMember, EtcdStatus};
pub use factory::Factory;
pub use images::ImageNamespace;
pub use inventory::{Address, Disk, Inventory, Partition};
pub use status::{Extensions, MachineStage, MachineStatus, Service};
pub use tls::Trust;

/// The port of the Talos API.
pub const PORT: u16 = 50000;
