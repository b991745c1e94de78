//! A client for the few OCI services that a cluster needs.

mod answer;
mod call;
mod credentials;
mod dialect;
mod endpoints;
mod key;
mod ocid;
mod profile;
mod record;
pub mod signing;
mod waiters;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use reqwest::Method;
use serde::Deserialize;
use talos_cloud_core::{ClusterId, Environment, Pace, Result};
use talos_cloud_http::{Commons, Dialer, Transport};
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::call::Call;
use self::credentials::Credentials;
use self::dialect::OciDialect;
pub use self::dialect::{is_forbidden, is_over_limit};
use self::endpoints::Endpoints;
pub use self::endpoints::{Region, Service};
pub use self::ocid::Ocid;
use self::profile::Profile;
pub use self::record::{Entity, Life, Record};

/// A throttled request keeps its place while it backs off, so the whole client slows down with it.
const REQUESTS_AT_ONCE: usize = 12;
/// How long a new resource may stay unseen, in polls: 10 s, and for Identity the 240 s that Oracle's Go SDK allows.
const SETTLING: u32 = 20;
const IDENTITY_SETTLING: u32 = 480;
/// How many reads in a row may still show something that is being deleted as it was.
const STALE_READS: u32 = 3;
/// A part of an image has this many times longer to be answered, for slow uplinks.
const UPLOAD_PATIENCE: u32 = 10;

type MakeTransport = Box<dyn FnOnce() -> Result<Transport<OciDialect>> + Send>;

pub struct Client {
    pub tenancy: Ocid,
    pub pace: Pace,
    /// What the tenancy's clusters share, in all regions.
    pub commons: Commons,
    endpoints: Endpoints,
    transport: Transport<OciDialect>,
    /// Most runs upload nothing, and a transport takes a while to make.
    uploads: LazyLock<Result<Transport<OciDialect>>, MakeTransport>,
    places: Semaphore,
    /// Keeps this cluster's retry tokens apart from others'.
    cluster: ClusterId,
    /// Until then, "not found" may mean "not yet visible".
    settled: Mutex<Instant>,
    /// What has been seen to end. A repeated retry token can still describe it as new.
    dead: Mutex<BTreeSet<Ocid>>,
}

impl Client {
    /// Loads the credentials and tries them. `profile` and `region` take the place of the OCI CLI's own choice.
    pub async fn connect(
        profile: Option<&str>,
        region: Option<&Region>,
        cluster: &ClusterId,
        environment: &Environment,
    ) -> Result<Self> {
        let profile = Profile::load(profile, environment)?;
        let credentials = Arc::new(Credentials::load(&profile)?);
        let region = match region {
            Some(region) => region.clone(),
            None => (profile.require("region").or_else(|error| profile.variable("OCI_REGION").ok_or(error))?)
                .read(|text| text.to_owned().try_into())?,
        };
        let (pace, mut patient) = (environment.pace, environment.clone());
        patient.pace.answer = pace.answer.saturating_mul(UPLOAD_PATIENCE);
        let endpoints = Endpoints::new(region, &credentials.tenancy, environment);
        let commons = Commons::new(environment, &[endpoints.realm(), credentials.tenancy.as_str()]);
        let in_region = commons.within(&endpoints.region.to_string());
        let mut client = Self {
            tenancy: credentials.tenancy.clone(),
            pace,
            commons,
            endpoints,
            transport: transport(environment, credentials.clone())?.sharing(&in_region),
            uploads: LazyLock::new(Box::new(move || transport(&patient, credentials))),
            places: Semaphore::new(REQUESTS_AT_ONCE),
            cluster: cluster.clone(),
            // A run that was killed a moment ago may have made something.
            settled: Mutex::new(Instant::now() + pace.poll * SETTLING),
            dead: Mutex::default(),
        };
        client.endpoints.home = client.home_region().await?;
        Ok(client)
    }

    pub fn region(&self) -> &Region {
        &self.endpoints.region
    }

    pub fn get(&self, service: Service, path: &[&str]) -> Call<'_> {
        Call::new(self, Method::GET, service, path)
    }

    pub fn post(&self, service: Service, path: &[&str]) -> Call<'_> {
        Call::new(self, Method::POST, service, path)
    }

    pub fn put(&self, service: Service, path: &[&str]) -> Call<'_> {
        Call::new(self, Method::PUT, service, path)
    }

    pub fn delete(&self, service: Service, path: &[&str]) -> Call<'_> {
        Call::new(self, Method::DELETE, service, path)
    }

    /// A user who may not ask has no rights in the tenancy either, and so no use for the answer.
    async fn home_region(&self) -> Result<Region> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Subscription {
            region_name: Region,
            is_home_region: bool,
        }

        let call = self.get(Service::Identity, &["tenancies", self.tenancy.as_str(), "regionSubscriptions"]);
        let subscriptions = call.optional::<Vec<Subscription>>().await.map_err(|error| {
            let near = self.region().correction();
            near.into_iter().fold(error, |error, near| error.with_hint(format!("did you mean the region `{near}`?")))
        })?;
        let home = subscriptions.into_iter().flatten().find(|each| each.is_home_region);
        Ok(home.map_or_else(|| self.region().clone(), |home| home.region_name))
    }

    pub fn note_if_dead<T>(&self, record: &Record<T>) {
        if !record.life().is_alive() {
            self.dead.lock().unwrap_or_else(PoisonError::into_inner).insert(record.id.clone());
        }
    }

    fn is_known_dead(&self, id: &Ocid) -> bool {
        self.dead.lock().unwrap_or_else(PoisonError::into_inner).contains(id)
    }

    fn note_creation(&self, service: Service) {
        let polls = if service == Service::HomeIdentity { IDENTITY_SETTLING } else { SETTLING };
        let mut settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner);
        *settled = (*settled).max(Instant::now() + self.pace.poll * polls);
    }

    fn settled(&self) -> Instant {
        *self.settled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn transport(environment: &Environment, credentials: Arc<Credentials>) -> Result<Transport<OciDialect>> {
    Transport::new(&Dialer::new(environment)?, environment.pace, OciDialect(credentials))
}
