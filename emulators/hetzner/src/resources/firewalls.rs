use serde::Deserialize;
use serde_json::{Value, json};

use super::firewall_rules::{self, Rule};
use super::{Selection, Server};
use crate::actions::Job;
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

pub const MOST_PER_SERVER: usize = 5;

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<Firewall>()
        .with_actions::<Firewall>()
        .post("/firewalls", create)
        .put("/firewalls/{id}", table::update::<Firewall>)
        .delete("/firewalls/{id}", delete)
        .post("/firewalls/{id}/actions/set_rules", set_rules)
        .post("/firewalls/{id}/actions/apply_to_resources", apply_to_resources)
        .post("/firewalls/{id}/actions/remove_from_resources", remove_from_resources)
}

pub struct Firewall {
    pub rules: Vec<Rule>,
    applications: Vec<Application>,
}

struct Application {
    selection: Selection,
    /// The servers that are protected now. For a selector this lags behind their labels.
    servers: Vec<Id>,
    pending: bool,
}

impl Kind for Firewall {
    const NAME: &'static str = "firewall";
    const QUOTA: usize = 50;
    stored_in!(firewalls);

    fn fields(firewall: &Entry<Self>, _: &Project) -> Value {
        let applied_to = firewall.applications.iter().map(|application| {
            let mut value = json!(application.selection);
            if application.selection.server_id().is_none() {
                let servers = application.servers.iter().map(|id| json!(Selection::server(*id)));
                value["applied_to_resources"] = servers.collect();
            }
            value
        });
        json!({"name": firewall.name, "rules": firewall.rules, "applied_to": applied_to.collect::<Value>()})
    }
}

impl Firewall {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { rules, applications: Vec::new() }
    }

    pub fn protects(&self, server: Id) -> bool {
        self.applications.iter().any(|application| application.servers.contains(&server))
    }

    /// How the server lists this firewall, if it does.
    pub fn status_on(&self, server: Id) -> Option<&'static str> {
        if self.protects(server) { Some("applied") } else { self.has(&Selection::server(server)).then_some("pending") }
    }

    fn has(&self, selection: &Selection) -> bool {
        self.applications.iter().any(|application| application.selection == *selection)
    }

    fn withdraw(&mut self, selection: &Selection) {
        self.applications.retain(|application| application.selection != *selection);
    }
}

impl Project {
    /// Firewalls learn late of servers that were created, relabelled or deleted.
    pub fn rematch_firewalls_later(&mut self) {
        self.after(self.options.selector_lag, |project| {
            let servers = &project.servers;
            for firewall in project.firewalls.iter_mut() {
                firewall.applications.retain(|it| it.selection.server_id().is_none_or(|id| servers.get(id).is_ok()));
                for application in firewall.applications.iter_mut().filter(|application| !application.pending) {
                    application.servers = servers.ids(|it| it.is_public() && application.selection.includes(it));
                }
            }
        });
    }
}

/// Marks the firewall as pending on `selection`, and returns the action that applies it.
pub fn apply(project: &mut Project, id: Id, selection: Selection) -> Job {
    let application = Application { selection: selection.clone(), servers: Vec::new(), pending: true };
    project.firewalls.edit(id, |firewall| firewall.applications.push(application));
    let (applied, failed) = (selection.clone(), selection.clone());
    let job = Job::new::<Firewall>("apply_firewall", id, move |project| {
        let servers = project.servers.ids(|server| server.is_public() && applied.includes(server));
        project.firewalls.edit(id, |firewall| {
            if let Some(application) = firewall.applications.iter_mut().find(|it| it.selection == applied) {
                *application = Application { selection: applied, servers, pending: false };
            }
        });
    });
    about(job, &selection).or_else(move |project| project.firewalls.edit(id, |firewall| firewall.withdraw(&failed)))
}

/// Many servers may gain or lose one firewall at once, so these actions lock nothing.
fn about(job: Job, selection: &Selection) -> Job {
    selection.server_id().into_iter().fold(job.without_locks(), Job::mentioning::<Server>)
}

