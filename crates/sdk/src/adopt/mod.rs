//! `adopt`: takes over a cluster that something else has built, and writes to none of its nodes.
//!
//! It finds the nodes, drafts what the file lacks, and then plans an `up` as if all that were saved and marked. Only
//! if that plan leaves every machine alone may anything be written.

mod draft;
mod heritage;
mod image;
mod keys;
mod patches;
mod pools;
mod record;
mod search;
mod source;
mod trial;

use std::path::{Path, PathBuf};

use serde::Serialize;
use talos_cloud_core::{Action, ClusterId, Error, Mark, Result};
use talos_cloud_engine::Change;
use talos_cloud_store::Locked;

use self::draft::Draft;
pub(crate) use self::heritage::{Heritage, scopes};
pub(crate) use self::record::Inheritance;
use self::trial::Trial;
use crate::cloud::Cloud;
use crate::state::State;
use crate::wait::until;
use crate::{Cluster, Plan};

/// A takeover that is planned and holds the state's lock.
#[must_use = "nothing changes until it is applied"]
pub struct Adopt {
    /// `None` for a cluster that is ours already.
    work: Option<Box<Work>>,
    plan: Plan,
    outcome: Adopted,
    lock: Locked,
}

struct Work {
    cluster: Cluster,
    cloud: Cloud,
    state: State,
    draft: Option<Draft>,
}

/// A cluster that has been taken over.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Adopted {
    /// It marks the cluster's resources from now on.
    pub id: ClusterId,
    /// Where the keys and patches are that the file lacks, if it lacks any.
    pub folder: Option<PathBuf>,
    /// What the next `up` will do. It restarts and deletes nothing.
    pub pending: Vec<Change>,
}

impl Cluster {
    /// Locks the state, and plans the takeover of the running cluster that the file describes. Nothing is written
    /// before [`Adopt::apply`].
    ///
    /// `secrets` is a `secrets.yaml` of talosctl's, a control plane's machine config, or a Terraform state file.
    pub async fn adopt(&self, secrets: &Path) -> Result<Adopt> {
        let bundles = source::read(secrets)?;
        let lock = self.lock_state().await?;
        let stored = self.load_state().await?;
        if let Some(state) = &stored {
            if !bundles.iter().any(|bundle| bundle.is_of_the_same_cluster_as(&state.secrets)) {
                let location = self.state_location();
                let error = Error::refused(format!("{location} is the state of a cluster with other keys"));
                return Err(error.with_hint("give the cluster to adopt another `name`, or another --state"));
            }
            let has_folder = self.definition.heritage.as_ref().is_some_and(|heritage| heritage.came_with(state));
            let is_whole = |record: &Inheritance| record.marks_due.is_none() && has_folder;
            if state.has_etcd() && state.inheritance.as_ref().is_none_or(is_whole) {
                let folder = self.definition.heritage.as_ref().map(|heritage| heritage.folder.clone());
                let outcome = Adopted { id: state.id.clone(), folder, pending: Vec::new() };
                return Ok(Adopt { work: None, plan: Plan::default(), outcome, lock });
            }
        }
        let trial = self.cancel.guard(Box::pin(self.try_adoption(bundles, stored.map(|state| state.id)))).await?;
        let Trial { cluster, cloud, state, draft, notes, pending } = trial;
        let folder = Heritage::folder_of(&cluster.definition);
        let mut changes = vec![Change::new(Action::Create, "state", self.state_location(), summary(&state))];
        changes.extend(draft.iter().flat_map(|draft| draft.changes(&folder)));
        changes.extend(
            marks_of(&state).iter().map(|it| Change::new(Action::Update, kind(&cloud, it), &it.name, &it.detail)),
        );
        let outcome = Adopted { id: state.id.clone(), folder: draft.is_some().then_some(folder), pending };
        let mut cluster = cluster;
        cluster.events = self.events.clone();
        let work = Some(Box::new(Work { cluster, cloud, state, draft }));
        Ok(Adopt { work, plan: Plan { changes, warnings: notes, ..Plan::default() }, outcome, lock })
    }
}

impl Adopt {
    /// The files that are written and the resources that are marked. Its warnings say what cannot be kept.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What the next `up` will still do.
    pub fn pending(&self) -> &[Change] {
        &self.outcome.pending
    }

    /// Saves the state, writes the files and marks the resources. It writes to no node.
    pub async fn apply(self) -> Result<Adopted> {
        let done = match &self.work {
            Some(work) => work.cluster.cancel.guard(self.lock.while_held(work.carry_out(&self.lock))).await,
            None => Ok(()),
        };
        self.lock.release().await;
        done.map(|()| self.outcome)
    }
}

impl Work {
    /// The state says that marks are due until the last write, so `up` waits for a killed run to be repeated.
    async fn carry_out(&self, lock: &Locked) -> Result<()> {
        let Self { cluster, cloud, state, draft } = self;
        lock.save(state).await?;
        let Some(draft) = draft else { return Ok(()) };
        if let Some(former) = draft.save(&Heritage::folder_of(&cluster.definition))? {
            cluster.events.warn(format!("what an earlier adoption wrote is now in {}", former.display()));
        }
        for mark in marks_of(state) {
            let progress = cluster.events.start(Action::Update, kind(cloud, mark), &mark.name);
            until(cluster.environment.pace, progress, || cloud.provider.mark(mark)).await?;
        }
        let mut finished = state.clone();
        finished.inheritance.iter_mut().for_each(|record| record.marks_due = None);
        lock.save(&finished).await
    }
}

pub(crate) fn marks_of(state: &State) -> &[Mark] {
    state.inheritance.as_ref().and_then(|record| record.marks_due.as_deref()).unwrap_or_default()
}

fn kind(cloud: &Cloud, mark: &Mark) -> &'static str {
    cloud.provider.kinds().iter().map(|kind| kind.name()).find(|name| *name == mark.kind).unwrap_or("resource")
}

fn summary(State { nodes, versions, config_contract, .. }: &State) -> String {
    let names: Vec<_> = nodes.keys().map(ToString::to_string).collect();
    let (talos, kubernetes) = (&versions.talos, &versions.kubernetes);
    format!("the keys of {}: Talos {talos}, Kubernetes {kubernetes}, config form {config_contract}", names.join(", "))
}
