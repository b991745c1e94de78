//! Finds secrets in text, as they are, in base64 or encoded for a URL. The CLI's tests use it too.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Each spelling, and what it would give away.
#[derive(Default)]
pub struct Telltales(BTreeMap<String, String>);

impl Telltales {
    /// Of a key file, the first line of the key itself counts.
    pub fn add(&mut self, what: &str, secret: &str) {
        let Some(line) = secret.lines().find(|line| !line.starts_with(['#', '-'])) else { return };
        // Inside longer base64, it starts at one of three offsets.
        let encoded = (0..3).map(|offset| {
            let rest = &line.as_bytes()[offset..];
            BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3])
        });
        let in_url = url::form_urlencoded::byte_serialize(line.as_bytes()).collect();
        let in_path = line.replace('/', "%2F");
        self.0.extend(encoded.chain([line.to_owned(), in_url, in_path]).map(|text| (text, what.to_owned())));
    }

    /// Those whose names say that they hold a secret, or name a key's file.
    pub fn add_variables(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            if name.ends_with("_KEY_FILE") {
                self.add(name, &std::fs::read_to_string(value).unwrap_or_default());
            } else if ["_TOKEN", "_SECRET", "_KEY", "_PASSPHRASE"].iter().any(|end| name.ends_with(end)) {
                self.add(name, value);
            }
        }
    }

    /// A cluster's keys and tokens, in the shape of talosctl's `secrets.yaml`.
    pub fn add_bundle(&mut self, bundle: &Value) {
        for (name, value) in bundle.as_object().into_iter().flatten() {
            match (name.as_str(), value.as_str()) {
                (_, None) => self.add_bundle(value),
                ("id" | "crt", _) => {}
                ("key", Some(pem)) => {
                    let pem = BASE64_STANDARD.decode(pem).unwrap_or_default();
                    self.add("a private key of the cluster's", &String::from_utf8_lossy(&pem));
                }
                (_, Some(token)) => self.add(&format!("the cluster's {name}"), token),
            }
        }
    }

    /// What the text gives away, and in which line.
    pub fn find(&self, text: &str) -> Option<String> {
        let (spelling, what) = self.0.iter().find(|(spelling, _)| text.contains(*spelling))?;
        Some(format!("{what}, in: {}", text.lines().find(|line| line.contains(spelling))?))
    }
}
