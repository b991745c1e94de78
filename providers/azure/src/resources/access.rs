//! The controllers' managed identity, and a role for each of them in the cluster's resource group.
//!
//! Roles and assignments have no tags. Their GUIDs follow from the cluster's id, which is what marks them as its own.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Found, Progress, Resource, Result};

use super::part::Part;
use super::read_all;
use crate::account::Account;
use crate::arm::{Guid, Id, Record, covers, types};
use crate::settings::Settings;

pub const CLOUD_CONTROLLER: &str = "cloud-controller";
pub const DISK_DRIVER: &str = "disk-driver";
pub const AUTOSCALER: &str = "autoscaler";

/// Each controller's actions, one a line.
const ACTIONS: [(&str, &str); 3] = [
    (CLOUD_CONTROLLER, include_str!("../../roles/cloud-controller.txt")),
    (DISK_DRIVER, include_str!("../../roles/disk-driver.txt")),
    (AUTOSCALER, include_str!("../../roles/autoscaler.txt")),
];

pub struct Identity;

impl Part for Identity {
    const KIND: &'static str = "identity";
    const TYPE: &'static str = types::IDENTITY;

    fn names(settings: &Settings) -> Vec<String> {
        vec![settings.identity_name()]
    }
}

pub struct Roles(pub Arc<Account>);

impl Roles {
    pub fn properties(&self, controller: &str) -> Value {
        let Account { owner, group, .. } = &*self.0;
        let actions = ACTIONS.iter().filter(|(name, _)| *name == controller).flat_map(|(_, actions)| actions.lines());
        json!({
            // It must be unique in the tenant.
            "roleName": format!("talos-cloud {controller} of {} ({})", owner.name, owner.id),
            "description": description(&self.0),
            "type": "CustomRole",
            "permissions": [{"actions": actions.collect::<Vec<_>>()}],
            "assignableScopes": [group],
        })
    }
}

#[async_trait]
impl Resource for Roles {
    const KIND: &'static str = "role";
    /// Its properties.
    type Spec = Value;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        list(&self.0, types::ROLE).await
    }

    fn diff(&self, properties: &Value, role: &Record) -> Diff {
        if covers(&role.properties, properties) { Diff::Same } else { Diff::Update("its actions".to_owned()) }
    }

    async fn create(&self, name: &str, properties: &Value, progress: &Progress) -> Result<Record> {
        self.0.arm.put(&id(&self.0, types::ROLE, name), &json!({"properties": properties}), progress).await
    }

    async fn update(&self, properties: &Value, role: &Record, progress: &Progress) -> Result<Record> {
        self.0.arm.put(&self.0.id(types::ROLE, role.id.name()), &json!({"properties": properties}), progress).await
    }

    /// Its own id lies in the subscription, where the login may have no rights.
    async fn delete(&self, role: &Record, progress: &Progress) -> Result<()> {
        self.0.arm.delete(&self.0.id(types::ROLE, role.id.name()), progress).await
    }
}

#[derive(Clone)]
pub struct Grant {
    pub role: Id,
    pub principal: String,
}

pub struct Assignments(pub Arc<Account>);

impl Assignments {
    async fn put(&self, id: &Id, grant: &Grant, progress: &Progress) -> Result<Record> {
        let properties = json!({
            "roleDefinitionId": grant.role,
            "principalId": grant.principal,
            // With this, Azure does not look for an identity that its directory may not show yet.
            "principalType": "ServicePrincipal",
            "description": description(&self.0),
        });
        self.0.arm.put(id, &json!({"properties": properties}), progress).await
    }
}

#[async_trait]
impl Resource for Assignments {
    const KIND: &'static str = "role assignment";
    type Spec = Grant;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        list(&self.0, types::ASSIGNMENT).await
    }

    fn diff(&self, grant: &Grant, assignment: &Record) -> Diff {
        match assignment.text("/principalId").eq_ignore_ascii_case(&grant.principal) {
            true => Diff::Same,
            false => Diff::Update("the identity is a new one".to_owned()),
        }
    }

    async fn create(&self, name: &str, grant: &Grant, progress: &Progress) -> Result<Record> {
        self.put(&id(&self.0, types::ASSIGNMENT, name), grant, progress).await
    }

    /// An assignment cannot be changed.
    async fn update(&self, grant: &Grant, assignment: &Record, progress: &Progress) -> Result<Record> {
        self.delete(assignment, progress).await?;
        self.put(&assignment.id, grant, progress).await
    }

    async fn delete(&self, assignment: &Record, progress: &Progress) -> Result<()> {
        self.0.arm.delete(&assignment.id, progress).await
    }
}

fn id(account: &Account, resource_type: &str, controller: &str) -> Id {
    let guid = Guid::derived_from(&format!("{} {resource_type} {controller}", account.owner.id));
    account.id(resource_type, &guid.to_string())
}

fn description(account: &Account) -> String {
    format!("Made by talos-cloud for the cluster {}, whose id is {}", account.owner.name, account.owner.id)
}

async fn list(account: &Account, resource_type: &str) -> Result<Vec<Found<Record>>> {
    if !account.has_group().await? {
        return Ok(Vec::new());
    }
    let read = |controller: &'static str| async move {
        let record = account.arm.get(&id(account, resource_type, controller)).await?;
        Ok(record.map(|state| Found::new(controller.to_owned(), Some(account.owner.id.clone()), state)))
    };
    read_all(Vec::from(ACTIONS.map(|(controller, _)| read(controller)))).await
}
