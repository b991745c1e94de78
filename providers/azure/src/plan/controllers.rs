//! The identity that the cluster's controllers act as, with its roles.

use std::sync::Arc;

use serde_json::json;
use talos_cloud_core::{Handle, Result};

use super::existing::must_exist;
use super::{Planner, after};
use crate::arm::Id;
use crate::resources::access::{AUTOSCALER, Assignments, CLOUD_CONTROLLER, DISK_DRIVER, Grant, Identity, Roles};

pub struct Controllers {
    pub identity: Handle<Id>,
    /// Known only once the roles are assigned.
    pub client_id: Handle<String>,
}

impl Planner<'_> {
    pub(super) async fn controllers(&mut self) -> Result<Controllers> {
        let (account, settings) = (self.account, &self.account.settings);
        if let Some(id) = &settings.identity {
            let identity =
                must_exist(account, id).await.map_err(|error| error.at(self.spec.place_in_block(&["identity"])))?;
            let client_id = Handle::known(identity.text("/clientId").to_owned());
            return Ok(Controllers { identity: Handle::known(id.clone()), client_id });
        }
        let identity = self.part::<Identity>(&settings.home, &settings.identity_name(), json!({}), &[]);
        let (roles, assignments) = (Arc::new(Roles(account.clone())), Arc::new(Assignments(account.clone())));
        let mut granted = Vec::new();
        for (name, is_used) in
            [(CLOUD_CONTROLLER, true), (DISK_DRIVER, settings.csi), (AUTOSCALER, settings.autoscales())]
        {
            if is_used {
                let role = self.graph.declare(&roles, name, after([self.group.clone()], roles.properties(name)));
                let grant = role.zip(&identity).map(|(role, identity)| Grant {
                    role: role.id,
                    principal: identity.text("/principalId").to_owned(),
                });
                granted.push(self.graph.declare(&assignments, name, grant));
            }
        }
        let mut subnets = settings.regions.iter().flat_map(|region| region.subnets.iter().flatten());
        if subnets.any(|(_, id)| id.group() != account.group) {
            self.notes.push(format!(
                "the controllers' roles end at the cluster's resource group: Services and autoscaling need the \
                 identity {} to be a Network Contributor of the existing subnets",
                settings.identity_name()
            ));
        }
        Ok(Controllers {
            identity: identity.map(|identity| identity.id),
            client_id: identity.zip(&Handle::all(granted)).map(|(identity, _)| identity.text("/clientId").to_owned()),
        })
    }
}
