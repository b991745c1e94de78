//! Objects of any kind, applied server-side.

use kube::api::{Api, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::Status;
use kube::discovery::{self, Scope};
use serde_json::Value;
use talos_cloud_core::{Error, Result};

use crate::{FIELD_MANAGER, Kubernetes, argocd, classify};

impl Kubernetes {
    /// Applies the objects, less those that Argo CD tracks. `namespace` is for those that name none.
    pub async fn apply_objects(&self, objects: &[Value], namespace: &str) -> Result<()> {
        for object in in_order(objects) {
            self.apply_object(object, namespace).await.map_err(|error| error.context(title(object)))?;
        }
        Ok(())
    }

    async fn apply_object(&self, object: &Value, namespace: &str) -> Result<()> {
        let (api, name, wanted) = self.locate(object, namespace).await?;
        let is_managed =
            if object["kind"] == "CustomResourceDefinition" { argocd::manages_crd } else { argocd::manages };
        if api.get_metadata_opt(&name).await.map_err(classify)?.is_some_and(|live| is_managed(&live.metadata)) {
            return Ok(());
        }
        let params = PatchParams::apply(FIELD_MANAGER).force();
        match api.patch(&name, &params, &Patch::Apply(wanted)).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) if is_malformed(&status) => Err(Error::permanent(refusal(&status))),
            Err(other) => Err(classify(other)),
        }
    }

    /// The object's collection and name, and the object with a namespace if and only if its kind has one.
    pub(crate) async fn locate(
        &self,
        object: &Value,
        namespace: &str,
    ) -> Result<(Api<DynamicObject>, String, DynamicObject)> {
        // serde's error would quote the object.
        let mut object: DynamicObject =
            serde_json::from_value(object.clone()).map_err(|_| Error::permanent("its metadata is malformed"))?;
        let name = object.metadata.name.clone().ok_or_else(|| Error::permanent("it has no name"))?;
        let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
        let kind = kind.ok_or_else(|| Error::permanent("it has no apiVersion or no kind"))?;
        // A new CRD takes a moment to be served.
        let unserved = || Error::transient(format!("Kubernetes does not serve this kind in {}", kind.api_version()));
        let (resource, traits) = discovery::pinned_kind(&self.client, &kind).await.map_err(|cause| match cause {
            kube::Error::Discovery(_) => unserved(),
            kube::Error::Api(status) if status.code == 404 => unserved(),
            other => classify(other),
        })?;
        let given = object.metadata.namespace.take().filter(|namespace| !namespace.is_empty());
        let api = match traits.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
            Scope::Namespaced => {
                let namespace = object.metadata.namespace.insert(given.unwrap_or_else(|| namespace.to_owned()));
                Api::namespaced_with(self.client.clone(), namespace, &resource)
            }
        };
        Ok((api, name, object))
    }
}

/// Each comes after what it may need.
pub(crate) fn in_order(objects: &[Value]) -> Vec<&Value> {
    let mut objects: Vec<_> = objects.iter().collect();
    objects.sort_by_key(|object| match object["kind"].as_str() {
        Some("CustomResourceDefinition" | "Namespace") => 0,
        // New pods should start with their new settings.
        Some("ConfigMap" | "Secret") => 1,
        _ => 2,
    });
    objects
}

pub(crate) fn title(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or("?"));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

/// A field that the schema lacks, or a value of the wrong type, gives a 500.
pub(crate) fn is_malformed(status: &Status) -> bool {
    let unreadable = ["failed to create typed patch object", "failed to convert new object"];
    matches!(status.code, 400 | 422) || unreadable.iter().any(|words| status.message.contains(words))
}

/// Names the fields only. Kubernetes's own words quote their values, which may be secrets.
pub(crate) fn refusal(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
    fields.dedup();
    match fields[..] {
        [] => "Kubernetes finds the manifest malformed".to_owned(),
        _ => format!("Kubernetes refuses the manifest's {}", fields.join(", ")),
    }
}
