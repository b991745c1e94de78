//! What can be found out before the first write, while a mistake still costs nothing.

use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{ClusterSpec, Error, Pace, Problems, Result, Survey};
use talos_cloud_http::Dialer;
use talos_cloud_kube::git::{self, Verdict};
use talos_cloud_talos_api::Factory;

use super::Plan;
use crate::blueprint::Blueprint;
use crate::secrets::GitAccess;
use crate::state::{Bootstrap, State};

/// Tries the repository's credentials. A refusal is an error; what is left unproven is returned as a warning.
pub(super) async fn git(spec: &ClusterSpec, access: &GitAccess, dialer: &Dialer, pace: Pace) -> Result<Option<String>> {
    let Some(repository) = &spec.argocd.repository else { return Ok(None) };
    let url = repository.url.as_str();
    let GitAccess::Real(credentials) = access else {
        return Ok(Some(format!("the secret for {url} is unset, so a placeholder stands in")));
    };
    let verdict = git::try_credentials(repository, credentials, dialer, pace).await;
    let lists_hosts = spec.argocd.values.get("configs").is_some_and(|configs| configs.get("ssh").is_some());
    Ok(match verdict.map_err(|error| error.at(spec.place_of(&["argocd", "repository"])))? {
        Verdict::Unknown(reason) => {
            Some(format!("{url} cannot be reached from here, so its credentials are untried: {reason}"))
        }
        Verdict::UnlistedHost(line) if !lists_hosts => Some(format!(
            "Argo CD will not trust the SSH server of {url}. If this key is right, put the line in `knownHosts`: {line}"
        )),
        Verdict::Readable | Verdict::UnlistedHost(_) => None,
    })
}

/// Makes sure that the Image Factory can build what new machines will boot. A complete cluster needs no factory.
pub(super) async fn image(blueprint: &Blueprint, survey: &Survey, factory: &Factory, dialer: &Dialer) -> Result<()> {
    let (spec, version) = (&blueprint.spec, &blueprint.versions.talos);
    let is_complete = spec.nodes_in_scope().all(|(_, node)| survey.machines.contains_key(&node.name))
        && spec.pools.iter().all(|pool| pool.autoscale.is_none());
    if blueprint.layout.has_own_image || is_complete {
        return Ok(());
    }
    let versions = factory.versions(dialer).await?;
    if !versions.contains(&version.to_string()) {
        let (major, minor) = version.release();
        let siblings: Vec<_> =
            versions.into_iter().filter(|known| known.starts_with(&format!("v{major}.{minor}."))).collect();
        let error =
            Error::input(format!("the Image Factory has no Talos {version}")).at(spec.place_of(&["talos", "version"]));
        return Err(error.with_hint(format!("of {major}.{minor} it has: {}", siblings.join(", "))));
    }
    if !spec.extensions.is_empty() {
        let official = factory.extensions(dialer, version).await?;
        let mut problems = Problems::default();
        for unknown in spec.extensions.iter().filter(|name| !official.contains(name)) {
            let error = Error::input(format!("Talos {version} has no official extension `{unknown}`"));
            let error = error.at(spec.place_of(&["talos", "extensions"]));
            // They all start alike, which would make every one of them near.
            let short = |name: &'_ str| name.rsplit('/').next().unwrap_or_default().to_owned();
            let shorts: Vec<_> = official.iter().map(|name| short(name)).collect();
            let near = nearest(&short(unknown), shorts.iter().map(String::as_str));
            problems.add(match official.iter().find(|name| Some(short(name).as_str()) == near) {
                Some(near) => error.with_hint(format!("did you mean `{near}`?")),
                None => error,
            });
        }
        problems.finish()?;
    }
    let (ours, theirs) = (blueprint.schematic.id(), factory.register(dialer, blueprint.schematic.to_yaml()).await?);
    if ours != theirs {
        return Err(Error::permanent(format!("the Image Factory gives the schematic {ours} the id {theirs}"))
            .with_hint("a factory that adds an owner to schematics is not supported"));
    }
    Ok(())
}

/// Compares the file with what the cluster was, and returns the bootstrap record that still holds.
pub(super) fn continuity(stored: &State, blueprint: &Blueprint, survey: &Survey, plan: &mut Plan) -> Option<Bootstrap> {
    let spec = &blueprint.spec;
    let had_etcd = stored.has_etcd();
    if survey.machines.is_empty() {
        if had_etcd {
            plan.warnings
                .push("every machine of this cluster is gone, so it starts again with an empty etcd".to_owned());
        }
        return None;
    }

    let (was, wanted) = (&stored.versions, &blueprint.versions);
    for (key, what, was, wanted) in [
        ("talos", "Talos", was.talos.to_string(), wanted.talos.to_string()),
        ("kubernetes", "Kubernetes", was.kubernetes.to_string(), wanted.kubernetes.to_string()),
    ] {
        if was != wanted {
            let error = Error::refused(format!("the cluster runs {what} {was}, and the file asks for {wanted}"));
            let hint = format!("this version does not upgrade a cluster: go back to {was}");
            plan.refusals.push(error.at(spec.place_of(&[key, "version"])).with_hint(hint));
        }
    }
    let surplus = survey.machines.keys().filter(|name| spec.nodes().all(|(_, node)| node.name != **name));
    let surplus: Vec<_> = surplus.map(ToString::to_string).collect();
    if !surplus.is_empty() {
        let error = Error::refused(format!("the file no longer has {}", surplus.join(", ")));
        plan.refusals.push(error.with_hint("this version does not remove nodes: put them back in the file"));
    }
    if had_etcd && !spec.control_planes().any(|name| survey.machines.contains_key(name)) {
        let error = Error::refused("every control plane is gone, and etcd with them, while workers remain");
        plan.refusals.push(error.with_hint("`down`, then `up`, builds an empty cluster"));
    }
    stored.bootstrap.clone()
}
