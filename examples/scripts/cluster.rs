//! A cluster from a few lines, in the sandbox: `cargo run -p talos-cloud-scripts --bin cluster`.

use talos_cloud_hetzner::Hetzner;
use talos_cloud_sandbox::Rehearsal;
use talos_cloud_sdk::{Definition, DownOptions, Event, Registry, Result, Stage, StepState};

#[tokio::main]
async fn main() -> Result<()> {
    let registry = Registry::default().with(Hetzner);
    let definition =
        Definition::builder("demo", "hetzner").control_planes(1).set("hetzner.location", "hel1").build(&registry)?;

    // A real one, which is billed, is `Cluster::new(definition, Environment::new(std::env::vars()))`.
    let rehearsal = Rehearsal::start().await?;
    let cluster = rehearsal.cluster(definition)?.with_listener(|event| {
        if let Event::Step { action, kind, name, state: StepState::Done, .. } = event {
            eprintln!("{action:?} {kind} {name}");
        }
    });

    let up = cluster.up(Stage::ArgoCd).await?;
    eprintln!("The plan has {} changes.", up.plan().changes.len());
    up.apply().await?;

    let kubeconfig = rehearsal.access(&cluster).await?.kubeconfig()?;
    println!("healthy: {}, kubeconfig: {} bytes", cluster.status().await?.healthy, kubeconfig.expose().len());

    let deleted = cluster.down(DownOptions::default()).await?.apply().await?;
    println!("deleted: {} resources", deleted.deleted.len());
    Ok(())
}
