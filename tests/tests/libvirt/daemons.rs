//! Hosts whose libvirt is several daemons, or speaks another language.

use anyhow::Result;
use talos_cloud_sandbox::libvirt::Outage;

use crate::host::{build, down, lab, small, virsh};

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_that_does_not_run_is_not_taken_for_one_that_has_nothing() -> Result<()> {
    let lab = lab().await?;
    let (cluster, libvirt) = (small(&lab, "lab", "")?, lab.sandbox.libvirt());
    build(&cluster).await?;
    let before = lab.sandbox.inventory();
    for is_english in [true, false] {
        for outage in [Outage::NoStorage, Outage::NoNetworks] {
            libvirt.set_outage(Some(outage));
            let error = down(&cluster, |_| {}).await.unwrap_err();
            let has_remedy = error.problems().filter_map(|it| it.hint()).any(|hint| hint.contains("systemctl enable"));
            assert_eq!(has_remedy, is_english, "{error}");
            assert_eq!(lab.sandbox.inventory(), before);
        }
        libvirt.translate_errors();
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_has_stopped_is_started_and_deleted_whatever_language_the_daemon_speaks() -> Result<()> {
    let lab = lab().await?;
    lab.sandbox.libvirt().translate_errors();
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    virsh(&lab.sandbox, "destroy lab-cp-1").await?;
    virsh(&lab.sandbox, "net-destroy talos-cloud-lab").await?;
    down(&cluster, |_| {}).await?;

    virsh(&lab.sandbox, "pool-destroy talos-cloud").await?;
    build(&cluster).await?;
    lab.down(&cluster).await?;
    assert_eq!(lab.census(), [""; 0]);
    Ok(())
}
