use std::sync::Arc;

use russh::keys::{PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use talos_cloud_sandbox::Gitea;
use tokio::io::AsyncReadExt;

use super::*;

struct KnownHost(String);

impl russh::client::Handler for KnownHost {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(self.0.ends_with(&key.public_key().to_openssh()?))
    }
}

#[tokio::test]
async fn the_repository_opens_to_the_password_the_token_and_the_key_only() {
    let gitea = Gitea::start().await.unwrap();
    let commit = gitea.commit("clusters/prod/app.yaml", "kind: Namespace\n").await.unwrap();

    let references = || http().get(format!("{}/info/refs?service=git-upload-pack", gitea.url));
    for secret in [&gitea.password, &gitea.token] {
        let reply = references().basic_auth(&gitea.username, Some(secret)).send().await.unwrap();
        assert!(reply.text().await.unwrap().contains(&format!("{commit} refs/heads/main")));
    }
    assert_eq!(references().send().await.unwrap().status(), 401);
    assert_eq!(references().basic_auth(&gitea.username, Some("wrong")).send().await.unwrap().status(), 401);

    let url = reqwest::Url::parse(&gitea.ssh_url).unwrap();
    let address = (url.host_str().unwrap(), url.port().unwrap());
    let mut session =
        russh::client::connect(Arc::default(), address, KnownHost(gitea.known_host.clone())).await.unwrap();
    let key = PrivateKeyWithHashAlg::new(PrivateKey::from_openssh(&gitea.ssh_private_key).unwrap().into(), None);
    assert!(session.authenticate_publickey(url.username(), key).await.unwrap().success());
    let channel = session.channel_open_session().await.unwrap();
    channel.exec(true, format!("git-upload-pack '{}'", url.path())).await.unwrap();
    let mut first_reference = [0; 44];
    channel.into_stream().read_exact(&mut first_reference).await.unwrap();
    assert!(first_reference.ends_with(commit.as_bytes()));
}
