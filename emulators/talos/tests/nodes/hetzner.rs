//! Nodes on the emulated Hetzner Cloud, whose API they call and whose routes they depend on.

use std::net::IpAddr;

use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::{Hetzner, Options};
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, Protocol, Source, Target, Verdict};
use talos_cloud_tools::Tool;

use crate::lab::*;

/// The ids of what is seeded.
const NETWORK: u64 = 11;
const FIREWALL: u64 = 12;
const FLOATING_IP: u64 = 13;
const IMAGE: u64 = 14;
/// The address in [`ENDPOINT`].
const ALIAS: &str = "10.0.1.250";

struct Project {
    lab: Lab,
    hetzner: Hetzner,
}

impl Project {
    async fn start() -> Self {
        let lab = Lab::start().await;
        let hetzner = Hetzner::start(&lab.world, Options::INSTANT).await.unwrap();
        let block =
            json!({"network": NETWORK, "firewall": FIREWALL, "floatingIp": FLOATING_IP, "images": {"amd64": IMAGE}});
        hetzner.seed(&json!({"hetzner": block}));
        Self { lab, hetzner }
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method, format!("{}{path}", self.hetzner.endpoint()));
        let reply = request.bearer_auth(self.hetzner.token()).json(&body).send().await.unwrap();
        let (status, body): (_, Value) = (reply.status(), reply.json().await.unwrap());
        assert!(status.is_success(), "{body}");
        body
    }

    async fn server(&self, name: &str, config: &str, has_ipv4: bool) -> u64 {
        let request = json!({
            "name": name, "server_type": "cx23", "image": IMAGE, "user_data": config, "networks": [NETWORK],
            "firewalls": [{"firewall": FIREWALL}], "public_net": {"enable_ipv4": has_ipv4},
        });
        self.call(Method::POST, "/servers", request).await["server"]["id"].as_u64().unwrap()
    }

    /// The servers that have the alias and the floating IP, as the API lists them.
    async fn assignees(&self) -> [Vec<u64>; 2] {
        let servers = self.call(Method::GET, "/servers", json!({})).await["servers"].take();
        [("/private_net/0/alias_ips", json!([ALIAS])), ("/public_net/floating_ips", json!([FLOATING_IP]))].map(|it| {
            let with = servers.as_array().unwrap().iter().filter(|server| server.pointer(it.0) == Some(&it.1));
            with.map(|server| server["id"].as_u64().unwrap()).collect()
        })
    }

    fn leads_to(&self, from: Source, address: IpAddr, port: u16) -> Option<u64> {
        match self.lab.world.route(from, (address, port).into(), Protocol::Tcp) {
            Verdict::Delivered { target: Target::Machine(machine), .. } => Some(machine.0),
            _ => None,
        }
    }

    /// Waits until each address leads to one of `servers`, and the API names only that one.
    async fn holders_among(&self, servers: &[u64], addresses: [IpAddr; 2]) -> [u64; 2] {
        let holders = || addresses.map(|address| self.lab.world.holder(address).map_or(0, |holder| holder.0));
        let look = async || {
            let (holders, assignees) = (holders(), self.assignees().await);
            let agree = holders.iter().all(|it| servers.contains(it)) && assignees == holders.map(|it| vec![it]);
            agree.then(String::new).ok_or(format!("{holders:?} hold what {assignees:?} were given"))
        };
        eventually("", look).await;
        holders()
    }
}

