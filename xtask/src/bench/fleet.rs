//! How much longer a wave of many clusters takes than one cluster.

use std::path::Path;

use anyhow::Result;
use serde_json::{Map, json};

use super::trial::{Cost, Trial};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value = "hetzner", value_parser = ["hetzner", "oci", "azure", "libvirt"])]
    provider: String,
    /// How many to compare with one. Each has three control planes and three workers
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(2..))]
    clusters: u8,
    /// Whether the account has the image at the start
    #[arg(long, value_delimiter = ',', default_value = "cached,cold")]
    image: Vec<Image>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Image {
    Cached,
    Cold,
}

pub async fn run(program: &Path, scale: f64, arguments: Arguments) -> Result<()> {
    let cores = std::thread::available_parallelism()?;
    println!("{}, with realistic times multiplied by {scale}, on {cores} cores\n", arguments.provider);
    println!("| Image | Clusters | Time | Ratio | Requests | Writes | CPU of the CLI | Peak memory |");
    println!("|---|---|---|---|---|---|---|---|");
    for &image in &arguments.image {
        let mut time_of_one = None;
        for clusters in [1, arguments.clusters] {
            let Cost { time, usage, requests, .. } = roll_out(program, scale, &arguments, image, clusters).await?;
            println!(
                "| {image:?} | {clusters} | {:.1} s | {:.2} | {} | {} | {:.1} s | {} MB |",
                time.as_secs_f64(),
                time.div_duration_f64(*time_of_one.get_or_insert(time)),
                requests.len(),
                requests.iter().filter(|request| request.write).count(),
                usage.cpu.as_secs_f64(),
                usage.peak_bytes.div_ceil(1_000_000),
            );
        }
    }
    Ok(())
}

async fn roll_out(program: &Path, scale: f64, arguments: &Arguments, image: Image, clusters: u8) -> Result<Cost> {
    let (trial, version) = (Trial::new(program)?, "talos-cloud/v1");
    let members: Map<_, _> = (1..=clusters).map(|number| (format!("bench-{number}"), json!({}))).collect();
    let wave = json!({"clusters": members.keys().collect::<Vec<_>>(), "concurrency": clusters});
    trial.write("talos-cloud.yaml", &json!({"apiVersion": version, "name": "base", "provider": arguments.provider}))?;
    let fleet = json!({"apiVersion": version, "base": "talos-cloud.yaml", "clusters": members, "waves": [wave]});
    trial.write("fleet.yaml", &fleet)?;

    if image == Image::Cached {
        trial.cache_image().await?;
    }
    trial.run(&format!("sandbox start --latency realistic --scale {scale}")).await?;
    let cost = trial.measure(trial.command("rollout -f fleet.yaml --until infrastructure --yes --sandbox")).await?;
    trial.run("sandbox stop").await?;
    Ok(cost)
}
