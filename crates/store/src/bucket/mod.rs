//! Objects in S3 or Azure Blob Storage. Nothing is ever deleted, and no write is unconditional.

mod connect;
mod failure;
mod slot;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use talos_cloud_core::{Environment, Error, Pace, Result};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use self::failure::Failure;
pub(crate) use self::slot::Slot;
use crate::location::Address;
use crate::{Location, lease};

const PROBE: &str = ".probe";
const NO_SUCH_ETAG: &str = "\"00000000000000000000000000000000\"";
const MAX_OBJECT_BYTES: u64 = 16 << 20;

/// A bucket that may never be used, so whose credentials are not looked for until it is.
pub(crate) struct Remote {
    address: Address,
    pub environment: Environment,
    pub lease: Duration,
    /// The tasks that renew and release its locks.
    pub keepers: TaskTracker,
    bucket: OnceLock<Result<Arc<Bucket>>>,
}

impl Remote {
    pub fn new(address: Address, environment: &Environment) -> Result<Self> {
        let (lease, keepers) = (lease::length(environment)?, TaskTracker::new());
        // A closed tracker still takes tasks, and can be waited for.
        keepers.close();
        Ok(Self { address, environment: environment.clone(), lease, keepers, bucket: OnceLock::new() })
    }

    pub fn location(&self) -> Location {
        self.address.location.clone()
    }

    pub fn bucket(&self) -> Result<Arc<Bucket>> {
        let connect = || {
            Ok(Arc::new(Bucket {
                client: connect::client(&self.address, &self.environment)?,
                address: self.address.clone(),
                pace: self.environment.pace,
                wants_bare_etags: AtomicBool::new(false),
                honours_conditions: OnceCell::new(),
            }))
        };
        self.bucket.get_or_init(connect).clone()
    }

    pub async fn settle(&self) {
        tokio::time::timeout(self.environment.pace.answer * 2, self.keepers.wait()).await.ok();
    }
}

pub(crate) struct Bucket {
    client: Box<dyn ObjectStore>,
    address: Address,
    pub pace: Pace,
    /// Some versions of Ceph send an ETag in quotes, and match it only without them.
    wants_bare_etags: AtomicBool,
    honours_conditions: OnceCell<()>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Object {
    pub bytes: Bytes,
    etag: String,
}

impl Bucket {
    /// `None` only if the server says that the bucket has no such object.
    pub async fn read(&self, key: &str) -> Result<Option<Object>> {
        let mut patience = Patience::new(self.pace);
        loop {
            match self.get(key).await {
                Ok(object) => return Ok(Some(object)),
                Err(failure) if failure.is_absence() => return Ok(None),
                Err(failure) => patience.pause(self.explain("read", key, failure)).await?,
            }
        }
    }

    /// The keys of all objects below `under`, starting there.
    pub async fn list(&self, under: &str) -> Result<Vec<String>> {
        let mut patience = Patience::new(self.pace);
        loop {
            match self.keys_below(under).await {
                Ok(keys) => return Ok(keys),
                Err(failure) => patience.pause(self.explain("list", under, failure)).await?,
            }
        }
    }

    /// Refuses a server that accepts a write whose condition is false: two runs would each think the lock theirs.
    pub async fn check_conditions(&self) -> Result<()> {
        let probe = || async {
            let is_taken_twice = self.accepts(None).await? && self.accepts(None).await?;
            if is_taken_twice || self.accepts(Some(NO_SUCH_ETAG)).await? {
                let location = &self.address.location;
                return Err(Error::refused(format!("the server of {location} ignores If-Match or If-None-Match"))
                    .with_hint("without conditional writes there is no lock: keep the state elsewhere"));
            }
            Ok(())
        };
        self.honours_conditions.get_or_try_init(probe).await.copied()
    }

    async fn accepts(&self, over: Option<&str>) -> Result<bool> {
        let mut patience = Patience::new(self.pace);
        loop {
            match self.put(PROBE, Bytes::from_static(b"talos-cloud tries conditional writes here.\n"), over).await {
                Ok(_) => return Ok(true),
                Err(failure) if failure.is_unmet_condition() => return Ok(false),
                Err(failure) => patience.pause(self.explain("write", PROBE, failure)).await?,
            }
        }
    }

    async fn get(&self, key: &str) -> Result<Object, Failure> {
        tracing::debug!(key, "reading from the bucket");
        let reply = self.client.get(&self.path(key)?).await?;
        if reply.meta.size > MAX_OBJECT_BYTES {
            return Err(Failure::Unusable("it is larger than the limit of 16 MiB".to_owned()));
        }
        let etag = reply.meta.e_tag.clone().ok_or_else(Failure::no_etag)?;
        Ok(Object { bytes: reply.bytes().await?, etag })
    }

    /// Writes over the version with that ETag, or where there is no object. Returns the new ETag.
    async fn put(&self, key: &str, bytes: Bytes, over: Option<&str>) -> Result<String, Failure> {
        tracing::debug!(key, "writing to the bucket");
        let is_bare = self.wants_bare_etags.load(Ordering::Relaxed);
        let mode = over.map_or(PutMode::Create, |etag| {
            let etag = if is_bare { etag.trim_matches('"') } else { etag };
            PutMode::Update(UpdateVersion { e_tag: Some(etag.to_owned()), version: None })
        });
        self.client.put_opts(&self.path(key)?, bytes.into(), mode.into()).await?.e_tag.ok_or_else(Failure::no_etag)
    }

    async fn keys_below(&self, under: &str) -> Result<Vec<String>, Failure> {
        tracing::debug!(under, "listing the bucket");
        let prefix = self.path(under)?;
        let objects: Vec<_> = self.client.list(Some(&prefix)).try_collect().await?;
        let below = objects.iter().filter_map(|object| object.location.prefix_match(&prefix));
        Ok(below.map(|parts| Key::from_iter(parts).to_string()).collect())
    }

    fn path(&self, key: &str) -> Result<Key, Failure> {
        let path = Key::parse(format!("{}/{key}", self.address.prefix));
        path.map_err(|_| Failure::Unusable("no object can have that name".to_owned()))
    }

    fn explain(&self, verb: &str, key: &str, failure: Failure) -> Error {
        failure
            .explain(&self.address.service)
            .context(format_args!("cannot {verb} {}", self.address.location.join(key)))
    }
}

/// Growing pauses between the attempts at one request, for a few times as long as an answer may take.
struct Patience {
    pause: Duration,
    ends: Instant,
}

impl Patience {
    fn new(pace: Pace) -> Self {
        Self { pause: pace.poll / 4, ends: Instant::now() + pace.answer * 3 }
    }

    /// Returns the error if another attempt is of no use, or too late.
    async fn pause(&mut self, error: Error) -> Result<()> {
        if !error.class().may_pass() || Instant::now() + self.pause > self.ends {
            return Err(error);
        }
        tracing::debug!(%error, "trying again");
        tokio::time::sleep(self.pause).await;
        self.pause = self.pause.mul_f64(rand::random_range(1.5..2.0));
        Ok(())
    }
}
