//! Puts into a rack what a cluster file takes for granted. What is wrong with the file is left for the client to say.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Result, ensure};
use serde_json::Value;
use talos_cloud_emulator_world::{Backend, Balancer, BalancerId, Check, Machine, MachineId, PrivateAddress, Service};
use url::Url;

use super::{PLATFORM, Rack, Server, disks};
use crate::fleet::lock;
use crate::kubernetes::Object;
use crate::release::Release;

const KUBERNETES_PORT: u16 = 6443;

impl Rack {
    /// Gives each address of the file's `metal` block a machine, unless it has one, and makes the endpoint's name lead
    /// to the control planes. `file` is the cluster file as JSON.
    pub fn seed(&self, file: &Value) -> Result<()> {
        let mut balancers = lock(&self.balancers);
        let world = &self.fleet.world;
        let mut backends = Vec::new();
        for node in file.items("/metal/nodes") {
            let Some(address) = address_in(&node["ip"]) else { continue };
            let machine = self.seed_machine(file, node, address)?;
            backends.extend((node["role"] == "controlplane").then_some(Backend { machine, use_private_ip: true }));
        }
        let Some(first) = file.items("/metal/nodes").iter().find_map(|node| address_in(&node["ip"])) else {
            return Ok(());
        };
        lock(&self.fleet.installers).extend(file["metal"]["installerImage"].as_str().map(str::to_owned));

        let mut endpoint = address_in(&file["metal"]["vip"]);
        let public = file["endpoint"]["host"].as_str();
        let url = Url::parse(file.text("/metal/endpoint")).ok();
        let named = url.as_ref().and_then(|url| url.host_str().zip(url.port_or_known_default()));
        if let Some((host, port)) = named.or(public.filter(|_| endpoint.is_none()).zip(Some(KUBERNETES_PORT))) {
            let place =
                || (BalancerId(world.next_id()), world.resolve(host).unwrap_or_else(|| self.spare(first.is_ipv6())));
            let (id, address) = *balancers.entry(host.to_owned()).or_insert_with(place);
            if self.machine_at(address).is_none() {
                world.upsert_balancer(self.balancer(id, address, port, backends));
            }
            world.add_host(host, address);
            endpoint = Some(address);
        }
        if let Some((name, address)) = public.zip(endpoint) {
            world.add_host(name, address);
        }
        Ok(())
    }

    fn seed_machine(&self, file: &Value, node: &Value, address: IpAddr) -> Result<MachineId> {
        if let Some(Machine { id, platform, name, .. }) = self.machine_at(address) {
            ensure!(
                platform == PLATFORM,
                "in this sandbox {address} is the address of {name}, which is not bare metal"
            );
            return Ok(id);
        }
        let setting = |key| [&node[key], &file["metal"][key]].into_iter().find(|value| !value.is_null());
        let data_disks = setting("dataDisks").map(|disks| disks.items("")).unwrap_or_default();
        let disks = disks::satisfying(setting("installDisk"), data_disks.iter().map(|data| &data["disk"]));
        let mut server = Server { disks, ..Server::at(address) };
        if let Some(release) = Release::parse(file.text("/talos/version")) {
            server.version = release.to_string();
        }
        if let Some(link) = node["interface"].as_str() {
            server.link = link.to_owned();
        }
        let pods = file.items("/network/podSubnets");
        if address.is_ipv4() || pods.is_empty() || pods.iter().any(|range| !range.text("").contains(':')) {
            server.addresses.push(self.spare(address.is_ipv4()));
        }
        Ok(self.add_named(node["name"].as_str(), server))
    }

    fn balancer(&self, id: BalancerId, address: IpAddr, listen_port: u16, backends: Vec<Backend>) -> Balancer {
        let (destination_port, check_port) = (KUBERNETES_PORT, KUBERNETES_PORT);
        Balancer {
            id,
            public_addresses: Vec::new(),
            private: Some(PrivateAddress { network: self.network, address }),
            services: vec![Service { listen_port, check_port, ..Service::new(destination_port, Check::Tcp) }],
            firewall: None,
            backends,
        }
    }

    fn machine_at(&self, address: IpAddr) -> Option<Machine> {
        let holds = |machine: &Machine| machine.links.iter().any(|link| link.addresses.contains(&address));
        self.fleet.world.machines().into_iter().find(holds)
    }

    /// A new address from the ranges that are kept for benchmarks, which no real file uses.
    fn spare(&self, ipv6: bool) -> IpAddr {
        let [.., high, low] = self.fleet.world.next_id().to_be_bytes();
        match ipv6 {
            true => Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, high.into(), low.into()).into(),
            false => Ipv4Addr::new(198, 18, high, low).into(),
        }
    }
}

fn address_in(value: &Value) -> Option<IpAddr> {
    value.as_str()?.trim().parse::<IpAddr>().ok().map(|address| address.to_canonical())
}
