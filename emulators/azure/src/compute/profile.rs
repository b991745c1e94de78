//! The rules that a machine and a scale set's model share.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Size, gallery};
use crate::access::IDENTITY;
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::store::Resource;
use crate::{TENANT, new_guid};

pub const DISK_SIZE: &str = "/storageProfile/osDisk/diskSizeGB";
pub const DISK_TYPE: &str = "/storageProfile/osDisk/managedDisk/storageAccountType";
pub const EPHEMERAL: &str = "/storageProfile/osDisk/diffDiskSettings";
const IDENTITIES: &str = "/identity/userAssignedIdentities";
const RESERVED_USERS: &str = "administrator admin user user1 test user2 test1 user3 admin1 1 123 a actuser adm admin2 \
    aspnet backup console david guest john owner root server sql support support_388945a0 sys test2 test3 user4 user5";

/// Takes the custom data out, since no reply may show it.
pub fn take_custom_data(profile: &mut Value) -> Result<Option<String>> {
    let Value::String(text) = profile.remove("/osProfile/customData") else { return Ok(None) };
    require!(
        BASE64_STANDARD.decode(&text).is_ok_and(|bytes| bytes.len() <= 65_535),
        400,
        "InvalidParameter",
        "Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters."
    );
    Ok(Some(text))
}

/// `host_name` is the field of the name or of its prefix, with its longest length.
pub fn admit_system(profile: &mut Value, (field, longest): (&str, usize)) -> Result<()> {
    let (name, user) = (profile.text(field), profile.text("/osProfile/adminUsername"));
    let is_host_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    if !is_host_name || !(1..=longest).contains(&name.len()) {
        return Err(profile.invalid(field, &format!("a host name of at most {longest} characters")));
    }
    if user.is_empty() || RESERVED_USERS.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(user)) {
        return Err(profile.invalid("/osProfile/adminUsername", "a name that is not reserved"));
    }
    let (linux, path) = (profile.at("/osProfile/linuxConfiguration"), format!("/home/{user}/.ssh/authorized_keys"));
    for key in linux.items("/ssh/publicKeys") {
        if key.text("/path") != path {
            return Err(key.invalid("/path", &path));
        }
        require!(is_ssh_key(key.text("/keyData")), 400, "InvalidParameter", "The SSH key's keyData is invalid.");
    }
    let has_password = profile.has("/osProfile/adminPassword") && linux["disablePasswordAuthentication"] != true;
    require!(
        has_password || (linux["disablePasswordAuthentication"] == true && linux.has("/ssh/publicKeys/0")),
        400,
        "InvalidParameter",
        "Authentication using either SSH or by user name and password must be enabled in Linux profile."
    );
    require!(
        linux["provisionVMAgent"] != false || profile.at("/osProfile/allowExtensionOperations") != true,
        400,
        "InvalidParameter",
        "The property 'allowExtensionOperations' cannot be true when 'provisionVMAgent' is false."
    );
    profile.remove("/osProfile/adminPassword");
    Ok(())
}

/// Ed25519, or RSA from 2048 bits, judged by the length of its wire form.
fn is_ssh_key(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let (algorithm, bytes) = (words.next().unwrap_or_default(), words.next().map(|it| BASE64_STANDARD.decode(it)));
    let Some(Ok(bytes)) = bytes else { return false };
    let is_named = bytes.get(4..).is_some_and(|rest| rest.starts_with(algorithm.as_bytes()));
    is_named && matches!((algorithm, bytes.len()), ("ssh-ed25519", 51) | ("ssh-rsa", 277..))
}

/// The image is looked at only if `boots_anew`, since it may have been deleted since.
pub fn admit_storage(arm: &Arm, profile: &mut Value, size: Size, region: &str, boots_anew: bool) -> Result<()> {
    profile.choose("/storageProfile/osDisk/createOption", &["FromImage"])?;
    profile.set("/storageProfile/osDisk/osType", "Linux");
    if boots_anew {
        let version = gallery::usable_version(arm, profile, region)?;
        check_fit(&arm.store.require(&version.id.owner())?.body, size)?;
        let least = version.body.at(gallery::IMAGE_SIZE).as_u64().unwrap_or(1);
        profile.default_to(DISK_SIZE, least);
        require!(
            profile.number(DISK_SIZE, 1..=4095)? >= least,
            409,
            "OperationNotAllowed",
            "The specified disk size is smaller than the size of the corresponding disk in the VM image: {least} GB."
        );
    }
    let disk_type = profile.choose_or_first(DISK_TYPE, &["Standard_LRS", "StandardSSD_LRS", "Premium_LRS"])?;
    require!(
        disk_type != "Premium_LRS" || !size.is("no-premium"),
        400,
        "InvalidParameter",
        "Requested operation cannot be performed because the VM size {} does not support the storage account type.",
        size.name()
    );
    if profile.has(EPHEMERAL) { admit_ephemeral(profile, size) } else { Ok(()) }
}

