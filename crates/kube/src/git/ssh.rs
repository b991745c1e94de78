use std::sync::{Arc, OnceLock};

use russh::client::{self, Handler};
use russh::keys::{PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelMsg};
use talos_cloud_core::spec::Repository;
use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use talos_cloud_http::Dialer;

use super::Verdict;

const SSH_PORT: u16 = 22;
/// The hosts whose keys come with Argo CD's chart.
const KNOWN_TO_ARGO_CD: [&str; 6] =
    ["github.com", "ssh.github.com", "gitlab.com", "bitbucket.org", "ssh.dev.azure.com", "vs-ssh.visualstudio.com"];

/// Logs in and starts a fetch, since a key may be known to the server and still have no right to this repository.
pub(super) async fn try_key(repository: &Repository, key: &Secret, dialer: &Dialer) -> Result<Verdict> {
    let key = russh::keys::decode_secret_key(key.expose(), None)
        .map_err(|_| Error::input("`sshKey` is not a private key, or it has a passphrase, which Argo CD cannot use"))?;
    let url = repository.url.parsed();
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(SSH_PORT));
    let user = if url.username().is_empty() { "git" } else { url.username() };

    let host_key = HostKey::default();
    let stream = dialer.connect(host, port).await?;
    let mut session = client::connect_stream(Arc::default(), stream, host_key.clone()).await.map_err(broken)?;
    let hash = session.best_supported_rsa_hash().await.map_err(broken)?.flatten();
    let login = session.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await;
    if !login.map_err(broken)?.success() {
        let error = Error::input(format!("the server refused the key for the user `{user}`"));
        return Err(error.with_hint("add the key's public half to the repository as a deploy key"));
    }
    start_fetch(session.channel_open_session().await.map_err(broken)?, repository.url.ssh_path()).await?;

    let is_listed = repository.known_hosts.is_some() || KNOWN_TO_ARGO_CD.contains(&host);
    let name = if port == SSH_PORT { host.to_owned() } else { format!("[{}]:{port}", host.trim_matches(['[', ']'])) };
    Ok(match host_key.0.get().and_then(|key| key.to_openssh().ok()) {
        Some(key) if !is_listed => Verdict::UnlistedHost(format!("{name} {}", key.trim())),
        _ => Verdict::Readable,
    })
}

async fn start_fetch(mut channel: Channel<client::Msg>, path: &str) -> Result<()> {
    // Git always quotes the path in this way, and servers expect it.
    let command = format!("git-upload-pack '{}'", path.replace('\'', r"'\''"));
    channel.exec(true, command).await.map_err(broken)?;
    let mut complaint = Vec::new();
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Data { data } if is_advertisement(&data) => return Ok(()),
            ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => {
                complaint.extend(data.iter().take(500))
            }
            _ => {}
        }
    }
    let words = String::from_utf8_lossy(&complaint).split_whitespace().collect::<Vec<_>>().join(" ");
    Err(Error::input(format!("the server took the key but gives no access to the repository: {words:.300}")))
}

/// Git's packets start with their length in four hexadecimal digits.
fn is_advertisement(data: &[u8]) -> bool {
    data.split_at_checked(4)
        .is_some_and(|(length, rest)| length.iter().all(u8::is_ascii_hexdigit) && !rest.starts_with(b"ERR"))
}

fn broken(cause: russh::Error) -> Error {
    Error::from_cause(ErrorClass::Transient, &cause)
}

/// Notes the server's key and accepts it: a login by public key gives a false server nothing to reuse.
#[derive(Clone, Default)]
struct HostKey(Arc<OnceLock<PublicKey>>);

impl Handler for HostKey {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        if let PublicKeyOrCertificate::PublicKey { key, .. } = presented {
            self.0.set(key.clone()).ok();
        }
        Ok(true)
    }
}
