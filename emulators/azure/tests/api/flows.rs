use std::net::IpAddr;

use serde_json::json;
use talos_cloud_emulator_world::{DEFAULT_OPERATOR, MachineId, Protocol, Source, Verdict};

use crate::client::Client;
use crate::site::{SUBNET, located, network, rule, standard};
use crate::with;

const ADMIN: Source = Source::Operator(DEFAULT_OPERATOR);
const POOL: &str = "N/loadBalancers/lb/backendAddressPools/pool";

impl Client {
    fn reaches(&self, from: Source, to: IpAddr) -> bool {
        matches!(self.world.route(from, (to, 6443).into(), Protocol::Tcp), Verdict::Delivered { .. })
    }

    fn private(&self, id: MachineId) -> IpAddr {
        self.world.links(id)[0].addresses[0]
    }

    async fn add_gateway(&self) -> IpAddr {
        let address = self.address("nat").await;
        self.make("N/natGateways/nat", standard(json!({"publicIpAddresses": [self.to("N/publicIPAddresses/nat")]})))
            .await;
        self.set_on_subnet("natGateway", "N/natGateways/nat").await;
        address
    }
}

#[tokio::test]
async fn a_public_address_is_closed_until_every_group_admits_the_caller() {
    let client = Client::with_site().await;
    let (address, public) = (client.address("p").await, json!({"publicIPAddress": client.to("N/publicIPAddresses/p")}));
    let (server, neighbour) =
        (client.boot("m", public.clone()).await, Source::Machine(client.boot("n", json!({})).await));
    let verdicts = || [client.reaches(ADMIN, address), client.reaches(neighbour, client.private(server))];
    assert_eq!(verdicts(), [false, true]);
    client.guard_subnet(json!([rule(200, "Allow", "192.0.2.10")])).await;
    assert_eq!(verdicts(), [true, true]);
    assert!(!client.reaches(ADMIN, client.private(server)));
    client.guard_subnet(json!([rule(200, "Allow", "*"), rule(100, "Deny", "Internet")])).await;
    assert_eq!(verdicts(), [false, true]);
    client.guard_subnet(json!([rule(100, "Allow", "192.0.2.0/24"), rule(200, "Deny", "*")])).await;
    assert_eq!(verdicts(), [true, false]);

    client.make("N/networkSecurityGroups/own", located(json!({}))).await;
    let own = ("/properties/networkSecurityGroup", client.to("N/networkSecurityGroups/own"));
    client.make("N/networkInterfaces/m", with(client.interface(public), [own])).await;
    assert_eq!(verdicts(), [false, false]);
}

#[tokio::test]
async fn peering_needs_both_halves_and_is_not_transitive() {
    let client = Client::with_site().await;
    let mut machines = vec![client.boot("a", json!({})).await];
    for (n, name) in [(2, "b"), (3, "c")] {
        client.make(&format!("N/virtualNetworks/{name}"), network(n)).await;
        let subnet = client.to(&format!("N/virtualNetworks/{name}/subnets/nodes"));
        machines.push(client.boot(name, json!({"subnet": subnet})).await);
    }
    let reaches =
        |from: usize, to: usize| client.reaches(Source::Machine(machines[from]), client.private(machines[to]));
    client.peer("a", "b").await;
    assert!(!reaches(0, 1));
    for (from, to) in [("b", "a"), ("b", "c"), ("c", "b")] {
        client.peer(from, to).await;
    }
    assert_eq!([reaches(0, 1), reaches(1, 0), reaches(1, 2), reaches(0, 2)], [true, true, true, false]);
}

#[tokio::test]
async fn egress_must_be_explicit_and_a_balancing_rule_gives_only_its_protocol() {
    let client = Client::with_site().await;
    let machine = client.boot("m", json!({})).await;
    let egress = || [Protocol::Tcp, Protocol::Udp].map(|protocol| client.world.has_egress(machine, protocol, 123));
    assert_eq!(egress(), [false, false]);
    client.address("p").await;
    client
        .make("N/loadBalancers/lb", client.balancer(json!({"publicIPAddress": client.to("N/publicIPAddresses/p")})))
        .await;
    client
        .make("N/networkInterfaces/m", client.interface(json!({"loadBalancerBackendAddressPools": [client.to(POOL)]})))
        .await;
    assert_eq!(egress(), [true, false]);
    client.add_gateway().await;
    assert_eq!(egress(), [true, true]);
}

#[tokio::test]
async fn a_public_balancer_shows_the_callers_egress_address_even_to_itself() {
    let client = Client::with_site().await;
    let (front, own) = (client.address("front").await, client.address("own").await);
    client
        .make("N/loadBalancers/lb", client.balancer(json!({"publicIPAddress": client.to("N/publicIPAddresses/front")})))
        .await;
    let settings = json!({"publicIPAddress": client.to("N/publicIPAddresses/own"), "loadBalancerBackendAddressPools": [client.to(POOL)]});
    let backend = Source::Machine(client.boot("m", settings).await);
    client.guard_subnet(json!([rule(100, "Allow", "192.0.2.10")])).await;
    assert_eq!([client.reaches(ADMIN, front), client.reaches(backend, front)], [true, false]);
    client.guard_subnet(json!([rule(100, "Allow", &own.to_string())])).await;
    assert_eq!([client.reaches(ADMIN, front), client.reaches(backend, front)], [false, true]);

    let gateway = client.add_gateway().await;
    assert!(!client.reaches(backend, front), "a NAT gateway comes before the machine's own address");
    client.guard_subnet(json!([rule(100, "Allow", &gateway.to_string()), rule(200, "Allow", "192.0.2.10")])).await;
    assert!(client.reaches(backend, front) && client.reaches(ADMIN, own));
}

#[tokio::test]
async fn an_internal_balancer_drops_a_backends_own_call() {
    let client = Client::with_site().await;
    client.make("N/loadBalancers/lb", client.balancer(json!({"subnet": client.to(SUBNET)}))).await;
    let backend = client.boot("m", json!({"loadBalancerBackendAddressPools": [client.to(POOL)]})).await;
    let callers = [Source::Machine(client.boot("n", json!({})).await), Source::Machine(backend), ADMIN];
    assert_eq!(callers.map(|caller| client.reaches(caller, "10.1.0.4".parse().unwrap())), [true, false, false]);
}
