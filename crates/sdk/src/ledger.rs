use std::sync::{Mutex, MutexGuard, PoisonError};

use talos_cloud_core::{NodeName, Result};
use talos_cloud_store::Locked;
use talos_cloud_talos::Secrets;

use crate::state::{Intent, State};

/// The state during a run that holds its lock. What it shows has been saved.
pub(crate) struct Ledger {
    pub lock: Locked,
    state: Mutex<State>,
    /// Held from reading the state to saving it, so that no change is lost.
    turn: tokio::sync::Mutex<Turn>,
}

#[derive(Default)]
struct Turn {
    /// The last save failed or was dropped, so the store may hold a change that `state` lacks.
    is_in_doubt: bool,
}

impl Ledger {
    /// Saves the state, unless it is the stored one.
    pub async fn open(lock: Locked, stored: Option<&State>, state: State) -> Result<Self> {
        if !stored.is_some_and(|stored| are_alike(stored, &state)) {
            lock.save(&state).await?;
        }
        Ok(Self { lock, state: Mutex::new(state), turn: tokio::sync::Mutex::default() })
    }

    pub fn state(&self) -> State {
        self.guard().clone()
    }

    pub fn secrets(&self) -> Secrets {
        self.guard().secrets.clone()
    }

    pub async fn update(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut turn = self.turn.lock().await;
        let current = self.state();
        let mut changed = current.clone();
        change(&mut changed);
        if turn.is_in_doubt || !are_alike(&current, &changed) {
            turn.is_in_doubt = true;
            self.lock.save(&changed).await?;
            turn.is_in_doubt = false;
            *self.guard() = changed;
        }
        Ok(())
    }

    pub async fn intend(&self, node: &NodeName, intent: Option<Intent>) -> Result<()> {
        self.update(|state| state.set_intent(node, intent)).await
    }

    fn guard(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn are_alike(one: &State, other: &State) -> bool {
    serde_json::to_value(one).ok() == serde_json::to_value(other).ok()
}
