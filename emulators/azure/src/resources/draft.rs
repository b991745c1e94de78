//! Turns a request's body into what would be stored, or refuses it.

use std::collections::BTreeSet;

use serde_json::Value;
use tokio::time::Instant;

use super::{references, tags};
use crate::arm::Arm;
use crate::compute::{GALLERY, IMAGE, VERSION};
use crate::error::{Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::new_guid;
use crate::regions::Region;
use crate::store::{Resource, STATE, Unseen};
use crate::subscriptions::GROUP;

pub fn draft(arm: &mut Arm, kind: &'static Kind, id: &Id, mut body: Value) -> Result<Resource> {
    let old = arm.store.get(id).cloned();
    let id = old.as_ref().map_or_else(|| usual_case(arm, kind, id), |old| old.id.clone());
    check_name(kind, id.name())?;
    label(&mut body, &id, kind.resource_type);
    if kind.is_tracked() {
        locate(kind, &mut body, old.as_ref())?;
        tags::check(body.at("/tags"))?;
    }
    for collection in kind.children {
        label_children(&mut body, &id, kind, collection)?;
    }
    if kind.is_network() {
        let known = old.as_ref().map(|old| old.body.text("/properties/resourceGuid").to_owned());
        body.set("/properties/resourceGuid", known.unwrap_or_else(new_guid));
    }
    let (created, unseen) = match &old {
        Some(old) => (old.created, old.unseen.clone()),
        None => (Instant::now(), Unseen { number: arm.world.next_id(), ..Unseen::default() }),
    };
    let mut draft = Resource { id, kind, body, uses: Vec::new(), created, unseen };
    draft.uses = references::resolve(&arm.store, &draft)?;
    // What a PUT leaves out is deleted.
    for child in old.iter().flat_map(Resource::children).filter_map(|child| child.target("")) {
        if draft.part(&child).is_none() {
            references::check_unused(&arm.store, &child)?;
        }
    }
    (kind.admit)(arm, &mut draft, old.as_ref())?;
    draft.uses = references::resolve(&arm.store, &draft)?;
    Ok(draft)
}

/// Keeps what a body leaves out of these fields, and refuses a change to them.
pub fn keep_fixed(draft: &mut Resource, old: Option<&Resource>, pointers: &[&str]) -> Result<()> {
    let Some(old) = old else { return Ok(()) };
    let plain = |value: &Value| value.to_string().to_ascii_lowercase().replace("[]", "null");
    for pointer in pointers {
        draft.body.default_to(pointer, old.body.at(pointer).clone());
        require!(
            plain(draft.body.at(pointer)) == plain(old.body.at(pointer)),
            if draft.kind.is_network() { 400 } else { 409 },
            "PropertyChangeNotAllowed",
            "Changing property '{}' is not allowed.",
            pointer.trim_start_matches("/properties").trim_start_matches('/').replace('/', ".")
        );
    }
    Ok(())
}

fn usual_case(arm: &Arm, kind: &Kind, id: &Id) -> Id {
    let owner = id.owner();
    let owner = arm.store.get(&owner).map_or(owner, |owner| owner.id.clone());
    let (name, last_type) = (id.name(), kind.resource_type.rsplit('/').next().unwrap_or_default());
    if Kind::of(id) != Some(kind) {
        id.clone()
    } else if [&GROUP, &IMAGE, &VERSION].contains(&kind) {
        owner.join(&format!("{last_type}/{name}"))
    } else if kind.namespace() == "Microsoft.ManagedIdentity" {
        let group = format!("resourcegroups/{}", owner.name());
        owner.subscription().join(&format!("{group}/providers/{}/{name}", kind.resource_type))
    } else {
        owner.join(&format!("providers/{}/{name}", kind.resource_type))
    }
}

fn check_name(kind: &Kind, name: &str) -> Result<()> {
    let marks = match kind {
        _ if kind == &GROUP => "-_.()",
        _ if kind == &GALLERY => "_.",
        _ => "-_.",
    };
    let has_good_ends = kind == &GROUP || (name.starts_with(char::is_alphanumeric) && !name.ends_with('-'));
    let has_good_letters = name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    require!(
        (1..=kind.longest_name).contains(&name.len()) && has_good_letters && has_good_ends && !name.ends_with('.'),
        400,
        "InvalidResourceName",
        "Resource name {name} is invalid. It can be up to {} characters long, and hold letters, digits and '{marks}'.",
        kind.longest_name
    );
    Ok(())
}

fn label(body: &mut Value, id: &Id, resource_type: &str) {
    body.set("/id", id);
    body.set("/name", id.name());
    body.set("/type", resource_type);
    body.remove("/etag");
    references::remove_users(body);
}

fn label_children(body: &mut Value, id: &Id, kind: &Kind, collection: &str) -> Result<()> {
    let (pointer, mut names) = (format!("/properties/{collection}"), BTreeSet::new());
    body.default_to(&pointer, Value::Array(Vec::new()));
    require!(body.at(&pointer).is_array(), 400, "InvalidRequestFormat", "Cannot parse the request's {collection}.");
    for child in body.items_mut(&pointer) {
        let name = child.text("/name").to_owned();
        check_name(&Kind::PLAIN, &name)?;
        let is_new = names.insert(name.to_ascii_lowercase());
        require!(is_new, 400, "DuplicateResourceName", "Resource {id} has two child resources named {name}.");
        label(child, &id.join(&format!("{collection}/{name}")), &format!("{}/{collection}", kind.resource_type));
        child.default_to(STATE, kind.first_state);
    }
    Ok(())
}

fn locate(kind: &Kind, body: &mut Value, old: Option<&Resource>) -> Result<()> {
    require!(body.has("/location"), 400, "LocationRequired", "The location property is required for this definition.");
    let region = Region::named(body.text("/location"))?;
    let (name, known) = (region.name(), old.map(Resource::location));
    require!(
        known.is_none_or(|known| known == name),
        409,
        if kind == &GROUP { "InvalidResourceGroupLocation" } else { "InvalidResourceLocation" },
        "The resource '{}' already exists in location '{}'. It cannot be created in location '{name}'.",
        body.text("/name"),
        known.unwrap_or_default()
    );
    body.set("/location", name);
    region.check_zones(body)
}
