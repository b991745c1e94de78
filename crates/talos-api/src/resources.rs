//! The fields that we use of COSI's messages, and of the resources that Talos serves through them.

use bytes::Bytes;
use prost::Message;

#[derive(Message)]
pub struct GetRequest {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub r#type: String,
    #[prost(string, tag = "3")]
    pub id: String,
}

#[derive(Message)]
pub struct ListRequest {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub r#type: String,
}

/// The reply to `Get`, and each one in the stream of `List`.
#[derive(Message)]
#[prost(skip_debug)]
pub struct ResourceReply {
    #[prost(message, optional, tag = "1")]
    pub resource: Option<Resource>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Resource {
    #[prost(message, optional, tag = "2")]
    pub spec: Option<ResourceSpec>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct ResourceSpec {
    #[prost(bytes, tag = "1")]
    pub proto_spec: Vec<u8>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct MachineConfigSpec {
    #[prost(string, tag = "1")]
    pub yaml_marshalled: String,
}

#[derive(Message)]
pub struct MachineStatusSpec {
    #[prost(int32, tag = "1")]
    pub stage: i32,
    #[prost(message, optional, tag = "2")]
    pub status: Option<Readiness>,
}

#[derive(Message)]
pub struct Readiness {
    #[prost(message, repeated, tag = "2")]
    pub unmet_conditions: Vec<UnmetCondition>,
}

#[derive(Message)]
pub struct UnmetCondition {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub reason: String,
}

pub const PHASE_INSTALLED: i32 = 2;

#[derive(Message)]
pub struct UnattendedInstallSpec {
    #[prost(int32, tag = "2")]
    pub phase: i32,
    #[prost(string, tag = "3")]
    pub error: String,
}

#[derive(Message)]
pub struct VersionSpec {
    #[prost(string, tag = "1")]
    pub version: String,
}

#[derive(Message)]
pub struct ExtensionStatusSpec {
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<ExtensionMetadata>,
}

#[derive(Message)]
pub struct ExtensionMetadata {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Message)]
pub struct DiskSpec {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    #[prost(bool, tag = "4")]
    pub readonly: bool,
    #[prost(string, tag = "5")]
    pub model: String,
    #[prost(string, tag = "6")]
    pub serial: String,
    #[prost(string, tag = "8")]
    pub wwid: String,
    #[prost(string, tag = "11")]
    pub transport: String,
    #[prost(bool, tag = "13")]
    pub cdrom: bool,
    #[prost(string, tag = "14")]
    pub dev_path: String,
    #[prost(string, repeated, tag = "18")]
    pub symlinks: Vec<String>,
}

#[derive(Message)]
pub struct DiscoveredVolumeSpec {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    /// Of its filesystem or partition table.
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(string, tag = "12")]
    pub partition_label: String,
    #[prost(string, tag = "17")]
    pub dev_path: String,
    #[prost(string, tag = "18")]
    pub parent_dev_path: String,
}

#[derive(Message)]
pub struct SystemDiskSpec {
    #[prost(string, tag = "2")]
    pub dev_path: String,
}

#[derive(Message)]
pub struct AddressStatusSpec {
    #[prost(message, optional, tag = "1")]
    pub address: Option<IpPrefix>,
    #[prost(string, tag = "7")]
    pub link_name: String,
}

#[derive(Message)]
pub struct IpPrefix {
    /// 4 or 16 bytes.
    #[prost(bytes, tag = "1")]
    pub ip: Vec<u8>,
    #[prost(int32, tag = "2")]
    pub prefix_length: i32,
}

#[derive(Message)]
pub struct VolumeStatusSpec {
    /// Its block device. A volume that is a folder of another has none.
    #[prost(string, tag = "2")]
    pub location: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct ManifestSpec {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<SingleManifest>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct SingleManifest {
    /// An encoded `google.protobuf.Struct`.
    #[prost(bytes = "bytes", tag = "1")]
    pub object: Bytes,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct StaticPodSpec {
    /// An encoded `google.protobuf.Struct`.
    #[prost(bytes = "bytes", tag = "1")]
    pub pod: Bytes,
}
