//! Tag namespaces and their keys. None can be deleted: the real service takes up to two days over that.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{TENANCY, check_unique};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Entry, Head, Kind, Ocid, Phase, endpoints, new_ocid};
use crate::tenancy::Tenancy;

pub const AUTOMATIC_NAMESPACE: &str = "Oracle-Tags";
pub const AUTOMATIC_TAGS: [&str; 2] = ["CreatedBy", "CreatedOn"];

const STATES: [&str; 4] = ["ACTIVE", "ACTIVE", "DELETING", "DELETED"];

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TagNamespace {
    description: String,
    #[serde(skip_deserializing)]
    is_retired: bool,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tag {
    description: String,
    #[serde(default)]
    is_cost_tracking: bool,
    #[serde(skip_deserializing)]
    is_retired: bool,
    #[serde(skip_deserializing)]
    tag_namespace_id: Ocid,
    #[serde(skip_deserializing)]
    tag_namespace_name: String,
}

impl Kind for TagNamespace {
    const NAME: &str = "tag_namespace";
    const STATES: [&str; 4] = STATES;
    const NAME_FIELD: &str = "name";
    const REGIONAL: bool = false;
    const IN_INVENTORY: bool = false;
}

impl Kind for Tag {
    const NAME: &str = "tag_definition";
    const STATES: [&str; 4] = STATES;
    const NAME_FIELD: &str = "name";
    const REGIONAL: bool = false;
    const IN_INVENTORY: bool = false;
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/tagNamespaces", list_namespaces)
        .post_once("/tagNamespaces", create_namespace)
        .get("/tagNamespaces/{id}", |tenancy, call| Ok(endpoints::get::<TagNamespace>(tenancy, call)?.without("etag")))
        .get("/tagNamespaces/{id}/tags", list_tags)
        .post_once("/tagNamespaces/{id}/tags", create_tag)
}

/// Refuses a tag that does not exist, or that other services do not know yet.
pub fn check_defined(tenancy: &Tenancy, namespace: &str, key: &str) -> Result<()> {
    let Some(tag) = tag(tenancy, namespace, key) else {
        let message =
            format!("The following tag namespaces / keys are not authorized or not found: '{namespace}.{key}'");
        return Err(ApiError::new(400, "RelatedResourceNotAuthorizedOrNotFound", message));
    };
    let message = format!("Failed to validate tags: TagNamespace {namespace} does not exists");
    require(tag.head.is_older_than(tenancy.options.identity_lag), message)
}

/// Adds a tag as one that has long existed, unless it is there.
pub fn define(tenancy: &mut Tenancy, namespace: &str, key: &str) {
    if tag(tenancy, namespace, key).is_some() {
        return;
    }
    let known = tenancy.store.live::<TagNamespace>().find(|known| known.head.name.eq_ignore_ascii_case(namespace));
    let tag_namespace_id = known.map(|known| known.head.id.clone()).unwrap_or_else(|| {
        let head = Head::existing::<TagNamespace>(&new_ocid(TagNamespace::NAME, None), TENANCY, namespace);
        tenancy.store.insert(head, TagNamespace::default())
    });
    let tag = Tag { tag_namespace_id, tag_namespace_name: namespace.to_owned(), ..Tag::default() };
    tenancy.store.insert(Head::existing::<Tag>(&new_ocid(Tag::NAME, None), TENANCY, key), tag);
}

/// For a namespace, a key in one, or a free-form key.
pub fn check_tag_name(name: &str) -> Result<()> {
    let valid = (1..=100).contains(&name.len()) && name.chars().all(|it| it.is_ascii_graphic() && it != '.');
    require(
        valid,
        format!("Invalid tags: '{name}' must be 1 to 100 printable ASCII characters with no period or space"),
    )
}

fn tag<'a>(tenancy: &'a Tenancy, namespace: &str, key: &str) -> Option<&'a Entry<Tag>> {
    let mut tags = tenancy.store.live::<Tag>();
    tags.find(|tag| tag.tag_namespace_name.eq_ignore_ascii_case(namespace) && tag.head.name.eq_ignore_ascii_case(key))
}

fn create_namespace(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, namespace) = tenancy.draft::<TagNamespace, TagNamespace>(call, call.object()?)?;
    check_tag_name(&head.name)?;
    check_unique::<TagNamespace>(tenancy, &head.name)?;
    let id = tenancy.store.insert(Head { phase: Phase::Ready, ..head }, namespace);
    Ok(tenancy.show::<TagNamespace>(&id)?.without("etag"))
}

fn list_namespaces(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["compartmentId", "includeSubcompartments", "lifecycleState"])?;
    let everywhere = tenancy.scope(call)? == TENANCY && call.typed("includeSubcompartments")? == Some(true);
    let filters: &[&str] = if everywhere { &["lifecycleState"] } else { &["lifecycleState", "compartmentId"] };
    let items = tenancy.listed::<TagNamespace>(call)?.into_iter().map(|namespace| namespace.render(tenancy));
    call.page(tenancy, items.filter(|item| call.matches(filters, item)).collect())
}

fn create_tag(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let namespace = tenancy.find::<TagNamespace>(call, call.id())?.head.clone();
    let mut fields = call.object()?;
    require(
        fields.insert("compartmentId".to_owned(), json!(namespace.compartment)).is_none(),
        "Invalid compartmentId",
    )?;
    let (head, request) = tenancy.draft::<Tag, Tag>(call, fields)?;
    check_tag_name(&head.name)?;
    if tag(tenancy, &namespace.name, &head.name).is_some() {
        return Err(ApiError::already_exists(&head.name));
    }
    let tag = Tag { tag_namespace_id: namespace.id, tag_namespace_name: namespace.name, ..request };
    let id = tenancy.store.insert(Head { phase: Phase::Ready, ..head }, tag);
    tenancy.show::<Tag>(&id)
}

fn list_tags(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.find::<TagNamespace>(call, call.id())?;
    let tags = tenancy.listed::<Tag>(call)?.into_iter().filter(|tag| tag.tag_namespace_id == call.id());
    let summaries = tags.map(|tag| tag.summary(tenancy, &["tagNamespaceId", "tagNamespaceName"]));
    call.page(tenancy, call.filter(&["lifecycleState"], summaries)?)
}
