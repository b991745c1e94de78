//! One cluster in an emulated project: the product's runs, and what others do there between them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;
use talos_cloud_emulator_hetzner::{Exchange, Options};
use talos_cloud_emulator_world::{Effect, Fault, MachineId};
use talos_cloud_sdk::{Cluster, Definition, DownOptions, Environment, Registry, Stage};
use tempfile::TempDir;

use super::Emulator;
use crate::conformance::{expect_none, product};

/// The cluster's, and so its network's, its firewall's and its load balancer's.
pub const NAME: &str = "conformance";

pub struct Site {
    emulator: Emulator,
    folder: TempDir,
    /// The product's own.
    traffic: Vec<Exchange>,
}

impl Site {
    pub async fn start() -> Result<Self> {
        Ok(Self { emulator: Emulator::start(Options::default()).await?, folder: TempDir::new()?, traffic: Vec::new() })
    }

    /// What the product has sent since the last call.
    pub fn take_traffic(&mut self) -> Vec<Exchange> {
        self.keep_traffic();
        std::mem::take(&mut self.traffic)
    }

    /// Writes the file with these keys, and makes what it takes to exist.
    pub fn define(&self, keys: &str) -> Result<Definition> {
        std::fs::write(self.file(), format!("apiVersion: talos-cloud/v1\nname: {NAME}\nprovider: hetzner\n{keys}"))?;
        let definition = self.definition()?;
        self.emulator.hetzner.seed(&definition.spec().as_json());
        Ok(definition)
    }

    /// Also checks that a second run writes nothing.
    pub async fn up(&self, keys: &str) -> Result<()> {
        let (cluster, world) = (Cluster::new(self.define(keys)?, self.environment()?), &self.emulator.world);
        cluster.up(Stage::Infrastructure).await?.apply().await?;
        let earlier = world.request_count();
        cluster.up(Stage::Infrastructure).await?.apply().await?;
        let writes = world.requests().into_iter().skip(earlier).filter(|request| request.write);
        expect_none(writes.map(|request| format!("a second up sent {} {}", request.method, request.path)))
    }

    /// Also checks that nothing is left. The first deletion in each of these collections finds its subject locked.
    pub async fn down(&self, locked: &[&str]) -> Result<()> {
        let Emulator { world, hetzner } = &self.emulator;
        ensure!(!hetzner.inventory().is_empty(), "there was nothing to delete");
        for collection in locked {
            let (method, path) = (Some("DELETE".to_owned()), Some(format!("/{collection}/")));
            world.arm(Fault { method, path, ..Fault::new(Effect::Status(423)) });
        }
        let mut options = DownOptions::default();
        (options.images, options.volumes) = (true, true);
        Cluster::new(self.definition()?, self.environment()?).down(options).await?.apply().await?;
        expect_none(hetzner.inventory().iter().map(|item| format!("{} {} is left", item.kind, item.name)))
    }

    pub fn environment(&self) -> Result<Environment> {
        let Emulator { world, hetzner } = &self.emulator;
        let variables = [("HCLOUD_ENDPOINT", hetzner.endpoint()), ("HCLOUD_TOKEN", hetzner.token())];
        product::environment(world, variables.map(|(name, value)| (name, value.to_owned())))
    }

    /// Someone else's request, which takes effect at once.
    pub async fn call(&mut self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        self.keep_traffic();
        let hetzner = &self.emulator.hetzner;
        let request = reqwest::Client::builder().no_proxy().build()?;
        let request = request.request(method, format!("{}/{path}", hetzner.endpoint())).bearer_auth(hetzner.token());
        hetzner.set_options(Options::INSTANT);
        let reply = body.iter().fold(request, |request, body| request.json(body)).send().await?;
        hetzner.set_options(Options::default());
        let (status, text) = (reply.status(), reply.text().await?);
        hetzner.take_exchanges();
        ensure!(status.is_success(), "{path}: {text}");
        Ok(serde_json::from_str(&text)?)
    }

    pub async fn all(&mut self, collection: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.call(Method::GET, collection, None).await?[collection].take())?)
    }

    pub async fn get(&mut self, collection: &str, name: &str) -> Result<Value> {
        let found = self.all(collection).await?.into_iter().find(|entity| entity["name"] == name);
        found.with_context(|| format!("{collection} has no {name}"))
    }

    /// Someone else's action on what has the cluster's name.
    pub async fn act(&mut self, collection: &str, command: &str, body: Value) -> Result<()> {
        let id = self.get(collection, NAME).await?["id"].take();
        self.call(Method::POST, &format!("{collection}/{id}/actions/{command}"), Some(body)).await.map(drop)
    }

    pub async fn lose_servers(&mut self) -> Result<()> {
        for server in self.all("servers").await? {
            self.emulator.hetzner.delete_machine(MachineId(server["id"].as_u64().context("a server has no id")?));
        }
        Ok(())
    }

    fn keep_traffic(&mut self) {
        self.traffic.extend(self.emulator.hetzner.take_exchanges());
    }

    fn definition(&self) -> Result<Definition> {
        Ok(Definition::load(self.file(), &Registry::default().with(talos_cloud_hetzner::Hetzner), None)?)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("talos-cloud.yaml")
    }
}
