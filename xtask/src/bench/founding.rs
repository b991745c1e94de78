//! How long a new cluster takes until Talos is up on all of its nodes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use talos_cloud_sandbox::{Client, Latency, Times};
use talos_cloud_tools::{Tool, pinned};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::floor::Floor;
use super::timeline::Timeline;
use super::trial::{Cost, TALOS_VERSION, Trial};
use super::{chart, tables};
use crate::conformance::python;

const CONTROL_PLANES: u32 = 3;
/// For one contender, at a scale of up to 1.
const DEADLINE: Duration = Duration::from_mins(20);

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    provider: Vec<Provider>,
    /// Three are control planes [default: 6,30,99 on Hetzner, and 50,500 elsewhere]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(4..=1000))]
    nodes: Vec<u32>,
    /// Leave out the scripted guide, which takes most of the time on Hetzner
    #[arg(long)]
    no_baseline: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provider {
    Hetzner,
    Oci,
    Azure,
}

/// One size on one provider.
pub struct Case {
    pub provider: Provider,
    pub nodes: u32,
    pub floor: Floor,
    pub ours: Run,
    pub baseline: Option<Run>,
}

pub struct Run {
    pub timeline: Timeline,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug)]
enum Contender {
    TalosCloud,
    Baseline,
}

pub async fn run(program: &Path, scale: f64, arguments: Arguments) -> Result<()> {
    let times = Times::realistic(scale)?;
    // No download may fall into a measured run.
    for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler] {
        pinned(tool).await?;
    }
    let mut cases = Vec::new();
    for &provider in given_or(&arguments.provider, &[Provider::Hetzner, Provider::Oci, Provider::Azure]) {
        for &nodes in given_or(&arguments.nodes, provider.sizes()) {
            let found = async |contender| {
                let about = format!("{contender:?}, {nodes} nodes on {}", provider.title());
                let run = found(program, scale, (provider, nodes), contender).await.context(about.clone())?;
                eprintln!("{about}: {:.1?}", run.timeline);
                anyhow::Ok(run)
            };
            let ours = found(Contender::TalosCloud).await?;
            let baseline = match provider == Provider::Hetzner && !arguments.no_baseline {
                true => Some(found(Contender::Baseline).await?),
                false => None,
            };
            let floor = Floor::new(provider, &times, nodes, ours.timeline.etcd_start());
            cases.push(Case { provider, nodes, floor, ours, baseline });
        }
    }
    let cores = std::thread::available_parallelism()?;
    println!("With realistic times multiplied by {scale}, on {cores} cores:\n");
    tables::print(&cases);
    let path = crate::target().join("benchmarks.svg");
    std::fs::write(&path, chart::draw(&cases, scale)).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("The chart is in {}", path.display());
    Ok(())
}

fn given_or<'a, T>(given: &'a [T], default: &'a [T]) -> &'a [T] {
    if given.is_empty() { default } else { given }
}

/// Each contender gets a fresh sandbox whose account has the image, and nothing else.
async fn found(program: &Path, scale: f64, (provider, nodes): (Provider, u32), contender: Contender) -> Result<Run> {
    let (trial, workers) = (Trial::new(program)?, nodes - CONTROL_PLANES);
    let describe = |control_planes: u32, workers: u32| {
        // No part of Talos, and a thousand pods would take the cores from those parts.
        let no_pods = json!({"cluster": {"network": {"cni": {"name": "none"}}, "proxy": {"disabled": true}}});
        let file = json!({
            "apiVersion": "talos-cloud/v1", "name": "bench", "provider": provider.key(),
            "talos": {"version": TALOS_VERSION, "patches": [no_pods]},
            "controlPlane": {"count": control_planes}, "workers": {"general": {"count": workers}},
            "network": {"podSubnets": ["10.128.0.0/14"]},
        });
        trial.write("talos-cloud.yaml", &file)
    };
    describe(1, 1)?;
    trial.cache_image().await?;
    describe(CONTROL_PLANES, workers)?;

    let sandbox = trial.sandbox().await?;
    let command = match contender {
        Contender::TalosCloud => trial.command("up --until talos --yes --sandbox"),
        Contender::Baseline => baseline(trial.folder(), &sandbox, workers).await?,
    };
    sandbox.set_latency(Latency::Realistic { scale }).await?;
    let run = async {
        let cost = trial.measure(command).await?;
        loop {
            match Timeline::of(&sandbox.history().await?, cost.start, nodes) {
                Some(timeline) => break anyhow::Ok(Run { timeline, cost }),
                None => sleep(Duration::from_secs(1)).await,
            }
        }
    };
    let run = timeout(DEADLINE.mul_f64(scale.max(1.0)), run).await.context("Talos did not come up on all nodes");
    sandbox.stop().await?;
    run?
}

async fn baseline(folder: &Path, sandbox: &Client, workers: u32) -> Result<Command> {
    let image =
        sandbox.inventory().await?.into_iter().find(|item| item.kind == "image").context("no image is cached")?;
    let variables = sandbox.variables(None).await?;
    let tools = pinned(Tool::Talosctl).await?.parent().map(PathBuf::from).unwrap_or_default();
    let mut script = python::scenario("hetzner_baseline.py", &folder.to_string_lossy()).await?;
    script.args([image.id, workers.to_string()]).envs(variables).env("PATH", tools).env("HOME", folder);
    Ok(script)
}

impl Provider {
    pub fn key(self) -> &'static str {
        match self {
            Self::Hetzner => "hetzner",
            Self::Oci => "oci",
            Self::Azure => "azure",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Hetzner => "Hetzner",
            Self::Oci => "OCI",
            Self::Azure => "Azure",
        }
    }

    fn sizes(self) -> &'static [u32] {
        if self == Self::Hetzner { &[6, 30, 99] } else { &[50, 500] }
    }
}
