//! One awkward cluster from `up` to `down`: IPv6 only, two links on each machine, and a boot stick named like a disk.

use anyhow::Result;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::world::{Disk, Lan, Link, LinkKind, MachineId, NetworkId, Running};
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{Cluster, DownOptions, Stage};
use talos_cloud_tools::Tool;

use crate::{GB, KUBERNETES, LONGHORN_EXTENSIONS, LONGHORN_SCHEMATIC, add_server, ip, metal};

const BLOCK: &str = "
metal:
  vip: 2001:db8:1::10
  installDisk: {minSize: 100GB, maxSize: 500GB}
  dataDisks: [{name: longhorn, disk: {serial: BIG}}]
  nodes:
    - {name: nas, ip: '2001:db8:1::21', role: worker, labels: {disks: slow}}
    - {name: boss, ip: '2001:db8:1::11', role: controlplane}
";

#[tokio::test(flavor = "multi_thread")]
async fn up_finds_the_right_disk_and_link_and_down_wipes_only_what_it_says() -> Result<()> {
    let _turn = KUBERNETES.acquire().await?;
    let lab = Lab::start(&metal()).await?;
    let uplink = NetworkId(lab.sandbox.world().next_id());
    let machines = [11, 21].map(|last| add_machine(&lab, uplink, last));
    let cluster = lab.cluster("lab", &format!("{LONGHORN_EXTENSIONS}{BLOCK}"))?;

    let summary = up(&cluster, Stage::ArgoCd).await?;
    assert_eq!(summary.endpoint.as_deref(), Some("https://[2001:db8:1::10]:6443"));
    assert_eq!(lab.sandbox.world().holder(ip("2001:db8:1::10")), Some(machines[0]));
    let template = "-o=jsonpath={range .items[*]}{.status.addresses[0].address} {.metadata.labels.disks};{end}";
    let nodes = lab.run(Tool::Kubectl, &cluster, &["get", "nodes", template]).await?;
    assert_eq!(nodes, "2001:db8:1::11 ;2001:db8:1::21 slow;");
    let plan = cluster.plan(Stage::ArgoCd).await?;
    assert!(plan.changes.is_empty() && plan.refusals.is_empty() && plan.warnings.is_empty(), "{plan:#?}");
    machines.iter().for_each(|id| assert_installed(&lab, *id));

    let node = "{name: new, ip: '2001:db8:1::31', role: controlplane}";
    let rival = lab.cluster("rival", &format!("metal: {{vip: '2001:db8:1::10', nodes: [{node}]}}"))?;
    let error = rival.plan(Stage::Talos).await.unwrap_err();
    assert!(error.message().starts_with("the VIP 2001:db8:1::10 is in use"), "{error}");

    down_takes_the_worker_first(&lab, &cluster).await?;
    machines.iter().for_each(|id| assert_installed(&lab, *id));
    let notes = cluster.plan(Stage::Talos).await?.warnings.join("\n");
    assert_eq!(notes.matches("keeps the Talos that is on /dev/sdc").count(), 2, "{notes}");
    assert_eq!(notes.matches("/var/mnt/longhorn keeps its data on /dev/sdb").count(), 2, "{notes}");
    Ok(())
}

/// The first link has the default route, and is not the cluster's.
fn add_machine(lab: &Lab, uplink: NetworkId, last: u8) -> MachineId {
    let disks = [
        Disk { transport: "usb".into(), ..Disk::new("/dev/sda", 16 * GB) },
        Disk { serial: "BIG".into(), ..Disk::new("/dev/sdb", 4000 * GB) },
        Disk::new("/dev/sdc", 250 * GB),
    ];
    let id = add_server(lab, &format!("2001:db8:1::{last}"), disks);
    let mut machine = lab.sandbox.world().machine(id).unwrap();
    let lan = Lan { network: uplink, ipv4: None, ipv6: "2001:db8::1/64".parse().ok(), reachable: true };
    let addresses = vec![ip(&format!("2001:db8::{last}"))];
    machine.links[0].default_route = false;
    machine.links.insert(0, Link { name: "eno1".into(), addresses, kind: LinkKind::Lan(lan), default_route: true });
    machine.boots += 1;
    lab.sandbox.world().upsert_machine(machine);
    id
}

fn assert_installed(lab: &Lab, id: MachineId) {
    let machine = lab.sandbox.world().machine(id).unwrap();
    assert_eq!(machine.running, Running::Talos { version: "v1.14.0".into(), schematic: LONGHORN_SCHEMATIC.into() });
    assert_eq!(Vec::from_iter(machine.disks.iter().filter(|disk| disk.system).map(|disk| &disk.path)), ["/dev/sdc"]);
}

async fn down_takes_the_worker_first(lab: &Lab, cluster: &Cluster) -> Result<()> {
    let down = cluster.down(DownOptions::default()).await?;
    let plan: Vec<_> = down.changes().iter().map(|change| format!("{} {}", change.name, change.detail)).collect();
    let rest = "images and pods' files), then reboots into maintenance mode; Talos stays installed and data disks stay";
    let expected = [
        format!("nas 2001:db8:1::21: wipes STATE (its config) and EPHEMERAL ({rest}"),
        format!("boss 2001:db8:1::11: wipes STATE (its config) and EPHEMERAL (etcd, {rest}"),
    ];
    assert_eq!(plan, expected);

    let world = lab.sandbox.world();
    world.arm(RequestFault { nth: 2, ..RequestFault::new(Effect::HoldBefore) });
    tokio::select! {
        _ = world.held() => world.clear_faults(),
        outcome = down.apply() => panic!("down was never held: {outcome:?}"),
    }
    assert_eq!(Vec::from_iter(lab.sandbox.inventory().into_iter().map(|item| item.name)), ["boss"]);
    lab.down(cluster).await?;
    assert!(lab.sandbox.inventory().is_empty());
    Ok(())
}
