//! The tags that the file asks for, within what OCI's limits leave beside ours.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use talos_cloud_core::{ClusterSpec, Error, Problems};

use crate::tags::{self, Tags};

/// OCI allows ten, and an instance has five of ours.
const MAX_FREEFORM: usize = 5;
/// OCI allows 64. An instance has two of ours, and a tenancy adds two to everything.
const MAX_DEFINED: usize = 60;
/// As JSON. OCI allows 5 KB, those others included.
const MAX_BYTES: usize = 4000;

pub fn read(
    freeform: BTreeMap<String, String>,
    defined: BTreeMap<String, BTreeMap<String, String>>,
    spec: &ClusterSpec,
    problems: &mut Problems,
) -> Tags {
    if freeform.len() > MAX_FREEFORM {
        let error = Error::input(format!("{} free-form tags are too many", freeform.len()));
        let hint = "OCI allows ten and talos-cloud sets five: make the rest defined tags";
        problems.add(error.at(spec.place_in_block(&["freeformTags"])).with_hint(hint));
    }
    let count: usize = defined.values().map(BTreeMap::len).sum();
    let bytes = json!([freeform, defined]).to_string().len();
    if count > MAX_DEFINED {
        let error = Error::input(format!("{count} defined tags are past the {MAX_DEFINED} that fit on OCI"));
        problems.add(error.at(spec.place_in_block(&["definedTags"])));
    } else if bytes > MAX_BYTES {
        let error = Error::input(format!("the tags take {bytes} bytes, past the {MAX_BYTES} that fit on OCI"));
        problems.add(error.at(spec.place_in_block(&[if count > 0 { "definedTags" } else { "freeformTags" }])));
    }
    let mut seen = BTreeSet::new();
    let mut check = |key: &str, value: &str, path: &[&str]| {
        let is_plain = key.bytes().all(|byte| byte.is_ascii_graphic() && !b".'".contains(&byte));
        let problem = if !is_plain || !(1..=100).contains(&key.len()) {
            format!("`{key}` cannot name a tag: use up to 100 ASCII characters, with no period, space or quote")
        } else if key.to_lowercase().starts_with(tags::PREFIX) || key.eq_ignore_ascii_case(tags::NAMESPACE) {
            format!("`{key}` is reserved for the tags by which talos-cloud finds the cluster")
        } else if !seen.insert(path.join(" ").to_lowercase()) {
            format!("`{key}` is given twice, as OCI ignores the case of tags' names")
        } else if value.chars().count() > 256 {
            format!("the value of the tag `{key}` is longer than 256 characters")
        } else {
            return;
        };
        problems.add(Error::input(problem).at(spec.place_in_block(path)));
    };
    let mut tags = Tags::default();
    for (key, value) in freeform {
        check(&key, &value, &["freeformTags", &key]);
        tags = tags.with(&key, value);
    }
    for (namespace, keys) in defined {
        check(&namespace, "", &["definedTags", &namespace]);
        for (key, value) in keys {
            check(&key, &value, &["definedTags", &namespace, &key]);
            tags = tags.with_defined(&namespace, &key, value);
        }
    }
    tags
}
