//! Instances' primary VNICs, which hold their addresses. No list has them, so each is read once in a run.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde::Deserialize;
use talos_cloud_core::Result;
use tokio::sync::Mutex;

use super::instance::Instance;
use super::roster::{Entries, Roster};
use crate::account::Account;
use crate::client::{Entity, Life, Ocid, Record, Service};
use crate::pools::SubnetKind;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Vnic {
    pub private_ip: Option<Ipv4Addr>,
    pub subnet_id: Option<Ocid>,
    pub public_ip: Option<Ipv4Addr>,
    pub ipv6_addresses: Vec<Ipv6Addr>,
    pub nsg_ids: Vec<Ocid>,
    is_primary: Option<bool>,
}

impl Entity for Vnic {
    const COLLECTION: &'static str = "vnics";
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    instance_id: Ocid,
    vnic_id: Option<Ocid>,
}

pub struct Vnics {
    attached: Roster<Vec<Ocid>>,
    /// Those that have all their addresses, by instance.
    known: Mutex<BTreeMap<Ocid, Record<Vnic>>>,
}

impl Vnics {
    pub fn new() -> Self {
        Self { attached: Roster::new(), known: Mutex::default() }
    }

    /// `None` until it is attached.
    pub async fn of(&self, account: &Account, instance: &Record<Instance>) -> Result<Option<Record<Vnic>>> {
        let known = self.known.lock().await.get(&instance.id).cloned();
        if known.is_some() || !instance.life().is_alive() {
            return Ok(known);
        }
        for id in self.attached.get(account.client.pace, attached(account), &instance.id).await?.unwrap_or_default() {
            let vnic = account.client.look::<Vnic>(&id).await?;
            if let Some(vnic) = vnic.filter(|vnic| vnic.is_primary != Some(false) && vnic.private_ip.is_some()) {
                self.remember(instance, &vnic).await;
                return Ok(Some(vnic));
            }
        }
        Ok(None)
    }

    pub async fn remember(&self, instance: &Record<Instance>, vnic: &Record<Vnic>) {
        let lacks_address = instance.metadata.subnet_kind == SubnetKind::Public && vnic.public_ip.is_none();
        if instance.life() != Life::Changing && !lacks_address {
            self.known.lock().await.insert(instance.id.clone(), vnic.clone());
        }
    }
}

async fn attached(account: &Account) -> Result<Entries<Vec<Ocid>>> {
    let list = account.client.get(Service::Core, &["vnicAttachments"]).compartment(&account.compartment);
    let mut attached = Entries::<Vec<_>>::new();
    for each in list.all::<Record<Attachment>>().await?.iter().filter(|each| each.life() == Life::Ready) {
        if let Some(vnic) = &each.vnic_id {
            attached.entry(each.instance_id.clone()).or_default().push(vnic.clone());
        }
    }
    Ok(attached)
}
