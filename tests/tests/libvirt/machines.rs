use std::time::Duration;

use anyhow::Result;
use talos_cloud_conformance::up;
use talos_cloud_core::{NodeName, TalosVersion};
use talos_cloud_libvirt::Libvirt;
use talos_cloud_sandbox::libvirt::Outage;
use talos_cloud_sandbox::world::Running;
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{ErrorClass, Stage};

use crate::host::{assert_refused, build, changes, define, guest, lab, small, virsh};
use crate::rounds::Rounds;

#[tokio::test(flavor = "multi_thread")]
async fn a_domain_boots_talos_by_uefi_with_its_config_under_either_accelerator() -> Result<()> {
    let lab = lab().await?;
    for (name, keys, expected) in [
        // virsh repeats names in its errors, and has such words in others.
        ("keepalive", "", ["<domain type='kvm'", "mode='host-passthrough'"]),
        ("ip6tables", "accelerator: tcg", ["<domain type='qemu'", "mode='maximum'"]),
    ] {
        build(&small(&lab, name, keys)?).await?;
        let domain = format!("{name}-cp-1");
        let xml = virsh(&lab.sandbox, &format!("dumpxml --inactive {domain}")).await?;
        assert!(expected.iter().chain(&["firmware='efi'", "urn:talos-cloud:v1"]).all(|it| xml.contains(it)), "{xml}");
        let guest = guest(&lab, &domain)?;
        assert!(matches!(guest.running, Running::Talos { .. }));
        assert_eq!(guest.name, domain);
        assert!(guest.user_data.is_some_and(|config| config.contains("type: controlplane")));
    }
    assert_eq!(virsh(&lab.sandbox, "list --autostart --name").await?.split_whitespace().count(), 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn up_starts_what_is_stopped_and_remakes_a_lost_domain_on_its_old_disk() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    let before = guest(&lab, "lab-cp-1")?;
    for (harm, expected) in [
        (&["suspend lab-cp-1"][..], &["Update domain lab-cp-1 resume it"][..]),
        (
            &["destroy lab-cp-1", "net-destroy talos-cloud-lab"],
            &["Update network talos-cloud-lab start it", "Update domain lab-cp-1 start it"],
        ),
        (
            &["destroy lab-cp-1", "undefine --nvram lab-cp-1"],
            &["Update cidata lab-cp-1 it is written afresh for the new domain", "Create domain lab-cp-1"],
        ),
    ] {
        for command in harm {
            virsh(&lab.sandbox, command).await?;
        }
        assert_eq!(changes(&cluster).await?, expected);
        build(&cluster).await?;
        let after = guest(&lab, "lab-cp-1")?;
        assert_eq!((after.id, &after.links[0].addresses), (before.id, &before.links[0].addresses));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn other_hardware_takes_a_new_domain_with_the_same_address_and_data() -> Result<()> {
    let lab = lab().await?;
    let file = |count, types: &str, gb| {
        let block = format!("subnets: [10.1.0.0/24], dataDisks: [{{name: a, sizeGb: {gb}}}]");
        format!("controlPlane: {{count: {count}, type: {types}}}\nworkers: {{}}\nlibvirt: {{{block}}}")
    };
    let (cluster, node) = (lab.cluster("lab", &file(2, "2cpu-4gb", 1))?, NodeName::new("lab-cp-1")?);
    build(&cluster).await?;
    let (mut rounds, larger) = (Rounds::new(&lab, Libvirt, &cluster)?, file(1, "4cpu-8gb", 2));
    let before = rounds.survey(&larger).await?.machines[&node].clone();
    rounds.version = TalosVersion::new(1, 13, 9);
    for (keys, how) in [
        (file(2, "[4cpu-8gb, 2cpu-4gb]", 1), None),
        (file(2, "2cpu-4gb", 2), Some("its data disk a has 1 GiB, not 2")),
        (larger.clone(), Some("its type is 2cpu-4gb, not 4cpu-8gb")),
    ] {
        let (changes, declared) = rounds.run(&keys).await?;
        assert_eq!((changes, declared.outdated.get(&node).map(String::as_str)), (Vec::new(), how));
    }

    rounds.remove(&larger, "lab-cp-1").await?;
    rounds.remove(&larger, "lab-cp-2").await?;
    assert!(rounds.run(&larger).await?.0.contains(&"Update data-disk lab-cp-1/a".to_owned()));
    let (changes, declared) = rounds.run(&larger).await?;
    assert!(changes.is_empty() && declared.outdated.is_empty(), "{changes:?}");
    let after = rounds.survey(&larger).await?.machines[&node].clone();
    assert!(after.private == before.private && after.id != before.id, "{after:?}");
    assert!(matches!(guest(&lab, "lab-cp-1")?.running, Running::Talos { version, .. } if version == "v1.13.9"));
    assert!(!virsh(&lab.sandbox, "net-dumpxml talos-cloud-lab").await?.contains("lab-cp-2"));
    // Two images, the node's three, and the other's data disk.
    assert_eq!(lab.census(), ["1 domain", "1 network", "1 pool", "6 volume"]);

    virsh(&lab.sandbox, "destroy lab-cp-1").await?;
    rounds.run(&file(1, "2cpu-4gb", 2)).await?;
    assert!(virsh(&lab.sandbox, "dumpxml lab-cp-1").await?.contains(">4194304</memory>"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_is_not_undone_and_a_clone_is_not_deleted() -> Result<()> {
    let lab = lab().await?;
    let with = |keys: &str| small(&lab, "lab", &format!("dataDisks: [{{name: a, sizeGb: 1}}], {keys}"));
    build(&with("")?).await?;
    let xml = virsh(&lab.sandbox, "dumpxml --inactive lab-cp-1").await?;
    for part in ["_system.", "_data."] {
        define(&lab.sandbox, "define", &xml.replace(&format!("{part}qcow2"), &format!("{part}snapshot"))).await?;
        assert_eq!(changes(&with("")?).await?, [""; 0]);
        assert_refused(&lab, &with("accelerator: tcg")?, &["back to the older data", &format!("{part}qcow2")]).await?;
    }

    let clone = xml.lines().filter(|line| !line.contains("<uuid>")).collect::<String>();
    define(&lab.sandbox, "define", &clone.replace("<name>lab-cp-1<", "<name>lab-cp-1-clone<")).await?;
    let copy = "talos-cloud_lab_lab-cp-1_a_data-clone.qcow2";
    virsh(&lab.sandbox, &format!("vol-create-as talos-cloud {copy} 0")).await?;
    build(&with("")?).await?;
    lab.down(&with("")?).await?;
    assert_eq!(lab.census(), ["1 domain", "1 pool", "1 volume"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_never_answers_is_reported_with_its_serial_log() -> Result<()> {
    let mut lab = lab().await?;
    let keys = "uri: 'qemu+ssh://server.test/system', subnets: [192.168.1.0/24], \
                bridge: {name: br0, range: 192.168.1.200-192.168.1.209}";
    lab.sandbox.libvirt().stall("lab-cp-1");
    build(&small(&lab, "lab", keys)?).await?;
    let inventory = lab.sandbox.inventory();
    (lab.environment.pace.deadline, lab.environment.pace.answer) = (Duration::from_secs(1), Duration::from_secs(2));
    let cluster = small(&lab, "lab", keys)?;

    let error = up(&cluster, Stage::Talos).await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::TimedOut);
    assert!(error.message().contains("lab-cp-1") && error.message().contains("EFI stub: Loaded initrd"), "{error}");
    assert_eq!(lab.sandbox.inventory(), inventory);

    // A run that dies while it reads the log leaves a pool, which the next one removes.
    let world = lab.sandbox.world();
    world.arm(RequestFault { method: Some("pool-destroy".into()), ..RequestFault::new(Effect::HoldBefore) });
    tokio::select! {
        _ = world.held() => world.clear_faults(),
        outcome = up(&cluster, Stage::Talos) => panic!("the log was not read: {outcome:?}"),
    }
    assert_eq!(changes(&cluster).await?, ["Delete log-reader talos-cloud-logs"]);
    lab.environment.pace.deadline = Duration::from_mins(1);
    build(&small(&lab, "lab", keys)?).await?;
    assert_eq!(lab.sandbox.inventory(), inventory);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_daemon_or_permission_or_another_host_is_explained() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "")?;
    for (outage, remedy) in [(Outage::Stopped, "systemctl enable --now libvirtd"), (Outage::Forbidden, "usermod -aG")] {
        lab.sandbox.libvirt().set_outage(Some(outage));
        assert_refused(&lab, &cluster, &["cannot connect to libvirt", remedy]).await?;
    }
    lab.sandbox.libvirt().set_outage(None);
    build(&cluster).await?;
    let moved = small(&lab, "lab", "uri: 'qemu+ssh://server.test/system', tunnel: true")?;
    assert_refused(&lab, &moved, &["libvirt on localhost", "libvirt on server.test"]).await
}