#[tokio::test]
async fn the_alias_and_the_floating_ip_follow_the_elected_control_plane() {
    let project = Project::start().await;
    let (lab, operator) = (&project.lab, Source::Operator(DEFAULT_OPERATOR));
    let ip = project.call(Method::GET, &format!("/floating_ips/{FLOATING_IP}"), json!({})).await;
    let addresses = [ALIAS, ip["floating_ip"]["ip"].as_str().unwrap()].map(|text| text.parse::<IpAddr>().unwrap());
    let [alias, floating] = addresses;
    let config = async |file, token: &str| {
        let vip = |name, link| json!({"apiVersion": "v1alpha1", "kind": "HCloudVIPConfig", "name": name, "link": link, "apiToken": token});
        let patches = [private_kubelet(), private_etcd(), vip(alias, "eth1"), vip(floating, "eth0")];
        lab.config(file, "controlplane", &patches).await
    };
    let right = config("right.yaml", project.hetzner.token()).await;
    let first = project.server("cp-1", &config("wrong.yaml", project.hetzner.read_only_token()).await, true).await;
    let all = [first, project.server("cp-2", &right, true).await, project.server("cp-3", &right, true).await];
    eventually("", async || lab.talosctl(first, "bootstrap").await).await;
    eventually("etcd Running OK", async || lab.talosctl(first, "service").await).await;
    assert_eq!(project.assignees().await, [[0; 0]; 2], "one node may not write, and the others have no etcd");
    assert_eq!(project.leads_to(operator, floating, 50000), None);

    let writes = || lab.world.requests().iter().filter(|it| it.write && it.service == "hetzner").count();
    lab.talosctl(first, "apply-config -f right.yaml").await.unwrap();
    assert_eq!(project.holders_among(&all, addresses).await, [first; 2]);
    assert_eq!(writes(), all.len(), "a move is no client's write");
    for server in all {
        eventually("etcd Running OK", async || lab.talosctl(server, "service").await).await;
    }
    let neighbour = Source::Machine(id(all[1]));
    let reached =
        [(alias, 50001), (floating, 6443), (floating, 50001)].map(|it| project.leads_to(neighbour, it.0, it.1));
    assert_eq!(reached, [Some(first), Some(first), None], "only the floating IP is behind the firewall");
    let shared = lab.world.loopback_of(floating).unwrap();
    let version = async || lab.run(Tool::Talosctl, &format!("version -e {shared} -n {shared}")).await;
    eventually("v1.14.0", version).await;

    let stripped = json!({"network": NETWORK, "alias_ips": []});
    project.call(Method::POST, &format!("/servers/{first}/actions/change_alias_ips"), stripped).await;
    assert_eq!(project.assignees().await, [vec![], vec![first]]);
    prints(lab.talosctl(first, "get addresses").await, "10.0.1.250/32");
    assert_eq!(project.leads_to(neighbour, alias, 6443), None, "the node holds it, but the cloud sends nothing");

    lab.talosctl(first, "reboot --wait=false").await.unwrap();
    let [dead, _] = project.holders_among(&all[1..], addresses).await;
    eventually("etcd Running OK", async || lab.talosctl(first, "service").await).await;
    lab.world.kill(id(dead));
    let survivors: Vec<_> = all.into_iter().filter(|server| *server != dead).collect();
    let [_, holder] = project.holders_among(&survivors, addresses).await;
    assert_eq!(project.leads_to(operator, floating, 6443), Some(holder));
}

#[tokio::test]
async fn without_public_ipv4_a_node_needs_the_networks_route_and_its_own() {
    let project = Project::start().await;
    let lab = &project.lab;
    let route = json!({"network": "0.0.0.0/0", "gateway": "10.0.0.1"});
    let link = json!({"interface": "eth1", "dhcp": true, "routes": [route]});
    let routed =
        lab.config("routed.yaml", "controlplane", &[json!({"machine": {"network": {"interfaces": [link]}}})]).await;
    let routed = project.server("routed", &routed, false).await;
    let plain = project.server("plain", &lab.config("plain.yaml", "controlplane", &[]).await, false).await;
    let services = async |server| eventually("cri Running", async || lab.talosctl(server, "service").await).await;
    assert!(services(routed).await.contains("Waiting for time sync"));

    project.hetzner.seed(&json!({"hetzner": {"network": NETWORK, "pools": {"private": {"publicIpv4": false}}}}));
    eventually("etcd Preparing", async || lab.talosctl(routed, "service").await).await;
    assert!(services(plain).await.contains("Waiting for time sync"));
}
