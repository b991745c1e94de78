//! A cloud's state behind a lock, with a clock that moves it on and a mirror that shows it to the world.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

pub struct Clocked<S> {
    state: Arc<Mutex<(S, Mirror<S>)>>,
    catch_up: fn(&mut S),
    next_due: fn(&S) -> Option<Instant>,
    alarm: watch::Sender<Option<Instant>>,
}

type Mirror<S> = Box<dyn FnMut(&mut S) + Send>;

impl<S> Clocked<S> {
    /// `catch_up` finishes the operations whose time has come, and `next_due` says when the next one's will.
    pub fn new(
        state: S,
        catch_up: fn(&mut S),
        next_due: fn(&S) -> Option<Instant>,
        mirror: impl FnMut(&mut S) + Send + 'static,
    ) -> Self {
        let mirror: Mirror<S> = Box::new(mirror);
        Self { state: Arc::new(Mutex::new((state, mirror))), catch_up, next_due, alarm: watch::Sender::default() }
    }

    /// Gives `visit` the state as it is at this moment, and passes any change on to the world.
    pub fn with<T>(&self, visit: impl FnOnce(&mut S) -> T) -> T {
        // A panic in one request must not take the emulator with it.
        let (state, mirror) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        (self.catch_up)(state);
        let result = visit(state);
        mirror(state);
        let due = (self.next_due)(state);
        self.alarm.send_if_modified(|known| std::mem::replace(known, due) != due);
        result
    }

    /// Finishes operations on time even when nobody asks about them.
    pub async fn keep_time(self) {
        let mut alarm = self.alarm.subscribe();
        loop {
            let due = *alarm.borrow_and_update();
            match due {
                Some(due) if timeout_at(due, alarm.changed()).await.is_err() => self.with(|_| ()),
                Some(_) => {}
                None => drop(alarm.changed().await),
            }
        }
    }
}

impl<S> Clone for Clocked<S> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), alarm: self.alarm.clone(), ..*self }
    }
}
