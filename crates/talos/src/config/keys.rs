//! The cluster's secrets as they stand in a machine config of either form.

use serde_json::{Value as Json, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Result};

use super::MachineConfig;
use crate::Secrets;
use crate::go::{decode_base64, encode_base64};
use crate::value::Value;

const AESCBC: &str = "secrets.aescbcencryptionsecret";
const SECRETBOX: &str = "secrets.secretboxencryptionsecret";

impl MachineConfig {
    /// The whole bundle, which only a control plane's config holds.
    pub fn secrets(&self) -> Result<Secrets> {
        if self.role() == Role::Worker {
            return Err(Error::input("this is a worker's config, which lacks the cluster's keys")
                .with_hint("give a control plane's config, the secrets.yaml or the Terraform state"));
        }
        let (mut bundle, parts) = (json!({}), self.secret_parts());
        // With both, Talos encrypts with secretbox.
        let is_superseded = |path| path == AESCBC && parts.iter().any(|(other, _)| *other == SECRETBOX);
        for (path, text) in parts.iter().filter(|(path, _)| !is_superseded(*path)) {
            *path.split('.').fold(&mut bundle, |parent, key| &mut parent[key]) = json!(text);
        }
        serde_json::from_value(bundle).map_err(|cause| Error::input(cause.to_string()))
    }

    /// The parts of the bundle that this config has otherwise, by their paths in `secrets.yaml`.
    pub fn secrets_unlike(&self, secrets: &Secrets) -> Vec<&'static str> {
        let (bundle, parts) = (json!(secrets), self.secret_parts());
        let given = |path: &str| path.split('.').try_fold(&bundle, Json::get)?.as_str();
        let has_key_in_common =
            parts.iter().any(|(path, _)| [AESCBC, SECRETBOX].contains(path) && given(path).is_some());
        let differs = |(path, own): &&(&str, String)| {
            given(path).map_or(!has_key_in_common, |given| essence(given) != essence(own))
        };
        parts.iter().filter(differs).map(|(path, _)| *path).collect()
    }

    /// Whether the text holds one of the config's keys or tokens.
    pub fn is_revealed_by(&self, text: &str) -> bool {
        let is_public = |path: &str| path.ends_with(".crt") || path == "cluster.id" || path == AESCBC;
        self.secret_parts().iter().filter(|(path, _)| !is_public(path)).any(|(_, part)| {
            let pem = decode_base64(part).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
            // The first line of a key's body is much the same in all keys.
            text.contains(part) || pem.lines().rev().nth(1).is_some_and(|line| line.len() > 20 && text.contains(line))
        })
    }

    /// Those that it has, spelt as in `secrets.yaml`.
    fn secret_parts(&self) -> Vec<(&'static str, String)> {
        let legacy = |path| self.legacy(path).text().to_owned();
        let either = |kind, key, path| self.either(kind, key, path).unwrap_or_default().to_owned();
        let pem = |kind, key: &str, path| match self.body(kind).at(key).text() {
            "" => legacy(path),
            text => encode_base64(text),
        };
        let (api, aggregator) = ("KubeAPIServerCAConfig", "KubeAggregatorCAConfig");
        let encryption = |provider, path| self.encryption_key(provider).map_or_else(|| legacy(path), str::to_owned);
        let parts = [
            ("cluster.id", either("DiscoveryIdentityConfig", "clusterID", "cluster.id")),
            ("cluster.secret", either("DiscoveryIdentityConfig", "clusterSecret", "cluster.secret")),
            ("secrets.bootstraptoken", legacy("cluster.token")),
            (AESCBC, encryption("aescbc", "cluster.aescbcEncryptionSecret")),
            (SECRETBOX, encryption("secretbox", "cluster.secretboxEncryptionSecret")),
            ("trustdinfo.token", legacy("machine.token")),
            ("certs.etcd.crt", legacy("cluster.etcd.ca.crt")),
            ("certs.etcd.key", legacy("cluster.etcd.ca.key")),
            ("certs.k8s.crt", pem(api, "issuingCA.cert", "cluster.ca.crt")),
            ("certs.k8s.key", pem(api, "issuingCA.key", "cluster.ca.key")),
            ("certs.k8saggregator.crt", pem(aggregator, "issuingCA.cert", "cluster.aggregatorCA.crt")),
            ("certs.k8saggregator.key", pem(aggregator, "issuingCA.key", "cluster.aggregatorCA.key")),
            (
                "certs.k8sserviceaccount.key",
                pem("KubeServiceAccountConfig", "issuer.privateKey", "cluster.serviceAccount.key"),
            ),
            ("certs.os.crt", legacy("machine.ca.crt")),
            ("certs.os.key", legacy("machine.ca.key")),
        ];
        parts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }

    fn encryption_key(&self, provider: &str) -> Option<&str> {
        let resources = self.body("KubeEtcdEncryptionConfig").at("config.resources").items();
        let providers = resources.iter().flat_map(|resource| resource.get("providers").items());
        let mut keys = providers.flat_map(|each| each.get(provider).get("keys").items());
        keys.next().map(|key| key.get("secret")).map(Value::text)
    }
}

/// A key or certificate is the same however its PEM is wrapped.
fn essence(part: &str) -> Vec<u8> {
    decode_base64(part).and_then(|text| pem::parse(text).ok()).map_or_else(|| part.into(), pem::Pem::into_contents)
}

impl Secrets {
    /// Whether both have the same authority for the Talos API.
    pub fn is_of_the_same_cluster_as(&self, other: &Self) -> bool {
        essence(&self.bundle().certs.os.crt) == essence(&other.bundle().certs.os.crt)
    }
}
