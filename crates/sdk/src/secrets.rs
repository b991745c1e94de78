//! Fetches the secrets that the file refers to.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;

use talos_cloud_core::spec::RegistryHost;
use talos_cloud_core::{Error, Result, Secret, SecretRef};
use talos_cloud_kube::git::Credentials;

use crate::Cluster;
use crate::files::read_text;

/// The name that Argo CD itself sends with a bare token.
const TOKEN_USER: &str = "x-access-token";
pub(crate) const PLACEHOLDER: &str = "placeholder";

#[derive(Clone)]
pub(crate) enum GitAccess {
    Real(Credentials),
    /// The reference is unset and a placeholder stands in, so there is nothing to try.
    Placeholder(Credentials),
}

/// The user's secrets that go into machine configs. A placeholder stands in for one that is absent.
#[derive(Clone, Default)]
pub(crate) struct References {
    pub registry_passwords: BTreeMap<RegistryHost, Secret>,
    pub tailscale_key: Option<Secret>,
}

impl Cluster {
    pub(crate) async fn git_access(&self) -> Result<GitAccess> {
        let spec = self.definition.spec();
        let Some(repository) = &spec.argocd.repository else { return Ok(GitAccess::Real(Credentials::None)) };
        let (key, reference) = match (&repository.ssh_key, &repository.password) {
            (Some(reference), _) => ("sshKey", reference),
            (None, Some(reference)) => ("password", reference),
            (None, None) => return Ok(GitAccess::Real(Credentials::None)),
        };
        let credentials = |text: &str| match repository.ssh_key {
            // SSH libraries insist on plain line ends, the last one included.
            Some(_) => Credentials::SshKey(Secret::new(text.lines().flat_map(|line| [line, "\n"]).collect::<String>())),
            None => {
                let in_url = Some(repository.url.parsed().username()).filter(|name| !name.is_empty());
                let username = repository.username.as_deref().or(in_url).unwrap_or(TOKEN_USER).to_owned();
                Credentials::Password { username, password: Secret::new(text) }
            }
        };
        let place = spec.place_of(&["argocd", "repository", key]);
        match fetch(reference, &self.definition.folder).await.map_err(|error| error.at(place))? {
            Fetched::Value(secret) => Ok(GitAccess::Real(credentials(secret.expose()))),
            Fetched::Unset(_) if self.placeholder_secrets => Ok(GitAccess::Placeholder(credentials(PLACEHOLDER))),
            Fetched::Unset(reason) => Err(Error::input(reason).context(key).at(place)),
        }
    }

    /// One that is unset is an error, or with `may_be_unset` is left out with a warning.
    pub(crate) async fn references(&self, may_be_unset: bool) -> Result<References> {
        let (spec, mut references) = (self.definition.spec(), References::default());
        for (host, registry) in &spec.registries {
            let Some(reference) = &registry.password else { continue };
            let (path, what) =
                (["registries", host.as_str(), "password"], format!("the password for {}", host.as_str()));
            let password = self.resolve(reference, &path, may_be_unset.then_some(what.as_str())).await?;
            references.registry_passwords.extend(password.map(|password| (host.clone(), password)));
        }
        if let Some(tailscale) = &spec.tailscale {
            let placeholder_for = may_be_unset.then_some("the Tailscale key");
            references.tailscale_key =
                self.resolve(&tailscale.auth_key, &["tailscale", "authKey"], placeholder_for).await?;
        }
        Ok(references)
    }

    async fn resolve(
        &self,
        reference: &SecretRef,
        path: &[&str],
        placeholder_for: Option<&str>,
    ) -> Result<Option<Secret>> {
        let place = self.definition.spec().place_of(path);
        match (fetch(reference, &self.definition.folder).await.map_err(|error| error.at(place))?, placeholder_for) {
            (Fetched::Value(secret), _) => Ok(Some(secret)),
            (Fetched::Unset(reason), Some(what)) => {
                self.events.warn(format!("{reason}, so a placeholder is {what}"));
                Ok(None)
            }
            (Fetched::Unset(reason), None) => Err(Error::input(reason).context(path.last().unwrap_or(&"")).at(place)),
        }
    }
}

enum Fetched {
    Value(Secret),
    Unset(String),
}

/// Editors and programs end their text with a line break, which is never part of the secret.
async fn fetch(reference: &SecretRef, folder: &Path) -> Result<Fetched> {
    let (text, source) = match reference {
        SecretRef::Literal(secret) => (secret.expose().to_owned(), "the value".to_owned()),
        SecretRef::Env(name) => (std::env::var(name).unwrap_or_default(), format!("the variable {name}")),
        SecretRef::File(path) => {
            let path = match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(path),
            };
            (if path.exists() { read_text(&path)? } else { String::new() }, format!("the file {}", path.display()))
        }
        SecretRef::Command(words) => return run(words, folder).await,
        _ => return Err(Error::input("this kind of secret reference is not supported")),
    };
    Ok(value_or_unset(&text, &source))
}

async fn run(words: &[String], folder: &Path) -> Result<Fetched> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::input("the command is empty"))?;
    let failed = |cause: std::io::Error| Error::input(format!("cannot run `{program}`: {cause}"));
    let folder = std::path::absolute(folder.join(".")).map_err(failed)?;
    let mut command =
        tokio::process::Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    // The terminal stays with the program, since a password manager may ask to be unlocked.
    command.args(arguments).current_dir(folder).stdout(Stdio::piped()).kill_on_drop(true);
    let child = match command.spawn() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Fetched::Unset(format!("the program `{program}` was not found")));
        }
        spawned => spawned.map_err(failed)?,
    };
    let output = child.wait_with_output().await.map_err(failed)?;
    if !output.status.success() {
        return Err(Error::input(format!("`{program}` failed ({})", output.status)));
    }
    Ok(value_or_unset(&String::from_utf8_lossy(&output.stdout), &format!("the output of `{program}`")))
}

fn value_or_unset(text: &str, source: &str) -> Fetched {
    match text.trim_end_matches(['\r', '\n']) {
        "" => Fetched::Unset(format!("{source} is missing or empty")),
        text => Fetched::Value(Secret::new(text)),
    }
}
