//! Virtual machines, and availability sets.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::guest::{self, SIZE};
use super::profile::{self, DISK_SIZE, DISK_TYPE, EPHEMERAL};
use super::{BASE, DISK, Size, blob, capacity};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::id::Id;
use crate::json::Json;
use crate::kind::Kind;
use crate::resources::{self, keep_fixed, references};
use crate::store::{Resource, STATE};
use crate::{new_guid, now, operations};

const INTERFACES: &str = "/properties/networkProfile/networkInterfaces";
const OS_DISK: &str = "/properties/storageProfile/osDisk";
const FIXED: [&str; 12] = [
    "/zones",
    "/properties/availabilitySet",
    "/properties/osProfile/adminUsername",
    "/properties/osProfile/computerName",
    "/properties/osProfile/linuxConfiguration",
    "/properties/priority",
    "/properties/storageProfile/imageReference/id",
    "/properties/storageProfile/osDisk/diskSizeGB",
    "/properties/storageProfile/osDisk/managedDisk/id",
    "/properties/storageProfile/osDisk/name",
    "/properties/timeCreated",
    "/properties/vmId",
];

pub static MACHINE: Kind = Kind {
    name: "virtual_machine",
    resource_type: "Microsoft.Compute/virtualMachines",
    admit,
    settle,
    vanish,
    expand: guest::expand,
    ..BASE
};

pub static AVAILABILITY_SET: Kind = Kind {
    name: "availability_set",
    resource_type: "Microsoft.Compute/availabilitySets",
    api_version: BASE.api_version,
    statuses: [200, 200],
    admit: |_, draft, old| {
        draft.body.choose_or_first("/sku/name", &["Classic", "Aligned"])?;
        draft.body.default_to("/properties/platformUpdateDomainCount", 5);
        draft.body.default_to("/properties/platformFaultDomainCount", 3);
        draft.body.number("/properties/platformFaultDomainCount", 1..=2)?;
        keep_fixed(draft, old, &["/properties/platformFaultDomainCount"])
    },
    ..Kind::PLAIN
};

fn admit(arm: &mut Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    draft.body.remove("/properties/instanceView");
    keep_fixed(draft, old, &FIXED)?;
    let (size, region, name) = (Size::named(draft.body.text(SIZE))?, draft.location().to_owned(), draft.id.name());
    let before = old.and_then(|old| Size::named(old.body.text(SIZE)).ok());
    require!(
        before.is_none_or(|it| (it.arch(), it.is("nvme"), it.placement().is_some())
            == (size.arch(), size.is("nvme"), size.placement().is_some())),
        409,
        "OperationNotAllowed",
        "Unable to resize the VM '{name}', since the sizes differ in architecture, disk controller or local disk."
    );
    let properties = draft.body.place("/properties");
    let custom_data = profile::take_custom_data(properties)?;
    require!(
        old.is_none() || custom_data.is_none() || custom_data == draft.unseen.custom_data,
        409,
        "PropertyChangeNotAllowed",
        "Changing property 'osProfile.customData' is not allowed."
    );
    if old.is_none() {
        draft.unseen.custom_data = custom_data;
        properties.default_to("/osProfile/computerName", name);
        profile::admit_system(properties, ("/osProfile/computerName", 64))?;
        properties.set("/vmId", new_guid());
        properties.set("/timeCreated", now());
    }
    properties.remove("/osProfile/adminPassword");
    profile::admit_storage(arm, properties, size, &region, draft.unseen.guest.is_none())?;
    profile::admit_priority(properties, size)?;
    properties.set("/hardwareProfile/vmSize", size.name());
    properties.default_to("/storageProfile/dataDisks", json!([]));
    properties.default_to("/storageProfile/osDisk/name", format!("{name}_disk1_{:x}", draft.unseen.number));
    properties.choose_or_first("/storageProfile/osDisk/deleteOption", &["Detach", "Delete"])?;

    profile::admit_identity(arm, draft, old)?;
    check_place(arm, draft)?;
    if before.is_none_or(|before| before.name() != size.name()) {
        capacity::check_order(arm, draft, size)?;
    }
    Ok(())
}

