use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attachments::{self, AttachRequest, DetachRequest};
use super::balancer_targets::{Target, TargetRequest};
use super::primary_ips::Family;
use super::{Attachment, Network, PrimaryIp, Service};
use crate::actions::Job;
use crate::call::{Call, IdOrName, Reply};
use crate::catalogue::{BalancerType, INCLUDED_TRAFFIC, Listed, Location};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Balancer>()
        .with_actions::<Balancer>()
        .post("/load_balancers", create)
        .put("/load_balancers/{id}", table::update::<Balancer>)
        .delete("/load_balancers/{id}", delete)
        .post("/load_balancers/{id}/actions/attach_to_network", attach_to_network)
        .post("/load_balancers/{id}/actions/detach_from_network", detach_from_network)
        .post("/load_balancers/{id}/actions/change_type", change_type)
        .post("/load_balancers/{id}/actions/change_algorithm", change_algorithm)
        .post("/load_balancers/{id}/actions/enable_public_interface", enable_public_interface)
        .post("/load_balancers/{id}/actions/disable_public_interface", disable_public_interface)
        .post("/load_balancers/{id}/actions/change_protection", table::change_protection::<Balancer>)
}

#[derive(Clone)]
pub struct Balancer {
    pub balancer_type: &'static BalancerType,
    pub public: bool,
    pub network: Option<Attachment>,
    pub services: Vec<Service>,
    pub targets: Vec<Target>,
    location: &'static Location,
    algorithm: Algorithm,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Algorithm {
    #[default]
    RoundRobin,
    LeastConnections,
}

impl Kind for Balancer {
    const NAME: &'static str = "load_balancer";
    const QUOTA: usize = 100;
    stored_in!(balancers);

    fn fields(balancer: &Entry<Self>, project: &Project) -> Value {
        let address = |family| {
            let ip = project.public_ip(balancer.id, family);
            json!({"id": ip.map(|ip| ip.id), "ip": ip.map(|ip| ip.host), "dns_ptr": ip.and_then(|ip| ip.reverse_name())})
        };
        json!({
            "name": balancer.name,
            "public_net": {"enabled": balancer.public, "ipv4": address(Family::V4), "ipv6": address(Family::V6)},
            "private_net": balancer.attached().map(|it| json!({"network": it.network, "ip": it.ip})).as_slice(),
            "location": balancer.location.render(&project.stock),
            "load_balancer_type": balancer.balancer_type.render(&project.stock),
            "protection": {"delete": balancer.protected},
            "services": balancer.services,
            "targets": balancer.targets.iter().map(|target| target.render(balancer, project)).collect::<Value>(),
            "algorithm": balancer.algorithm,
            "outgoing_traffic": null,
            "ingoing_traffic": null,
            "included_traffic": INCLUDED_TRAFFIC,
        })
    }

    fn check_name(name: &str) -> Result<()> {
        let valid = (1..=128).contains(&name.chars().count()) && name == name.trim();
        require(valid, "name", "must have 1 to 128 characters, and no space at either end")
    }
}

impl Balancer {
    pub fn attached(&self) -> Option<&Attachment> {
        self.network.as_ref().filter(|place| place.ready)
    }

