//! What can be found out before the first write, while a mistake still costs nothing.

use talos_cloud_core::spec::Role;
use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{ClusterSpec, Error, Pace, Problems, Result, Survey};
use talos_cloud_http::Dialer;
use talos_cloud_kube::git::{self, Verdict};
use talos_cloud_talos_api::Factory;

use super::{Errand, Plan};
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

pub(super) fn lacks_machines(spec: &ClusterSpec, survey: &Survey) -> bool {
    spec.nodes_in_scope().any(|(_, node)| !survey.machines.contains_key(&node.name))
        || spec.pools.iter().any(|pool| pool.autoscale.is_some())
}

/// Makes sure that the Image Factory can build what machines will boot or install.
pub(super) async fn image(blueprint: &Blueprint, factory: &Factory, dialer: &Dialer) -> Result<()> {
    let (spec, version) = (&blueprint.spec, &blueprint.versions.talos);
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

/// Whether the run goes on with the stored cluster, and does not begin an empty one with its keys.
pub(super) fn continues(stored: &State, spec: &ClusterSpec, survey: &Survey, errand: &Errand, plan: &mut Plan) -> bool {
    const RESTORE: &str = "`restore FILE` rebuilds it from a backup";
    let is_control_plane = |name| stored.nodes.get(name).is_some_and(|record| record.role == Role::ControlPlane);
    if errand.restore.is_some() {
        return true;
    }
    if stored.restore.is_some() {
        let error = Error::refused("a restore has begun and not ended");
        plan.refusals.push(error.with_hint("run `restore FILE` again"));
    } else if survey.machines.is_empty() {
        if stored.has_etcd() && spec.deletion_protection {
            let error =
                Error::refused("every machine of this cluster is gone, and it is protected from starting empty");
            plan.refusals.push(error.at(spec.place_of(&["deletionProtection"])).with_hint(RESTORE));
        } else if stored.has_etcd() {
            plan.warnings.push(format!(
                "every machine of this cluster is gone, so it starts again with an empty etcd; {RESTORE}"
            ));
        }
        return false;
    } else if stored.has_etcd() && !survey.machines.keys().any(is_control_plane) {
        let error = Error::refused("every control plane is gone, and etcd with them, while workers remain");
        plan.refusals.push(error.with_hint(format!("{RESTORE}; `down`, then `up`, builds an empty cluster")));
    } else if let Some(Bootstrap { node, confirmed: false }) = &stored.bootstrap
        && survey.machines.contains_key(node)
        && spec.control_planes().all(|name| name != node)
    {
        let error = Error::refused(format!("etcd may have started on {node}, which the file no longer has"));
        plan.refusals.push(error.with_hint("put it back until one `up` has finished"));
    }
    true
}
