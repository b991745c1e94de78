//! A rollout with a gate of its own, in the sandbox: `cargo run -p talos-cloud-scripts --bin rollout`.

use k8s_openapi::api::apps::v1::Deployment;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Config, ResourceExt};
use talos_cloud_hetzner::Hetzner;
use talos_cloud_sandbox::Rehearsal;
use talos_cloud_sdk::{Cancel, Candidate, Error, FleetDefinition, FleetEventKind, Registry, RolloutOptions};

const FLEET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fleet.yaml");

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let definition = FleetDefinition::load(FLEET, &Registry::default().with(Hetzner), None)?;

    let cancel = Cancel::default();
    let on_ctrl_c = cancel.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| on_ctrl_c.cancel()) });

    // A real one, which is billed, is `Fleet::new(definition, Environment::new(std::env::vars()))`.
    let rehearsal = Rehearsal::start().await?;
    let fleet = rehearsal
        .fleet(definition)?
        .with_cancel(cancel)
        .with_gate("deployments", async |candidate| {
            deployments_are_available(&candidate).await.map_err(|cause| Error::permanent(format!("{cause:#}")))
        })
        // This is where a script would ask a person, or look at a calendar.
        .with_approver(async |wave| {
            println!("Approving the wave {}.", wave.name);
            true
        })
        .with_listener(|event| {
            if let (Some(cluster), FleetEventKind::Phase { phase, .. }) = (event.cluster, event.kind) {
                println!("{cluster}: {phase}");
            }
        });

    let rollout = fleet.rollout(&RolloutOptions::default()).await?;
    println!("The plan has {} changes.", rollout.plan().changes().count());
    // The first failure halts it. The next run goes on from there, and skips no gate.
    let summary = rollout.apply().await?;
    println!("{} waves have passed.", summary.waves.len());
    Ok(())
}

async fn deployments_are_available(candidate: &Candidate) -> anyhow::Result<()> {
    let kubeconfig = Kubeconfig::from_yaml(candidate.kubeconfig.expose())?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // The sandbox is on loopback, where no proxy from HTTPS_PROXY could reach it.
    config.proxy_url = None;
    let deployments = Api::<Deployment>::all(config.try_into()?).list(&Default::default()).await?;
    for deployment in &deployments {
        let missing = deployment.status.as_ref().and_then(|status| status.unavailable_replicas).unwrap_or(0);
        anyhow::ensure!(missing == 0, "the deployment {} lacks {missing} pods", deployment.name_any());
    }
    println!("{}: all {} deployments are available", candidate.cluster, deployments.items.len());
    Ok(())
}
