use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::*;

const ID: BalancerId = BalancerId(9);

fn balancer(check: Check, backends: &[(u64, bool)]) -> Balancer {
    Balancer {
        id: ID,
        public_addresses: vec![ip("198.51.100.9")],
        private: Some(PrivateAddress { network: NetworkId(1), address: ip("10.0.1.9") }),
        services: vec![Service::new(6443, check)],
        firewall: None,
        backends: backends
            .iter()
            .map(|&(n, use_private_ip)| Backend { machine: MachineId(n), use_private_ip })
            .collect(),
    }
}

async fn ask(world: &World, from: Source, address: &str) -> io::Result<String> {
    let mut name = String::new();
    world.dial(from, address.parse().unwrap()).await?.read_to_string(&mut name).await?;
    Ok(name)
}

async fn until(world: &World, n: u64, health: Health) {
    let reached = async {
        while world.backend_health(ID, 6443, MachineId(n)) != health {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), reached).await.unwrap();
}

#[tokio::test]
async fn connections_are_reset_until_a_backend_is_healthy_and_then_shared() {
    let world = World::start().await.unwrap();
    world.upsert_balancer(balancer(Check::Tcp, &[(1, true), (2, true)]));
    let early = ask(&world, ADMIN, "198.51.100.9:6443").await;
    assert_eq!(early.unwrap_err().kind(), io::ErrorKind::ConnectionReset);

    for n in [1, 2] {
        add_server(&world, guarded(n)).await;
        assert_ne!(world.backend_health(ID, 6443, MachineId(n)), Health::Healthy);
        until(&world, n, Health::Healthy).await;
    }
    let stranger = ask(&world, Source::Operator(ip("192.0.2.99")), "198.51.100.9:6443").await.unwrap();
    let node = ask(&world, Source::Machine(MachineId(1)), "10.0.1.9:6443").await.unwrap();
    assert_eq!(BTreeSet::from([&*stranger, &*node]), ["node-1", "node-2"].into());
    assert_eq!(ask(&world, ADMIN, "198.51.100.9:50000").await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);

    world.kill(MachineId(1));
    until(&world, 1, Health::Unhealthy).await;
    for _ in 0..2 {
        assert_eq!(ask(&world, ADMIN, "198.51.100.9:6443").await.unwrap(), "node-2");
    }
}

#[tokio::test]
async fn a_public_backend_is_behind_its_firewall() {
    let world = World::start().await.unwrap();
    add_server(&world, guarded(1)).await;
    add_server(&world, machine(2)).await;
    world.upsert_balancer(balancer(Check::Tcp, &[(1, false), (2, false)]));
    until(&world, 2, Health::Healthy).await;
    assert_eq!(world.backend_health(ID, 6443, MachineId(1)), Health::Unhealthy);
}

#[tokio::test]
async fn an_https_check_fails_against_talos_1_14() {
    let world = World::start().await.unwrap();
    add_server(&world, machine(1)).await;
    add_server(&world, Machine { running: talos("v1.13.9"), ..machine(2) }).await;
    world.upsert_balancer(balancer(Check::Https, &[(1, true), (2, true)]));
    until(&world, 2, Health::Healthy).await;
    assert_eq!(world.backend_health(ID, 6443, MachineId(1)), Health::Unhealthy);
}

#[tokio::test]
async fn an_http_check_needs_an_http_reply() {
    let world = World::start().await.unwrap();
    add_server(&world, machine(1)).await;
    let listener = TcpListener::bind((world.upsert_machine(machine(2)), 6443)).await.unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/up", axum::routing::get("yes"))).into_future());
    world.upsert_balancer(balancer(Check::Http { path: "/up".into() }, &[(1, true), (2, true)]));
    until(&world, 2, Health::Healthy).await;
    assert_eq!(world.backend_health(ID, 6443, MachineId(1)), Health::Unhealthy);
}
