//! The libvirt provider through the SDK, against the sandbox.
#![cfg(test)]

mod daemons;
mod host;
mod machines;
mod names;
mod networks;
#[path = "../shared/rounds.rs"]
mod rounds;
mod storage;

use anyhow::Result;
use talos_cloud_conformance::{Machines, Subject};
use talos_cloud_sandbox::Sandbox;

use crate::host::{define, virsh};

fn libvirt() -> Subject {
    let mut subject = Subject::new(talos_cloud_libvirt::Libvirt, Machines::Made(["2cpu-2gb", "2cpu-3gb"]));
    subject.add_strangers = |sandbox| Box::pin(add_strangers(sandbox));
    subject
}

async fn add_strangers(sandbox: &Sandbox) -> Result<()> {
    sandbox.libvirt().add_pool("default");
    virsh(sandbox, "vol-create-as --pool default --name lab-cp-1.qcow2 --capacity 1048576 --format qcow2").await?;
    define(sandbox, "net-define", "<network><name>lab</name></network>").await?;
    define(sandbox, "define", &host::bare_domain("lab-cp-9", "")).await
}

#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    talos_cloud_conformance::life_cycle(&libvirt()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn interruptions_converge() -> Result<()> {
    talos_cloud_conformance::interruptions_converge(&libvirt()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn clusters_share_one_image() -> Result<()> {
    talos_cloud_conformance::clusters_share_one_image(&libvirt(), "talos-cloud_image_").await
}
