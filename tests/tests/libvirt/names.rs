//! Whose it is, when a domain or a network has a name that the cluster needs.

use anyhow::Result;
use talos_cloud_conformance::Lab;
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::Cluster;

use crate::host::{assert_refused, bare_domain, build, define, lab, small, virsh};
use crate::networks::BRIDGE;

#[tokio::test(flavor = "multi_thread")]
async fn a_strangers_name_is_refused() -> Result<()> {
    let lab = lab().await?;
    define(&lab.sandbox, "define", &bare_domain("lab-cp-1", "")).await?;
    define(&lab.sandbox, "net-define", "<network><name>talos-cloud-lab</name></network>").await?;
    assert_refused(&lab, &small(&lab, "lab", "")?, &["a domain named lab-cp-1", "a network named talos-cloud-lab"])
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_domain_that_a_killed_run_defines_late_is_kept() -> Result<()> {
    for keys in ["", BRIDGE] {
        let lab = lab().await?;
        let cluster = small(&lab, "lab", keys)?;
        build(&cluster).await?;
        let domain = take_away(&lab, "", "lab-cp-1").await?;
        build_while_defining(&lab, &cluster, ("domcapabilities", 1), ("define", &domain)).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_network_that_a_killed_run_defines_late_is_kept() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    take_away(&lab, "", "lab-cp-1").await?;
    let network = take_away(&lab, "net-", "talos-cloud-lab").await?;
    build_while_defining(&lab, &cluster, ("net-list", 2), ("net-define", &network)).await
}

/// Returns its definition. `prefix` is that of virsh's commands for its kind.
async fn take_away(lab: &Lab, prefix: &str, name: &str) -> Result<String> {
    let xml = virsh(&lab.sandbox, &format!("{prefix}dumpxml --inactive {name}")).await?;
    virsh(&lab.sandbox, &format!("{prefix}destroy {name}")).await?;
    let options = if prefix.is_empty() { " --nvram" } else { "" };
    virsh(&lab.sandbox, &format!("{prefix}undefine {name}{options}")).await?;
    Ok(xml)
}

/// The definition lands at the nth such read: after `up` has listed what it has, and before it checks the names.
async fn build_while_defining(
    lab: &Lab,
    cluster: &Cluster,
    (read, nth): (&str, u32),
    (command, xml): (&str, &str),
) -> Result<()> {
    let (world, earlier) = (lab.sandbox.world(), lab.writes().len());
    let method = Some(read.to_owned());
    world.arm(RequestFault { method, nth, writes_only: false, ..RequestFault::new(Effect::HoldBefore) });
    let late = async {
        tokio::time::timeout(lab.environment.pace.deadline, world.held()).await?;
        define(&lab.sandbox, command, xml).await?;
        world.clear_faults();
        Ok(())
    };
    tokio::try_join!(build(cluster), late)?;
    let attempts = lab.writes().split_off(earlier).into_iter().filter(|write| write.method == command);
    assert_eq!(attempts.count(), 2, "the late one, and one by a run that had not seen it");
    Ok(())
}
