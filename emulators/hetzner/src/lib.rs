//! An emulator of the Hetzner Cloud API and its rescue system.
//!
//! It serves one project, and is as unfriendly as the real API: it wants a token, pages its lists, counts requests,
//! takes its time over actions, and refuses what is locked, in use, sold out or over quota. It is stricter in one
//! way: it refuses request fields that it does not know. Servers and load balancers appear in the [`World`].
//!
//! ```no_run
//! # use talos_cloud_emulator_hetzner::{Hetzner, Options};
//! # use talos_cloud_emulator_world::World;
//! # async fn example() -> std::io::Result<()> {
//! let world = World::start().await?;
//! let hetzner = Hetzner::start(&world, Options::default()).await?;
//! let variables = [("HCLOUD_ENDPOINT", hetzner.endpoint()), ("HCLOUD_TOKEN", hetzner.token())];
//! # Ok(())
//! # }
//! ```

mod actions;
mod assumed;
mod bucket;
mod call;
mod catalogue;
mod cloud;
mod controller;
mod error;
mod gate;
mod labels;
mod mirror;
mod outsider;
mod project;
mod rescue;
mod resources;
mod routes;
mod seed;
mod table;
mod vip;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::Method;
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::response::IntoResponse;
use talos_cloud_emulator_world::{HttpService, Item, World};

use crate::bucket::Bucket;
use crate::call::Reply;
use crate::catalogue::{Listed, Location, ServerType};
use crate::cloud::Cloud;
use crate::controller::Controller;
use crate::error::ApiError;
use crate::gate::Gate;
use crate::project::Project;
pub use crate::routes::operations;
use crate::vip::Mover;

/// The name in the journal and the inventory.
const PROVIDER: &str = "hetzner";
/// Talos's name for this cloud.
const PLATFORM: &str = "hcloud";

/// How long things take.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Most actions. Creating a load balancer takes twice as long.
    pub action_time: Duration,
    /// How many times as long it takes to create a server.
    pub machine_factor: u32,
    /// How many times as long a snapshot takes.
    pub image_factor: u32,
    /// Until firewalls notice that a server was created, relabelled or deleted.
    pub selector_lag: Duration,
    /// Until a new resource shows in lists. It can be fetched by id at once.
    pub list_lag: Duration,
    /// From booting the rescue system until its SSH port opens.
    pub rescue_delay: Duration,
    /// From an ACPI request until the server obeys it.
    pub shutdown_delay: Duration,
}

impl Options {
    /// No waiting. A reply still shows its action as running, but the next request finds it finished.
    pub const INSTANT: Self = Self {
        action_time: Duration::ZERO,
        machine_factor: 2,
        image_factor: 4,
        selector_lag: Duration::ZERO,
        list_lag: Duration::ZERO,
        rescue_delay: Duration::ZERO,
        shutdown_delay: Duration::ZERO,
    };
}

impl Default for Options {
    fn default() -> Self {
        Self {
            action_time: Duration::from_millis(200),
            selector_lag: Duration::from_millis(800),
            rescue_delay: Duration::from_millis(500),
            shutdown_delay: Duration::from_millis(500),
            ..Self::INSTANT
        }
    }
}

/// How a sold-out server type looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The catalogue says that it is not available.
    Listed,
    /// The catalogue says that it is available, and only creating a server fails.
    Hidden,
}

/// A request and its reply. Bodies hold user data and passwords, so there is no `Debug`.
#[derive(Clone)]
pub struct Exchange {
    pub method: String,
    /// Starts with `/v1`.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub request: Vec<u8>,
    pub status: u16,
    pub reply: Vec<u8>,
}

/// A knob was given a name that the emulator does not have.
#[derive(Debug, thiserror::Error)]
#[error("the Hetzner emulator has no {what} called {name:?}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
}

/// A running emulator. It stops when its [`World`] shuts down.
#[derive(Clone)]
pub struct Hetzner {
    endpoint: String,
    cloud: Cloud,
    gate: Arc<Gate>,
}

