//! What a pod takes from Secrets and ConfigMaps.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::client::entry;
use super::{Client, Object};

/// A value, or the kubelet's words for the object or key that it lacks.
pub(crate) type Resolved<T> = Result<Result<T, String>>;

/// One kind of object that a pod can refer to, with the names that such references go by.
struct Source {
    noun: &'static str,
    kind: &'static str,
    key_reference: &'static str,
    whole_reference: &'static str,
    volume_name: &'static str,
    volume_optional: &'static str,
}

const SOURCES: [Source; 2] = [
    Source {
        noun: "secret",
        kind: "Secret",
        key_reference: "secretKeyRef",
        whole_reference: "secretRef",
        volume_name: "/secret/secretName",
        volume_optional: "/secret/optional",
    },
    Source {
        noun: "configmap",
        kind: "ConfigMap",
        key_reference: "configMapKeyRef",
        whole_reference: "configMapRef",
        volume_name: "/configMap/name",
        volume_optional: "/configMap/optional",
    },
];

/// Reads each object that one pod refers to once.
pub(crate) struct References<'a> {
    client: &'a Client,
    pod: &'a Value,
    read: BTreeMap<String, Option<Value>>,
}

impl<'a> References<'a> {
    pub fn of(pod: &'a Value, client: &'a Client) -> Self {
        Self { client, pod, read: BTreeMap::new() }
    }

    pub async fn volumes(&mut self) -> Resolved<()> {
        for volume in self.pod.items("/spec/volumes") {
            for source in &SOURCES {
                let name = volume.text(source.volume_name);
                let required = !name.is_empty() && volume.pointer(source.volume_optional) != Some(&Value::Bool(true));
                if required && self.object(source, name).await?.is_none() {
                    let (volume, noun) = (volume.text("/name"), source.noun);
                    return Ok(Err(format!(
                        "MountVolume.SetUp failed for volume {volume:?} : {noun} {name:?} not found"
                    )));
                }
            }
        }
        Ok(Ok(()))
    }

    /// The variables of all the pod's containers.
    pub async fn environment(&mut self) -> Resolved<BTreeMap<String, String>> {
        let (pod, mut variables) = (self.pod, BTreeMap::new());
        for container in pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers")) {
            for import in container.items("/envFrom") {
                for source in &SOURCES {
                    let object = match self.referenced(source, &import[source.whole_reference]).await? {
                        Ok(object) => object,
                        Err(missing) => return Ok(Err(missing)),
                    };
                    for key in object["data"].as_object().into_iter().flat_map(|data| data.keys()) {
                        let name = format!("{}{key}", import.text("/prefix"));
                        variables.extend(entry(&object, key, source.noun == "secret").map(|value| (name, value)));
                    }
                }
            }
            for variable in container.items("/env") {
                match self.value(variable).await? {
                    Ok(value) => variables.extend(value.map(|value| (variable.text("/name").to_owned(), value))),
                    Err(missing) => return Ok(Err(missing)),
                }
            }
        }
        Ok(Ok(variables))
    }

    /// A file of the first container that comes from a mounted Secret or ConfigMap.
    pub async fn file(&mut self, path: &str) -> Result<Option<String>> {
        let pod = self.pod;
        for mount in pod.items("/spec/containers/0/volumeMounts") {
            let below = path.strip_prefix(mount.text("/mountPath").trim_end_matches('/'));
            let Some(key) = below.and_then(|rest| rest.strip_prefix('/')) else { continue };
            for volume in pod.items("/spec/volumes").iter().filter(|volume| volume["name"] == mount["name"]) {
                if let Some(source) = SOURCES.iter().find(|source| !volume.text(source.volume_name).is_empty()) {
                    let object = self.object(source, volume.text(source.volume_name)).await?;
                    return Ok(object.and_then(|object| entry(object, key, source.noun == "secret")));
                }
            }
        }
        Ok(None)
    }

    /// A key of a Secret in the pod's namespace, which the pod reads through the API.
    pub async fn secret(&mut self, name: &str, key: &str) -> Result<Option<String>> {
        let [secrets, _] = &SOURCES;
        Ok(self.object(secrets, name).await?.and_then(|object| entry(object, key, true)))
    }

    async fn value(&mut self, variable: &Value) -> Resolved<Option<String>> {
        let Some(source) = SOURCES.iter().find(|source| variable["valueFrom"][source.key_reference].is_object()) else {
            return Ok(Ok(variable["value"].as_str().map(str::to_owned)));
        };
        let reference = &variable["valueFrom"][source.key_reference];
        let (namespace, name, key) = (self.pod.namespace(), reference.text("/name"), reference.text("/key"));
        Ok(self.referenced(source, reference).await?.and_then(|object| {
            match entry(&object, key, source.noun == "secret") {
                None if reference["optional"] != true => {
                    Err(format!("couldn't find key {key} in {} {namespace}/{name}", source.kind))
                }
                value => Ok(value),
            }
        }))
    }

    /// Null if there is no reference, or if it is optional and its object is absent.
    async fn referenced(&mut self, source: &Source, reference: &Value) -> Resolved<Value> {
        let Some(name) = reference["name"].as_str() else { return Ok(Ok(Value::Null)) };
        Ok(match self.object(source, name).await? {
            None if reference["optional"] != true => Err(format!("{} {name:?} not found", source.noun)),
            object => Ok(object.cloned().unwrap_or_default()),
        })
    }

    async fn object(&mut self, source: &Source, name: &str) -> Result<Option<&Value>> {
        let path = format!("/api/v1/namespaces/{}/{}s/{name}", self.pod.namespace(), source.noun);
        if !self.read.contains_key(&path) {
            self.read.insert(path.clone(), self.client.get(&path).await?);
        }
        Ok(self.read.get(&path).and_then(Option::as_ref))
    }
}
