//! The product's own traffic: the SDK and the OCI provider build, change and delete clusters' infrastructure.

use std::time::Duration;

use anyhow::{Result, ensure};
use talos_cloud_emulator_oci::Options;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Running};
use talos_cloud_sdk::{Cluster, Definition, DownOptions, Environment, Registry, Stage};

use super::{Emulator, Models};
use crate::conformance::{Report, expect_none};

const PREAMBLE: &str = "apiVersion: talos-cloud/v1\nname: conformance\nprovider: oci\n";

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

pub async fn check(models: &Models, report: &mut Report) {
    for (name, files) in CLUSTERS {
        let name = format!("oci: product: {name}");
        let Some(emulator) = report.add(&format!("{name}: starts"), Emulator::start(Options::default()).await) else {
            continue;
        };
        report.add(&format!("{name}: boots, settles and leaves nothing"), life(&emulator, files).await);
        let exchanges = emulator.oci.take_exchanges();
        let problems =
            exchanges.iter().flat_map(|it| [models.request_problems(it), models.reply_problems(it)].concat());
        report.add(&format!("{name}: its {} exchanges follow the models", exchanges.len()), expect_none(problems));
    }
}

async fn life(emulator: &Emulator, files: &[&str]) -> Result<()> {
    let Emulator { world, oci, .. } = emulator;
    for file in files {
        cluster(emulator, file)?.up(Stage::Infrastructure).await?.apply().await?;
        let machines = world.machines();
        let is_up = machines.iter().all(|machine| matches!(machine.running, Running::Talos { .. }));
        ensure!(is_up && !machines.is_empty(), "not every machine runs Talos: {machines:?}");

        let earlier = world.request_count();
        cluster(emulator, file)?.up(Stage::Infrastructure).await?.apply().await?;
        let writes = world.requests().into_iter().skip(earlier).filter(|request| request.write);
        expect_none(writes.map(|request| format!("a second up sent {} {}", request.method, request.path)))?;
    }
    let mut options = DownOptions::default();
    (options.images, options.volumes) = (true, true);
    cluster(emulator, files.last().unwrap_or(&""))?.down(options).await?.apply().await?;
    expect_none(oci.inventory().iter().map(|item| format!("{} {} is left", item.kind, item.name)))
}

fn cluster(Emulator { world, oci, folder }: &Emulator, file: &str) -> Result<Cluster> {
    let path = folder.path().join("talos-cloud.yaml");
    std::fs::write(&path, format!("{PREAMBLE}{file}"))?;
    let definition = Definition::load(&path, &Registry::default().with(talos_cloud_oci::Oci), None)?;
    oci.seed(&definition.spec().as_json());

    let operator = world.operator(DEFAULT_OPERATOR)?;
    let sandbox = [
        ("TALOS_CLOUD_PROXY", format!("socks5://{}", operator.proxy)),
        ("TALOS_CLOUD_ADDRESS_URL", format!("http://{}", operator.echo)),
        ("TALOS_CLOUD_FACTORY_URL", world.factory_url().to_owned()),
        ("TALOS_CLOUD_CHART_REPOSITORY", world.factory_url().to_owned()),
    ];
    let mut environment =
        Environment::new(oci.variables()?.into_iter().chain(sandbox).map(|(name, value)| (name.to_owned(), value)));
    environment.pace.deadline = Duration::from_secs(60);
    Ok(Cluster::new(definition, environment))
}
