//! Reads and checks a bundle of secrets, from a file or from the state.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Place, Problems, Result};

use super::{Bundle, Certs, Identity, KubernetesSecrets, Secrets, SigningKey, Trustd};
use crate::go::decode_base64;
use crate::pki::{self, Authority};

impl Secrets {
    /// Reads a `secrets.yaml`, and checks that each key parses and belongs to its certificate.
    pub fn from_yaml(file: &str, text: &str) -> Result<Self> {
        // The parser's message could quote the file.
        let documents = yaml::parse(file, text).map_err(|error| {
            error.place().into_iter().fold(Error::input(format!("{file} cannot be read as YAML")), Error::at)
        })?;
        let [root] = &documents[..] else { return Err(Error::input(format!("{file} must hold one YAML document"))) };
        Reader { source: Source::Yaml(root), problems: Problems::default() }.secrets()
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        Reader { source: Source::Json(&json), problems: Problems::default() }
            .secrets()
            .map_err(serde::de::Error::custom)
    }
}

/// Reads by path, because serde's messages quote the values that they refuse.
struct Reader<'a> {
    source: Source<'a>,
    problems: Problems,
}

enum Source<'a> {
    Yaml(&'a Node),
    Json(&'a Json),
}

impl Reader<'_> {
    fn secrets(mut self) -> Result<Secrets> {
        let bundle = Bundle {
            cluster: Identity { id: self.required("cluster.id"), secret: self.required("cluster.secret") },
            secrets: self.kubernetes_secrets(),
            trustdinfo: Trustd { token: self.required("trustdinfo.token") },
            certs: Certs {
                etcd: self.authority("certs.etcd"),
                k8s: self.authority("certs.k8s"),
                k8saggregator: self.authority("certs.k8saggregator"),
                k8sserviceaccount: SigningKey { key: self.required("certs.k8sserviceaccount.key") },
                os: self.authority("certs.os"),
            },
        };
        let key = &bundle.certs.k8sserviceaccount.key;
        if let Some(error) = pki::read_encoded_key(key).err().filter(|_| !key.is_empty()) {
            self.report("certs.k8sserviceaccount", error.message());
        }
        self.problems.finish_with(Some(Secrets(Arc::new(bundle))))
    }

    fn kubernetes_secrets(&mut self) -> KubernetesSecrets {
        let bootstraptoken = self.required("secrets.bootstraptoken");
        if !bootstraptoken.is_empty() && !is_token(&bootstraptoken) {
            self.report("secrets.bootstraptoken", "it must be 6 and then 16 small letters or digits, joined by a dot");
        }
        let (old, new) = (self.text("secrets.aescbcencryptionsecret"), self.text("secrets.secretboxencryptionsecret"));
        match old.as_ref().xor(new.as_ref()).map(|key| decode_base64(key).map(|bytes| bytes.len())) {
            None => self.report("secrets", "it needs one of `secretboxencryptionsecret` and `aescbcencryptionsecret`"),
            Some(Some(32)) => {}
            Some(_) => self.report("secrets", "the encryption secret must be base64 of 32 bytes"),
        }
        KubernetesSecrets { bootstraptoken, aescbcencryptionsecret: old, secretboxencryptionsecret: new }
    }

    fn authority(&mut self, path: &str) -> Authority {
        // Base64 may have been wrapped, but a config holds it on one line.
        let [crt, key] = ["crt", "key"].map(|part| self.required(&format!("{path}.{part}")).replace(['\r', '\n'], ""));
        let authority = Authority { crt, key };
        if let Some(error) = authority.check().err().filter(|_| !authority.crt.is_empty() && !authority.key.is_empty())
        {
            self.report(path, error.message());
        }
        authority
    }

    fn required(&mut self, path: &str) -> String {
        self.text(path).unwrap_or_else(|| {
            self.report(path, "it is missing");
            String::new()
        })
    }

    fn text(&self, path: &str) -> Option<String> {
        let text = match self.source {
            Source::Yaml(root) => path.split('.').try_fold(root, Node::get)?.text(),
            Source::Json(root) => path.split('.').try_fold(root, Json::get)?.as_str(),
        };
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn report(&mut self, path: &str, fault: &str) {
        let place: Option<&Place> = match self.source {
            Source::Yaml(root) => Some(root.place_of(&path.split('.').collect::<Vec<_>>())),
            Source::Json(_) => None,
        };
        self.problems.add(place.into_iter().fold(Error::input(format!("the secrets' `{path}`: {fault}")), Error::at));
    }
}

fn is_token(text: &str) -> bool {
    let is_part =
        |part: &str, length| part.len() == length && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    text.split_once('.').is_some_and(|(id, secret)| is_part(id, 6) && is_part(secret, 16))
}
