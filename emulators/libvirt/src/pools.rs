//! Storage pools, each a folder of the host.

use std::collections::{BTreeMap, BTreeSet};

use crate::call::{Call, Reply, Result};
use crate::file::File;
use crate::host::{Host, split_path};
use crate::object::{Kind, Object, Table, insert};
use crate::print::{self, yes_or_no};
use crate::xml::Element;

const CAPACITY: u64 = 16 << 40;

pub struct Pool {
    /// A file that libvirt did not create is missing here until the pool is refreshed.
    pub volumes: BTreeSet<String>,
}

impl Pool {
    pub fn scan(folder: &str, files: &BTreeMap<String, File>) -> Self {
        let inside = files.keys().map(|path| split_path(path)).filter(|(parent, _)| *parent == folder);
        Self { volumes: inside.map(|(_, name)| name.to_owned()).collect() }
    }
}

impl Kind for Pool {
    const NOUN: &'static str = "pool";

    fn table(host: &mut Host) -> &mut Table<Self> {
        &mut host.pools
    }

    fn not_found(name: &str) -> Option<String> {
        Some(format!("Storage pool not found: no storage pool with matching name '{name}'"))
    }

    fn expand(host: &Host, xml: &mut Element) -> Result<()> {
        if xml.get("type") != Some("dir") {
            return Err("the sandbox has only pools of type 'dir'".to_owned());
        }
        let folder = xml.at("target/path").text.trim_end_matches('/').to_owned();
        if folder.is_empty() {
            return Err("XML error: missing storage pool target path".to_owned());
        }
        if let Some(other) = host.pools.0.values().find(|it| it.folder() == folder && it.name != xml.at("name").text) {
            return Err(format!("operation failed: Storage source conflict with pool: '{}'", other.name));
        }
        xml.entry("target").entry("path").text = folder;
        xml.entry("source");
        // Unlike networks and domains, a pool keeps no metadata.
        xml.arrange("name uuid source target");
        Ok(())
    }
}

impl Object<Pool> {
    pub fn folder(&self) -> &str {
        &self.xml.at("target/path").text
    }

    /// The cause of a failure, such as `storage pool 'NAME' is not active`.
    pub fn is(&self, state: &str) -> String {
        format!("Requested operation is not valid: storage pool '{}' is {state}", self.name)
    }

    fn expect_stopped(&self, verb: &str, otherwise: &str) -> Result<()> {
        if self.live.is_some() { Err(self.failure(verb, self.is(otherwise))) } else { Ok(()) }
    }
}

pub fn list(host: &mut Host, call: &Call) -> Result<Reply> {
    if call.has("name") {
        let uuid = |pool: &Object<Pool>| if call.has("uuid") { format!("{} ", pool.uuid()) } else { String::new() };
        return Ok(print::lines(host.pools.selected(call).map(|pool| format!("{}{:<20}", uuid(pool), pool.name))));
    }
    let row = |pool: &Object<Pool>| [&pool.name, pool.activity(), yes_or_no(pool.autostart)].map(str::to_owned);
    let table = || print::table(call, ["Name", "State", "Autostart"], host.pools.selected(call).map(row));
    Ok(host.pools.brief_list(call).unwrap_or_else(table))
}

pub fn info(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    let state = if pool.live.is_some() { "running" } else { "inactive" };
    let facts =
        [("State", state), ("Persistent", yes_or_no(pool.persistent)), ("Autostart", yes_or_no(pool.autostart))];
    let [all, none] = if call.has("bytes") {
        [CAPACITY, 0].map(|it| it.to_string())
    } else {
        ["16.00 TiB", "0.00 B"].map(Into::into)
    };
    let sizes = pool.live.iter().flat_map(|_| [("Capacity", &*all), ("Allocation", &*none), ("Available", &*all)]);
    Ok(print::fields(pool.identity().into_iter().chain(facts).chain(sizes)))
}

pub fn dump(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    let capacity = if pool.live.is_some() { CAPACITY } else { 0 };
    let sizes = [("capacity", capacity), ("allocation", 0), ("available", capacity)];
    let mut xml = pool.xml.clone().holding(sizes.map(|(name, bytes)| Element::leaf(name, bytes).with("unit", "bytes")));
    xml.arrange("name uuid capacity allocation available source target");
    Ok(Reply::Text(xml.to_string()))
}

/// A pool that runs at once, and is forgotten when it stops.
pub fn create(host: &mut Host, call: &Call) -> Result<Reply> {
    let (path, text) = (call.text("file"), call.input_text()?);
    let failure = |cause| format!("Failed to create pool from {path}\nerror: {cause}");
    let xml = Element::parse(&text).map_err(|error| failure(format!("(storage_pool_definition): {error}")))?;
    let folder = xml.at("target/path").text.trim_end_matches('/');
    let live = open(folder, &host.folders, &host.files).map_err(failure)?;
    let is_defined = host.pools.0.contains_key(&xml.at("name").text);
    let pool = insert::<Pool>(host, xml).map_err(failure)?;
    (pool.live, pool.persistent) = (Some(live), is_defined);
    Ok(pool.report(&format!("created from {path}")))
}

fn open(folder: &str, folders: &BTreeSet<String>, files: &BTreeMap<String, File>) -> Result<Pool> {
    let missing = || format!("cannot open directory '{folder}': No such file or directory");
    folders.contains(folder).then(|| Pool::scan(folder, files)).ok_or_else(missing)
}

pub fn build(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.expect_stopped("build", "already active")?;
    host.folders.insert(pool.folder().to_owned());
    Ok(pool.report("built"))
}

pub fn start(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.expect_stopped("start", "already active")?;
    host.folders.extend(call.has("build").then(|| pool.folder().to_owned()));
    pool.live = Some(open(pool.folder(), &host.folders, &host.files).map_err(|cause| pool.failure("start", cause))?);
    Ok(pool.report("started"))
}

pub fn refresh(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.live.as_ref().ok_or_else(|| pool.failure("refresh", pool.is("not active")))?;
    pool.live = Some(Pool::scan(pool.folder(), &host.files));
    Ok(pool.report("refreshed"))
}

pub fn destroy(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.live.take().ok_or_else(|| pool.failure("destroy", pool.is("not active")))?;
    Ok(pool.report("destroyed"))
}

pub fn delete(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.expect_stopped("delete", "still active")?;
    let failure = |cause| Err(pool.failure("delete", format!("failed to remove pool '{}': {cause}", pool.folder())));
    if host.files.keys().chain(&host.folders).any(|path| path.starts_with(&format!("{}/", pool.folder()))) {
        return failure("Directory not empty");
    }
    if !host.folders.remove(pool.folder()) {
        return failure("No such file or directory");
    }
    Ok(pool.report("deleted"))
}

pub fn undefine(host: &mut Host, call: &Call) -> Result<Reply> {
    let pool = host.pools.named(call)?;
    pool.expect_stopped("undefine", "still active")?;
    Ok(pool.undefine())
}
