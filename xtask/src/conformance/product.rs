//! The product as a client of an emulator: the SDK and a provider build, change and delete a cluster's infrastructure.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Item, Running, World};
use talos_cloud_sdk::{Cluster, Definition, DownOptions, Environment, Registry, Stage};

use super::expect_none;

/// An emulator, and the provider that it serves.
pub trait Cloud {
    const PROVIDER: &str;

    fn registry() -> Registry;
    fn world(&self) -> &World;
    /// For the cluster's file and state.
    fn folder(&self) -> &Path;
    /// Makes what the file takes to exist, and returns the variables that lead the provider here.
    fn prepare(&self, definition: &Definition) -> Result<Vec<(&'static str, String)>>;
    fn inventory(&self) -> Vec<Item>;
}

/// Takes one cluster through its files in order, and then deletes it.
pub async fn life(cloud: &impl Cloud, files: &[impl AsRef<str>]) -> Result<()> {
    let world = cloud.world();
    let files: Vec<_> = files.iter().map(AsRef::as_ref).collect();
    for file in &files {
        cluster(cloud, file)?.up(Stage::Infrastructure).await?.apply().await?;
        let machines = world.machines();
        let is_up = machines.iter().all(|machine| matches!(machine.running, Running::Talos { .. }));
        ensure!(is_up && !machines.is_empty(), "not every machine runs Talos: {machines:?}");

        let earlier = world.request_count();
        cluster(cloud, file)?.up(Stage::Infrastructure).await?.apply().await?;
        let writes = world.requests().into_iter().skip(earlier).filter(|request| request.write);
        expect_none(writes.map(|request| format!("a second up sent {} {}", request.method, request.path)))?;
    }
    let mut options = DownOptions::default();
    (options.images, options.volumes) = (true, true);
    cluster(cloud, files.last().unwrap_or(&""))?.down(options).await?.apply().await?;
    expect_none(cloud.inventory().iter().map(|item| format!("{} {} is left", item.kind, item.name)))
}

pub fn cluster<C: Cloud>(cloud: &C, file: &str) -> Result<Cluster> {
    let path = cloud.folder().join("talos-cloud.yaml");
    std::fs::write(&path, format!("apiVersion: talos-cloud/v1\nname: conformance\nprovider: {}\n{file}", C::PROVIDER))?;
    let definition = Definition::load(&path, &C::registry(), None)?;
    let environment = environment(cloud.world(), cloud.prepare(&definition)?)?;
    Ok(Cluster::new(definition, environment))
}

/// Holds the provider's variables, and those that keep everything else on loopback.
pub fn environment(world: &World, provider: impl IntoIterator<Item = (&'static str, String)>) -> Result<Environment> {
    let operator = world.operator(DEFAULT_OPERATOR)?;
    let sandbox = [
        ("TALOS_CLOUD_PROXY", format!("socks5://{}", operator.proxy)),
        ("TALOS_CLOUD_ADDRESS_URL", format!("http://{}", operator.echo)),
        ("TALOS_CLOUD_FACTORY_URL", world.factory_url().to_owned()),
        // This stage needs no chart. Should it ask for one, the request stays on loopback and gets a 404.
        ("TALOS_CLOUD_CHART_REPOSITORY", world.factory_url().to_owned()),
    ];
    let variables = provider.into_iter().chain(sandbox).map(|(name, value)| (name.to_owned(), value));
    let mut environment = Environment::new(variables);
    environment.pace.poll = Duration::from_millis(60);
    environment.pace.deadline = Duration::from_secs(60);
    Ok(environment)
}
