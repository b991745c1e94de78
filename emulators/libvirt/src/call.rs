//! A command line, read as virsh reads it.

use std::collections::BTreeMap;

use crate::commands::{COMMANDS, Command};
use crate::file::Content;
use crate::xml::Element;

/// An error is what virsh prints after its first `error: `.
pub type Result<T> = std::result::Result<T, String>;

pub enum Reply {
    /// Printed unless virsh is quiet.
    Notice(String),
    Text(String),
    Download {
        path: String,
        bytes: Vec<u8>,
    },
}

pub struct Call {
    pub uri: String,
    pub quiet: bool,
    pub command: &'static Command,
    /// The file at [`Call::input_path`], if the caller could read it.
    pub input: Option<Content>,
    /// A flag's value is empty.
    options: BTreeMap<&'static str, String>,
}

impl Call {
    pub fn parse(arguments: &[String], default_uri: &str) -> Result<Self> {
        let mut words = arguments.iter().map(String::as_str);
        let (mut uri, mut quiet) = (if default_uri.is_empty() { "qemu:///system" } else { default_uri }, false);
        let name = loop {
            match words.next().ok_or("the sandbox's virsh has no shell; give it a command")? {
                "-q" | "--quiet" => quiet = true,
                "-c" | "--connect" => uri = words.next().ok_or("option '-c'/'--connect' requires an argument")?,
                word if word.starts_with("--connect=") => uri = &word["--connect=".len()..],
                word if word.starts_with('-') => return Err(format!("unsupported option '{word}'. See --help.")),
                word => break word,
            }
        };
        let command = COMMANDS.iter().find(|command| command.name == name);
        let command = command.ok_or_else(|| format!("unknown command: '{name}'"))?;
        Ok(Self { uri: uri.to_owned(), quiet, command, input: None, options: read_options(command, words)? })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains_key(option)
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// The value of a required option.
    pub fn text(&self, option: &str) -> &str {
        self.get(option).unwrap_or_default()
    }

    /// The caller's file that the command reads.
    pub fn input_path(&self) -> Option<&str> {
        let xml = self.get("xml").filter(|xml| !xml.starts_with('<'));
        self.get("file").filter(|_| self.command.write).or(xml)
    }

    pub fn input_text(&self) -> Result<String> {
        let missing =
            || format!("Failed to open file '{}': No such file or directory", self.input_path().unwrap_or(""));
        self.input.as_ref().map(Content::text).ok_or_else(missing)
    }

    /// Whether it applies to what runs, and whether to the definition. With no flag it follows the present state.
    pub fn scope(&self, is_running: bool) -> (bool, bool) {
        match (self.has("live"), self.has("config")) {
            (false, false) => (is_running, !is_running),
            chosen => chosen,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.uri.split('/').nth(2).is_some_and(|host| !["", "localhost"].contains(&host))
    }

    /// `system` or `session`, if the URI is right.
    pub fn uri_path(&self) -> &str {
        self.uri.splitn(4, '/').nth(3).and_then(|path| path.split('?').next()).unwrap_or_default()
    }

    /// For the journal: the command, then whatever it names.
    pub fn path(&self) -> String {
        let defines = self.input.as_ref().filter(|_| self.command.name != "vol-upload");
        let defined = defines.and_then(|input| Element::parse(&input.text()).ok()).unwrap_or_default();
        let named = ["domain", "network", "pool", "vol", "name"].map(|option| self.text(option));
        let parts = [self.command.name].into_iter().chain(named).chain([defined.at("name").text.as_str()]);
        parts.filter(|part| !part.is_empty()).map(|part| format!("/{}", part.trim_start_matches('/'))).collect()
    }
}

/// A word with no option before it goes to the first option that takes a value and has none yet.
fn read_options<'a>(
    command: &Command,
    mut words: impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<&'static str, String>> {
    let (mut options, mut only_data) = (BTreeMap::new(), false);
    let takes_value = |usage: &str| !usage.starts_with("--");
    while let Some(word) = words.next() {
        let (name, value) = match word.strip_prefix("--").filter(|_| !only_data) {
            Some("") => {
                only_data = true;
                continue;
            }
            Some(option) => {
                let (given, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
                let known = command.options().find(|(name, _)| *name == given);
                let unknown = || format!("command '{}' doesn't support option --{given}", command.name);
                let (name, usage) = known.ok_or_else(unknown)?;
                let value = if takes_value(usage) { value.or_else(|| words.next()) } else { Some("") };
                (name, value.ok_or_else(|| format!("expected syntax: --{name} <string>"))?)
            }
            None => {
                let free = command.options().find(|(name, usage)| takes_value(usage) && !options.contains_key(name));
                (free.ok_or_else(|| format!("unexpected data '{word}'"))?.0, word)
            }
        };
        if options.insert(name, value.to_owned()).is_some() {
            return Err(format!("option --{name} already seen"));
        }
    }
    let missing = command.options().filter(|(name, usage)| usage.starts_with('<') && !options.contains_key(name));
    let missing: Vec<_> =
        missing.map(|(_, usage)| format!("command '{}' requires {usage} option", command.name)).collect();
    if missing.is_empty() { Ok(options) } else { Err(missing.join("\nerror: ")) }
}
