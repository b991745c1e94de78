//! What a caller can see of the store, and what keeps a resource from changing.

use std::time::Duration;

use super::{Entry, Head, Kind, Phase};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply};
use crate::identity::Compartment;
use crate::tenancy::Tenancy;

impl Tenancy {
    pub fn find<K: Kind>(&self, call: &Call, id: &str) -> Result<&Entry<K>> {
        self.permit::<K>()?;
        let entry = self.store.get(id).filter(|entry| entry.head.is_visible(call, self.options.read_lag));
        entry.ok_or_else(ApiError::not_found)
    }

    /// A resource that a request wants to use.
    pub fn ready<K: Kind>(&self, call: &Call, id: &str) -> Result<&Entry<K>> {
        let entry = self.find::<K>(call, id)?;
        match entry.head.phase {
            Phase::Ready => Ok(entry),
            Phase::Deleted => Err(ApiError::not_found()),
            _ => Err(ApiError::incorrect_state(format!("{} {id} is in the state {}", K::NAME, entry.state()))),
        }
    }

    /// The resource in the path, if it is ready and has the etag that the caller expects.
    pub fn target<K: Kind>(&self, call: &Call) -> Result<&Entry<K>> {
        let entry = self.ready::<K>(call, call.id())?;
        call.check_etag(&entry.head.etag).map(|()| entry)
    }

    /// Newest first.
    pub fn listed<K: Kind>(&self, call: &Call) -> Result<Vec<&Entry<K>>> {
        self.permit::<K>()?;
        let mut entries: Vec<_> =
            self.store.all().filter(|it| it.head.is_visible(call, self.options.list_lag)).collect();
        entries.reverse();
        Ok(entries)
    }

    /// The compartment in the query.
    pub fn scope<'a>(&self, call: &'a Call) -> Result<&'a str> {
        let id = call.required("compartmentId")?;
        self.check_compartment(id).map(|()| id)
    }

    pub fn check_compartment(&self, id: &str) -> Result<()> {
        self.store.get::<Compartment>(id).map(drop).ok_or_else(ApiError::not_found)
    }

    pub fn permit<K: Kind>(&self) -> Result<()> {
        if self.forbidden.contains(K::NAME) { Err(ApiError::not_found()) } else { Ok(()) }
    }

    pub fn check_quota<K: Kind>(&self) -> Result<()> {
        let used = || self.store.live::<K>().filter(|entry| entry.head.made_at.is_some()).count();
        match self.quotas.get(K::NAME) {
            Some(limit) if used() >= *limit => {
                Err(ApiError::limit_exceeded(&format!("{}-count", K::NAME.replace('_', "-"))))
            }
            _ => Ok(()),
        }
    }

    /// Refuses to delete what came with another resource, or what another uses.
    pub fn check_unused(&self, head: &Head) -> Result<()> {
        let Head { id, kind, .. } = head;
        if let Some(parent) = &head.parent {
            return Err(ApiError::conflict(format!("The {kind} {id} belongs to {parent}, and is deleted with it")));
        }
        let others = self.store.everything().filter(|it| it.head().is_live() && it.head().parent.as_ref() != Some(id));
        match others.into_iter().find(|other| other.uses().contains(&id)).map(|user| user.head()) {
            Some(user) => {
                Err(ApiError::conflict(format!("The {kind} {id} is associated with {} that is in use", user.id)))
            }
            None => Ok(()),
        }
    }

    /// The resource as a reply, whether or not a read could see it yet.
    pub fn show<K: Kind>(&self, id: &str) -> Result<Reply> {
        let entry = self.store.get::<K>(id).ok_or_else(ApiError::not_found)?;
        Ok(Reply::json(entry.render(self)).header("etag", &entry.head.etag))
    }
}

impl Head {
    pub fn is_older_than(&self, lag: Duration) -> bool {
        self.made_at.is_none_or(|made_at| made_at.elapsed() >= lag)
    }

    fn is_visible(&self, call: &Call, lag: Duration) -> bool {
        self.phase != Phase::Gone && self.is_older_than(lag) && self.region.as_ref().is_none_or(|it| *it == call.region)
    }
}
