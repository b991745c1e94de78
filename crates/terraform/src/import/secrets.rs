//! Spots secrets in free-form values, where no type marks them. In doubt, a value counts as one.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::source::Value;
use super::yaml::{Data, Yaml};

const SECRET_WORDS: [&str; 7] = ["password", "passwd", "passphrase", "secret", "token", "credential", "authorization"];
const SECRET_ENDINGS: [&str; 9] = ["key", "auth", "pass", "pwd", "psk", "pin", "sig", "signature", "dsn"];
/// Names that point at a secret, or merely sound like one.
const HARMLESS_ENDINGS: [&str; 13] = [
    "name",
    "namespace",
    "file",
    "path",
    "ref",
    "ttl",
    "mode",
    "expiration",
    "pullsecrets",
    "existingsecret",
    "publickey",
    "topologykey",
    "mapping",
];
/// The last is `-----BEGIN` in base64.
const SECRET_MARKS: [&str; 6] = ["PRIVATE KEY", "AGE-SECRET-KEY-", "tskey-", "glpat-", "Bearer ", "LS0tLS1CRUdJT"];
const SHORTEST_KNOWN: usize = 8;
/// A shorter password may well be the name of the cluster or of a host too.
const SHORTEST_UNMISTAKABLE: usize = 16;
const SHORTEST_RANDOM: usize = 24;
pub const HIDDEN: &str = "(hidden)";

/// The values of variables that are named like secrets. Patches often repeat them.
pub struct Known {
    all: Search,
    unmistakable: Search,
}

/// Looks for any number of texts in one pass. Should they ever be too many for it, it finds one everywhere.
struct Search(Option<AhoCorasick>);

impl Search {
    fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        // The quicker kinds take hundreds of times the memory of their texts.
        Self(AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts).ok())
    }

    fn finds_in(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|search| search.is_match(text))
    }
}

impl Known {
    pub fn among(variables: &Value) -> Self {
        fn collect(name: &str, value: &Value, found: &mut Vec<String>) {
            match value {
                // Alone, `key` is a taint's.
                Value::Text(text) if name != "key" && is_secret_name(name) && text.len() >= SHORTEST_KNOWN => {
                    found.push(text.clone());
                }
                Value::List(items) => items.iter().for_each(|item| collect(name, item, found)),
                Value::Object(entries) => entries.iter().for_each(|(name, value)| collect(name, value, found)),
                _ => {}
            }
        }
        let mut found = Vec::new();
        collect("", variables, &mut found);
        let unmistakable = found.iter().filter(|text| text.len() >= SHORTEST_UNMISTAKABLE);
        Self { unmistakable: Search::new(unmistakable), all: Search::new(found.iter()) }
    }

    /// Takes out the entries that hold a secret, and returns their paths. It looks `depth` mappings deep for the
    /// smallest such entry.
    pub fn remove_from(&self, mapping: &mut Yaml, depth: usize) -> Vec<String> {
        let (mut removed, whole) = (Vec::new(), mapping.clone());
        mapping.map().retain(|key, value| {
            if !self.is_in_entry(&whole, key, value) {
                return true;
            }
            if depth > 1 && matches!(value.data, Data::Map(_)) && !is_secret_name(key) && !self.is_in_text(key) {
                removed.extend(self.remove_from(value, depth - 1).iter().map(|inner| format!("{key}.{inner}")));
                return !value.is_empty();
            }
            removed.push(self.shown(key).to_owned());
            false
        });
        removed
    }

    pub fn is_in(&self, value: &Yaml) -> bool {
        match &value.data {
            Data::Plain(text) | Data::Text(text) => self.is_in_text(text),
            Data::List(items) => items.iter().any(|item| self.is_in(item)),
            Data::Map(entries) => entries.iter().any(|(key, inner)| self.is_in_entry(value, key, inner)),
        }
    }

    fn is_in_entry(&self, mapping: &Yaml, key: &str, value: &Yaml) -> bool {
        let sibling = |key| mapping.get(key).and_then(Yaml::spelling);
        let is_named = match key {
            "key" => sibling("effect").or(sibling("operator")).is_none(),
            "value" | "content" | "contents" => {
                ["name", "path", "mountPath"].into_iter().filter_map(sibling).any(is_secret_name)
            }
            "data" | "stringData" => sibling("kind") == Some("Secret"),
            _ => is_secret_name(key),
        };
        is_named && has_substance(value) || self.is_in_text(key) || self.is_in(value)
    }

