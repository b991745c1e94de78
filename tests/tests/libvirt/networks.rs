use anyhow::Result;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::Stage;

use crate::host::{assert_refused, bare_domain, build, define, down, guest, lab, small, virsh, volumes};

pub const BRIDGE: &str =
    "subnets: [192.168.1.0/24, '2001:db8::/64'], bridge: {name: br0, range: 192.168.1.200-192.168.1.209}";

/// Those that the guest really has, less the one that it gives itself on a NAT network.
fn addresses(lab: &Lab, domain: &str) -> Result<Vec<String>> {
    Ok(guest(lab, domain)?.links[0].addresses.iter().take(2).map(ToString::to_string).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_keep_their_reserved_addresses_as_the_cluster_grows() -> Result<()> {
    let lab = lab().await?;
    let with_workers = |pools: &str, keys: &str| {
        lab.cluster("lab", &format!("controlPlane: {{count: 1}}\nworkers: {{{pools}}}\nlibvirt: {{{keys}}}"))
    };
    let subnets = "subnets: [10.1.0.0/24, 'fd00::/64']";
    build(&with_workers("web: {count: 1}", subnets)?).await?;
    let users = "<host\tmac='52:54:00:00:00:01'\tip='10.1.0.5'/>";
    virsh(&lab.sandbox, &format!("net-update talos-cloud-lab add-last ip-dhcp-host {users} --live --config")).await?;

    let pools = "api: {count: 1}, web: {count: 1}";
    build(&with_workers(pools, subnets)?).await?;
    assert_eq!(addresses(&lab, "lab-cp-1")?, ["10.1.0.3", "fd00::a01:3"]);
    assert_eq!(addresses(&lab, "lab-web-1")?, ["10.1.0.4", "fd00::a01:4"]);
    assert_eq!(addresses(&lab, "lab-api-1")?, ["10.1.0.6", "fd00::a01:6"]);
    assert!(virsh(&lab.sandbox, "net-dumpxml talos-cloud-lab").await?.contains("10.1.0.5"));

    let moved = with_workers(pools, "subnets: [10.2.0.0/24]")?;
    assert_refused(&lab, &moved, &["set `subnets: ['10.1.0.0/24', 'fd00::/64']`"]).await?;
    assert_refused(&lab, &with_workers(pools, &format!("{subnets}, vip: 10.1.0.99"))?, &["the VIP 10.1.0.2"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn addresses_may_change_until_there_is_a_domain() -> Result<()> {
    let lab = lab().await?;
    let world = lab.sandbox.world();
    for keys in ["subnets: [10.1.0.0/24]", "subnets: [10.2.0.0/24]"] {
        let cluster = small(&lab, "lab", keys)?;
        world.arm(RequestFault { method: Some("define".into()), ..RequestFault::new(Effect::HoldBefore) });
        tokio::select! {
            _ = world.held() => world.clear_faults(),
            outcome = up(&cluster, Stage::Infrastructure) => panic!("no domain was defined: {outcome:?}"),
        }
    }
    build(&small(&lab, "lab", "subnets: [10.2.0.0/24], vip: 10.2.0.3")?).await?;
    assert_eq!(addresses(&lab, "lab-cp-1")?, ["10.2.0.2"]);
    assert!(guest(&lab, "lab-cp-1")?.user_data.is_some_and(|config| config.contains("https://10.2.0.3:6443")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn addresses_that_others_have_are_refused() -> Result<()> {
    let lab = lab().await?;
    let overlapping = small(&lab, "lab", "subnets: [192.168.0.0/16]")?;
    assert_refused(&lab, &overlapping, &["overlaps the libvirt network default", "lab.yaml:6:"]).await?;
    build(&small(&lab, "first", BRIDGE)?).await?;
    assert_refused(&lab, &small(&lab, "second", BRIDGE)?, &["belongs to the cluster of the domain first-cp-1"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_on_a_remote_hosts_bridge_answers_at_its_vip() -> Result<()> {
    let lab = lab().await?;
    let keys = format!("uri: 'qemu+ssh://server.test/system', {BRIDGE}, dataDisks: [{{name: longhorn, sizeGb: 5}}]");
    let cluster = small(&lab, "lab", &keys)?;
    let summary = up(&cluster, Stage::Talos).await?;
    assert_eq!(summary.endpoint.as_deref(), Some("https://192.168.1.200:6443"));
    assert_eq!(addresses(&lab, "lab-cp-1")?, ["192.168.1.201", "2001:db8::c0a8:1c9"]);
    assert_eq!(lab.sandbox.world().holder("192.168.1.200".parse()?), Some(guest(&lab, "lab-cp-1")?.id));
    assert!(lab.sandbox.inventory().iter().all(|item| item.kind != "network"));
    lab.down(&cluster).await?;
    assert_eq!(lab.census(), [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn down_does_not_unplug_a_strangers_domain() -> Result<()> {
    let lab = lab().await?;
    let cluster = small(&lab, "lab", "")?;
    build(&cluster).await?;
    let interface = "<interface type='network'><source network='talos-cloud-lab'/></interface>";
    define(&lab.sandbox, "define", &bare_domain("toolbox", interface)).await?;
    virsh(&lab.sandbox, "start toolbox").await?;

    let error = down(&cluster, |_| {}).await.unwrap_err();
    assert!(error.message().contains("a running domain still uses it"), "{error}");
    assert!(volumes(&lab).iter().all(|name| name.contains("_image_")), "the keys are still on the host");
    virsh(&lab.sandbox, "destroy toolbox").await?;
    lab.down(&cluster).await?;
    assert_eq!(lab.census(), ["1 domain"]);
    Ok(())
}
