//! The fields that we use of Talos's protobuf messages. Their numbers are the same from Talos 1.12 to 1.14.

use bytes::Bytes;
use prost::Message;
use tonic::Status;

/// A unary reply of `machine.MachineService`: one message for each node that was asked.
macro_rules! reply {
    ($reply:ident of $message:ident { $($fields:tt)* }) => {
        #[derive(Message)]
        pub struct $reply {
            #[prost(message, repeated, tag = "1")]
            messages: Vec<$message>,
        }

        #[derive(Message)]
        pub struct $message {
            #[prost(message, optional, tag = "1")]
            metadata: Option<Metadata>,
            $($fields)*
        }

        impl Reply for $reply {
            type Message = $message;

            fn into_message(self) -> Result<$message, Status> {
                let message = self.messages.into_iter().next().ok_or_else(|| Status::unknown("the reply is empty"))?;
                Metadata::check(message.metadata.as_ref()).map(|()| message)
            }
        }
    };
}

// Declared after the macro, which they use.
pub mod config;
pub mod etcd;
pub mod images;

pub trait Reply: Message + Default + 'static {
    type Message;

    /// The one node's message. A proxy can put that node's failure inside a successful reply.
    fn into_message(self) -> Result<Self::Message, Status>;
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "2")]
    error: String,
}

impl Metadata {
    fn check(metadata: Option<&Self>) -> Result<(), Status> {
        match metadata {
            Some(Self { error }) if !error.is_empty() => Err(Status::unknown(error)),
            _ => Ok(()),
        }
    }
}

// Stands for every reply of which we use no field.
reply!(EmptyReply of Empty {});

/// A chunk of a file, in either direction.
#[derive(Message)]
#[prost(skip_debug)]
pub struct Data {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(bytes = "bytes", tag = "2")]
    bytes: Bytes,
}

impl Data {
    pub fn new(bytes: Bytes) -> Self {
        Self { metadata: None, bytes }
    }

    pub fn into_bytes(self) -> Result<Bytes, Status> {
        Metadata::check(self.metadata.as_ref()).map(|()| self.bytes)
    }
}

#[derive(Message)]
pub struct ReadRequest {
    #[prost(string, tag = "1")]
    pub path: String,
}

reply!(VersionReply of Version {
    #[prost(message, optional, tag = "2")]
    pub version: Option<VersionInfo>,
});

#[derive(Message)]
pub struct VersionInfo {
    #[prost(string, tag = "1")]
    pub tag: String,
}

/// The zero value would allow user disks too.
pub const WIPE_MODE_SYSTEM_DISK: i32 = 1;

#[derive(Message)]
pub struct ResetRequest {
    #[prost(bool, tag = "1")]
    pub graceful: bool,
    #[prost(bool, tag = "2")]
    pub reboot: bool,
    #[prost(message, repeated, tag = "3")]
    pub system_partitions_to_wipe: Vec<ResetPartition>,
    #[prost(int32, tag = "5")]
    pub mode: i32,
}

#[derive(Message)]
pub struct ResetPartition {
    #[prost(string, tag = "1")]
    pub label: String,
    #[prost(bool, tag = "2")]
    pub wipe: bool,
}

#[derive(Message)]
pub struct ServiceRestartRequest {
    #[prost(string, tag = "1")]
    pub id: String,
}

reply!(ServiceListReply of ServiceList {
    #[prost(message, repeated, tag = "2")]
    pub services: Vec<ServiceInfo>,
});

#[derive(Message)]
pub struct ServiceInfo {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub state: String,
    #[prost(message, optional, tag = "3")]
    pub events: Option<ServiceEvents>,
    #[prost(message, optional, tag = "4")]
    pub health: Option<ServiceHealth>,
}

#[derive(Message)]
pub struct ServiceEvents {
    /// Oldest first.
    #[prost(message, repeated, tag = "1")]
    pub events: Vec<ServiceEvent>,
}

#[derive(Message)]
pub struct ServiceEvent {
    #[prost(string, tag = "1")]
    pub msg: String,
}

#[derive(Message)]
pub struct ServiceHealth {
    #[prost(bool, tag = "2")]
    pub healthy: bool,
    #[prost(string, tag = "3")]
    pub last_message: String,
}
