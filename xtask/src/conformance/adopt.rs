//! A cluster that Hetzner's SDK and real talosctl have built is adopted, scaled, upgraded and deleted by the CLI.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talos_cloud_tools::{Tool, pinned};
use tempfile::TempDir;
use tokio::process::Command;

use super::{Report, python};
use crate::process::{output, run};
use crate::program::{NAME, debug_build};

const SNAPSHOT: i64 = 100_000_001;
const ADOPT: &str = "adopt --secrets secrets.yaml --yes";
const UPGRADE: &str = "v1.13.9";

struct Lab {
    program: PathBuf,
    folder: TempDir,
}

pub async fn check(report: &mut Report) {
    let Some(lab) = report.add("adopt: the CLI builds", Lab::new().await) else { return };
    let story = async {
        report.time("adopt: the Python SDK and talosctl build a cluster", lab.build()).await?;
        report.time("adopt: only labels are written, and the plan is empty", lab.adopt()).await?;
        report.time("adopt: it is scaled and upgraded, and a rebuilt node keeps its address", lab.change()).await?;
        report.time("adopt: down leaves nothing", lab.delete()).await
    };
    story.await;
    report.add("adopt: the sandbox stops", run(&mut lab.command("sandbox stop")).await);
}

impl Lab {
    async fn new() -> Result<Self> {
        let program = debug_build(&[NAME]).await?.join(NAME);
        Ok(Self { program, folder: TempDir::with_prefix("talos-cloud-adopt-")? })
    }

    async fn build(&self) -> Result<()> {
        // A file that names a snapshot makes the sandbox have it, as Packer would.
        self.write(json!({"talos": {"version": "v1.12.6"}, "hetzner": {"images": {"amd64": SNAPSHOT}}}))?;
        self.json("plan --until infrastructure").await?;
        let variables: BTreeMap<String, String> = serde_json::from_value(self.json("sandbox env").await?)?;
        let mut path = Vec::new();
        for tool in [Tool::Talosctl, Tool::Helm, Tool::Kubectl] {
            path.extend(pinned(tool).await?.parent().map(PathBuf::from));
        }
        for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler] {
            pinned(tool).await?;
        }
        let folder = self.folder.path();
        let mut script = python::scenario("hetzner_cluster.py", &folder.to_string_lossy()).await?;
        script.arg(SNAPSHOT.to_string()).envs(variables).env("PATH", env::join_paths(path)?).env("HOME", folder);
        tokio::time::timeout(python::DEADLINE * 2, run(&mut script)).await.context("the script did not finish")?
    }

    async fn adopt(&self) -> Result<()> {
        let (before, things) = (self.writes().await?.len(), self.json("sandbox inventory").await?);
        self.write(json!({"workers": {"general": {"count": 0}}}))?;
        let refusal = run(&mut self.command(ADOPT)).await.err().context("a file without the worker was taken")?;
        ensure!(refusal.to_string().contains("the cluster has 1: [worker-1]"), "{refusal}");
        ensure!(self.writes().await?.len() == before, "a refusal wrote something");

        // The first run fails halfway through its marks.
        self.write(json!({}))?;
        run(&mut self.command("sandbox fault status 503 --service hetzner --path /servers --count 1000")).await?;
        ensure!(run(&mut self.command(&format!("{ADOPT} --timeout 2s"))).await.is_err(), "it met no fault");
        run(&mut self.command("sandbox fault clear")).await?;
        ensure!(run(&mut self.command("up --yes")).await.is_err(), "`up` ran on half an adoption");
        run(&mut self.command(ADOPT)).await?;

        let writes = self.writes().await?.split_off(before);
        ensure!(writes.iter().all(|it| it["service"] == "hetzner" && it["method"] == "PUT"), "{writes:?}");
        ensure!(self.json("sandbox inventory").await? == things, "something was made, renamed or deleted");
        run(&mut self.command("plan --check")).await
    }

    async fn change(&self) -> Result<()> {
        let before = self.nodes().await?;
        self.write(json!({"talos": {"version": UPGRADE}, "workers": {"general": {"count": 2}}}))?;
        run(&mut self.command("up --yes --timeout 3m")).await?;
        run(&mut self.command("plan --check")).await?;
        let after = self.nodes().await?;
        ensure!(after.keys().eq(["control-plane-1", "prod-general-2", "worker-1"]), "{after:?}");
        ensure!(after.values().all(|node| node["talosVersion"] == UPGRADE), "{after:?}");
        for key in ["machineId", "privateAddress", "publicAddresses"] {
            ensure!(before.iter().all(|(name, node)| after[name][key] == node[key]), "{key} changed: {after:?}");
        }
        run(&mut self.command("sandbox fault delete-machine worker-1")).await?;
        run(&mut self.command("up --yes --timeout 3m")).await?;
        let (was, is) = (&after["worker-1"], &self.nodes().await?["worker-1"]);
        ensure!(is["machineId"] != was["machineId"] && is["publicAddresses"][0] == was["publicAddresses"][0], "{is}");
        Ok(())
    }

    async fn delete(&self) -> Result<()> {
        run(&mut self.command("down --yes --images")).await?;
        let left = self.json("sandbox inventory").await?;
        ensure!(left == json!([]), "{left}");
        Ok(())
    }

    /// Fails unless the cluster is healthy.
    async fn nodes(&self) -> Result<BTreeMap<String, Value>> {
        let nodes: Vec<Value> = serde_json::from_value(self.json("status").await?["nodes"].take())?;
        Ok(nodes.into_iter().filter_map(|node| Some((node["name"].as_str()?.to_owned(), node))).collect())
    }

    async fn writes(&self) -> Result<Vec<Value>> {
        let requests: Vec<Value> = serde_json::from_value(self.json("sandbox requests").await?)?;
        Ok(requests.into_iter().filter(|request| request["write"] == true).collect())
    }

    /// The cluster file, with these keys beside the three that are required.
    fn write(&self, mut file: Value) -> Result<()> {
        (file["apiVersion"], file["name"], file["provider"]) =
            (json!("talos-cloud/v1"), json!("prod"), json!("hetzner"));
        Ok(fs::write(self.folder.path().join("talos-cloud.yaml"), file.to_string())?)
    }

    async fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&output(self.command(words).args(["--output", "json"])).await?)?)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(words.split(' ')).arg("--sandbox").current_dir(&self.folder).env_remove("TALOS_CLOUD_SANDBOX_DIR");
        command
    }
}
