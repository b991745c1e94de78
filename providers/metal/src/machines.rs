//! The listed machines as the engine sees them: it can observe them and give them back, but not make them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::future::{join, join_all};
use serde_json::Value;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{
    ClusterId, Diff, Error, ErrorClass, Found, LeavingNode, Lifetime, NodeName, Owner, Progress, Resource, Result,
};
use talos_cloud_talos_api::Inventory;
use tokio::time::Instant;

use crate::patches;
use crate::probe::{Answer, Prober};
use crate::settings::{Member, Settings};

/// How many times `pace.poll` a machine that has not answered yet may take to do so: two minutes.
const SILENCE: u32 = 240;
/// How many times `pace.answer` a machine gets to act on a reset that it accepted, before it is sent again.
const PATIENCE: u32 = 12;

/// The machines in the file, how each stood when it was last observed, and those that are leaving.
pub struct Site {
    pub settings: Settings,
    pub prober: Prober,
    pub leaving: Vec<LeavingNode>,
    owner: ClusterId,
    seen: Mutex<BTreeMap<NodeName, Standing>>,
}

#[derive(Clone)]
pub enum Standing {
    /// In maintenance mode.
    Free(Result<Inventory>),
    /// With the patches that its config took from the machine.
    Ours(Vec<Value>),
    Foreign,
    Silent(Error),
}

#[derive(Clone, Copy)]
pub struct Claimed {
    pub address: IpAddr,
    is_silent: bool,
    is_leaving: bool,
}

impl Site {
    pub fn new(settings: Settings, prober: Prober, owner: &Owner) -> Self {
        Self { settings, prober, leaving: owner.leaving.clone(), owner: owner.id.clone(), seen: Mutex::default() }
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.settings.members.iter().find(|member| member.name().as_str() == name)
    }

    pub fn observed(&self, member: &Member) -> Standing {
        let standing = self.seen().get(member.name()).cloned();
        standing.unwrap_or_else(|| Standing::Silent(Error::transient("it has not been looked at")))
    }

    /// The former member that had this one's address.
    pub fn predecessor(&self, member: &Member) -> Option<&LeavingNode> {
        self.leaving.iter().find(|node| node.address == member.address())
    }

    /// Any error means that it is silent.
    pub async fn look_at(&self, member: &Member) -> Result<Standing> {
        Ok(match self.prober.probe(member.address()).await? {
            Answer::Maintenance(client) => Standing::Free(client.inventory().await),
            Answer::Ours(client) => {
                Standing::Ours(patches::in_config(&self.settings, member, &client.machine_config().await?)?)
            }
            Answer::Foreign => Standing::Foreign,
        })
    }

    /// A machine that is starting refuses connections at once. It gets as long as one that ignores them.
    async fn patiently<T, F: Future<Output = Result<T>>>(&self, look: impl Fn() -> F) -> Result<T> {
        let (started, pace) = (Instant::now(), self.prober.pace);
        loop {
            match look().await {
                Err(_) if started.elapsed() < pace.answer => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pace.poll).await;
        }
    }

    /// A silent machine may hold the cluster's keys and data, so it counts until it shows otherwise.
    async fn claim(&self, member: &Member) -> Option<Found<Claimed>> {
        let standing = self.patiently(|| self.look_at(member)).await.unwrap_or_else(Standing::Silent);
        let is_silent = matches!(standing, Standing::Silent(_));
        let is_ours = matches!(standing, Standing::Ours(_)) || (is_silent && self.prober.has_keys());
        self.seen().insert(member.name().clone(), standing);
        let state = Claimed { address: member.address(), is_silent, is_leaving: false };
        (is_ours && self.predecessor(member).is_none()).then(|| self.found(member.name(), state))
    }

    async fn claim_leaving(&self, node: &LeavingNode) -> Option<Found<Claimed>> {
        let is_silent = match self.patiently(|| self.prober.probe(node.address)).await {
            Ok(Answer::Maintenance(_) | Answer::Foreign) => return None,
            answer => answer.is_err(),
        };
        Some(self.found(&node.name, Claimed { address: node.address, is_silent, is_leaving: true }))
    }

    fn found(&self, name: &NodeName, state: Claimed) -> Found<Claimed> {
        Found::new(name.to_string(), Some(self.owner.clone()), state)
    }

