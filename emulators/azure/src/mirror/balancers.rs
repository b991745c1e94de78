//! Each front end of a load balancer is a balancer of the world. It shows its backends the caller's address.

use std::collections::BTreeSet;

use serde_json::Value;
use talos_cloud_emulator_world::{
    Backend, Balancer, BalancerId, Check, Firewall, PrivateAddress, Protocol, Rule, Service,
};

use super::exposure::POOLS;
use super::filters::everywhere;
use super::{Host, PROBE_SOURCE, network_id};
use crate::id::Id;
use crate::json::Json;
use crate::network::{BALANCER, private_address, public_address};
use crate::store::{Resource, Store};

pub fn front_ends(store: &Store) -> impl Iterator<Item = (Id, &Resource, &Value)> {
    store.all(&BALANCER).flat_map(|balancer| {
        balancer.list("frontendIPConfigurations").iter().filter_map(move |it| Some((it.target("")?, balancer, it)))
    })
}

pub fn describe(store: &Store, hosts: &[Host<'_>], balancer: &Resource, front_end: &Value, id: BalancerId) -> Balancer {
    let (public, private) =
        (public_address(store.follow(front_end, "/properties/publicIPAddress")), private_address(front_end));
    let is_ipv4 = public.or(private).map(|address| address.is_ipv4());
    let members = |rule: &Value| {
        let pool = rule.target("/properties/backendAddressPool");
        let has_joined = |configuration: &Value| {
            private_address(configuration).map(|address| address.is_ipv4()) == is_ipv4
                && configuration.targets(POOLS).any(|own| Some(own) == pool)
        };
        hosts.iter().filter(|host| host.interface.configurations().iter().any(has_joined)).map(|host| host.id).collect()
    };
    let rules = balancer.list("loadBalancingRules").iter();
    let rules = rules.filter(|rule| rule.target("/properties/frontendIPConfiguration") == front_end.target(""));
    let services = rules.filter_map(|rule| {
        Some(Service { only: Some(members(rule)), hairpins: public.is_some(), ..service(store, rule)? })
    });
    let services: Vec<_> = services.collect();

    let machines: BTreeSet<_> = services.iter().flat_map(|service| service.only.iter().flatten().copied()).collect();
    let own_network = front_end.target("/properties/subnet").and_then(|subnet| store.get(&subnet.owner()));
    let network = own_network.or_else(|| Some(hosts.iter().find(|host| machines.contains(&host.id))?.network));
    // A port with no rule is silent.
    let open = |it: &Service| Rule {
        protocol: Protocol::Tcp,
        ports: it.listen_port..=it.listen_port,
        peers: everywhere().into(),
    };
    Balancer {
        id,
        public_addresses: public.into_iter().collect(),
        private: network.map(|it| PrivateAddress { network: network_id(it), address: private.unwrap_or(PROBE_SOURCE) }),
        backends: machines.into_iter().map(|machine| Backend { machine, use_private_ip: true }).collect(),
        firewall: Some(Firewall { inbound: services.iter().map(open).collect(), outbound: None }),
        services,
    }
}

/// No emulated node holds a front end's address, so a rule with a floating IP cannot work.
fn service(store: &Store, rule: &Value) -> Option<Service> {
    let port = |body: &Value, name: &str| u16::try_from(body["properties"][name].as_u64()?).ok();
    let can_work = rule.is("/properties/protocol", "Tcp") && rule.at("/properties/enableFloatingIP") != true;
    let (probe, backend_port) =
        (store.follow(rule, "/properties/probe"), port(rule, "backendPort").filter(|_| can_work)?);
    let check = match probe.text("/properties/protocol") {
        "Http" => Check::Http { path: probe.text("/properties/requestPath").to_owned() },
        "Https" => Check::Https,
        _ => Check::Tcp,
    };
    Some(Service {
        listen_port: port(rule, "frontendPort")?,
        check_port: port(probe, "port").unwrap_or(backend_port),
        preserves_source: true,
        ..Service::new(backend_port, check)
    })
}
