use std::fmt;

use super::parse_address;

/// A URL in the parts that Go splits it into. Any part may be empty, so most text is a URL of some sort.
#[derive(Default)]
pub(crate) struct Url {
    pub scheme: String,
    /// What follows the scheme when no slash does.
    opaque: String,
    /// With its `@`.
    user: String,
    /// With its port.
    pub host: String,
    pub path: String,
    /// With its `?`.
    query: String,
    fragment: String,
    /// Whether `//` was written, which `file:/a` leaves out.
    has_authority: bool,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        if text.starts_with(':') || text.contains(|letter: char| letter.is_ascii_control()) {
            return None;
        }
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (scheme, query, fragment) = (scheme.to_ascii_lowercase(), query.into(), escape(fragment)?);
        let mut url = Self { scheme, query, fragment, ..Self::default() };
        if !url.scheme.is_empty() && !rest.starts_with('/') {
            url.opaque = rest.into();
            return Some(url);
        }
        if rest.split('/').next().is_some_and(|segment| segment.contains(':')) {
            return None;
        }
        if let Some(after) = rest.strip_prefix("//").filter(|after| !url.scheme.is_empty() || !after.starts_with('/')) {
            let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
            let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
            if escape(user)? != user || !is_host(host) {
                return None;
            }
            (url.user, url.host, url.has_authority, rest) = (user.into(), host.into(), true, path);
        }
        url.path = escape(rest)?;
        Some(url)
    }

    pub fn hostname(&self) -> &str {
        split_port(&self.host).0
    }

    pub fn port(&self) -> &str {
        split_port(&self.host).1
    }

    /// Talos merges URLs part by part, so a path that the patch does not give stays.
    pub fn merge(self, patch: Self) -> Option<Self> {
        if !self.user.is_empty() && !patch.user.is_empty() {
            return None;
        }
        let pick = |old: String, new: String| if new.is_empty() { old } else { new };
        Some(Self {
            has_authority: patch.has_authority || patch.scheme.is_empty() || patch.path.is_empty(),
            scheme: pick(self.scheme, patch.scheme),
            opaque: pick(self.opaque, patch.opaque),
            user: pick(self.user, patch.user),
            host: pick(self.host, patch.host),
            path: pick(self.path, patch.path),
            query: pick(self.query, patch.query),
            fragment: pick(self.fragment, patch.fragment),
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, opaque, user, host, path, query, fragment, has_authority } = self;
        let only_if = |condition: bool, text| if condition { text } else { "" };
        write!(f, "{scheme}{}{opaque}", only_if(!scheme.is_empty(), ":"))?;
        if opaque.is_empty() {
            let named = !user.is_empty() || !host.is_empty();
            let slashes = only_if(named || (*has_authority && !scheme.is_empty() && !path.is_empty()), "//");
            let root = only_if(!host.is_empty() && !path.is_empty() && !path.starts_with('/'), "/");
            write!(f, "{slashes}{user}{host}{root}{path}")?;
        }
        write!(f, "{query}{}{fragment}", only_if(!fragment.is_empty(), "#"))
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""))
}

fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    let is_name = match name.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']').and_then(parse_address).is_some_and(|address| address.contains(':')),
        None => !name.contains(|letter| " %[\\^`{|}".contains(letter)),
    };
    is_name && port.bytes().all(|byte| byte.is_ascii_digit())
}

/// Escapes what may not stand in a URL, and refuses a `%` that starts no escape.
fn escape(text: &str) -> Option<String> {
    let starts_with_hex = |rest: &str| rest.get(..2).is_some_and(|code| hex::decode(code).is_ok());
    let escaped = text.bytes().map(|byte| match byte {
        b'!'..=b'~' if !b"\"#<>\\^`{|}".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    text.split('%').skip(1).all(starts_with_hex).then(|| escaped.collect())
}
