//! The product's own traffic: the SDK and the Hetzner provider build, change and delete a cluster's infrastructure.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use talos_cloud_emulator_hetzner::Options;
use talos_cloud_sdk::{Cluster, Definition, DownOptions, Registry, Stage};
use tempfile::TempDir;

use super::{Emulator, reply_problems, request_problems};
use crate::conformance::openapi::Spec;
use crate::conformance::{Report, expect_none, product};

const CLUSTER: &str = "
apiVersion: talos-cloud/v1
name: conformance
provider: hetzner
controlPlane: {count: 3}
workers:
  general: {count: 3}
";

/// Continues `CLUSTER`'s list of pools.
const GROWN: &str = "
  arm: {count: 1, type: cax21}
network:
  adminCidrs: [auto, 203.0.113.0/24, '2001:db8:ffff::/48']
";

/// Everything that takes other requests, in a zone that exists.
const WITHOUT_BALANCER: &str = "
apiVersion: talos-cloud/v1
name: conformance
provider: hetzner
controlPlane: {count: 1}
workers: {general: {count: 1}}
endpoint: {host: api.example.com}
hetzner:
  loadBalancer: false
  floatingIp: true
  dns: {zone: example.com}
  routes: [{destination: 0.0.0.0/0, gateway: 10.0.0.2}]
  pools: {general: {location: hel1}}
  firewallRules:
    - {protocol: tcp, port: 30000-32767, cidrs: [0.0.0.0/0], description: node ports}
    - {direction: out, protocol: esp, cidrs: ['::/0']}
";

pub async fn check(spec: &Spec, report: &mut Report) {
    let Some(site) = report.add("hetzner: product: the emulator starts", Site::start().await) else { return };
    let mut judge = |step: &str, outcome: Result<()>| {
        let exchanges = site.emulator.hetzner.take_exchanges();
        let problems = exchanges.iter().flat_map(|it| [request_problems(spec, it), reply_problems(spec, it)].concat());
        let problems = problems.chain(exchanges.is_empty().then(|| "no request was made".to_owned()));
        report.add(&format!("hetzner: product: {step}"), outcome);
        report.add(
            &format!("hetzner: product: its {} exchanges follow the spec", exchanges.len()),
            expect_none(problems),
        );
    };
    judge("up", site.up(CLUSTER).await);
    judge("a second up, with no write", site.up_again(CLUSTER).await);
    judge("up with an Arm pool and more admin ranges", site.up(&format!("{CLUSTER}{GROWN}")).await);
    judge("down with images, leaving nothing", site.down().await);
    judge("up with a floating IP, records, rules and a route", site.up_in_a_zone(WITHOUT_BALANCER).await);
    let edited = WITHOUT_BALANCER.replace("10.0.0.2", "10.0.0.3").replace("zone:", "ttl: 60, zone:");
    judge("up with another gateway and TTL", site.up(&edited).await);
    judge("down again", site.down().await);
}

/// An emulator, and a folder for one cluster's file and state.
struct Site {
    emulator: Emulator,
    folder: TempDir,
}

impl Site {
    async fn start() -> Result<Self> {
        Ok(Self { emulator: Emulator::start(Options::default()).await?, folder: TempDir::new()? })
    }

    async fn up(&self, file: &str) -> Result<()> {
        std::fs::write(self.file(), file)?;
        self.cluster()?.up(Stage::Infrastructure).await?.apply().await?;
        Ok(())
    }

    async fn up_in_a_zone(&self, file: &str) -> Result<()> {
        let cloud = &self.emulator.hetzner;
        let request = reqwest::Client::builder().no_proxy().build()?.post(format!("{}/zones", cloud.endpoint()));
        let zone = serde_json::json!({"name": "example.com", "mode": "primary"});
        request.bearer_auth(cloud.token()).json(&zone).send().await?.error_for_status()?;
        self.up(file).await
    }

    async fn up_again(&self, file: &str) -> Result<()> {
        let earlier = self.emulator.world.requests().len();
        self.up(file).await?;
        let writes = self.emulator.world.requests().into_iter().skip(earlier).filter(|request| request.write);
        expect_none(writes.map(|request| format!("{} {}", request.method, request.path)))
    }

    async fn down(&self) -> Result<()> {
        ensure!(!self.emulator.hetzner.inventory().is_empty(), "there was nothing to delete");
        let mut options = DownOptions::default();
        options.images = true;
        self.cluster()?.down(options).await?.apply().await?;
        let left = self.emulator.hetzner.inventory().into_iter().filter(|item| item.kind != "zone");
        expect_none(left.map(|item| format!("{} {} is left", item.kind, item.name)))
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("talos-cloud.yaml")
    }

    fn cluster(&self) -> Result<Cluster> {
        let Emulator { world, hetzner } = &self.emulator;
        let variables = [("HCLOUD_ENDPOINT", hetzner.endpoint()), ("HCLOUD_TOKEN", hetzner.token())];
        let environment = product::environment(world, variables.map(|(name, value)| (name, value.to_owned())))?;
        let registry = Registry::default().with(talos_cloud_hetzner::Hetzner);
        Ok(Cluster::new(Definition::load(self.file(), &registry, None)?, environment))
    }
}
