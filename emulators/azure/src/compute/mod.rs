//! Microsoft.Compute.

mod blob;
pub mod capacity;
pub mod disk;
mod gallery;
mod guest;
pub mod machine;
mod profile;
pub mod scale_set;
mod sizes;

pub use self::blob::{Blob, answer as answer_blob};
pub use self::capacity::SoldOut;
pub use self::disk::DISK;
pub use self::gallery::{GALLERY, IMAGE, VERSION};
pub use self::guest::{Guest, System};
pub use self::machine::{AVAILABILITY_SET, MACHINE};
pub use self::scale_set::SCALE_SET;
pub use self::sizes::Size;
use crate::kind::Kind;

const BASE: Kind = Kind {
    api_version: "2024-07-01",
    longest_name: 64,
    first_state: "Creating",
    write_time: 2,
    delete_time: 1,
    ..Kind::PLAIN
};
