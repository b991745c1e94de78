//! Machines in a rack: from an ISO to an installed disk, and back to maintenance mode.

use serde_json::{Value, json};
use talos_cloud_emulator_talos::Server;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Disk, Protocol, Running, Source, Target, Verdict};

use crate::lab::*;

const GB: u64 = 1_000_000_000;
const RESET: &str = "reset --wait=false --graceful=false";
const KEEP_TALOS: &str = "--system-labels-to-wipe STATE,EPHEMERAL";

async fn add_server(lab: &Lab, version: &str, disks: Vec<Disk>) -> u64 {
    let server = Server { version: version.to_owned(), disks, ..Server::at([192, 168, 1, 2].into()) };
    let n = lab.nodes.rack().add(server).0;
    std::net::TcpStream::connect((lab.address(n), 50000)).unwrap();
    n
}

async fn apply(lab: &Lab, n: u64, patches: &[Value]) -> Output {
    lab.config("cp.yaml", "controlplane", patches).await;
    lab.talosctl(n, "apply-config -i -f cp.yaml").await
}

fn install(settings: Value) -> Value {
    json!({"machine": {"install": settings}})
}

fn volume(name: &str, selector: &str) -> Value {
    let provisioning = json!({"diskSelector": {"match": selector}, "minSize": "1GiB"});
    json!({"apiVersion": "v1alpha1", "kind": "UserVolumeConfig", "name": name, "provisioning": provisioning})
}

