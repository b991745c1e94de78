//! A node's network interface. It outlives a machine that is rebuilt, and so keeps the node's addresses.

use std::net::IpAddr;

use async_trait::async_trait;
use serde_json::{Value, json};
use talos_cloud_core::{Diff, Error, Progress, Result};

use super::part::{Part, Wanted};
use crate::account::Account;
use crate::arm::{Id, Record, covers, items, text, types};
use crate::settings::Settings;

const ADDRESS: &str = "privateIPAddress";
const METHOD: &str = "privateIPAllocationMethod";
const POOLS: &str = "loadBalancerBackendAddressPools";
const TAKEN: [&str; 2] = ["PrivateIPAddressInUse", "PrivateIPAddressIsAllocated"];

pub struct Interface;

impl Interface {
    /// Asks for that private address, or leaves the choice to Azure.
    pub fn set_address(body: &mut Value, address: Option<IpAddr>) {
        let configuration = body.pointer_mut("/properties/ipConfigurations/0/properties");
        let Some(configuration) = configuration.and_then(Value::as_object_mut) else { return };
        configuration.retain(|key, _| key != ADDRESS && key != METHOD);
        if let Some(address) = address {
            configuration.extend([(ADDRESS.to_owned(), json!(address)), (METHOD.to_owned(), json!("Static"))]);
        }
    }

    pub fn subnet(interface: &Record) -> Option<Id> {
        Id::referred_by(&primary(&interface.properties)["subnet"])
    }

    pub fn has_public_address(interface: &Record) -> bool {
        !primary(&interface.properties)["publicIPAddress"].is_null()
    }
}

#[async_trait]
impl Part for Interface {
    const KIND: &'static str = "interface";
    const TYPE: &'static str = types::INTERFACE;

    fn names(settings: &Settings) -> Vec<String> {
        settings.regions.iter().flat_map(|region| region.nodes(|_| true)).collect()
    }

    fn change(wanted: &Wanted, interface: &Record) -> Diff {
        let (wanted, network) = (with_address(wanted, None), |subnet: Id| subnet.parent());
        let configuration = primary(wanted.properties());
        if Self::subnet(interface).map(network) != Id::referred_by(&configuration["subnet"]).map(network) {
            let error = Error::refused("the file gives it a subnet of another network");
            return Diff::Refuse(error.with_hint("a cluster cannot change its network: put `subnets` back"));
        }
        let loses_address = Self::has_public_address(interface) && configuration["publicIPAddress"].is_null();
        if covers(&interface.properties, wanted.properties()) && !loses_address {
            return Diff::Same;
        }
        Diff::Update("its subnet, address, rules or load balancer".to_owned())
    }

    async fn make(account: &Account, id: &Id, wanted: &Wanted, progress: &Progress) -> Result<Record> {
        let former = text(primary(wanted.properties()), &format!("/{ADDRESS}"));
        match account.arm.put(id, &wanted.tagged(&account.tags()), progress).await {
            Err(error) if !former.is_empty() && TAKEN.iter().any(|code| error.message().contains(code)) => {
                progress.note(format!("something else has taken {former}, so it gets another address"));
                account.arm.put(id, &with_address(wanted, None).tagged(&account.tags()), progress).await
            }
            outcome => outcome,
        }
    }

    async fn mend(account: &Account, wanted: &Wanted, interface: &Record, progress: &Progress) -> Result<Record> {
        if matches!(Self::change(wanted, interface), Diff::Same) {
            // It has only failed, and stays in the pools of Services.
            return account.put_back(&interface.id, progress).await;
        }
        let stays = Self::subnet(interface) == Id::referred_by(&primary(wanted.properties())["subnet"]);
        let is_static = primary(&interface.properties)[METHOD] == "Static";
        let mut wanted = with_address(wanted, interface.private_address().filter(|_| stays && is_static));
        if stays {
            keep_service_pools(&mut wanted.body, interface, &account.settings);
        }
        account.arm.put(&interface.id, &wanted.tagged(&interface.tags), progress).await
    }
}

/// The cloud controller has put it into these. They make way for a load balancer of ours, as there can be only one.
fn keep_service_pools(body: &mut Value, interface: &Record, settings: &Settings) {
    let balancers = settings.service_balancers();
    let is_for_services = |pool: &&Value| {
        Id::referred_by(pool).is_some_and(|id| balancers.iter().any(|it| it.eq_ignore_ascii_case(id.parent().name())))
    };
    let configurations = body.pointer_mut("/properties/ipConfigurations").and_then(Value::as_array_mut);
    for wanted in configurations.into_iter().flatten().filter(|it| it["properties"][POOLS].is_null()) {
        let present = interface.items("/ipConfigurations").iter().filter(|it| it["name"] == wanted["name"]);
        let pools = present.flat_map(|it| items(&it["properties"][POOLS], "")).filter(is_for_services);
        wanted["properties"][POOLS] = pools.cloned().collect::<Value>();
    }
}

fn with_address(wanted: &Wanted, address: Option<IpAddr>) -> Wanted {
    let mut wanted = wanted.clone();
    Interface::set_address(&mut wanted.body, address);
    wanted
}

/// The properties of the IPv4 configuration.
fn primary(properties: &Value) -> &Value {
    let mut all = items(properties, "/ipConfigurations").iter().map(|each| &each["properties"]);
    all.find(|each| each["primary"] == true).unwrap_or(&Value::Null)
}
