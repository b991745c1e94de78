//! Volumes: the files that a pool lists.

use crate::call::{Call, Reply, Result};
use crate::file::{Backing, File};
use crate::host::{Host, split_path};
use crate::print;
use crate::xml::{Element, scale};

pub fn list(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    let live = pool.live.as_ref().ok_or_else(|| format!("Failed to list volumes\nerror: {}", pool.is("not active")))?;
    let rows = live.volumes.iter().map(|name| [name.clone(), format!("{}/{name}", pool.folder())]);
    Ok(print::table(call, ["Name", "Path"], rows))
}

pub fn path(host: &mut Host, call: &Call) -> Result<Reply> {
    Ok(print::lines([find(host, call, "vol")?.0]))
}

pub fn dump(host: &mut Host, call: &Call) -> Result<Reply> {
    let (path, file) = find(host, call, "vol")?;
    let place = |element, path: &str, format: &str| {
        Element::new(element).holding([Element::leaf("path", path), Element::new("format").with("type", format)])
    };
    let sizes = [("capacity", file.capacity()), ("allocation", file.allocation()), ("physical", file.length)];
    let sizes = sizes.into_iter().filter(|&(name, bytes)| name != "physical" || bytes > 0);
    let xml = Element::new("volume")
        .with("type", "file")
        .holding([Element::leaf("name", split_path(&path).1), Element::leaf("key", &path)])
        .holding(sizes.map(|(name, bytes)| Element::leaf(name, bytes).with("unit", "bytes")))
        .holding([place("target", &path, file.format())])
        .holding(file.backing.iter().map(|backing| place("backingStore", &backing.path, &backing.format)));
    Ok(Reply::Text(xml.to_string()))
}

pub fn create(host: &mut Host, call: &Call) -> Result<Reply> {
    host.pools.named(call)?;
    let (source, xml) = (call.text("file"), call.input_text()?);
    let name = add(host, call, &xml).map_err(|cause| format!("Failed to create vol from {source}\nerror: {cause}"))?;
    Ok(Reply::Notice(format!("Vol {name} created from {source}\n")))
}

/// virsh pastes its arguments into XML without escaping them.
pub fn create_as(host: &mut Host, call: &Call) -> Result<Reply> {
    host.pools.named(call)?;
    let format = |option| call.get(option).map(|format| format!("<format type='{format}'/>")).unwrap_or_default();
    let (name, capacity) = (call.text("name"), capacity(call)?);
    let mut parts = format!("<name>{name}</name><capacity>{capacity}</capacity><target>{}</target>", format("format"));
    if call.has("backing-vol") {
        let (path, _) = find(host, call, "backing-vol")?;
        parts += &format!("<backingStore><path>{path}</path>{}</backingStore>", format("backing-vol-format"));
    }
    let added = add(host, call, &format!("<volume>{parts}</volume>"));
    added.map_err(|cause| format!("Failed to create vol {name}\nerror: {cause}"))?;
    Ok(Reply::Notice(format!("Vol {name} created\n")))
}

fn capacity(call: &Call) -> Result<u64> {
    let size = call.text("capacity");
    let (count, unit) = size.split_at(size.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(size.len()));
    count.parse().ok().and_then(|count| scale(count, unit)).ok_or(format!("Malformed size {size}"))
}

/// Returns the volume's name.
fn add(host: &mut Host, call: &Call, xml: &str) -> Result<String> {
    let xml = Element::parse(xml).map_err(|error| format!("(storage_volume_definition): {error}"))?;
    let capacity = xml.at("capacity").bytes("bytes").ok_or("XML error: missing capacity element")?;
    let format = |parent: &str| xml.at(parent).at("format").get("type").unwrap_or("raw");
    let backing = Backing { path: xml.at("backingStore/path").text.clone(), format: format("backingStore").to_owned() };

    let (name, pool) = (&xml.at("name").text, host.pools.named(call)?);
    let (path, stopped) = (format!("{}/{name}", pool.folder()), pool.is("not active"));
    let volumes = &mut pool.live.as_mut().ok_or(stopped)?.volumes;
    if volumes.contains(name) {
        return Err(format!("storage volume '{name}' exists already"));
    }
    if name.contains('/') {
        return Err(format!("Requested operation is not valid: volume name '{name}' cannot contain '/'"));
    }
    if host.files.contains_key(&path) {
        return Err(format!("Requested operation is not valid: volume target path '{path}' already exists"));
    }
    let file = match (format("target"), xml.has("backingStore").then_some(backing)) {
        ("raw", None) => File::raw(host.world.next_id(), capacity),
        ("raw", Some(_)) => {
            let cause = "backing storage not supported for raw volumes";
            return Err(format!("this function is not supported by the connection driver: {cause}"));
        }
        ("qcow2", backing) => {
            backing.iter().try_for_each(|backing| check_backing(host.files.get(&backing.path), backing, &path))?;
            File::qcow2(host.world.next_id(), capacity, backing)
        }
        (other, _) => return Err(format!("the sandbox has only the formats raw and qcow2, not {other}")),
    };
    volumes.insert(name.to_owned());
    host.files.insert(path, file);
    Ok(name.clone())
}

