//! The protobuf messages of the Talos API, with the fields that a node here reads or fills.

use bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// Declares messages as `number name: Rust type = protobuf type`.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $type:ty = $($kind:ident)+),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub(in crate::api) struct $name { $(#[prost($($kind,)+ tag = $tag)] pub $field: $type),+ }
    )+};
}

// After the macro, which it uses.
mod resources;

pub(super) use self::resources::*;

// In the replies of MachineService and StorageService, field 1 is left for `Origin`.
messages! {
    /// A unary reply: one encoded message from each node.
    Replies { 1 messages: Vec<Vec<u8>> = bytes repeated }
    Origin { 1 metadata: Option<Metadata> = message optional }
    Metadata { 1 hostname: String = string, 2 error: String = string, 3 status: Option<RpcStatus> = message optional }
    RpcStatus { 1 code: i32 = int32, 2 message: String = string }
    Timestamp { 1 seconds: i64 = int64, 2 nanos: i32 = int32 }
    Duration { 1 seconds: i64 = int64, 2 nanos: i32 = int32 }
    Data { 2 bytes: Vec<u8> = bytes }
    /// Any message of which only a first field of text matters: a path, a service's id, an image.
    Name { 1 name: String = string }
    /// Any reply that holds one text.
    Text { 2 text: String = string }

    Version {
        2 version: Option<VersionInfo> = message optional,
        3 platform: Option<Platform> = message optional,
        4 features: Option<Features> = message optional,
    }
    VersionInfo { 1 tag: String = string, 2 sha: String = string, 5 os: String = string, 6 arch: String = string }
    Platform { 1 name: String = string, 2 mode: String = string }
    Features { 1 rbac: bool = bool }

    ApplyRequest {
        1 data: Vec<u8> = bytes,
        4 mode: i32 = int32,
        5 dry_run: bool = bool,
        6 try_mode_timeout: Option<Duration> = message optional,
    }
    Applied { 3 mode: i32 = int32, 4 mode_details: String = string }
    BootstrapRequest { 1 recover_etcd: bool = bool, 2 recover_skip_hash_check: bool = bool }
    ResetRequest {
        1 graceful: bool = bool,
        2 reboot: bool = bool,
        3 partitions: Vec<ResetPartition> = message repeated,
        4 user_disks: Vec<String> = string repeated,
        5 mode: i32 = int32,
    }
    ResetPartition { 1 label: String = string, 2 wipe: bool = bool }

    UpgradeRequest { 1 image: String = string, 2 preserve: bool = bool, 3 stage: bool = bool, 4 force: bool = bool }
    LegacyPullRequest { 1 namespace: i32 = int32, 2 reference: String = string }
    Containerd { 1 driver: i32 = int32, 2 namespace: i32 = int32 }
    PullRequest { 1 containerd: Option<Containerd> = message optional, 3 reference: String = string }
    PullReply { 1 name: Option<String> = string optional, 2 progress: Option<Name> = message optional }
    LifecycleRequest { 1 containerd: Option<Containerd> = message optional, 2 source: Option<Name> = message optional }
    LifecycleReply { 1 progress: Option<Progress> = message optional }
    Progress { 1 message: Option<String> = string optional, 2 exit_code: Option<i32> = int32 optional }

    /// Talos declares these texts of PEM as bytes, which are the same on the wire.
    CertificateRequest { 1 csr: String = string }
    Certificate { 1 ca: String = string, 2 crt: String = string }

    Services { 2 services: Vec<Service> = message repeated }
    Service {
        1 id: String = string,
        2 state: String = string,
        3 events: Option<ServiceEvents> = message optional,
        4 health: Option<ServiceHealth> = message optional,
    }
    ServiceEvents { 1 events: Vec<ServiceEvent> = message repeated }
    ServiceEvent { 1 msg: String = string, 2 state: String = string, 3 ts: Option<Timestamp> = message optional }
    ServiceHealth {
        1 unknown: bool = bool,
        2 healthy: bool = bool,
        3 last_message: String = string,
        4 last_change: Option<Timestamp> = message optional,
    }

    RemoveMemberRequest { 1 member_id: u64 = uint64 }
    EtcdMembersRequest { 1 query_local: bool = bool }
    EtcdMembers { 2 legacy_members: Vec<String> = string repeated, 3 members: Vec<EtcdMember> = message repeated }
    EtcdMember {
        2 id: u64 = uint64,
        3 hostname: String = string,
        4 peer_urls: Vec<String> = string repeated,
        5 client_urls: Vec<String> = string repeated,
        6 is_learner: bool = bool,
    }
    EtcdStatus { 2 member_status: Option<EtcdMemberStatus> = message optional }
    EtcdMemberStatus {
        1 protocol_version: String = string,
        2 db_size: u64 = uint64,
        3 db_size_in_use: u64 = uint64,
        4 leader: u64 = uint64,
        5 raft_index: u64 = uint64,
        6 raft_term: u64 = uint64,
        7 raft_applied_index: u64 = uint64,
        8 errors: Vec<String> = string repeated,
        9 is_learner: bool = bool,
        10 member_id: u64 = uint64,
        11 storage_version: String = string,
    }

    Disks { 2 disks: Vec<Disk> = message repeated }
    Disk {
        1 size: u64 = uint64,
        2 model: String = string,
        3 device_name: String = string,
        5 serial: String = string,
        8 wwid: String = string,
        11 system_disk: bool = bool,
        13 readonly: bool = bool,
    }
}

impl From<time::OffsetDateTime> for Timestamp {
    fn from(time: time::OffsetDateTime) -> Self {
        Self { seconds: time.unix_timestamp(), nanos: 0 }
    }
}

/// Leaves messages encoded, so that they can be routed before their type is known.
pub(super) struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, destination: &mut EncodeBuf<'_>) -> Result<(), Status> {
        destination.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}
