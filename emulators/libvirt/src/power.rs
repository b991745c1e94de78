//! Starting and stopping domains: what libvirt and QEMU check before a guest runs.

use std::iter;

use talos_cloud_emulator_world::{Machine, Running};

use crate::boot::{self, Drive, Port};
use crate::call::{Call, Reply, Result};
use crate::domains::{Domain, is_uefi};
use crate::file::File;
use crate::host::{Host, split_path};
use crate::networks::Network;
use crate::node::{ARCH, FIRMWARE};
use crate::object::Kind;
use crate::pools::Pool;
use crate::xml::Element;

const QEMU_EXITED: &str = "internal error: process exited while connecting to monitor: qemu-system-x86_64";

pub fn start(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    if domain.live.is_some() {
        return Err("Domain is already active".to_owned());
    }
    let xml = domain.xml.clone();
    let started = launch(host, xml);
    let domain = host.domains.named(call)?;
    domain.live = Some(started.map_err(|cause| domain.failure("start", cause))?);
    Ok(domain.report("started"))
}

/// It only asks, and only Talos listens.
pub fn shutdown(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    let id = domain.running("shutdown")?.machine;
    let runs_talos = host.world.machine(id).is_some_and(|machine| matches!(machine.running, Running::Talos { .. }));
    domain.live.take_if(|_| runs_talos && !host.world.is_killed(id));
    Ok(domain.report("is being shutdown"))
}

pub fn suspend(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    let live = domain.running("suspend")?;
    live.is_paused = true;
    host.world.kill(live.machine);
    Ok(domain.report("suspended"))
}

/// The world knows no pause, so the guest boots again.
pub fn resume(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    let live = domain.running("resume")?;
    let machine = host.world.machine(live.machine).filter(|_| std::mem::take(&mut live.is_paused));
    let machine = machine.ok_or_else(|| domain.refusal("resume", "domain is already running"))?;
    host.world.upsert_machine(Machine { boots: host.world.next_id(), ..machine });
    Ok(domain.report("resumed"))
}

pub fn destroy(host: &mut Host, call: &Call) -> Result<Reply> {
    let domain = host.domains.named(call)?;
    domain.running("destroy")?;
    domain.live = None;
    Ok(domain.report("destroyed"))
}

fn launch(host: &mut Host, xml: Element) -> Result<Domain> {
    let devices = xml.at("devices");
    if xml.get("type") == Some("qemu") && xml.at("cpu").get("mode") == Some("host-passthrough") {
        let what = format!("CPU mode 'host-passthrough' for {ARCH} qemu domain on {ARCH} host");
        return Err(format!("unsupported configuration: {what} is not supported by hypervisor"));
    }
    let drives: Vec<_> = devices.all("disk").map(|disk| drive(host, disk)).collect::<Result<_>>()?;
    host.nvram.extend(is_uefi(&xml).then(|| xml.at("name").text.clone()));
    let ports: Vec<_> = devices.all("interface").map(|interface| port(host, interface)).collect::<Result<_>>()?;
    let log = open_serial_log(host, devices.at("serial"))?;
    drives.iter().try_for_each(|drive| check_image(host, drive))?;

    host.domains_started += 1;
    let (machine, console) = boot::run(host, &xml, &drives, &ports);
    if let Some(file) = log.and_then(|path| host.files.get_mut(path)) {
        file.append(&console);
    }
    let locked = drives.into_iter().filter(|drive| !drive.is_read_only).map(|drive| drive.path).collect();
    Ok(Domain {
        id: host.domains_started,
        xml: as_run(xml.clone(), host.domains_started),
        machine,
        is_paused: false,
        locked,
    })
}

fn drive(host: &Host, disk: &Element) -> Result<Drive> {
    let source = |key| disk.at("source").get(key).unwrap_or_default();
    let path = match (disk.get("type"), source("pool"), source("volume")) {
        (Some("volume"), pool, volume) => volume_path(host, pool, volume)?,
        _ => source("file").to_owned(),
    };
    let format = disk.at("driver").get("type").unwrap_or("raw").to_owned();
    let missing = |what: String| format!("Cannot access {what}: No such file or directory");
    let file = host.files.get(&path).ok_or_else(|| missing(format!("storage file '{path}'")))?;
    if let Some(base) = file.backing.as_ref().filter(|base| format == "qcow2" && !host.files.contains_key(&base.path)) {
        return Err(missing(format!("backing file '{}' of storage file '{path}'", base.path)));
    }
    Ok(Drive { path, format, is_read_only: disk.has("readonly"), xml: disk.clone() })
}

