use prost::Message;
use tonic::Status;

use super::{Metadata, Reply};

/// Works in maintenance mode on every version. Before Talos 1.14 it reboots a running node if it must.
pub const AUTO: i32 = 1;
pub const NO_REBOOT: i32 = 2;
pub const STAGED: i32 = 3;

#[derive(Message)]
#[prost(skip_debug)]
pub struct ApplyRequest {
    #[prost(bytes, tag = "1")]
    pub data: Vec<u8>,
    /// The zero value would reboot.
    #[prost(int32, tag = "4")]
    pub mode: i32,
    #[prost(bool, tag = "5")]
    pub dry_run: bool,
}

// Field 4 is left out on purpose: it holds a diff of the config.
reply!(ApplyReply of Applied {
    #[prost(string, repeated, tag = "2")]
    pub warnings: Vec<String>,
    #[prost(int32, tag = "3")]
    pub mode: i32,
});
