//! Uniform scale sets. An instance keeps the model that it was made from.

use serde_json::{Value, json};

use super::guest::{self, SIZE};
use super::{BASE, Size, capacity, profile};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::network::{INTERFACE, PUBLIC_IP};
use crate::resources::{self, create_now, keep_fixed};
use crate::store::{Resource, STATE};
use crate::{new_guid, now, operations};

const CAPACITY: &str = "/sku/capacity";
const MODEL: &str = "/properties/virtualMachineProfile";
const TEMPLATES: &str = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations";
const PREFIX: &str = "/osProfile/computerNamePrefix";
const FIXED: [&str; 7] = [
    "/zones",
    "/properties/singlePlacementGroup",
    "/properties/timeCreated",
    "/properties/uniqueId",
    "/properties/virtualMachineProfile/osProfile/adminUsername",
    "/properties/virtualMachineProfile/osProfile/computerNamePrefix",
    "/properties/virtualMachineProfile/priority",
];

pub static SCALE_SET: Kind =
    Kind { name: "scale_set", resource_type: "Microsoft.Compute/virtualMachineScaleSets", admit, settle, ..BASE };

static INSTANCE: Kind = Kind {
    name: "scale_set_instance",
    resource_type: "Microsoft.Compute/virtualMachineScaleSets/virtualMachines",
    admit: |_, draft, _| {
        draft.body.set("/name", format!("{}_{}", draft.id.owner().name(), draft.id.name()));
        draft.unseen.custom_data = profile::take_custom_data(draft.body.place("/properties"))?;
        Ok(())
    },
    settle: guest::provision,
    expand: guest::expand,
    ..BASE
};

fn admit(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    keep_fixed(draft, old, &FIXED)?;
    let (size, region) = (Size::named(draft.body.text("/sku/name"))?, draft.location().to_owned());
    let body = &mut draft.body;
    if body.choose_or_first("/properties/orchestrationMode", &["Uniform", "Flexible"])? == "Flexible" {
        return Err(ApiError::not_emulated("Flexible scale sets"));
    }
    body.choose("/properties/upgradePolicy/mode", &["Manual", "Automatic", "Rolling"])?;
    body.default_to("/properties/overprovision", true);
    body.default_to("/properties/singlePlacementGroup", body.items("/zones").is_empty());
    body.default_to("/properties/uniqueId", new_guid());
    body.default_to("/properties/timeCreated", now());
    body.default_to(CAPACITY, old.map(|old| old.body.at(CAPACITY).clone()));
    body.number(CAPACITY, 0..=if body.at("/properties/singlePlacementGroup") == true { 100 } else { 1000 })?;
    body.set("/sku/name", size.name());
    body.set("/sku/tier", "Standard");

    let is_kept = |pointer: &str| old.is_some_and(|old| old.body.at(pointer) == body.at(pointer));
    let boots_anew = !is_kept("/sku/name") || !is_kept(&format!("{MODEL}/storageProfile"));
    let model = body.place(MODEL);
    if let Some(custom_data) = profile::take_custom_data(model)? {
        draft.unseen.custom_data = Some(custom_data);
    }
    profile::admit_system(model, (PREFIX, 58))?;
    profile::admit_storage(arm, model, size, &region, boots_anew)?;
    profile::admit_priority(model, size)?;
    profile::admit_identity(arm, draft, old)?;
    let (id, interface) = interface(draft, &draft.id.join("virtualMachines/model"))?;
    resources::draft(arm, &INTERFACE, &id, interface)?;
    capacity::check_order(arm, draft, size)
}

/// An instance's interface, as yet with no public addresses.
fn interface(set: &Resource, instance: &Id) -> Result<(Id, Value)> {
    let [template] = set.body.items(TEMPLATES) else { return Err(set.body.invalid(TEMPLATES, "one configuration")) };
    let mut body = json!({"location": set.location(), "properties": template["properties"]});
    for configuration in body.items_mut("/properties/ipConfigurations") {
        configuration.remove("/properties/publicIPAddressConfiguration");
    }
    body.remove("/properties/deleteOption");
    Ok((instance.join(&format!("networkInterfaces/{}", template.text("/name"))), body))
}

fn settle(arm: &mut Arm, id: &Id) -> Result<()> {
    let set = arm.store.require(id)?.clone();
    let wanted = set.body.at(CAPACITY).as_u64().unwrap_or_default() as usize;
    let mut instances: Vec<_> = arm.store.all(&INSTANCE).filter(|it| it.id.is_within(id)).cloned().collect();
    instances.sort_by_key(|instance| instance.unseen.number);
    for surplus in instances.split_off(wanted.min(instances.len())) {
        resources::discard(arm, &surplus.id);
    }
    let added = wanted - instances.len();
    for mut instance in instances {
        let is_latest = instance.unseen.custom_data == set.unseen.custom_data
            && instance.body.at(SIZE) == set.body.at("/sku/name")
            && instance.body["properties"]["storageProfile"] == set.body.at(MODEL)["storageProfile"];
        instance.body.set("/properties/latestModelApplied", is_latest);
        arm.store.insert(instance);
    }
    (0..added).map(|_| add_instance(arm, &set)).fold(Ok(()), Result::and)
}

