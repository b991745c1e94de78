use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::name::is_dns_name;
use crate::yaml::Node;
use crate::{Error, Problems, Result, SecretRef};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArgoCd {
    /// `false` leaves Argo CD out, or to whoever has installed it.
    enabled: Option<bool>,
    /// The name of the Helm release. Default: argocd.
    release: Option<String>,
    /// Default: argocd.
    namespace: Option<String>,
    /// The name of the root Application. Default: root.
    root_application: Option<String>,
    /// The version of the argo-cd chart. The default is pinned when the cluster is created.
    pub chart_version: Option<ChartVersion>,
    /// A local chart, as a folder or an archive, in place of the published one.
    pub chart: Option<PathBuf>,
    /// Helm values, merged over ours. Helm stores them readably, so keep secrets out.
    pub values: serde_json::Map<String, serde_json::Value>,
    pub repository: Option<Repository>,
}

/// The Git repository that Argo CD reads.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repository {
    /// https://host/path, ssh://user@host/path or user@host:path.
    pub url: GitUrl,
    pub username: Option<String>,
    /// A password or an access token, for an HTTPS URL.
    pub password: Option<SecretRef>,
    /// A private key without a passphrase, for an SSH URL.
    pub ssh_key: Option<SecretRef>,
    /// The server's lines from ssh-keyscan, for an SSH server that Argo CD does not know.
    pub known_hosts: Option<String>,
    /// The folder that the root Application deploys. Without it there is no root Application.
    pub path: Option<String>,
    /// The branch, tag or commit to follow. Default: HEAD.
    pub revision: Option<String>,
}

impl fmt::Debug for ArgoCd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArgoCd").field("repository", &self.repository).finish_non_exhaustive()
    }
}

impl ArgoCd {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub fn release(&self) -> &str {
        self.release.as_deref().unwrap_or("argocd")
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("argocd")
    }

    pub fn root_application(&self) -> &str {
        self.root_application.as_deref().unwrap_or("root")
    }

    pub(super) fn check(&self, root: &Node, problems: &mut Problems) {
        let names = [
            ("release", self.release()),
            ("namespace", self.namespace()),
            ("rootApplication", self.root_application()),
        ];
        for (key, _) in names.into_iter().filter(|(_, name)| !is_dns_name(name)) {
            let error = Error::input(format!("`{key}` is a name of lower-case letters, digits and hyphens"));
            problems.add(error.at(root.place_of(&["argocd", key])));
        }
        if self.chart.is_some() && self.chart_version.is_some() {
            let error = Error::input("give `chart` or `chartVersion`, not both");
            problems.add(error.at(root.place_of(&["argocd", "chart"])));
        }
        let Some(repository) = &self.repository else { return };
        let written = |key| root.get("argocd").and_then(|block| block.get("repository")?.get(key)).is_some();
        let is_ssh = repository.url.is_ssh();
        let has_user = !repository.url.parsed().username().is_empty();
        let escapes = |path: &String| path.starts_with('/') || path.split('/').any(|part| part == "..");
        for (wrong, key, message) in [
            (is_ssh && repository.password.is_some(), "password", "an SSH URL takes `sshKey`, not `password`"),
            (is_ssh && !written("sshKey") && !written("password"), "url", "an SSH URL needs `sshKey`"),
            (!is_ssh && repository.ssh_key.is_some(), "sshKey", "an HTTPS URL takes `password`, not `sshKey`"),
            (
                !is_ssh && repository.username.is_some() && !written("password"),
                "username",
                "`username` needs `password`",
            ),
            (
                !is_ssh && has_user && !written("password"),
                "url",
                "what stands before the `@` would show in logs and in Argo CD: remove it, or move a token to `password`",
            ),
            (repository.path.as_ref().is_some_and(escapes), "path", "`path` is relative to the top of the repository"),
        ] {
            if wrong {
                problems.add(Error::input(message).at(root.place_of(&["argocd", "repository", key])));
            }
        }
    }
}

/// A chart's version, with or without the `v`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct ChartVersion(semver::Version);

impl ChartVersion {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }
}

impl TryFrom<String> for ChartVersion {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        crate::version::parse(&text, "10.1.1").map(Self)
    }
}

impl From<ChartVersion> for String {
    fn from(version: ChartVersion) -> Self {
        version.0.to_string()
    }
}

/// A repository's address. Argo CD matches credentials by its spelling, so that is kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct GitUrl {
    written: String,
    #[schemars(skip)]
    parsed: Url,
}

impl GitUrl {
    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// As an http, https or ssh URL.
    pub fn parsed(&self) -> &Url {
        &self.parsed
    }

    pub fn is_ssh(&self) -> bool {
        self.parsed.scheme() == "ssh"
    }

    /// The path that an SSH server is asked for. In `user@host:path` it is relative to the user's home.
    pub fn ssh_path(&self) -> &str {
        match self.written.split_once(':') {
            Some((_, path)) if !path.starts_with("//") => path,
            _ => self.parsed.path(),
        }
    }
}

impl TryFrom<String> for GitUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let written = text.trim().to_owned();
        let parsed = match written.split_once(':') {
            Some((host, path)) if host.contains('@') && !path.starts_with("//") => {
                format!("ssh://{host}/{path}").parse()
            }
            _ => written.parse::<Url>(),
        };
        match parsed {
            Ok(url) if url.password().is_some() => {
                Err(Error::input("the URL holds a password, which would show in Argo CD: move it to `password`"))
            }
            Ok(parsed) if parsed.has_host() && matches!(parsed.scheme(), "https" | "http" | "ssh") => {
                Ok(Self { written, parsed })
            }
            _ => Err(Error::input("expected https://host/path, ssh://user@host/path or user@host:path")),
        }
    }
}
