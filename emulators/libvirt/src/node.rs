//! What libvirt says about its machine: an x86-64 server with KVM, on Debian 12.

use crate::call::{Call, Reply, Result};
use crate::domains::{EMULATOR, machine_type};
use crate::host::Host;
use crate::print;
use crate::xml::Element;

pub const VERSION: &str = "9.0.0";
pub const ARCH: &str = "x86_64";
pub const FIRMWARE: &str = "/usr/share/OVMF/OVMF_CODE_4M.fd";
/// Enough for a hundred nodes.
const MEMORY: &str = "1073741824 KiB";

pub fn version(_: &mut Host, call: &Call) -> Result<Reply> {
    let parts = [
        ("Compiled against library", format!("libvirt {VERSION}")),
        ("Using library", format!("libvirt {VERSION}")),
        ("Using API", format!("QEMU {VERSION}")),
        ("Running hypervisor", "QEMU 7.2.22".to_owned()),
    ];
    let daemon = call.has("daemon").then(|| ("Running against daemon", VERSION.to_owned()));
    Ok(print::lines(parts.into_iter().chain(daemon).map(|(part, version)| format!("{part}: {version}"))))
}

pub fn uri(_: &mut Host, call: &Call) -> Result<Reply> {
    Ok(print::lines([&call.uri]))
}

pub fn info(_: &mut Host, _: &Call) -> Result<Reply> {
    let facts = [
        ("CPU model:", ARCH),
        ("CPU(s):", "128"),
        ("CPU frequency:", "2600 MHz"),
        ("CPU socket(s):", "1"),
        ("Core(s) per socket:", "64"),
        ("Thread(s) per core:", "2"),
        ("NUMA cell(s):", "1"),
        ("Memory size:", MEMORY),
    ];
    Ok(print::lines(facts.map(|(name, value)| format!("{name:<20} {value}"))))
}

pub fn capabilities(_: &mut Host, _: &Call) -> Result<Reply> {
    let host = Element::new("host").holding([Element::new("cpu").holding([Element::leaf("arch", ARCH)])]);
    let arch = Element::new("arch").with("name", ARCH);
    let arch = arch.holding([Element::leaf("wordsize", 64), Element::leaf("emulator", EMULATOR)]);
    let arch = arch.holding(["qemu", "kvm"].map(|accelerator| Element::new("domain").with("type", accelerator)));
    let guest = Element::new("guest").holding([Element::leaf("os_type", "hvm"), arch]);
    Ok(Reply::Text(Element::new("capabilities").holding([host, guest]).to_string()))
}

pub fn domain_capabilities(_: &mut Host, call: &Call) -> Result<Reply> {
    if let Some(arch) = call.get("arch").filter(|arch| *arch != ARCH) {
        let cause = format!("unsupported configuration: unable to find any emulator to serve '{arch}' architecture");
        return Err(format!("failed to get emulator capabilities\nerror: {cause}"));
    }
    let accelerator = call.get("virttype").unwrap_or("kvm");
    let firmware = Element::new("enum").with("name", "firmware").holding([Element::leaf("value", "efi")]);
    let loader = Element::new("loader").with("supported", "yes").holding([Element::leaf("value", FIRMWARE)]);
    let modes = ["host-passthrough", "maximum", "host-model", "custom"].map(|mode| {
        let is_supported = mode != "host-passthrough" || accelerator == "kvm";
        Element::new("mode").with("name", mode).with("supported", print::yes_or_no(is_supported))
    });
    let capabilities = Element::new("domainCapabilities").holding([
        Element::leaf("path", EMULATOR),
        Element::leaf("domain", accelerator),
        Element::leaf("machine", machine_type(call.get("machine").unwrap_or("pc"))),
        Element::leaf("arch", ARCH),
        Element::new("os").with("supported", "yes").holding([firmware, loader]),
        Element::new("cpu").holding(modes),
    ]);
    Ok(Reply::Text(capabilities.to_string()))
}
