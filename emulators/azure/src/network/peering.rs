//! Peerings. Each direction is made by itself, and one whose other half was deleted never connects again.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{NETWORK, address_space, any_overlap};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::store::{Resource, STATE, Store};

pub const PEERINGS: &str = "virtualNetworkPeerings";
const REMOTE: &str = "/properties/remoteVirtualNetwork";
const PEERING_STATE: &str = "/properties/peeringState";

/// The networks that packets get to, each with this one's peering to it.
pub fn connected_peers<'a>(store: &'a Store, network: &'a Resource) -> impl Iterator<Item = (&'a Resource, &'a Value)> {
    let connected = network.list(PEERINGS).iter().filter(|peering| peering.is(PEERING_STATE, "Connected"));
    connected.filter_map(|peering| Some((store.get(&peering.target(REMOTE)?)?, peering)))
}

pub fn admit(arm: &Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let (id, mut ranges, mut remotes) = (draft.id.clone(), address_space(&draft.body), BTreeSet::new());
    for peering in draft.list_mut(PEERINGS) {
        let remote = peering.target(REMOTE).ok_or_else(|| peering.invalid(REMOTE, "a reference"))?;
        require!(
            remotes.insert(remote.clone()),
            400,
            "AnotherPeeringAlreadyReferencesRemoteVnet",
            "Another peering of {id} already references {remote}."
        );
        peering.default_to("/properties/allowVirtualNetworkAccess", true);
        peering.default_to("/properties/allowForwardedTraffic", false);
        let before = old.zip(peering.target("")).and_then(|(old, id)| old.part(&id));
        require!(
            before.is_none_or(|before| before.target(REMOTE).as_ref() == Some(&remote)),
            400,
            "ChangingRemoteVirtualNetworkNotAllowed",
            "Changing property RemoteVirtualNetwork of a peering is not allowed."
        );
        peering.set(PEERING_STATE, before.map_or("Initiated", |before| before.text(PEERING_STATE)));
        if before.is_none() {
            check_remote(&arm.store, &id, &remote)?;
        }
        let space = arm.store.get(&remote).map_or(&Value::Null, |remote| &remote.body);
        peering.set("/properties/remoteAddressSpace", space.at("/properties/addressSpace").clone());
        ranges.extend(address_space(space));
    }
    require!(
        !any_overlap(&ranges),
        400,
        "VnetAddressSpacesOverlap",
        "Cannot create or update a peering of {id}, because the address spaces of the virtual networks overlap."
    );
    Ok(())
}

fn check_remote(store: &Store, own: &Id, id: &Id) -> Result<()> {
    let remote = store.get(id).filter(|remote| remote.kind == &NETWORK && !remote.is_deleting());
    let message = format!("Resource {id} referenced by resource {own} was not found.");
    let remote = remote.ok_or_else(|| ApiError::new(400, "InvalidResourceReference", message))?;
    if !remote.body.is(STATE, "Succeeded") {
        return Err(ApiError::retryable("ReferencedResourceNotProvisioned"));
    }
    require!(
        way_to(remote, own).is_none_or(|back| !back.is(PEERING_STATE, "Disconnected")),
        400,
        "RemotePeeringIsDisconnected",
        "The peering cannot be created because the remote peering of {id} is in the Disconnected state. Delete it first."
    );
    Ok(())
}

fn way_to<'a>(network: &'a Resource, remote: &Id) -> Option<&'a Value> {
    network.list(PEERINGS).iter().find(|peering| peering.target(REMOTE).as_ref() == Some(remote))
}

/// Brings every peering's state in line with its other half.
pub fn reconnect(arm: &mut Arm) {
    let networks: Vec<_> = arm.store.all(&NETWORK).cloned().collect();
    for mut network in networks {
        let id = network.id.clone();
        for peering in network.list_mut(PEERINGS) {
            let remote = peering.target(REMOTE).and_then(|remote| arm.store.get(&remote));
            match (peering.text(PEERING_STATE), remote.map(|remote| way_to(remote, &id).is_some())) {
                ("Initiated", Some(true)) => peering.set(PEERING_STATE, "Connected"),
                ("Connected", Some(false)) | (_, None) => peering.set(PEERING_STATE, "Disconnected"),
                _ => {}
            }
        }
        arm.store.insert(network);
    }
}
