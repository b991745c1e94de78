//! The built CLI against real libvirtd and QEMU, judged by real virsh, kubectl and talosctl. See docs/e2e.md.
//!
//! `--stand-in` gets a disk image ready, and starts this command again beside a private libvirtd. From there on, both
//! guests take the same path.

mod cli;
mod clients;
mod image;
mod scenario;
mod virsh;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use talos_cloud_talos::compatibility::DEFAULT_TALOS;
use talos_cloud_tools::Tool;
use tokio::net::TcpListener;

use self::cli::Cli;
use crate::libvirt;
use crate::program::{NAME, debug_build, existing};
use crate::report::Report;

const GUEST: &str = "talos-cloud-guest";
const DATA_DISK: &str = "data";

#[derive(clap::Args)]
pub struct Arguments {
    /// Boot a stand-in for Talos on a private libvirtd, with no internet. Needs root
    #[arg(long, conflicts_with = "image")]
    stand_in: bool,
    /// A Talos nocloud image, qcow2 or raw [default: the Image Factory's]
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The version to download, or that of --image
    #[arg(long, value_name = "VERSION", default_value_t = DEFAULT_TALOS.to_string())]
    talos_version: String,
    /// tcg is software emulation [default: kvm, or tcg with --stand-in]
    #[arg(long, value_parser = ["kvm", "tcg"])]
    accelerator: Option<String>,
    /// How many control planes [default: 3, or 1 with --stand-in]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..))]
    control_planes: Option<u8>,
    /// How many workers
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    workers: u8,
    /// Build nothing: take talos-cloud, and talos-cloud-guest for --stand-in, from this folder
    #[arg(long, value_name = "FOLDER")]
    programs: Option<PathBuf>,
    /// Marks the second start of --stand-in, with the CLI and the image that the first has prepared.
    #[arg(long, hide = true, num_args = 2, requires = "stand_in")]
    prepared: Vec<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    match arguments.prepared.as_slice() {
        [cli, image] => arguments.test_stand_in(cli, image).await,
        _ if arguments.stand_in => arguments.prepare_stand_in().await,
        _ => arguments.test_talos().await,
    }
}

impl Arguments {
    async fn test_talos(&self) -> Result<ExitCode> {
        let image = self.image.as_deref().map(existing).transpose()?;
        let program = existing(&self.prepare_programs(&[NAME]).await?.join(NAME))?;
        let source = image.as_ref().map_or("the Image Factory".to_owned(), |image| image.display().to_string());
        let guest = format!("Talos {} from {source}, with the real Argo CD", self.talos_version);
        self.test(&guest, Cli::new(&program, &self.cluster_file(image.as_deref()))?).await
    }

    async fn prepare_stand_in(&self) -> Result<ExitCode> {
        libvirt::check_machine()?;
        let programs = self.prepare_programs(&[NAME, GUEST]).await?;
        let program = existing(&programs.join(NAME))?;
        let image = image::stand_in(&existing(&programs.join(GUEST))?, &self.talos_version).await?;

        // The private /run takes the cluster's state with it when it goes, and no proxy can be reached from there.
        let mut command = Vec::from(["env", "TMPDIR=/run", "NO_PROXY=*", "no_proxy=*"].map(OsString::from));
        command.push(std::env::current_exe()?.into());
        command.extend(std::env::args_os().skip(1));
        command.extend(["--prepared".into(), program.into(), image.into()]);
        libvirt::run_inside(&command)
    }

    async fn test_stand_in(&self, program: &Path, image: &Path) -> Result<ExitCode> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut cli = Cli::new(program, &self.cluster_file(Some(image)))?;
        cli.chart_repository = Some(format!("http://{}", listener.local_addr()?));
        tokio::spawn(axum::serve(listener, talos_cloud_emulator_talos::chart_repository()).into_future());
        self.test("the stand-in, not Talos: real etcd and Kubernetes, but no container and no real Argo CD", cli).await
    }

    async fn test(&self, guest: &str, cli: Cli) -> Result<ExitCode> {
        let (control_planes, workers) = (self.control_planes(), self.workers);
        println!("Guest:   {guest}");
        println!("Libvirt: {}, with {}", if self.stand_in { "private" } else { virsh::URI }, self.accelerator());
        println!("Nodes:   control planes: {control_planes}, workers: {workers}");
        let mut report = Report::default();
        let is_deleted = scenario::run(&cli, usize::from(control_planes) + usize::from(workers), &mut report).await?;
        if !is_deleted && !self.stand_in {
            println!("To delete what is left, run `talos-cloud down --volumes` in {}", cli.keep_folder().display());
        }
        println!("Guest:   {guest}");
        Ok(report.finish())
    }

    /// Installs the clients, which cannot be downloaded later, and returns the folder that holds our own programs.
    async fn prepare_programs(&self, names: &[&str]) -> Result<PathBuf> {
        for tool in [Tool::Helm, Tool::Kubectl, Tool::Talosctl] {
            talos_cloud_tools::find(tool).await?;
        }
        match &self.programs {
            Some(folder) => Ok(folder.clone()),
            None => debug_build(names).await,
        }
    }

    fn cluster_file(&self, image: Option<&Path>) -> Value {
        // Talos wants two. Emulated ones that share a core spend it waiting for each other.
        let cpus = if self.stand_in { 1 } else { 2 };
        let data_disk = json!({"name": DATA_DISK, "sizeGb": 1});
        let mut file = json!({
            "apiVersion": "talos-cloud/v1",
            "name": format!("e2e-{:06x}", rand::random::<u32>() >> 8),
            "provider": "libvirt",
            "talos": {"version": self.talos_version},
            "controlPlane": {"count": self.control_planes(), "type": format!("{cpus}cpu-3gb")},
            "workers": {},
            "libvirt": {"uri": virsh::URI, "accelerator": self.accelerator(), "dataDisks": [data_disk]},
        });
        if self.workers > 0 {
            file["workers"]["general"] = json!({"count": self.workers, "type": format!("{cpus}cpu-2gb")});
        }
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
