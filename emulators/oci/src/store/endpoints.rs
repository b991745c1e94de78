//! The five operations that most kinds have.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{DISPLAY_NAME, Head, Kind, Ocid, Phase, Tags};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, parse, take};
use crate::tenancy::Tenancy;

const LONGEST_NAME: usize = 255;
/// How many operations' time a deleted resource stays listed, unless its kind stays for good.
const AFTERLIFE: u32 = 10;

/// A kind whose request is its own body, less what the service fills in.
pub trait Create: Kind + DeserializeOwned {
    /// Checks the request, and fills in the rest.
    fn admit(&mut self, head: &Head, tenancy: &mut Tenancy, call: &Call) -> Result<()>;
}

pub trait Update: Kind + Clone {
    /// The request, less the display name and the tags.
    type Changes: DeserializeOwned;

    fn apply(&mut self, _changes: Self::Changes, _tenancy: &Tenancy, _call: &Call) -> Result<()> {
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub fn create<K: Create>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (head, mut body) = tenancy.draft::<K, K>(call, call.object()?)?;
    body.admit(&head, tenancy, call)?;
    let id = tenancy.provision(head, body);
    tenancy.show::<K>(&id)
}

pub fn get<K: Kind>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.find::<K>(call, call.id())?;
    tenancy.show::<K>(call.id())
}

pub fn list<K: Kind>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (compartment, mut entries) = (tenancy.scope(call)?, tenancy.listed::<K>(call)?);
    call.allow(&[K::FILTERS, &["compartmentId"]].concat())?;
    entries.retain(|entry| entry.head.compartment == compartment);
    if K::FILTERS.iter().any(|field| call.optional(field).is_some()) {
        entries.retain(|entry| call.matches(K::FILTERS, &entry.render(tenancy)));
    }
    call.page_of(tenancy, entries)
}

pub fn update<K: Update>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let entry = tenancy.target::<K>(call)?;
    let (head, changes) = tenancy.revise::<K, K::Changes>(&entry.head, call)?;
    let mut body = entry.body.clone();
    body.apply(changes, tenancy, call)?;
    tenancy.store.edit(call.id(), |entry| (entry.head, entry.body) = (head, body));
    tenancy.show::<K>(call.id())
}

pub fn delete<K: Kind>(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    tenancy.check_unused(&tenancy.target::<K>(call)?.head)?;
    tenancy.retire::<K>(call.id());
    Ok(Reply::empty())
}

impl Tenancy {
    /// Splits a request for a new resource into the fields that every kind has, and the rest.
    pub fn draft<K: Kind, R: DeserializeOwned>(
        &self,
        call: &Call,
        mut fields: Map<String, Value>,
    ) -> Result<(Head, R)> {
        let compartment: Ocid =
            take(&mut fields, "compartmentId")?.ok_or_else(|| ApiError::missing("compartmentId"))?;
        let name: Option<String> = take(&mut fields, K::NAME_FIELD)?;
        self.permit::<K>()?;
        self.check_compartment(&compartment)?;
        let name = match name {
            Some(name) => name,
            None if K::NAME_FIELD == DISPLAY_NAME => {
                format!("{}{}", K::NAME.replace('_', ""), self.store.next_number())
            }
            None => return Err(ApiError::missing(K::NAME_FIELD)),
        };
        check_name(&name)?;
        let mut head = Head::new::<K>(&compartment, &name, &call.region);
        head.tags = Tags::default().revised(&mut fields, self)?.stamped(&head.time_created);
        let rest = parse(fields.into())?;
        self.check_quota::<K>().map(|()| (head, rest))
    }

    /// Likewise for a request to change one.
    pub fn revise<K: Kind, R: DeserializeOwned>(&self, old: &Head, call: &Call) -> Result<(Head, R)> {
        let mut fields = call.object()?;
        let name = if K::NAME_FIELD == DISPLAY_NAME { take(&mut fields, DISPLAY_NAME)? } else { None };
        let name = name.unwrap_or_else(|| old.name.clone());
        check_name(&name)?;
        let tags = old.tags.revised(&mut fields, self)?;
        Ok((Head { name, tags, etag: super::new_etag(), ..old.clone() }, parse(fields.into())?))
    }

    pub fn provision<K: Kind>(&mut self, head: Head, body: K) -> Ocid {
        let id = self.store.insert(head, body);
        self.set_phase_after(1, &id, Phase::Ready);
        id
    }

    pub fn retire<K: Kind>(&mut self, id: &str) {
        self.store.set_phase(id, Phase::Deleting);
        self.set_phase_after(1, id, Phase::Deleted);
        if !K::STAYS_LISTED {
            self.set_phase_after(AFTERLIFE, id, Phase::Gone);
        }
    }

    /// Has no effect if the resource is further on by then.
    pub fn set_phase_after(&mut self, operations: u32, id: &str, phase: Phase) {
        let id = id.to_owned();
        self.after(operations, move |tenancy| {
            if tenancy.store.head(&id).is_some_and(|head| head.phase < phase) {
                tenancy.store.set_phase(&id, phase);
            }
        });
    }
}

fn check_name(name: &str) -> Result<()> {
    require(
        (1..=LONGEST_NAME).contains(&name.chars().count()),
        format!("A name must have 1 to {LONGEST_NAME} characters"),
    )
}
