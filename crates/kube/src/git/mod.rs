//! Tries the repository's credentials as Argo CD will use them, before there is a cluster to wait for.

mod http;
mod ssh;

use talos_cloud_core::spec::Repository;
use talos_cloud_core::{Error, Pace, Result, Secret};
use talos_cloud_http::Dialer;

#[derive(Clone, Debug)]
pub enum Credentials {
    None,
    Password { username: String, password: Secret },
    SshKey(Secret),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Readable,
    /// Nothing is proven, and the text says why. The cluster may reach a server that we cannot.
    Unknown(String),
    /// The key works, but Argo CD must be told to trust the server. The text is the server's known-hosts line.
    UnlistedHost(String),
}

/// A server that refuses the credentials, or has no such repository, gives an input error.
pub async fn try_credentials(
    repository: &Repository,
    credentials: &Credentials,
    dialer: &Dialer,
    pace: Pace,
) -> Result<Verdict> {
    let attempt = async {
        match credentials {
            Credentials::SshKey(key) => ssh::try_key(repository, key, dialer).await,
            _ => http::try_password(repository.url.parsed(), credentials, dialer).await,
        }
    };
    let outcome =
        tokio::time::timeout(pace.answer * 3, attempt).await.unwrap_or_else(|_| Err(Error::transient("no answer")));
    match outcome {
        Err(error) if error.class().may_pass() => Ok(Verdict::Unknown(error.message().to_owned())),
        other => other.map_err(|error| error.context(repository.url.as_str())),
    }
}
