//! The project behind a lock, with a clock that moves it on and a mirror that shows it to the world.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::lock;
use crate::mirror::Mirror;
use crate::project::Project;

#[derive(Clone)]
pub struct Cloud {
    state: Arc<Mutex<(Project, Mirror)>>,
    agenda_changed: Arc<Notify>,
}

impl Cloud {
    pub fn new(project: Project) -> Self {
        Self { state: Arc::new(Mutex::new((project, Mirror::default()))), agenda_changed: Arc::default() }
    }

    /// Gives `visit` the project as it is at this moment, and passes any change on to the world.
    pub fn with<T>(&self, visit: impl FnOnce(&mut Project) -> T) -> T {
        let (project, mirror) = &mut *lock(&self.state);
        while project.step() {}
        let due = project.next_due();
        let result = visit(project);
        mirror.update(project, self);
        if project.next_due() != due {
            self.agenda_changed.notify_one();
        }
        result
    }

    /// The same for a visit that changes nothing, which spares the world a pass over every server.
    pub fn read<T>(&self, visit: impl FnOnce(&mut Project) -> T) -> T {
        let mut state = lock(&self.state);
        if state.0.next_due().is_none_or(|due| due > Instant::now()) {
            return visit(&mut state.0);
        }
        drop(state);
        self.with(visit)
    }

    /// Finishes actions on time even when nobody asks about them.
    pub async fn keep_time(self) {
        loop {
            match self.read(|project| project.next_due()) {
                Some(due) => tokio::select! {
                    () = sleep_until(due) => {}
                    () = self.agenda_changed.notified() => {}
                },
                None => self.agenda_changed.notified().await,
            }
        }
    }
}