fn check_backing(base: Option<&File>, Backing { path, format }: &Backing, overlay: &str) -> Result<()> {
    let base = base.ok_or_else(|| format!("inaccessible backing store volume {path}: No such file or directory"))?;
    if format == "qcow2" && base.format() != "qcow2" {
        return Err(format!(
            "internal error: Child process (/usr/bin/qemu-img create -f qcow2 -b {path} {overlay}) unexpected exit \
             status 1: qemu-img: {overlay}: Image is not in qcow2 format\nCould not open backing image.\n"
        ));
    }
    Ok(())
}

pub fn upload(host: &mut Host, call: &Call) -> Result<Reply> {
    let (_, file) = find(host, call, "vol")?;
    file.overwrite(call.input.as_ref().ok_or_else(|| format!("cannot read {}", call.text("file")))?);
    Ok(Reply::Text(String::new()))
}

pub fn download(host: &mut Host, call: &Call) -> Result<Reply> {
    let number = |option| {
        let malformed = |text| format!("Numeric value '{text}' for <{option}> option is malformed or out of range");
        call.get(option).map_or(Ok(0), |text| text.parse::<usize>().map_err(|_| malformed(text)))
    };
    let (offset, length) = (number("offset")?, number("length")?);
    let mut bytes = find(host, call, "vol")?.1.start();
    bytes.drain(..offset.min(bytes.len()));
    bytes.truncate(if length == 0 { usize::MAX } else { length });
    Ok(Reply::Download { path: call.text("file").to_owned(), bytes })
}

pub fn resize(host: &mut Host, call: &Call) -> Result<Reply> {
    let locked: Vec<_> = host.domains.running().flat_map(|(_, domain)| domain.locked.clone()).collect();
    let ((path, file), capacity) = (find(host, call, "vol")?, capacity(call)?);
    let (name, size) = (split_path(&path).1, call.text("capacity"));
    let cause = if capacity < file.capacity() {
        "invalid argument: Can't shrink capacity below current capacity unless shrink flag explicitly specified"
            .to_owned()
    } else if file.format() == "qcow2" && locked.contains(&path) {
        format!(
            "internal error: Child process (/usr/bin/qemu-img resize {path} {capacity}) unexpected exit status 1: \
             qemu-img: Could not open '{path}': Failed to get \"write\" lock\nIs another process using the image [{path}]?\n"
        )
    } else {
        file.resize(capacity);
        return Ok(Reply::Notice(format!("Size of volume '{name}' successfully changed to {size}\n")));
    };
    Err(format!("Failed to change size of volume '{name}' to {size}\nerror: {cause}"))
}

/// Nothing stops it while a domain or an overlay uses the file.
pub fn delete(host: &mut Host, call: &Call) -> Result<Reply> {
    let (path, _) = find(host, call, "vol")?;
    let (folder, name) = split_path(&path);
    for pool in host.pools.0.values_mut().filter(|pool| pool.folder() == folder).filter_map(|pool| pool.live.as_mut()) {
        pool.volumes.remove(name);
    }
    host.files.remove(&path);
    Ok(Reply::Notice(format!("Vol {} deleted\n", call.text("vol"))))
}

/// The volume that an option names, by its name in the call's pool or by its path.
fn find<'a>(host: &'a mut Host, call: &Call, option: &str) -> Result<(String, &'a mut File)> {
    let wanted = call.text(option);
    let mut path = wanted.to_owned();
    if call.has("pool") {
        let pool = host.pools.named(call)?;
        if pool.live.as_ref().ok_or_else(|| format!("pool '{}' is not active", pool.name))?.volumes.contains(wanted) {
            path = format!("{}/{wanted}", pool.folder());
        }
    }
    let (folder, name) = split_path(&path);
    let is_listed = host.pools.running().any(|(pool, live)| pool.folder() == folder && live.volumes.contains(name));
    let file = host.files.get_mut(&path).filter(|_| is_listed).ok_or_else(|| {
        let hint = if call.has("pool") { "" } else { ", specifying --pool might help" };
        let cause = format!("Storage volume not found: no storage vol with matching path '{wanted}'");
        format!("failed to get vol '{wanted}'{hint}\nerror: {cause}")
    })?;
    Ok((path, file))
}
