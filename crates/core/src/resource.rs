use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{ClusterId, Cost, Error, Progress, Result};

/// A driver for one kind of cloud resource.
///
/// The engine decides what to call and when, bounds each step by a deadline, and looks the resource up again before
/// it retries any [error that may pass](crate::ErrorClass::may_pass). A run can be killed inside any call, so `diff`
/// must recognise every half-made state that `create` and `update` can leave.
#[async_trait]
pub trait Resource: Send + Sync + 'static {
    /// The name of this kind in plans and events.
    const KIND: &'static str;
    /// When the engine deletes one that is not declared.
    const LIFETIME: Lifetime = Lifetime::Cluster;
    /// How many times the usual deadline one of its steps may take.
    const PATIENCE: u32 = 1;

    /// What is wanted.
    type Spec: Send + Sync + 'static;
    /// What the cloud reports.
    type State: Send + Sync + 'static;

    /// Everything of this kind that is marked with the cluster's name, whatever its cluster id.
    async fn list(&self) -> Result<Vec<Found<Self::State>>>;

    /// The resource of that name. Where names are unique, return a stranger's too, so that the clash is reported.
    async fn find(&self, name: &str) -> Result<Option<Found<Self::State>>> {
        Ok(self.list().await?.into_iter().find(|found| found.name == name))
    }

    /// Compares what is wanted with what exists, without I/O.
    fn diff(&self, spec: &Self::Spec, state: &Self::State) -> Diff;

    /// Makes the resource and waits for that. It may leave the rest to `update`.
    async fn create(&self, name: &str, spec: &Self::Spec, progress: &Progress) -> Result<Self::State>;

    /// Moves the resource towards the spec and waits for that. It is called until `diff` is satisfied.
    async fn update(&self, spec: &Self::Spec, state: &Self::State, progress: &Progress) -> Result<Self::State>;

    /// One spec that serves two clusters which wait for the same cached resource, if one write can.
    fn combine(&self, _own: &Self::Spec, _other: &Self::Spec) -> Option<Self::Spec> {
        None
    }

    /// What deleting it destroys, for the plan, where its kind and name do not say.
    fn loss(&self, _state: &Self::State) -> String {
        String::new()
    }

    /// Who else still needs it. `down` then keeps it, even if asked to delete its kind.
    fn needed_by(&self, _state: &Self::State) -> Option<String> {
        None
    }

    /// What it costs, for the list of what stays after `down`, if the cloud tells.
    async fn cost(&self, _state: &Self::State) -> Option<Cost> {
        None
    }

    /// Marks it as the cluster's, if all that proves so is something that `down` deletes earlier. It is called before
    /// the first deletion, and may be repeated.
    async fn claim(&self, _state: &Self::State) -> Result<()> {
        Ok(())
    }

    /// Deletes the resource and waits until it is gone. One that is gone already is no error.
    async fn delete(&self, state: &Self::State, progress: &Progress) -> Result<()>;
}

/// When the engine deletes a resource that is not declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifetime {
    /// After the rest of `up`, and on `down`.
    Cluster,
    /// Once its node has left the cluster, and on `down`.
    Machine,
    /// Before the rest of `up`, and on `down`: it was left behind by an interrupted step.
    Scratch,
    /// On `down`, which lists it again when its turn comes, since the cluster's controllers make it.
    Spawned,
    /// The same, and only `down` looks for it. One that is listed with no owner may be the cluster's: it is kept, and
    /// reported.
    Unwatched,
    /// Only on `down --volumes`. It outlives its cluster, and passes to the next one of that name.
    Data,
    /// Only on `down --images`. It is shared between clusters and has no owner.
    Cached,
}

/// How a resource differs from its spec.
#[derive(Debug)]
pub enum Diff {
    /// It needs no write.
    Same,
    /// `update` can mend it. The text says what changes.
    Update(String),
    /// It cannot be mended in place.
    Refuse(Error),
}

/// A resource as the cloud listed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found<State> {
    /// The name that it is declared under.
    pub name: String,
    /// The cluster id that it is marked with.
    pub owner: Option<ClusterId>,
    /// What the cloud reports of it.
    pub state: State,
}

impl<State> Found<State> {
    /// `owner` is `None` if it has no cluster's mark.
    pub fn new(name: String, owner: Option<ClusterId>, state: State) -> Self {
        Self { name, owner, state }
    }
}

/// A spec or a state whose type only its driver knows.
#[doc(hidden)]
pub type Erased = Arc<dyn Any + Send + Sync>;

