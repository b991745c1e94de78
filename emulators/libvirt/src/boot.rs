//! What becomes of a guest once QEMU runs: a Talos node, or a few lines on its serial console.

use std::net::IpAddr;

use talos_cloud_emulator_world::{Arch, Disk, Lan, Link, LinkKind, Machine, MachineId, Running};

use crate::cidata::{Cidata, Ethernet};
use crate::domains::is_uefi;
use crate::file::File;
use crate::host::Host;
use crate::networks::forward_mode;
use crate::xml::Element;

const PLATFORM: &str = "nocloud";
/// QEMU's models that lack x86-64-v2.
const OLD_CPUS: &str =
    "qemu64 kvm64 qemu32 kvm32 core2duo coreduo Conroe Penryn phenom Opteron_G1 Opteron_G2 Opteron_G3";
/// These open a FAT `cidata` for writing, which fails on a read-only disk.
const NEED_WRITABLE_CIDATA: [&str; 3] = ["v1.12.0", "v1.12.1", "v1.12.2"];

const NO_SYSTEM: &str = "BdsDxe: failed to load Boot0001 \"UEFI Misc Device\": Not Found\r\n\
    BdsDxe: No bootable option or device was found.\r\n";
const UNSIGNED: &str = "BdsDxe: failed to load Boot0001 \"UEFI Misc Device\": Access Denied\r\n";
const OLD_CPU: &str = "[talos] [initramfs] x86_64 microarchitecture level 2 or higher is required, halting\r\n";
const BIOS: &str = "The sandbox boots only UEFI guests.\r\n";
const STALLED: &str = "EFI stub: Loaded initrd from LINUX_EFI_INITRD_MEDIA_GUID device path\r\n";

pub struct Drive {
    pub path: String,
    /// How QEMU is told to read the file.
    pub format: String,
    pub is_read_only: bool,
    pub xml: Element,
}

pub struct Port {
    pub mac: String,
    pub lan: Lan,
    /// `None` on a bridge of the host's own, where the sandbox runs neither DHCP nor router advertisements.
    pub network: Option<String>,
}

/// Puts the guest into the world, and returns it with what it prints.
pub fn run(host: &mut Host, xml: &Element, drives: &[Drive], ports: &[Port]) -> (MachineId, String) {
    let silent = Machine {
        id: MachineId(host.world.next_id()),
        name: xml.at("name").text.clone(),
        platform: PLATFORM.to_owned(),
        arch: Arch::Amd64,
        running: Running::Other,
        boots: host.world.next_id(),
        user_data: None,
        links: Vec::new(),
        disks: Vec::new(),
        firewall: None,
    };
    let (machine, console) = match boot_talos(host, xml, drives, ports, silent.clone()) {
        Ok(machine) => (machine, "[talos] [initramfs] booting Talos\r\n"),
        Err(console) => (silent, console),
    };
    let id = machine.id;
    host.machines.entry(id).or_default();
    host.world.upsert_machine(machine);
    (id, console.to_owned())
}

fn boot_talos(
    host: &mut Host,
    xml: &Element,
    drives: &[Drive],
    ports: &[Port],
    blank: Machine,
) -> Result<Machine, &'static str> {
    if !is_uefi(xml) {
        return Err(BIOS);
    }
    let bootable = drives.iter().find_map(|drive| Some((drive, system_on(host, drive)?)));
    let (system, (id, imaged)) = bootable.ok_or(NO_SYSTEM)?;
    let model = xml.at("cpu/model").text.as_str();
    let is_old = matches!(xml.at("cpu").get("mode"), None | Some("custom"))
        && (model.is_empty() || OLD_CPUS.split(' ').any(|old| old == model));
    let obstacles =
        [(has_secure_boot(xml), UNSIGNED), (host.stalled.contains(&blank.name), STALLED), (is_old, OLD_CPU)];
    if let Some((_, console)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        return Err(console);
    }

    let running = host.machines.get(&id).cloned().flatten().unwrap_or(imaged);
    let needs_writable =
        matches!(&running, Running::Talos { version, .. } if NEED_WRITABLE_CIDATA.contains(&&**version));
    let raw = drives.iter().filter(|drive| drive.format == "raw" && !(drive.is_read_only && needs_writable));
    let cidata = raw.filter_map(|drive| host.files.get(&drive.path)).find_map(|file| Cidata::read(file.start()));
    let cidata = cidata.unwrap_or_default();

    let mut hostname = cidata.hostname.clone();
    let links = ports.iter().enumerate().map(|(index, port)| {
        let name = format!("eth{index}");
        let settings = cidata.ethernet(&name, &port.mac);
        link(host, name, port, settings, &mut hostname)
    });
    let links = links.collect();
    let disks =
        drives.iter().filter_map(|drive| Some(disk(drive, host.files.get(&drive.path)?, drive.path == system.path)));
    let name = hostname.unwrap_or_else(|| format!("talos-{}", id.0));
    Ok(Machine { id, name, running, user_data: cidata.user_data, links, disks: disks.collect(), ..blank })
}

