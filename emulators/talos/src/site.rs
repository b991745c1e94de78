//! What differs between a node in the modelled world and one that has a real machine to itself.

use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use crate::Vip;
use crate::node::{Node, State};

/// A real machine may be a guest under software emulation.
const SLOWNESS: u32 = 4;
/// There each request costs a starting API server about a tenth of a second, so eager callers keep it from starting.
const GENTLE_RETRY: Duration = Duration::from_secs(5);

pub(crate) enum Site {
    /// Many nodes in one process, each on a loopback address.
    Modelled,
    /// The world describes the one machine, and the real network judges its flows.
    Real { programs_dir: PathBuf, vip: UnboundedSender<Vip> },
}

impl Node {
    pub fn is_modelled(&self) -> bool {
        matches!(self.fleet.site, Site::Modelled)
    }

    pub fn listen_address(&self) -> IpAddr {
        if self.is_modelled() { self.loopback.into() } else { Ipv6Addr::UNSPECIFIED.into() }
    }

    /// Where real programs find this node, when they are meant to use one of its own addresses.
    pub fn real_address(&self, own: IpAddr) -> IpAddr {
        if self.is_modelled() { self.loopback.into() } else { own }
    }

    /// False if no node is in such a state, which spares a hundred waiting nodes from dialling in vain.
    pub fn may_find(&self, is_wanted: impl Fn(&State) -> bool) -> bool {
        !self.is_modelled() || self.fleet.find(|peer| peer.read(&is_wanted)).is_some()
    }

    /// An interval, stretched to suit the machine.
    pub fn pace(&self, interval: Duration) -> Duration {
        if self.is_modelled() { interval } else { interval * SLOWNESS }
    }

    pub async fn pause(&self, interval: Duration) {
        tokio::time::sleep(self.pace(interval)).await;
    }

    /// The pause between two questions to a control plane that is still starting.
    pub async fn pause_for_kubernetes(&self, interval: Duration) {
        tokio::time::sleep(if self.is_modelled() { interval } else { GENTLE_RETRY }).await;
    }
}
