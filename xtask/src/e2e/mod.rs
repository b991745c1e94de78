//! The built CLI against real libvirtd and QEMU, judged by real virsh, kubectl and talosctl. See docs/e2e.md.
//!
//! `--stand-in` gets a disk image ready, and starts this command again beside a private libvirtd. From there on, both
//! guests take the same path.

mod build;
mod cli;
mod clients;
mod image;
mod scenario;
mod virsh;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use talos_cloud_talos::compatibility::DEFAULT_TALOS;
use talos_cloud_tools::Tool;

use self::cli::Cli;
use self::virsh::Virsh;
use crate::libvirt;

#[derive(clap::Args)]
pub struct Arguments {
    /// Boot a stand-in for Talos on a private libvirtd, with no internet. Needs root
    #[arg(long, conflicts_with_all = ["uri", "image"])]
    stand_in: bool,
    /// The libvirt to use
    #[arg(long, default_value = "qemu:///system")]
    uri: String,
    /// A Talos nocloud image, qcow2 or raw [default: the Image Factory's]
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The version to download, or that of --image
    #[arg(long, value_name = "VERSION", default_value_t = DEFAULT_TALOS.to_string())]
    talos_version: String,
    /// [default: kvm, or tcg with --stand-in]
    #[arg(long, value_parser = ["kvm", "tcg"])]
    accelerator: Option<String>,
    /// [default: 3, or 1 with --stand-in]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..))]
    control_planes: Option<u8>,
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    workers: u8,
    /// Use this talos-cloud instead of building it
    #[arg(long, value_name = "PATH")]
    cli: Option<PathBuf>,
    /// Use this talos-cloud-guest instead of building it
    #[arg(long, value_name = "PATH", requires = "stand_in")]
    guest: Option<PathBuf>,
    /// Marks the second start of --stand-in, with what the first has prepared.
    #[arg(long, hide = true, num_args = 2, requires = "stand_in")]
    prepared: Vec<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    if let [cli, image] = arguments.prepared.as_slice() {
        let guest =
            "the stand-in, which is not Talos (Debian's kernel, an emulated Talos node, real etcd and Kubernetes)";
        return arguments.test(guest, cli, Some(image)).await;
    }
    if arguments.stand_in {
        libvirt::check_machine()?;
    }
    for tool in [Tool::Helm, Tool::Kubectl, Tool::Talosctl] {
        talos_cloud_tools::find(tool).await?;
    }
    let cli = build::unless_given(arguments.cli.as_deref(), "talos-cloud").await?;
    if arguments.stand_in {
        let guest = build::unless_given(arguments.guest.as_deref(), "talos-cloud-guest").await?;
        return start_again(&cli, &image::stand_in(&guest, &arguments.talos_version).await?);
    }
    let image = arguments.image.as_deref().map(existing).transpose()?;
    let source = image.as_ref().map_or("the Image Factory".to_owned(), |image| image.display().to_string());
    arguments.test(&format!("Talos {} from {source}", arguments.talos_version), &cli, image.as_deref()).await
}

fn start_again(cli: &Path, image: &Path) -> Result<ExitCode> {
    // The private /run takes the cluster's state with it when it goes.
    let mut command = Vec::from(["env", "TMPDIR=/run", "NO_PROXY=*", "no_proxy=*"].map(OsString::from));
    command.push(std::env::current_exe()?.into());
    command.extend(std::env::args_os().skip(1));
    command.extend(["--prepared".into(), cli.into(), image.into()]);
    libvirt::run_inside(&command)
}

fn existing(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

impl Arguments {
    async fn test(&self, guest: &str, cli: &Path, image: Option<&Path>) -> Result<ExitCode> {
        let name = format!("e2e-{:06x}", rand::random::<u32>() >> 8);
        let file = self.cluster_file(&name, image);
        let (control_planes, workers) = (self.control_planes(), self.workers);
        println!("Guest:   {guest}");
        println!("Libvirt: {}, with {}", if self.stand_in { "private" } else { &self.uri }, self.accelerator());
        println!("Cluster: {name}, control planes: {control_planes}, workers: {workers}");
        let virsh = Virsh { uri: self.uri.clone(), cluster: name };
        let size = usize::from(control_planes) + usize::from(workers);
        Ok(scenario::run(Cli::new(cli, &file)?, &virsh, size).await.finish())
    }

    fn cluster_file(&self, name: &str, image: Option<&Path>) -> Value {
        let pool = json!({"count": self.workers, "type": "2cpu-2gb"});
        let mut file = json!({
            "apiVersion": "talos-cloud/v1",
            "name": name,
            "provider": "libvirt",
            "talos": {"version": self.talos_version},
            "controlPlane": {"count": self.control_planes(), "type": "2cpu-2gb"},
            "workers": if self.workers == 0 { json!({}) } else { json!({"general": pool}) },
            "libvirt": {"uri": self.uri, "accelerator": self.accelerator()},
        });
        if let Some(image) = image {
            file["libvirt"]["image"] = image.to_string_lossy().into();
        }
        file
    }

    fn control_planes(&self) -> u8 {
        self.control_planes.unwrap_or(if self.stand_in { 1 } else { 3 })
    }

    fn accelerator(&self) -> &str {
        self.accelerator.as_deref().unwrap_or(if self.stand_in { "tcg" } else { "kvm" })
    }
}
