//! What the SDK promises to scripts.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::{Effect, Rehearsal, RequestFault};
use talos_cloud_sdk::{
    Access, Adopt, Adopted, Cancel, Cluster, Definition, DefinitionBuilder, Down, DownOptions, Environment, Error,
    ErrorClass, Event, Export, Fleet, FleetDefinition, FleetEvent, FleetPlan, FleetStatus, Halt, Location, Moved, Plan,
    Registry, Rekey, Rekeyed, Rollout, RolloutOptions, Service, Stage, StepState, Store, Up,
};

use crate::hetzner;

fn one_node() -> DefinitionBuilder {
    Definition::builder("lab", "hetzner").control_planes(1)
}

/// It passes by compiling.
#[expect(dead_code)]
fn every_future_can_be_spawned(cluster: Cluster, up: Up, down: Down, adopt: Adopt, fleet: Fleet, rollout: Rollout) {
    fn send(_: impl Future + Send) {}
    fn shared<T: Send + Sync + 'static>() {}
    let (path, store) = (Path::new(""), Store::in_folder(""));
    send(cluster.plan(Stage::ArgoCd));
    send(cluster.up(Stage::ArgoCd));
    send(cluster.replace(&[]));
    send(cluster.restore(path, None));
    send(cluster.backup(path, &[]));
    send(cluster.render());
    send(cluster.status());
    send(cluster.access());
    send(cluster.down(DownOptions::default()));
    send(cluster.adopt(path));
    send(cluster.export());
    send(cluster.has_state());
    send(cluster.move_state_to(&store));
    send(cluster.rekey_state(&Rekey::default()));
    send(store.move_to(&store));
    send(store.rekey(&Rekey::default()));
    send(store.settle());
    send(fleet.status(&[]));
    send(fleet.plan(&RolloutOptions::default()));
    send(fleet.rollout(&RolloutOptions::default()));
    tokio::spawn(rollout.apply());
    tokio::spawn(up.apply());
    tokio::spawn(down.apply());
    tokio::spawn(adopt.apply());
    shared::<(Adopted, Export, Location, Moved, Rekeyed, Service, Store)>();
    shared::<(Fleet, FleetDefinition, FleetEvent, FleetPlan, FleetStatus, Halt)>();
    shared::<(Access, Cancel, Cluster, Definition, DefinitionBuilder, Environment, Error, Event, Plan, Registry)>();
}

#[tokio::test]
async fn keys_in_code_give_the_configs_that_the_same_text_gives() -> Result<()> {
    let (lab, registry) = (Lab::start(&hetzner()).await?, hetzner().registry);
    std::fs::write(lab.path("patch.yaml"), "machine: {env: {FROM: file}}")?;
    let built = one_node()
        .workers("web", 2)
        .talos_version("v1.13.9")
        .kubernetes_version("1.35.2")
        .set("workers.web.labels", json!({"example.com/tier": "no"}))
        .set("talos.patches", json!(["patch.yaml", {"machine": {"env": {"VERSION": "1.10"}}, "debug": true}]))
        .in_folder(lab.path(""))
        .build(&registry)?;
    let text = "\u{feff}apiVersion: talos-cloud/v1\r
name: lab\r
provider: hetzner\r
controlPlane: {count: 1}\r
workers: {web: {count: 2, labels: {example.com/tier: 'no'}}}\r
talos: {version: v1.13.9, patches: [patch.yaml, {machine: {env: {VERSION: '1.10'}}, debug: true}]}\r
kubernetes: {version: 1.35.2}\r
";
    let written = Definition::from_yaml(text, lab.path(""), &registry)?;

    let render = async |definition| -> Result<Vec<String>> {
        let cluster =
            Cluster::new(definition, Environment::default()).with_secrets_from(lab.path("ready-secrets.yaml"));
        Ok(cluster.render().await?.iter().map(|(name, config)| format!("{name}\n{}", config.expose())).collect())
    };
    let configs = render(built).await?;
    assert_eq!(configs, render(written).await?);
    assert_eq!(configs.len(), 3);
    for part in ["lab-web-2", "FROM", "1.10", "debug: true", "example.com/tier", "kubelet:v1.35.2"] {
        assert!(configs[2].contains(part), "the config lacks {part}");
    }
    Ok(())
}

