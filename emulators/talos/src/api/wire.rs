//! The protobuf messages of the Talos API, with the fields that a node here reads or fills.

use bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// Declares messages as `number name: Rust type = protobuf type`.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $type:ty = $($kind:ident)+),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub(super) struct $name { $(#[prost($($kind,)+ tag = $tag)] pub $field: $type),+ }
    )+};
}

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

    /// Of both Get and List, which has no id.
    ResourceRequest { 1 namespace: String = string, 2 kind: String = string }
    ResourceId { 3 id: String = string }
    ResourceReply { 1 resource: Option<Resource> = message optional }
    Resource { 1 metadata: Option<ResourceMetadata> = message optional, 2 spec: Option<Spec> = message optional }
    ResourceMetadata {
        1 namespace: String = string,
        2 kind: String = string,
        3 id: String = string,
        4 version: String = string,
        6 phase: String = string,
        7 created: Option<Timestamp> = message optional,
        8 updated: Option<Timestamp> = message optional,
    }
    Spec { 1 proto_spec: Vec<u8> = bytes, 2 yaml_spec: String = string }
    DefinitionSpec {
        1 resource_type: String = string,
        2 display_type: String = string,
        3 default_namespace: String = string,
        5 all_aliases: Vec<String> = string repeated,
        6 print_columns: Vec<PrintColumn> = message repeated,
        7 sensitive: bool = bool,
    }
    PrintColumn { 1 name: String = string, 2 json_path: String = string }
    MachineConfigSpec { 1 yaml_marshalled: Vec<u8> = bytes }
    MachineStatusSpec { 1 stage: i32 = int32, 2 status: Option<Readiness> = message optional }
    Readiness { 1 ready: bool = bool, 2 unmet_conditions: Vec<UnmetCondition> = message repeated }
    UnmetCondition { 1 name: String = string, 2 reason: String = string }
    VersionSpec { 1 version: String = string }
    AddressSpec {
        1 address: Option<IpPrefix> = message optional,
        6 link_index: u32 = uint32,
        7 link_name: String = string,
        8 family: i32 = int32,
        9 scope: i32 = int32,
    }
    IpPrefix { 1 ip: Vec<u8> = bytes, 2 prefix_length: i32 = int32 }
    DiskSpec {
        1 size: u64 = uint64,
        4 readonly: bool = bool,
        5 model: String = string,
        6 serial: String = string,
        8 wwid: String = string,
        11 transport: String = string,
        12 rotational: bool = bool,
        13 cdrom: bool = bool,
        14 dev_path: String = string,
        15 pretty_size: String = string,
        18 symlinks: Vec<String> = string repeated,
    }
    SystemDiskSpec { 1 disk_id: String = string, 2 dev_path: String = string }
    DiscoveredVolumeSpec {
        1 size: u64 = uint64,
        4 name: String = string,
        12 partition_label: String = string,
        13 partition_index: u64 = uint64,
        14 kind: String = string,
        16 parent: String = string,
        17 dev_path: String = string,
        18 parent_dev_path: String = string,
    }
    VolumeStatusSpec {
        1 phase: i32 = int32,
        2 location: String = string,
        3 error_message: String = string,
        9 size: u64 = uint64,
        16 kind: i32 = int32,
    }
    ExtensionSpec { 2 metadata: Option<ExtensionMetadata> = message optional }
    ExtensionMetadata { 1 name: String = string, 2 version: String = string }
    ControllerSpec { 1 enabled: bool = bool, 2 image: String = string }
    ManifestSpec { 1 items: Vec<SingleManifest> = message repeated }
    SingleManifest { 1 object: Option<Struct> = message optional }

    /// Google's types for JSON. On the wire a map is a list of fields.
    Struct { 1 fields: Vec<Field> = message repeated }
    Field { 1 key: String = string, 2 value: Option<Dynamic> = message optional }
    List { 1 values: Vec<Dynamic> = message repeated }
    Dynamic {
        1 null: Option<i32> = int32 optional,
        2 number: Option<f64> = double optional,
        3 text: Option<String> = string optional,
        4 flag: Option<bool> = bool optional,
        5 fields: Option<Struct> = message optional,
        6 list: Option<List> = message optional,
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
