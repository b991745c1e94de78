//! The OCI CLI's settings: its variables, and under them a profile of `~/.oci/config`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use talos_cloud_core::yaml::{MAX_FILE_BYTES, suggest};
use talos_cloud_core::{Environment, Error, Place, Result};

const DEFAULT: &str = "DEFAULT";

pub struct Profile<'a> {
    environment: &'a Environment,
    /// Says where a missing value was looked for.
    description: String,
    own: Section,
    inherited: Section,
}

/// A value, and where it came from. It has no `Debug`, as it may be a secret.
#[derive(Clone)]
pub struct Setting {
    pub text: String,
    name: String,
    place: Option<Place>,
}

type Section = BTreeMap<String, Setting>;

impl Setting {
    /// Runs a check whose error then names this setting.
    pub fn read<T>(&self, check: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        check(&self.text).map_err(|error| self.place.iter().fold(error.context(&self.name), Error::at))
    }
}

impl<'a> Profile<'a> {
    /// The file may be absent, unless a variable names it.
    pub fn load(chosen: Option<&str>, environment: &'a Environment) -> Result<Self> {
        let name = chosen.or(environment.get("OCI_CLI_PROFILE")).unwrap_or(DEFAULT);
        let usual = Some(expand("~/.oci/config", environment)).filter(|path| path.exists());
        let named = |variable| environment.get(variable).map(|path| expand(path, environment));
        let Some(path) = named("OCI_CLI_CONFIG_FILE").or(usual).or(named("OCI_CONFIG_FILE")) else {
            let description = "~/.oci/config, which does not exist".to_owned();
            return Ok(Self { environment, description, own: Section::new(), inherited: Section::new() });
        };

        let mut sections = parse(&path.display().to_string(), &read_text(&path)?)?;
        let Some(own) = sections.remove(name) else {
            let hint = suggest(name, sections.keys().map(String::as_str), "it has");
            return Err(Error::input(format!("{} has no profile `{name}`", path.display())).with_hint(hint));
        };
        let inherited = sections.remove(DEFAULT).unwrap_or_default();
        Ok(Self { environment, description: format!("the profile {name} of {}", path.display()), own, inherited })
    }

    pub fn variable(&self, name: &str) -> Option<Setting> {
        self.environment.get(name).map(|text| Setting { text: text.to_owned(), name: name.to_owned(), place: None })
    }

    pub fn entry(&self, key: &str) -> Option<Setting> {
        self.own.get(key).or(self.inherited.get(key)).filter(|setting| !setting.text.is_empty()).cloned()
    }

    /// How directly a key is given: by `DEFAULT`, the profile or a variable. `None`, the least, if it is not.
    pub fn nearness(&self, key: &str) -> Option<u8> {
        let in_file = || self.entry(key).map(|_| u8::from(self.own.contains_key(key)));
        self.variable(&variable_for(key)).map(|_| 2).or_else(in_file)
    }

    pub fn get(&self, key: &str) -> Option<Setting> {
        self.variable(&variable_for(key)).or_else(|| self.entry(key))
    }

    pub fn require(&self, key: &str) -> Result<Setting> {
        self.get(key).ok_or_else(|| {
            Error::input(format!("OCI needs `{key}`, and it is not in {} or {}", variable_for(key), self.description))
                .with_hint("`oci setup config` writes that file; so does the OCI Console under My profile, API keys")
        })
    }

    pub fn path(&self, text: &str) -> PathBuf {
        expand(text, self.environment)
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    if path.to_string_lossy().contains("-----BEGIN") {
        return Err(Error::input("it holds a key, where a file's name belongs")
            .with_hint("a key's text goes in OCI_CLI_KEY_CONTENT"));
    }
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_string(&mut text))
        .map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn variable_for(key: &str) -> String {
    format!("OCI_CLI_{}", key.to_uppercase())
}

fn expand(path: &str, environment: &Environment) -> PathBuf {
    match (path.strip_prefix("~/"), environment.get("HOME").or(environment.get("USERPROFILE"))) {
        (Some(rest), Some(home)) => Path::new(home).join(rest),
        _ => path.into(),
    }
}

/// INI as the OCI CLI reads it, and also with quotes or a comment around any value but a pass phrase.
fn parse(file: &str, text: &str) -> Result<BTreeMap<String, Section>> {
    let mut sections = BTreeMap::from([(DEFAULT.to_owned(), Section::new())]);
    let mut current = None;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let place = Place::new(file, index + 1, 1);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            current = Some(sections.entry(name.to_owned()).or_default());
            continue;
        }
        let (Some(section), Some((key, value))) = (current.as_mut(), line.split_once(['=', ':'])) else {
            return Err(Error::input("expected [PROFILE], or KEY=VALUE below one").at(&place));
        };
        let key = key.trim().to_lowercase();
        let mut value = value.trim();
        // The OCI Console's snippet ends `key_file` with `# TODO`, and people leave it there.
        if !key.starts_with("pass") {
            value = value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']);
        }
        let setting = Setting { text: value.to_owned(), name: format!("`{key}`"), place: Some(place) };
        section.insert(key, setting);
    }
    Ok(sections)
}
