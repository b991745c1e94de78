//! What exists in the emulated cloud, and its likeness in the sandbox's world.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use axum::http::StatusCode;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use talos_cloud_sandbox::world::{
    self, Backend, Balancer, BalancerId, Check, Disk, Firewall, Link, LinkKind, Machine, MachineId, NetworkId,
    PrivateAddress, Protocol, Running, Service, World,
};

use super::Refusal;

const NOT_FOUND: Refusal = Refusal(StatusCode::NOT_FOUND, "not_found");
const NAME_TAKEN: Refusal = Refusal(StatusCode::CONFLICT, "name_taken");

pub struct Cloud {
    world: World,
    networks: BTreeMap<u64, Made<Network>>,
    servers: BTreeMap<u64, Made<Server>>,
}

/// What a client sends to create something.
#[derive(Deserialize)]
pub struct New<Fields> {
    name: String,
    labels: BTreeMap<String, String>,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Clone, Serialize)]
pub struct Made<Fields> {
    pub id: u64,
    pub name: String,
    labels: BTreeMap<String, String>,
    public: IpAddr,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    zone: String,
    rules: Vec<Rule>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    port: u16,
    from: Vec<IpNet>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    size: String,
    image: String,
    network: u64,
    private: IpAddr,
    balanced: bool,
    #[serde(skip_serializing)]
    user_data: Option<String>,
}

impl Cloud {
    pub fn new(world: World) -> Self {
        Self { world, networks: BTreeMap::new(), servers: BTreeMap::new() }
    }

    pub fn networks(&self) -> Vec<Made<Network>> {
        self.networks.values().cloned().collect()
    }

    pub fn servers(&self) -> Vec<Made<Server>> {
        self.servers.values().cloned().collect()
    }

    pub(super) fn create_network(&mut self, new: New<Network>) -> Result<Made<Network>, Refusal> {
        let network = insert(&mut self.networks, self.world.next_id(), new)?;
        self.mirror();
        Ok(network)
    }

    pub(super) fn set_rules(&mut self, id: u64, rules: Vec<Rule>) -> Result<Made<Network>, Refusal> {
        let network = self.networks.get_mut(&id).ok_or(NOT_FOUND)?;
        network.fields.rules = rules;
        let network = network.clone();
        self.mirror();
        Ok(network)
    }

    pub(super) fn delete_network(&mut self, id: u64) -> Result<(), Refusal> {
        if self.servers_in(id).next().is_some() {
            return Err(Refusal(StatusCode::CONFLICT, "in_use"));
        }
        self.networks.remove(&id).ok_or(NOT_FOUND)?;
        self.world.remove_balancer(BalancerId(id));
        Ok(())
    }

    pub(super) fn create_server(&mut self, new: New<Server>) -> Result<Made<Server>, Refusal> {
        let Server { network, private, .. } = new.fields;
        self.networks.get(&network).ok_or(NOT_FOUND)?;
        if self.servers_in(network).any(|other| other.fields.private == private && other.name != new.name) {
            return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, "address_taken"));
        }
        let server = insert(&mut self.servers, self.world.next_id(), new)?;
        self.mirror();
        Ok(server)
    }

    pub(super) fn delete_server(&mut self, id: u64) -> Result<(), Refusal> {
        self.servers.remove(&id).ok_or(NOT_FOUND)?;
        self.world.remove_machine(MachineId(id));
        self.mirror();
        Ok(())
    }

    fn servers_in(&self, network: u64) -> impl Iterator<Item = &Made<Server>> {
        self.servers.values().filter(move |server| server.fields.network == network)
    }

    /// The world then boots a Talos node on each machine, and judges every connection by these links and firewalls.
    fn mirror(&self) {
        for network in self.networks.values() {
            for server in self.servers_in(network.id) {
                self.world.upsert_machine(self.machine(server, network));
            }
            self.world.upsert_balancer(self.balancer(network));
        }
    }

    fn machine(&self, server: &Made<Server>, network: &Made<Network>) -> Machine {
        let link = |name: &str, address, kind| Link {
            name: name.to_owned(),
            addresses: vec![address],
            kind,
            default_route: kind == LinkKind::Public,
        };
        let private = LinkKind::Private { network: NetworkId(network.id), gateway: [10, 0, 0, 1].into() };
        let rule = |rule: &Rule| world::Rule {
            protocol: Protocol::Tcp,
            ports: rule.port..=rule.port,
            peers: rule.from.clone(),
        };
        let talos = |image: world::Image| Running::Talos { version: image.version, schematic: image.schematic };
        Machine {
            id: MachineId(server.id),
            name: server.name.clone(),
            platform: "nocloud".to_owned(),
            arch: world::Arch::Amd64,
            running: self.world.image_at(&server.fields.image).map_or(Running::Other, talos),
            boots: 1,
            user_data: server.fields.user_data.clone(),
            links: vec![link("eth0", server.public, LinkKind::Public), link("eth1", server.fields.private, private)],
            disks: vec![Disk::system("/dev/sda", 40 << 30)],
            firewall: Some(Firewall { inbound: network.fields.rules.iter().map(rule).collect(), outbound: None }),
        }
    }

    fn balancer(&self, network: &Made<Network>) -> Balancer {
        let balanced = self.servers_in(network.id).filter(|server| server.fields.balanced);
        Balancer {
            id: BalancerId(network.id),
            public_addresses: vec![network.public],
            private: Some(PrivateAddress { network: NetworkId(network.id), address: [10, 0, 0, 2].into() }),
            services: vec![Service {
                listen_port: 6443,
                destination_port: 6443,
                check: Check::Tcp,
                check_port: 6443,
                only: None,
                preserves_source: false,
                hairpins: true,
            }],
            backends: balanced.map(|server| Backend { machine: MachineId(server.id), use_private_ip: true }).collect(),
            firewall: None,
        }
    }
}

fn insert<T: Clone>(all: &mut BTreeMap<u64, Made<T>>, id: u64, new: New<T>) -> Result<Made<T>, Refusal> {
    if all.values().any(|other| other.name == new.name) {
        return Err(NAME_TAKEN);
    }
    // The sandbox's own clouds use 198.18.0.0/15. No modelled address is ever dialled.
    let [.., high, low] = id.to_be_bytes();
    let public = Ipv4Addr::new(100, 64, high, low).into();
    let made = Made { id, name: new.name, labels: new.labels, public, fields: new.fields };
    all.insert(id, made.clone());
    Ok(made)
}
