//! The program of a virtual machine that stands in for Talos, in `cargo xtask e2e --stand-in`.
//!
//! It sets the link up from `cidata`, DHCP and router advertisements, as Talos's nocloud platform does, and then runs
//! the sandbox's Talos node on the link's addresses. The scripts in `system/` boot the machine and start it.

mod disks;
mod link;
mod nocloud;

use std::convert::Infallible;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use talos_cloud_emulator_talos::{Host, Vip, serve_host};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::spawn_blocking;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The Image Factory's id for an image with no extensions.
const PLAIN_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

#[tokio::main]
async fn main() -> Result<()> {
    let levels = Targets::new().with_default(Level::WARN).with_target("talos_cloud", Level::DEBUG);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_ansi(false)).with(levels).init();

    let seed = nocloud::read(&link::mac()?).context("cannot read cidata")?;
    let addresses = link::bring_up(&seed.link).context("cannot set the link up")?;
    let name = seed.hostname.or_else(link::leased_hostname).unwrap_or_else(|| "talos".to_owned());
    tracing::info!(name, ?addresses, has_config = seed.user_data.is_some(), "the link is up");

    let (vip, vip_changes) = mpsc::unbounded_channel();
    let host = Host {
        name,
        user_data: seed.user_data,
        link: link::NAME.to_owned(),
        addresses,
        disks: disks::list().context("cannot list the disks")?,
        version: std::env::var("TALOS_VERSION").context("the kernel's arguments must set TALOS_VERSION")?,
        schematic: PLAIN_SCHEMATIC.to_owned(),
        data_dir: "/var/lib/talos".into(),
        programs_dir: "/opt".into(),
        vip,
    };
    tokio::select! {
        biased;
        Err(error) = serve_host(host) => Err(error),
        Err(error) = follow_vip(vip_changes) => Err(error),
    }
}

async fn follow_vip(mut changes: UnboundedReceiver<Vip>) -> Result<Infallible> {
    loop {
        let change = changes.recv().await.context("the node has ended")?;
        tracing::info!(?change, "the shared address moves");
        spawn_blocking(move || match change {
            Vip::Add(address) => link::claim(address),
            Vip::Remove(address) => link::release(address),
        })
        .await??;
    }
}

fn busybox(arguments: &[&str]) -> Result<String> {
    let output = Command::new("/bin/busybox").args(arguments).output()?;
    ensure!(output.status.success(), "{}: {}", arguments.join(" "), String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
