//! Virtual machines, and the availability set that keeps control planes apart where there are no zones.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Diff, Found, Lifetime, Progress, Resource, Result};
use talos_cloud_http::Transport;

use super::launch::{Launches, Remains};
use super::part::Part;
use super::read_all;
use super::steps::vanished;
use crate::account::{Account, found};
use crate::arm::{Id, Life, Record, Storage, text, types};
use crate::settings::{RegionSettings, Settings};

const CONSOLE_LINES: usize = 30;

#[derive(Clone)]
pub struct Order {
    pub identity: Option<Id>,
    /// A machine that exists has none, so it depends on no image and no config.
    pub launches: Launches,
}

pub struct Machines(pub Arc<Account>);

#[async_trait]
impl Resource for Machines {
    const KIND: &'static str = "machine";
    const LIFETIME: Lifetime = Lifetime::Machine;
    /// Azure takes up to 40 minutes to give up on a boot.
    const PATIENCE: u32 = 3;
    type Spec = Order;
    type State = Record;

    async fn list(&self) -> Result<Vec<Found<Record>>> {
        let names = self.0.settings.regions.iter().flat_map(|region| region.nodes(|_| true)).collect();
        let listed = self.0.observe(Self::KIND, types::MACHINE, names).await?;
        Ok(read_all(listed.iter().map(|each| self.read(&each.id)).collect()).await?.into_iter().map(found).collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Record>>> {
        Ok(self.read(&self.0.id(types::MACHINE, name)).await?.map(found))
    }

    /// One that runs is left in the state Failed or Updating, which a volume's attachment can cause.
    fn diff(&self, order: &Order, machine: &Record) -> Diff {
        if matches!(machine.life(), Life::Creating | Life::Deleting) {
            Diff::Update(machine.activity())
        } else if !is_running(machine) {
            Diff::Update("it is not running, and will be started".to_owned())
        } else if order.missing_identity(machine).is_some() {
            Diff::Update("the controllers' identity".to_owned())
        } else {
            self.0.tag_change(machine)
        }
    }

    async fn create(&self, name: &str, order: &Order, progress: &Progress) -> Result<Record> {
        let id = self.0.id(types::MACHINE, name);
        if self.0.claim(Self::KIND, &id, progress).await?.is_none() {
            return order.launches.run(&self.0, &id, &self.0.tags(), || self.remains(&id), progress).await;
        }
        self.read(&id).await?.ok_or_else(vanished)
    }

    async fn update(&self, order: &Order, machine: &Record, progress: &Progress) -> Result<Record> {
        let (arm, id) = (&self.0.arm, &machine.id);
        if machine.life().is_passing() {
            return self.create(&machine.name(), order, progress).await;
        }
        if !is_running(machine) {
            // Any update makes Azure try a failed machine again.
            if machine.life() == Life::Failed {
                let profile = json!({"hardwareProfile": {"vmSize": size(machine)}});
                arm.patch(id, &json!({"properties": profile}), progress).await?;
            }
            arm.post(&id.join("start"), None, progress).await?;
        } else if let Some(wanted) = order.missing_identity(machine) {
            let mut identity = with_identity(wanted);
            if text(&machine.identity, "/type").contains("SystemAssigned") {
                identity["type"] = json!("SystemAssigned, UserAssigned");
            }
            arm.patch(id, &json!({"identity": identity}), progress).await?;
        } else {
            self.0.retag(machine, progress).await?;
        }
        self.read(id).await?.ok_or_else(vanished)
    }

    async fn delete(&self, machine: &Record, progress: &Progress) -> Result<()> {
        self.0.remove(machine, progress).await
    }
}

impl Machines {
    /// The end of the serial log.
    pub async fn console(&self, name: &str, progress: &Progress) -> Option<String> {
        let (account, action) = (&self.0, self.0.id(types::MACHINE, name).join("retrieveBootDiagnosticsData"));
        let links = account.arm.post(&action, None, progress).await.ok()?;
        let storage = Transport::new(&account.dialer, account.arm.pace, Storage).ok()?;
        let request = storage.request(Method::GET, text(&links, "/serialConsoleLogBlobUri").parse().ok()?);
        let log = String::from_utf8_lossy(&storage.exchange(request).await.ok()?.body).into_owned();
        // The blob is padded to whole pages.
        let log: String = log.chars().filter(|c| !c.is_control() || *c == '\n').collect();
        let lines: Vec<_> = log.trim_end().lines().collect();
        Some(lines[lines.len().saturating_sub(CONSOLE_LINES)..].join("\n"))
    }

    /// With its power state, which no list of a group's machines has.
    async fn read(&self, id: &Id) -> Result<Option<Record>> {
        Ok(self.0.arm.get_as(id, &[("$expand", "instanceView")]).await?)
    }

    async fn remains(&self, id: &Id) -> Result<Remains> {
        Ok(match self.read(id).await? {
            None => Remains::Nothing,
            Some(it) if self.0.owns(&it) && it.life() == Life::Failed && !is_running(&it) => Remains::Wreck,
            Some(_) => Remains::Running,
        })
    }
}

impl Order {
    fn missing_identity(&self, machine: &Record) -> Option<&Id> {
        let attached = machine.identity["userAssignedIdentities"].as_object();
        let is_attached =
            |id: &Id| attached.is_some_and(|all| all.keys().any(|it| it.eq_ignore_ascii_case(id.as_str())));
        self.identity.as_ref().filter(|id| !is_attached(id))
    }
}

pub fn with_identity(id: &Id) -> Value {
    json!({"type": "UserAssigned", "userAssignedIdentities": {id.as_str(): {}}})
}

pub fn size(machine: &Record) -> &str {
    machine.text("/hardwareProfile/vmSize")
}

fn is_running(machine: &Record) -> bool {
    let mut codes = machine.items("/instanceView/statuses").iter().map(|status| text(status, "/code"));
    match codes.find_map(|code| code.strip_prefix("PowerState/")) {
        Some(power) => matches!(power, "running" | "starting" | "unknown"),
        None => machine.life() != Life::Failed,
    }
}

pub struct AvailabilitySet;

impl Part for AvailabilitySet {
    const KIND: &'static str = "availability set";
    const TYPE: &'static str = types::AVAILABILITY_SET;

    fn names(settings: &Settings) -> Vec<String> {
        let regions = settings.regions.iter().filter(|region| region.has(Role::ControlPlane));
        regions.map(RegionSettings::availability_set).collect()
    }
}
