//! Console histories: the only way to see why a running instance does not answer.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Instance;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Kind, Ocid, Phase, endpoints};
use crate::tenancy::Tenancy;

const DEFAULT_LENGTH: usize = 10_240;
const MOST_PER_INSTANCE: usize = 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ConsoleHistory {
    instance_id: Ocid,
    #[serde(skip_deserializing)]
    availability_domain: String,
    #[serde(skip)]
    text: String,
}

impl Kind for ConsoleHistory {
    const NAME: &str = "console_history";
    const STATES: [&str; 4] = ["REQUESTED", "SUCCEEDED", "SUCCEEDED", "SUCCEEDED"];
}

pub fn routes(routes: Routes) -> Routes {
    routes
        .post_once("/instanceConsoleHistories", capture)
        .get("/instanceConsoleHistories/{id}", endpoints::get::<ConsoleHistory>)
        .get("/instanceConsoleHistories/{id}/data", data)
        .delete("/instanceConsoleHistories/{id}", delete)
}

fn capture(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let mut fields = call.object()?;
    let id = fields.get("instanceId").and_then(|id| id.as_str()).ok_or_else(|| ApiError::missing("instanceId"))?;
    let instance = tenancy.ready::<Instance>(call, id)?;
    if tenancy.store.live::<ConsoleHistory>().filter(|it| it.instance_id == id).count() >= MOST_PER_INSTANCE {
        return Err(ApiError::limit_exceeded("console-history-count"));
    }
    let given = fields.insert("compartmentId".to_owned(), json!(instance.head.compartment));
    require(given.is_none(), "Invalid compartmentId")?;
    let (head, mut history) = tenancy.draft::<ConsoleHistory, ConsoleHistory>(call, fields)?;
    (history.availability_domain, history.text) = (instance.availability_domain.clone(), instance.boot.console());
    let id = tenancy.provision(head, history);
    tenancy.show::<ConsoleHistory>(&id)
}

fn data(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["offset", "length"])?;
    let mut rest =
        tenancy.ready::<ConsoleHistory>(call, call.id())?.text.bytes().skip(call.typed("offset")?.unwrap_or(0));
    let part = rest.by_ref().take(call.typed("length")?.unwrap_or(DEFAULT_LENGTH)).collect();
    Ok(Reply::bytes(part).header("opc-bytes-remaining", &rest.count().to_string()))
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.check_etag(&tenancy.find::<ConsoleHistory>(call, call.id())?.head.etag)?;
    tenancy.store.set_phase(call.id(), Phase::Gone);
    Ok(Reply::empty())
}
