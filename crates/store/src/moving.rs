//! Moves state between stores, so that at no time two copies can be used.
//!
//! 1. The copy is written as arriving, and read back.
//! 2. The original is set aside, and a signpost takes its place.
//! 3. The copy becomes the state.
//!
//! After a kill at any point, the same move finishes the job.

use futures::future::try_join_all;
use serde::Serialize;
use talos_cloud_core::{Error, Result};

use crate::document::{Document, Standing};
use crate::entry::{MOVED, STATE, is_retired};
use crate::{Entry, Location, Locked, Store};

/// A state that is now in another store.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Moved {
    /// `PROVIDER/NAME` for a cluster, and `fleet/NAME` for a fleet.
    pub name: String,
    /// Where it was.
    pub from: Location,
    /// Where it is.
    pub to: Location,
}

impl Store {
    /// Moves the state of every cluster and fleet to another store. One that cannot be moved stops all beforehand.
    pub async fn move_to(&self, target: &Self) -> Result<Vec<Moved>> {
        move_entries(self, self.entries().await?, target).await
    }
}

impl Entry {
    /// Moves its state, with those of deleted clusters of its name, to another store.
    pub async fn move_to(&self, target: &Store) -> Result<Vec<Moved>> {
        move_entries(&self.store, vec![self.clone()], target).await
    }
}

async fn move_entries(source: &Store, entries: Vec<Entry>, target: &Store) -> Result<Vec<Moved>> {
    if source.location().canonical() == target.location().canonical() {
        return Err(Error::input(format!("the move is both from and to {}", source.location()))
            .with_hint("give the old place with --state, such as `--state .talos-cloud`"));
    }
    let pairs: Vec<_> = entries.into_iter().map(|from| (Entry::new(target.clone(), from.name.clone()), from)).collect();
    // This first look takes no lock, so that a wrong key or a different state is refused before any write.
    let plans = try_join_all(pairs.iter().map(|(to, from)| Plan::new(from, to))).await?;
    let due: Vec<_> = pairs.iter().zip(plans).filter_map(|(pair, plan)| plan.and(Some(pair))).collect();
    if due.is_empty() {
        for (_, from) in &pairs {
            from.document(STATE).await?.check_is_here(&from.location())?;
        }
        return Err(Error::refused(format!("there is no state to move in {}", source.location())));
    }

    let locks = due.iter().map(|(to, from)| async { futures::try_join!(Locked::take(from), Locked::take(to)) });
    let locks = try_join_all(locks).await?;
    let outcome = try_join_all(locks.iter().map(|(from, to)| from.while_held(to.while_held(carry(from, to))))).await;
    futures::future::join_all(locks.into_iter().flat_map(|(from, to)| [from.release(), to.release()])).await;
    outcome
}

/// What is left to do for one entry.
struct Plan {
    retired: Vec<(String, Document)>,
    /// The original, unless it is set aside already.
    original: Option<Document>,
    /// The state file at the target, once the move is done.
    copy: Document,
    /// That file needs no more writes.
    has_arrived: bool,
}

impl Plan {
    /// `None` if there is nothing to move. It writes nothing.
    async fn new(from: &Entry, to: &Entry) -> Result<Option<Self>> {
        let (original, found) = futures::try_join!(from.document(STATE), to.document(STATE))?;
        let is_ours = found.standing == Standing::ArrivingFrom(from.store.location().canonical());
        if let Standing::MovedTo(store) = &original.standing {
            let is_this_move = *store == to.store.location().canonical() && (is_ours || found.standing.is_live());
            let copy = found.with_standing(Standing::Live);
            return Ok(is_this_move.then(|| Self { retired: Vec::new(), original: None, copy, has_arrived: !is_ours }));
        }
        original.check_is_here(&from.location())?;

        let mut retired = from.documents(is_retired).await?;
        if original.standing == Standing::Vacant && retired.is_empty() {
            return Ok(None);
        }
        // The original may have changed, or been retired, since an earlier attempt copied it.
        let has_its_id = |document: &Document| document.fields.get("id") == found.fields.get("id");
        let is_stale_copy = is_ours && (has_its_id(&original) || retired.iter().any(|(_, it)| has_its_id(it)));
        for (file, found) in to.documents(is_retired).await? {
            if retired.iter().any(|(name, ours)| *name == file && ours.fields != found.fields) {
                return Err(differs(&to.location_of(&file)));
            }
            retired.retain(|(name, _)| *name != file);
        }
        let (has_arrived, may_be_replaced) = match (&original.standing, &found.standing) {
            (Standing::Vacant, Standing::Live | Standing::Vacant) => (true, false),
            (_, Standing::Vacant | Standing::MovedTo(_)) => (false, true),
            (_, Standing::Live) => (found.fields == original.fields, false),
            (_, Standing::ArrivingFrom(_)) => (false, is_stale_copy),
        };
        if !has_arrived && !may_be_replaced {
            return Err(differs(&to.location()));
        }
        Ok(Some(Self { retired, copy: original.clone(), original: Some(original), has_arrived }))
    }
}

async fn carry(from: &Locked, to: &Locked) -> Result<Moved> {
    let (source, target) = (&from.entry, &to.entry);
    let plan = Plan::new(source, target).await?;
    let plan = plan.ok_or_else(|| Error::refused(format!("{} has changed meanwhile", source.location())))?;
    for (file, document) in plan.retired {
        write_verified(to, &file, document).await?;
    }
    if let Some(original) = plan.original {
        let is_live = original.standing.is_live();
        if !plan.has_arrived {
            let arriving = Standing::ArrivingFrom(source.store.location().canonical());
            write_verified(to, STATE, plan.copy.with_standing(if is_live { arriving } else { Standing::Vacant }))
                .await?;
        }
        let original = original.readable_with(&source.store.keys);
        let mut signpost = Document::empty(Standing::MovedTo(target.store.location().canonical()));
        // In a folder it is plain, for whoever comes with neither the new place nor its key.
        if source.location().path().is_none() {
            signpost.readers.clone_from(&original.readers);
        }
        if is_live {
            from.write(MOVED, original).await?;
        }
        from.write(STATE, signpost).await?;
    }
    if !plan.has_arrived && plan.copy.standing.is_live() {
        write_verified(to, STATE, plan.copy).await?;
    }
    Ok(Moved { name: source.name.clone(), from: source.location(), to: target.location() })
}

async fn write_verified(to: &Locked, file: &str, document: Document) -> Result<()> {
    let document = document.readable_with(&to.entry.store.keys);
    to.write(file, document.clone()).await?;
    let is_intact = to.entry.document(file).await? == document;
    let location = to.entry.location_of(file);
    is_intact.then_some(()).ok_or_else(|| Error::permanent(format!("{location} does not read back as it was written")))
}

fn differs(location: &Location) -> Error {
    Error::refused(format!("{location} holds a different state, which is never overwritten"))
        .with_hint("move that one away first, or choose another place")
}
