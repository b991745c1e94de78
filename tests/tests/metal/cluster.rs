//! Awkward machines: IPv6 only, two links on each, and a boot stick named like a disk.

use anyhow::Result;
use talos_cloud_conformance::{Lab, Machines};
use talos_cloud_sandbox::world::{Disk, Lan, Link, LinkKind, Machine, MachineId, NetworkId, Running};
use talos_cloud_sandbox::{Sandbox, Server};
use talos_cloud_sdk::{DownOptions, Stage};
use talos_cloud_tools::Tool;

use crate::{GB, LONGHORN_EXTENSIONS, LONGHORN_SCHEMATIC, add_stranger, configure, ip, metal, start_lab};

const DISKS: &str = "installDisk: {minSize: 100GB, maxSize: 500GB}, dataDisks: [{name: longhorn, disk: /dev/sdb}]";

/// Argo CD comes up only if the kubelets, etcd and Flannel all take the listed link. The configs have the 1.14 form.
#[tokio::test(flavor = "multi_thread")]
async fn life_cycle() -> Result<()> {
    let block = |name: &str, _| {
        let subnet = format!("2001:db8:{}", name.len());
        let nodes = format!(
            "{{name: {name}-general-1, ip: '{subnet}::21', role: worker}}, \
             {{name: {name}-cp-1, ip: '{subnet}::11', role: controlplane}}"
        );
        let metal = format!("{{endpoint: 'https://{name}.example.com:6443', {DISKS}, nodes: [{nodes}]}}");
        format!("talos: {{configContract: 1.14}}\nmetal: {metal}\n")
    };
    let mut subject = metal();
    subject.machines = Machines::Listed(block);
    subject.add_strangers = |sandbox| {
        let uplink = NetworkId(sandbox.world().next_id());
        [11, 21].into_iter().for_each(|last| _ = add_machine(sandbox, uplink, last));
        Box::pin(add_stranger(sandbox, "10.0.3.99"))
    };
    talos_cloud_conformance::life_cycle(&subject).await
}

#[tokio::test(flavor = "multi_thread")]
async fn up_finds_the_right_disks_and_link_and_down_wipes_only_what_it_says() -> Result<()> {
    let lab = start_lab().await?;
    let machine = add_machine(&lab.sandbox, NetworkId(lab.sandbox.world().next_id()), 11);
    let node = "{name: boss, ip: '2001:db8:3::11', role: controlplane}";
    let block = format!("metal: {{vip: '2001:db8:3::10', {DISKS}, nodes: [{node}]}}");
    let cluster = lab.cluster("lab", &format!("{LONGHORN_EXTENSIONS}\n{block}"))?;

    configure(&lab, &cluster).await?;
    assert_installed(&lab, machine);
    let read = ["get", "machineconfig", "v1alpha1", "-o=jsonpath={.spec}", "--nodes=2001:db8:3::11"];
    let config = lab.run(Tool::Talosctl, &cluster, &read).await?;
    for words in ["link: enp1s0", "net/ipv6/conf/enp1s0/accept_ra", r#"glob("BIG", disk.serial)"#] {
        assert!(config.replace('\\', "").contains(words), "{words}");
    }
    let plan = cluster.plan(Stage::Talos).await?;
    assert!(plan.refusals.is_empty() && plan.warnings.is_empty(), "{plan:#?}");

    let down = cluster.down(DownOptions::default()).await?;
    let expected = "2001:db8:3::11: wipes STATE (its config) and EPHEMERAL (etcd, images and pods' files), then \
                    reboots into maintenance mode; Talos stays installed and data disks stay";
    assert_eq!(Vec::from_iter(down.changes().iter().map(|change| &change.detail)), [expected]);
    down.apply().await?;
    assert!(lab.sandbox.inventory().is_empty());
    assert_installed(&lab, machine);
    let notes = cluster.plan(Stage::Talos).await?.warnings.join("\n");
    assert!(notes.contains("keeps the Talos that is on /dev/sdc"), "{notes}");
    assert!(notes.contains("/var/mnt/longhorn keeps its data on /dev/sdb"), "{notes}");
    Ok(())
}

/// The first link has the default route, and is not the cluster's.
fn add_machine(sandbox: &Sandbox, uplink: NetworkId, last: u8) -> MachineId {
    let disks = vec![
        Disk { transport: "usb".into(), ..Disk::new("/dev/sda", 16 * GB) },
        Disk { serial: "BIG".into(), ..Disk::new("/dev/sdb", 4000 * GB) },
        Disk::new("/dev/sdc", 250 * GB),
    ];
    let id = sandbox.rack().add(Server { disks, ..Server::at(ip(&format!("2001:db8:3::{last}"))) });
    let mut machine = sandbox.world().machine(id).unwrap();
    let lan = Lan { network: uplink, ipv4: None, ipv6: "2001:db8::1/64".parse().ok(), reachable: true };
    let addresses = vec![ip(&format!("2001:db8::{last}"))];
    machine.links[0].default_route = false;
    machine.links.insert(0, Link { name: "eno1".into(), addresses, kind: LinkKind::Lan(lan), default_route: true });
    sandbox.world().upsert_machine(Machine { boots: machine.boots + 1, ..machine });
    id
}

fn assert_installed(lab: &Lab, id: MachineId) {
    let machine = lab.sandbox.world().machine(id).unwrap();
    assert_eq!(machine.running, Running::Talos { version: "v1.14.0".into(), schematic: LONGHORN_SCHEMATIC.into() });
    assert_eq!(Vec::from_iter(machine.disks.iter().filter(|disk| disk.system).map(|disk| &disk.path)), ["/dev/sdc"]);
}
