//! `down` on control planes that are configured but not bootstrapped, which spares these tests Kubernetes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::world::Machine;
use talos_cloud_sandbox::{Effect, Server};
use talos_cloud_sdk::{DownOptions, ErrorClass, Event, Stage};

use crate::{add_stranger, arm, configure, ip, start_lab};

pub fn file(addresses: &[u8]) -> String {
    let node = |last| format!("{{name: m{last}, ip: 10.0.0.{last}, role: controlplane}}");
    format!("metal: {{vip: 10.0.0.10, nodes: [{}]}}", addresses.iter().map(node).collect::<Vec<_>>().join(", "))
}

pub fn configured(lab: &Lab) -> Vec<String> {
    lab.sandbox.inventory().into_iter().map(|item| item.id).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_down_is_finished_by_the_next() -> Result<()> {
    let check = async |effect| {
        let lab = start_lab().await?;
        let cluster = lab.cluster("lab", &file(&[11, 12]))?;
        configure(&lab, &cluster).await?;
        arm(&lab, "Reset", effect);
        if effect != Effect::LoseReply {
            tokio::select! {
                _ = lab.sandbox.world().held() => lab.sandbox.world().clear_faults(),
                outcome = lab.down(&cluster) => bail!("down was never held: {outcome:?}"),
            }
            assert!(cluster.state_path().exists());
        }
        lab.down(&cluster).await?;
        assert!(lab.sandbox.world().armed_faults().is_empty(), "{effect:?}");
        assert!(configured(&lab).is_empty() && !cluster.state_path().exists(), "{effect:?}");
        Ok(())
    };
    let effects = [Effect::HoldBefore, Effect::HoldAfter, Effect::LoseReply];
    try_join_all(effects.map(|effect| Box::pin(check(effect)))).await.map(drop)
}

/// Both do little but wait, so they wait together.
#[tokio::test(flavor = "multi_thread")]
async fn dead_machines() -> Result<()> {
    tokio::try_join!(
        Box::pin(a_dead_machine_is_named_and_can_be_reset_later()),
        Box::pin(a_dead_worker_keeps_the_control_planes())
    )
    .map(drop)
}

async fn a_dead_machine_is_named_and_can_be_reset_later() -> Result<()> {
    let mut lab = start_lab().await?;
    let dead = lab.sandbox.rack().add(Server::at(ip("10.0.0.12")));
    let cluster = lab.cluster("lab", &file(&[11, 12]))?;
    configure(&lab, &cluster).await?;
    lab.sandbox.world().kill(dead);

    lab.environment.pace.poll = Duration::from_millis(10);
    let down = lab.cluster("lab", &file(&[11, 12]))?.down(DownOptions::default()).await?;
    assert!(down.changes()[1].detail.starts_with("10.0.0.12, which does not answer now: wipes"));
    let error = down.apply().await.unwrap_err();
    assert_eq!((error.class(), error.problems().count()), (ErrorClass::TimedOut, 1), "{error}");
    assert!(error.message().contains("m12: it does not answer, and may still hold the cluster's keys"), "{error}");
    assert!(configured(&lab) == ["10.0.0.12"] && cluster.state_path().exists());

    let machine = lab.sandbox.world().machine(dead).unwrap();
    lab.sandbox.world().upsert_machine(Machine { boots: machine.boots + 1, ..machine });
    lab.down(&cluster).await?;
    assert!(configured(&lab).is_empty() && !cluster.state_path().exists());
    Ok(())
}

/// It needs them to open its API again.
async fn a_dead_worker_keeps_the_control_planes() -> Result<()> {
    let mut lab = start_lab().await?;
    configure(&lab, &lab.cluster("lab", &file(&[11]))?).await?;
    lab.sandbox.world().kill(lab.sandbox.rack().add(Server::at(ip("10.0.0.21"))));

    lab.environment.pace.poll = Duration::from_millis(10);
    let keys = file(&[11]).replace("}]", "}, {name: nas, ip: 10.0.0.21, role: worker}]");
    let down = lab.cluster("lab", &keys)?.down(DownOptions::default()).await?;
    assert_eq!(Vec::from_iter(down.changes().iter().map(|change| &change.name)), ["nas", "m11"]);
    assert_eq!(down.apply().await.unwrap_err().class(), ErrorClass::TimedOut);
    assert_eq!(configured(&lab), ["10.0.0.11"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn another_clusters_machine_is_neither_taken_nor_reset() -> Result<()> {
    let lab = start_lab().await?;
    add_stranger(&lab.sandbox, "10.0.0.12").await?;
    configure(&lab, &lab.cluster("lab", &file(&[11]))?).await?;

    let warnings = Arc::new(Mutex::new(Vec::new()));
    let cluster = lab.cluster("lab", &file(&[11, 12]))?.with_listener({
        let warnings = warnings.clone();
        move |event| {
            if let Event::Warning { message, .. } = event {
                warnings.lock().unwrap().push(message);
            }
        }
    });
    let error = up(&cluster, Stage::Talos).await.unwrap_err();
    assert!(error.message().starts_with("m12 (10.0.0.12) is configured already"), "{error}");

    lab.down(&cluster).await?;
    assert_eq!(configured(&lab), ["10.0.0.12"]);
    let remark = "m12 (10.0.0.12) is left alone: it belongs to another cluster, or this cluster's state is lost";
    assert_eq!(*warnings.lock().unwrap(), [remark]);
    Ok(())
}
