use talos_cloud_emulator_world::Running;

use super::*;

fn version(machine: &Machine) -> Option<&str> {
    if let Running::Talos { version, .. } = &machine.running { Some(version) } else { None }
}

#[tokio::test]
async fn a_sound_domain_boots_its_image_with_its_user_data_and_disks() {
    let machine = SOUND.start().await.machine();
    assert_eq!((version(&machine), machine.platform.as_str()), (Some("v1.14.0"), "nocloud"));
    assert_eq!(machine.user_data.as_deref(), Some(SOUND.user_data));
    let disks: Vec<_> = machine.disks.iter().map(|disk| (disk.path.as_str(), disk.size, disk.system)).collect();
    assert_eq!(disks, [("/dev/vda", 20 << 30, true), ("/dev/vdb", 256 << 10, false)]);
    assert_eq!(machine.disks[1].symlinks, ["/dev/disk/by-id/virtio-seed"]);
}

#[tokio::test]
async fn a_guest_that_could_not_boot_is_silent_and_its_console_says_why() {
    let edited = |old, new| Recipe { edit: (old, new), ..SOUND };
    let cpu = "<cpu mode='host-passthrough'/>";
    let cases = [
        (edited("<feature enabled='no' name='secure-boot'/>", ""), "Access Denied"),
        (edited(" firmware='efi'", ""), "only UEFI"),
        (edited(cpu, ""), "microarchitecture level 2"),
        (edited(cpu, "<cpu><model>kvm64</model></cpu>"), "microarchitecture level 2"),
        (edited("<driver type='qcow2'/>", ""), "No bootable option"),
        (Recipe { overlay: "20G", ..SOUND }, "No bootable option"),
        (Recipe { overlay: "1G --backing-vol-format qcow2", ..SOUND }, "No bootable option"),
        (Recipe { spoil_image: |image| image.truncate(image.len() / 2), ..SOUND }, "No bootable option"),
        (Recipe { image: "v1.14.0/nocloud-arm64.qcow2", ..SOUND }, "No bootable option"),
        (Recipe { image: "v1.14.0/hcloud-amd64.qcow2", ..SOUND }, "No bootable option"),
        (Recipe { image: "v1.14.0/nocloud-amd64.raw.xz", overlay: "20G", ..SOUND }, "No bootable option"),
    ];
    for (index, (recipe, reason)) in cases.into_iter().enumerate() {
        let lab = recipe.start().await;
        assert_eq!((lab.machine().running, lab.machine().links), (Running::Other, vec![]), "case {index}");
        assert_eq!(lab.run("domstate node").await, "running\n");
        assert!(lab.console().await.contains(reason), "case {index}");
    }
}

#[tokio::test]
async fn talos_passes_over_cidata_that_it_cannot_use() {
    let read_only = ("<serial>seed</serial>", "<readonly/>");
    for (recipe, is_read) in [
        (Recipe { label: b"cidata     ", ..SOUND }, true),
        (Recipe { label: b"Cidata     ", ..SOUND }, false),
        (Recipe { user_data: "#cloud-config\nhostname: a\n", ..SOUND }, false),
        (Recipe { edit: read_only, image: "v1.12.3/nocloud-amd64.qcow2", ..SOUND }, true),
        (Recipe { edit: read_only, image: "v1.12.2/nocloud-amd64.qcow2", ..SOUND }, false),
    ] {
        let machine = recipe.start().await.machine();
        assert!(version(&machine).is_some());
        assert_eq!(machine.user_data.is_some(), is_read, "{} {:?}", recipe.image, recipe.label.escape_ascii());
    }
}

#[tokio::test]
async fn an_image_from_elsewhere_boots_only_once_it_is_assumed_to_be_talos() {
    let lab = Recipe { spoil_image: |image| image[512..].fill(7), ..SOUND }.start().await;
    assert_eq!(version(&lab.machine()), None);
    lab.libvirt.assume_images("v1.13.1", "schematic");
    lab.run("destroy node").await;
    lab.run("start node").await;
    assert_eq!(version(&lab.machine()), Some("v1.13.1"));
}

#[tokio::test]
async fn a_stalled_guest_ignores_a_shutdown() {
    let lab = Lab::start().await;
    lab.libvirt.stall("node");
    SOUND.start_in(&lab).await;
    lab.run("shutdown node").await;
    assert_eq!(lab.run("domstate node").await, "running\n");
    assert!(lab.console().await.starts_with("EFI stub"));
}

#[tokio::test]
async fn a_machine_lasts_as_long_as_its_disk_and_keeps_an_upgrade() {
    let lab = SOUND.start().await;
    let first = lab.machine();
    let upgraded = Running::Talos { version: "v1.14.1".into(), schematic: String::new() };
    lab.world.upsert_machine(Machine { running: upgraded, ..first.clone() });
    lab.run("shutdown node").await;
    assert_eq!(lab.world.machine(first.id).unwrap().running, Running::Off);

    lab.run("undefine node --nvram").await;
    lab.feed("define", DOMAIN).await;
    lab.run("start node").await;
    assert_eq!((lab.machine().id, version(&lab.machine())), (first.id, Some("v1.14.1")));
    assert!(lab.machine().boots > first.boots);

    lab.run("destroy node").await;
    lab.run("vol-delete system --pool p").await;
    assert_eq!(lab.world.machines(), []);
}

#[tokio::test]
async fn a_paused_guest_is_silent_until_it_is_resumed() {
    let lab = SOUND.start().await;
    lab.run("suspend node").await;
    assert!(lab.world.is_killed(lab.machine().id));
    lab.run("resume node").await;
    assert!(!lab.world.is_killed(lab.machine().id));
}
