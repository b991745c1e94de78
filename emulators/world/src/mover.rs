//! The calls with which a node has its cloud send a shared address its way.

use std::net::IpAddr;
use std::sync::Arc;

use crate::world::lock;
use crate::{MachineId, World};

/// A cloud's answers to Talos's VIP operator. An error is in the cloud's words.
pub trait AddressMover: Send + Sync {
    /// What a node looks up before it stands for election.
    fn prepare(&self, claim: &Claim) -> Result<(), String>;
    /// Sends the address to the machine, and no longer to any other.
    fn acquire(&self, claim: &Claim) -> Result<(), String>;
    /// What a node asks when it steps down in good order.
    fn release(&self, claim: &Claim) -> Result<(), String>;
}

/// It holds a secret, so there is no `Debug`.
#[derive(Clone)]
pub struct Claim {
    pub machine: MachineId,
    pub address: IpAddr,
    /// For the cloud's API.
    pub token: String,
}

impl World {
    /// Makes `mover` answer for machines of this Talos platform.
    pub fn register_mover(&self, platform: &str, mover: Arc<dyn AddressMover>) {
        lock(&self.0.movers).insert(platform.to_owned(), mover);
    }

    pub fn mover(&self, platform: &str) -> Option<Arc<dyn AddressMover>> {
        lock(&self.0.movers).get(platform).cloned()
    }
}
