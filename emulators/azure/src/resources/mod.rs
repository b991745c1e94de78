//! What all types of resource share: reading, writing and deleting by id.

pub mod children;
mod draft;
mod read;
pub mod references;
pub mod tags;
mod write;

pub use self::draft::{draft, keep_fixed};
pub use self::read::{exists, get, list, list_all, page, show};
pub use self::write::{conclude, create_now, delete, discard, patch, put};
