//! Actions: changes that take a while, lock their resource and may fail.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::call::{Call, Reply};
use crate::error::{ApiError, Result};
use crate::project::{Effect, Project, timestamp};
use crate::table::{Entry, Id, Kind};

/// An action that has yet to start.
pub struct Job {
    command: &'static str,
    resources: Vec<Subject>,
    /// How long it runs, in units of `Options::action_time`.
    length: u32,
    follows: Option<Id>,
    on_success: Effect,
    on_failure: Effect,
}

struct Subject {
    kind: &'static str,
    id: Id,
    locked: bool,
}

impl Job {
    /// An action that locks the `K` with this id.
    pub fn new<K: Kind>(command: &'static str, id: Id, on_success: impl FnOnce(&mut Project) + Send + 'static) -> Self {
        let (on_success, on_failure) = (Box::new(on_success), Box::new(|_: &mut Project| ()));
        Self { command, resources: Vec::new(), length: 1, follows: None, on_success, on_failure }.locking::<K>(id)
    }

    /// An action whose whole effect is a change to the `K` that it locks.
    pub fn changing<K: Kind>(
        command: &'static str,
        id: Id,
        change: impl FnOnce(&mut Entry<K>) + Send + 'static,
    ) -> Self {
        Self::new::<K>(command, id, move |project| K::table_mut(project).edit(id, change))
    }

    pub fn locking<K: Kind>(mut self, id: Id) -> Self {
        self.resources.push(Subject { kind: K::NAME, id, locked: true });
        self
    }

    pub fn mentioning<K: Kind>(mut self, id: Id) -> Self {
        self.resources.push(Subject { kind: K::NAME, id, locked: false });
        self
    }

    pub fn without_locks(mut self) -> Self {
        self.resources.iter_mut().for_each(|subject| subject.locked = false);
        self
    }

    pub fn lasting(self, length: u32) -> Self {
        Self { length, ..self }
    }

    /// Waits for another action, and fails if that one does.
    pub fn following(self, action: Id) -> Self {
        Self { follows: Some(action), ..self }
    }

    pub fn or_else(self, on_failure: impl FnOnce(&mut Project) + Send + 'static) -> Self {
        Self { on_failure: Box::new(on_failure), ..self }
    }
}

struct Action {
    command: &'static str,
    resources: Vec<Subject>,
    started: String,
    finished: Option<String>,
    due: Instant,
    /// Decided at the start, and shown once the action has finished.
    failure: Option<String>,
}

#[derive(Default)]
pub struct Actions {
    all: BTreeMap<Id, Action>,
    /// The command, and the error code that its next action ends with.
    pub planned_failures: Vec<(String, String)>,
}

impl Actions {
    pub fn is_locked(&self, id: Id) -> bool {
        let mut running = self.all.values().filter(|action| action.finished.is_none());
        running.any(|action| action.resources.iter().any(|subject| subject.locked && subject.id == id))
    }

    pub fn render(&self, id: Id) -> Value {
        self.all.get(&id).map_or(Value::Null, |action| action.render(id))
    }

    pub fn render_all(&self, ids: &[Id]) -> Value {
        ids.iter().map(|id| self.render(*id)).collect()
    }

    fn about<K: Kind>(&self, id: Option<Id>) -> impl Iterator<Item = Value> {
        let concerns = move |subject: &Subject| subject.kind == K::NAME && id.is_none_or(|id| id == subject.id);
        let actions = self.all.iter().filter(move |(_, action)| action.resources.iter().any(concerns));
        actions.map(|(id, action)| action.render(*id))
    }

    fn take_planned_failure(&mut self, command: &str) -> Option<String> {
        let index = self.planned_failures.iter().position(|(planned, _)| planned == command)?;
        Some(self.planned_failures.remove(index).1)
    }
}

impl Action {
    fn render(&self, id: Id) -> Value {
        let (status, progress, error) = match (&self.finished, &self.failure) {
            (None, _) => ("running", 0, None),
            (Some(_), None) => ("success", 100, None),
            (Some(_), Some(code)) => ("error", 100, Some(json!({"code": code, "message": "Action failed"}))),
        };
        let resources: Value = self.resources.iter().map(|it| json!({"id": it.id, "type": it.kind})).collect();
        json!({
            "id": id,
            "command": self.command,
            "status": status,
            "progress": progress,
            "started": self.started,
            "finished": self.finished,
            "resources": resources,
            "error": error,
        })
    }
}

impl Project {
    pub fn start(&mut self, job: Job) -> Id {
        let Job { command, resources, length, follows, on_success, on_failure } = job;
        let earlier = follows.and_then(|id| self.actions.all.get(&id));
        let due = earlier.map_or_else(Instant::now, |action| action.due) + self.options.action_time * length;
        let failure = earlier.and_then(|action| action.failure.clone());
        let failure = failure.or_else(|| self.actions.take_planned_failure(command));
        let effect = if failure.is_some() { on_failure } else { on_success };
        let id = self.next_id();
        self.actions.all.insert(id, Action { command, resources, started: timestamp(), finished: None, due, failure });
        self.at(due, move |project| {
            project.actions.all.entry(id).and_modify(|action| action.finished = Some(timestamp()));
            effect(project);
        });
        id
    }

    /// Starts the action and gives the usual reply of an action endpoint.
    pub fn run(&mut self, job: Job) -> Result<Reply> {
        let action = self.start(job);
        Reply::created(json!({"action": self.actions.render(action)}))
    }
}

pub fn batch(project: &mut Project, call: &Call) -> Result<Reply> {
    let ids: Vec<Id> =
        call.values("id").map(str::parse).collect::<Result<_, _>>().map_err(|error| ApiError::invalid("id", error))?;
    if ids.is_empty() {
        return Err(crate::routes::removed(
            "2025-01-30-listing-arbitrary-actions-in-the-actions-list-endpoint-is-removed",
        ));
    }
    // The reply has no `meta`, so ids beyond the default page size are dropped without a sign.
    let found = project.actions.all.iter().filter(|(id, _)| ids.contains(id)).take(25);
    Reply::ok(json!({"actions": found.map(|(id, action)| action.render(*id)).collect::<Value>()}))
}

pub fn get(project: &mut Project, call: &Call) -> Result<Reply> {
    let action = project.actions.all.get(&call.id).ok_or_else(|| ApiError::not_found("action", call.id))?;
    Reply::ok(json!({"action": action.render(call.id)}))
}

pub fn get_of_kind<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    let action = project.actions.about::<K>(None).find(|action| action["id"] == call.id);
    Reply::ok(json!({"action": action.ok_or_else(|| ApiError::not_found("action", call.id))?}))
}

pub fn list_of_kind<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    call.page("actions", &["id", "status"], project.actions.about::<K>(None))
}

pub fn list_of_resource<K: Kind>(project: &mut Project, call: &Call) -> Result<Reply> {
    K::table(project).get(call.id)?;
    call.page("actions", &["status"], project.actions.about::<K>(Some(call.id)))
}
