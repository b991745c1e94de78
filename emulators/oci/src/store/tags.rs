//! Free-form and defined tags.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::{Result, require};
use crate::http::take;
use crate::identity::{self, AUTOMATIC_NAMESPACE, AUTOMATIC_TAGS};
use crate::tenancy::Tenancy;

const MOST_FREEFORM_TAGS: usize = 10;
const MOST_DEFINED_TAGS: usize = 64;
const MOST_BYTES: usize = 5 * 1024;
const LONGEST_VALUE: usize = 256;

#[derive(Clone, Default, Serialize)]
pub struct Tags {
    #[serde(rename = "freeformTags")]
    freeform: BTreeMap<String, String>,
    #[serde(rename = "definedTags")]
    defined: BTreeMap<String, BTreeMap<String, String>>,
}

impl Tags {
    /// Takes the tags out of a request. Each map that it has replaces the old one whole.
    pub fn revised(&self, fields: &mut Map<String, Value>, tenancy: &Tenancy) -> Result<Self> {
        let tags = Self {
            freeform: take(fields, "freeformTags")?.unwrap_or_else(|| self.freeform.clone()),
            defined: take(fields, "definedTags")?.unwrap_or_else(|| self.defined.clone()),
        };
        tags.check_limits()?;
        tags.each_defined().try_for_each(|(namespace, key, _)| identity::check_defined(tenancy, namespace, key))?;
        Ok(tags)
    }

    /// Adds the tags that a tenancy gives every new resource.
    pub fn stamped(mut self, time: &str) -> Self {
        let values = ["default/sandbox", time].map(str::to_owned);
        let automatic = AUTOMATIC_TAGS.map(str::to_owned).into_iter().zip(values);
        self.defined.entry(AUTOMATIC_NAMESPACE.to_owned()).or_default().extend(automatic);
        self
    }

    pub fn defined_value(&self, namespace: &str, key: &str) -> Option<&str> {
        let found =
            self.each_defined().find(|it| it.0.eq_ignore_ascii_case(namespace) && it.1.eq_ignore_ascii_case(key));
        found.map(|(.., value)| value)
    }

    fn each_defined(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let namespaces = self.defined.iter();
        namespaces.flat_map(|(name, tags)| tags.iter().map(move |(key, value)| (&**name, &**key, &**value)))
    }

    fn check_limits(&self) -> Result<()> {
        let keys: BTreeSet<_> = self.freeform.keys().map(|key| key.to_lowercase()).collect();
        require(keys.len() == self.freeform.len(), "Invalid tags: keys differ only by case")?;
        require(
            keys.len() <= MOST_FREEFORM_TAGS,
            format!("Invalid tags: more than {MOST_FREEFORM_TAGS} free-form tags"),
        )?;
        let defined = self.each_defined().count();
        require(defined <= MOST_DEFINED_TAGS, format!("Invalid tags: more than {MOST_DEFINED_TAGS} defined tags"))?;
        require(json!(self).to_string().len() <= MOST_BYTES, format!("Invalid tags: more than {MOST_BYTES} bytes"))?;
        keys.iter().try_for_each(|key| identity::check_tag_name(key))?;
        let mut values = self.freeform.values().map(String::as_str).chain(self.each_defined().map(|(.., value)| value));
        let fit = values.all(|value| value.chars().count() <= LONGEST_VALUE);
        require(fit, format!("Invalid tags: a value has more than {LONGEST_VALUE} characters"))
    }
}
