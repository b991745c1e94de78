//! Subscriptions, their regions and services, and resource groups.

use serde_json::{Value, json};

use crate::TENANT;
use crate::arm::Arm;
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply};
use crate::json::Json;
use crate::kind::{KINDS, Kind};
use crate::regions::Region;

pub static GROUP: Kind = Kind {
    name: "resource_group",
    resource_type: "Microsoft.Resources/resourceGroups",
    api_version: "2022-09-01",
    longest_name: 90,
    first_state: "Succeeded",
    delete_time: 3,
    ..Kind::PLAIN
};

pub fn list(arm: &mut Arm, _: &Call) -> Result<Reply> {
    Ok(Reply::list(arm.subscriptions.iter().map(|id| subscription(id))))
}

pub fn get(_: &mut Arm, call: &Call) -> Result<Reply> {
    Ok(Reply::ok(subscription(&call.path.name().to_ascii_lowercase())))
}

fn subscription(id: &str) -> Value {
    json!({
        "id": format!("/subscriptions/{id}"),
        "subscriptionId": id,
        "tenantId": TENANT,
        "displayName": "Sandbox",
        "state": "Enabled",
        "authorizationSource": "RoleBased",
    })
}

/// The real list, too, has geographies in which nothing can be made.
pub fn locations(_: &mut Arm, call: &Call) -> Result<Reply> {
    let entry = |name: &str, title: &str, region_type: &str| {
        let id = call.path.join(name).to_string();
        json!({"id": id, "name": name, "type": "Region", "displayName": title, "metadata": {"regionType": region_type}})
    };
    let physical = Region::all().map(|region| {
        let (name, zones) = (region.name(), region.zones.iter());
        let mappings = zones.map(|zone| json!({"logicalZone": zone, "physicalZone": format!("{name}-az{zone}")}));
        let mut entry = entry(&name, region.title, "Physical");
        entry.set("/availabilityZoneMappings", (!region.zones.is_empty()).then(|| mappings.collect::<Value>()));
        entry
    });
    Ok(Reply::list(physical.chain([entry("uk", "United Kingdom", "Logical"), entry("europe", "Europe", "Logical")])))
}

pub fn provider(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let namespace = namespace(call)?;
    let state = if arm.unregistered.contains(namespace) { "NotRegistered" } else { "Registered" };
    Ok(registration(call, namespace, state))
}

pub fn register(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let namespace = namespace(call)?;
    arm.after(2, move |arm| _ = arm.unregistered.remove(namespace));
    Ok(registration(call, namespace, if arm.unregistered.contains(namespace) { "Registering" } else { "Registered" }))
}

fn namespace(call: &Call) -> Result<&'static str> {
    let name = call.path.segment(3);
    let known = KINDS.iter().map(|kind| kind.namespace()).find(|known| known.eq_ignore_ascii_case(name));
    known.ok_or_else(|| {
        ApiError::new(404, "InvalidResourceNamespace", format!("The resource namespace '{name}' is invalid."))
    })
}

fn registration(call: &Call, namespace: &str, state: &str) -> Reply {
    let id = format!("{}/providers/{namespace}", call.path.subscription());
    Reply::ok(json!({"id": id, "namespace": namespace, "registrationState": state, "resourceTypes": []}))
}
