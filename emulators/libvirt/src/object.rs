//! What pools, networks and domains have in common.

use std::collections::BTreeMap;

use talos_cloud_emulator_world::Item;

use crate::call::{Call, Reply, Result};
use crate::host::{Host, item};
use crate::print;
use crate::xml::Element;

/// The state of a running pool, network or domain.
pub trait Kind: Sized {
    /// Its root element, its option in virsh, and its kind in the inventory.
    const NOUN: &'static str;

    fn table(host: &mut Host) -> &mut Table<Self>;
    /// The cause that follows virsh's `failed to get`.
    fn not_found(name: &str) -> Option<String>;
    /// Checks a definition, and fills in libvirt's defaults.
    fn expand(host: &Host, xml: &mut Element) -> Result<()>;

    /// The name as virsh's messages have it.
    fn quote(name: &str) -> String {
        name.to_owned()
    }
}

pub struct Object<K> {
    pub name: String,
    pub xml: Element,
    pub autostart: bool,
    /// One that is undefined while it runs stays until it stops.
    pub persistent: bool,
    /// The user had it before the first call, so it is no part of the inventory.
    pub seeded: bool,
    pub live: Option<K>,
}

impl<K: Kind> Object<K> {
    pub fn uuid(&self) -> &str {
        &self.xml.at("uuid").text
    }

    pub fn activity(&self) -> &'static str {
        if self.live.is_some() { "active" } else { "inactive" }
    }

    pub fn undefine(&mut self) -> Reply {
        (self.persistent, self.autostart) = (false, false);
        self.report("has been undefined")
    }

    /// The lines that every `info` command has.
    pub fn identity(&self) -> [(&str, &str); 2] {
        [("Name", &self.name), ("UUID", self.uuid())]
    }

    /// An error such as `Failed to start pool NAME`, with its cause.
    pub fn failure(&self, verb: &str, cause: impl std::fmt::Display) -> String {
        format!("Failed to {verb} {} {}\nerror: {cause}", K::NOUN, K::quote(&self.name))
    }

    /// A failure because of the state that the object is in.
    pub fn refusal(&self, verb: &str, cause: impl std::fmt::Display) -> String {
        self.failure(verb, format!("Requested operation is not valid: {cause}"))
    }

    /// A reply such as `Pool NAME started`.
    pub fn report(&self, what: &str) -> Reply {
        let (initial, rest) = K::NOUN.split_at(1);
        Reply::Notice(format!("{}{rest} {} {what}\n", initial.to_uppercase(), K::quote(&self.name)))
    }
}

pub struct Table<K>(pub BTreeMap<String, Object<K>>);

impl<K: Kind> Table<K> {
    /// The object that the call names, by name or UUID.
    pub fn named(&mut self, call: &Call) -> Result<&mut Object<K>> {
        let name = call.text(K::NOUN);
        let found = self.0.values_mut().find(|object| object.name == name || object.uuid() == name);
        let cause = || K::not_found(name).map(|cause| format!("\nerror: {cause}")).unwrap_or_default();
        found.ok_or_else(|| format!("failed to get {} '{name}'{}", K::NOUN, cause()))
    }

    /// The objects that a list command selects.
    pub fn selected<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a Object<K>> {
        let by_state = |object: &&Object<K>| call.has("all") || object.live.is_some() != call.has("inactive");
        self.0.values().filter(by_state).filter(|object| object.autostart || !call.has("autostart"))
    }

    pub fn running(&self) -> impl Iterator<Item = (&Object<K>, &K)> {
        self.0.values().filter_map(|object| Some((object, object.live.as_ref()?)))
    }

    pub fn forget_stopped_transients(&mut self) {
        self.0.retain(|_, object| object.persistent || object.live.is_some());
    }

    /// One name or UUID a line, if the call asks for that in place of a table.
    pub fn brief_list(&self, call: &Call) -> Option<Reply> {
        let line = |object: &Object<K>| {
            let columns = [("uuid", object.uuid()), ("name", object.name.as_str())];
            let columns: Vec<_> =
                columns.into_iter().filter(|(flag, _)| call.has(flag)).map(|(_, text)| text).collect();
            columns.join(" ")
        };
        (call.has("name") || call.has("uuid")).then(|| print::lines(self.selected(call).map(line)))
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        self.0.values().filter(|object| !object.seeded).map(|object| item(K::NOUN, object.uuid(), &object.name))
    }
}

pub fn define<K: Kind>(host: &mut Host, call: &Call) -> Result<Reply> {
    let (path, text) = (call.text("file"), call.input_text()?);
    let xml = Element::parse(&text).map_err(|error| format!("({}_definition): {error}", K::NOUN));
    let object = xml.and_then(|xml| insert::<K>(host, xml));
    let object = object.map_err(|cause| format!("Failed to define {} from {path}\nerror: {cause}", K::NOUN))?;
    Ok(object.report(&format!("defined from {path}")))
}

pub fn insert<K: Kind>(host: &mut Host, mut xml: Element) -> Result<&mut Object<K>> {
    let (noun, name) = (K::NOUN, xml.at("name").text.clone());
    if xml.name != noun {
        return Err(format!("XML error: expecting root element of '{noun}', not '{}'", xml.name));
    }
    if name.is_empty() {
        return Err("missing name information".to_owned());
    }
    if name.contains('/') {
        return Err(format!("XML error: name {name} cannot contain '/'"));
    }
    xml.add_default(Element::leaf("uuid", random_uuid()));
    K::expand(host, &mut xml)?;

    let (table, uuid) = (&mut K::table(host).0, &xml.at("uuid").text);
    if let Some(other) = table.values().find(|other| other.uuid() == uuid && other.name != name) {
        return Err(format!("operation failed: {noun} '{}' is already defined with uuid {uuid}", other.name));
    }
    if let Some(other) = table.get(&name).filter(|other| other.uuid() != uuid) {
        return Err(format!("operation failed: {noun} '{name}' already exists with uuid {}", other.uuid()));
    }
    let blank = |name: &String| Object {
        name: name.clone(),
        xml: Element::default(),
        autostart: false,
        persistent: true,
        seeded: false,
        live: None,
    };
    let object = table.entry(name).or_insert_with_key(blank);
    (object.xml, object.persistent) = (xml, true);
    Ok(object)
}

pub fn autostart<K: Kind>(host: &mut Host, call: &Call) -> Result<Reply> {
    let object = K::table(host).named(call)?;
    object.autostart = !call.has("disable");
    Ok(object.report(if object.autostart { "marked as autostarted" } else { "unmarked as autostarted" }))
}

fn random_uuid() -> String {
    let hex = format!("{:032x}", rand::random::<u128>());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

pub fn random_mac() -> String {
    let [a, b, c] = rand::random::<[u8; 3]>();
    format!("52:54:00:{a:02x}:{b:02x}:{c:02x}")
}
