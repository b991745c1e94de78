//! The versions and the shared keys that a running cluster stands for.

use std::fmt::Display;

use serde_json::{Value, json};
use talos_cloud_core::spec::{ChartVersion, Cidr, ConfigContract};
use talos_cloud_core::{ClusterSpec, Error, Layout, Problems, Result};
use talos_cloud_kube::Installed;
use talos_cloud_kube::argocd::{self, RootApplication};
use talos_cloud_talos::Component;

use super::search::Live;
use crate::state::Versions;

/// Those that run. A file that names others is refused, since its next `up` would be an upgrade.
pub(super) fn versions(spec: &ClusterSpec, live: &Live, releases: &[Installed]) -> Result<Versions> {
    let chart_version = |release: &Installed| ChartVersion::try_from(release.version().to_owned()).ok();
    let servers = live.nodes.iter().filter_map(|node| node.config.version_of(Component::ApiServer));
    let kubelets = || live.nodes.iter().filter_map(|node| node.report.kubelet_version.as_ref()?.parse().ok()).max();
    let kubernetes =
        servers.min().or_else(kubelets).ok_or_else(|| Error::refused("no node tells its Kubernetes version"))?;
    let argocd = argo_cd(spec, releases).and_then(chart_version);

    let mut problems = Problems::default();
    let mut compare = |path: [&str; 2], written: Option<String>, running: &dyn Display| {
        if let Some(written) = written.filter(|written| *written != running.to_string()) {
            let error = Error::refused(format!("`{}` is {written}, and the cluster has {running}", path.join(".")));
            problems.add(error.at(spec.place_of(&path)).with_hint("write that or nothing, and upgrade afterwards"));
        }
    };
    compare(["talos", "version"], spec.talos_version.as_ref().map(ToString::to_string), &live.talos);
    compare(["talos", "configContract"], spec.config_contract.map(|it| it.to_string()), &live.config.contract());
    compare(["kubernetes", "version"], spec.kubernetes_version.as_ref().map(ToString::to_string), &kubernetes);
    if let Some(running) = argocd.clone() {
        compare(
            ["argocd", "chartVersion"],
            spec.argocd.chart_version.clone().map(String::from),
            &String::from(running),
        );
    }
    problems.finish()?;

    let usual = Versions::choose(spec, None);
    let cilium = releases.iter().find(|release| release.chart() == "cilium").and_then(chart_version);
    Ok(Versions {
        talos: live.talos.clone(),
        kubernetes,
        argocd_chart: argocd.unwrap_or(usual.argocd_chart),
        cilium_chart: usual.cilium_chart.map(|usual| cilium.unwrap_or(usual)),
    })
}

pub(super) fn of_configs(spec: &ClusterSpec, layout: &Layout, live: &Live, keys: &mut Value) -> Result<()> {
    if live.config.contract() != ConfigContract::default() {
        keys["talos"]["configContract"] = json!(live.config.contract());
    }
    for (key, ours, running) in [
        ("podSubnets", &spec.network.pod_subnets, live.config.pod_subnets()),
        ("serviceSubnets", &spec.network.service_subnets, live.config.service_subnets()),
    ] {
        if ours.iter().map(|Cidr(range)| range).eq(&running) {
            continue;
        }
        if spec.file().get("network").and_then(|network| network.get(key)).is_some() {
            let error = Error::refused(format!("the cluster has other `{key}`: {}", json!(running)));
            return Err(error
                .at(spec.place_of(&["network", key]))
                .with_hint("they cannot change: write those, or none"));
        }
        keys["network"][key] = json!(running);
    }
    if layout.external_cloud_provider && !live.config.has_cloud_provider() && !live.has_cloud_controller() {
        keys["addons"]["cloudController"] = json!(false);
    }
    Ok(())
}

/// Returns whether Argo CD can read the file's repository already.
pub(super) async fn of_argo_cd(
    spec: &ClusterSpec,
    (live, releases): (&Live, &[Installed]),
    keys: &mut Value,
    notes: &mut Vec<String>,
) -> Result<bool> {
    let Some(release) = argo_cd(spec, releases) else {
        let runs = live.kubernetes.has_definition("applications.argoproj.io").await?;
        if runs || spec.file().get("argocd").is_none() {
            keys["argocd"]["enabled"] = json!(false);
            notes.push(match runs {
                true => {
                    "Argo CD is no Helm release of the argo-cd chart, so it is left to whoever installed it".to_owned()
                }
                false => {
                    "the cluster has no Argo CD, and gets none unless the file says `argocd.enabled: true`".to_owned()
                }
            });
        }
        return Ok(false);
    };
    let values = release.values.clone().unwrap_or_default();
    if !includes(&Value::Object(values.clone()), &Value::Object(spec.argocd.values.clone())) {
        notes.push("Argo CD's release lacks some of `argocd.values`, and gets them with its next change".to_owned());
    }
    keys["argocd"] = json!({"release": release.name, "namespace": release.namespace, "values": values});
    let Some(repository) = &spec.argocd.repository else { return Ok(false) };
    if let Some(root) = RootApplication::of(&spec.argocd)
        && let Some((name, revision)) = live.kubernetes.twin_of(&root, &release.namespace).await?
    {
        keys["argocd"]["rootApplication"] = json!(name);
        keys["argocd"]["repository"]["revision"] = json!(revision);
        return Ok(true);
    }
    live.kubernetes.has_repository(&release.namespace, repository.url.as_str()).await
}

/// Of several, the one in the file's namespace.
fn argo_cd<'a>(spec: &ClusterSpec, releases: &'a [Installed]) -> Option<&'a Installed> {
    let all = releases.iter().filter(|release| release.chart() == argocd::CHART && spec.argocd.is_enabled());
    all.min_by_key(|release| release.namespace != spec.argocd.namespace())
}

fn includes(whole: &Value, part: &Value) -> bool {
    part.as_object().map_or(whole == part, |part| part.iter().all(|(key, part)| includes(&whole[key], part)))
}

impl Live {
    /// Whatever it is called, it has given the Nodes their ids.
    fn has_cloud_controller(&self) -> bool {
        self.nodes.iter().any(|node| node.report.provider_id.is_some())
    }
}
