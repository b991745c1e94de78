//! The records of a primary zone, in sets of one name and type.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::zones::{self, Mode, NAMESERVERS, Zone};
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::labels::{Labels, is_hostname};
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

const TYPES: &str = "A AAAA CAA CNAME DS HINFO HTTPS MX NS PTR RP SOA SRV SVCB TLSA TXT";
const APEX: &str = "@";
const LARGEST_PAGE_SIZE: usize = 100;

pub fn routes(routes: Routes) -> Routes {
    let (all, one) = ("/zones/{id_or_name}/rrsets", "/zones/{id_or_name}/rrsets/{rr_name}/{rr_type}");
    routes
        .get(all, list)
        .post(all, create)
        .get(one, get)
        .put(one, update)
        .delete(one, delete)
        .post(&format!("{one}/actions/set_records"), set_records)
        .post(&format!("{one}/actions/change_ttl"), change_ttl)
        .post(&format!("{one}/actions/change_protection"), change_protection)
}

/// The entry's name is the whole host name and the type, such as `api.example.com/A`.
pub struct RrSet {
    pub zone: Id,
    /// Relative to the zone.
    owner: String,
    kind: String,
    ttl: Option<Ttl>,
    records: Vec<Record>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Record {
    value: String,
    #[serde(default)]
    comment: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "i32")]
pub struct Ttl(i32);

impl Ttl {
    pub const DEFAULT: Self = Self(3600);
}

impl TryFrom<i32> for Ttl {
    type Error = &'static str;

    fn try_from(seconds: i32) -> Result<Self, Self::Error> {
        (seconds >= 60).then_some(Self(seconds)).ok_or("must be at least 60")
    }
}

impl Kind for RrSet {
    const NAME: &'static str = "rrset";
    const QUOTA: usize = 500;
    const FILTERS: &'static [&'static str] = &["name", "type"];
    stored_in!(rrsets);

    fn fields(set: &Entry<Self>, _: &Project) -> Value {
        json!({
            "id": format!("{}/{}", set.owner, set.kind),
            "name": set.owner,
            "type": set.kind,
            "ttl": set.ttl,
            "labels": set.labels,
            "protection": {"change": set.protected},
            // The API promises no order, so it is not the client's.
            "records": set.records.iter().rev().collect::<Vec<_>>(),
            "zone": set.zone,
        })
    }

    /// A set has no number and no date.
    fn render(set: &Entry<Self>, project: &Project) -> Value {
        Self::fields(set, project)
    }

    fn check_name(_: &str) -> Result<()> {
        Ok(())
    }

    fn made_by_client(&self) -> bool {
        self.owner != APEX || !["SOA", "NS"].contains(&self.kind.as_str())
    }
}

impl RrSet {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.records.iter().map(|record| record.value.as_str())
    }

    pub fn holds_addresses(&self) -> bool {
        ["A", "AAAA"].contains(&self.kind.as_str())
    }

    pub fn host(&self, zone: &str) -> String {
        if self.owner == APEX { zone.to_owned() } else { format!("{}.{zone}", self.owner) }
    }
}

/// What every primary zone starts with.
pub fn add_defaults(project: &mut Project, zone: Id) {
    let authority = format!("{} dns.hetzner.com. 2026010100 86400 10800 3600000 3600", NAMESERVERS[0]);
    for (kind, values) in [("SOA", &[authority.as_str()][..]), ("NS", &NAMESERVERS)] {
        let records =
            values.iter().map(|value| Record { value: (*value).to_owned(), comment: String::new() }).collect();
        let set = RrSet { zone, owner: APEX.to_owned(), kind: kind.to_owned(), ttl: None, records };
        project.insert(String::new(), Labels::default(), set);
    }
}

fn primary_zone<'a>(project: &'a Project, call: &Call) -> Result<&'a Entry<Zone>> {
    let zone = Some(zones::named(project, call)?).filter(|zone| zone.mode == Mode::Primary);
    zone.ok_or_else(|| ApiError::refused("incorrect_zone_mode", "this operation is not supported for the zone's mode"))
}

fn named<'a>(project: &'a Project, call: &Call) -> Result<&'a Entry<RrSet>> {
    let (zone, owner, kind) = (primary_zone(project, call)?.id, call.segment("rr_name"), call.segment("rr_type"));
    let set = project.rrsets.iter().find(|set| set.zone == zone && set.owner == owner && set.kind == kind);
    set.ok_or_else(|| ApiError::not_found(RrSet::NAME, format!("{owner}/{kind}")))
}

fn changeable<'a>(project: &'a Project, call: &Call) -> Result<&'a Entry<RrSet>> {
    let set = Some(named(project, call)?).filter(|set| !set.protected);
    set.ok_or_else(|| ApiError::new(423, "protected", "the rrset is protected from changes"))
}

