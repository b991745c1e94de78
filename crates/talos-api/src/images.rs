//! Pulls images, and upgrades Talos from an installer image.

use std::collections::VecDeque;
use std::time::Duration;

use talos_cloud_core::{Error, ErrorClass, Result};
use tonic::{Code, Status};

use crate::Client;
use crate::client::classify;
use crate::messages::{EmptyReply, images};

const INSTALLER_LINES_KEPT: usize = 8;

/// Where containerd keeps an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageNamespace {
    /// Talos's own services, such as the kubelet and etcd.
    System,
    /// Pods, static ones included.
    Cri,
}

impl Client {
    /// Works on every version.
    pub async fn pull_image(&self, image: &str, namespace: ImageNamespace, patience: Duration) -> Result<()> {
        let namespace = match namespace {
            ImageNamespace::System => images::NAMESPACE_SYSTEM,
            ImageNamespace::Cri => images::NAMESPACE_CRI,
        };
        let request = images::LegacyPullRequest { namespace, reference: image.into() };
        self.ask::<EmptyReply>("/machine.MachineService/ImagePull", request, patience).await.map(drop).map_err(failure)
    }

    /// The only upgrade that Talos 1.12 has. The node pulls the installer, checks etcd and answers.
    ///
    /// Then it drains itself, installs and reboots, and a failure there is not reported.
    pub async fn upgrade_and_reboot(&self, installer: &str, patience: Duration) -> Result<()> {
        let request = images::LegacyUpgradeRequest { image: installer.into() };
        self.ask::<EmptyReply>("/machine.MachineService/Upgrade", request, patience).await.map(drop).map_err(failure)
    }

    /// Fetches the image unless the node has it, and returns the node's name for it. Needs Talos 1.13.
    pub async fn pull_installer(&self, installer: &str, patience: Duration) -> Result<String> {
        let request = images::PullRequest { containerd: Some(installer_store()), image_ref: installer.into() };
        let mut name = None;
        let note = |reply: images::PullReply| name = reply.name.or(name.take());
        self.each_reply("/machine.ImageService/Pull", request, patience, note).await.map_err(failure)?;
        name.ok_or_else(|| Error::transient("the pull of the installer ended with no image"))
    }

    /// Writes another Talos to the disk for the next boot. It does not check etcd, drain or reboot. Needs Talos 1.13.
    pub async fn install(&self, installer: &str, patience: Duration) -> Result<()> {
        // The node looks the name up as it is, but a pull adds the default registry, and drops a tag beside a digest.
        let source = images::Source { image_name: self.pull_installer(installer, patience).await? };
        let request = images::UpgradeRequest { containerd: Some(installer_store()), source: Some(source) };
        let mut run = InstallerRun::default();
        let note = |reply: images::UpgradeReply| run.note(reply.progress.unwrap_or_default());
        self.each_reply("/machine.LifecycleService/Upgrade", request, patience, note).await.map_err(failure)?;
        run.outcome()
    }
}

fn installer_store() -> images::Containerd {
    images::Containerd { driver: images::DRIVER_CRI, namespace: images::NAMESPACE_SYSTEM }
}

/// Only some of these calls give a missing or useless image a code of its own.
fn failure(status: Status) -> Error {
    let says = |words| status.message().contains(words);
    let is_hopeless = status.code() == Code::NotFound
        || (says("image") && says("not found"))
        || says("failed to parse image reference")
        || says("assuming invalid installer");
    let error = classify(status);
    if is_hopeless { error.with_class(ErrorClass::Permanent) } else { error }
}

#[derive(Default)]
struct InstallerRun {
    last_lines: VecDeque<String>,
    exit_code: Option<i32>,
}

impl InstallerRun {
    fn note(&mut self, progress: images::Progress) {
        self.exit_code = progress.exit_code.or(self.exit_code);
        self.last_lines.extend(progress.message.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
        self.last_lines.drain(..self.last_lines.len().saturating_sub(INSTALLER_LINES_KEPT));
    }

    fn outcome(self) -> Result<()> {
        let error = match self.exit_code {
            Some(0) => return Ok(()),
            Some(code) => Error::permanent(format!("the installer failed with exit code {code}")),
            None => Error::transient("the installer ended with no exit code"),
        };
        Err(self.last_lines.into_iter().fold(error, Error::followed_by))
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn an_install_succeeds_only_with_an_exit_code_of_zero() {
        let outcome = |last: &[u8]| {
            let mut run = InstallerRun::default();
            for encoded in [b"\x0a\x08no room\n", last] {
                run.note(images::Progress::decode(encoded).unwrap());
            }
            run.outcome().map_err(|error| error.to_string())
        };
        assert_eq!(outcome(b"\x10\x00"), Ok(()));
        assert_eq!(outcome(b"\x10\x01").unwrap_err(), "the installer failed with exit code 1\nno room");
        assert_eq!(outcome(b"").unwrap_err(), "the installer ended with no exit code\nno room");
    }
}
