//! Installing another Talos over the one that a machine came with.

use anyhow::{Context, Result, ensure};
use talos_cloud_emulator_world::Running;

use super::install;
use crate::config::image_tag;
use crate::fleet::lock;
use crate::node::Node;
use crate::release::Release;

/// A containerd and one of its namespaces. An image that is pulled into one is unknown to the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Store {
    System,
    CriSystem,
    Kubernetes,
}

/// The Talos that an installer image holds.
pub(crate) fn installer(node: &Node, image: &str) -> Result<Running> {
    let pull = || {
        ensure!(image_tag(image).is_some_and(|tag| node.world().offers_talos(tag)), "not found");
        install::pull(node, image)
    };
    pull().with_context(|| format!("failed to pull image {image:?}"))
}

/// Makes `talos` what the next boot runs.
pub(crate) fn run(node: &Node, talos: Running) -> Result<()> {
    if let Running::Talos { version, .. } = &talos {
        let target = Release::parse(version).context("error parsing installer Talos version")?;
        node.release.check_upgrade_to(&target).context("pre-flight checks failed")?;
    }
    let mut saved = lock(&node.storage.saved);
    if !std::mem::take(&mut saved.fails_next_upgrade) {
        saved.upgrade = Some(talos);
    }
    Ok(())
}