#[test]
fn an_error_shows_every_key_and_hint_however_main_returns_it() {
    let mistaken = one_node().set("hetzner.locaton", "hel1").set("workers.web.count", "many");
    let error = mistaken.build(&hetzner().registry).unwrap_err();
    assert_eq!(error.class(), ErrorClass::Input);
    let expected = "hetzner.locaton: unknown key `locaton` (hint: did you mean `location`?)\n\
                    workers.web.count: count: expected a whole number, 0 or more";
    assert_eq!(format!("{error:?}"), expected);
    assert_eq!(format!("{:?}", Box::<dyn std::error::Error + Send + Sync>::from(error.clone())), expected);
    assert_eq!(format!("{:#}", anyhow::Error::from(error)), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_run_frees_the_lock_and_the_next_one_finishes() -> Result<()> {
    let lab = Lab::start(&hetzner()).await?;
    let cluster = lab.cluster("lab", &lab.size("lab", 1))?;
    let (cancel, world) = (Cancel::default(), lab.sandbox.world());
    let stoppable = cluster.clone().with_cancel(cancel.clone());

    world.arm(RequestFault { path: Some("/load_balancers".to_owned()), ..RequestFault::new(Effect::HoldAfter) });
    let run = tokio::spawn(stoppable.up(Stage::Infrastructure).await?.apply());
    world.held().await;
    assert_eq!(class_of(cluster.up(Stage::Infrastructure).await), Some(ErrorClass::Refused));
    cancel.cancel();
    assert_eq!(class_of(run.await?), Some(ErrorClass::Cancelled));
    world.clear_faults();

    assert_eq!(class_of(stoppable.up(Stage::Infrastructure).await), Some(ErrorClass::Cancelled));
    assert_eq!(class_of(stoppable.down(DownOptions::default()).await), Some(ErrorClass::Cancelled));
    assert_eq!(class_of(stoppable.status().await), Some(ErrorClass::Cancelled));
    assert_eq!(class_of(stoppable.access().await), Some(ErrorClass::Cancelled));

    let (sender, events) = std::sync::mpsc::channel();
    up(&cluster.clone().with_listener(move |event| _ = sender.send(event)), Stage::Infrastructure).await?;
    let is_server = |event| matches!(event, Event::Step { kind: "server", state: StepState::Done, .. });
    assert!(events.try_iter().any(is_server));
    assert_eq!(cluster.plan(Stage::Infrastructure).await?.changes, []);
    assert_eq!(lab.sandbox.inventory().iter().filter(|item| item.kind.contains("balancer")).count(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_that_is_cancelled_before_it_is_applied_writes_nothing() -> Result<()> {
    let (lab, cancel) = (Lab::start(&hetzner()).await?, Cancel::default());
    let cluster = lab.cluster("lab", "")?.with_cancel(cancel.clone());
    let planned = cluster.up(Stage::Infrastructure).await?;
    cancel.cancel();
    assert_eq!(class_of(planned.apply().await), Some(ErrorClass::Cancelled));
    assert_eq!((lab.writes(), cluster.state_path().exists()), (Vec::new(), false));
    Ok(())
}

#[tokio::test]
async fn a_rehearsal_keeps_its_state_apart_from_the_real_one() -> Result<()> {
    let (rehearsal, folder) = (Rehearsal::start().await?, tempfile::tempdir()?);
    let cluster = rehearsal.cluster(one_node().in_folder(folder.path()).build(&hetzner().registry)?)?;
    assert!(!cluster.state_path().starts_with(&folder));
    assert!(!cluster.status().await?.healthy);
    assert!(rehearsal.sandbox().requests().iter().any(|request| request.service == "hetzner"));
    Ok(())
}

fn class_of<T>(outcome: Result<T, Error>) -> Option<ErrorClass> {
    outcome.err().map(|error| error.class())
}
