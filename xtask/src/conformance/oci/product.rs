//! The product's own traffic: the SDK and the OCI provider build, change and delete clusters' infrastructure.

use std::path::Path;

use anyhow::Result;
use talos_cloud_emulator_oci::{Exchange, Options};
use talos_cloud_emulator_world::{Item, World};
use talos_cloud_sdk::{Definition, Registry};

use super::{Emulator, Models};
use crate::conformance::product::{Cloud, life};
use crate::conformance::{Report, expect_none};

const DEFAULTS: &str = "
controlPlane: {count: 3}
workers: {general: {count: 2}}
";

const GROWN: &str = "
controlPlane: {count: 3}
workers: {general: {count: 2}, arm: {count: 2, type: VM.Standard.A1.Flex}}
network: {adminCidrs: [auto, 203.0.113.0/24, '2001:db8:ffff::/48']}
oci:
  freeformTags: {team: web}
  pools: {arm: {private: true, domains: [1, 2]}}
";

const VMDK: &str = "
controlPlane: {count: 1}
oci: {region: eu-zurich-1, imageRoute: vmdk, loadBalancer: false}
";

const EXISTING: &str = "
controlPlane: {count: 3}
workers: {general: {count: 1}}
oci:
  compartment: ocid1.compartment.oc1..existing
  identity: false
  images: {amd64: ocid1.image.oc1.eu-frankfurt-1.existing}
  subnets: {public: [ocid1.subnet.oc1.eu-frankfurt-1.public], private: [ocid1.subnet.oc1.eu-frankfurt-1.private]}
  definedTags: {Billing: {Team: web}}
  pools: {general: {private: true}}
";

/// Each cluster goes through its files in order, and is then deleted.
const CLUSTERS: [(&str, &[&str]); 3] = [
    ("the defaults, then a private Arm pool and tags", &[DEFAULTS, GROWN]),
    ("a VMDK and no load balancer", &[VMDK]),
    ("existing subnets, image and rights", &[EXISTING]),
];

/// Returns the traffic.
pub async fn check(models: &Models, report: &mut Report) -> Vec<Exchange> {
    let mut all = Vec::new();
    for (name, files) in CLUSTERS {
        let name = format!("oci: product: {name}");
        let Some(emulator) = report.add(&format!("{name}: starts"), Emulator::start(Options::default()).await) else {
            continue;
        };
        report.add(&format!("{name}: boots, settles and leaves nothing"), life(&emulator, files).await);
        let exchanges = emulator.oci.take_exchanges();
        let problems = exchanges.iter().flat_map(|exchange| models.problems(exchange));
        report.add(&format!("{name}: its {} exchanges follow the models", exchanges.len()), expect_none(problems));
        all.extend(exchanges);
    }
    all
}

impl Cloud for Emulator {
    const PROVIDER: &str = "oci";

    fn registry() -> Registry {
        Registry::default().with(talos_cloud_oci::Oci)
    }

    fn world(&self) -> &World {
        &self.world
    }

    fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn prepare(&self, definition: &Definition) -> Result<Vec<(&'static str, String)>> {
        self.oci.seed(&definition.spec().as_json());
        Ok(self.oci.variables()?.into_iter().collect())
    }

    fn inventory(&self) -> Vec<Item> {
        self.oci.inventory()
    }
}