fn volume_path(host: &Host, pool: &str, volume: &str) -> Result<String> {
    let found = host.pools.0.get(pool).ok_or_else(|| Pool::not_found(pool).unwrap_or_default())?;
    let stopped =
        || format!("unsupported configuration: storage pool '{pool}' containing volume '{volume}' is not active");
    if !found.live.as_ref().ok_or_else(stopped)?.volumes.contains(volume) {
        return Err(format!("Storage volume not found: no storage vol with matching name '{volume}'"));
    }
    Ok(format!("{}/{volume}", found.folder()))
}

fn check_image(host: &Host, Drive { path, format, is_read_only, .. }: &Drive) -> Result<()> {
    let backing = host.files.get(path).and_then(|file| file.backing.as_ref()).filter(|_| format == "qcow2");
    for (path, format) in iter::once((path, format)).chain(backing.map(|base| (&base.path, &base.format))) {
        if format == "qcow2" && host.files.get(path).is_some_and(|file| file.format() != "qcow2") {
            return Err(format!("{QEMU_EXITED}: Image is not in qcow2 format"));
        }
    }
    if host.domains.running().any(|(_, other)| other.locked.contains(path)) {
        let lock = if *is_read_only { "shared \"write\"" } else { "\"write\"" };
        return Err(format!("{QEMU_EXITED}: Failed to get {lock} lock\nIs another process using the image [{path}]?"));
    }
    Ok(())
}

fn port(host: &Host, interface: &Element) -> Result<Port> {
    let mac = interface.at("mac").get("address").unwrap_or_default().to_ascii_lowercase();
    if interface.get("type") == Some("bridge") {
        let name = interface.at("source").get("bridge").unwrap_or_default();
        let lan =
            host.bridges.get(name).ok_or_else(|| format!("Cannot get interface MTU on '{name}': No such device"))?;
        return Ok(Port { mac, lan: *lan, network: None });
    }
    let name = interface.at("source").get("network").unwrap_or_default();
    let network = host.networks.0.get(name).ok_or_else(|| Network::not_found(name).unwrap_or_default())?;
    let stopped = || format!("Requested operation is not valid: network '{name}' is not active");
    Ok(Port { mac, lan: network.live.as_ref().ok_or_else(stopped)?.lan, network: Some(name.to_owned()) })
}

/// The file that takes the guest's output. It is made if need be, and emptied unless the definition says to append.
fn open_serial_log<'a>(host: &mut Host, serial: &'a Element) -> Result<Option<&'a str>> {
    let (sink, key) =
        if serial.get("type") == Some("file") { (serial.at("source"), "path") } else { (serial.at("log"), "file") };
    let Some(path) = sink.get(key) else { return Ok(None) };
    if !host.folders.contains(split_path(path).0) {
        return Err(format!("Unable to open file: {path}: No such file or directory"));
    }
    if sink.get("append") != Some("on") || !host.files.contains_key(path) {
        host.files.insert(path.to_owned(), File::raw(host.world.next_id(), 0));
    }
    Ok(Some(path))
}

/// A running domain names the firmware that was picked, in place of the wish for one.
fn as_run(mut xml: Element, id: u64) -> Element {
    let variables = format!("/var/lib/libvirt/qemu/nvram/{}_VARS.fd", xml.at("name").text);
    let loader = if boot::has_secure_boot(&xml) { FIRMWARE.replace(".fd", ".ms.fd") } else { FIRMWARE.to_owned() };
    let os = xml.entry("os");
    if os.get("firmware") == Some("efi") {
        os.attributes.clear();
        os.add_default(Element::leaf("loader", &loader).with("readonly", "yes").with("type", "pflash"));
        os.add_default(Element::leaf("nvram", variables).with("template", loader.replace("CODE", "VARS")));
    }
    xml.with("id", id)
}
