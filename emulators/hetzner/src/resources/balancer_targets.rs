use serde::Deserialize;
use serde_json::{Map, Value, json};
use talos_cloud_emulator_world::{BalancerId, Health, MachineId};

use super::balancers::{not_attached, revise};
use super::primary_ips::Family;
use super::{Balancer, Selection, Server};
use crate::call::{self, Call, Reply};
use crate::error::{ApiError, Result};
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{Entry, Id};

pub fn routes(routes: Routes) -> Routes {
    routes
        .post("/load_balancers/{id}/actions/add_target", add)
        .post("/load_balancers/{id}/actions/remove_target", remove)
}

#[derive(Clone)]
pub struct Target {
    selection: Selection,
    pub use_private_ip: bool,
}

#[derive(Deserialize)]
pub struct TargetRequest {
    #[serde(default)]
    use_private_ip: bool,
    #[serde(flatten)]
    selection: Map<String, Value>,
}

impl Target {
    pub fn server_id(&self) -> Option<Id> {
        self.selection.server_id()
    }

    /// The address that the load balancer dials for this server, if it has one.
    fn address_of(&self, server: &Entry<Server>, balancer: &Balancer, project: &Project) -> Option<String> {
        if self.use_private_ip {
            let network = balancer.network.as_ref()?.network;
            server.attached().find(|place| place.network == network).map(|place| place.ip.to_string())
        } else {
            project.public_ip(server.id, Family::V4).map(|ip| ip.text())
        }
    }

    fn resolve(&self, balancer: &Balancer, project: &Project) -> impl Iterator<Item = (Id, String)> {
        let included = project.servers.iter().filter(|server| self.selection.includes(server));
        included.filter_map(|server| Some((server.id, self.address_of(server, balancer, project)?)))
    }

    pub fn render(&self, balancer: &Entry<Balancer>, project: &Project) -> Value {
        let render_server = |(id, ip): (Id, String)| {
            let health = balancer.services.iter().map(|it| health(project, balancer.id, it.listen_port.get(), id));
            json!({
                "type": "server",
                "server": {"id": id, "ip": ip},
                "health_status": health.collect::<Value>(),
                "use_private_ip": self.use_private_ip,
            })
        };
        let mut servers = self.resolve(balancer, project);
        match &self.selection {
            Selection::Server { server } => render_server(servers.next().unwrap_or((server.id, String::new()))),
            Selection::LabelSelector { label_selector } => json!({
                "type": "label_selector",
                "label_selector": label_selector,
                "targets": servers.map(render_server).collect::<Value>(),
                "use_private_ip": self.use_private_ip,
            }),
        }
    }
}

fn health(project: &Project, balancer: Id, listen_port: u16, server: Id) -> Value {
    match project.world.backend_health(BalancerId(balancer), listen_port, MachineId(server)) {
        Health::Unknown => json!({"listen_port": listen_port, "status": "unknown"}),
        Health::Healthy => json!({"listen_port": listen_port, "status": "healthy"}),
        Health::Unhealthy => json!({"listen_port": listen_port, "status": "unhealthy", "detail": "unspecified"}),
    }
}

impl Balancer {
    /// Every server that a target resolves to, and whether it is dialled at its private address.
    pub fn backends(&self, project: &Project) -> impl Iterator<Item = (Id, bool)> {
        self.targets.iter().flat_map(|target| target.resolve(self, project).map(|(id, _)| (id, target.use_private_ip)))
    }

    pub fn forget_server(&mut self, id: Id) {
        self.targets.retain(|target| target.server_id() != Some(id));
    }

    pub fn add_target(&mut self, request: TargetRequest, project: &Project) -> Result<()> {
        if request.selection.get("type").is_some_and(|kind| kind == "ip") {
            return Err(ApiError::refused("ip_not_owned", "the IP is not owned by the owner of the project"));
        }
        let target =
            Target { selection: call::parse(request.selection.into())?, use_private_ip: request.use_private_ip };
        if self.targets.iter().any(|other| other.selection == target.selection) {
            return Err(ApiError::refused("target_already_defined", "the target is already defined"));
        }
        if target.use_private_ip && self.network.is_none() {
            return Err(not_attached());
        }
        if !target.use_private_ip && !self.public {
            return Err(ApiError::refused(
                "load_balancer_public_interface_disabled",
                "the public interface is disabled",
            ));
        }
        if let Some(id) = target.server_id()
            && target.address_of(project.servers.get(id)?, self, project).is_none()
        {
            return Err(match target.use_private_ip {
                true => ApiError::refused("resolve_cloud_private_targets_error", "the server is not in the network"),
                false => {
                    ApiError::refused("resolve_cloud_public_targets_error", "the server has no public IPv4 address")
                }
            });
        }
        self.targets.push(target);
        if self.backends(project).count() > self.balancer_type.targets {
            return Err(ApiError::limit_exceeded("targets_per_load_balancer"));
        }
        Ok(())
    }
}

fn add(project: &mut Project, call: &Call) -> Result<Reply> {
    revise(project, call.id, "add_target", |balancer, project| balancer.add_target(call.json()?, project))
}

fn remove(project: &mut Project, call: &Call) -> Result<Reply> {
    let selection: Selection = call.json()?;
    revise(project, call.id, "remove_target", |balancer, _| {
        let removed = balancer.targets.extract_if(.., |target| target.selection == selection).next();
        removed.map(drop).ok_or_else(|| ApiError::new(404, "not_found", "target not found"))
    })
}
