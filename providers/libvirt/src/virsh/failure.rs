//! virsh exits with 1 whatever went wrong, so its words say what to do next.

use std::process::Output;

use talos_cloud_core::{Error, ErrorClass};

use crate::settings::Uri;

pub enum Failure {
    /// The subject does not exist, or has stopped.
    Absent(Error),
    Other(Error),
}

impl From<Failure> for Error {
    fn from((Failure::Absent(error) | Failure::Other(error)): Failure) -> Self {
        error
    }
}

/// No phrase can be part of the name of a cluster or a node, which virsh repeats in its errors.
type Words = &'static [&'static str];

const NO_CONNECTION: &str = "failed to connect to the hypervisor";
const CUT_OFF: Words = &[
    "End of file while reading data",
    "Cannot recv data",
    "Cannot write data",
    "client socket is closed",
    "keepalive timeout",
    "keepalive messages",
];
const ABSENT: Words = &[
    "failed to get domain '",
    "failed to get network '",
    "failed to get pool '",
    "failed to get vol '",
    "not found: no ",
    "is not running",
    "is not active",
];
const BUSY: Words = &[
    "exists already",
    "already exists",
    "already active",
    "already running",
    "existing dhcp host entry",
    "is still being allocated",
    "is still in use",
    "is starting up",
    "asynchronous jobs running",
    "cannot acquire state change lock",
];

const CONNECTION_HINTS: &[(Words, &str)] = &[
    (
        &["Permission denied (", "Host key verification", "Could not resolve", "ssh: ", "Unable to resolve"],
        "`ssh` must log in to that host without a question: check the name in `libvirt.uri`, the host's key and yours",
    ),
    (
        &["Permission denied", "authentication", "access denied", "system bus"],
        "on libvirt's host, run `sudo usermod -aG libvirt $USER` and log in again",
    ),
    (
        &[""],
        "on libvirt's host, install the daemon (Debian and Ubuntu: `apt install libvirt-daemon-system qemu-system-x86 \
         ovmf dnsmasq-base`; Fedora: `dnf install @virtualization`) and start it: `sudo systemctl enable --now \
         libvirtd`. For another host, set `libvirt.uri`",
    ),
];
pub const NO_FIRMWARE: &str =
    "on libvirt's host, install OVMF (Debian and Ubuntu: `apt install ovmf`; Fedora: `dnf install edk2-ovmf`)";
const HINTS: &[(Words, &str)] = &[
    (
        &["/virtstoraged-sock", "/virtnetworkd-sock"],
        "on libvirt's host, run `sudo systemctl enable --now virtstoraged.socket virtnetworkd.socket`",
    ),
    (
        &["is not supported by the connection driver"],
        "on libvirt's host, install libvirt-daemon-driver-storage and libvirt-daemon-driver-network, and restart libvirtd",
    ),
    (
        &["'kvm' is not supported", "KVM is not supported", "failed to initialize kvm", "Could not access KVM"],
        "switch virtualisation on in the host's firmware so that it has /dev/kvm, or set `libvirt.accelerator: tcg`, \
         which is many times slower",
    ),
    (
        &["unable to find any emulator"],
        "on libvirt's host, install QEMU for x86 (Debian and Ubuntu: `apt install qemu-system-x86`; Fedora: `dnf \
         install qemu-kvm`)",
    ),
    (&["Unable to find any firmware", "Unable to find 'efi' firmware"], NO_FIRMWARE),
    (&["Cannot get interface MTU"], "make that bridge on libvirt's host, or correct `libvirt.bridge.name`"),
    (&["already in use by interface"], "choose other ranges in `libvirt.subnets`"),
    (
        &["accept_ra"],
        "on libvirt's host, run `sysctl net.ipv6.conf.INTERFACE.accept_ra=2`, or list only an IPv4 range in \
         `libvirt.subnets`",
    ),
    (
        &["disable_ipv6", "bin/ip6tables", "ip6tables -"],
        "if the host has no IPv6, list only an IPv4 range in `libvirt.subnets`",
    ),
    (
        &["find 'dnsmasq'", "dnsmasq binary"],
        "on libvirt's host, install dnsmasq (Debian and Ubuntu: `apt install dnsmasq-base`)",
    ),
    (&["No space left"], "free some space on libvirt's host, or name another storage pool in `libvirt.pool`"),
    (&["Cannot allocate memory"], "free some memory on libvirt's host, or choose a smaller `type`"),
];

pub fn explain(arguments: &[&str], uri: &Uri, output: &Output) -> Failure {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().map(|line| line.trim_start_matches("error: ").trim()).filter(|line| !line.is_empty());
    let mut words = lines.collect::<Vec<_>>().join(": ");
    if words.is_empty() {
        words = format!("it ended with {}", output.status);
    }
    let says = |phrases: Words| phrases.iter().any(|phrase| words.contains(phrase));
    let hint = |hints: &[(Words, &'static str)]| hints.iter().find(|(phrases, _)| says(phrases)).map(|(_, hint)| *hint);

    if let Some((_, cause)) = words.split_once(NO_CONNECTION) {
        // A daemon that restarts, or an sshd that is busy, hangs up on a caller that it would otherwise admit.
        let may_pass = says(&["Cannot recv data: Connection reset", "kex_exchange_identification"]);
        let class = if may_pass { ErrorClass::Transient } else { ErrorClass::Permanent };
        let error = Error::new(class, format!("cannot connect to libvirt at {}{cause}", uri.text));
        return Failure::Other(error.with_hint(hint(CONNECTION_HINTS).unwrap_or_default()));
    }
    let error = |class| Error::new(class, format!("virsh {}: {words}", arguments.first().unwrap_or(&"")));
    match hint(HINTS) {
        _ if says(CUT_OFF) || output.status.code().is_none() => Failure::Other(error(ErrorClass::Ambiguous)),
        Some(hint) => Failure::Other(error(ErrorClass::Permanent).with_hint(hint)),
        None if says(BUSY) => Failure::Other(error(ErrorClass::Conflict)),
        None if says(ABSENT) => Failure::Absent(error(ErrorClass::Transient)),
        None => Failure::Other(error(ErrorClass::Permanent)),
    }
}

pub fn silence(arguments: &[&str], uri: &Uri) -> Failure {
    let message = format!("libvirt at {} does not answer `virsh {}`", uri.text, arguments.join(" "));
    Failure::Other(Error::new(ErrorClass::TimedOut, message).with_hint("see whether that command waits for a password"))
}
