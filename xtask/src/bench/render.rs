//! How long 100 patched configs take, with `render` and with talosctl.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};
use talos_cloud_tools::{Tool, pinned};
use tokio::process::Command;

use super::tables::verdict;
use super::trial::{TALOS_VERSION, Trial};
use crate::process;

const POOLS: [(&str, u32); 2] = [("cp", 3), ("general", 97)];
const RUNS: usize = 5;
const LEAST_LEAD: f64 = 20.0;

pub async fn run(program: &Path) -> Result<()> {
    let (trial, talosctl) = (Trial::new(program)?, pinned(Tool::Talosctl).await?);
    let talosctl = async |words: String| {
        let mut command = Command::new(&talosctl);
        // Without its garbage collector, each short run is cheaper.
        command.args(words.split(' ')).current_dir(trial.folder()).env("HOME", trial.folder()).env("GOGC", "off");
        process::run(&mut command).await
    };
    talosctl("gen secrets".to_owned()).await?;
    prepare(&trial).await?;

    let cores = std::thread::available_parallelism()?.get();
    let patch_all = async || {
        let for_pools = POOLS.map(|(pool, _)| format!("plain/bench-{pool}-1.yaml -p @shared.json -o {pool}.yaml"));
        let for_nodes = nodes()
            .map(|(pool, node)| format!("{pool}.yaml -p @{node}-name.json -p @{node}.json -o theirs/{node}.yaml"));
        for calls in [for_pools.into(), for_nodes.collect::<Vec<_>>()] {
            let calls = stream::iter(calls).map(|words| talosctl(format!("machineconfig patch {words}")));
            calls.buffer_unordered(cores).try_collect::<()>().await?;
        }
        anyhow::Ok(())
    };
    let ours = median(async || trial.run("render --secrets secrets.yaml --out ours").await.map(drop)).await?;
    let theirs = median(patch_all).await?;
    for (_, node) in nodes() {
        let read = |side| fs::read_to_string(trial.folder().join(format!("{side}/{node}.yaml")));
        ensure!(read("ours")?.trim_end() == read("theirs")?.trim_end(), "talosctl's config of {node} is not ours");
    }

    let lead = theirs.div_duration_f64(ours);
    println!("| Configs | talos-cloud | talosctl | Times quicker | Target |\n|---|---|---|---|---|");
    let (count, target) = (nodes().count(), verdict(LEAST_LEAD, lead >= LEAST_LEAD));
    println!("| {count} | {} ms | {} ms | {lead:.1} | {target} |\n", ours.as_millis(), theirs.as_millis());
    Ok(())
}

/// Writes the patches, the cluster file that names them, and the unpatched configs that talosctl starts from.
async fn prepare(trial: &Trial) -> Result<()> {
    let [(_, control_planes), (pool, workers)] = POOLS;
    let mut file = json!({
        "apiVersion": "talos-cloud/v1", "name": "bench", "provider": "oci", "talos": {"version": TALOS_VERSION},
        "controlPlane": {"count": control_planes}, "workers": {pool: {"count": workers}},
    });
    trial.write("talos-cloud.yaml", &file)?;
    trial.run("render --secrets secrets.yaml --out plain").await?;
    fs::create_dir(trial.folder().join("theirs"))?;

    let shared = json!({"machine": {
        "sysctls": {"net.core.somaxconn": "65535", "vm.max_map_count": "262144"},
        "kubelet": {"extraArgs": {"max-pods": "200"}},
        "kernel": {"modules": [{"name": "br_netfilter"}]},
    }});
    trial.write("shared.json", &shared)?;
    let mut own = Map::new();
    for (index, (_, node)) in nodes().enumerate() {
        let patch = json!({"machine": {"nodeLabels": {"example.com/rack": format!("rack-{index}")}}});
        let name = json!({"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": node});
        trial.write(&format!("{node}.json"), &patch)?;
        trial.write(&format!("{node}-name.json"), &name)?;
        own.insert(node.clone(), json!({"patches": [format!("{node}.json")]}));
    }
    (file["talos"]["patches"], file["nodes"]) = (json!(["shared.json"]), Value::Object(own));
    trial.write("talos-cloud.yaml", &file)
}

/// Each with its pool.
fn nodes() -> impl Iterator<Item = (&'static str, String)> {
    POOLS.into_iter().flat_map(|(pool, count)| (1..=count).map(move |number| (pool, format!("bench-{pool}-{number}"))))
}

async fn median(work: impl AsyncFn() -> Result<()>) -> Result<Duration> {
    let mut times = [Duration::ZERO; RUNS];
    for time in &mut times {
        let start = Instant::now();
        work().await?;
        *time = start.elapsed();
    }
    times.sort();
    Ok(times[RUNS / 2])
}
