//! The state behind a lock, with a clock that moves it on and a mirror that shows it to the world.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::arm::Arm;
use crate::lock;
use crate::mirror::Mirror;

#[derive(Clone)]
pub struct Cloud {
    state: Arc<Mutex<(Arm, Mirror)>>,
    next_due: watch::Sender<Option<Instant>>,
}

impl Cloud {
    pub fn new(arm: Arm) -> Self {
        Self { state: Arc::new(Mutex::new((arm, Mirror::default()))), next_due: watch::Sender::default() }
    }

    /// Gives `visit` the state as it is at this moment, and passes any change on to the world.
    pub fn with<T>(&self, visit: impl FnOnce(&mut Arm) -> T) -> T {
        let (arm, mirror) = &mut *lock(&self.state);
        arm.catch_up();
        let result = visit(arm);
        mirror.update(arm);
        let due = arm.next_due();
        self.next_due.send_if_modified(|known| std::mem::replace(known, due) != due);
        result
    }

    /// Finishes operations on time even when nobody asks about them.
    pub async fn keep_time(self) {
        let mut next_due = self.next_due.subscribe();
        loop {
            let due = *next_due.borrow_and_update();
            match due {
                Some(due) if timeout_at(due, next_due.changed()).await.is_err() => self.with(|_| ()),
                Some(_) => {}
                None => drop(next_due.changed().await),
            }
        }
    }
}
