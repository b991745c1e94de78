//! The rules by which a node accepts or refuses a config.

use std::collections::HashMap;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Result};

use crate::compatibility::Release;
use crate::config::Documents;

pub(crate) fn config(documents: &Documents, release: Release, role: Role) -> Result<()> {
    let misplaced = documents.values().find(|document| document.kind.control_plane_only && role == Role::Worker);
    if let Some(document) = misplaced {
        return Err(Error::input(format!("Talos {release} takes {} only on control planes", document.kind.name)));
    }
    names_are_distinct(documents)
}

/// Talos checks this after each patch, so a later one cannot mend it.
pub(crate) fn names_are_distinct(documents: &Documents) -> Result<()> {
    let mut owners = HashMap::new();
    for document in documents.values() {
        let Some(thing) = document.kind.names else { continue };
        let peer = Some(document.body.at("peer.name")).filter(|name| name.is_set());
        for name in std::iter::once(document.body.get("name")).chain(peer) {
            if let Some(other) = owners.insert((thing, name.text()), document.kind.name) {
                let error =
                    Error::input(format!("this {} and a {other} configure the same {thing}", document.kind.name));
                return Err(name.origin.iter().chain(&document.body.origin).fold(error, Error::at));
            }
        }
    }
    Ok(())
}
