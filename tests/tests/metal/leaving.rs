//! Machines that leave the list, or are wiped to be built again.

use std::time::Duration;

use anyhow::{Context, Result};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{LeavingNode, NodeName, TalosAdmin, TalosVersion};
use talos_cloud_metal::Metal;
use talos_cloud_talos::Secrets;

use crate::down::{configured, file};
use crate::rounds::Rounds;
use crate::{configure, ip, start_lab};

#[tokio::test(flavor = "multi_thread")]
async fn a_former_member_is_wiped_and_returns_with_its_old_talos() -> Result<()> {
    let lab = start_lab().await?;
    let (both, first) = (file(&[11, 12]), file(&[11]));
    let cluster = lab.cluster("lab", &both)?;
    configure(&lab, &cluster).await?;
    let state: serde_json::Value = serde_json::from_slice(&std::fs::read(cluster.state_path())?)?;
    let admin = serde_json::from_value::<Secrets>(state["secrets"].clone())?.talos_admin(Duration::from_hours(1))?;
    let (mut rounds, name) = (Rounds::new(&lab, Metal, &cluster)?, NodeName::new("m12")?);
    rounds.owner.talos_admin = Some(TalosAdmin::new(admin.ca, admin.certificate, admin.key));
    let before = rounds.survey(&both).await?.machines[&name].clone();

    rounds.owner.leaving = vec![LeavingNode::new(name.clone(), Role::ControlPlane, ip("10.0.0.12"))];
    let error = rounds.run(&both.replace("m12", "other")).await.err().context("the rename passes")?;
    assert!(error.to_string().contains("a node cannot be renamed"), "{error}");
    rounds.remove(&first, "m12").await?;
    assert_eq!(configured(&lab), ["10.0.0.11"]);
    assert!(!rounds.survey(&first).await?.machines.contains_key(&name));

    (rounds.owner.leaving, rounds.version) = (Vec::new(), TalosVersion::new(1, 14, 1));
    let declared = rounds.run(&both).await?.1;
    let values = talos_cloud_core::Values::new(&talos_cloud_core::Graph::default());
    assert_eq!(values.peek(&declared.machines[&name])?, Some(before));
    Ok(())
}
