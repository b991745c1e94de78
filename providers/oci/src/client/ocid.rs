use std::fmt;

use serde::{Deserialize, Serialize};
use talos_cloud_core::{Error, Result};

/// Oracle's id of a resource: `ocid1.KIND.REALM.[REGION].UNIQUE`. Those in replies are taken as they come.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ocid(String);

impl Ocid {
    /// Reads one that a person has typed or pasted. The first of `kinds` names it in errors.
    pub fn parse(text: &str, kinds: &[&str]) -> Result<Self> {
        let (text, wanted) = (text.trim(), kinds.first().unwrap_or(&""));
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        match text.split('.').collect::<Vec<_>>()[..] {
            ["ocid1", kind, realm, _, .., unique] if is_plain && !realm.is_empty() && !unique.is_empty() => {
                if kinds.contains(&kind) {
                    Ok(Self(text.to_owned()))
                } else {
                    Err(Error::input(format!("this OCID is of the kind `{kind}`, and one of `{wanted}` is needed")))
                }
            }
            // It is not repeated, as a secret may have been pasted in its place.
            _ => Err(Error::input(format!("this is not an OCID, which looks like ocid1.{wanted}.oc1..aaaa"))
                .with_hint("copy all of it from the OCI Console, with no quotes or comment")),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn realm(&self) -> &str {
        self.0.split('.').nth(2).unwrap_or_default()
    }
}

impl fmt::Display for Ocid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