fn check_applicable(project: &Project, selections: &[Selection], not_found_status: u16) -> Result<()> {
    for (index, selection) in selections.iter().enumerate() {
        if selections[..index].contains(selection) {
            return Err(ApiError::refused("server_already_added", "the resource was applied more than once"));
        }
        if let Some(id) = selection.server_id() {
            let server = project.servers.get(id).map_err(|_| resource_not_found(not_found_status))?;
            if !server.is_public() {
                return Err(private_only());
            }
        }
        for server in project.servers.iter().filter(|server| selection.includes(server)) {
            if project.firewalls.ids(|firewall| firewall.status_on(server.id).is_some()).len() >= MOST_PER_SERVER {
                return Err(ApiError::limit_exceeded("firewalls_per_server"));
            }
        }
    }
    Ok(())
}

pub fn private_only() -> ApiError {
    ApiError::refused("private_net_only_server", "the server has no public interface")
}

fn resource_not_found(status: u16) -> ApiError {
    ApiError::new(status, "firewall_resource_not_found", "the resource was not found")
}

fn apply_all(project: &mut Project, id: Id, selections: Vec<Selection>) -> Vec<Id> {
    let start = |selection| {
        let job = apply(project, id, selection);
        project.start(job)
    };
    selections.into_iter().map(start).collect()
}

fn started(project: &Project, actions: &[Id]) -> Result<Reply> {
    Reply::created(json!({"actions": project.actions.render_all(actions)}))
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        #[serde(default)]
        labels: Labels,
        #[serde(default)]
        rules: Vec<Rule>,
        #[serde(default)]
        apply_to: Vec<Selection>,
    }
    let Request { name, labels, rules, apply_to } = call.json()?;
    firewall_rules::check(&rules)?;
    check_applicable(project, &apply_to, 422)?;
    project.admit::<Firewall>(&name)?;
    let id = project.insert(name, labels, Firewall::new(rules));
    let mut actions = vec![project.start(Job::new::<Firewall>("set_firewall_rules", id, |_| ()).lasting(0))];
    actions.extend(apply_all(project, id, apply_to));
    Reply::created(
        json!({"firewall": project.render::<Firewall>(id)?, "actions": project.actions.render_all(&actions)}),
    )
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    if !project.deletable::<Firewall>(call.id)?.applications.is_empty() {
        return Err(ApiError::refused("resource_in_use", format!("firewall with ID {} is still in use", call.id)));
    }
    project.firewalls.remove(call.id);
    Reply::empty()
}

fn set_rules(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        rules: Vec<Rule>,
    }
    let Request { rules } = call.json()?;
    firewall_rules::check(&rules)?;
    let firewall = project.idle::<Firewall>(call.id)?;
    let servers = project.servers.ids(|server| firewall.protects(server.id));
    let set = project.start(Job::changing::<Firewall>("set_firewall_rules", call.id, |it| it.rules = rules));
    // One more action for each protected server, which is what makes a reply too long for one batched poll.
    let reapply = |id| about(Job::new::<Firewall>("apply_firewall", call.id, |_| ()), &Selection::server(id));
    let mut actions = vec![set];
    actions.extend(servers.into_iter().map(|id| project.start(reapply(id).following(set))));
    started(project, &actions)
}

fn apply_to_resources(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        apply_to: Vec<Selection>,
    }
    let Request { apply_to } = call.json()?;
    let firewall = project.idle::<Firewall>(call.id)?;
    if apply_to.iter().any(|selection| firewall.has(selection)) {
        return Err(ApiError::refused("firewall_already_applied", "firewall is already applied to the resource"));
    }
    check_applicable(project, &apply_to, 404)?;
    let actions = apply_all(project, call.id, apply_to);
    started(project, &actions)
}

fn remove_from_resources(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        remove_from: Vec<Selection>,
    }
    let Request { remove_from } = call.json()?;
    let firewall = project.idle::<Firewall>(call.id)?;
    if let Some(stray) = remove_from.iter().find(|selection| !firewall.has(selection)) {
        return Err(if stray.server_id().is_some_and(|id| firewall.protects(id)) {
            ApiError::refused("firewall_managed_by_label_selector", "firewall is applied via a label selector")
        } else {
            resource_not_found(404)
        });
    }
    let remove = |selection: &Selection| {
        let removed = selection.clone();
        let job = Job::changing::<Firewall>("remove_firewall", call.id, move |firewall| firewall.withdraw(&removed));
        project.start(about(job, selection))
    };
    let actions: Vec<_> = remove_from.iter().map(remove).collect();
    started(project, &actions)
}
