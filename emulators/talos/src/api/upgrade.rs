//! Pulling images, and both ways of upgrading Talos.

use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use prost::Message;
use talos_cloud_emulator_world::Protocol;
use tonic::Status;

use super::{Reply, unknown, wire};
use crate::config::image_tag;
use crate::etcd::membership;
use crate::fleet::lock;
use crate::node::{Ending, Node};
use crate::storage::{self, upgrade};

const INSTALLATION: Duration = Duration::from_millis(200);
const DRIVER_CONTAINERD: i32 = 0;
const DRIVER_CRI: i32 = 1;
const NAMESPACE_SYSTEM: i32 = 1;
const NAMESPACE_CRI: i32 = 2;

/// MachineService's Upgrade, which checks, answers, and then drains, installs and reboots.
pub(super) async fn legacy(node: &Node, request: &wire::UpgradeRequest) -> Result<wire::Text, Status> {
    let config = node.config().filter(|_| is_installed(node));
    let config = config.ok_or_else(|| Status::failed_precondition("Talos is not installed"))?;
    let installer = upgrade::installer(node, &request.image)
        .with_context(|| format!("error validating installer image {:?}", request.image))
        .map_err(unknown)?;
    let skips_checks = request.force || (request.preserve && node.release.since(13));
    if config.is_control_plane() && !skips_checks {
        let checked = membership::check_for_upgrade(node, &config).await;
        checked.context("error validating etcd for upgrade").map_err(unknown)?;
    }
    node.end(Ending::Upgrade { installer, drains: !request.stage });
    Ok(wire::Text { text: "Upgrade request received".to_owned() })
}

/// LifecycleService's Upgrade, which only runs an installer that has been pulled.
pub(super) async fn install(node: &Node, request: wire::LifecycleRequest) -> Reply {
    let busy = |_| Status::failed_precondition("another installation/upgrade is already in progress");
    let _alone = node.installing.try_lock().map_err(busy)?;
    if !is_installed(node) {
        return Err(Status::failed_precondition("machine is not installed"));
    }
    let image = request.source.unwrap_or_default().name;
    if image.is_empty() {
        return Err(Status::invalid_argument("installer image name is required"));
    }
    let failed = |why: &str| Status::internal(format!("upgrade failed: {why}"));
    let store = store(request.containerd).map_err(|status| failed(status.message()))?;
    let pulled = lock(&node.storage.saved).installers.get(&(store, image.clone())).cloned();
    let missing = format!("installer image {image:?} not found in containerd store: image {image:?}: not found");
    let installer = pulled.ok_or_else(|| failed(&missing))?;

    tokio::time::sleep(INSTALLATION).await;
    let (last_words, exit_code) = match upgrade::run(node, installer) {
        Ok(()) => ("installation complete".to_owned(), 0),
        Err(error) => (format!("Error: {error:#}"), 1),
    };
    let say = |message| wire::Progress { message: Some(message), exit_code: None };
    let end = wire::Progress { message: None, exit_code: Some(exit_code) };
    let steps = [say("running pre-flight checks".to_owned()), say(last_words), end];
    Ok(steps.map(|step| wire::LifecycleReply { progress: Some(step) }.encode_to_vec()).into())
}

/// MachineService's ImagePull.
pub(super) fn pull_legacy(node: &Node, request: &wire::LegacyPullRequest) -> Result<(), Status> {
    let containerd = wire::Containerd { driver: DRIVER_CRI, namespace: request.namespace };
    fetch(node, store(Some(containerd))?, &request.reference).map(drop)
}

/// ImageService's Pull. Its last message names the image by its digest, with no tag.
pub(super) fn pull(node: &Node, request: wire::PullRequest) -> Reply {
    let name = fetch(node, store(request.containerd)?, &request.reference)?;
    let layer = wire::Name { name: hex::encode(digest(&SHA256, name.as_bytes())) };
    let replies = [(None, Some(layer)), (Some(name), None)];
    Ok(replies.map(|(name, progress)| wire::PullReply { name, progress }.encode_to_vec()).into())
}

/// Every image but an installer is taken to exist.
fn fetch(node: &Node, store: upgrade::Store, image: &str) -> Result<String, Status> {
    if !node.has_egress(Protocol::Tcp, 443) {
        return Err(unknown(anyhow!("failed to pull image {image:?}: i/o timeout")));
    }
    let tagged = image.split('@').next().unwrap_or_default();
    let repository = image_tag(image).and_then(|tag| tagged.strip_suffix(tag)?.strip_suffix(':')).unwrap_or(tagged);
    let has_registry =
        repository.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
    let registry = if has_registry { "" } else { "docker.io/" };
    // containerd keeps an image under its full name, which has a tag or a digest and never both.
    let (full_name, pinned) = match image.split_once('@') {
        Some((_, given)) => (None, format!("{registry}{repository}@{given}")),
        None => {
            let made_up = hex::encode(digest(&SHA256, image.as_bytes()));
            (Some(format!("{registry}{image}")), format!("{registry}{repository}@sha256:{made_up}"))
        }
    };
    if repository.contains("installer") {
        let installer = upgrade::installer(node, image)
            .map_err(|error| Status::not_found(format!("error pulling image: {error:#}")))?;
        let names = full_name.into_iter().chain([pinned.clone()]);
        lock(&node.storage.saved).installers.extend(names.map(|name| ((store, name), installer.clone())));
    }
    Ok(pinned)
}

fn store(containerd: Option<wire::Containerd>) -> Result<upgrade::Store, Status> {
    let wire::Containerd { driver, namespace } = containerd.unwrap_or_default();
    Err(Status::invalid_argument(match (driver, namespace) {
        (DRIVER_CONTAINERD, NAMESPACE_SYSTEM) => return Ok(upgrade::Store::System),
        (DRIVER_CRI, NAMESPACE_SYSTEM) => return Ok(upgrade::Store::CriSystem),
        (DRIVER_CRI, NAMESPACE_CRI) => return Ok(upgrade::Store::Kubernetes),
        (DRIVER_CONTAINERD, NAMESPACE_CRI) => "cannot use CRI namespace with containerd driver".to_owned(),
        (DRIVER_CONTAINERD | DRIVER_CRI, _) => "invalid containerd namespace NS_UNKNOWN".to_owned(),
        _ => format!("invalid containerd driver {driver}"),
    }))
}

fn is_installed(node: &Node) -> bool {
    storage::system_disk(&node.machine).is_some()
}
