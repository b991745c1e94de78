//! Clusters in one process take turns at a cached resource, so that one makes it and the others take what it made.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use talos_cloud_core::{ClusterName, Diff, Environment, Erased, Error, Kind, Lifetime, Progress, Result};
use tokio::sync::{MutexGuard, watch};

use crate::Engine;

/// One cluster's view of the place that holds its cached resources.
pub(crate) struct Cache {
    environment: Environment,
    place: String,
    cluster: ClusterName,
    /// When the cluster last began to observe. What others have made since is news to it.
    looked: Mutex<Instant>,
}

/// One cached resource, as all clusters know it.
#[derive(Default)]
struct Slot {
    turn: tokio::sync::Mutex<()>,
    news: watch::Sender<News>,
}

#[derive(Clone, Default)]
struct News {
    /// Who has the turn, or had it last.
    maker: Option<ClusterName>,
    /// The last turn has not ended well, so only the cloud knows what it left.
    is_in_doubt: bool,
    made: Option<(Instant, Erased)>,
    failure: Option<(Instant, Error)>,
    /// The specs of those that wait. Each lives as long as its step.
    wanted: Vec<Weak<Erased>>,
}

enum Waited<'a> {
    Served(Erased),
    Turn(MutexGuard<'a, ()>),
}

impl Engine {
    /// Takes turns with the environment's other clusters whose cached resources are in the same place.
    #[must_use]
    pub fn sharing(mut self, environment: &Environment, place: Option<String>, cluster: &ClusterName) -> Self {
        let (environment, cluster) = (environment.clone(), cluster.clone());
        self.cache = place.map(|place| Cache { environment, place, cluster, looked: Instant::now().into() });
        self
    }

    pub(crate) fn cache_of(&self, kind: &dyn Kind) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| kind.lifetime() == Lifetime::Cached)
    }

    /// If the cluster that has the turn fails, so do those that wait. If it is cancelled, the next one takes over.
    pub(crate) async fn write_in_turn(
        &self,
        cache: &Cache,
        (kind, name): (&dyn Kind, &str),
        spec: &Erased,
        observed: Option<Erased>,
        progress: &Progress,
    ) -> Result<Erased> {
        let (slot, wanted) = (cache.slot(kind, name), Arc::new(spec.clone()));
        slot.news.send_modify(|news| {
            news.wanted.retain(|wanted| wanted.strong_count() > 0);
            news.wanted.push(Arc::downgrade(&wanted));
        });
        let _turn = match self.in_time(kind, progress, cache.wait(&slot, kind, spec, progress)).await? {
            Waited::Served(state) => return Ok(state),
            Waited::Turn(turn) => turn,
        };
        let before = slot.news.borrow().clone();
        slot.news.send_modify(|news| (news.maker, news.is_in_doubt) = (Some(cache.cluster.clone()), true));
        let written = async {
            let state = match before.is_in_doubt {
                true => kind.find_erased(name).await?.map(|found| found.state),
                false => cache.fresh(&before).or(observed),
            };
            self.write(kind, name, &before.widen(kind, spec), state, progress).await
        };
        let outcome = self.in_time(kind, progress, written).await;
        slot.news.send_modify(|news| match &outcome {
            Ok(state) => (news.made, news.is_in_doubt) = (Some((Instant::now(), state.clone())), false),
            Err(error) => {
                let error = error.clone().context(format_args!("the cluster {} could not make it", cache.cluster));
                news.failure = Some((Instant::now(), error));
            }
        });
        outcome
    }
}

impl Cache {
    pub fn note_look(&self) {
        *self.looked.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    pub fn note_deletion(&self, kind: &dyn Kind, name: &str) {
        self.slot(kind, name).news.send_modify(|news| (news.made, news.is_in_doubt) = (None, true));
    }

    async fn wait<'a>(
        &self,
        slot: &'a Slot,
        kind: &dyn Kind,
        spec: &Erased,
        progress: &Progress,
    ) -> Result<Waited<'a>> {
        let (arrived, mut changes) = (Instant::now(), slot.news.subscribe());
        let (mut turn, mut queue) = (slot.turn.try_lock().ok(), pin!(slot.turn.lock()));
        loop {
            let news = changes.borrow_and_update().clone();
            if let Some(state) = self.fresh(&news)
                && matches!(kind.diff_erased(spec, &state)?, Diff::Same)
            {
                return Ok(Waited::Served(state));
            }
            if let Some((_, error)) = news.failure.filter(|(at, _)| *at > arrived) {
                return Err(error);
            }
            if let Some(turn) = turn.take() {
                return Ok(Waited::Turn(turn));
            }
            if let Some(maker) = news.maker {
                progress.note(format!("waiting for the cluster {maker}, which is making it"));
            }
            tokio::select! {
                own = &mut queue => turn = Some(own),
                _ = changes.changed() => {}
            }
        }
    }

    fn fresh(&self, news: &News) -> Option<Erased> {
        let looked = *self.looked.lock().unwrap_or_else(PoisonError::into_inner);
        news.made.as_ref().filter(|(at, _)| *at > looked).map(|(_, state)| state.clone())
    }

    fn slot(&self, kind: &dyn Kind, name: &str) -> Arc<Slot> {
        self.environment.shared(&format!("{} {} {name}", self.place, kind.name()), Slot::default)
    }
}

impl News {
    /// A spec that serves those who wait too, as far as the kind can.
    fn widen(&self, kind: &dyn Kind, own: &Erased) -> Erased {
        let others = self.wanted.iter().filter_map(Weak::upgrade);
        others.fold(own.clone(), |spec, other| kind.combine_erased(&spec, &other).unwrap_or(spec))
    }
}
