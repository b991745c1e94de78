//! References between resources: that they lead somewhere, that they hold their target, and that it shows them.

use serde_json::Value;

use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::store::{Resource, STATE, Store, Use};

/// The fields that hold a target in use, each with the collection that it must be in. An image or a peer may vanish.
const FIELDS: [(&str, &str); 16] = [
    ("availabilitySet", "availabilitySets"),
    ("backendAddressPool", "backendAddressPools"),
    ("backendAddressPools", "backendAddressPools"),
    ("frontendIPConfiguration", "frontendIPConfigurations"),
    ("frontendIPConfigurations", "frontendIPConfigurations"),
    ("loadBalancerBackendAddressPools", "backendAddressPools"),
    ("loadBalancerInboundNatRules", "inboundNatRules"),
    ("managedDisk", "disks"),
    ("natGateway", "natGateways"),
    ("networkInterfaces", "networkInterfaces"),
    ("networkSecurityGroup", "networkSecurityGroups"),
    ("probe", "probes"),
    ("publicIPAddress", "publicIPAddresses"),
    ("publicIpAddresses", "publicIPAddresses"),
    ("routeTable", "routeTables"),
    ("subnet", "subnets"),
];

/// In a resource of the first collection, users in any of the second show at this place. A plural is a list.
const USERS: [(&str, &str, &str); 10] = [
    ("availabilitySets", "virtualMachines", "/properties/virtualMachines"),
    ("backendAddressPools", "ipConfigurations", "/properties/backendIPConfigurations"),
    ("disks", "virtualMachines", "/managedBy"),
    ("natGateways", "subnets", "/properties/subnets"),
    ("networkInterfaces", "virtualMachines", "/properties/virtualMachine"),
    ("networkSecurityGroups", "networkInterfaces", "/properties/networkInterfaces"),
    ("networkSecurityGroups", "subnets", "/properties/subnets"),
    ("publicIPAddresses", "ipConfigurations frontendIPConfigurations", "/properties/ipConfiguration"),
    ("publicIPAddresses", "natGateways", "/properties/natGateway"),
    ("subnets", "ipConfigurations frontendIPConfigurations", "/properties/ipConfigurations"),
];

/// What only one holder may refer to, and the code for a second.
const EXCLUSIVE: [(&str, &str); 3] = [
    ("publicIPAddresses", "PublicIPAddressInUse"),
    ("networkInterfaces", "NicInUse"),
    ("disks", "OperationNotAllowed"),
];

/// A draft's references to others, if all of its references are sound.
pub fn resolve(store: &Store, draft: &Resource) -> Result<Vec<Use>> {
    let mut uses = Vec::new();
    collect(draft.body.at("/properties"), &draft.id, &mut uses)?;
    for Use { holder, target } in &uses {
        let found = match target.owner() == draft.id && draft.kind.is_network() {
            true => draft.part(target).map(|body| (draft, body)),
            false => store.find(target).filter(|(owner, body)| !owner.is_deleting() && !body.is(STATE, "Deleting")),
        };
        require!(
            found.is_some_and(|(owner, _)| owner.location() == draft.location()),
            400,
            "InvalidResourceReference",
            "Resource {target} referenced by resource {holder} was not found. Please make sure that the referenced \
             resource exists, and that both resources are in the same region."
        );
        let Some((_, code)) = EXCLUSIVE.iter().find(|(collection, _)| is_in(target, collection)) else { continue };
        let others = store.users(target).filter(|(user, _)| user.id != draft.id).map(|(_, it)| it);
        if let Some(other) = others.chain(&uses).find(|it| it.target == *target && it.holder != *holder) {
            let message = format!("Resource {holder} references {target}, which is in use by {}.", other.holder);
            return Err(ApiError::new(400, code, message));
        }
    }
    uses.retain(|it| draft.part(&it.target).is_none());
    Ok(uses)
}

fn collect(value: &Value, holder: &Id, uses: &mut Vec<Use>) -> Result<()> {
    let child = value.target("").filter(|id| value.has("/type") && id.is_within(holder));
    let holder = child.as_ref().unwrap_or(holder);
    for (key, inner) in value.as_object().into_iter().flatten() {
        let members = inner.as_array().map_or(std::slice::from_ref(inner), Vec::as_slice);
        if let Some((_, collection)) = FIELDS.iter().find(|(field, _)| field == key) {
            for target in members.iter().filter_map(|member| member.target("")) {
                require!(
                    is_in(&target, collection) && target.group().is_some(),
                    400,
                    "LinkedInvalidPropertyId",
                    "Property id '{target}' at '{key}' is invalid. Expect the fully qualified id of one of {collection}."
                );
                uses.push(Use { holder: holder.clone(), target });
            }
        }
        members.iter().try_for_each(|member| collect(member, holder, uses))?;
    }
    Ok(())
}

pub fn check_provisioned(store: &Store, draft: &Resource) -> Result<()> {
    let mut targets = draft.uses.iter().filter_map(|it| store.find(&it.target));
    match targets.all(|(_, body)| body.is(STATE, "Succeeded")) {
        true => Ok(()),
        false => Err(ApiError::retryable("ReferencedResourceNotProvisioned")),
    }
}

pub fn check_unused(store: &Store, id: &Id) -> Result<()> {
    let Some((_, Use { holder, target })) = store.users(id).find(|(user, _)| !user.id.is_within(id)) else {
        return Ok(());
    };
    let (status, code) = match target.collection().to_ascii_lowercase().as_str() {
        "backendaddresspools" if is_in(holder, "ipConfigurations") => (400, "LoadBalancerInUseByNetworkInterface"),
        "backendaddresspools" => (400, "LoadBalancerInUseByVirtualMachineScaleSet"),
        "natgateways" => (400, "CannotDeleteNatGatewayAssociatedToSubnet"),
        "networkinterfaces" => (400, "NicInUse"),
        "networksecuritygroups" => (400, "InUseNetworkSecurityGroupCannotBeDeleted"),
        "publicipaddresses" => (400, "PublicIPAddressCannotBeDeleted"),
        "subnets" => (400, "InUseSubnetCannotBeDeleted"),
        _ => (409, "OperationNotAllowed"),
    };
    Err(ApiError::new(status, code, format!("{} is in use by {holder} and cannot be deleted.", target.name())))
}

pub fn add_users(store: &Store, body: &mut Value) {
    let Some(id) = body.target("") else { return };
    for (_, collections, pointer) in USERS.iter().filter(|(collection, ..)| is_in(&id, collection)) {
        let holders = store.users(&id).filter(|(_, it)| it.target == id).map(|(_, it)| &it.holder);
        let mut holders = holders.filter(|holder| collections.split(' ').any(|it| is_in(holder, it))).peekable();
        let Some(first) = holders.peek() else { continue };
        let value = match *pointer {
            "/managedBy" => Value::from(&first.shouted()),
            "/properties/virtualMachines" => holders.map(|holder| holder.shouted().reference()).collect(),
            _ if pointer.ends_with('s') => holders.map(Id::reference).collect(),
            _ => first.reference(),
        };
        body.set(pointer, value);
    }
}

/// A client may send back what it read.
pub fn remove_users(body: &mut Value) {
    let Some(id) = body.target("") else { return };
    for (.., pointer) in USERS.iter().filter(|(collection, ..)| is_in(&id, collection)) {
        body.remove(pointer);
    }
}

fn is_in(id: &Id, collection: &str) -> bool {
    id.collection().eq_ignore_ascii_case(collection)
}
