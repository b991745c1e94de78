//! Launches an instance at the first of its offers that has room.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, ErrorClass, Progress, Result, Secret};
use tokio::sync::{Mutex, Semaphore};

use super::instance::{Birth, InstanceSpec, Instances, Node};
use crate::client::{Ocid, is_over_limit};
use crate::image::Boot;
use crate::pools::{PoolSettings, SubnetKind};
use crate::tags;

/// Launches are throttled hardest, and must not take every place in the client while they back off.
const LAUNCHES_AT_ONCE: usize = 4;

/// The queues for launching. Control planes have their own, since the whole cluster waits for them.
pub struct Launches {
    control_planes: Semaphore,
    workers: Semaphore,
    /// The limits that are used up, by pool and offer.
    limits: Mutex<BTreeMap<(String, String), Error>>,
}

impl Launches {
    pub fn new() -> Self {
        let queue = || Semaphore::new(LAUNCHES_AT_ONCE);
        Self { control_planes: queue(), workers: queue(), limits: Mutex::default() }
    }

    /// Sends the request in its turn, unless one just like it has met a limit meanwhile.
    async fn send<T>(&self, pool: &PoolSettings, offer: &Offer, request: impl Future<Output = Result<T>>) -> Result<T> {
        let queue = if pool.role == Role::ControlPlane { &self.control_planes } else { &self.workers };
        let (_turn, key) = (queue.acquire().await, (pool.name.clone(), offer.to_string()));
        if let Some(error) = self.limits.lock().await.get(&key) {
            return Err(error.clone());
        }
        let outcome = request.await;
        if let Some(error) = outcome.as_ref().err().filter(|error| is_over_limit(error)).cloned() {
            self.limits.lock().await.insert(key, error);
        }
        outcome
    }
}

#[derive(Clone)]
pub struct Order {
    /// Each with its subnet, in order of preference.
    pub offers: Vec<(Offer, Ocid)>,
    pub boot: Boot,
    pub birth: Birth,
    pub user_data: Option<Secret>,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub shape: String,
    /// For a flexible shape.
    pub size: Option<Size>,
    pub migrates_live: bool,
    pub domain: String,
    /// From 1. None leaves it to OCI.
    pub fault_domain: Option<usize>,
    pub address: Ipv4Addr,
    pub has_ipv6: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    pub ocpus: f64,
    #[serde(rename = "memoryInGBs")]
    pub memory: f64,
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.shape, self.domain.rsplit(':').next().unwrap_or_default())
    }
}

impl Offer {
    /// The error when none of these has room.
    pub fn none_in_stock<'a>(offers: impl Iterator<Item = &'a Self>, pool: &PoolSettings) -> Error {
        let mut tried: Vec<_> = offers.map(Self::to_string).collect();
        tried.dedup();
        let hint = format!(
            "try again later, or allow more: list other shapes in `type`, or domains in `oci.pools.{}.domains`",
            pool.name
        );
        Error::new(ErrorClass::OutOfCapacity, format!("OCI is out of capacity for {}", tried.join(" and ")))
            .with_hint(hint)
    }
}

impl Instances {
    pub(super) async fn launch(
        &self,
        name: &str,
        spec: &InstanceSpec,
        order: &Order,
        progress: &Progress,
    ) -> Result<Node> {
        let tags = spec.tags.clone().of_cluster(&self.account.owner).with(tags::NAME, name);
        for (offer, subnet) in &order.offers {
            progress.note(format!("launching a {offer}"));
            let attempt = async {
                let create = async { self.account.create(&tags, request(name, spec, order, offer, subnet)).await };
                let instance = self.launches.send(&spec.pool, offer, create).await?;
                let id = instance.id.clone();
                match self.settle(instance, progress).await? {
                    Some(node) => Ok(node),
                    None => {
                        let cause = self.account.client.cause_of_failure(&self.account.compartment, &id).await;
                        Err(cause.context("it was terminated while it was launched"))
                    }
                }
            };
            match attempt.await {
                Err(error) if error.class() == ErrorClass::OutOfCapacity => {}
                outcome => return outcome.map_err(|error| error.context(offer)),
            }
        }
        Err(Offer::none_in_stock(order.offers.iter().map(|(offer, _)| offer), &spec.pool))
    }
}

fn request(name: &str, spec: &InstanceSpec, order: &Order, offer: &Offer, subnet: &Ocid) -> Value {
    let mut metadata = json!(order.birth);
    metadata["user_data"] = json!(order.user_data.as_ref().map(|config| BASE64_STANDARD.encode(config.expose())));
    json!({
        "displayName": name,
        "availabilityDomain": offer.domain,
        "faultDomain": offer.fault_domain.map(|number| format!("FAULT-DOMAIN-{number}")),
        "shape": offer.shape,
        "shapeConfig": offer.size,
        "sourceDetails": {
            "sourceType": "image",
            "imageId": order.boot.image,
            "bootVolumeSizeInGBs": spec.pool.boot_volume_gb,
        },
        "createVnicDetails": {
            "displayName": name,
            "subnetId": subnet,
            "privateIp": offer.address,
            "assignPublicIp": spec.pool.subnet_kind == SubnetKind::Public,
            "assignIpv6Ip": offer.has_ipv6,
            "assignPrivateDnsRecord": false,
            "nsgIds": spec.security_groups,
        },
        "metadata": metadata,
        "launchOptions": {
            "firmware": order.boot.firmware,
            "bootVolumeType": "PARAVIRTUALIZED",
            "remoteDataVolumeType": "PARAVIRTUALIZED",
            "networkType": "PARAVIRTUALIZED",
        },
        "agentConfig": {"areAllPluginsDisabled": true, "isManagementDisabled": true, "isMonitoringDisabled": true},
        "instanceOptions": {"areLegacyImdsEndpointsDisabled": true},
        "availabilityConfig": {
            "isLiveMigrationPreferred": offer.migrates_live.then_some(true),
            "recoveryAction": "RESTORE_INSTANCE",
        },
    })
}