impl Hetzner {
    pub async fn start(world: &World, options: Options) -> io::Result<Self> {
        let cloud = Cloud::new(Project::new(world.clone(), options));
        let gate = Arc::new(Gate::new());
        let service = HttpService {
            name: PROVIDER,
            is_write: |method, _| method != Method::GET,
            error: |status| Reply::from(ApiError::outage(status.as_u16())).into_response(),
        };
        let api = routes::router()
            .with_state(cloud.clone())
            .layer(from_fn_with_state(gate.clone(), gate::guard))
            .layer(from_fn_with_state(gate.clone(), gate::record));
        let api = world.intercept_http(service, api).layer(map_response_with_state(gate.clone(), gate::add_headers));
        let address = world.serve(api)?;
        world.spawn(cloud.clone().keep_time());
        world.register_controller(PLATFORM, Arc::new(Controller { cloud: cloud.clone(), gate: gate.clone() }));
        world.register_mover(PLATFORM, Arc::new(Mover { cloud: cloud.clone(), gate: gate.clone() }));
        Ok(Self { endpoint: format!("http://{address}/v1"), cloud, gate })
    }

    /// The value for `HCLOUD_ENDPOINT`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The value for `HCLOUD_TOKEN`.
    pub fn token(&self) -> &str {
        &self.gate.token
    }

    pub fn read_only_token(&self) -> &str {
        &self.gate.read_only_token
    }

    /// Everything that a client created and that still exists, with the primary IPs that came with it.
    pub fn inventory(&self) -> Vec<Item> {
        self.cloud.with(|project| project.tables().iter().flat_map(|table| table.inventory()).collect())
    }

    /// Every command line that a rescue system was sent, oldest first.
    pub fn rescue_commands(&self) -> Vec<String> {
        self.cloud.with(|project| project.rescue_commands.clone())
    }

    /// Changes how long things take from now on.
    pub fn set_options(&self, options: Options) {
        self.cloud.with(|project| project.options = options);
    }

    /// Makes creating a server of this type fail with `resource_unavailable`, in one location or in all.
    pub fn sell_out(&self, server_type: &str, location: Option<&str>, shortage: Shortage) -> Result<(), UnknownName> {
        let server_type = listed::<ServerType>(server_type)?;
        let locations = location.map(listed::<Location>).transpose()?.map_or(Location::ALL, std::slice::from_ref);
        self.cloud.with(|project| locations.iter().for_each(|at| project.stock.sell_out(server_type, at, shortage)));
        Ok(())
    }

    /// Undoes every [`Hetzner::sell_out`].
    pub fn restock(&self) {
        self.cloud.with(|project| project.stock = catalogue::Stock::default());
    }

    /// Limits how many there may be of a kind, named as in the inventory: `server`, `load_balancer` and so on.
    pub fn set_quota(&self, kind: &str, limit: usize) -> Result<(), UnknownName> {
        self.cloud.with(|project| {
            let known = project.tables().iter().map(|table| table.kind()).find(|known| *known == kind);
            project.quotas.insert(known.ok_or_else(|| UnknownName { what: "kind", name: kind.to_owned() })?, limit);
            Ok(())
        })
    }

    /// Leaves this many requests in the rate-limit bucket. It gains one a second, up to 3600.
    pub fn set_remaining_requests(&self, remaining: u64) {
        *lock(&self.gate.bucket) = Bucket::holding(remaining);
    }

    /// Makes the next action of this command, such as `create_server`, end with this error code and have no effect.
    pub fn fail_next_action(&self, command: &str, code: &str) {
        self.cloud.with(|project| project.actions.planned_failures.push((command.to_owned(), code.to_owned())));
    }

    /// Withdraws the planned failures that have met nothing yet, and counts them.
    pub fn withdraw_failures(&self) -> usize {
        self.cloud.with(|project| std::mem::take(&mut project.actions.planned_failures).len())
    }

    /// Keeps every exchange in memory from now on, except those that an injected fault stops before they arrive.
    pub fn record_exchanges(&self) {
        lock(&self.gate.exchanges).get_or_insert_default();
    }

    /// The exchanges recorded since the last call.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        lock(&self.gate.exchanges).as_mut().map(std::mem::take).unwrap_or_default()
    }
}

fn listed<L: Listed>(name: &str) -> Result<&'static L, UnknownName> {
    L::find(name).map_err(|_| UnknownName { what: L::NAME, name: name.to_owned() })
}

/// A panic in one request must not take the emulator with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random_text(length: usize) -> String {
    rand::distr::SampleString::sample_string(&rand::distr::Alphanumeric, &mut rand::rng(), length)
}
