//! The keys of the `libvirt` block, each checked by itself.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use talos_cloud_core::spec::Cidr;
use talos_cloud_core::{Error, Result};
use url::{Host, Url};

const MAX_GB: u64 = 65_536;

/// Settings for libvirt.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Libvirt")]
pub struct Block {
    /// The daemon, such as qemu+ssh://user@host/system. Default: qemu:///system.
    pub uri: Option<Uri>,
    /// Default: kvm.
    pub accelerator: Option<Accelerator>,
    /// A local `nocloud` disk image, qcow2 or raw. Default: the Image Factory's.
    pub image: Option<PathBuf>,
    /// An existing storage pool of files. Default: one named talos-cloud, which is made if need be.
    pub pool: Option<PoolName>,
    /// An IPv4 range, and optionally an IPv6 /64. Default: they follow from the cluster's name. With `bridge`, they
    /// are those of its LAN.
    pub subnets: Option<Vec<Cidr>>,
    /// An existing bridge to join, in place of a NAT network.
    pub bridge: Option<BridgeKeys>,
    /// Says that a remote host's NAT network can be reached from here, as through `ssh -D` or sshuttle.
    pub tunnel: bool,
    /// The address of the Kubernetes API, which one control plane holds at a time. Default: the first free one.
    pub vip: Option<Ipv4Addr>,
    /// The size of each system disk in GiB. Default: 20.
    pub disk_gb: Option<Gigabytes<10>>,
    /// Further disks, which `down` keeps unless it is given `--volumes`.
    pub data_disks: Vec<DataDiskKeys>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LibvirtBridge")]
pub struct BridgeKeys {
    /// The bridge on libvirt's host, such as br0.
    pub name: BridgeName,
    /// The addresses that the cluster may take, as FIRST-LAST. Keep them out of the LAN's DHCP range.
    pub range: AddressRange,
    /// Default: the first address of the subnet.
    pub gateway: Option<Ipv4Addr>,
    /// Default: the gateway.
    #[serde(default)]
    pub nameservers: Vec<IpAddr>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "LibvirtDataDisk")]
pub struct DataDiskKeys {
    /// The disk is mounted at /var/mnt/NAME.
    pub name: DiskName,
    /// In GiB.
    pub size_gb: Gigabytes<1>,
    /// The pools whose nodes get one; `cp` is the control planes'. Default: all.
    pub pools: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Accelerator {
    Kvm,
    Tcg,
}

impl Accelerator {
    pub fn domain_type(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "qemu",
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Uri {
    pub text: String,
    /// The host's name, unless it is this machine.
    pub remote_host: Option<String>,
}

impl Default for Uri {
    fn default() -> Self {
        Self { text: "qemu:///system".to_owned(), remote_host: None }
    }
}

impl TryFrom<String> for Uri {
    type Error = Error;

    // The text is not repeated in errors, as it may hold a password.
    fn try_from(text: String) -> Result<Self> {
        let text = text.trim();
        let is_qemu = |url: &Url| url.scheme().split('+').next() == Some("qemu") && !text.contains(char::is_control);
        let url = Url::parse(text).ok().filter(is_qemu);
        match url.as_ref().map(|url| (url.path(), url.password())) {
            Some(("/system", None)) => {}
            Some((_, Some(_))) => return Err(Error::input("a password cannot stand in the URI: use an SSH key")),
            Some(("/session", _)) => return Err(Error::input("a session daemon cannot make networks: use /system")),
            _ => return Err(Error::input("expected a URI such as qemu:///system or qemu+ssh://user@host/system")),
        }
        let is_remote = |name: &&str| match Host::parse(name) {
            Ok(Host::Domain(name)) => name != "localhost",
            Ok(Host::Ipv4(address)) => !address.is_loopback(),
            Ok(Host::Ipv6(address)) => !address.is_loopback(),
            Err(_) => false,
        };
        let remote_host = url.as_ref().and_then(Url::host_str).filter(is_remote).map(str::to_owned);
        Ok(Self { text: text.to_owned(), remote_host })
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "u64")]
#[schemars(inline)]
pub struct Gigabytes<const LEAST: u64>(u64);

impl<const LEAST: u64> Gigabytes<LEAST> {
    pub fn bytes(self) -> u64 {
        self.0 << 30
    }
}

impl<const LEAST: u64> TryFrom<u64> for Gigabytes<LEAST> {
    type Error = Error;

    fn try_from(size: u64) -> Result<Self> {
        let error = || Error::input(format!("expected a size from {LEAST} to {MAX_GB} GiB"));
        (LEAST..=MAX_GB).contains(&size).then_some(Self(size)).ok_or_else(error)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct AddressRange(pub RangeInclusive<Ipv4Addr>);

impl TryFrom<String> for AddressRange {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let read = |(first, last): (&str, &str)| Some(first.trim().parse().ok()?..=last.trim().parse().ok()?);
        let range = text.split_once('-').and_then(read).filter(|range| !range.is_empty());
        range
            .map(Self)
            .ok_or_else(|| Error::input(format!("`{text}` is not a range such as 192.168.1.200-192.168.1.220")))
    }
}

macro_rules! word {
    ($name:ident, $longest:literal, $is_allowed:expr, $rule:literal) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                let word = text.trim();
                if (1..=$longest).contains(&word.len()) && word.chars().all($is_allowed) {
                    Ok(Self(word.to_owned()))
                } else {
                    Err(Error::input(format!("`{}` is not {}", text.escape_debug(), $rule)))
                }
            }
        }
    };
}

word!(PoolName, 240, |letter| !letter.is_control() && letter != '/', "the name of a storage pool");
word!(
    BridgeName,
    15,
    |letter| letter.is_ascii_graphic() && !"/:".contains(letter),
    "the name of a bridge, such as br0"
);
// A virtio disk's serial number has 20 bytes.
word!(
    DiskName,
    20,
    |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'),
    "a disk's name: up to 20 lower-case letters, digits and hyphens"
);

/// A machine type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cpus: u64,
    pub memory_mib: u64,
}

impl Size {
    pub fn parse(text: &str) -> Result<Self> {
        let read = |text: &str| {
            let (cpus, memory) = text.split_once("cpu-")?;
            let (memory, unit) = match memory.strip_suffix("gb") {
                Some(number) => (number, 1024),
                None => (memory.strip_suffix("mb")?, 1),
            };
            Some(Self { cpus: cpus.parse().ok()?, memory_mib: u64::from(memory.parse::<u32>().ok()?) * unit })
        };
        match read(&text.trim().to_ascii_lowercase()) {
            Some(size @ Self { cpus: 1..=255, memory_mib: 128..=4_194_304 }) => Ok(size),
            Some(_) => Err(Error::input(format!("`{text}` is not within 1 to 255 CPUs and 128mb to 4096gb"))),
            None => Err(Error::input(format!("`{text}` is not a libvirt machine type"))
                .with_hint("write CPUs and memory, as in 2cpu-4gb or 1cpu-1536mb")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.memory_mib / 1024, self.memory_mib % 1024) {
            (gib, 0) => write!(f, "{}cpu-{gib}gb", self.cpus),
            _ => write!(f, "{}cpu-{}mb", self.cpus, self.memory_mib),
        }
    }
}
