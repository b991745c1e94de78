mod read;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use rcgen::DnType::{CommonName, OrganizationName};
use serde::{Serialize, Serializer};
use serde_json::json;
use talos_cloud_core::{Result, Secret};
use time::OffsetDateTime;

use crate::go::encode_base64;
use crate::pki::{self, Algorithm, Authority};
use crate::{ClientCredentials, emit};

/// As PEM, at its longest.
const RSA_KEY_BYTES: usize = 3250;

/// A cluster's authorities, tokens and keys: what talosctl keeps in `secrets.yaml`, and serialised in that shape.
#[derive(Clone)]
pub struct Secrets(Arc<Bundle>);

#[derive(Serialize)]
pub(crate) struct Bundle {
    pub cluster: Identity,
    pub secrets: KubernetesSecrets,
    pub trustdinfo: Trustd,
    pub certs: Certs,
}

#[derive(Serialize)]
pub(crate) struct Identity {
    pub id: String,
    pub secret: String,
}

#[derive(Serialize)]
pub(crate) struct KubernetesSecrets {
    pub bootstraptoken: String,
    /// Only in bundles from Talos 1.2 and older.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aescbcencryptionsecret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secretboxencryptionsecret: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Trustd {
    pub token: String,
}

#[derive(Serialize)]
pub(crate) struct Certs {
    pub etcd: Authority,
    pub k8s: Authority,
    pub k8saggregator: Authority,
    pub k8sserviceaccount: SigningKey,
    pub os: Authority,
}

#[derive(Serialize)]
pub(crate) struct SigningKey {
    key: String,
}

impl Secrets {
    /// Makes new secrets. The RSA key takes up to a few seconds of CPU.
    pub fn generate() -> Result<Self> {
        Self::around(pki::generate_rsa_key()?)
    }

    /// New secrets with filler for the RSA key, which is all that takes time. They issue credentials, so a cluster can
    /// be planned with them, but they cannot be read back and would not run one.
    pub fn provisional() -> Result<Self> {
        Self::around(filler(RSA_KEY_BYTES))
    }

    fn around(service_account_key: String) -> Result<Self> {
        Ok(Self(Arc::new(Bundle {
            cluster: Identity {
                id: base64::engine::general_purpose::URL_SAFE.encode(random()?),
                secret: encode_base64(random()?),
            },
            secrets: KubernetesSecrets {
                bootstraptoken: token()?,
                aescbcencryptionsecret: None,
                secretboxencryptionsecret: Some(encode_base64(random()?)),
            },
            trustdinfo: Trustd { token: token()? },
            certs: Certs {
                etcd: Authority::generate(Algorithm::P256, &[(OrganizationName, "etcd")])?,
                k8s: Authority::generate(Algorithm::P256, &[(OrganizationName, "kubernetes")])?,
                k8saggregator: Authority::generate(Algorithm::P256, &[])?,
                k8sserviceaccount: SigningKey { key: service_account_key },
                os: Authority::generate(Algorithm::Ed25519, &[(OrganizationName, "talos")])?,
            },
        })))
    }

    /// Filler for checking configs offline. No part is shorter than a real one, so sizes can be checked too. It holds
    /// no key: it issues no credentials, cannot be read back, and would not boot a node.
    pub fn placeholder() -> Self {
        let authority = |crt, key| Authority { crt: filler(crt), key: filler(key) };
        let token = || "000000.0000000000000000".to_owned();
        Self(Arc::new(Bundle {
            cluster: Identity { id: filler(32), secret: filler(32) },
            secrets: KubernetesSecrets {
                bootstraptoken: token(),
                aescbcencryptionsecret: None,
                secretboxencryptionsecret: Some(filler(32)),
            },
            trustdinfo: Trustd { token: token() },
            certs: Certs {
                etcd: authority(620, 227),
                k8s: authority(620, 227),
                k8saggregator: authority(620, 227),
                k8sserviceaccount: SigningKey { key: filler(RSA_KEY_BYTES) },
                os: authority(520, 135),
            },
        }))
    }

    pub fn to_yaml(&self) -> Result<Secret> {
        Ok(Secret::new(emit::document(&json!(self).into())))
    }

    /// The name and expiry of each certificate authority.
    pub fn authorities(&self) -> Vec<(&'static str, OffsetDateTime)> {
        let Certs { os, k8s, etcd, k8saggregator, .. } = &self.0.certs;
        let named = [("talos", os), ("kubernetes", k8s), ("etcd", etcd), ("aggregator", k8saggregator)];
        named.into_iter().filter_map(|(name, authority)| Some((name, authority.expires().ok()?))).collect()
    }

    /// New credentials for the Talos API, with the role `os:admin`.
    pub fn talos_admin(&self, lifetime: Duration) -> Result<ClientCredentials> {
        self.0.certs.os.issue(Algorithm::Ed25519, &[(OrganizationName, "os:admin")], lifetime)
    }

    /// New credentials for the Kubernetes API, in the group `system:masters`.
    pub fn kubernetes_admin(&self, lifetime: Duration) -> Result<ClientCredentials> {
        self.0.certs.k8s.issue(
            Algorithm::P256,
            &[(OrganizationName, "system:masters"), (CommonName, "admin")],
            lifetime,
        )
    }

    pub(crate) fn bundle(&self) -> &Bundle {
        &self.0
    }
}

fn filler(bytes: usize) -> String {
    encode_base64("placeholder ".bytes().cycle().take(bytes).collect::<Vec<_>>())
}

fn random() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(pki::failure)?;
    Ok(bytes)
}

/// A token in the form of a Kubernetes bootstrap token.
fn token() -> Result<String> {
    let mut letters = String::new();
    while letters.len() < 22 {
        letters.extend(random()?.into_iter().filter_map(|byte| char::from_digit(u32::from(byte % 64), 36)));
    }
    Ok(format!("{}.{}", &letters[..6], &letters[6..22]))
}

impl Serialize for Secrets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
