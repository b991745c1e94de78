//! What the sandbox's emulators share: machines, the network between them, load balancers, the
//! Image Factory, the request journal and injected faults.
//!
//! A cloud emulator puts [`Machine`]s and [`Balancer`]s into the [`World`]. The node emulator
//! [subscribes](World::subscribe) and runs a node for each machine that boots Talos.
//!
//! Addresses come in two kinds. *Modelled* ones are what a cloud hands out; they are never dialled.
//! *Loopback* ones are where real listeners bind, on the real port numbers. [`World::route`] leads
//! from the first kind to the second, if firewalls and links allow it.

mod access;
mod balancer;
mod clocked;
mod controller;
mod disk;
mod factory;
mod faults;
mod http;
mod journal;
mod machine;
mod mover;
mod names;
mod network;
mod operator;
mod shared;
mod visits;
mod world;

pub use access::{AccessEntry, AccessList};
pub use balancer::{Backend, Balancer, BalancerId, Check, Health, PrivateAddress, Service};
pub use clocked::Clocked;
pub use controller::{CloudController, Inquiry, NodeAddress, NodeFacts};
pub use disk::Disk;
pub use factory::{Image, ImageError};
pub use faults::{Effect, Fault, Outcome};
pub use http::HttpService;
pub use journal::{Item, Request};
pub use machine::{
    Arch, Exposure, Firewall, Lan, Link, LinkKind, Machine, MachineId, NetworkId, Rule, Running, Virtual,
};
pub use mover::{AddressMover, Claim};
pub use network::{Protocol, SSH_LOOPBACK_PORT, Source, Target, Verdict, loopback_port};
pub use operator::{DEFAULT_OPERATOR, Operator};
pub use world::World;
