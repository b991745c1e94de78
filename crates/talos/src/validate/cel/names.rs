//! The variables, fields and functions that Talos gives to CEL expressions.

/// The names that an expression may use, and the type that it must have.
#[derive(Clone, Copy)]
pub struct Scope {
    pub(super) variable: fn(&str) -> Option<Ty>,
    /// Those that Talos adds to CEL's own.
    pub(super) functions: Names,
    pub(super) result: Ty,
}

/// Names by their type, with spaces between them.
type Names = &'static [(Ty, &'static str)];

pub const DISK: Scope = Scope {
    variable: |name| find(name, &[(Ty::Disk, "disk"), (Ty::Bool, "system_disk")]),
    functions: &[(Ty::Bool, "glob")],
    result: Ty::Bool,
};
pub const VOLUME: Scope = Scope {
    variable: |name| find(name, &[(Ty::Disk, "disk"), (Ty::Volume, "volume")]),
    functions: &[],
    result: Ty::Bool,
};
pub const LINK: Scope = Scope {
    variable: |name| find(name, &[(Ty::Link, "link")]),
    functions: &[(Ty::Bool, "glob"), (Ty::Text, "mac")],
    result: Ty::Bool,
};
pub const OOM_TRIGGER: Scope = Scope {
    variable: |name| match name.trim_start_matches("d_") {
        metric if metric.starts_with("memory_") => Some(Ty::Double),
        metric if metric.starts_with("qos_memory_") => Some(Ty::Any),
        _ => find(name, &[(Ty::Any, "time_since_trigger"), (Ty::Int, CLASSES)]),
    },
    functions: &[(Ty::Double, "multiply_qos_vectors")],
    result: Ty::Bool,
};
pub const OOM_RANKING: Scope = Scope {
    variable: |name| find(name, &[(Ty::Any, "memory_max memory_current memory_peak path class"), (Ty::Int, CLASSES)]),
    functions: &[],
    result: Ty::Double,
};

const CLASSES: &str = "Besteffort Burstable Guaranteed Podruntime System";
pub(super) const CONSTANTS: Names = &[
    (Ty::Uint, "KiB MiB GiB TiB PiB EiB kB MB GB TB PB EB"),
    (Ty::Bool, "true false"),
    (Ty::Any, "null optional int uint double bool string bytes list map type"),
];
pub(super) const FUNCTIONS: Names = &[
    (Ty::Bool, "has matches bool startsWith endsWith contains exists exists_one all"),
    (Ty::Text, "string"),
    (Ty::Int, "size int"),
    (Ty::Uint, "uint"),
    (Ty::Double, "double"),
    (Ty::Bytes, "bytes"),
    (Ty::Any, "dyn type duration timestamp"),
];

pub(super) fn find(name: &str, table: Names) -> Option<Ty> {
    table.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(ty, _)| *ty)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ty {
    Any,
    Bool,
    Int,
    Uint,
    Double,
    Text,
    Bytes,
    List,
    Disk,
    Volume,
    Link,
}

impl Ty {
    pub(super) fn fits(self, other: Self) -> bool {
        self == other || self == Self::Any || other == Self::Any
    }

    pub(super) fn member(self, name: &str) -> Option<Self> {
        let members: Names = match self {
            Self::Any => return Some(Self::Any),
            Self::Disk => &[
                (Self::Uint, "size io_size sector_size"),
                (Self::Bool, "readonly rotational cdrom"),
                (Self::List, "secondary_disks symlinks"),
                (Self::Text, "model serial modalias wwid bus_path sub_system transport dev_path pretty_size uuid"),
                (Self::Text, "firmware_version"),
            ],
            Self::Volume => &[
                (Self::Uint, "size sector_size io_size block_size filesystem_block_size probed_size offset"),
                (Self::Uint, "partition_index"),
                (Self::Text, "name uuid label partition_uuid partition_type partition_label type device_path parent"),
                (Self::Text, "dev_path parent_dev_path pretty_size"),
            ],
            Self::Link => &[
                (Self::Uint, "index link_index flags mtu master_index"),
                (Self::Int, "type operational_state speed_megabits port duplex"),
                (Self::Bool, "link_state"),
                (Self::List, "alt_names"),
                (Self::Text, "queue_disc kind slave_kind bus_path pciid driver driver_version firmware_version"),
                (Self::Text, "product_id vendor_id product vendor alias"),
                (Self::Bytes, "hardware_addr broadcast_addr permanent_addr"),
                (Self::Any, "vlan bridge_master bond_master wireguard vrf_master veth"),
            ],
            _ => &[],
        };
        find(name, members)
    }
}
