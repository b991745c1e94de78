//! The messages of COSI, and the specs of its resources.

use super::Timestamp;

messages! {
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
        11 annotations: Vec<Annotation> = message repeated,
    }
    Annotation { 1 key: String = string, 2 value: String = string }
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
    UnattendedInstallSpec { 2 phase: i32 = int32, 3 error: String = string }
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
        12 encryption: i32 = int32,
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
