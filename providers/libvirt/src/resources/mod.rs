//! One driver for each kind of resource.

pub mod cidata;
pub mod disk;
pub mod domain;
mod domain_xml;
pub mod image;
pub mod network;
pub mod pool;

use talos_cloud_core::{Diff, Error};

/// What becomes of a change to a node's hardware. libvirt makes it only while the node is off, and when a node may go
/// down is not ours to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refit {
    Now,
    /// Another node is off, and has its turn first.
    Later,
    Refused,
}

impl Refit {
    fn diff(self, node: &str, change: String) -> Diff {
        let hint = format!("undo that in the file, or run `virsh shutdown {node}` and then `up`, one node at a time");
        match self {
            Self::Now => Diff::Update(change),
            Self::Later => Diff::Same,
            Self::Refused => {
                Diff::Refuse(Error::refused(format!("{change}, which needs the node shut off")).with_hint(hint))
            }
        }
    }
}
