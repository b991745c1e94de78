//! The product's own traffic: the SDK and the Hetzner provider build, mend, adopt and delete clusters' infrastructure.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::json;
use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{ClusterId, NodeName, Owner, Plugin, RunningCluster, RunningNode};
use talos_cloud_emulator_hetzner::Exchange;
use talos_cloud_hetzner::Hetzner;

use super::site::{NAME, Site};
use super::{coverage, reply_problems, request_problems};
use crate::conformance::openapi::Spec;
use crate::conformance::{Report, expect_none};

const FIRST_NODE: &str = "conformance-cp-1";

const DEFAULTS: &str = "
controlPlane: {count: 3}
workers: {general: {count: 3}}
";

const GROWN: &str = "
controlPlane: {count: 3}
workers: {general: {count: 3}, arm: {count: 1, type: cax21}}
network: {adminCidrs: [auto, 203.0.113.0/24, '2001:db8:ffff::/48']}
hetzner: {loadBalancerType: lb21, floatingIp: true}
";

const WITHOUT_BALANCER: &str = "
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

const EXISTING: &str = "
controlPlane: {count: 1}
workers: {general: {count: 1}}
hetzner:
  network: shared
  firewall: mine
  floatingIp: 4711
  images: {amd64: 100000001}
  pools: {general: {publicIpv4: false}}
";

const ADOPTED: &str = "
controlPlane: {count: 1}
workers: {}
hetzner: {floatingIp: true, adopted: {}}
";

pub async fn check(spec: &Spec, report: &mut Report) {
    let traffic = [
        tell("the defaults, grown and mended", grow_and_mend, spec, report).await,
        tell("a floating IP, records, rules and a route", do_without_balancer, spec, report).await,
        tell("an existing network, firewall, floating IP and image", use_what_exists, spec, report).await,
        tell("an adoption, a rebuilt node and what controllers made", adopt, spec, report).await,
    ];
    coverage::check(spec, &traffic.concat(), report);
}

async fn tell(
    name: &str,
    story: impl AsyncFnOnce(&mut Site) -> Result<()>,
    spec: &Spec,
    report: &mut Report,
) -> Vec<Exchange> {
    let name = format!("hetzner: product: {name}");
    let Some(mut site) = report.add(&format!("{name}: starts"), Site::start().await) else { return Vec::new() };
    report.add(&format!("{name}: settles and leaves nothing"), story(&mut site).await);
    let traffic = site.take_traffic();
    let problems = traffic.iter().flat_map(|it| [request_problems(spec, it), reply_problems(spec, it)].concat());
    report.add(&format!("{name}: its {} exchanges follow the spec", traffic.len()), expect_none(problems));
    traffic
}

async fn grow_and_mend(site: &mut Site) -> Result<()> {
    site.up(DEFAULTS).await?;

    let selector = site.get("load_balancers", NAME).await?["targets"][0]["label_selector"].take();
    let public_target = json!({"type": "label_selector", "label_selector": selector});
    site.act("load_balancers", "remove_target", public_target.clone()).await?;
    site.act("load_balancers", "add_target", public_target).await?;
    site.act("load_balancers", "update_service", json!({"listen_port": 6443, "proxyprotocol": true})).await?;
    let server = site.get("servers", FIRST_NODE).await?["id"].take();
    let unguarded = json!({"remove_from": [{"type": "server", "server": {"id": server}}]});
    site.act("firewalls", "remove_from_resources", unguarded).await?;
    site.up(GROWN).await?;

    site.act("load_balancers", "delete_service", json!({"listen_port": 6443})).await?;
    site.act("floating_ips", "assign", json!({"server": server})).await?;
    site.up(&GROWN.replace("floatingIp: true", "firewall: mine")).await?;
    site.down(&["servers", "load_balancers", "networks", "images"]).await
}

async fn do_without_balancer(site: &mut Site) -> Result<()> {
    site.up(WITHOUT_BALANCER).await?;

    let elsewhere = json!({"records": [{"value": "203.0.113.9"}]});
    site.call(Method::POST, "zones/example.com/rrsets/api/A/actions/set_records", Some(elsewhere)).await?;
    site.lose_servers().await?;
    site.act("networks", "delete_subnet", json!({"ip_range": "10.0.1.0/24"})).await?;
    site.up(&WITHOUT_BALANCER.replace("10.0.0.2", "10.0.0.3").replace("zone:", "ttl: 60, zone:")).await?;
    site.down(&["rrsets", "floating_ips", "firewalls"]).await
}

async fn use_what_exists(site: &mut Site) -> Result<()> {
    site.up(EXISTING).await?;
    site.down(&[]).await
}

async fn adopt(site: &mut Site) -> Result<()> {
    site.up(&ADOPTED.replace(", adopted: {}", "")).await?;
    let server = site.get("servers", FIRST_NODE).await?;
    let (labels, address) = (&server["labels"], &server["public_net"]["ipv4"]);
    // Its selector finds nothing once the labels are another tool's.
    let target = json!({"type": "server", "server": {"id": server["id"]}, "use_private_ip": true});
    site.act("load_balancers", "add_target", target).await?;
    for collection in
        ["servers", "load_balancers", "networks", "firewalls", "floating_ips", "placement_groups", "ssh_keys"]
    {
        for entity in site.all(collection).await? {
            let of_another_tool = json!({"labels": {"cluster": NAME}});
            site.call(Method::PUT, &format!("{collection}/{}", entity["id"]), Some(of_another_tool)).await?;
        }
    }
    site.call(Method::PUT, &format!("primary_ips/{}", address["id"]), Some(json!({"auto_delete": false}))).await?;
    mark(site, labels["talos-cloud/cluster-id"].as_str().context("the server has no owner")?).await?;

    site.lose_servers().await?;
    site.up(ADOPTED).await?;
    let server = site.get("servers", FIRST_NODE).await?;
    ensure!(server["public_net"]["ipv4"]["ip"] == address["ip"], "the rebuilt node has another address");

    let volume = json!({"name": "data", "size": 10, "server": server["id"], "labels": labels});
    site.call(Method::POST, "volumes", Some(volume)).await?;
    let balancer = json!({
        "name": "web", "load_balancer_type": "lb11", "location": "fsn1", "labels": {"hcloud-ccm/service-uid": "web"},
        "targets": [{"type": "server", "server": {"id": server["id"]}}],
    });
    site.call(Method::POST, "load_balancers", Some(balancer)).await?;
    site.down(&["volumes", "primary_ips"]).await
}

/// The part of `adopt` that talks to Hetzner. The rest needs a running Kubernetes, and sends it nothing.
async fn mark(site: &mut Site, cluster_id: &str) -> Result<()> {
    let (definition, environment) = (site.define(ADOPTED)?, site.environment()?);
    let spec = definition.spec();
    let scout = Hetzner.scout(spec, &environment).await?.context("there is no scout")?;
    let machine = scout.candidates().pop().context("the scout found no server")?.machine;
    let (name, pool) = (NodeName::new(FIRST_NODE)?, "cp".to_owned());
    let running = RunningCluster {
        nodes: vec![RunningNode { name, role: Role::ControlPlane, pool, machine, system_disk: None }],
        endpoint: (Host::Address([10, 0, 1, 254].into()), 6443),
        moving: vec![serde_json::from_value(site.get("floating_ips", NAME).await?["ip"].take())?],
    };
    let owner = Owner::new(spec.name.clone(), ClusterId::new(cluster_id)?);
    let provider = Hetzner.connect(spec, &owner, &environment).await?;
    for mark in scout.marks(spec, &owner, &running)? {
        provider.mark(&mark).await?;
    }
    Ok(())
}
