//! Updates the objects of Talos's bootstrap manifests, which nodes create once and never touch again.
//!
//! We write under Talos's own name, so that a later `talosctl upgrade-k8s` finds the fields as it would have left them.

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::Status;
use kube::discovery::{self, Scope};
use serde_json::{Value, json};
use talos_cloud_core::{Error, Problems, Result};

use crate::{Kubernetes, argocd, classify};

const TALOS_FIELD_MANAGER: &str = "talos";
const INVENTORY_ANNOTATION: &str = "config.k8s.io/owning-inventory";
const TALOS_INVENTORY: &str = "talos-bootstrap-manifests-inventory";

impl Kubernetes {
    /// Applies the objects, and deletes nothing. What Argo CD or another inventory tracks is left alone.
    ///
    /// Returns a line for each that was `created` or `updated`, or `kept` because it cannot be changed in place.
    pub async fn sync_manifests(&self, objects: &[Value]) -> Result<Vec<String>> {
        let mut objects: Vec<_> = objects.iter().collect();
        objects.sort_by_key(|object| match object["kind"].as_str() {
            Some("CustomResourceDefinition" | "Namespace") => 0,
            // New pods should start with their new settings.
            Some("ConfigMap" | "Secret") => 1,
            _ => 2,
        });
        let (mut changes, mut problems) = (Vec::new(), Problems::default());
        for object in objects {
            match self.sync(object).await {
                Ok(change) => changes.extend(change),
                Err(error) if error.class().may_pass() => return Err(error.context(title(object))),
                // One bad inline manifest should not hold back kube-proxy.
                Err(error) => problems.add(error.context(title(object))),
            }
        }
        problems.finish().map(|()| changes)
    }

    async fn sync(&self, object: &Value) -> Result<Option<String>> {
        // serde's error would quote the object.
        let mut wanted: DynamicObject =
            serde_json::from_value(object.clone()).map_err(|_| Error::permanent("its metadata is malformed"))?;
        let name = wanted.metadata.name.clone().ok_or_else(|| Error::permanent("it has no name"))?;
        let api = self.api_for(&mut wanted).await?;
        let live = api.get_opt(&name).await.map_err(classify)?;
        if let Some(live) = &live {
            let inventory = live.annotations().get(INVENTORY_ANNOTATION);
            if argocd::manages(&live.metadata) || inventory.is_some_and(|name| name != TALOS_INVENTORY) {
                return Ok(None);
            }
            adopt_created_fields(&api, live).await?;
        }
        wanted.annotations_mut().insert(INVENTORY_ANNOTATION.to_owned(), TALOS_INVENTORY.to_owned());
        let applied = api.patch(&name, &PatchParams::apply(TALOS_FIELD_MANAGER).force(), &Patch::Apply(wanted)).await;
        let title = title(object);
        match (live, applied) {
            (None, Ok(_)) => Ok(Some(format!("created {title}"))),
            (Some(live), Ok(applied)) => Ok((content(live) != content(applied)).then(|| format!("updated {title}"))),
            // Such as a Job. Making it anew would run it again.
            (Some(_), Err(kube::Error::Api(status))) if status.code == 422 => {
                Ok(Some(format!("kept {title} as it is: {}", refusal(&status))))
            }
            (_, Err(kube::Error::Api(status))) if is_malformed(&status) => Err(Error::permanent(refusal(&status))),
            (_, Err(other)) => Err(classify(other)),
        }
    }

    /// Also gives the object a namespace, or takes it away, as Talos does.
    async fn api_for(&self, object: &mut DynamicObject) -> Result<Api<DynamicObject>> {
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
        Ok(match traits.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
            Scope::Namespaced => {
                let namespace = object.metadata.namespace.insert(given.unwrap_or_else(|| "default".to_owned()));
                Api::namespaced_with(self.client.clone(), namespace, &resource)
            }
        })
    }
}

/// Talos 1.12 creates objects without applying them, and an apply removes only fields that an earlier apply set.
async fn adopt_created_fields(api: &Api<DynamicObject>, live: &DynamicObject) -> Result<()> {
    let mut entries = live.managed_fields().to_vec();
    let mut of_talos = entries.iter_mut().filter(|entry| entry.manager.as_deref() == Some(TALOS_FIELD_MANAGER));
    let (Some(entry), None) = (of_talos.next(), of_talos.next()) else { return Ok(()) };
    if entry.operation.replace("Apply".to_owned()).as_deref() == Some("Apply") {
        return Ok(());
    }
    let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
    api.patch(&live.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop).map_err(classify)
}

/// An object without the bookkeeping of Kubernetes and Talos.
fn content(mut object: DynamicObject) -> Value {
    object.annotations_mut().remove(INVENTORY_ANNOTATION);
    object.data.as_object_mut().map(|fields| fields.remove("status"));
    json!([object.labels(), object.annotations(), object.data])
}

fn title(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or("?"));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

/// A field that the schema lacks, or a value of the wrong type, gives a 500.
fn is_malformed(status: &Status) -> bool {
    let unreadable = ["failed to create typed patch object", "failed to convert new object"];
    matches!(status.code, 400 | 422) || unreadable.iter().any(|words| status.message.contains(words))
}

/// Names the fields only. Kubernetes's own words quote their values, which come from the machine config.
fn refusal(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
    fields.dedup();
    match fields[..] {
        [] => "Kubernetes finds the manifest malformed".to_owned(),
        _ => format!("Kubernetes refuses the manifest's {}", fields.join(", ")),
    }
}