fn check_place(arm: &Arm, draft: &Resource) -> Result<()> {
    let (zones, set) = (draft.body.items("/zones"), arm.store.follow(&draft.body, "/properties/availabilitySet"));
    require!(
        zones.len() + usize::from(!set.is_null()) <= 1,
        400,
        "BadRequest",
        "A virtual machine can be in one availability zone, or in an availability set."
    );
    let takes_managed_disks = set.is_null() || set.is("/sku/name", "Aligned");
    require!(
        takes_managed_disks,
        409,
        "OperationNotAllowed",
        "A VM with managed disks needs an Aligned availability set."
    );

    let [reference] = draft.body.items(INTERFACES) else { return Err(draft.body.invalid(INTERFACES, "one reference")) };
    let id = reference.target("").ok_or_else(|| draft.body.invalid(INTERFACES, "one reference"))?;
    let interface = arm.store.require(&id)?;
    interface.check_reservation(arm, Some(&draft.id))?;
    require!(
        interface.body.at("/properties/enableAcceleratedNetworking") != true
            || !Size::named(draft.body.text(SIZE))?.is("old"),
        400,
        "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
        "The size of {} is not compatible with Accelerated Networking on its network interface.",
        draft.id
    );
    for configuration in interface.configurations() {
        let own = arm.store.follow(configuration, "/properties/publicIPAddress").items("/zones");
        require!(
            own.len() != 1 || own == zones,
            400,
            "ComputeResourceZoneConstraintDoesNotMatchPublicIPAddressZoneConstraint",
            "The zone of {} is not that of its public IP address.",
            draft.id
        );
    }
    let disk = disk_id(draft);
    require!(
        draft.body.has(&format!("{OS_DISK}/managedDisk/id")) || arm.store.get(&disk).is_none(),
        409,
        "ConflictingUserInput",
        "Disk {} already exists in the resource group. Only CreateOption.Attach is supported.",
        disk.name()
    );
    Ok(())
}

fn disk_id(machine: &Resource) -> Id {
    machine.id.owner().join(&format!("providers/{}/{}", DISK.resource_type, machine.body.at(OS_DISK).text("/name")))
}

/// The disk is there even if the machine then fails.
fn settle(arm: &mut Arm, id: &Id) -> Result<()> {
    let mut machine = arm.store.require(id)?.clone();
    let (disk, properties) = (disk_id(&machine), machine.body.at("/properties"));
    if !properties.has(EPHEMERAL) && arm.store.get(&disk).is_none() {
        let own = json!({"osType": "Linux", "creationData": {"createOption": "Empty"}, "diskSizeGB": properties.at(DISK_SIZE)});
        let mut body = json!({"sku": {"name": properties.at(DISK_TYPE)}, "properties": own});
        ["/location", "/tags", "/zones"].into_iter().for_each(|field| body.set(field, machine.body.at(field).clone()));
        resources::create_now(arm, &DISK, &disk, body)?;
        let body = &mut arm.store.require_mut(&disk)?.body;
        body.set("/properties/creationData/createOption", "FromImage");
        machine.body.set(&format!("{OS_DISK}/managedDisk/id"), &disk.shouted());
    }
    machine.uses = references::resolve(&arm.store, &machine)?;
    arm.store.insert(machine);
    guest::provision(arm, id)
}

fn vanish(arm: &mut Arm, machine: &Resource) {
    let disks = machine.body.items("/properties/storageProfile/dataDisks").iter().chain([machine.body.at(OS_DISK)]);
    for disk in disks.filter(|disk| disk.is("/deleteOption", "Delete")).filter_map(|disk| disk.target("/managedDisk")) {
        resources::discard(arm, &disk);
    }
    for reference in machine.body.items(INTERFACES) {
        let Some(id) = reference.target("") else { continue };
        if reference.is("/properties/deleteOption", "Delete") {
            resources::discard(arm, &id);
        } else if let Some(interface) = arm.store.get_mut(&id) {
            interface.unseen.reserved = Some((machine.id.clone(), Instant::now()));
        }
    }
}

pub fn instance_view(arm: &mut Arm, call: &Call) -> Result<Reply> {
    Ok(Reply::ok(guest::view(arm.store.require(&call.path.owner())?)))
}

/// Start, restart, power off and deallocate.
pub fn switch(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (id, action) = (call.path.owner(), call.path.name().to_ascii_lowercase());
    let machine = arm.store.require_mut(&id)?;
    let is_running = machine.unseen.guest.as_ref().is_some_and(|guest| guest.power == "running");
    require!(
        !machine.is_deleting() && (action != "restart" || is_running),
        409,
        "OperationNotAllowed",
        "The operation '{action}' is not allowed on VM '{}' in its present state.",
        id.name()
    );
    machine.body.set(STATE, "Updating");
    operations::accept(arm, &id, move |arm, id| {
        settle(arm, id)?;
        if let Some(guest) = &mut arm.store.require_mut(id)?.unseen.guest {
            guest.boots += u64::from(action == "restart" || (action == "start" && guest.power != "running"));
            guest.power = match action.as_str() {
                "poweroff" => "stopped",
                "deallocate" => "deallocated",
                _ => "running",
            };
        }
        Ok(Value::Null)
    })
}

pub fn boot_diagnostics(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let machine = arm.store.require(&call.path.owner())?;
    if machine.body.at("/properties/diagnosticsProfile/bootDiagnostics/enabled") != true {
        return Err(ApiError::new(409, "OperationNotAllowed", "Boot diagnostics are not enabled for this VM."));
    }
    Ok(Reply::ok(json!({"serialConsoleLogBlobUri": blob::url(arm, machine.body.text("/properties/vmId"))})))
}
