//! What a provider gives the shared stages: the machines that it will make, and those that exist.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use crate::spec::Side;
use crate::{Addon, Cost, Endpoints, Handle, NodeName};

/// What a provider hands over to the shared stages.
#[non_exhaustive]
pub struct Declared {
    /// Each node's machine, once it is switched on.
    pub machines: BTreeMap<NodeName, Handle<Machine>>,
    /// Where the Kubernetes API will answer.
    pub endpoints: Handle<Endpoints>,
    /// The machines that differ from the file in a way that only a new one mends, each with how. Until one has been
    /// replaced, its drivers take it as it is.
    pub outdated: BTreeMap<NodeName, String>,
    /// The platform's own add-ons, in the order to install them.
    pub addons: Vec<Addon>,
    /// Of the whole cluster, where the cloud gives prices.
    pub cost: Option<Cost>,
    /// What a person should know before approving the plan.
    pub notes: Vec<String>,
}

impl Declared {
    /// With nothing outdated, and no add-ons, cost or notes.
    pub fn new(machines: BTreeMap<NodeName, Handle<Machine>>, endpoints: Handle<Endpoints>) -> Self {
        Self { machines, endpoints, outdated: BTreeMap::new(), addons: Vec::new(), cost: None, notes: Vec::new() }
    }
}

/// The machines and endpoints that exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The machine of each node that has one.
    pub machines: BTreeMap<NodeName, Machine>,
    /// The machines of autoscaled pools, which `up` leaves alone, by hostname.
    pub autoscaled: BTreeMap<NodeName, Machine>,
    /// Where listing means asking the machines: those that did not answer, and why. A plan does not ask them again.
    pub silent: BTreeMap<NodeName, String>,
    /// `None` until the Kubernetes API has its addresses.
    pub endpoints: Option<Endpoints>,
}

impl Survey {
    /// With no machine autoscaled or silent.
    pub fn new(machines: BTreeMap<NodeName, Machine>, endpoints: Option<Endpoints>) -> Self {
        Self { machines, endpoints, ..Self::default() }
    }
}

/// What a node runs on.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The cloud's id. It changes when the machine is rebuilt.
    pub id: String,
    /// Where the operator can dial it, best first.
    pub public: Vec<IpAddr>,
    /// Where other nodes reach it. A half-made machine has no such address.
    pub private: Option<IpAddr>,
    /// Patches that follow from the machine itself, such as a link's name. They come after the layout's.
    pub patches: Vec<serde_json::Value>,
    /// Its hostname, if it never learns its public addresses. Its Talos certificate is then verified by that name,
    /// since the addresses get there only through `patches`, which user data is written too early to hold.
    pub certified_as: Option<NodeName>,
    /// Set on its Node, for a cloud controller that cannot find the machine without it.
    pub provider_id: Option<String>,
}

impl Machine {
    /// A machine that knows its own addresses, and needs no patches.
    pub fn new(id: impl Into<String>, public: Vec<IpAddr>, private: Option<IpAddr>) -> Self {
        Self { id: id.into(), public, private, ..Self::default() }
    }

    /// Its addresses on that side, best first.
    pub fn addresses(&self, side: Side) -> &[IpAddr] {
        match side {
            Side::Public => &self.public,
            Side::Private => self.private.as_slice(),
        }
    }
}

/// Its patches may hold the cloud's credentials.
impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, public, private, .. } = self;
        f.debug_struct("Machine")
            .field("id", id)
            .field("public", public)
            .field("private", private)
            .finish_non_exhaustive()
    }
}
