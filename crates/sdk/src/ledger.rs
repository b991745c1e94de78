use std::sync::{Mutex, MutexGuard, PoisonError};

use talos_cloud_core::{NodeName, Result};
use talos_cloud_engine::LockedState;

use crate::state::{Intent, State};

/// The state during a run that holds its lock. What it shows is on the disk.
pub(crate) struct Ledger {
    pub lock: LockedState,
    state: Mutex<State>,
}

impl Ledger {
    /// Saves the state, unless it is the stored one.
    pub fn open(lock: LockedState, stored: Option<&State>, state: State) -> Result<Self> {
        if !stored.is_some_and(|stored| are_alike(stored, &state)) {
            lock.save(&state)?;
        }
        Ok(Self { lock, state: Mutex::new(state) })
    }

    pub fn state(&self) -> State {
        self.guard().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut current = self.guard();
        let mut changed = current.clone();
        change(&mut changed);
        if !are_alike(&current, &changed) {
            self.lock.save(&changed)?;
            *current = changed;
        }
        Ok(())
    }

    pub fn intend(&self, node: &NodeName, intent: Option<Intent>) -> Result<()> {
        self.update(|state| state.set_intent(node, intent))
    }

    fn guard(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn are_alike(one: &State, other: &State) -> bool {
    serde_json::to_value(one).ok() == serde_json::to_value(other).ok()
}
