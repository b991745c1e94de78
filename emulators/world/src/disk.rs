//! A machine's block devices.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    /// Such as `/dev/vda`.
    pub path: String,
    /// In bytes.
    pub size: u64,
    pub model: String,
    pub serial: String,
    pub wwid: String,
    /// Such as `virtio`, `sata`, `nvme` or `usb`.
    pub transport: String,
    /// Other paths to it, under `/dev/disk`.
    pub symlinks: Vec<String>,
    /// What the whole disk holds, such as `gpt` or `ext4`. Empty if it is blank.
    pub format: String,
    /// Labels and sizes in bytes.
    pub partitions: Vec<(String, u64)>,
    pub rotational: bool,
    pub cdrom: bool,
    pub readonly: bool,
    /// Talos is installed here. A machine that runs Talos with no such disk has booted an ISO.
    pub system: bool,
}

impl Disk {
    /// An empty disk, on the bus that its name suggests.
    pub fn new(path: &str, size: u64) -> Self {
        let buses = [("/dev/nvme", "nvme"), ("/dev/vd", "virtio"), ("/dev/mmcblk", "mmc")];
        let transport = buses.into_iter().find(|(prefix, _)| path.starts_with(prefix)).map_or("sata", |(_, bus)| bus);
        Self { path: path.to_owned(), size, transport: transport.to_owned(), ..Self::default() }
    }

    /// A disk that holds a Talos image.
    pub fn system(path: &str, size: u64) -> Self {
        Self { system: true, ..Self::new(path, size) }
    }

    pub fn cdrom(path: &str, size: u64) -> Self {
        Self { model: "QEMU DVD-ROM".to_owned(), cdrom: true, ..Self::new(path, size) }
    }
}
