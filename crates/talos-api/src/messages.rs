//! The fields that we use of Talos's protobuf messages. Their numbers are the same from Talos 1.12 to 1.14.

use prost::Message;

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

            fn into_message(self) -> Result<$message, String> {
                let message = self.messages.into_iter().next().ok_or("the reply is empty")?;
                match &message.metadata {
                    Some(Metadata { error }) if !error.is_empty() => Err(error.clone()),
                    _ => Ok(message),
                }
            }
        }
    };
}

pub trait Reply: Message + Default + 'static {
    type Message;

    /// The one node's message. A proxy can put that node's failure inside a successful reply.
    fn into_message(self) -> Result<Self::Message, String>;
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "2")]
    error: String,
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

/// The zero value would reboot. This one works in maintenance mode on every version.
pub const APPLY_MODE_AUTO: i32 = 1;
pub const APPLY_MODE_NO_REBOOT: i32 = 2;

#[derive(Message)]
#[prost(skip_debug)]
pub struct ApplyConfigurationRequest {
    #[prost(bytes, tag = "1")]
    pub data: Vec<u8>,
    #[prost(int32, tag = "4")]
    pub mode: i32,
}

reply!(ApplyConfigurationReply of ApplyConfiguration {
    #[prost(string, repeated, tag = "2")]
    pub warnings: Vec<String>,
});

reply!(BootstrapReply of Bootstrap {});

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

reply!(ResetReply of Reset {});

reply!(RebootReply of Reboot {});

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

#[derive(Message)]
pub struct EtcdMemberListRequest {
    #[prost(bool, tag = "1")]
    pub query_local: bool,
}

reply!(EtcdMemberListReply of EtcdMemberList {
    #[prost(message, repeated, tag = "3")]
    pub members: Vec<EtcdMember>,
});

#[derive(Message)]
pub struct EtcdMember {
    #[prost(string, tag = "3")]
    pub hostname: String,
    #[prost(bool, tag = "6")]
    pub is_learner: bool,
}
