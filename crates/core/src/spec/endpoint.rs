//! The names of the APIs, and the addresses by which people and this program reach them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Host;
use crate::yaml::Node;
use crate::{Error, Problems};

/// The names of the Kubernetes API, and the way to it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Endpoint {
    /// A name for the public address of the Kubernetes API, put in its certificate and in the kubeconfig.
    pub host: Option<Host>,
    /// A name for its private address.
    pub private_host: Option<Host>,
    /// What the kubeconfig points at. Default: the name on the side that `bootstrap` chooses, or else the address.
    kubeconfig: Option<Way>,
    /// What the talosconfig points at. Default: each control plane's address on the side that `bootstrap` chooses.
    talosconfig: Option<Way>,
    /// Where this program dials the cluster. `privateIp` needs a VPN or a machine on its network. Default: `publicIp`.
    pub bootstrap: Side,
}

/// One of the two ways to reach a machine or an endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Side {
    /// From the Internet.
    #[default]
    #[serde(rename = "publicIp")]
    Public,
    /// From the nodes' own network.
    #[serde(rename = "privateIp")]
    Private,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Way {
    PublicIp,
    PrivateIp,
    PublicHost,
    PrivateHost,
}

/// What a client's config points at: the name if there is one, or else an address on that side.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Target<'a> {
    pub side: Side,
    pub name: Option<&'a Host>,
}

impl Endpoint {
    /// The name of the API's address on that side, if the file gives one.
    pub fn name_on(&self, side: Side) -> Option<&Host> {
        match side {
            Side::Public => self.host.as_ref(),
            Side::Private => self.private_host.as_ref(),
        }
    }

    /// Every name that the file gives.
    pub fn names(&self) -> impl Iterator<Item = &Host> {
        self.host.iter().chain(&self.private_host)
    }

    #[doc(hidden)]
    pub fn kubeconfig(&self) -> Target<'_> {
        let usual = Target { side: self.bootstrap, name: self.name_on(self.bootstrap) };
        self.kubeconfig.map_or(usual, |way| self.target(way))
    }

    #[doc(hidden)]
    pub fn talosconfig(&self) -> Target<'_> {
        self.talosconfig.map_or(Target { side: self.bootstrap, name: None }, |way| self.target(way))
    }

    fn target(&self, way: Way) -> Target<'_> {
        let side = if matches!(way, Way::PublicIp | Way::PublicHost) { Side::Public } else { Side::Private };
        Target { side, name: self.name_on(side).filter(|_| matches!(way, Way::PublicHost | Way::PrivateHost)) }
    }

    pub(super) fn check(&self, root: &Node, problems: &mut Problems) {
        // A name that is written wrongly has its own error.
        let is_written = |key| root.get("endpoint").and_then(|block| block.get(key)).is_some_and(|it| !it.is_null());
        for (key, way) in [("kubeconfig", self.kubeconfig), ("talosconfig", self.talosconfig)] {
            let (mode, needed) = match way {
                Some(Way::PublicHost) => ("publicHost", "host"),
                Some(Way::PrivateHost) => ("privateHost", "privateHost"),
                _ => continue,
            };
            if !is_written(needed) {
                let error = Error::input(format!("`{key}: {mode}` needs a name in `endpoint.{needed}`"));
                problems.add(error.at(root.place_of(&["endpoint", key])));
            }
        }
        if self.host.is_some() && self.host == self.private_host {
            let error =
                Error::input("`host` and `privateHost` are the same name, which cannot point at both addresses");
            problems.add(error.at(root.place_of(&["endpoint", "privateHost"])));
        }
    }
}