/// The Talos that the guest finds on this drive, and the machine that this makes it.
fn system_on(host: &Host, drive: &Drive) -> Option<(MachineId, Running)> {
    let top = host.files.get(&drive.path).filter(|file| file.format() == drive.format && !drive.is_read_only)?;
    let image = match &top.backing {
        None => top,
        Some(backing) => host.files.get(&backing.path).filter(|base| base.format() == backing.format)?,
    };
    let running = match image.factory_image() {
        Some(it) => (it.platform == PLATFORM && it.arch == Arch::Amd64 && it.format == image.format())
            .then_some(Running::Talos { version: it.version, schematic: it.schematic }),
        None => host.other_images.clone().filter(|_| top.backing.is_some() && !image.is_blank()),
    };
    // A smaller overlay cuts the partitions short.
    let is_whole = !image.is_cut_short() && top.capacity() >= image.capacity();
    running.filter(|_| is_whole).map(|running| (MachineId(top.id), running))
}

/// Left to itself, libvirt picks the firmware that has Microsoft's keys.
pub fn has_secure_boot(xml: &Element) -> bool {
    let declines = |feature: &Element| {
        matches!(feature.get("name"), Some("secure-boot" | "enrolled-keys")) && feature.get("enabled") == Some("no")
    };
    match xml.at("os/loader").text.as_str() {
        "" => !xml.at("os/firmware").all("feature").any(declines),
        loader => loader.contains(".ms."),
    }
}

/// A link that `network-config` names gets DHCP only if it asks.
fn link(
    host: &mut Host,
    name: String,
    port: &Port,
    settings: Option<&Ethernet>,
    hostname: &mut Option<String>,
) -> Link {
    let mut network = port.network.as_ref().and_then(|name| host.networks.0.get_mut(name)?.live.as_mut());
    let lease = network.as_mut().filter(|_| settings.is_none_or(|it| it.dhcp4)).and_then(|it| it.lease(&port.mac));
    let slaac = network.as_ref().and_then(|network| network.slaac(&port.mac));
    let fixed = settings.into_iter().flat_map(|settings| &settings.addresses).map(|address| address.addr());
    let fixed = fixed.filter(|address| port.lan.gateways().any(|subnet| subnet.contains(address)));

    let leased = lease.as_ref().map(|lease| IpAddr::from(lease.address));
    let mut addresses: Vec<_> = leased.into_iter().chain(fixed).collect();
    addresses.extend(slaac.map(IpAddr::from).filter(|address| !addresses.contains(address)));
    let router = settings.and_then(Ethernet::gateway);
    let has_router = lease.is_some() || port.lan.gateways().any(|gateway| Some(gateway.addr()) == router);
    let is_isolated = network.is_some_and(|network| forward_mode(&network.xml).is_none());
    *hostname = hostname.take().or(lease.and_then(|lease| lease.hostname));
    Link { name, addresses, kind: LinkKind::Lan(port.lan), default_route: has_router && !is_isolated }
}

fn disk(drive: &Drive, file: &File, system: bool) -> Disk {
    let disk = match drive.xml.get("device") {
        Some("cdrom") => Disk::cdrom("/dev/sr0", file.capacity()),
        _ => Disk::new(&format!("/dev/{}", drive.xml.at("target").get("dev").unwrap_or_default()), file.capacity()),
    };
    // virtio has room for 20 characters.
    let serial: String = drive.xml.at("serial").text.chars().take(20).collect();
    let symlinks = (!serial.is_empty()).then(|| format!("/dev/disk/by-id/virtio-{serial}")).into_iter().collect();
    Disk { system, readonly: drive.is_read_only, serial, symlinks, ..disk }
}
