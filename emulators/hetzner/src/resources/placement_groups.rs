use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::labels::Labels;
use crate::project::Project;
use crate::routes::Routes;
use crate::table::{self, Entry, Id, Kind, stored_in};

const MOST_SERVERS: usize = 10;

pub fn routes(routes: Routes) -> Routes {
    routes
        .readable::<PlacementGroup>()
        .post("/placement_groups", create)
        .put("/placement_groups/{id}", table::update::<PlacementGroup>)
        .delete("/placement_groups/{id}", delete)
}

pub struct PlacementGroup;

impl Kind for PlacementGroup {
    const NAME: &'static str = "placement_group";
    const QUOTA: usize = 50;
    const FILTERS: &'static [&'static str] = &["name", "type"];
    stored_in!(placement_groups);

    fn fields(group: &Entry<Self>, project: &Project) -> Value {
        json!({"name": group.name, "type": "spread", "servers": members(project, group.id)})
    }
}

fn members(project: &Project, group: Id) -> Vec<Id> {
    project.servers.ids(|server| server.placement_group == Some(group))
}

pub fn check_room(project: &Project, group: Id) -> Result<()> {
    project.placement_groups.get(group)?;
    if members(project, group).len() >= MOST_SERVERS {
        let message = format!("placement group {group} contains already {MOST_SERVERS} servers");
        return Err(ApiError::refused("service_error", message));
    }
    Ok(())
}

fn create(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        name: String,
        r#type: String,
        #[serde(default)]
        labels: Labels,
    }
    let request: Request = call.json()?;
    require(request.r#type == "spread", "type", "must be one of: spread")?;
    project.admit::<PlacementGroup>(&request.name)?;
    let id = project.insert(request.name, request.labels, PlacementGroup);
    Reply::created(json!({"placement_group": project.render::<PlacementGroup>(id)?, "action": null}))
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    project.deletable::<PlacementGroup>(call.id)?;
    if !members(project, call.id).is_empty() {
        return Err(ApiError::refused("service_error", format!("placement group {} contains servers", call.id)));
    }
    project.placement_groups.remove(call.id);
    Reply::empty()
}
