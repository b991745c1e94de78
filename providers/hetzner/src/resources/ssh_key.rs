use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::CreateSshKeyRequest;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use talos_cloud_core::{Diff, Error, ErrorClass, Found, Lifetime, Progress, Resource, Result};

use crate::api::SshKey;
use crate::project::Project;

/// A builder's key, or the nodes'. Talos has no SSH, but Hetzner mails a root password for a server without a key.
pub struct SshKeys<const OF_BUILDER: bool>(pub Arc<Project>);

pub fn generate_key() -> Result<PrivateKey> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).map_err(|_| Error::permanent("the system gives no random numbers"))?;
    Ok(Ed25519Keypair::from_seed(&seed).into())
}

#[async_trait]
impl<const OF_BUILDER: bool> Resource for SshKeys<OF_BUILDER> {
    const KIND: &'static str = if OF_BUILDER { "builder-ssh-key" } else { "ssh-key" };
    const LIFETIME: Lifetime = if OF_BUILDER { Lifetime::Scratch } else { Lifetime::Cluster };
    /// The key to upload if there is none.
    type Spec = PublicKey;
    type State = SshKey;

    async fn list(&self) -> Result<Vec<Found<SshKey>>> {
        self.0.list(OF_BUILDER).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<SshKey>>> {
        self.0.find(name).await
    }

    fn diff(&self, _: &PublicKey, _: &SshKey) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, key: &PublicKey, _: &Progress) -> Result<SshKey> {
        let public_key = key.to_openssh().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        let labels = Some(self.0.labels(OF_BUILDER));
        self.0.api.create(&CreateSshKeyRequest { name: name.to_owned(), public_key, labels }).await
    }

    async fn update(&self, _: &PublicKey, key: &SshKey, _: &Progress) -> Result<SshKey> {
        Ok(key.clone())
    }

    async fn delete(&self, key: &SshKey, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<SshKey>(key.id).await?)
    }
}