    fn seen(&self) -> MutexGuard<'_, BTreeMap<NodeName, Standing>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Workers are a kind of their own so that they are reset first, while control planes still sign their certificates.
pub type Workers = Machines<false>;
pub type ControlPlanes = Machines<true>;

pub struct Machines<const IS_CONTROL_PLANE: bool>(pub Arc<Site>);

#[async_trait]
impl<const IS_CONTROL_PLANE: bool> Resource for Machines<IS_CONTROL_PLANE> {
    const KIND: &'static str = if IS_CONTROL_PLANE { "control-plane" } else { "worker" };
    const LIFETIME: Lifetime = Lifetime::Machine;

    type Spec = ();
    type State = Claimed;

    async fn list(&self) -> Result<Vec<Found<Claimed>>> {
        let (site, is_of_kind) = (&self.0, |role| (role == Role::ControlPlane) == IS_CONTROL_PLANE);
        let members = site.settings.members.iter().filter(|member| is_of_kind(member.node.role));
        let leaving = site.leaving.iter().filter(|node| is_of_kind(node.role));
        let members = join_all(members.map(|member| site.claim(member)));
        let (members, leaving) = join(members, join_all(leaving.map(|node| site.claim_leaving(node)))).await;
        Ok(members.into_iter().chain(leaving).flatten().collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Claimed>>> {
        let site = &self.0;
        Ok(match (site.member(name), site.leaving.iter().find(|node| node.name.as_str() == name)) {
            (Some(member), _) => site.claim(member).await,
            (None, Some(node)) => site.claim_leaving(node).await,
            (None, None) => None,
        })
    }

    fn diff(&self, (): &(), _: &Claimed) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Claimed> {
        Err(Error::permanent("a machine on metal cannot be created"))
    }

    async fn update(&self, (): &(), machine: &Claimed, _: &Progress) -> Result<Claimed> {
        Ok(*machine)
    }

    fn loss(&self, machine: &Claimed) -> String {
        let data = if IS_CONTROL_PLANE { "etcd, images and pods' files" } else { "images and pods' files" };
        let doubt = if machine.is_silent { ", which does not answer now" } else { "" };
        format!(
            "{}{doubt}: wipes STATE (its config) and EPHEMERAL ({data}), then reboots into maintenance mode; \
             Talos stays installed and data disks stay",
            machine.address
        )
    }

    /// Taking a dead machine out of the file is how a person says that it is gone for good.
    fn needed_by(&self, machine: &Claimed) -> Option<String> {
        (machine.is_leaving && machine.is_silent).then(|| {
            format!(
                "the file no longer has it and {} does not answer, so it may still hold keys and data",
                machine.address
            )
        })
    }

    async fn delete(&self, machine: &Claimed, progress: &Progress) -> Result<()> {
        let prober = &self.0.prober;
        let (started, mut has_answered) = (Instant::now(), false);
        let mut accepted: Option<Instant> = None;
        loop {
            match prober.probe(machine.address).await {
                Ok(Answer::Maintenance(_) | Answer::Foreign) => return Ok(()),
                Ok(Answer::Ours(_)) if accepted.is_some_and(|at| at.elapsed() < prober.pace.answer * PATIENCE) => {}
                Ok(Answer::Ours(client)) => {
                    has_answered = true;
                    progress.note("wiping STATE and EPHEMERAL");
                    match client.reset("STATE", &["EPHEMERAL"]).await {
                        Ok(()) => accepted = Some(Instant::now()),
                        Err(error) if error.class().may_pass() => progress.note(error.message()),
                        Err(error) => return Err(error),
                    }
                }
                Err(error) if has_answered => {
                    progress.note(format!("waiting for maintenance mode: {}", error.message()));
                }
                Err(error) if started.elapsed() > prober.pace.poll * SILENCE => return Err(given_up(error)),
                Err(error) => progress.note(format!("waiting for it to answer: {}", error.message())),
            }
            tokio::time::sleep(prober.pace.poll * 2).await;
        }
    }
}

fn given_up(cause: Error) -> Error {
    let error = cause.context("it does not answer, and may still hold the cluster's keys and data");
    error.with_class(ErrorClass::TimedOut).with_hint(
        "the state is kept: switch the machine on and run the command again. If it is gone for good, remove it from the file",
    )
}
