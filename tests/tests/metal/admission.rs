//! What each machine is checked for, before anything is written to any of them.

use anyhow::{Context, Result};
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::Server;
use talos_cloud_sandbox::world::{Backend, Balancer, BalancerId, Check, Disk, PrivateAddress, Service};
use talos_cloud_sdk::{Error, ErrorClass, Stage};

use crate::{GB, LONGHORN_EXTENSIONS, LONGHORN_SCHEMATIC, add_server, add_stranger, ip, retry, start_lab};

/// A file with the node `mN` at 10.0.0.N, from 11, for each of these further keys.
fn file(top: &str, nodes: &[&str]) -> String {
    let node = |(number, keys)| format!("  - {{name: m{number}, ip: 10.0.0.{number}, role: controlplane, {keys}}}\n");
    format!("{top}\nmetal:\n  vip: 10.0.0.10\n  nodes:\n{}", (11..).zip(nodes).map(node).collect::<String>())
}

/// Runs `up`, which must refuse each node in turn with these words, and write nothing.
async fn assert_refused(lab: &Lab, keys: &str, expected: &[&str]) -> Result<Error> {
    let (cluster, writes) = (lab.cluster("lab", keys)?, lab.writes().len());
    let error = up(&cluster, Stage::Talos).await.unwrap_err();
    assert_eq!(error.problems().count(), expected.len(), "{error}");
    for (problem, words) in error.problems().zip(expected) {
        assert!(problem.class() == ErrorClass::Refused && problem.message().contains(words), "{words}\n{error}");
    }
    assert!(lab.writes().len() == writes && !cluster.state_path().exists());
    Ok(error)
}

async fn notes(lab: &Lab, keys: &str) -> Result<Vec<String>> {
    let plan = lab.cluster("lab", keys)?.plan(Stage::Talos).await?;
    Ok(plan.warnings.into_iter().filter(|warning| warning.contains(" (10.0.0.")).collect())
}

/// A boot stick that has taken the first name, twin SSDs, a large disk and a DVD drive.
fn desktop() -> Vec<Disk> {
    let ssd =
        |path, serial: &str| Disk { serial: serial.into(), model: "Acme 860".into(), ..Disk::new(path, 250 * GB) };
    vec![
        Disk { transport: "usb".into(), serial: "STICK".into(), ..Disk::new("/dev/sda", 16 * GB) },
        ssd("/dev/sdb", "S1"),
        Disk { symlinks: vec!["/dev/disk/by-id/ata-S2".into()], ..ssd("/dev/sdc", "S2") },
        Disk::new("/dev/sdd", 4000 * GB),
        Disk::cdrom("/dev/sr0", GB),
    ]
}

