//! An emulator of Oracle Cloud Infrastructure: Identity, Compute, virtual networking, network load balancers and
//! Object Storage.
//!
//! It serves one tenancy, and is as unfriendly as the real services: it verifies signatures, pages its lists,
//! throttles, hides what is new or forbidden behind a 404, keeps listing the dead, and refuses what is busy, in use,
//! sold out or over a limit. It is stricter in one way: it refuses request fields that it does not emulate.
//! Instances and load balancers appear in the [`World`], behind the rules and routes that were configured.
//!
//! ```no_run
//! # use talos_cloud_emulator_oci::{Oci, Options};
//! # use talos_cloud_emulator_world::World;
//! # async fn example() -> std::io::Result<()> {
//! let world = World::start().await?;
//! let oci = Oci::start(&world, "/tmp/rehearsal/oci", Options::default()).await?;
//! std::process::Command::new("talos-cloud").arg("up").envs(oci.variables()?).status()?;
//! # Ok(())
//! # }
//! ```

mod balancer;
mod compute;
mod controller;
mod error;
mod http;
mod identity;
mod knobs;
mod mirror;
mod network;
mod options;
mod outsider;
mod region;
mod seed;
mod storage;
mod store;
mod tenancy;
mod work;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::response::IntoResponse;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::Value;
use talos_cloud_emulator_world::{Clocked, HttpService, Item, World};

use crate::controller::Controller;
use crate::error::ApiError;
pub use crate::http::operations;
use crate::http::{Credentials, Gate, Reply};
pub use crate::knobs::{Place, Shortage, UnknownName};
use crate::mirror::Mirror;
pub use crate::options::Options;
use crate::region::Region;
use crate::store::Head;
use crate::tenancy::Tenancy;

/// The name in the journal and the inventory.
const PROVIDER: &str = "oci";
/// Talos's name for this cloud.
const PLATFORM: &str = "oracle";

type Cloud = Clocked<Tenancy>;

/// A request and its reply. Bodies hold user data, so there is no `Debug`.
#[derive(Clone)]
pub struct Exchange {
    pub method: String,
    /// The first label of the service's real host name.
    pub host: String,
    /// As the real service would see it, such as `/20160918/vcns`.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Names only.
    pub request_headers: Vec<String>,
    pub request: Vec<u8>,
    pub status: u16,
    pub reply_headers: Vec<String>,
    pub reply: Vec<u8>,
}

/// A running emulator. It stops when its [`World`] shuts down.
#[derive(Clone)]
pub struct Oci {
    endpoint: String,
    gate: Arc<Gate>,
}

impl Oci {
    /// The user's key and config go into `folder` when they are first asked for.
    pub async fn start(world: &World, folder: impl Into<PathBuf>, options: Options) -> io::Result<Self> {
        let (tenancy, mut mirror) = (Tenancy::new(world.clone(), options), Mirror::default());
        let cloud = Cloud::new(tenancy, Tenancy::catch_up, Tenancy::next_due, move |tenancy| mirror.update(tenancy));
        let gate = Arc::new(Gate::new(cloud.clone(), Credentials::new(folder.into())));
        let service = HttpService {
            name: PROVIDER,
            is_write: http::is_write,
            error: |status| Reply::from(ApiError::outage(status.as_u16())).into_response(),
        };
        let address = world.serve(world.intercept_http(service, http::router(gate.clone())))?;
        world.spawn(cloud.clone().keep_time());
        world.register_controller(PLATFORM, Arc::new(Controller(cloud)));
        Ok(Self { endpoint: format!("http://{address}/{{service}}/{{region}}"), gate })
    }

    /// A URL template. `{service}` is `iaas`, `identity`, `network-load-balancer-api` or `objectstorage`, and
    /// `{region}` any region's full name. The home region is us-ashburn-1.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The endpoint and an API key, for the region eu-frankfurt-1. They need no config file, so any profile name works.
    pub fn variables(&self) -> io::Result<Vec<(&'static str, String)>> {
        let files = self.gate.credentials.files()?;
        Ok(vec![
            ("TALOS_CLOUD_OCI_ENDPOINT", self.endpoint.clone()),
            ("OCI_CLI_TENANCY", identity::TENANCY.to_owned()),
            ("OCI_CLI_USER", identity::USER.to_owned()),
            ("OCI_CLI_FINGERPRINT", files.fingerprint),
            ("OCI_CLI_KEY_FILE", files.key.display().to_string()),
            ("OCI_CLI_REGION", Region::CONFIGURED.to_owned()),
        ])
    }

    /// A config file with the same API key as `DEFAULT`, and a session token as the profile `SESSION`.
    pub fn config_file(&self) -> io::Result<PathBuf> {
        self.gate.credentials.files().map(|files| files.config)
    }

    pub fn tenancy(&self) -> &'static str {
        identity::TENANCY
    }

    /// One below the tenancy, called `clusters`.
    pub fn compartment(&self) -> &'static str {
        identity::COMPARTMENT
    }

    /// Everything that a client created and that still exists, less tags and what came with something else.
    pub fn inventory(&self) -> Vec<Item> {
        let item = |Head { id, kind, name, .. }: &Head| Item {
            provider: PROVIDER.to_owned(),
            kind: (*kind).to_owned(),
            id: id.clone(),
            name: name.clone(),
        };
        self.with(|tenancy| {
            tenancy.store.everything().filter(|it| it.in_inventory()).map(|it| item(it.head())).collect()
        })
    }

    /// Makes the compartment, subnets, images and defined tags that a cluster file names, unless they are there.
    /// With `identity: false`, instances get the rights that the cloud controller needs.
    pub fn seed(&self, file: &Value) {
        self.with(|tenancy| seed::seed(tenancy, file));
    }

    /// Keeps every exchange in memory from now on, except those that an injected fault stops before they arrive.
    pub fn record_exchanges(&self) {
        lock(&self.gate.exchanges).get_or_insert_default();
    }

    /// The exchanges recorded since the last call.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        lock(&self.gate.exchanges).as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn with<T>(&self, visit: impl FnOnce(&mut Tenancy) -> T) -> T {
        self.gate.cloud.with(visit)
    }
}

/// A panic in one request must not take the emulator with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random_text(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length).to_lowercase()
}
