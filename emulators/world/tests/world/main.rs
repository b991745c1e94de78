#![allow(clippy::unwrap_used)]

mod balancer;
mod factory;
mod faults;
mod lan;
mod network;
mod private;
mod proxy;

use std::net::IpAddr;

use talos_cloud_emulator_world::*;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

const ADMIN: Source = Source::Operator(DEFAULT_OPERATOR);

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// Machine `n` is 203.0.113.n and 2001:db8::n in public, and 10.0.1.n in network 1.
fn machine(n: u64) -> Machine {
    let public = Link {
        name: "eth0".into(),
        addresses: vec![ip(&format!("203.0.113.{n}")), ip(&format!("2001:db8::{n}"))],
        kind: LinkKind::Public,
        default_route: true,
    };
    let private = Link {
        name: "eth1".into(),
        addresses: vec![ip(&format!("10.0.1.{n}"))],
        kind: LinkKind::Private { network: NetworkId(1), gateway: ip("10.0.0.1") },
        default_route: false,
    };
    Machine {
        id: MachineId(n),
        name: format!("node-{n}"),
        platform: "hcloud".into(),
        arch: Arch::Amd64,
        running: talos("v1.14.0"),
        boots: 1,
        user_data: None,
        links: vec![public, private],
        disks: Vec::new(),
        firewall: None,
    }
}

fn talos(version: &str) -> Running {
    Running::Talos { version: version.into(), schematic: String::new() }
}

fn tcp_rule(port: u16, peers: &str) -> Rule {
    Rule { protocol: Protocol::Tcp, ports: port..=port, peers: vec![peers.parse().unwrap()] }
}

/// A machine whose firewall admits only the admin, to port 6443.
fn guarded(n: u64) -> Machine {
    let firewall = Firewall { inbound: vec![tcp_rule(6443, "192.0.2.10/32")], outbound: None };
    Machine { firewall: Some(firewall), ..machine(n) }
}

/// Adds a machine that tells its name to whoever connects to port 6443.
async fn add_server(world: &World, machine: Machine) {
    let name = machine.name.clone();
    let listener = TcpListener::bind((world.upsert_machine(machine), 6443)).await.unwrap();
    world.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            stream.write_all(name.as_bytes()).await.ok();
        }
    });
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}
