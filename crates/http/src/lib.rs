//! The dialer and the HTTP transport that talos-cloud clients share.
#![warn(missing_docs)]

mod budget;
mod commons;
mod dialer;
mod echo;
mod image;
mod paging;
mod transport;

pub use budget::Budget;
pub use commons::Commons;
pub use dialer::{Dialer, install_crypto};
pub use image::download_image;
pub use paging::{Page, all_pages};
pub use transport::{Dialect, Failure, Reply, Transport};
