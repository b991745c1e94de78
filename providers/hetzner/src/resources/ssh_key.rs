use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::CreateSshKeyRequest;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use talos_cloud_core::{Diff, Error, ErrorClass, Found, Lifetime, Progress, Resource, Result};

use crate::api::SshKey;
use crate::labels;
use crate::project::Project;

/// A builder's key, or the nodes'. Talos has no SSH, but Hetzner mails a root password for a server without a key.
pub struct SshKeys<const OF_BUILDER: bool>(pub Arc<Project>);

pub fn generate_key() -> Result<PrivateKey> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).map_err(|_| Error::permanent("the system gives no random numbers"))?;
    Ok(Ed25519Keypair::from_seed(&seed).into())
}

impl<const OF_BUILDER: bool> SshKeys<OF_BUILDER> {
    /// Whoever built an adopted cluster may have a key of their own under its name.
    fn yields_its_name(&self) -> bool {
        self.0.is_adopted && !OF_BUILDER
    }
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
        Ok(self.0.find(name).await?.filter(|key| key.owner.is_some() || !self.yields_its_name()))
    }

    fn diff(&self, _: &PublicKey, _: &SshKey) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, key: &PublicKey, _: &Progress) -> Result<SshKey> {
        let public_key = key.to_openssh().map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        let (mut name, mut labels) = (name.to_owned(), self.0.labels(OF_BUILDER));
        if self.yields_its_name() {
            labels.insert(labels::NAME.to_owned(), name.clone());
            name = format!("{name}-{}", self.0.owner.id);
        }
        self.0.api.create(&CreateSshKeyRequest { name, public_key, labels: Some(labels) }).await
    }

    async fn update(&self, _: &PublicKey, key: &SshKey, _: &Progress) -> Result<SshKey> {
        Ok(key.clone())
    }

    async fn delete(&self, key: &SshKey, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<SshKey>(key.id).await?)
    }
}
