//! An emulator of Azure: Resource Manager, the blob service that takes a disk's pages, and the Entra login.
//!
//! It is as unfriendly as the real services: tokens expire, lists come in pages that may be empty, ids change their
//! case, operations fail after they were accepted, and what is busy, in use, sold out or over a quota is refused.
//! Machines and load balancers appear in the [`World`], behind the rules, peerings and egress that were configured.
//!
//! ```no_run
//! # use talos_cloud_emulator_azure::{Azure, Options};
//! # use talos_cloud_emulator_world::World;
//! # async fn example() -> std::io::Result<()> {
//! let world = World::start().await?;
//! let azure = Azure::start(&world, Options::default()).await?;
//! std::process::Command::new("talos-cloud").arg("up").envs(azure.variables()).status()?;
//! # Ok(())
//! # }
//! ```

mod access;
mod arm;
mod compute;
mod controller;
mod error;
mod http;
mod id;
mod json;
mod kind;
mod knobs;
mod mirror;
mod network;
mod operations;
mod options;
mod outsider;
mod regions;
mod resources;
mod seed;
mod store;
mod subscriptions;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use talos_cloud_emulator_world::{Clocked, Item, World};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::arm::Arm;
use crate::controller::Controller;
use crate::http::Gate;
pub use crate::http::WRITES;
pub use crate::knobs::{Shortage, UnknownName};
use crate::mirror::Mirror;
pub use crate::options::Options;
use crate::store::Resource;

/// The name in the journal and the inventory, and Talos's name for the platform.
const PROVIDER: &str = "azure";
const TENANT: &str = "7a105000-0000-4000-8000-000000000001";
const SUBSCRIPTION: &str = "7a105000-0000-4000-8000-000000000002";
const CLIENT: &str = "7a105000-0000-4000-8000-000000000003";

type Cloud = Clocked<Arm>;

/// A request and its reply. Bodies hold secrets, so there is no `Debug`.
#[derive(Clone)]
pub struct Exchange {
    pub method: String,
    /// `management`, `login` or `blob`.
    pub host: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Names only.
    pub request_headers: Vec<String>,
    /// Empty for a disk's pages.
    pub request: Vec<u8>,
    pub status: u16,
    /// Names in lower case, with their values.
    pub reply_headers: Vec<(String, String)>,
    pub reply: Vec<u8>,
}

/// A running emulator. It stops when its [`World`] shuts down.
#[derive(Clone)]
pub struct Azure {
    origins: arm::Origins,
    gate: Arc<Gate>,
}

impl Azure {
    pub async fn start(world: &World, options: Options) -> io::Result<Self> {
        let (arm, mut mirror) = (Arm::new(world.clone(), options), Mirror::default());
        let cloud = Cloud::new(arm, Arm::catch_up, Arm::next_due, move |arm| mirror.update(arm));
        let gate = Arc::new(Gate::new(cloud.clone()));
        let origins = http::serve(world, &gate)?;
        cloud.with(|arm| arm.origins = origins.clone());
        world.spawn(cloud.clone().keep_time());
        world.register_controller(PROVIDER, Arc::new(Controller(cloud)));
        Ok(Self { origins, gate })
    }

    /// Resource Manager's origin, with no slash at the end.
    pub fn endpoint(&self) -> &str {
        &self.origins.management
    }

    /// The login's origin, with no slash at the end.
    pub fn authority(&self) -> &str {
        &self.origins.login
    }

    pub fn tenant(&self) -> &'static str {
        TENANT
    }

    pub fn subscription(&self) -> &'static str {
        SUBSCRIPTION
    }

    /// The endpoints, and the secret of an application that owns the subscription.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AZURE_RESOURCE_MANAGER_ENDPOINT", self.endpoint().to_owned()),
            ("AZURE_AUTHORITY_HOST", self.authority().to_owned()),
            ("AZURE_TENANT_ID", TENANT.to_owned()),
            ("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION.to_owned()),
            ("AZURE_CLIENT_ID", CLIENT.to_owned()),
            ("AZURE_CLIENT_SECRET", self.with(|arm| arm.login.secret.clone())),
        ]
    }

    /// What the login takes from that application in place of its secret.
    pub fn federated_token(&self) -> String {
        self.with(|arm| arm.login.assertion.clone())
    }

    /// A new bearer token, as the login would give it.
    pub fn token(&self) -> String {
        self.with(|arm| arm.login.issue(arm.options.token_life))
    }

    /// Everything that a client created and that still exists, less the parts of something else.
    pub fn inventory(&self) -> Vec<Item> {
        let item = |resource: &Resource| Item {
            provider: PROVIDER.to_owned(),
            kind: resource.kind.name.to_owned(),
            id: resource.id.to_string(),
            name: resource.id.name().to_owned(),
        };
        self.with(|arm| arm.store.everything().filter(|it| it.is_in_inventory()).map(item).collect())
    }

    /// Makes the subscription, subnets, identity, gallery and images that a cluster file names, unless they are there.
    pub fn seed(&self, file: &Value) {
        self.with(|arm| seed::seed(arm, file));
    }

    /// Keeps every exchange in memory from now on, except those that an injected fault stops before they arrive.
    pub fn record_exchanges(&self) {
        lock(&self.gate.exchanges).get_or_insert_default();
    }

    /// The exchanges recorded since the last call.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        lock(&self.gate.exchanges).as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn with<T>(&self, visit: impl FnOnce(&mut Arm) -> T) -> T {
        self.gate.cloud.with(visit)
    }
}

/// A panic in one request must not take the emulator with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn new_guid() -> String {
    let mut text = format!("{:032x}", rand::random::<u128>());
    [20, 16, 12, 8].into_iter().for_each(|place| text.insert(place, '-'));
    text
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn now() -> String {
    OffsetDateTime::now_utc().format(&Rfc3339).unwrap_or_default()
}
