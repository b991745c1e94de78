//! Shared addresses, which one control plane with a running etcd holds at a time. On Hetzner it also tells the cloud.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use talos_cloud_emulator_world::{AddressMover, Claim, Protocol};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::network::{self, SharedAddress};
use crate::node::Node;
use crate::site::Site;
use crate::{Vip, election};

const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn run(node: &Node) -> Infallible {
    let wanted = || node.config().map(|config| network::vips(&config, &node.links())).unwrap_or_default();
    loop {
        let current = wanted();
        let campaigns = async {
            join_all(current.iter().map(|shared| campaign(node, shared))).await;
            std::future::pending().await
        };
        tokio::select! {
            never = campaigns => return never,
            () = node.fleet.until(|| (wanted() != current).then_some(())) => {}
        }
    }
}

/// A node that cannot take the address resigns, and stands again a moment later.
async fn campaign(node: &Node, shared: &SharedAddress) -> Infallible {
    if node.is_modelled() {
        // Every API server's certificate needs its loopback address, whoever holds it.
        node.world().share(shared.address);
    }
    while !ask_cloud(node, shared, |cloud, claim| cloud.prepare(claim)) {
        sleep(RETRY).await;
    }
    let job = shared.address.to_string();
    loop {
        let failed = Notify::new();
        let hold = || async {
            let held = Held::take(node, shared);
            if held.is_none() {
                failed.notify_one();
            }
            std::future::pending().await
        };
        tokio::select! {
            never = election::lead(node, &job, hold) => return never,
            () = failed.notified() => {}
        }
        sleep(RETRY).await;
    }
}

/// Says whether the cloud agreed. A layer-2 address needs no cloud.
fn ask_cloud(node: &Node, shared: &SharedAddress, ask: fn(&dyn AddressMover, &Claim) -> Result<(), String>) -> bool {
    let Some(token) = shared.hcloud_token.clone() else { return true };
    let answer = match node.world().mover(&node.machine.platform) {
        None => Err("error downloading instance-id".to_owned()),
        Some(_) if !node.has_egress(Protocol::Tcp, 443) => Err("dial tcp: i/o timeout".to_owned()),
        Some(cloud) => ask(&*cloud, &Claim { machine: node.machine.id, address: shared.address, token }),
    };
    answer.map_err(|error| tracing::warn!(node = node.machine.name, "moving {}: {error}", shared.address)).is_ok()
}

/// An address that is on a link until this is dropped. Nothing checks again that the cloud still sends it here.
struct Held<'a> {
    node: &'a Node,
    shared: &'a SharedAddress,
}

impl<'a> Held<'a> {
    fn take(node: &'a Node, shared: &'a SharedAddress) -> Option<Self> {
        ask_cloud(node, shared, |cloud, claim| cloud.acquire(claim)).then_some(())?;
        match &node.fleet.site {
            Site::Modelled => node.world().hold(node.machine.id, &shared.link, shared.address),
            Site::Real { vip, .. } => drop(vip.send(Vip::Add(shared.address))),
        }
        let held = Self { node, shared };
        node.update(|state| state.shared_addresses.push(held.place()));
        Some(held)
    }

    fn place(&self) -> (String, IpAddr) {
        (self.shared.link.clone(), self.shared.address)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Self { node, shared } = *self;
        // A machine that has died or lost its power tells nobody.
        if node.world().machine(node.machine.id).is_some_and(|now| now.boots == node.machine.boots) {
            ask_cloud(node, shared, |cloud, claim| cloud.release(claim));
        }
        match &node.fleet.site {
            Site::Modelled => node.world().release(node.machine.id, &shared.link, shared.address),
            Site::Real { vip, .. } => drop(vip.send(Vip::Remove(shared.address))),
        }
        node.update(|state| state.shared_addresses.retain(|held| *held != self.place()));
    }
}
