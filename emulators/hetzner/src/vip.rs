//! The calls with which Talos moves a shared address. They spend the project's requests, but are in no journal.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use talos_cloud_emulator_world::{AddressMover, Claim};

use crate::actions::Job;
use crate::cloud::Cloud;
use crate::error::{ApiError, Result};
use crate::gate::Gate;
use crate::lock;
use crate::project::Project;
use crate::resources::{FloatingIp, Server, check_aliases};
use crate::table::Id;

pub struct Mover {
    pub cloud: Cloud,
    pub gate: Arc<Gate>,
}

impl AddressMover for Mover {
    fn prepare(&self, claim: &Claim) -> Result<(), String> {
        self.call(claim, 2, |project| {
            project.servers.get(claim.machine.0)?;
            if let Some((network, alias)) = as_alias(project, claim) {
                project.assumed.aliases.insert(network, alias);
            }
            Ok(())
        })
    }

    fn acquire(&self, claim: &Claim) -> Result<(), String> {
        self.write(claim, 2, |project| match as_alias(project, claim) {
            Some((network, alias)) => take_alias(project, claim.machine.0, network, alias),
            None => take_floating_ip(project, claim.machine.0, claim.address),
        })
    }

    /// A floating IP stays where it is until another node takes it.
    fn release(&self, claim: &Claim) -> Result<(), String> {
        self.write(claim, 1, |project| match as_alias(project, claim) {
            Some((network, _)) => set_aliases(project, claim.machine.0, network, Vec::new()),
            None => Ok(()),
        })
    }
}

impl Mover {
    fn call(&self, claim: &Claim, requests: u32, act: impl FnOnce(&mut Project) -> Result<()>) -> Result<(), String> {
        if !self.gate.knows(&claim.token) {
            return Err(ApiError::outage(401).to_string());
        }
        // Talos's client waits for an empty bucket to refill, so that only delays it.
        for _ in 0..requests {
            lock(&self.gate.bucket).take();
        }
        self.cloud.with(act).map_err(|error| error.to_string())
    }

    fn write(&self, claim: &Claim, requests: u32, act: impl FnOnce(&mut Project) -> Result<()>) -> Result<(), String> {
        let is_read_only = claim.token == self.gate.read_only_token;
        self.call(claim, requests, |project| if is_read_only { Err(ApiError::read_only()) } else { act(project) })
    }
}

/// The first of the server's networks whose range holds the address. Talos takes any other for a floating IP.
fn as_alias(project: &Project, claim: &Claim) -> Option<(Id, Ipv4Addr)> {
    let IpAddr::V4(address) = claim.address else { return None };
    let places = project.servers.get(claim.machine.0).ok()?.attached();
    let mut networks = places.filter_map(|place| project.networks.get(place.network).ok());
    networks.find(|network| network.range.contains(&address)).map(|network| (network.id, address))
}

/// The former holder loses all of its aliases, and so does the new one.
fn take_alias(project: &mut Project, server: Id, network: Id, alias: Ipv4Addr) -> Result<()> {
    let holds = |it: &Server| it.attached().any(|place| place.network == network && place.aliases.contains(&alias));
    for former in project.servers.ids(|other| other.id != server && holds(other)) {
        set_aliases(project, former, network, Vec::new())?;
    }
    set_aliases(project, server, network, vec![alias])
}

/// Talos waits for no action, so the change shows at once. The action still locks the server for its time.
fn set_aliases(project: &mut Project, server: Id, network: Id, aliases: Vec<Ipv4Addr>) -> Result<()> {
    check_aliases(project, project.idle::<Server>(server)?, network, &aliases)?;
    project.servers.get_mut(server)?.set_aliases(network, aliases);
    project.start(Job::new::<Server>("change_alias_ips", server, |_| ()));
    Ok(())
}

fn take_floating_ip(project: &mut Project, server: Id, address: IpAddr) -> Result<()> {
    // Talos compares the text of a prefix with that of its address, so no host of an IPv6 range ever matches.
    let ip = project.floating_ips.iter().find(|ip| ip.host == address && address.is_ipv4());
    let id = ip.ok_or_else(|| ApiError::new(404, "not_found", "floating IP / alias IP is not found"))?.id;
    project.idle::<FloatingIp>(id)?.check_server(project, server)?;
    project.floating_ips.edit(id, |ip| ip.server = Some(server));
    project.start(Job::new::<FloatingIp>("assign_floating_ip", id, |_| ()).locking::<Server>(server));
    Ok(())
}