/// Sets of one zone may change side by side, so their actions lock nothing.
fn job(command: &'static str, zone: Id, effect: impl FnOnce(&mut Project) + Send + 'static) -> Job {
    Job::new::<Zone>(command, zone, effect).without_locks()
}

fn changing(command: &'static str, set: &Entry<RrSet>, change: impl FnOnce(&mut Entry<RrSet>) + Send + 'static) -> Job {
    let id = set.id;
    job(command, set.zone, move |project| project.rrsets.edit(id, change))
}

fn check_owner(owner: &str, zone: &str) -> Result<()> {
    let plain = owner.strip_prefix("*.").unwrap_or(owner).replace('_', "x");
    let valid = [APEX, "*"].contains(&owner) || (is_hostname(&plain) && plain == plain.to_ascii_lowercase());
    require(valid, "name", "must be in lower case, and not end with a dot")?;
    require(owner != zone && !owner.ends_with(&format!(".{zone}")), "name", "must not end with the zone's name")
}

fn check_records(kind: &str, records: &[Record]) -> Result<()> {
    require((1..=50).contains(&records.len()), "records", "must hold between 1 and 50 records")?;
    for (index, Record { value, .. }) in records.iter().enumerate() {
        let fits = match kind {
            "A" => value.parse::<Ipv4Addr>().is_ok(),
            "AAAA" => value.parse::<Ipv6Addr>().is_ok(),
            _ => !value.is_empty(),
        };
        require(fits, &format!("records[{index}].value"), format!("is not valid for type {kind}"))?;
        require(records[..index].iter().all(|earlier| earlier.value != *value), "records", "must be distinct")?;
    }
    Ok(())
}

fn list(project: &mut Project, call: &Call) -> Result<Reply> {
    let zone = primary_zone(project, call)?.id;
    let sets = table::listed::<RrSet>(project, call)?.filter(|set| set.zone == zone);
    call.page_up_to(LARGEST_PAGE_SIZE, "rrsets", RrSet::FILTERS, sets.map(|set| set.render(project)))
}

fn get(project: &mut Project, call: &Call) -> Result<Reply> {
    Reply::ok(json!({"rrset": named(project, call)?.render(project)}))
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        r#type: String,
        ttl: Option<Ttl>,
        records: Vec<Record>,
        #[serde(default)]
        labels: Labels,
    }
    let zone = primary_zone(project, call)?;
    let Request { name: owner, r#type: kind, ttl, records, labels } = call.json()?;
    require(TYPES.split(' ').any(|known| known == kind), "type", "is not a valid choice")?;
    check_owner(&owner, &zone.name)?;
    check_records(&kind, &records)?;
    for other in project.rrsets.iter().filter(|other| other.zone == zone.id && other.owner == owner) {
        if other.kind == kind {
            return Err(ApiError::not_unique("name", "an rrset with this name and type exists already"));
        }
        require(kind != "CNAME" && other.kind != "CNAME", "type", "a CNAME cannot share its name with other records")?;
    }
    project.check_quota::<RrSet>(1)?;
    let set = RrSet { zone: zone.id, owner, kind, ttl, records };
    let (name, zone) = (format!("{}/{}", set.host(&zone.name), set.kind), zone.id);
    let id = project.insert(name, labels, set);
    let action = project.start(job("create_rrset", zone, |_| ()).or_else(move |project| project.rrsets.remove(id)));
    Reply::created(json!({"rrset": project.render::<RrSet>(id)?, "action": project.actions.render(action)}))
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    let id = named(project, call)?.id;
    project.relabel::<RrSet>(id, None, call.labels_only()?)?;
    get(project, call)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    let set = changeable(project, call)?;
    require(set.made_by_client(), "rr_type", "the zone needs this rrset")?;
    let (id, zone) = (set.id, set.zone);
    project.run(job("delete_rrset", zone, move |project| project.rrsets.remove(id)))
}

fn set_records(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        records: Vec<Record>,
    }
    let (set, Request { records }) = (changeable(project, call)?, call.json()?);
    check_records(&set.kind, &records)?;
    project.run(changing("set_rrset_records", set, |set| set.records = records))
}

fn change_ttl(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        /// It may be null, but not left out.
        #[serde(deserialize_with = "Option::deserialize")]
        ttl: Option<Ttl>,
    }
    let (set, Request { ttl }) = (changeable(project, call)?, call.json()?);
    project.run(changing("change_rrset_ttl", set, move |set| set.ttl = ttl))
}

fn change_protection(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        change: bool,
    }
    let (set, Request { change }) = (named(project, call)?, call.json()?);
    project.run(changing("change_rrset_protection", set, move |set| set.protected = change))
}
