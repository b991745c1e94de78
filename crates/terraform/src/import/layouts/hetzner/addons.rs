//! Cilium, the cloud controller and the Prometheus operator's CRDs.

use super::network::pod_range;
use crate::import::FindingKind::Changed;
use crate::import::draft::Draft;
use crate::import::embedded;
use crate::import::layouts::common::chart_version;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

const CILIUM_SWITCHES: [(&str, &str); 2] =
    [("cilium_enable_encryption", "wireGuard"), ("cilium_enable_service_monitors", "serviceMonitors")];
const MAINTAINED_CILIUM: (u64, u64) = (1, 18);
const ANY_VERSION: (u64, u64) = (0, 0);

pub fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    draft.file.at("addons").note("the module applies these without Helm, so `handOver` leaves running ones alone");
    let has_controller = variables.get("deploy_hcloud_ccm").flag_or(true);
    let has_cilium = variables.get("deploy_cilium").flag_or(true);
    if has_cilium {
        draft.file.set("addons.cilium", cilium(variables, has_controller));
    } else {
        let names = ["cilium_version", "cilium_values", CILIUM_SWITCHES[0].0, CILIUM_SWITCHES[1].0];
        names.into_iter().for_each(|name| variables.get(name).unused("deploy_cilium is off"));
        draft.patch.set("cluster.network.cni.name", "none").note("deploy_cilium is off: a new cluster has no CNI");
        draft.patch.set("cluster.proxy.disabled", true);
    }

    let version = variables.get("hcloud_ccm_version");
    if has_controller {
        let mut controller = handed_over(chart_version(&version, None, ANY_VERSION));
        if !has_cilium {
            controller
                .set("values.env.HCLOUD_NETWORK_ROUTES_ENABLED.value", "true")
                .note("for a CNI that routes natively");
        }
        draft.file.set("addons.cloudController", controller);
    } else {
        version.unused("deploy_hcloud_ccm is off");
        draft.file.set("addons.cloudController", false);
        draft.patch.set("cluster.externalCloudProvider.enabled", true).note("nodes wait for your own controller");
    }
    draft.file.set("addons.certificateApprover", handed_over(None));

    let version = variables.get("prometheus_operator_crds_version");
    if variables.get("deploy_prometheus_operator_crds").flag_or(false) {
        draft.file.set("addons.prometheusCrds", handed_over(chart_version(&version, None, ANY_VERSION)));
    } else {
        version.unused("deploy_prometheus_operator_crds is off");
        let has_monitors = draft.file.at("addons").get("cilium").is_some_and(|it| it.get("serviceMonitors").is_some());
        draft.file.set_any("addons.prometheusCrds", has_monitors.then_some(false));
    }
}

fn handed_over(version: Option<String>) -> Yaml {
    let mut addon = Yaml::default();
    addon.set("handOver", true);
    addon.set_any("version", version);
    addon
}

fn cilium(variables: &Variable<'_>, has_controller: bool) -> Yaml {
    let mut cilium = handed_over(chart_version(&variables.get("cilium_version"), Some("1.16.2"), MAINTAINED_CILIUM));
    let files = variables.get("cilium_values");
    let mut values = embedded::helm_values(&files);
    for (name, key) in CILIUM_SWITCHES {
        match files.is_set() {
            true => variables.get(name).unused("cilium_values replaces the module's values"),
            false => cilium.set_any(key, variables.get(name).flag_or(false).then_some(true)),
        }
    }
    if !values.is_empty() {
        files.report(Changed, "they are merged over talos-cloud's values, where they replaced the module's");
    }

    let is_native = values.is_empty() || values.get("routingMode").and_then(Yaml::spelling) == Some("native");
    let kube_span = variables.get("enable_kube_span");
    if is_native && kube_span.flag_or(false) {
        kube_span.report(Changed, "KubeSpan drops natively routed pods' packets, so `nativeRouting` is left out");
    } else if is_native && has_controller {
        cilium.set("nativeRouting", true);
    } else if values.is_empty() {
        // The routes are then the work of the user's own controller.
        values.set("routingMode", "native");
        values.set("ipv4NativeRoutingCIDR", pod_range(variables));
    }
    cilium.set_any("values", values);
    cilium
}