/// A [`Resource`] as the engine sees it. Every `Resource` is one, and nothing else may implement it.
#[async_trait]
pub trait Kind: Send + Sync {
    /// Its [`Resource::KIND`].
    fn name(&self) -> &'static str;
    /// Its [`Resource::LIFETIME`].
    fn lifetime(&self) -> Lifetime;
    #[doc(hidden)]
    fn patience(&self) -> u32;
    #[doc(hidden)]
    async fn list_erased(&self) -> Result<Vec<Found<Erased>>>;
    #[doc(hidden)]
    async fn find_erased(&self, name: &str) -> Result<Option<Found<Erased>>>;
    #[doc(hidden)]
    fn diff_erased(&self, spec: &Erased, state: &Erased) -> Result<Diff>;
    #[doc(hidden)]
    fn combine_erased(&self, own: &Erased, other: &Erased) -> Option<Erased>;
    #[doc(hidden)]
    fn loss_erased(&self, state: &Erased) -> String;
    #[doc(hidden)]
    fn needed_by_erased(&self, state: &Erased) -> Option<String>;
    #[doc(hidden)]
    async fn cost_erased(&self, state: &Erased) -> Option<Cost>;
    #[doc(hidden)]
    async fn claim_erased(&self, state: &Erased) -> Result<()>;
    #[doc(hidden)]
    async fn create_erased(&self, name: &str, spec: &Erased, progress: &Progress) -> Result<Erased>;
    #[doc(hidden)]
    async fn update_erased(&self, spec: &Erased, state: &Erased, progress: &Progress) -> Result<Erased>;
    #[doc(hidden)]
    async fn delete_erased(&self, state: &Erased, progress: &Progress) -> Result<()>;
}

#[async_trait]
impl<R: Resource> Kind for R {
    fn name(&self) -> &'static str {
        R::KIND
    }

    fn lifetime(&self) -> Lifetime {
        R::LIFETIME
    }

    fn patience(&self) -> u32 {
        R::PATIENCE
    }

    async fn list_erased(&self) -> Result<Vec<Found<Erased>>> {
        Ok(self.list().await?.into_iter().map(erase).collect())
    }

    async fn find_erased(&self, name: &str) -> Result<Option<Found<Erased>>> {
        Ok(self.find(name).await?.map(erase))
    }

    fn diff_erased(&self, spec: &Erased, state: &Erased) -> Result<Diff> {
        Ok(self.diff(restore(spec)?, restore(state)?))
    }

    fn combine_erased(&self, own: &Erased, other: &Erased) -> Option<Erased> {
        Some(Arc::new(self.combine(restore(own).ok()?, restore(other).ok()?)?))
    }

    fn loss_erased(&self, state: &Erased) -> String {
        restore(state).map(|state| self.loss(state)).unwrap_or_default()
    }

    fn needed_by_erased(&self, state: &Erased) -> Option<String> {
        self.needed_by(restore(state).ok()?)
    }

    async fn cost_erased(&self, state: &Erased) -> Option<Cost> {
        self.cost(restore(state).ok()?).await
    }

    async fn claim_erased(&self, state: &Erased) -> Result<()> {
        self.claim(restore(state)?).await
    }

    async fn create_erased(&self, name: &str, spec: &Erased, progress: &Progress) -> Result<Erased> {
        Ok(Arc::new(self.create(name, restore(spec)?, progress).await?))
    }

    async fn update_erased(&self, spec: &Erased, state: &Erased, progress: &Progress) -> Result<Erased> {
        Ok(Arc::new(self.update(restore(spec)?, restore(state)?, progress).await?))
    }

    async fn delete_erased(&self, state: &Erased, progress: &Progress) -> Result<()> {
        self.delete(restore(state)?, progress).await
    }
}

fn erase<State: Send + Sync + 'static>(found: Found<State>) -> Found<Erased> {
    Found { name: found.name, owner: found.owner, state: Arc::new(found.state) }
}

pub(crate) fn restore<T: 'static>(value: &Erased) -> Result<&T> {
    value.downcast_ref().ok_or_else(|| Error::permanent("two of the provider's resource drivers share one KIND"))
}

/// The cluster's resources, and the cached ones, as the cloud listed them.
#[derive(Clone, Default)]
pub struct Observed(BTreeMap<&'static str, Vec<Found<Erased>>>);

impl Observed {
    #[doc(hidden)]
    pub fn insert(&mut self, kind: &'static str, found: Vec<Found<Erased>>) {
        self.0.insert(kind, found);
    }

    #[doc(hidden)]
    pub fn of_kind(&self, kind: &str) -> &[Found<Erased>] {
        self.0.get(kind).map_or(&[], Vec::as_slice)
    }

    /// The name and state of each resource of a kind.
    pub fn all<R: Resource>(&self) -> impl Iterator<Item = (&str, &R::State)> {
        self.of_kind(R::KIND).iter().filter_map(|found| Some((found.name.as_str(), found.state.downcast_ref()?)))
    }

    /// The state of the resource of that kind and name.
    pub fn get<R: Resource>(&self, name: &str) -> Option<&R::State> {
        self.all::<R>().find_map(|(found, state)| (found == name).then_some(state))
    }
}
