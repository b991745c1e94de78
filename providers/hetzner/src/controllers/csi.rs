//! Hetzner's volume driver. It reads the token from the cloud controller's Secret.

use serde_json::json;
use talos_cloud_core::{Addon, BuiltIn};

use super::{Context, REPOSITORY, SECRET};
use crate::labels;

pub fn addon(Context { spec, owner, .. }: &Context<'_>) -> Addon {
    let values = json!({
        "controller": {
            "hcloudToken": {"existingSecret": {"name": SECRET, "key": "token"}},
            // `down` finds the cluster's volumes by these.
            "volumeExtraLabels": labels::of_cluster(owner),
            // There may be no worker yet, or only tainted ones.
            "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
            "tolerations": spec.control_plane_tolerations(),
        },
    });
    Addon::published(BuiltIn::Csi, REPOSITORY, "hcloud-csi", "2.22.1", values)
}