async fn post_schematic(lab: &Lab) -> String {
    let request =
        reqwest::Client::builder().no_proxy().build().unwrap().post(format!("{}/schematics", lab.world.factory_url()));
    let body = json!({"customization": {"systemExtensions": {"officialExtensions": ["siderolabs/iscsi-tools"]}}});
    let reply: Value = request.json(&body).send().await.unwrap().json().await.unwrap();
    reply["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn an_iso_installs_once_and_only_wiping_the_whole_disk_undoes_it() {
    let lab = Lab::start().await;
    let nvme = Disk { model: "Fast".into(), serial: "S4E".into(), ..Disk::new("/dev/nvme0n1", 500 * GB) };
    let n = add_server(&lab, "v1.12.6", vec![Disk::new("/dev/sda", 64 * GB), nvme]).await;
    prints(lab.talosctl(n, "get disks -i").await, "nvme0n1 1 500 GB false nvme false Fast S4E");
    prints(lab.talosctl(n, "get addresses -i").await, "192.168.1.2/24 enp1s0");
    prints(lab.talosctl(n, "get version -i").await, "v1.12.6");
    assert!(!lab.talosctl(n, "get systemdisk -i").await.unwrap().contains("system-disk"));
    fails(lab.talosctl(n, &format!("{RESET} --insecure")).await, "not implemented in maintenance mode");

    let schematic = post_schematic(&lab).await;
    let image = format!("factory.talos.dev/metal-installer/{schematic}:v1.14.0");
    let wanted = install(json!({"image": image, "diskSelector": {"serial": "S4*", "size": ">= 100GB"}}));
    let newer = json!({"machine": {"kubelet": {"image": "kubelet:v1.36.3"}}});
    fails(apply(&lab, n, &[wanted.clone(), newer]).await, "too new to be used with Talos 1.12.6");
    apply(&lab, n, &[wanted]).await.unwrap();
    eventually("system-disk 1 nvme0n1", async || lab.talosctl(n, "get systemdisk").await).await;
    assert_eq!(lab.nodes.rack().inventory()[0].id, "192.168.1.2");

    lab.talosctl(n, &format!("{RESET} --reboot {KEEP_TALOS}")).await.unwrap();
    lab.in_maintenance(n).await;
    assert_eq!(lab.nodes.rack().inventory(), []);
    fails(lab.talosctl(n, &format!("{RESET} --insecure")).await, "PermissionDenied");
    let other = install(json!({"image": "ghcr.io/siderolabs/installer:v1.13.9", "disk": "/dev/sda"}));
    apply(&lab, n, &[other]).await.unwrap();
    eventually("cri Running", async || lab.talosctl(n, "service").await).await;
    prints(lab.talosctl(n, "get systemdisk").await, "nvme0n1");
    prints(lab.talosctl(n, "get version").await, "v1.14.0");
    prints(lab.talosctl(n, "get extensions").await, "iscsi-tools");
    prints(lab.talosctl(n, "get extensions").await, &format!("schematic {schematic}"));

    lab.talosctl(n, &format!("{RESET} --reboot")).await.unwrap();
    eventually("v1.12.6", async || lab.talosctl(n, "get version -i").await).await;
    assert!(!lab.talosctl(n, "get discoveredvolumes -i").await.unwrap().contains("META"));
}

#[tokio::test]
async fn a_selector_that_matches_nothing_is_refused_and_a_failed_install_forgets_its_config() {
    let lab = Lab::start().await;
    let n = add_server(&lab, "v1.14.0", vec![Disk::new("/dev/vda", 64 * GB), Disk::cdrom("/dev/sr0", GB)]).await;
    let small = install(json!({"diskSelector": {"size": "< 2GB"}}));
    fails(apply(&lab, n, &[small]).await, "no disks matched the expression: disk.size < 2000000000u");

    let never_posted = format!("factory.talos.dev/metal-installer/{}:v1.14.0", "0".repeat(64));
    for settings in [
        json!({"disk": "/dev/sda"}),
        json!({"disk": "/dev/sr0"}),
        json!({"disk": "/dev/vda", "image": never_posted}),
        json!({"disk": "/dev/vda", "image": "ghcr.io/siderolabs/installer:v1.14.0"}),
    ] {
        apply(&lab, n, &[install(settings)]).await.unwrap();
        lab.in_maintenance(n).await;
        assert!(lab.world.machine(id(n)).unwrap().disks.iter().all(|disk| !disk.system));
        assert_eq!(lab.nodes.rack().inventory(), []);
    }
}

#[tokio::test]
async fn user_volumes_take_free_space_and_outlive_a_reset_that_does_not_name_their_disk() {
    let lab = Lab::start().await;
    let used = Disk { format: "ext4".into(), ..Disk::new("/dev/sdc", 900 * GB) };
    let n = add_server(&lab, "v1.14.0", vec![Disk::system("/dev/sda", 64 * GB), Disk::new("/dev/sdb", 500 * GB), used])
        .await;
    let volumes =
        [volume("data", "!system_disk"), volume("more", "disk.size > 600u * GB"), volume("own", "system_disk")];
    let configure = async || {
        apply(&lab, n, &volumes).await.unwrap();
        eventually("u-data 1 partition ready /dev/sdb1 500 GB", async || lab.talosctl(n, "get volumestatus").await)
            .await
    };
    let statuses = configure().await;
    assert!(
        statuses.contains("u-more 1 partition failed") && statuses.contains("u-own 1 partition failed"),
        "{statuses}"
    );

    fails(lab.talosctl(n, &format!("{RESET} --user-disks-to-wipe /dev/sda")).await, "is the system disk");
    fails(lab.talosctl(n, &format!("{RESET} --system-labels-to-wipe DATA")).await, r#"label "DATA""#);
    lab.talosctl(n, &format!("{RESET} --reboot {KEEP_TALOS}")).await.unwrap();
    lab.in_maintenance(n).await;
    prints(lab.talosctl(n, "get discoveredvolumes -i").await, "sdb1 1 partition 500 GB xfs u-data");

    configure().await;
    lab.talosctl(n, &format!("{RESET} {KEEP_TALOS} --user-disks-to-wipe /dev/sdb")).await.unwrap();
    eventually("true", async || Ok(lab.world.is_killed(id(n)).to_string())).await;
    lab.change(n, |machine| machine.boots += 1);
    lab.in_maintenance(n).await;
    assert!(!lab.talosctl(n, "get discoveredvolumes -i").await.unwrap().contains("u-data"));
}

#[tokio::test]
async fn a_graceful_reset_that_cannot_leave_etcd_wipes_nothing_and_neither_does_a_reboot() {
    let lab = Lab::start().await;
    let n = add_server(&lab, "v1.14.0", vec![Disk::system("/dev/sda", 64 * GB)]).await;
    apply(&lab, n, &[]).await.unwrap();
    eventually("", async || lab.talosctl(n, "bootstrap").await).await;
    eventually("etcd Running OK", async || lab.talosctl(n, "service").await).await;
    for command in [&format!("reset --wait=false --reboot {KEEP_TALOS}"), "reboot --wait=false"] {
        // A config that is only tried shows which boot answers.
        lab.config("tried.yaml", "controlplane", &[json!({"machine": {"nodeLabels": {"boot": "old"}}})]).await;
        eventually("", async || lab.talosctl(n, "apply-config -f tried.yaml -m try --timeout 1h").await).await;
        lab.talosctl(n, command).await.unwrap();
        let is_new = |output: &Output| output.as_ref().is_ok_and(|config| !config.contains("boot: old"));
        until("a new boot", is_new, async || lab.talosctl(n, "get mc v1alpha1 -o yaml").await).await.unwrap();
    }
}

#[tokio::test]
async fn a_cluster_file_seeds_its_machines_and_its_endpoint_once() {
    let lab = Lab::start().await;
    let file = json!({
        "talos": {"version": "1.13.9"},
        "endpoint": {"host": "k8s.example.com"},
        "metal": {
            "endpoint": "https://lb.example.com",
            "installDisk": {"model": "Samsung*"},
            "dataDisks": [{"name": "data", "disk": {"minSize": "1TB"}}],
            "nodes": [
                {"name": "one", "ip": "10.0.5.11", "role": "controlplane"},
                {"name": "two", "ip": "10.0.5.12", "role": "worker", "installDisk": "/dev/nvme0n1", "dataDisks": []},
                {"name": "typo", "ip": "10.0.5"},
            ],
        },
    });
    lab.nodes.rack().seed(&file).unwrap();
    let (machines, balancers) = (lab.world.machines(), lab.world.balancers());
    lab.nodes.rack().seed(&file).unwrap();
    assert_eq!((&lab.world.machines(), &lab.world.balancers()), (&machines, &balancers));

    let [one, two] = &machines[..] else { panic!("{machines:?}") };
    assert!(matches!(&one.running, Running::Talos { version, .. } if version == "v1.13.9"));
    assert_eq!((one.disks[0].model.as_str(), one.disks[1].size), ("Samsung0", 1000 * GB));
    assert_eq!(two.disks.iter().map(|disk| &disk.path).collect::<Vec<_>>(), ["/dev/nvme0n1", "/dev/sr0"]);
    assert_eq!(balancers[0].backends.iter().map(|backend| backend.machine).collect::<Vec<_>>(), [one.id]);
    for name in ["lb.example.com", "k8s.example.com"] {
        let to = (lab.world.resolve(name).unwrap(), 443).into();
        let verdict = lab.world.route(Source::Operator(DEFAULT_OPERATOR), to, Protocol::Tcp);
        assert!(matches!(verdict, Verdict::Delivered { target: Target::Balancer(_), .. }), "{name}: {verdict:?}");
    }
}