    fn finish_attaching(&mut self) {
        self.network.iter_mut().for_each(|place| place.ready = true);
    }
}

pub fn not_attached() -> ApiError {
    ApiError::refused("load_balancer_not_attached_to_network", "the load balancer is not attached to a network")
}

/// Tries `change` on a copy, which replaces the load balancer when the action succeeds.
pub fn revise(
    project: &mut Project,
    id: Id,
    command: &'static str,
    change: impl FnOnce(&mut Balancer, &Project) -> Result<()>,
) -> Result<Reply> {
    let mut revised = Balancer::clone(project.idle::<Balancer>(id)?);
    change(&mut revised, project)?;
    project.run(Job::new::<Balancer>(command, id, move |project| {
        // What was deleted while the action ran stays deleted.
        revised.network.take_if(|place| project.networks.get(place.network).is_err());
        revised.targets.retain(|target| target.server_id().is_none_or(|id| project.servers.get(id).is_ok()));
        project.balancers.edit(id, |balancer| **balancer = revised);
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CreateRequest {
    name: String,
    load_balancer_type: IdOrName,
    location: Option<IdOrName>,
    network_zone: Option<String>,
    network: Option<Id>,
    public_interface: Option<bool>,
    #[serde(default)]
    public_net: PublicNet,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    services: Vec<Service>,
    #[serde(default)]
    targets: Vec<TargetRequest>,
    #[serde(default)]
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicNet {
    ipv4: Option<Id>,
    ipv6: Option<Id>,
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    let request: CreateRequest = call.json()?;
    let location = match (&request.location, &request.network_zone) {
        (Some(location), None) => Location::find(location)?,
        (None, Some(zone)) => Location::first_in_zone(zone)?,
        _ => return Err(ApiError::invalid("location", "exactly one of location and network_zone is required")),
    };
    project.admit::<Balancer>(&request.name)?;
    project.check_quota::<PrimaryIp>(2)?;
    project.refuse_primary_ip(request.public_net.ipv4.or(request.public_net.ipv6))?;
    let join =
        |network| attachments::allocate(project, AttachRequest { network, ..AttachRequest::default() }, location);
    let mut balancer = Balancer {
        balancer_type: BalancerType::find(&request.load_balancer_type)?,
        public: request.public_interface != Some(false),
        network: request.network.map(join).transpose()?,
        services: Vec::new(),
        targets: Vec::new(),
        location,
        algorithm: request.algorithm,
    };
    if !balancer.public && balancer.network.is_none() {
        return Err(not_attached());
    }
    request.services.into_iter().try_for_each(|service| balancer.add_service(service))?;
    request.targets.into_iter().try_for_each(|target| balancer.add_target(target, project))?;

    let id = project.insert(request.name, request.labels, balancer);
    for family in [Family::V4, Family::V6] {
        project.assign_public_ip::<Balancer>(id, family, location);
    }
    let job = Job::changing::<Balancer>("create_load_balancer", id, |balancer| balancer.finish_attaching());
    let action = project.start(job.lasting(2).or_else(move |project| remove(project, id)));
    Reply::created(json!({"load_balancer": project.render::<Balancer>(id)?, "action": project.actions.render(action)}))
}

fn remove(project: &mut Project, id: Id) {
    project.balancers.remove(id);
    project.release_public_ips(id);
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    let id = project.deletable::<Balancer>(call.id)?.id;
    project.run(Job::new::<Balancer>("delete_load_balancer", id, move |project| remove(project, id)))
}

fn attach_to_network(project: &mut Project, call: &Call) -> Result<Reply> {
    let request: AttachRequest = call.json()?;
    require(request.alias_ips.is_none(), "alias_ips", "unknown field")?;
    let (id, network) = (call.id, request.network);
    let balancer = project.idle::<Balancer>(id)?;
    if balancer.network.is_some() {
        return Err(ApiError::refused("load_balancer_already_attached", "the load balancer is already attached"));
    }
    project.balancers.get_mut(id)?.network = Some(attachments::allocate(project, request, balancer.location)?);
    let job = Job::changing::<Balancer>("attach_to_network", id, |balancer| balancer.finish_attaching())
        .mentioning::<Network>(network)
        .or_else(move |project| project.balancers.edit(id, |balancer| balancer.network = None));
    project.run(job)
}

fn detach_from_network(project: &mut Project, call: &Call) -> Result<Reply> {
    let DetachRequest { network } = call.json()?;
    revise(project, call.id, "detach_from_network", |balancer, _| {
        balancer.network.take_if(|place| place.network == network).ok_or_else(not_attached)?;
        let needed = !balancer.public || balancer.targets.iter().any(|target| target.use_private_ip);
        require(!needed, "network", "the load balancer or its targets have no other interface")
    })
}

fn change_type(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        load_balancer_type: IdOrName,
    }
    let wanted = BalancerType::find(&call.json::<Request>()?.load_balancer_type)?;
    revise(project, call.id, "change_load_balancer_type", |balancer, project| {
        if balancer.services.len() > wanted.services || balancer.backends(project).count() > wanted.targets {
            return Err(ApiError::refused("invalid_load_balancer_type", "the type does not fit the load balancer"));
        }
        balancer.balancer_type = wanted;
        Ok(())
    })
}

fn change_algorithm(project: &mut Project, call: &Call) -> Result<Reply> {
    revise(project, call.id, "change_algorithm", |balancer, _| call.json().map(|wanted| balancer.algorithm = wanted))
}

fn enable_public_interface(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    revise(project, call.id, "enable_public_interface", |balancer, _| {
        balancer.public = true;
        Ok(())
    })
}

fn disable_public_interface(project: &mut Project, call: &Call) -> Result<Reply> {
    call.refuse_fields()?;
    revise(project, call.id, "disable_public_interface", |balancer, _| {
        balancer.attached().ok_or_else(not_attached)?;
        if balancer.targets.iter().any(|target| !target.use_private_ip) {
            return Err(ApiError::refused("targets_without_use_private_ip", "some targets use their public IP"));
        }
        balancer.public = false;
        Ok(())
    })
}
