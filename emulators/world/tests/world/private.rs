//! Names with several addresses, and what stands between a private network and the outside.

use tokio::io::AsyncReadExt;
use tokio_socks::tcp::Socks5Stream;

use super::*;

fn arrives(world: &World, from: Source, to: &str) -> bool {
    matches!(world.route(from, to.parse().unwrap(), Protocol::Tcp), Verdict::Delivered { .. })
}

#[tokio::test]
async fn a_name_leads_to_the_first_of_its_addresses_that_answers() {
    let world = World::start().await.unwrap();
    world.upsert_machine(machine(1));
    world.upsert_machine(machine(2));
    add_server(&world, machine(3)).await;
    world.kill(MachineId(1));
    world.set_records([("api.example.com".to_owned(), ["203.0.113.1", "203.0.113.2", "203.0.113.3"].map(ip).into())]);

    let (proxy, mut name) = (world.operator(DEFAULT_OPERATOR).unwrap().proxy, String::new());
    Socks5Stream::connect(proxy, "api.example.com:6443").await.unwrap().read_to_string(&mut name).await.unwrap();
    assert_eq!(name, "node-3");
    assert_eq!(world.loopback_of_host("api.example.com"), world.loopback(MachineId(2)));
}

#[tokio::test]
async fn a_private_address_means_the_visited_networks_and_is_dialled_only_over_a_vpn() {
    let world = World::start().await.unwrap();
    let mut twin = Machine { id: MachineId(2), name: "twin-1".into(), ..machine(1) };
    twin.links.remove(0);
    twin.links[0].kind = LinkKind::Private { network: NetworkId(2), gateway: ip("10.0.0.1") };
    let loopbacks = [machine(1), twin].map(|machine| world.upsert_machine(machine));
    for (prefix, loopback) in ["node-", "twin-"].into_iter().zip(loopbacks) {
        world.visit(prefix, false);
        assert_eq!(world.loopback_of_host("10.0.1.1"), Some(loopback));
    }
    assert!(!arrives(&world, ADMIN, "10.0.1.1:50000"));
    world.visit("twin-", true);
    let verdict = world.route(ADMIN, "10.0.1.1:50000".parse().unwrap(), Protocol::Tcp);
    assert!(matches!(verdict, Verdict::Delivered { target: Target::Machine(MachineId(2)), .. }));
}

#[tokio::test]
async fn visits_at_the_same_time_each_reach_their_own_network() {
    let world = World::start().await.unwrap();
    let mut twin = Machine { id: MachineId(2), name: "twin-1".into(), ..machine(1) };
    twin.links.remove(0);
    twin.links[0].kind = LinkKind::Private { network: NetworkId(2), gateway: ip("10.0.0.1") };
    let (visits, alias) = ([("node-", machine(1)), ("twin-", twin)], ip("10.0.1.100"));
    for (prefix, machine) in &visits {
        add_server(&world, machine.clone()).await;
        world.visit(prefix, true);
        world.hold(machine.id, "eth1", alias);
        world.set_forwarded(machine.id, vec![("eth1".to_owned(), alias)]);
    }
    for (prefix, machine) in visits {
        let (proxy, mut name) = (world.operator_of(prefix, DEFAULT_OPERATOR).unwrap().proxy, String::new());
        Socks5Stream::connect(proxy, "10.0.1.1:6443").await.unwrap().read_to_string(&mut name).await.unwrap();
        assert_eq!(name, machine.name);
        for host in ["10.0.1.1", "10.0.1.100"] {
            assert_eq!(world.loopback_in(prefix, host), world.loopback(machine.id), "{host}");
        }
    }
}

#[tokio::test]
async fn a_nat_needs_the_machines_route_and_shows_its_own_address() {
    let world = World::start().await.unwrap();
    let mut ipv6_only = Machine { firewall: Some(Firewall { inbound: vec![], outbound: Some(vec![]) }), ..machine(1) };
    ipv6_only.links[0].addresses.remove(0);
    let firewall = Firewall { inbound: vec![tcp_rule(6443, "203.0.113.99/32")], outbound: None };
    world.upsert_machine(ipv6_only);
    world.upsert_machine(Machine { firewall: Some(firewall), ..machine(2) });
    let own = MachineId(1);
    let gets_out =
        || [world.has_egress(own, Protocol::Udp, 123), arrives(&world, Source::Machine(own), "203.0.113.2:6443")];
    world.set_nat(NetworkId(1), Some(ip("203.0.113.99")));
    assert_eq!(gets_out(), [false; 2]);
    world.set_default_route(own, "eth1", true);
    assert_eq!(gets_out(), [true; 2]);
    world.set_nat(NetworkId(1), None);
    assert_eq!(gets_out(), [false; 2]);
}

#[tokio::test]
async fn in_a_cloud_a_shared_address_must_be_both_forwarded_and_held() {
    let world = World::start().await.unwrap();
    let (holder, alias) = (MachineId(1), ip("10.0.1.100"));
    world.upsert_machine(machine(1));
    world.upsert_machine(machine(2));
    let reaches = |n| arrives(&world, Source::Machine(MachineId(n)), "10.0.1.100:6443");
    world.hold(holder, "eth1", alias);
    assert_eq!((reaches(1), reaches(2), world.holder(alias)), (true, false, None));
    world.set_forwarded(holder, vec![("eth1".to_owned(), alias)]);
    assert_eq!((reaches(2), world.holder(alias)), (true, Some(holder)));
    world.release(holder, "eth1", alias);
    assert!(!reaches(2));
}
