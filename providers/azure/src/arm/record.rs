//! A resource as Azure reports it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Id;
use crate::tags::Tags;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: Id,
    #[serde(default, deserialize_with = "region")]
    pub location: String,
    #[serde(default, deserialize_with = "tags")]
    pub tags: Tags,
    #[serde(default, deserialize_with = "or_default")]
    pub zones: Vec<String>,
    pub managed_by: Option<Id>,
    #[serde(default)]
    pub sku: Value,
    #[serde(default)]
    pub identity: Value,
    #[serde(default)]
    pub properties: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Creating,
    Updating,
    Ready,
    Failed,
    Deleting,
}

impl Life {
    /// Services invent states of their own, and none of those is final.
    pub fn named(state: &str) -> Self {
        match state.to_ascii_lowercase().as_str() {
            "succeeded" | "" => Self::Ready,
            "failed" | "canceled" | "cancelled" => Self::Failed,
            "creating" => Self::Creating,
            "deleting" => Self::Deleting,
            _ => Self::Updating,
        }
    }

    pub fn is_passing(self) -> bool {
        !matches!(self, Self::Ready | Self::Failed)
    }
}

impl Record {
    pub fn name(&self) -> String {
        self.id.name().to_lowercase()
    }

    /// A text among the properties, by JSON pointer. It is empty if absent.
    pub fn text(&self, pointer: &str) -> &str {
        text(&self.properties, pointer)
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        items(&self.properties, pointer)
    }

    /// Children that come inside their parent, such as a network's subnets.
    pub fn children(&self, pointer: &str) -> impl Iterator<Item = Self> {
        self.items(pointer).iter().filter_map(|child| Self::deserialize(child).ok())
    }

    pub fn life(&self) -> Life {
        Life::named(self.text("/provisioningState"))
    }

    pub fn activity(&self) -> String {
        format!("Azure is still {} it", self.text("/provisioningState").to_lowercase())
    }

    /// Of a public IP address, once Azure has chosen it.
    pub fn address(&self) -> Option<IpAddr> {
        self.text("/ipAddress").parse().ok()
    }

    /// A network interface's IPv4 address.
    pub fn private_address(&self) -> Option<IpAddr> {
        let addresses = self.items("/ipConfigurations").iter().map(|each| text(each, "/properties/privateIPAddress"));
        addresses.filter_map(|address| address.parse().ok()).find(IpAddr::is_ipv4)
    }
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Whether what Azure has holds all that was sent. Azure and the controllers add fields and members, and change case.
/// A list of plain values must match exactly, in any order.
pub fn covers(have: &Value, sent: &Value) -> bool {
    match (have, sent) {
        (_, Value::Object(sent)) => sent.iter().all(|(key, sent)| covers(&have[key], sent)),
        (Value::Array(have), Value::Array(sent)) => {
            (sent.iter().all(Value::is_object) || have.len() == sent.len())
                && sent.iter().all(|sent| have.iter().any(|have| covers(have, sent)))
        }
        (Value::Null, Value::Array(sent)) => sent.is_empty(),
        (Value::String(have), Value::String(sent)) => have.to_lowercase() == sent.to_lowercase(),
        _ => have == sent,
    }
}

/// Changes what Azure has so that it covers what is sent, and keeps the rest. A list's members are known by name or id.
pub fn overlay(have: &mut Value, sent: &Value) {
    match (have, sent) {
        (Value::Object(have), Value::Object(sent)) => {
            sent.iter().for_each(|(key, sent)| overlay(have.entry(key).or_insert(Value::Null), sent));
        }
        (Value::Array(have), Value::Array(sent)) if sent.iter().all(Value::is_object) => {
            for member in sent {
                let key = if member["name"].is_null() { "id" } else { "name" };
                match have.iter_mut().find(|known| covers(&known[key], &member[key])) {
                    Some(known) => overlay(known, member),
                    None => have.push(member.clone()),
                }
            }
        }
        (have, sent) => have.clone_from(sent),
    }
}

/// Azure writes null as readily as it leaves a field out.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A tag's value can be null too.
fn tags<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tags, D::Error> {
    let all: BTreeMap<String, Option<String>> = or_default(deserializer)?;
    Ok(Tags(all.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()))
}

/// Some services answer `UK South` for `uksouth`.
fn region<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(or_default::<_, String>(deserializer)?.replace(' ', "").to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tag_may_have_no_value() {
        let record = Record::deserialize(json!({"id": "/a", "tags": {"team": "web", "flag": null}})).unwrap();
        assert_eq!((record.tags.get("team"), record.tags.get("flag")), (Some("web"), Some("")));
    }

    #[test]
    fn additions_are_no_difference_except_in_a_plain_list() {
        let have = json!({"pools": [{"id": "/A"}, {"id": "/b"}], "from": ["x", "y"], "etag": 1});
        assert!(covers(&have, &json!({"pools": [{"id": "/a"}], "from": ["y", "x"], "none": []})));
        assert!(!covers(&have, &json!({"from": ["x"]})));
        assert!(!covers(&have, &json!({"pools": [{"id": "/c"}]})));
    }
}
