//! What every resource driver shares: the client, the place in Azure, and the cluster's marks.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use talos_cloud_core::{Environment, Error, Found, Owner, Result};
use talos_cloud_http::Dialer;

use crate::arm::{Arm, FORBIDDEN, Guid, Id, Record};
use crate::settings::Settings;
use crate::tags::{self, Tags, purpose};

const SUBSCRIPTION: &str = "AZURE_SUBSCRIPTION_ID";
/// How long after we made a group nobody else is taken to have used one of our names in it.
const GROUP_IS_NEW: Duration = Duration::from_mins(3);

pub struct Account {
    pub arm: Arm,
    pub dialer: Dialer,
    pub settings: Settings,
    pub owner: Owner,
    pub tenant: String,
    /// The cluster's resource group, which may not exist yet.
    pub group: Id,
    /// By kind: the names that were seen on what is not this cluster's.
    strangers: Mutex<BTreeMap<&'static str, Vec<String>>>,
    /// If this run made the group: when, and the ids that it has used since.
    new_group: Mutex<Option<(Instant, HashSet<Id>)>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subscription {
    subscription_id: Guid,
    #[serde(default)]
    display_name: String,
    tenant_id: String,
}

impl Account {
    pub async fn connect(settings: Settings, owner: &Owner, environment: &Environment) -> Result<Self> {
        let from_variable = || environment.get(SUBSCRIPTION).map(|text| Guid::try_from(text.to_owned()));
        let chosen = settings.subscription.clone().map(Ok).or_else(from_variable).transpose();
        let chosen = chosen.map_err(|error| error.context(SUBSCRIPTION))?;
        let dialer = Dialer::new(environment)?;
        let arm = Arm::new(environment, &dialer, chosen.as_ref())?;
        let subscription = subscription(&arm, chosen).await?;
        let arm = arm.in_subscription(environment, &subscription.subscription_id);
        Ok(Self {
            group: Id::subscriptions().join(subscription.subscription_id).child("resourceGroups", &settings.group),
            tenant: subscription.tenant_id,
            owner: owner.clone(),
            strangers: Mutex::default(),
            new_group: Mutex::default(),
            arm,
            dialer,
            settings,
        })
    }

    /// The id of a resource in the cluster's group.
    pub fn id(&self, resource_type: &str, name: &str) -> Id {
        self.group.all(resource_type).join(name)
    }

    /// Every kind asks this before it lists, and so a cluster that does not exist yet costs one read.
    pub async fn read_group(&self) -> Result<Option<Record>> {
        Ok(self.arm.get_together(&self.group).await?)
    }

    pub async fn has_group(&self) -> Result<bool> {
        Ok(self.read_group().await?.is_some())
    }

    /// All of a type in the cluster's group.
    pub async fn members(&self, resource_type: &str) -> Result<Vec<Record>> {
        if self.has_group().await? { self.arm.records(&self.group.all(resource_type)).await } else { Ok(Vec::new()) }
    }

    pub fn made_group(&self) {
        *lock(&self.new_group) = Some((Instant::now(), HashSet::new()));
    }

    /// Takes the id, if it is known to be free without a look.
    pub fn take_vacancy(&self, id: &Id) -> bool {
        lock(&self.new_group)
            .as_mut()
            .is_some_and(|(made, used)| made.elapsed() < GROUP_IS_NEW && used.insert(id.clone()))
    }

    /// The user's tags and the cluster's, as the controllers are told to set them too.
    pub fn shared_tags(&self) -> Tags {
        self.settings.tags.clone().of_cluster(&self.owner)
    }

    pub fn tags(&self) -> Tags {
        self.shared_tags().with(tags::PURPOSE, purpose::INFRASTRUCTURE)
    }

    /// Whether it is marked with the cluster's name, whatever the id, and with that purpose or with none.
    pub fn is_marked(&self, record: &Record, purpose: Option<&str>) -> bool {
        record.tags.get(tags::CLUSTER) == Some(self.owner.name.as_str()) && record.tags.get(tags::PURPOSE) == purpose
    }

    pub fn owns(&self, record: &Record) -> bool {
        record.tags.owner().as_ref() == Some(&self.owner.id)
    }

    pub fn saw_strangers(&self, kind: &'static str, names: Vec<String>) {
        lock(&self.strangers).insert(kind, names);
    }

    pub fn strangers_of(&self, kind: &str) -> Vec<String> {
        lock(&self.strangers).get(kind).cloned().unwrap_or_default()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn found(record: Record) -> Found<Record> {
    Found::new(record.name(), record.tags.owner(), record)
}

pub fn name_taken(kind: &str, name: &str) -> Error {
    Error::refused(format!("there is a {kind} named {name} that this cluster did not make"))
        .with_hint("give the cluster another name or another `azure.resourceGroup`")
}

async fn subscription(arm: &Arm, chosen: Option<Guid>) -> Result<Subscription> {
    if let Some(chosen) = &chosen {
        match arm.get_together(&Id::subscriptions().join(chosen)).await {
            Ok(Some(found)) => return Ok(found),
            Err(failure) if !failure.is(FORBIDDEN) => return Err(failure.into()),
            _ => {}
        }
    }
    let mut all: Vec<Subscription> = arm.list(&Id::subscriptions(), &[]).await?.unwrap_or_default();
    let names: Vec<_> = all.iter().map(|each| format!("{} ({})", each.subscription_id, each.display_name)).collect();
    let problem = match (chosen, all.len()) {
        (None, 1) => return Ok(all.remove(0)),
        (_, 0) => return Err(Error::input("the login has a role in no subscription")),
        (None, _) => "the login can see several subscriptions".to_owned(),
        (Some(chosen), _) => format!("the login cannot see the subscription {chosen}"),
    };
    Err(Error::input(problem).with_hint(format!("set `azure.subscription` or {SUBSCRIPTION} to: {}", names.join(", "))))
}
