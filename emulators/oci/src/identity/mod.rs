//! Identity: the tenancy, its compartments and domains, tags, dynamic groups and policies.

mod groups;
mod policies;
mod tags;

use serde::Serialize;
use serde_json::json;

pub use self::groups::DynamicGroup;
pub use self::policies::{Policy, Verb, may};
pub use self::tags::{AUTOMATIC_NAMESPACE, AUTOMATIC_TAGS, Tag, TagNamespace, check_defined, check_tag_name, define};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::region::{FAULT_DOMAINS, Region};
use crate::store::{ACTIVE_STATES, Head, Kind, endpoints};
use crate::tenancy::Tenancy;

pub const TENANCY: &str = "ocid1.tenancy.oc1..aaaaaaaasandboxtenancy";
pub const USER: &str = "ocid1.user.oc1..aaaaaaaasandboxuser";
pub const COMPARTMENT: &str = "ocid1.compartment.oc1..aaaaaaaasandboxcompartment";

const FILTERS: &[&str] = &["name", "lifecycleState"];
const LONGEST_NAME: usize = 100;

/// The tenancy is one too.
#[derive(Serialize)]
pub struct Compartment {
    description: &'static str,
}

impl Kind for Compartment {
    const NAME: &str = "compartment";
    const STATES: [&str; 4] = ACTIVE_STATES;
    const NAME_FIELD: &str = "name";
    const REGIONAL: bool = false;
}

pub fn routes(routes: Routes) -> Routes {
    let routes = routes
        .get("/availabilityDomains", availability_domains)
        .get("/faultDomains", fault_domains)
        .get("/tenancies/{id}/regionSubscriptions", subscriptions)
        .get("/compartments/{id}", endpoints::get::<Compartment>)
        .managed::<DynamicGroup>("/dynamicGroups")
        .managed::<Policy>("/policies");
    tags::routes(routes)
}

/// Adds what every tenancy starts with.
pub fn furnish(tenancy: &mut Tenancy) {
    add_compartment(tenancy, TENANCY, "sandbox");
    add_compartment(tenancy, COMPARTMENT, "clusters");
    AUTOMATIC_TAGS.iter().for_each(|key| define(tenancy, AUTOMATIC_NAMESPACE, key));
}

pub fn add_compartment(tenancy: &mut Tenancy, id: &str, name: &str) {
    tenancy.store.insert(Head::existing::<Compartment>(id, TENANCY, name), Compartment { description: "Emulated" });
}

/// The real order is not guaranteed, so this one is backwards.
fn availability_domains(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.scope(call)?;
    let describe = |name| json!({"name": name, "compartmentId": TENANCY});
    Ok(Reply::json(call.region.domains().into_iter().rev().map(describe).collect()))
}

fn fault_domains(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (compartment, domain) = (tenancy.scope(call)?, call.required("availabilityDomain")?);
    call.region.domain_number(domain)?;
    let describe = |name| json!({"name": name, "compartmentId": compartment, "availabilityDomain": domain});
    Ok(Reply::json(FAULT_DOMAINS.into_iter().rev().map(describe).collect()))
}

fn subscriptions(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    if call.id() != TENANCY {
        return Err(ApiError::not_found());
    }
    let describe = |region: &Region| {
        let is_home = *region == Region::home();
        json!({"regionKey": region.key(), "regionName": region.name(), "status": "READY", "isHomeRegion": is_home})
    };
    Ok(Reply::json(tenancy.regions.iter().map(describe).collect()))
}

/// For a dynamic group or a policy.
fn check_new_name<K: Kind>(tenancy: &Tenancy, name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-._+@".contains(it));
    require(is_plain && name.len() <= LONGEST_NAME, format!("Invalid name: {name}"))?;
    check_unique::<K>(tenancy, name)
}

fn check_unique<K: Kind>(tenancy: &Tenancy, name: &str) -> Result<()> {
    let is_taken = tenancy.store.live::<K>().any(|other| other.head.name.eq_ignore_ascii_case(name));
    if is_taken { Err(ApiError::already_exists(name)) } else { Ok(()) }
}
