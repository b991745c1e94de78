//! Where nodes pull their images from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::yaml::Node;
use crate::{Error, Problems, Result, SecretRef};

/// Each adds documents to every config.
const MAX_REGISTRIES: usize = 200;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Registry {
    pub username: Option<String>,
    /// A password or token. Every node's config holds it.
    pub password: Option<SecretRef>,
    /// URLs to try in order, before the registry itself. A mirror's credentials go under its own host.
    #[schemars(with = "Vec<String>")]
    pub mirrors: Vec<Url>,
}

/// A registry's host, with a port if it needs one, or `*` for the mirrors of every registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct RegistryHost(String);

impl RegistryHost {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RegistryHost {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if text == "*" || is_authority(&text) {
            return Ok(Self(text.to_lowercase()));
        }
        Err(Error::input("a registry is named by its host, such as docker.io or registry.example.com:5000"))
    }
}

/// What stands before an image's name, such as `registry.example.com/kubernetes`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct ImageRepository(String);

impl ImageRepository {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ImageRepository {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.trim().trim_end_matches('/');
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
        };
        let mut parts = text.split('/');
        if parts.next().is_some_and(is_authority) && parts.all(is_word) {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::input("an image repository is a host and a path, such as registry.example.com/kubernetes"))
    }
}

fn is_authority(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:[]".contains(&byte));
    is_plain && !text.ends_with(':') && Url::parse(&format!("https://{text}")).is_ok()
}

pub(super) fn check(registries: &mut BTreeMap<RegistryHost, Registry>, root: &Node, problems: &mut Problems) {
    if registries.len() > MAX_REGISTRIES {
        let error = Error::input(format!("{} registries are past the limit of {MAX_REGISTRIES}", registries.len()));
        problems.add(error.at(root.place_of(&["registries"])));
        registries.clear();
    }
    for (host, registry) in registries {
        let mut refuse =
            |message: &str| problems.add(Error::input(message).at(root.place_of(&["registries", &host.0])));
        if registry.username.is_some() != registry.password.is_some() {
            refuse("a registry's credentials are a `username` and a `password`");
        } else if registry.username.is_some() && host.0 == "*" {
            refuse("credentials belong to one registry, not to `*`");
        }
        if registry.mirrors.iter().any(|url| !matches!(url.scheme(), "http" | "https")) {
            refuse("a mirror is a URL that starts with https:// or http://");
        }
        if registry.mirrors.iter().any(|url| !url.username().is_empty() || url.password().is_some()) {
            refuse("a mirror's credentials go under its own host in `registries`, not in its URL");
        }
    }
}