fn check_fit(image: &Value, size: Size) -> Result<()> {
    let name = size.name();
    let (architecture, generation) =
        (image.text("/properties/architecture"), image.text("/properties/hyperVGeneration"));
    require!(
        architecture == size.architecture(),
        400,
        "BadRequest",
        "Cannot create a VM of size '{name}' because this VM size only supports a CPU Architecture of '{}', but an \
         image or disk with CPU Architecture '{architecture}' was given.",
        size.architecture()
    );
    let boots = size.generations().contains(generation);
    require!(
        boots,
        400,
        "BadRequest",
        "The selected VM size '{name}' cannot boot Hypervisor Generation '{generation}'."
    );
    require!(
        !size.is("nvme") || gallery::declares_nvme(image),
        400,
        "InvalidParameter",
        "The VM size '{name}' cannot boot with OS image or disk. Please check that disk controller types supported by \
         the OS image or disk is one of the supported disk controller types for the VM size."
    );
    let is_generalized = image.is("/properties/osState", "Generalized");
    require!(is_generalized, 400, "InvalidParameter", "Parameter OSProfile is not allowed with a specialized image.");
    Ok(())
}

fn admit_ephemeral(profile: &mut Value, size: Size) -> Result<()> {
    profile.choose(&format!("{EPHEMERAL}/option"), &["Local"])?;
    profile.choose("/storageProfile/osDisk/caching", &["ReadOnly"])?;
    let pointer = format!("{EPHEMERAL}/placement");
    profile.default_to(&pointer, size.placement().filter(|placement| *placement != "NvmeDisk"));
    let placement = profile.choose_or_first(&pointer, &["CacheDisk", "ResourceDisk", "NvmeDisk"])?;
    let room = size.room_in(placement);
    require!(
        profile.at(DISK_SIZE).as_u64() <= Some(room),
        400,
        "NotSupported",
        "OS disk of Ephemeral VM with size greater than {room} GB is not allowed for VM size {} when the \
         DiffDiskPlacement is {placement}.",
        size.name()
    );
    Ok(())
}

pub fn admit_priority(profile: &mut Value, size: Size) -> Result<()> {
    if !profile.has("/priority") || profile.choose("/priority", &["Regular", "Spot"])? == "Regular" {
        let is_plain = !profile.has("/evictionPolicy") && !profile.has("/billingProfile");
        require!(is_plain, 400, "InvalidParameter", "An eviction policy or a price can be set only on Azure Spot.");
        return Ok(());
    }
    require!(!size.is("old"), 409, "SkuNotAvailable", "The VM size {} is not supported for Azure Spot.", size.name());
    let policy = profile.choose_or_first("/evictionPolicy", &["Deallocate", "Delete"])?;
    require!(
        policy == "Delete" || !profile.has(EPHEMERAL),
        409,
        "OperationNotAllowed",
        "An Azure Spot VM with an ephemeral OS disk must have the eviction policy Delete."
    );
    Ok(())
}

pub fn admit_identity(arm: &Arm, draft: &mut Resource, old: Option<&Resource>) -> Result<()> {
    let body = &mut draft.body;
    let types = ["None", "UserAssigned", "SystemAssigned", "SystemAssigned, UserAssigned"];
    body.default_to("/identity", old.map(|old| old.body["identity"].clone()));
    if !body.has("/identity") || body.choose("/identity/type", &types)? == "None" {
        body.remove("/identity");
        return Ok(());
    }
    if body.text("/identity/type").starts_with("System") {
        body.default_to("/identity/principalId", new_guid());
        body.set("/identity/tenantId", TENANT);
    }
    let is_named = body.at(IDENTITIES).as_object().is_some_and(|all| !all.is_empty());
    if is_named != body.text("/identity/type").ends_with("UserAssigned") {
        return Err(body.invalid(IDENTITIES, "given if, and only if, the type is UserAssigned"));
    }
    for (id, entry) in body.pointer_mut(IDENTITIES).and_then(Value::as_object_mut).into_iter().flatten() {
        match arm.store.get(&Id::new(id)).filter(|identity| identity.kind == &IDENTITY) {
            Some(Resource { body, .. }) => {
                *entry = json!({"principalId": body["properties"]["principalId"], "clientId": body["properties"]["clientId"]});
            }
            None if entry.has("/clientId") => {}
            None => {
                return Err(ApiError::new(400, "FailedIdentityOperation", format!("Identity '{id}' was not found.")));
            }
        }
    }
    Ok(())
}
