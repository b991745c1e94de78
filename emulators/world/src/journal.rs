//! What the sandbox reports about itself.

use serde::{Deserialize, Serialize};

use crate::World;
use crate::world::lock;

/// A request that an emulator received.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// A provider's name, `talos` or `factory`.
    pub service: String,
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Whether it asks for a change. A dry run, a login or posting a schematic does not.
    pub write: bool,
}

/// Something that a client created in a cloud, and that still exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub provider: String,
    pub kind: String,
    pub id: String,
    pub name: String,
}

impl World {
    /// Every request so far, oldest first, also those that met a fault.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.0.journal).clone()
    }

    pub fn request_count(&self) -> usize {
        lock(&self.0.journal).len()
    }

    /// Adds a request that no fault can meet. [`World::intercept`] records the others.
    pub fn record(&self, request: Request) {
        lock(&self.0.journal).push(request);
    }
}
