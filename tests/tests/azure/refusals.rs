//! Bad input is refused before any write, with its place and its cause.

use anyhow::Result;
use talos_cloud_conformance::{Lab, up};
use talos_cloud_sdk::{Error, Stage};

use crate::azure;

const TWO: &str = "endpoint: {host: api.example.com}\nazure:\n  region: uksouth\n  regions:";

async fn assert_refused(lab: &Lab, cases: &[(&str, &str)]) {
    for (keys, words) in cases {
        let outcome = async { anyhow::Ok(up(&lab.cluster("lab", keys)?, Stage::Infrastructure).await?) };
        let error: Error = outcome.await.expect_err(keys).downcast().unwrap();
        assert!(error.to_string().contains(words) && error.to_string().contains("lab.yaml:"), "{keys}: {error}");
        assert!(lab.writes().is_empty(), "{keys}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_in_the_file() -> Result<()> {
    let subnet = "/subscriptions/other/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n/subnets/a";
    let own = "subscription: 11111111-1111-1111-1111-111111111111";
    let cases = [
        ("azure: {region: UK South}", "write uksouth"),
        ("azure: {subscription: prod}", "given by its id"),
        ("azure: {resourceGroup: a/b}", "not a resource group's name"),
        ("azure: {networkRange: 10.244.0.0/16}", "overlaps the node subnet"),
        ("azure: {networkRange: 168.63.0.0/16}", "overlaps 168.63.129.16/32"),
        ("azure: {networkRangeV6: 'fe80::/48'}", "overlaps fe80::/10"),
        ("azure: {resourceGroup: Talos-Cloud-Images}", "for the images that clusters share"),
        (&format!("azure: {{{own}, subnets: {{controlPlane: {subnet}, private: {subnet}}}}}"), "its own subscription"),
        ("azure: {identity: controllers}", "is not an id of the form"),
        ("azure: {sshKey: ssh-rsa AAAA}", "at least 2048 bits"),
        ("azure: {tags: {a/b: c}}", "which Azure does not allow"),
        ("azure: {pools: {genral: {}}}", "no pool `genral`"),
        ("azure: {pools: {cp: {spot: true}}}", "etcd cannot live on them"),
        ("controlPlane: {type: cpx22}", "not an Azure size"),
        ("workers: {a: {autoscale: {min: 0, max: 1}, labels: {node-role.kubernetes.io/a: ''}}}", "a kubelet may set"),
        ("azure: {region: uksouth, regions: {uksouth: {}, ukwest: {}}}", "`endpoint.host` is required"),
        (&format!("{TWO} {{ukwest: {{}}}}"), "uksouth is not among `regions`"),
        (&format!("{TWO} {{uksouth: {{controlPlane: {{count: 0}}}}, ukwest: {{}}}}"), "needs a control plane"),
        (
            &format!("{TWO} {{uksouth: {{range: 172.16.0.0/20}}, ukwest: {{range: 172.16.8.0/22}}}}"),
            "overlaps 172.16.0.0/20",
        ),
        (&format!("{TWO} {{uksouth: {{range: 10.0.0.0/20}}}}"), "outside `networkRange`"),
    ];
    assert_refused(&Lab::start(&azure()).await?, &cases).await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_subscription_lacks() -> Result<()> {
    let lab = Lab::start(&azure()).await?;
    lab.sandbox.azure().set_quota("cores", 20)?;
    let cases = [
        ("azure: {region: uksuth}", "no region uksuth"),
        ("controlPlane: {type: Standard_D2as_v9}", "Standard_D2as_v9 in uksouth: the region has no such size"),
        ("azure: {region: ukwest, pools: {cp: {zones: [1]}}}", "ukwest has no zones"),
        ("azure: {pools: {cp: {zones: [7]}}}", "not offered in zone 7"),
        ("azure: {pools: {general: {ephemeralDisk: true}}}", "no room on its host"),
        ("workers: {a: {count: 8}}", "needs 16 more cores"),
        (
            &format!(
                "controlPlane: {{count: 1}}\n{TWO} {{uksouth: {{}}, ukwest: {{workers: {{general: {{count: 10}}}}}}}}"
            ),
            "in ukwest: the pool needs 20",
        ),
    ];
    assert_refused(&lab, &cases).await;
    Ok(())
}
