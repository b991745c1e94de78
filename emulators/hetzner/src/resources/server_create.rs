use serde::Deserialize;
use serde_json::json;

use super::attachments::AttachRequest;
use super::primary_ips::Family;
use super::{PrimaryIp, Selection, Server, firewalls, images, placement_groups, server_actions, volumes};
use crate::actions::Job;
use crate::call::{Call, IdOrName, Reply};
use crate::catalogue::{Listed, Location, ServerType};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::random_text;
use crate::table::Id;

const MOST_USER_DATA_BYTES: usize = 32 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    name: String,
    server_type: IdOrName,
    image: IdOrName,
    location: Option<IdOrName>,
    start_after_create: Option<bool>,
    placement_group: Option<Id>,
    user_data: Option<String>,
    automount: Option<bool>,
    #[serde(default)]
    ssh_keys: Vec<IdOrName>,
    #[serde(default)]
    volumes: Vec<Id>,
    #[serde(default)]
    networks: Vec<Id>,
    #[serde(default)]
    firewalls: Vec<FirewallRequest>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    public_net: PublicNet,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FirewallRequest {
    firewall: Id,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PublicNet {
    enable_ipv4: Option<bool>,
    enable_ipv6: Option<bool>,
    ipv4: Option<Id>,
    ipv6: Option<Id>,
}

pub fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    let request: Request = call.json()?;
    let server = assemble(project, &request)?;
    let (families, location) = (server.families.clone(), server.location);
    let starts = request.start_after_create != Some(false);
    let id = project.insert(request.name, request.labels, server);
    for address in [request.public_net.ipv4, request.public_net.ipv6].into_iter().flatten() {
        project.give_primary_ip(address, id);
    }
    for family in families {
        project.assign_public_ip::<Server>(id, family, location);
    }
    project.rematch_firewalls_later();

    let job =
        Job::changing::<Server>("create_server", id, move |server| server.transition = starts.then_some("starting"));
    let job = job.lasting(project.options.machine_factor);
    let action = project.start(job.or_else(move |project| project.remove_server(id)));
    let mut next_actions = Vec::new();
    for FirewallRequest { firewall } in request.firewalls {
        let job = firewalls::apply(project, firewall, Selection::server(id));
        next_actions.push(project.start(job.lasting(0).following(action)));
    }
    for network in request.networks {
        next_actions.push(project.start(server_actions::attachment(id, network).following(action)));
    }
    for volume in request.volumes {
        next_actions.push(project.start(volumes::attachment(volume, id).following(action)));
    }
    if starts {
        next_actions.push(project.start(server_actions::power_on(id).following(action)));
    }
    Reply::created(json!({
        "server": project.render::<Server>(id)?,
        "action": project.actions.render(action),
        "next_actions": project.actions.render_all(&next_actions),
        "root_password": request.ssh_keys.is_empty().then(|| random_text(20)),
    }))
}

/// The server that the request describes, or the first reason to refuse it.
fn assemble(project: &Project, request: &Request) -> Result<Server> {
    let server_type = ServerType::find(&request.server_type)?;
    let location = Location::find(request.location.as_deref().unwrap_or("nbg1"))?;
    let image = images::choose(project, &request.image, server_type)?;
    let user_data = request.user_data.clone();
    let fits = user_data.as_ref().is_none_or(|text| text.len() <= MOST_USER_DATA_BYTES);
    require(fits, "user_data", format!("length must be between 0 and {MOST_USER_DATA_BYTES}"))?;
    require(!request.volumes.is_empty() || request.automount != Some(true), "automount", "needs a volume")?;
    require(request.volumes.len() <= volumes::MOST_PER_SERVER, "volumes", "holds too many")?;
    request.volumes.iter().try_for_each(|volume| volumes::check_attachable(project, *volume, location))?;
    for key in &request.ssh_keys {
        require(project.ssh_keys.find(key).is_some(), "ssh_keys", "SSH key not found")?;
    }
    let PublicNet { enable_ipv4, enable_ipv6, ipv4, ipv6 } = request.public_net;
    project.check_primary_ip(ipv4, Family::V4, location)?;
    project.check_primary_ip(ipv6, Family::V6, location)?;
    let families = [(Family::V4, enable_ipv4), (Family::V6, enable_ipv6)];
    let mut server = Server {
        server_type,
        location,
        image: image.id,
        disk: image.disk.clone(),
        user_data,
        families: families.into_iter().filter(|(_, enabled)| *enabled != Some(false)).map(|it| it.0).collect(),
        networks: Vec::new(),
        placement_group: request.placement_group,
        boot: None,
        boots: 0,
        transition: Some("initializing"),
        rescue: None,
    };
    project.admit::<Server>(&request.name)?;
    project.check_quota::<PrimaryIp>(server.families.len())?;
    for &network in &request.networks {
        let place = server_actions::place(project, &server, AttachRequest { network, ..AttachRequest::default() })?;
        server.networks.push(place);
    }
    if request.start_after_create != Some(false) {
        server_actions::check_interfaces(&server)?;
    }
    check_firewalls(project, &server, &request.firewalls)?;
    if let Some(group) = request.placement_group {
        placement_groups::check_room(project, group)?;
    }
    project.stock.check(server_type, location)?;
    Ok(server)
}

fn check_firewalls(project: &Project, server: &Server, requested: &[FirewallRequest]) -> Result<()> {
    if requested.len() > firewalls::MOST_PER_SERVER {
        return Err(ApiError::limit_exceeded("firewalls_per_server"));
    }
    for (index, FirewallRequest { firewall }) in requested.iter().enumerate() {
        project.firewalls.get(*firewall)?;
        require(requested[..index].iter().all(|it| it.firewall != *firewall), "firewalls", "holds a duplicate")?;
        if !server.is_public() {
            return Err(firewalls::private_only());
        }
    }
    Ok(())
}
