//! Updates the objects of Talos's bootstrap manifests, which nodes create once and never touch again.
//!
//! We write under Talos's own name, so that a later `talosctl upgrade-k8s` finds the fields as it would have left them.

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use talos_cloud_core::{Error, Problems, Result};

use crate::objects::{in_order, is_malformed, refusal, title};
use crate::{Kubernetes, argocd, classify};

const TALOS_FIELD_MANAGER: &str = "talos";
const INVENTORY_ANNOTATION: &str = "config.k8s.io/owning-inventory";
const TALOS_INVENTORY: &str = "talos-bootstrap-manifests-inventory";

impl Kubernetes {
    /// Applies the objects, and deletes nothing. What Argo CD or another inventory tracks is left alone.
    ///
    /// Returns a line for each that was `created` or `updated`, or `kept` because it cannot be changed in place.
    pub async fn sync_manifests(&self, objects: &[Value]) -> Result<Vec<String>> {
        let (mut changes, mut problems) = (Vec::new(), Problems::default());
        for object in in_order(objects) {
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
        let (api, name, mut wanted) = self.locate(object, "default").await?;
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