    /// The test for ordinary settings, which a false alarm would take out of the file.
    pub fn is_surely_in(&self, text: &str) -> bool {
        self.unmistakable.finds_in(text) || has_form_of_secret(text)
    }

    /// A piece of free-form text, as a finding may repeat it.
    pub fn shown<'a>(&self, text: &'a str) -> &'a str {
        if self.is_in_text(text) { HIDDEN } else { text }
    }

    /// The text may be a file, a manifest, a command line or a variable of its own.
    pub fn is_in_text(&self, text: &str) -> bool {
        self.all.finds_in(text)
            || has_form_of_secret(text)
            || assigns_secret(text)
            || is_secret_manifest(text)
            || text.split(|letter: char| !letter.is_ascii_alphanumeric()).any(looks_random)
    }
}

/// A name, as an error may repeat it before the file's secrets are known.
pub fn quoted(name: &str) -> String {
    if has_form_of_secret(name) { HIDDEN.to_owned() } else { format!("{name:?}") }
}

fn has_form_of_secret(text: &str) -> bool {
    SECRET_MARKS.iter().any(|mark| text.contains(mark)) || has_url_with_credentials(text)
}

pub fn has_url_with_credentials(text: &str) -> bool {
    // A password may have a slash in it, and a path may have an `@`. Only a port has a colon and then digits alone.
    let has_login = |(scheme, rest): (&str, &str)| {
        rest.split_once('@').is_some_and(|(before, _)| match before.split_once('/') {
            Some((host, _)) => host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err()),
            None => before.contains(':') || !scheme.ends_with("ssh"),
        })
    };
    text.split_whitespace().filter(|word| word.contains("://")).any(|word| {
        word.split("://").zip(word.split("://").skip(1)).any(has_login)
            || word.split_once('?').is_some_and(|(_, query)| assigns_secret(query))
    })
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '_'], "");
    !HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && (SECRET_WORDS.iter().any(|word| name.contains(word))
            || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

/// Whether it has more than switches and blanks.
fn has_substance(value: &Yaml) -> bool {
    value.spelling().is_some_and(|text| !is_switch(text)) || value.children().any(has_substance)
}

fn is_switch(text: &str) -> bool {
    matches!(text, "" | "true" | "false" | "null" | "delete")
}

/// Finds `NAME=VALUE` and `NAME: VALUE`, with or without quotes.
fn assigns_secret(text: &str) -> bool {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    text.match_indices([':', '=']).any(|(at, _)| {
        let name = text[..at].trim_end_matches([' ', '"', '\'']).rsplit(|letter| !is_in_name(letter)).next();
        let mut value = text[at + 1..].split([' ', '"', '\'', '\n', ',']).filter(|word| !word.is_empty());
        name.is_some_and(is_secret_name) && value.next().is_some_and(|word| !is_switch(word))
    })
}

/// Finds a Secret, and a container's variable that is named like one and given its value.
fn is_secret_manifest(text: &str) -> bool {
    let bare = text.replace([' ', '"', '\''], "");
    let entries = Vec::from_iter(bare.split(['\n', ',', '{', '}']).map(|entry| entry.trim_start_matches('-')));
    let is_given = |(name, next): (&&str, &&str)| {
        name.strip_prefix("name:").is_some_and(is_secret_name) && next.starts_with("value:")
    };
    entries.contains(&"kind:Secret") || entries.iter().zip(entries.iter().skip(1)).any(is_given)
}

/// Digests and ids have letters of one case, and names in camel case have few digits or capitals.
fn looks_random(word: &str) -> bool {
    let count = |is_wanted: fn(&u8) -> bool| word.bytes().filter(is_wanted).count();
    word.len() >= SHORTEST_RANDOM
        && count(u8::is_ascii_digit) > 0
        && count(u8::is_ascii_lowercase).min(count(u8::is_ascii_uppercase)) * 4 >= word.len()
}
