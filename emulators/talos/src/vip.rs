//! Layer-2 shared addresses, which one control plane with a running etcd holds at a time.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use futures::future::join_all;

use crate::config::Config;
use crate::node::Node;
use crate::site::Site;
use crate::{Vip, election, network};

pub(crate) async fn run(node: &Node) -> Infallible {
    let wanted = |config: &Config| network::shared_addresses(config, &node.links());
    let campaign = |config: Arc<Config>| join_all(wanted(&config).into_iter().map(|shared| campaign(node, shared)));
    node.with_config(|one, other| wanted(one) != wanted(other), campaign).await
}

async fn campaign(node: &Node, shared: (String, IpAddr)) -> Infallible {
    if node.is_modelled() {
        // Every API server's certificate needs its loopback address, whoever holds it.
        node.world().share(shared.1);
    }
    let hold = || async {
        let _held = Held::take(node, &shared);
        std::future::pending().await
    };
    election::lead(node, &shared.1.to_string(), hold).await
}

/// An address that is on a link until this is dropped.
struct Held<'a> {
    node: &'a Node,
    shared: &'a (String, IpAddr),
}

impl<'a> Held<'a> {
    fn take(node: &'a Node, shared: &'a (String, IpAddr)) -> Self {
        match &node.fleet.site {
            Site::Modelled => node.world().hold(node.machine.id, &shared.0, shared.1),
            Site::Real { vip, .. } => drop(vip.send(Vip::Add(shared.1))),
        }
        node.update(|state| state.shared_addresses.push(shared.clone()));
        Self { node, shared }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Self { node, shared } = *self;
        match &node.fleet.site {
            Site::Modelled => node.world().release(node.machine.id, &shared.0, shared.1),
            Site::Real { vip, .. } => drop(vip.send(Vip::Remove(shared.1))),
        }
        node.update(|state| state.shared_addresses.retain(|held| held != shared));
    }
}
