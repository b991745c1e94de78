//! The code that docs/sdk.md shows. It is only compiled: most of it would build a cluster that is billed.

use serde_json::json;
use talos_cloud_sandbox::Rehearsal;
use talos_cloud_sdk::{Cluster, Definition, Environment, Event, Registry, Result, Stage, Store, Summary};

pub async fn from_a_file() -> Result<()> {
    let registry = Registry::default().with(talos_cloud_hetzner::Hetzner);
    let definition = Definition::load("talos-cloud.yaml", &registry, None)?;
    let cluster = Cluster::new(definition, Environment::new(std::env::vars()));

    let up = cluster.up(Stage::ArgoCd).await?;
    println!("{} changes", up.plan().changes.len());
    up.apply().await?;
    cluster.access().await?.merge_kubeconfig_into("kubeconfig".as_ref())?;
    Ok(())
}

pub fn from_code(registry: Registry) -> Result<Definition> {
    let definition = Definition::builder("prod", "hetzner")
        .control_planes(3)
        .workers("web", 5)
        .talos_version("v1.14.0")
        .set("hetzner.location", "hel1")
        .set("workers.web.labels", json!({"example.com/tier": "web"}))
        .build(&registry)?;
    println!("{}", definition.name());
    Ok(definition)
}

pub async fn with_state_in_a_bucket(definition: Definition, environment: Environment) -> Result<Summary> {
    let store = Store::open("s3://bucket/clusters", &environment)?;
    let cluster = Cluster::new(definition, environment).with_state(store.clone());
    let outcome = async { cluster.up(Stage::ArgoCd).await?.apply().await }.await;
    store.settle().await;
    outcome
}

pub async fn with_events_elsewhere(cluster: Cluster, show: fn(Event)) -> Result<Summary> {
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let cluster = cluster.with_listener(move |event| _ = sender.send(event));
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            show(event);
        }
    });
    cluster.up(Stage::ArgoCd).await?.apply().await
}

pub async fn rehearsed(definition: Definition) -> Result<Summary> {
    let rehearsal = Rehearsal::start().await?;
    let cluster = rehearsal.cluster(definition)?;
    cluster.up(Stage::ArgoCd).await?.apply().await
}
