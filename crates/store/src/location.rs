//! Names of the places where state is kept. No error quotes a URL, since a pasted one may hold a token.

use std::fmt;
use std::path::{Path, PathBuf};

use object_store::path::Path as Key;
use serde::{Serialize, Serializer};
use talos_cloud_core::{Error, Result};
use url::Url;

const AZURE_HOST: &str = ".blob.core.windows.net";

/// A path on this machine, or a URL that holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Path(PathBuf),
    Url(String),
}

impl Location {
    /// `None` if it is in a bucket.
    pub fn path(&self) -> Option<&Path> {
        match &self.0 {
            Form::Path(path) => Some(path),
            Form::Url(_) => None,
        }
    }

    pub(crate) fn folder(path: &Path) -> Self {
        Self(Form::Path(path.to_owned()))
    }

    pub(crate) fn join(&self, below: &str) -> Self {
        Self(match &self.0 {
            Form::Path(path) => Form::Path(path.join(below)),
            Form::Url(url) => Form::Url(format!("{url}/{below}")),
        })
    }

    /// The same text from every working directory, once the folder exists.
    pub(crate) fn canonical(&self) -> String {
        let resolved = self.path().and_then(|path| path.canonicalize().ok());
        resolved.map_or_else(|| self.to_string(), |path| path.display().to_string())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Path(path) => write!(f, "{}", path.display()),
            Form::Url(url) => f.write_str(url),
        }
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A prefix in a bucket.
#[derive(Clone)]
pub(crate) struct Address {
    pub service: Service,
    pub bucket: String,
    pub prefix: Key,
    pub location: Location,
}

#[derive(Clone)]
pub(crate) enum Service {
    S3,
    /// With the storage account, if the URL names it.
    Azure(Option<String>),
}

impl Address {
    /// `None` for a folder. What may be a mistyped URL is an error, lest the keys end up in a folder of that name.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let text = text.trim();
        if text.is_empty() {
            return Err(mistake("is empty"));
        }
        if !may_be_url(text) {
            return Ok(None);
        }
        let url = Url::parse(text).ok().filter(Url::has_host).ok_or_else(|| mistake("is not a whole URL"))?;
        if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
            let hint = "give credentials in variables, such as AWS_SECRET_ACCESS_KEY or AZURE_STORAGE_SAS_TOKEN";
            return Err(mistake("may hold neither a login, nor `?`, nor `#`").with_hint(hint));
        }
        let (host, path) = (url.host_str().unwrap_or_default(), url.path().trim_start_matches('/'));
        let (service, bucket, prefix, start) = match (url.scheme(), host.strip_suffix(AZURE_HOST)) {
            _ if url.port().is_some() => return Err(names_a_server()),
            ("s3", _) => (Service::S3, host, path, "s3://".to_owned()),
            ("az", _) => (Service::Azure(None), host, path, "az://".to_owned()),
            ("https", Some(account)) => {
                let (container, prefix) = path.split_once('/').unwrap_or((path, ""));
                (Service::Azure(Some(account.to_owned())), container, prefix, format!("https://{host}/"))
            }
            ("http" | "https", _) => return Err(names_a_server()),
            (other, _) => return Err(mistake(&format!("has the unknown scheme `{other}`"))),
        };
        if bucket.is_empty() || !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)) {
            return Err(mistake("does not start with the name of a bucket"));
        }
        let prefix = Key::from_url_path(prefix).map_err(|_| mistake("has an empty or unreadable part in its path"))?;
        let location = Location(Form::Url(format!("{start}{bucket}/{prefix}").trim_end_matches('/').to_owned()));
        Ok(Some(Self { service, bucket: bucket.to_owned(), prefix, location }))
    }
}

/// `s3:/bucket` and `s3//bucket` too, but not `C:\state`.
fn may_be_url(text: &str) -> bool {
    let (head, rest) = text.split_once('/').unwrap_or((text, ""));
    let has_drive = cfg!(windows) && head.find(':') == Some(1);
    head.contains(':') && !has_drive || rest.starts_with('/') && !head.is_empty() && !head.starts_with('.')
}

fn mistake(predicate: &str) -> Error {
    Error::input(format!("the state's location {predicate}"))
        .with_hint("write s3://BUCKET/PREFIX or az://CONTAINER/PREFIX. For a folder of that name, put ./ in front")
}

fn names_a_server() -> Error {
    mistake("names a server, not a bucket").with_hint(
        "write s3://BUCKET/PREFIX with the server in AWS_ENDPOINT_URL, or az://CONTAINER/PREFIX with the server in \
         AZURE_STORAGE_SERVICE_ENDPOINT",
    )
}
