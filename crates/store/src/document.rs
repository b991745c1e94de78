//! What a state file holds: a state's own fields, beside the few that the store needs.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talos_cloud_core::{Error, Result};
use talos_cloud_snapshot::Recipients;

use crate::Location;
use crate::keys::{self, Keys};

const FORMAT: u32 = 1;

/// All that every format of a stored file has.
#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub format: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Document {
    format: u32,
    /// The public keys that it is encrypted to, which an age file does not tell. With none, it is plain.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub readers: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Standing::is_live")]
    pub standing: Standing,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Standing {
    #[default]
    Live,
    /// There is no state. In a bucket this stands in for a deletion, which could not be made conditional.
    Vacant,
    /// A copy from that store, which is not to be used while the original may be.
    ArrivingFrom(String),
    /// Only a signpost to that store.
    MovedTo(String),
}

impl Standing {
    pub fn is_live(&self) -> bool {
        *self == Self::Live
    }
}

impl Document {
    pub fn empty(standing: Standing) -> Self {
        Self { format: FORMAT, readers: BTreeSet::new(), standing, fields: Map::new() }
    }

    pub fn with_standing(&self, standing: Standing) -> Self {
        Self { standing, ..self.clone() }
    }

    /// With the readers that it has, and with our keys if none of those is ours, as when it is new or was plain.
    pub fn readable_with(mut self, keys: &Keys) -> Self {
        if keys.public().next().is_none() {
            self.readers.clear();
        } else if !keys.public().any(|key| self.readers.contains(key)) {
            self.readers.extend(keys.public().cloned());
        }
        self
    }

    /// A wrong key is an error of input. Content that cannot be used is refused.
    pub fn decode(bytes: &[u8], keys: &Keys, location: &Location) -> Result<Self> {
        if keys::is_encrypted(bytes) {
            return Self::parse(&keys.decrypt(bytes, location)?, location);
        }
        if location.path().is_none() {
            return Err(Error::refused(format!("{location} is not encrypted, so it is not trusted"))
                .with_hint("put back a good copy. `talos-cloud state move` is what brings a plain state to a bucket"));
        }
        Ok(Self { readers: BTreeSet::new(), ..Self::parse(bytes, location)? })
    }

    fn parse(json: &[u8], location: &Location) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // serde's own message may quote a key.
        let near = |cause: serde_json::Error| damaged(location, &format!(" near line {}", cause.line()));
        match serde_json::from_slice::<Versioned>(json).map_err(near)?.format {
            FORMAT => serde_json::from_slice(json).map_err(near),
            other => Err(too_new(format!(
                "the state file {location} has format {other}, and this version reads format {FORMAT}"
            ))),
        }
    }

    /// Encrypted bytes differ each time, so no two writes to a bucket have the same ETag.
    pub fn encode(&self, location: &Location) -> Result<Bytes> {
        let failed = |cause: std::io::Error| Error::permanent(format!("cannot write {location}: {cause}"));
        let json = serde_json::to_vec_pretty(self).map_err(|cause| failed(cause.into()))?;
        if self.readers.is_empty() && location.path().is_some() {
            return Ok(json.into());
        }
        let readers = Recipients::parse(&Vec::from_iter(self.readers.clone()));
        let readers = readers.map_err(|_| damaged(location, ": one of its readers is not a public key"))?;
        Ok(keys::encrypt(&json, &readers).map_err(failed)?.into())
    }

    /// Fails if the state is elsewhere, or on its way.
    pub fn check_is_here(&self, location: &Location) -> Result<()> {
        match &self.standing {
            Standing::Live | Standing::Vacant => Ok(()),
            Standing::MovedTo(store) => Err(Error::input(format!("the state {location} has moved to {store}"))
                .with_hint("name that place with --state, or in TALOS_CLOUD_STATE")),
            Standing::ArrivingFrom(store) => {
                Err(Error::input(format!("the move of the state from {store} to {location} is not finished"))
                    .with_hint("run the same `talos-cloud state move` again"))
            }
        }
    }

    /// A state with a field that `T` lacks is refused, since the next save would drop it.
    pub fn state<T: DeserializeOwned + Serialize>(self, location: &Location) -> Result<Option<T>> {
        self.check_is_here(location)?;
        if !self.standing.is_live() {
            return Ok(None);
        }
        let (stored, wrong) = (Value::Object(self.fields), |_| damaged(location, ": a field is missing or wrong"));
        let state = T::deserialize(&stored).map_err(wrong)?;
        match first_lost(&stored, &serde_json::to_value(&state).map_err(wrong)?) {
            None => Ok(Some(state)),
            Some(path) => {
                Err(too_new(format!("the state file {location} has the field {path:?}, which this version lacks")))
            }
        }
    }
}

/// The path of a field that `stored` has and `saved` lacks. An empty one says no more than its absence.
fn first_lost(stored: &Value, saved: &Value) -> Option<String> {
    let lost_in = |step: &str, stored: &Value, saved: Option<&Value>| match saved {
        Some(saved) => first_lost(stored, saved).map(|rest| format!("{step}.{rest}")),
        None => {
            (![Value::Null, json!(false), json!(""), json!([]), json!({})].contains(stored)).then(|| step.to_owned())
        }
    };
    match stored {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| lost_in(key, value, saved.get(key))),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| lost_in(&index.to_string(), item, saved.get(index)))
        }
        _ => None,
    }
}

pub(crate) fn too_new(message: String) -> Error {
    Error::refused(message).with_hint("use a newer talos-cloud")
}

pub(crate) fn damaged(location: &Location, how: &str) -> Error {
    Error::refused(format!("the state file {location} is damaged{how}"))
        .with_hint("put back a good copy: a cluster's holds its only keys. Nothing was changed")
}
