//! The Talos cloud controller, which here only approves the kubelets' requests for serving certificates.

use serde_json::{Value, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Addon, BuiltIn, ClusterSpec};

const REPOSITORY: &str = "oci://ghcr.io/siderolabs/charts";
const CHART: &str = "talos-cloud-controller-manager";

pub(super) fn is_on(spec: &ClusterSpec) -> bool {
    spec.addons.wants(BuiltIn::CertificateApprover) == Some(true)
}

pub(super) fn addon(spec: &ClusterSpec) -> Addon {
    let values = json!({
        // Its node controller would race the cloud's own.
        "enabledControllers": ["node-csr-approval"],
        // Each pod then talks only to its own control plane, and needs neither the CNI nor DNS.
        "daemonSet": {"enabled": true},
        "tolerations": spec.control_plane_tolerations(),
    });
    Addon::published(BuiltIn::CertificateApprover, REPOSITORY, CHART, "0.5.4", values)
}

pub(super) fn patch(role: Role) -> Value {
    let mut patch = json!({"machine": {"kubelet": {"extraArgs": {"rotate-server-certificates": "true"}}}});
    if role == Role::ControlPlane {
        // The controller does not start without a Talos client, whatever it is to do.
        let access =
            json!({"enabled": true, "allowedRoles": ["os:reader"], "allowedKubernetesNamespaces": ["kube-system"]});
        patch["machine"]["features"] = json!({"kubernetesTalosAPIAccess": access});
    }
    patch
}
