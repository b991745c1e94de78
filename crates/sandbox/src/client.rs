//! Starts, uses and stops a sandbox that runs in the background.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use crate::control::{Contact, Lock, Operation, POLL_INTERVAL};
use crate::{Fault, History, Item, Latency, Request, create_private_folder};

const PATIENCE: Duration = Duration::from_secs(60);

/// All that the daemon inherits: enough to install and run its programs, and no cloud's credentials.
const INHERITED: &[&str] = &[
    "ALL_PROXY",
    "HOME",
    "HTTPS_PROXY",
    "NO_PROXY",
    "PATH",
    "RUST_BACKTRACE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TALOS_CLOUD_CACHE_DIR",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "all_proxy",
    "https_proxy",
    "no_proxy",
];

/// A handle on the sandbox in a folder. Dropping it leaves the sandbox running.
///
/// Its operations are those of [`Sandbox`](crate::Sandbox).
pub struct Client {
    contact: Contact,
    lock: Lock,
    http: reqwest::Client,
}

impl Client {
    /// The sandbox that runs in `dir`, if there is one.
    pub async fn connect(dir: impl AsRef<Path>) -> Option<Self> {
        let contact = Contact::read(dir.as_ref())?;
        // Without the lock the file is stale, and its port may be anyone's by now.
        let lock = Lock::daemon(dir.as_ref()).ok().filter(Lock::is_held)?;
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().ok()?;
        let client = Self { contact, lock, http };
        client.call::<()>(Operation::Ping).await.ok()?;
        Some(client)
    }

    /// The sandbox that runs in `dir`, or else a new one. `command` must call [`serve`](crate::serve) on `dir`.
    pub async fn start(dir: impl AsRef<Path>, command: Command) -> Result<Self> {
        let dir = dir.as_ref();
        create_private_folder(dir)?;
        let log = dir.join("sandbox.log");
        let starting = async {
            let turn = Lock::starter(dir)?;
            turn.acquire().await?;
            // A daemon that holds its lock and does not answer is starting or stopping.
            while Lock::daemon(dir)?.is_held() {
                if let Some(client) = Self::connect(dir).await {
                    return Ok(client);
                }
                sleep(POLL_INTERVAL).await;
            }
            fs::remove_file(Contact::file(dir)).ok();
            let mut daemon = detach(command, &log).context("cannot start the sandbox")?;
            loop {
                if let Some(client) = Self::connect(dir).await {
                    return Ok(client);
                }
                if let Some(status) = daemon.try_wait()? {
                    bail!("the sandbox ended as it started ({status}): {}", fs::read_to_string(&log)?.trim());
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let started = timeout(PATIENCE, starting).await;
        started.map_err(|_| anyhow!("the sandbox did not answer within {PATIENCE:?}; see {}", log.display()))?
    }

    /// The daemon's process id.
    pub fn pid(&self) -> u32 {
        self.contact.pid
    }

    pub async fn variables(&self, caller: Option<IpAddr>) -> Result<BTreeMap<String, String>> {
        self.call(Operation::Variables { caller }).await
    }

    pub async fn variables_of(&self, cluster: &str, caller: Option<IpAddr>) -> Result<BTreeMap<String, String>> {
        self.call(Operation::VariablesOf { cluster: cluster.to_owned(), caller }).await
    }

    pub async fn inventory(&self) -> Result<Vec<Item>> {
        self.call(Operation::Inventory).await
    }

    pub async fn requests(&self) -> Result<Vec<Request>> {
        self.call(Operation::Requests).await
    }

    pub async fn history(&self) -> Result<History> {
        self.call(Operation::History).await
    }

    pub async fn loopback_of_host(&self, host: &str) -> Result<Option<Ipv4Addr>> {
        self.call(Operation::LoopbackOfHost { host: host.to_owned() }).await
    }

    pub async fn loopback_in(&self, cluster: &str, host: &str) -> Result<Option<Ipv4Addr>> {
        self.call(Operation::LoopbackIn { cluster: cluster.to_owned(), host: host.to_owned() }).await
    }

    pub async fn set_latency(&self, latency: Latency) -> Result<()> {
        self.call(Operation::SetLatency(latency)).await
    }

    pub async fn seed(&self, file: &Value) -> Result<()> {
        self.call(Operation::Seed(file.clone())).await
    }

    pub async fn fault(&self, fault: Fault) -> Result<()> {
        self.call(Operation::Fault(fault)).await
    }

    /// Ends the sandbox, and returns once its programs have exited.
    pub async fn stop(self) -> Result<()> {
        // The daemon may be gone before its reply is out, so the lock is the judge.
        let reply = self.call::<()>(Operation::Stop).await;
        let released = async {
            while self.lock.is_held() {
                sleep(POLL_INTERVAL).await;
            }
        };
        if timeout(PATIENCE, released).await.is_err() {
            reply?;
            bail!("the sandbox, process {}, did not end within {PATIENCE:?}", self.pid());
        }
        Ok(())
    }

    async fn call<T: DeserializeOwned>(&self, operation: Operation) -> Result<T> {
        let Contact { address, token, .. } = &self.contact;
        let request = self.http.post(format!("http://{address}/")).bearer_auth(token).json(&operation);
        let exchange = async { request.send().await?.error_for_status()?.json::<Result<T, String>>().await };
        exchange.await.context("the sandbox does not answer")?.map_err(anyhow::Error::msg)
    }
}

/// In a process group of its own, the daemon does not get the terminal's Ctrl-C.
fn detach(mut command: Command, log: &Path) -> io::Result<Child> {
    let chosen: Vec<_> =
        command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))).collect();
    let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let log = File::create(log)?;
    command.env_clear().envs(inherited).envs(chosen).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    tokio::process::Command::from(command).process_group(0).spawn()
}
