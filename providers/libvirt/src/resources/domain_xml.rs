//! A domain's XML: what we define, and the little that we read back. libvirt adds much to it.

use serde::Deserialize;
use talos_cloud_core::Owner;

use super::domain::DomainSpec;
use crate::marks::Metadata;
use crate::serial_log::log_path;
use crate::settings::{Accelerator, Size};
use crate::xml::{Element, Text, element};

/// With a `uuid`, it replaces that domain's definition.
pub fn definition(name: &str, uuid: Option<&str>, owner: &Owner, spec: &DomainSpec) -> Element {
    // Left alone, libvirt picks firmware that boots only what Microsoft has signed.
    let firmware = element("firmware").child(element("feature").set("enabled", "no").set("name", "secure-boot"));
    let machine = element("type").set("arch", "x86_64").set("machine", "q35").text("hvm");
    // Talos halts on QEMU's default CPU, which is older than x86-64-v2.
    let cpu = match spec.hardware.accelerator {
        Accelerator::Kvm => "host-passthrough",
        Accelerator::Tcg => "maximum",
    };
    element("domain")
        .set("type", spec.hardware.accelerator.domain_type())
        .child(element("name").text(name))
        .children(uuid.map(|uuid| element("uuid").text(uuid)))
        .child(Metadata::element(owner, Some(&spec.record)))
        .child(element("memory").set("unit", "KiB").text(spec.hardware.size.memory_mib * 1024))
        .child(element("vcpu").text(spec.hardware.size.cpus))
        .child(element("os").set("firmware", "efi").child(machine).child(firmware))
        .child(element("features").child(element("acpi")).child(element("apic")))
        .child(element("cpu").set("mode", cpu))
        .child(devices(name, spec))
}

fn devices(name: &str, spec: &DomainSpec) -> Element {
    let data_disks = (spec.data_disks.iter().zip('c'..='z'))
        .map(|((name, path), letter)| disk(letter, "qcow2", path).child(element("serial").text(name)));
    let interface = element("interface")
        .set("type", spec.hardware.link.kind)
        .child(element("source").set(spec.hardware.link.kind, &spec.hardware.link.name))
        .child(element("mac").set("address", spec.record.addresses().mac()))
        .child(element("model").set("type", "virtio"));
    let log = element("log").set("file", log_path(name)).set("append", "off");
    // The extension qemu-guest-agent waits for this, and the node's boot waits for the extension.
    let agent = element("target").set("type", "virtio").set("name", "org.qemu.guest_agent.0");
    let entropy = element("backend").set("model", "random").text("/dev/urandom");
    element("devices")
        .child(disk('a', "qcow2", &spec.system_disk).child(element("boot").set("order", 1)))
        // It is writable because Talos 1.12.0 to 1.12.2 cannot mount FAT from a read-only disk.
        .child(disk('b', "raw", &spec.cidata))
        .children(data_disks)
        .child(interface)
        .child(element("serial").set("type", "pty").child(log))
        .child(element("channel").set("type", "unix").child(agent))
        .child(element("rng").set("model", "virtio").child(entropy))
}

fn disk(letter: char, format: &str, path: &str) -> Element {
    element("disk")
        .set("type", "file")
        .set("device", "disk")
        .child(element("driver").set("name", "qemu").set("type", format).set("discard", "unmap"))
        .child(element("source").set("file", path))
        .child(element("target").set("dev", format!("vd{letter}")).set("bus", "virtio"))
}

#[derive(Clone, Deserialize)]
pub struct Description {
    #[serde(rename = "@type")]
    pub kind: String,
    pub name: String,
    pub uuid: String,
    #[serde(default)]
    pub metadata: Metadata,
    /// libvirt always prints KiB.
    memory: Text<u64>,
    vcpu: Text<u64>,
    #[serde(default)]
    devices: Devices,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Devices {
    disk: Vec<Device>,
    interface: Vec<Device>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Device {
    source: Source,
    serial: String,
}

#[derive(Clone, Default, Deserialize)]
struct Source {
    #[serde(rename = "@file")]
    file: Option<String>,
    #[serde(rename = "@network")]
    network: Option<String>,
    #[serde(rename = "@bridge")]
    bridge: Option<String>,
}

impl Description {
    pub fn size(&self) -> Size {
        Size { cpus: self.vcpu.value, memory_mib: self.memory.value / 1024 }
    }

    /// The serial number, which may be empty, and the path of each disk that is a file.
    pub fn disks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.devices.disk.iter().filter_map(|disk| Some((disk.serial.as_str(), disk.source.file.as_deref()?)))
    }

    /// The kind and the name of what each interface is plugged into.
    pub fn links(&self) -> impl Iterator<Item = (&'static str, &String)> {
        self.devices.interface.iter().filter_map(|Device { source, .. }| {
            source
                .network
                .as_ref()
                .map(|name| ("network", name))
                .or(source.bridge.as_ref().map(|name| ("bridge", name)))
        })
    }
}
