//! One driver for each kind of resource.

pub mod cidata;
pub mod disk;
pub mod domain;
mod domain_xml;
pub mod image;
pub mod network;
pub mod pool;

use talos_cloud_core::{Diff, Error};

/// libvirt changes a domain's hardware only while it is off, and when a node may go down is not ours to say.
fn once_shut_off(node: &str, is_running: bool, change: String) -> Diff {
    if !is_running {
        return Diff::Update(change);
    }
    let hint = format!("undo that in the file, or run `virsh shutdown {node}` and then `up`, one node at a time");
    Diff::Refuse(Error::refused(format!("{change}, which needs the node shut off")).with_hint(hint))
}
