use std::net::IpAddr;

use crate::spec::{Host, Side};

/// Where the Kubernetes API answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoints {
    /// For nodes. It is the service-account issuer too, so it never changes.
    pub nodes: Host,
    /// For people, best first.
    pub public: Vec<Host>,
    /// For people on the nodes' network, best first. With none, they use the control planes' own addresses.
    pub private: Vec<IpAddr>,
    /// Further addresses for the certificates.
    pub others: Vec<IpAddr>,
    /// The same on all of them.
    pub port: u16,
}

impl Endpoints {
    /// The API server's own.
    pub const USUAL_PORT: u16 = 6443;

    /// One address for nodes and others for people, on the usual port.
    pub fn at(nodes: IpAddr, public: impl IntoIterator<Item = IpAddr>) -> Self {
        let is_private = match nodes {
            IpAddr::V4(address) => address.is_private(),
            IpAddr::V6(address) => address.is_unique_local(),
        };
        Self {
            public: public.into_iter().map(Host::Address).collect(),
            private: is_private.then_some(nodes).into_iter().collect(),
            ..Self::only(Host::Address(nodes), Self::USUAL_PORT)
        }
    }

    /// One host for everybody.
    pub fn only(host: Host, port: u16) -> Self {
        Self { public: vec![host.clone()], nodes: host, private: Vec::new(), others: Vec::new(), port }
    }

    /// The hosts for people on that side, best first.
    pub fn on(&self, side: Side) -> Vec<Host> {
        match side {
            Side::Public => self.public.clone(),
            Side::Private => self.private.iter().copied().map(Host::Address).collect(),
        }
    }
}

/// What stands between the control planes and those who call the Kubernetes API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Front {
    /// A load balancer or a VIP serves everybody, and nodes use its address.
    #[default]
    Shared,
    /// Talos moves an address between the control planes on either side, both or neither. Nodes use the first there
    /// is of: the private name; `kube.DOMAIN`, if the private address moves; the public name; [`Endpoints::nodes`].
    #[non_exhaustive]
    Moving {
        /// Whether a private address moves.
        private: bool,
        /// Whether a public address moves.
        public: bool,
    },
    /// [`Endpoints::nodes`] is one machine's. Nodes use a name if the file has one, with a host entry for it.
    OneMachine,
}

impl Front {
    /// Makes a [`Front::Moving`].
    pub fn moving(private: bool, public: bool) -> Self {
        Self::Moving { private, public }
    }
}
