//! One driver for each kind of resource.

pub mod cidata;
pub mod disk;
pub mod domain;
mod domain_xml;
pub mod image;
pub mod network;
pub mod pool;
