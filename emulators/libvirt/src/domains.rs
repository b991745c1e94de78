//! Domains, as definitions.

use std::collections::BTreeSet;

use talos_cloud_emulator_world::MachineId;

use crate::call::{Call, Reply, Result};
use crate::host::Host;
use crate::node::ARCH;
use crate::object::{Kind, Object, Table, random_mac};
use crate::print::{self, yes_or_no};
use crate::xml::Element;

pub const EMULATOR: &str = "/usr/bin/qemu-system-x86_64";
const ORDER: &str = "name uuid title description metadata memory currentMemory memoryBacking vcpu resource sysinfo os \
    features cpu clock on_poweroff on_reboot on_crash pm devices seclabel";

pub struct Domain {
    pub id: u64,
    pub xml: Element,
    pub machine: MachineId,
    pub is_paused: bool,
    /// The files that QEMU has locked for writing.
    pub locked: Vec<String>,
}

impl Kind for Domain {
    const NOUN: &'static str = "domain";

    fn table(host: &mut Host) -> &mut Table<Self> {
        &mut host.domains
    }

    fn not_found(_: &str) -> Option<String> {
        None
    }

    fn quote(name: &str) -> String {
        format!("'{name}'")
    }

    fn expand(_: &Host, xml: &mut Element) -> Result<()> {
        check(xml)?;
        let missing = "XML error: Memory size must be specified via <memory> or in the <numa> configuration";
        let memory = xml.at("memory").bytes("KiB").filter(|bytes| *bytes > 0).ok_or(missing)?;
        for name in ["memory", "currentMemory"] {
            *xml.entry(name) = Element::leaf(name, memory.div_ceil(1024)).with("unit", "KiB");
        }
        xml.add_default(Element::leaf("vcpu", 1));
        xml.entry("vcpu").set_default("placement", "static");

        let machine = machine_type(xml.at("os/type").get("machine").unwrap_or("pc")).to_owned();
        xml.entry("os").entry("type").set_default("arch", ARCH).set("machine", machine);
        if !xml.at("devices").children.iter().any(|device| device.has("boot")) {
            xml.entry("os").add_default(Element::new("boot").with("dev", "hd"));
        }
        let qemu64 = Element::leaf("model", "qemu64").with("fallback", "forbid");
        xml.add_default(Element::new("cpu").with("mode", "custom").with("match", "exact").holding([qemu64]));
        xml.entry("cpu").set_default("check", "none");
        xml.entry("clock").set_default("offset", "utc");
        for (event, action) in [("on_poweroff", "destroy"), ("on_reboot", "restart"), ("on_crash", "destroy")] {
            xml.add_default(Element::leaf(event, action));
        }
        expand_devices(xml.entry("devices"));
        xml.arrange(ORDER);
        Ok(())
    }
}

fn check(xml: &Element) -> Result<()> {
    let accelerator = xml.get("type").unwrap_or_default();
    let arch = xml.at("os/type").get("arch").unwrap_or(ARCH);
    if !["kvm", "qemu"].contains(&accelerator) || arch != ARCH {
        let wanted = format!("ostype=hvm arch={arch} domaintype={accelerator}");
        return Err(format!("invalid argument: could not find capabilities for {wanted} "));
    }
    if is_uefi(xml) && !xml.at("features").has("acpi") {
        return Err("unsupported configuration: UEFI requires ACPI on this architecture".to_owned());
    }
    let mut targets = BTreeSet::new();
    let mut disks = xml.at("devices").all("disk").filter_map(|disk| disk.at("target").get("dev"));
    match disks.find(|target| !targets.insert(*target)) {
        Some(target) => Err(format!("XML error: target '{target}' duplicated for disk sources")),
        None => Ok(()),
    }
}

fn expand_devices(devices: &mut Element) {
    devices.add_default(Element::leaf("emulator", EMULATOR));
    for disk in devices.all_mut("disk") {
        disk.set_default("device", "disk").entry("driver").set_default("name", "qemu").set_default("type", "raw");
        if disk.get("device") == Some("cdrom") {
            disk.entry("readonly");
        }
    }
    for interface in devices.all_mut("interface") {
        interface.entry("mac").set_default("address", random_mac());
    }
    if devices.has("serial") {
        let serial = devices.at("serial").clone();
        devices.add_default(Element { name: "console".to_owned(), ..serial });
    }
    devices.add_default(Element::new("controller").with("type", "pci").with("index", 0).with("model", "pcie-root"));
    devices.add_default(Element::new("audio").with("id", 1).with("type", "none"));
    devices.add_default(Element::new("memballoon").with("model", "virtio"));
}

pub fn machine_type(name: &str) -> &str {
    match name {
        "q35" => "pc-q35-7.2",
        "pc" => "pc-i440fx-7.2",
        exact => exact,
    }
}

pub fn is_uefi(xml: &Element) -> bool {
    xml.at("os").get("firmware") == Some("efi") || xml.at("os/loader").get("type") == Some("pflash")
}

impl Object<Domain> {
    /// `verb` is what fails if it does not run.
    pub fn running(&mut self, verb: &str) -> Result<&mut Domain> {
        let stopped = self.refusal(verb, "domain is not running");
        self.live.as_mut().ok_or(stopped)
    }

    fn id(&self) -> String {
        self.live.as_ref().map_or("-".to_owned(), |live| live.id.to_string())
    }

    fn state(&self) -> &'static str {
        self.live.as_ref().map_or("shut off", |live| if live.is_paused { "paused" } else { "running" })
    }

    fn current(&self) -> &Element {
        self.live.as_ref().map_or(&self.xml, |live| &live.xml)
    }
}

pub fn list(host: &mut Host, call: &Call) -> Result<Reply> {
    let mut domains: Vec<_> = host.domains.selected(call).collect();
    domains.sort_by_key(|domain| domain.live.as_ref().map_or(u64::MAX, |live| live.id));
    let rows = domains.iter().map(|domain| [domain.id(), domain.name.clone(), domain.state().to_owned()]);
    Ok(host.domains.brief_list(call).unwrap_or_else(|| print::table(call, ["Id", "Name", "State"], rows)))
}

pub fn info(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    let (id, memory) = (domain.id(), format!("{} KiB", domain.current().at("memory").text));
    let facts = [
        ("OS Type", "hvm"),
        ("State", domain.state()),
        ("CPU(s)", &domain.current().at("vcpu").text),
        ("Max memory", &memory),
        ("Used memory", &memory),
        ("Persistent", yes_or_no(domain.persistent)),
        ("Autostart", if domain.autostart { "enable" } else { "disable" }),
        ("Managed save", "no"),
    ];
    Ok(print::fields([("Id", id.as_str())].into_iter().chain(domain.identity()).chain(facts)))
}

pub fn state(host: &mut Host, call: &Call) -> Result<Reply> {
    Ok(print::lines([host.domains.named(call)?.state()]))
}

pub fn dump(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    Ok(Reply::Text(if call.has("inactive") { &domain.xml } else { domain.current() }.to_string()))
}

pub fn undefine(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    if !domain.persistent {
        return Err(domain.refusal("undefine", "cannot undefine transient domain"));
    }
    if host.nvram.contains(&domain.name) && !call.has("nvram") {
        return Err(domain.refusal("undefine", "cannot undefine domain with nvram"));
    }
    host.nvram.remove(&domain.name);
    Ok(domain.undefine())
}
