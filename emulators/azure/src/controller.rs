//! What cloud-node-manager would report about its node.
//!
//! The real one needs only the metadata service. This is stricter, so that a rehearsal shows a cloud controller that
//! could not work: it answers only if the controller's config and rights are sound too.

use std::collections::BTreeMap;

use serde_json::Value;
use talos_cloud_emulator_world::{CloudController, Inquiry, NodeAddress, NodeFacts};

use crate::Cloud;
use crate::access::{IDENTITY, may};
use crate::arm::Arm;
use crate::compute::MACHINE;
use crate::id::Id;
use crate::json::Json;
use crate::mirror::{Host, hosts};
use crate::network::{private_address, public_address};
use crate::{CLIENT, TENANT};

pub struct Controller(pub Cloud);

impl CloudController for Controller {
    fn describe(&self, inquiry: &Inquiry) -> Result<NodeFacts, String> {
        let config = config(inquiry)?;
        self.0.with(|arm| {
            let host = hosts(&arm.store).find(|host| Some(host.id) == inquiry.host);
            let host =
                host.filter(|host| host.machine.body.is("/properties/osProfile/computerName", &inquiry.node_name));
            let host = host.ok_or_else(|| format!("instance not found: no machine is called {}", inquiry.node_name))?;
            check_places(arm, &config)?;
            check_rights(arm, &config, &host)?;
            Ok(facts(arm, &host, &inquiry.node_name))
        })
    }
}

fn config(inquiry: &Inquiry) -> Result<Value, String> {
    let flag = |name: &str| inquiry.flags.get(name).map(String::as_str);
    let is_read = flag("cloud-config") != Some("") || flag("enable-dynamic-reloading") == Some("true");
    let text = inquiry.cloud_config.as_ref().filter(|_| is_read).ok_or("the cloud controller finds no cloud config")?;
    let config: Value = serde_json::from_str(text).map_err(|_| "the cloud config is not JSON")?;
    if flag("configure-cloud-routes") != Some("false") && !config.has("/routeTableName") {
        return Err("cloud routes are on, and the cloud config names no route table".to_owned());
    }
    Ok(config)
}

fn check_places(arm: &Arm, config: &Value) -> Result<(), String> {
    let in_group = |key: &str, rest: String| {
        let group = config[key].as_str().unwrap_or(config.text("/resourceGroup"));
        Id::new(&format!(
            "/subscriptions/{}/resourceGroups/{group}/providers/Microsoft.Network/{rest}",
            config.text("/subscriptionId")
        ))
    };
    let subnet = format!("virtualNetworks/{}/subnets/{}", config.text("/vnetName"), config.text("/subnetName"));
    let group = format!("networkSecurityGroups/{}", config.text("/securityGroupName"));
    for id in [in_group("vnetResourceGroup", subnet), in_group("securityGroupResourceGroup", group)] {
        let found = arm.store.find(&id).filter(|(owner, _)| config.is("/location", owner.location()));
        found.ok_or_else(|| format!("the cloud config names {id}, which is not in its location"))?;
    }
    Ok(())
}

/// A seeded identity is taken to have its rights.
fn check_rights(arm: &Arm, config: &Value, host: &Host<'_>) -> Result<(), String> {
    if config["useManagedIdentityExtension"] != true {
        let is_known = config.is("/tenantId", TENANT)
            && config.is("/aadClientId", CLIENT)
            && config["aadClientSecret"] == arm.login.secret;
        return is_known.then_some(()).ok_or_else(|| "the cloud config holds no valid credentials".to_owned());
    }
    let wanted = config.text("/userAssignedIdentityID");
    let identity =
        arm.store.all(&IDENTITY).find(|it| it.body.is("/properties/clientId", wanted) || it.id == Id::new(wanted));
    let identity = identity.filter(|identity| {
        let attached =
            arm.store.all(&MACHINE).filter_map(|it| it.body.at("/identity/userAssignedIdentities").as_object());
        attached.flat_map(|all| all.keys()).any(|id| Id::new(id) == identity.id)
    });
    let identity =
        identity.ok_or("ManagedIdentityCredential: the requested identity is not assigned to this machine")?;
    let action = format!("{}/read", host.machine.kind.resource_type);
    match identity.unseen.is_seeded || may(arm, identity, &action, &host.machine.id) {
        true => Ok(()),
        false => Err(format!("AuthorizationFailed: the controller's identity may not perform {action}")),
    }
}

fn facts(arm: &Arm, host: &Host<'_>, name: &str) -> NodeFacts {
    let (id, region) = (&host.machine.id, host.machine.location());
    let addresses = host.interface.configurations().iter().flat_map(|configuration| {
        let public = public_address(arm.store.follow(configuration, "/properties/publicIPAddress"));
        private_address(configuration).map(NodeAddress::Internal).into_iter().chain(public.map(NodeAddress::External))
    });
    // Without a zone, the label holds the fault domain.
    let zone = host.machine.body.at("/zones/0").as_str().map_or("0".to_owned(), |zone| format!("{region}-{zone}"));
    let labels = [
        ("node.kubernetes.io/instance-type", host.guest.size.name()),
        ("topology.kubernetes.io/region", region.to_owned()),
        ("topology.kubernetes.io/zone", zone),
    ];
    let group = format!("/{}/", id.segment(3));
    NodeFacts {
        provider_id: format!("azure://{id}").replacen(&group, &group.to_ascii_lowercase(), 1),
        addresses: [NodeAddress::Hostname(name.to_owned())].into_iter().chain(addresses).collect(),
        labels: BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value))),
    }
}
