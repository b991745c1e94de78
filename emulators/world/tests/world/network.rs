use Protocol::{Tcp, Udp};

use super::*;

const FIRST: Source = Source::Machine(MachineId(1));

async fn world_of(machines: impl IntoIterator<Item = Machine>) -> World {
    let world = World::start().await.unwrap();
    for machine in machines {
        world.upsert_machine(machine);
    }
    world
}

fn route(world: &World, from: Source, to: &str, protocol: Protocol) -> Verdict {
    world.route(from, to.parse().unwrap(), protocol)
}

fn at(world: &World, n: u64, port: u16) -> Verdict {
    let loopback = (world.loopback(MachineId(n)).unwrap(), port).into();
    Verdict::Delivered { target: Target::Machine(MachineId(n)), loopback }
}

#[tokio::test]
async fn a_firewall_admits_only_its_sources_ports_and_protocols() {
    let world = world_of([guarded(2)]).await;
    assert_eq!(route(&world, ADMIN, "203.0.113.2:6443", Tcp), at(&world, 2, 6443));
    assert_eq!(route(&world, ADMIN, "203.0.113.2:50000", Tcp), Verdict::Dropped);
    assert_eq!(route(&world, ADMIN, "203.0.113.2:6443", Udp), Verdict::Dropped);
    assert_eq!(route(&world, Source::Operator(ip("192.0.2.11")), "203.0.113.2:6443", Tcp), Verdict::Dropped);
}

#[tokio::test]
async fn nodes_meet_the_firewall_on_public_addresses_but_not_on_private_ones() {
    let world = world_of([guarded(1), guarded(2)]).await;
    assert_eq!(route(&world, FIRST, "203.0.113.2:4789", Udp), Verdict::Dropped);
    assert_eq!(route(&world, FIRST, "[2001:db8::2]:4789", Udp), Verdict::Dropped);
    assert_eq!(route(&world, FIRST, "10.0.1.2:4789", Udp), at(&world, 2, 4789));
}

#[tokio::test]
async fn a_machine_reaches_itself_whatever_its_firewall_says() {
    let world = world_of([guarded(1)]).await;
    for own in ["203.0.113.1:2379", "10.0.1.1:2379", "127.0.0.1:2379"] {
        assert_eq!(route(&world, FIRST, own, Tcp), at(&world, 1, 2379));
    }
}

#[tokio::test]
async fn the_operator_reaches_neither_private_addresses_nor_another_family() {
    let world = world_of([machine(2)]).await;
    assert_eq!(route(&world, ADMIN, "10.0.1.2:50000", Tcp), Verdict::Dropped);
    assert_eq!(route(&world, ADMIN, "[2001:db8::2]:50000", Tcp), Verdict::Refused);
    let over_ipv6 = Source::Operator(ip("2001:db8:f::1"));
    assert_eq!(route(&world, over_ipv6, "[2001:db8::2]:50000", Tcp), at(&world, 2, 50000));
}

#[tokio::test]
async fn networks_with_the_same_range_stay_apart() {
    let mut twin = machine(2);
    twin.links[1].addresses = vec![ip("10.0.1.3")];
    twin.links[1].kind = LinkKind::Private { network: NetworkId(2), gateway: ip("10.0.0.1") };
    let world = world_of([machine(1), twin, machine(3)]).await;
    assert_eq!(route(&world, FIRST, "10.0.1.3:2380", Tcp), at(&world, 3, 2380));
    assert_eq!(route(&world, Source::Machine(MachineId(2)), "10.0.1.1:2380", Tcp), Verdict::Dropped);
}

#[tokio::test]
async fn egress_needs_a_public_address_and_a_rule_for_the_whole_internet() {
    let outbound = Some(vec![tcp_rule(443, "0.0.0.0/0"), tcp_rule(4460, "203.0.113.0/24")]);
    let restricted = Machine { firewall: Some(Firewall { inbound: vec![], outbound }), ..machine(1) };
    let mut private_only = machine(3);
    private_only.links.remove(0);
    let world = world_of([restricted, machine(2), private_only]).await;

    assert!(world.has_egress(MachineId(1), Tcp, 443));
    assert!(!world.has_egress(MachineId(1), Udp, 123));
    assert!(!world.has_egress(MachineId(1), Tcp, 4460));
    assert!(world.has_egress(MachineId(2), Udp, 123));
    assert!(!world.has_egress(MachineId(3), Udp, 123));
    assert_eq!(route(&world, FIRST, "203.0.113.2:4460", Tcp), at(&world, 2, 4460));
    assert_eq!(route(&world, FIRST, "203.0.113.2:6443", Tcp), Verdict::Dropped);
}

#[tokio::test]
async fn a_link_without_dhcp_neither_sends_nor_receives() {
    let world = world_of([machine(1), machine(2)]).await;
    world.set_dhcp(MachineId(1), "eth1", false);
    assert_eq!(route(&world, FIRST, "10.0.1.2:2380", Tcp), Verdict::Dropped);
    assert_eq!(route(&world, Source::Machine(MachineId(2)), "10.0.1.1:2380", Tcp), Verdict::Dropped);
    world.set_dhcp(MachineId(1), "eth1", true);
    assert_eq!(route(&world, FIRST, "10.0.1.2:2380", Tcp), at(&world, 2, 2380));
}

#[tokio::test]
async fn a_killed_machine_is_silent_until_it_boots_again_at_the_same_address() {
    let world = world_of([machine(1), machine(2)]).await;
    let delivered = at(&world, 1, 6443);
    world.kill(MachineId(1));
    world.upsert_machine(guarded(1));
    assert_eq!(route(&world, ADMIN, "203.0.113.1:6443", Tcp), Verdict::Dropped);
    assert_eq!(route(&world, FIRST, "10.0.1.2:6443", Tcp), Verdict::Dropped);

    world.upsert_machine(Machine { boots: 2, ..guarded(1) });
    assert_eq!(route(&world, ADMIN, "203.0.113.1:6443", Tcp), delivered);
}

#[tokio::test]
async fn worlds_do_not_share_loopback_addresses() {
    let (one, other) = (world_of([machine(1)]).await, world_of([machine(1)]).await);
    assert_ne!(one.loopback_of(ip("203.0.113.1")).unwrap(), other.loopback_of(ip("203.0.113.1")).unwrap());
}
