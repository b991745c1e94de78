//! The product's own traffic: the SDK and the Azure provider build, change and delete clusters' infrastructure.

use std::path::Path;

use anyhow::Result;
use talos_cloud_emulator_azure::{Options, Shortage};
use talos_cloud_emulator_world::{Item, World};
use talos_cloud_sdk::{Definition, Registry};

use super::{Emulator, Judge, Models, Preparation};
use crate::conformance::product::{Cloud, life};
use crate::conformance::{Report, expect_none};

const DEFAULTS: &str = "
controlPlane: {count: 3}
workers: {general: {count: 2}}
";

const GROWN: &str = "
controlPlane: {count: 3}
workers:
  general: {count: 2}
  arm: {count: 1, type: Standard_D2ps_v5}
  web: {count: 1}
network: {adminCidrs: [auto, 203.0.113.0/24, '2001:db8:ffff::/48']}
azure:
  tags: {team: web}
  pools: {arm: {public: true, spot: true, zones: [2]}, web: {ingress: true}}
";

const ONE_REGION: &str = "
controlPlane: {count: 1}
workers:
  batch: {autoscale: {min: 1, max: 3}, type: Standard_D2ads_v5}
endpoint: {host: api.example.com}
network: {podSubnets: [10.32.0.0/12, 'fd40:10:32::/102'], serviceSubnets: [10.200.0.0/22, 'fd40:10:200::/112']}
azure:
  region: uksouth
  regions: {uksouth: {}}
  pools: {batch: {spot: true, ephemeralDisk: true}}
";

/// ukwest has no zones.
const TWO_REGIONS: &str = "
controlPlane: {count: 1}
workers:
  batch: {autoscale: {min: 1, max: 5}, type: Standard_D4ads_v5, labels: {example.com/kind: batch}}
endpoint: {host: api.example.com}
network: {podSubnets: [10.32.0.0/12, 'fd40:10:32::/102'], serviceSubnets: [10.200.0.0/22, 'fd40:10:200::/112']}
azure:
  region: uksouth
  regions: {uksouth: {}, ukwest: {controlPlane: {count: 2}}}
  pools: {batch: {spot: true, ephemeralDisk: true}}
";

const EXISTING: &str = "
controlPlane: {count: 1}
workers: {general: {count: 1}}
azure:
  identity: {theirs}/Microsoft.ManagedIdentity/userAssignedIdentities/controllers
  images: {amd64: '{theirs}/Microsoft.Compute/galleries/shelf/images/talos/versions/1.14.0'}
  subnets:
    controlPlane: {theirs}/Microsoft.Network/virtualNetworks/net/subnets/servers
    private: {theirs}/Microsoft.Network/virtualNetworks/net/subnets/workers
";

const ALONE: &str = "
controlPlane: {count: 1, type: [Standard_D2as_v5, Standard_D2s_v5]}
workers: {}
";

const JOINED: &str = "
controlPlane: {count: 1, type: [Standard_D2as_v5, Standard_D2s_v5]}
workers: {general: {count: 1, type: Standard_D2s_v5}}
azure:
  identity: {theirs}/Microsoft.ManagedIdentity/userAssignedIdentities/controllers
";

/// Each cluster goes through its files in order, and is then deleted.
const CLUSTERS: [(&str, Preparation, &[&str]); 4] = [
    ("the defaults, then Arm, Spot, ingress and tags", |_| Ok(()), &[DEFAULTS, GROWN]),
    ("a scale set, then a second region", |_| Ok(()), &[ONE_REGION, TWO_REGIONS]),
    ("existing subnets, image and identity", |_| Ok(()), &[EXISTING]),
    ("a new subscription and a sold-out size, then a worker and another identity", make_trouble, &[ALONE, JOINED]),
];

pub async fn check(models: &Models, report: &mut Report) {
    for (name, prepare, files) in CLUSTERS {
        let name = format!("azure: product: {name}");
        let Some(emulator) = report.add(&format!("{name}: starts"), Emulator::start(Options::default(), prepare).await)
        else {
            continue;
        };
        let subscription = emulator.azure.subscription();
        let theirs = format!("/subscriptions/{subscription}/resourceGroups/theirs/providers");
        let fill = |file: &&str| file.replace("{theirs}", &theirs);
        let files: Vec<_> = files.iter().map(fill).collect();
        report.add(&format!("{name}: boots, settles and leaves nothing"), life(&emulator, &files).await);
        let exchanges = emulator.take_exchanges();
        let judge = Judge::new(models, &exchanges);
        let problems = exchanges.iter().flat_map(|exchange| judge.problems(exchange));
        report.add(&format!("{name}: its {} exchanges follow the models", exchanges.len()), expect_none(problems));
    }
}

fn make_trouble(Emulator { azure, .. }: &Emulator) -> Result<()> {
    azure.unregister("Microsoft.ManagedIdentity")?;
    Ok(azure.sell_out("Standard_D2as_v5", None, Shortage::Hidden)?)
}

impl Cloud for Emulator {
    const PROVIDER: &str = "azure";

    fn registry() -> Registry {
        Registry::default().with(talos_cloud_azure::Azure)
    }

    fn world(&self) -> &World {
        &self.world
    }

    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn prepare(&self, definition: &Definition) -> Result<Vec<(&'static str, String)>> {
        self.azure.seed(&definition.spec().as_json());
        Ok(self.azure.variables())
    }

    fn inventory(&self) -> Vec<Item> {
        self.azure.inventory()
    }
}