fn add_desktops(lab: &Lab, count: usize) {
    (11..).take(count).for_each(|number| _ = add_server(lab, &format!("10.0.0.{number}"), desktop()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_or_ambiguous_disk_or_the_boot_stick_is_refused() -> Result<()> {
    let lab = start_lab().await?;
    let (nodes, expected): (Vec<_>, Vec<_>) = [
        ("", "m11 (10.0.0.11): the install disk /dev/vda is not there"),
        ("installDisk: /dev/sda", "is on USB, and may be the boot stick"),
        ("installDisk: {maxSize: 100GB}", "is on USB, and may be the boot stick"),
        ("installDisk: /dev/sr0", "is a CD-ROM drive"),
        ("installDisk: {model: 'Acme *'}", "could be /dev/sdb or /dev/sdc"),
        ("installDisk: {serial: S1, minSize: 1TB}", "{serial S1, size >= 1.0 TB} is not there"),
        ("installDisk: /dev/sdb, dataDisks: [{name: a, disk: {serial: S1}}]", "the install disk are both /dev/sdb"),
        ("installDisk: /dev/sdb, dataDisks: [{name: a, disk: {minSize: 200GB}}]", "could be /dev/sdc or /dev/sdd"),
    ]
    .into_iter()
    .unzip();
    add_desktops(&lab, nodes.len() + 1);
    let error = assert_refused(&lab, &file("", &[&nodes[..], &["installDisk: /dev/sdb"]].concat()), &expected).await?;
    assert!(error.message().contains("\n  /dev/sdb (250.0 GB, sata, model Acme 860, serial S1)\n"), "{error}");
    assert_eq!(error.place().map(|place| place.line), Some(8));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_plan_names_each_disk_that_is_erased() -> Result<()> {
    let lab = start_lab().await?;
    add_desktops(&lab, 3);
    let nodes = [
        "installDisk: {serial: S1}, dataDisks: [{name: a, disk: {model: Acme*}}]",
        "installDisk: /dev/disk/by-id/ata-S2",
        "installDisk: {serial: STICK}",
    ];
    let (ssd, erased) = ("250.0 GB, sata, model Acme 860, serial", "will be erased, and Talos installed on it");
    let expected = [
        format!("m11 (10.0.0.11): /dev/sdb ({ssd} S1) {erased}"),
        format!("m11 (10.0.0.11): /dev/sdc ({ssd} S2) will be formatted for /var/mnt/a"),
        format!("m12 (10.0.0.12): /dev/sdc ({ssd} S2) {erased}"),
        format!("m13 (10.0.0.13): /dev/sda (16.0 GB, usb, serial STICK) {erased}"),
    ];
    assert_eq!(notes(&lab, &file("", &nodes)).await?, expected);
    Ok(())
}

/// The selector that `render` shows has only the range's first bound, which the large disk meets too.
#[tokio::test(flavor = "multi_thread")]
async fn a_patch_cannot_widen_the_selector_of_the_disk_that_was_checked() -> Result<()> {
    let lab = start_lab().await?;
    add_server(&lab, "10.0.0.11", [Disk::new("/dev/sda", 4000 * GB), Disk::new("/dev/sdb", 250 * GB)]);
    let rendered = r#"disk.size >= 100000000000u && disk.transport != "" && !disk.readonly && !disk.cdrom"#;
    let provisioning = format!("provisioning: {{diskSelector: {{match: '{rendered}'}}}}");
    let patch = format!("{{apiVersion: v1alpha1, kind: UnattendedInstallConfig, {provisioning}}}");
    let top = format!("talos: {{configContract: 1.14, patches: [{patch}]}}");
    let cluster = lab.cluster("lab", &file(&top, &["installDisk: {minSize: 100GB, maxSize: 500GB}"]))?;
    cluster.plan(Stage::Talos).await?;
    let writes = lab.writes().len();
    let error = up(&cluster, Stage::Talos).await.unwrap_err();
    assert!(error.message().contains("a patch changes `UnattendedInstallConfig.provisioning.diskSelector"), "{error}");
    assert_eq!(lab.writes().len(), writes);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_data_disk_must_be_one_that_talos_can_use() -> Result<()> {
    let lab = start_lab().await?;
    let used = |path, format: &str, partitions: &[(&str, u64)]| Disk {
        format: format.to_owned(),
        partitions: partitions.iter().map(|(label, size)| ((*label).to_owned(), size * GB)).collect(),
        ..Disk::new(path, 500 * GB)
    };
    let disks = [
        Disk { serial: "OLD".into(), ..used("/dev/vda", "gpt", &[("u-erased", 500)]) },
        used("/dev/vdb", "ext4", &[]),
        used("/dev/vdc", "gpt", &[("windows", 500)]),
        used("/dev/vdd", "gpt", &[("u-old", 200)]),
        used("/dev/vde", "", &[("", 100)]),
    ];
    add_server(&lab, "10.0.0.11", disks);
    let with = |name, disk| file("", &[&format!("dataDisks: [{{name: {name}, disk: {disk}}}]")]);
    for (name, disk, words, wipe) in [
        ("new", "/dev/vdb", "it is formatted as ext4", "vdb"),
        ("new", "/dev/vdc", "it has only 0 B outside its partitions", "vdc"),
        ("new", "/dev/vde", "it has partitions, but no GPT", "vde"),
        ("old", "/dev/vdb", "Talos would mount /dev/vdd1, a volume of that name", "vdd1"),
    ] {
        let error = assert_refused(&lab, &with(name, disk), &[words]).await?;
        assert!(error.hint().unwrap().contains(&format!("talosctl wipe disk {wipe} ")), "{:?}", error.hint());
    }
    let swapped = ["the install disk /dev/vda holds the data of /var/mnt/erased", "Talos would mount /dev/vda1"];
    assert_refused(&lab, &with("erased", "/dev/vdd"), &swapped).await?;
    for (name, words) in [("old", "/var/mnt/old keeps its data on /dev/vdd"), ("erased", "takes the free 300.0 GB")] {
        let notes = notes(&lab, &(with(name, "/dev/vdd") + "  installDisk: {serial: OLD}\n")).await?;
        assert!(notes[0].ends_with("it has partitions: 500.0 GB u-erased") && notes[1].contains(words), "{notes:?}");
    }

    add_server(&lab, "10.0.0.12", [Disk::new("/dev/vda", 64 * GB), used("/dev/vdb", "gpt", &[("ETCD", 2)])]);
    assert_refused(&lab, &file("", &["", ""]), &["/dev/vdb1 holds the etcd of an earlier cluster"]).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_installed_talos_must_be_the_one_in_the_file() -> Result<()> {
    let lab = start_lab().await?;
    let disks = vec![Disk::system("/dev/vda", 64 * GB), Disk::new("/dev/vdb", 64 * GB)];
    let schematic = LONGHORN_SCHEMATIC.to_owned();
    lab.sandbox.rack().add(Server { disks, schematic, ..Server::at(ip("10.0.0.11")) });

    let kept = ["m11 (10.0.0.11): keeps the Talos that is on /dev/vda (64.0 GB, virtio)"];
    let installer = |name: &str| file("", &[""]) + &format!("  installerImage: example.com/{name}:v1.14.0\n");
    for keys in [file(LONGHORN_EXTENSIONS, &[""]), installer(LONGHORN_SCHEMATIC), installer("home-made")] {
        assert_eq!(notes(&lab, &keys).await?, kept);
    }
    let other_schematic = format!("the installer will not run: its schematic is {LONGHORN_SCHEMATIC}, and the file's");
    let older = LONGHORN_EXTENSIONS.replace('{', "{version: v1.13.9, ");
    for (keys, words) in [
        (file("", &[""]), &*other_schematic),
        (installer(&"a".repeat(64)), &other_schematic),
        (file(&older, &[""]), "it is v1.14.0, and the file asks for v1.13.9"),
        (file(LONGHORN_EXTENSIONS, &["installDisk: /dev/vdb"]), "is installed on /dev/vda, and will not move"),
    ] {
        assert_refused(&lab, &keys, &[words]).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_talos_that_has_booted_must_accept_the_config() -> Result<()> {
    let lab = start_lab().await?;
    lab.sandbox.rack().add(Server { version: "v1.12.6".to_owned(), ..Server::at(ip("10.0.0.11")) });
    assert_refused(&lab, &file("", &[""]), &["it has booted Talos v1.12.6, which cannot take its config"]).await?;
    assert_eq!(notes(&lab, &file("kubernetes: {version: 1.35.2}", &[""])).await?.len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_a_silent_machine_and_one_listed_twice_are_refused() -> Result<()> {
    let lab = start_lab().await?;
    add_stranger(&lab.sandbox, "10.0.0.11").await?;
    lab.sandbox.world().kill(lab.sandbox.rack().add(Server::at(ip("10.0.0.12"))));
    let addresses = vec![ip("10.0.0.13"), ip("10.0.0.14")];
    lab.sandbox.rack().add(Server { addresses, ..Server::at(ip("10.0.0.13")) });
    let expected = [
        "m11 (10.0.0.11) is configured already: it belongs to another cluster",
        "m12 (10.0.0.12) does not answer",
        "also has 10.0.0.14, which is m14's address",
        "also has 10.0.0.13, which is m13's address",
    ];
    assert_refused(&lab, &file("", &[""; 5]), &expected).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vip_that_is_in_use_is_refused() -> Result<()> {
    let lab = start_lab().await?;
    let world = lab.sandbox.world();
    let machine = lab.sandbox.rack().add(Server::at(ip("10.0.0.99")));
    let network = world.links(machine)[0].network().unwrap();
    world.upsert_balancer(Balancer {
        id: BalancerId(world.next_id()),
        public_addresses: Vec::new(),
        private: Some(PrivateAddress { network, address: ip("10.0.0.10") }),
        services: vec![Service { listen_port: 6443, ..Service::new(50000, Check::Tcp) }],
        backends: vec![Backend { machine, use_private_ip: true }],
        firewall: None,
    });
    let cluster = lab.cluster("lab", &file("", &[""]))?;
    // The balancer forwards only once it has checked its backend.
    retry(|| async {
        let error = cluster.plan(Stage::Talos).await.err().context("the plan passes")?;
        assert!(error.message().starts_with("the VIP 10.0.0.10 is in use"), "{error}");
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn dual_stack_pods_need_both_families_on_the_link() -> Result<()> {
    let lab = start_lab().await?;
    lab.sandbox.rack().add(Server::at(ip("10.0.0.12")));
    let dual = "network: {podSubnets: [10.244.0.0/16, 'fd00:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:2::/112']}";
    let mut notes = notes(&lab, &file(dual, &["", ""])).await?;
    notes.retain(|note| !note.contains("erased"));
    assert_eq!(notes, ["m12 (10.0.0.12): dual-stack pods need an IPv4 and an IPv6 address on enp1s0"]);
    Ok(())
}
