use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::*;

/// Machine `n` is 192.168.1.n and fd00::n.
fn on_lan(n: u64, reachable: bool) -> Machine {
    let (ipv4, ipv6) = ("192.168.1.254/24".parse().ok(), "fd00::fe/64".parse().ok());
    let link = Link {
        name: "eth0".into(),
        addresses: vec![ip(&format!("192.168.1.{n}")), ip(&format!("fd00::{n}"))],
        kind: LinkKind::Lan(Lan { network: NetworkId(7), ipv4, ipv6, reachable }),
        default_route: true,
    };
    Machine { links: vec![link], ..machine(n) }
}

fn arrives(world: &World, from: Source, to: &str) -> bool {
    matches!(world.route(from, to.parse().unwrap(), Protocol::Tcp), Verdict::Delivered { .. })
}

async fn name_told(mut stream: impl AsyncReadExt + Unpin) -> String {
    let mut name = String::new();
    stream.read_to_string(&mut name).await.ok();
    name
}

#[tokio::test]
async fn the_operator_dials_a_lan_in_both_families_unless_it_is_a_remote_nat_network() {
    for reachable in [true, false] {
        let world = World::start().await.unwrap();
        let [loopback, _] = [1, 2].map(|n| world.upsert_machine(on_lan(n, reachable)));
        for (address, socket) in [("192.168.1.1", "192.168.1.1:50000"), ("fd00::1", "[fd00::1]:50000")] {
            assert_eq!(arrives(&world, ADMIN, socket), reachable);
            assert_eq!(world.loopback_of(ip(address)), reachable.then_some(loopback));
            assert!(arrives(&world, Source::Machine(MachineId(2)), socket));
        }
        assert!(world.has_egress(MachineId(1), Protocol::Udp, 123));
    }
}

#[tokio::test]
async fn a_shared_address_leads_to_its_holder_by_name_and_on_loopback() {
    let world = World::start().await.unwrap();
    let (vip, proxy) = (ip("192.168.1.100"), world.operator(DEFAULT_OPERATOR).unwrap().proxy);
    let loopback = world.share(vip);
    world.add_host("k8s.example.com", vip);
    for n in [1, 2] {
        add_server(&world, on_lan(n, true)).await;
        assert!(!arrives(&world, ADMIN, "192.168.1.100:6443"));
        world.hold(MachineId(n), "eth0", vip);

        let holder = format!("node-{n}");
        assert_eq!(name_told(Socks5Stream::connect(proxy, "K8s.example.com:6443").await.unwrap()).await, holder);
        assert_eq!(name_told(TcpStream::connect((loopback, 6443)).await.unwrap()).await, holder);
        assert_eq!(world.loopback_of(vip), Some(loopback));
        world.kill(MachineId(n));
    }
    assert_eq!(world.holder(vip), None);
}
