use anyhow::{Context, Result};
use talos_cloud_conformance::Lab;
use talos_cloud_sandbox::world::Running;
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{Event, Stage};

use crate::host::{assert_refused, build, changes, define, down, guest, lab, small, virsh, volumes, watched};

const DATA: &str = "dataDisks: [{name: longhorn, sizeGb: 50}]";

fn downloads(lab: &Lab) -> usize {
    lab.sandbox.requests().iter().filter(|it| it.service == "factory" && it.path.ends_with(".qcow2")).count()
}

fn volume(lab: &Lab, part: &str) -> Result<String> {
    volumes(lab).into_iter().find(|name| name.contains(part)).context("no such volume")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_image_is_downloaded_once_and_stays_while_any_disk_is_built_on_it() -> Result<()> {
    let lab = lab().await?;
    let ((first, events), second) = (watched(small(&lab, "first", "")?), small(&lab, "second", "")?);
    build(&first).await?;
    build(&second).await?;
    assert_eq!(downloads(&lab), 1);
    let is_whole = |event: &Event| matches!(event, Event::Transfer { kind: "image", done, total, .. } if done == total);
    assert!(events.lock().unwrap().iter().any(is_whole));

    down(&first, |options| options.images = true).await?;
    let names_second =
        |event: &Event| matches!(event, Event::Warning { message, .. } if message.contains("second-cp-1"));
    assert!(events.lock().unwrap().iter().any(names_second));
    assert!(changes(&second).await?.is_empty());

    let kept = down(&second, |_| {}).await?.kept;
    assert_eq!(kept.iter().filter(|kept| kept.kind == "image" && kept.deleted_with == Some("images")).count(), 1);
    assert_eq!(lab.census(), ["1 pool", "1 volume"]);
    lab.down(&second).await?;
    assert_eq!(lab.census(), [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn two_clusters_can_come_up_at_once() -> Result<()> {
    let lab = lab().await?;
    let (first, second) = (small(&lab, "first", "")?, small(&lab, "second", "")?);
    tokio::try_join!(build(&first), build(&second))?;
    assert_eq!(lab.census(), ["2 domain", "2 network", "1 pool", "5 volume"]);
    Ok(())
}

/// virsh takes the end of a killed caller's pipe for the end of the file, and reports success.
#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_ended_early_is_done_again() -> Result<()> {
    let lab = lab().await?;
    let (cluster, world) = (small(&lab, "lab", "")?, lab.sandbox.world());
    world.arm(RequestFault { method: Some("vol-upload".into()), count: 2, ..RequestFault::new(Effect::HoldBefore) });
    let both_are_held = async {
        while lab.writes().iter().filter(|write| write.method == "vol-upload").count() < 2 {
            tokio::time::sleep(lab.environment.pace.poll).await;
        }
    };
    tokio::select! {
        () = both_are_held => world.clear_faults(),
        outcome = talos_cloud_conformance::up(&cluster, Stage::Infrastructure) => panic!("not held: {outcome:?}"),
    }
    for name in volumes(&lab) {
        define(&lab.sandbox, &format!("vol-upload --pool talos-cloud --vol {name}"), "QFI").await?;
    }
    assert_eq!(changes(&cluster).await?.iter().filter(|change| change.ends_with("its upload was cut off")).count(), 2);
    build(&cluster).await?;
    let guest = guest(&lab, "lab-cp-1")?;
    assert!(matches!(guest.running, Running::Talos { .. }) && guest.user_data.is_some());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_image_needs_no_factory_and_is_known_by_its_content() -> Result<()> {
    let lab = lab().await?;
    let raw_disk = |first: u8| std::fs::write(lab.path("talos.raw"), [&[first; 510][..], b"\x55\xaa"].concat());
    for (name, content, images) in [("a", 1, 1), ("b", 1, 1), ("c", 2, 2)] {
        raw_disk(content)?;
        build(&small(&lab, name, "image: talos.raw")?).await?;
        assert!(matches!(guest(&lab, &format!("{name}-cp-1"))?.running, Running::Talos { .. }));
        assert_eq!(volumes(&lab).iter().filter(|name| name.contains("_image_file-")).count(), images);
    }
    assert!(lab.sandbox.requests().iter().all(|request| request.service != "factory"));

    std::fs::remove_file(lab.path("talos.raw"))?;
    assert!(changes(&small(&lab, "a", "image: talos.raw")?).await?.is_empty());
    assert_refused(&lab, &small(&lab, "d", "image: talos.raw")?, &["talos.raw: cannot read it", "d.yaml:6:"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn data_disks_outlive_the_cluster_unless_they_are_named() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", DATA)?;
    build(&cluster).await?;
    let disk = guest(&lab, "lab-cp-1")?.disks.pop().context("no disk")?;
    assert_eq!((disk.size, disk.symlinks), (50 << 30, vec!["/dev/disk/by-id/virtio-longhorn".to_owned()]));
    let first_state = std::fs::read(cluster.state_path())?;

    let kept = down(&cluster, |options| options.images = true).await?.kept;
    let data = kept.iter().filter(|kept| kept.deleted_with == Some("volumes"));
    assert_eq!(Vec::from_iter(data.map(|kept| &kept.name)), ["lab-cp-1/longhorn"]);
    assert_eq!(volumes(&lab), ["talos-cloud_lab_lab-cp-1_longhorn_data.qcow2"]);
    let plan = cluster.plan(Stage::Infrastructure).await?;
    assert!(plan.changes.iter().all(|change| change.kind != "data-disk"));
    assert!(plan.warnings.iter().any(|warning| warning.contains("keep their data: lab-cp-1/longhorn")));
    build(&cluster).await?;

    // A copy of the first cluster's state gives no right to the disk that the second now uses.
    let (second_state, inventory) = (std::fs::read(cluster.state_path())?, lab.sandbox.inventory());
    std::fs::write(cluster.state_path(), first_state)?;
    lab.down(&cluster).await?;
    assert_eq!(lab.sandbox.inventory(), inventory);

    std::fs::write(cluster.state_path(), second_state)?;
    let deleted = down(&cluster, |options| options.volumes = true).await?.deleted;
    assert!(deleted.iter().any(|change| change.kind == "data-disk" && change.detail.starts_with("all the data in /")));
    assert!(volume(&lab, "_data.").is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_pool_is_used_and_kept_whatever_its_name() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", r#"pool: "--all <a b='c'>&amp; $(d);""#)?;
    build(&cluster).await?;
    assert!(matches!(guest(&lab, "lab-cp-1")?.running, Running::Talos { .. }));
    assert_eq!(lab.census(), ["1 domain", "1 network", "3 volume"]);
    assert_refused(&lab, &small(&lab, "lab", "")?, &["and the file names another"]).await?;

    lab.down(&cluster).await?;
    assert_eq!(lab.census(), [""; 0]);
    assert_eq!(virsh(&lab.sandbox, "pool-list --name").await?.trim(), "--all <a b='c'>&amp; $(d);");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_that_is_missing_or_stopped_is_explained() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "pool: fast")?;
    virsh(&lab.sandbox, "pool-destroy fast").await?;
    assert_refused(&lab, &cluster, &["virsh pool-start fast", "lab.yaml:6:"]).await?;
    virsh(&lab.sandbox, "pool-undefine fast").await?;
    assert_refused(&lab, &cluster, &["the storage pool fast does not exist"]).await?;

    // A stopped pool lists nothing, and `down` must not take that for the truth.
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    virsh(&lab.sandbox, "pool-destroy talos-cloud").await?;
    assert_eq!(down(&cluster, |_| {}).await.unwrap_err().hint(), Some("run `virsh pool-start talos-cloud`"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_strangers_overlay_keeps_the_image_and_the_pool() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    let backing = format!("--backing-vol {} --backing-vol-format qcow2", volume(&lab, "_image_")?);
    virsh(&lab.sandbox, &format!("vol-create-as talos-cloud mine.qcow2 8589934592 --format qcow2 {backing}")).await?;
    lab.down(&cluster).await?;
    assert_eq!(lab.census(), ["1 pool", "2 volume"]);
    Ok(())
}