fn add_instance(arm: &mut Arm, set: &Resource) -> Result<()> {
    let counter = &mut arm.store.require_mut(&set.id)?.unseen.next_instance;
    let number = std::mem::replace(counter, *counter + 1);
    let id = set.id.join(&format!("virtualMachines/{number}"));
    let (interface_id, mut interface) = interface(set, &id)?;
    let templates = set.body.items(&format!("{TEMPLATES}/0/properties/ipConfigurations"));
    for (configuration, template) in interface.items_mut("/properties/ipConfigurations").iter_mut().zip(templates) {
        let Some(public) = template.pointer("/properties/publicIPAddressConfiguration") else { continue };
        let names = format!("ipConfigurations/{}/publicIPAddresses/{}", template.text("/name"), public.text("/name"));
        let version = public.at("/properties/publicIPAddressVersion");
        let properties = json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": version});
        let body = json!({"location": set.location(), "sku": {"name": "Standard"}, "properties": properties});
        create_now(arm, &PUBLIC_IP, &interface_id.join(&names), body)?;
        configuration.set("/properties/publicIPAddress", interface_id.join(&names).reference());
    }
    create_now(arm, &INTERFACE, &interface_id, interface).inspect_err(|_| resources::discard(arm, &id))?;

    let (model, zones) = (set.body.at(MODEL), set.body.items("/zones"));
    let properties = json!({
        "latestModelApplied": true,
        "vmId": new_guid(),
        "timeCreated": now(),
        "hardwareProfile": {"vmSize": set.body.at("/sku/name")},
        "storageProfile": model["storageProfile"],
        "osProfile": model["osProfile"],
        "networkProfile": {"networkInterfaces": [interface_id.reference()]},
    });
    let sku = json!({"name": set.body.at("/sku/name"), "tier": "Standard"});
    let mut body =
        json!({"location": set.location(), "instanceId": number.to_string(), "sku": sku, "properties": properties});
    body.remove(&format!("/properties{PREFIX}"));
    body.set("/properties/osProfile/computerName", format!("{}{}", model.text(PREFIX), base_36(number)));
    body.set("/properties/osProfile/customData", set.unseen.custom_data.clone());
    body.set("/zones", zones.iter().cycle().nth(number as usize).map(|zone| json!([zone])));
    body.set("/tags", set.body["tags"].clone());
    create_now(arm, &INSTANCE, &id, body)
}

/// Azure writes the letters in upper case.
fn base_36(number: u64) -> String {
    let digit = |place| char::from_digit((number / 36_u64.pow(place) % 36) as u32, 36);
    (0..6).rev().filter_map(digit).collect::<String>().to_ascii_uppercase()
}

/// The instances, the interfaces or the public addresses.
pub fn list_parts(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let owner = call.path.owner();
    arm.store.require(&owner)?;
    let is_listed =
        |it: &&Resource| it.id.is_within(&owner) && it.id.collection().eq_ignore_ascii_case(call.path.name());
    resources::page(arm, call, arm.store.everything().filter(is_listed), |part| resources::show(arm, part))
}

/// Of one instance by its path, or of those that the body names. Either lowers the capacity.
pub fn delete_instances(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let id = call.path.owner();
    let set = arm.store.require(&id)?;
    require!(!set.is_deleting(), 409, "OperationNotAllowed", "'{}' is marked for deletion.", id.name());
    let mut doomed = match call.path.is_resource() {
        true if arm.store.get(&call.path).is_none() => return Ok(Reply::empty(204)),
        true => vec![call.path.clone()],
        false => {
            let request = call.json()?;
            request
                .items("/instanceIds")
                .iter()
                .map(|it| id.join(&format!("virtualMachines/{}", it.text(""))))
                .collect()
        }
    };
    require!(
        !doomed.is_empty() && doomed.iter().all(|instance| arm.store.get(instance).is_some()),
        400,
        "InvalidParameter",
        "The provided instanceId is not an active Virtual Machine Scale Set VM instanceId."
    );
    doomed.sort();
    doomed.dedup();
    let body = &mut arm.store.require_mut(&id)?.body;
    body.set(CAPACITY, body.at(CAPACITY).as_u64().unwrap_or_default().saturating_sub(doomed.len() as u64));
    body.set(STATE, "Updating");
    doomed.iter().for_each(|instance| resources::discard(arm, instance));
    operations::accept(arm, &id, |arm, id| settle(arm, id).map(|()| Value::Null))
}
