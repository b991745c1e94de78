use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

/// The parts of `up`, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Networks, images and machines exist.
    Infrastructure,
    /// The nodes are configured, and etcd and Kubernetes run.
    Talos,
    /// The add-ons are installed, and the nodes are Ready.
    Addons,
    /// Argo CD is installed, with its repository and root Application.
    ArgoCd,
}

/// What a change or a step does to its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Makes it.
    Create,
    /// Changes it in place.
    Update,
    /// Deletes it and makes it anew.
    Replace,
    /// Deletes it.
    Delete,
    /// Changes nothing: the step watches its subject until it is ready.
    Wait,
}

/// How far a step is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StepState {
    /// It has begun.
    Started,
    /// It goes on, and says in its detail what it does or waits for.
    Running,
    /// It has succeeded.
    Done,
    /// Its detail says why.
    Failed,
}

/// Something that happened during a run. Events hold no secrets.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A step is known by its kind and name. Steps run concurrently, so their events interleave.
    #[non_exhaustive]
    Step {
        /// What it does.
        action: Action,
        /// The kind of its subject, such as `server`.
        kind: &'static str,
        /// The name of its subject.
        name: String,
        /// How far it is.
        state: StepState,
        /// For people. It may be empty.
        #[serde(skip_serializing_if = "String::is_empty")]
        detail: String,
    },
    /// A running step has moved this many bytes. It comes at most once for each percent.
    #[non_exhaustive]
    Transfer {
        /// The step's kind.
        kind: &'static str,
        /// The step's name.
        name: String,
        /// The bytes so far.
        done: u64,
        /// The bytes in all.
        total: u64,
    },
    /// Something that a person should know, and that does not stop the run.
    #[non_exhaustive]
    Warning {
        /// For people.
        message: String,
    },
}

/// Where events go. The default drops them.
#[derive(Clone)]
#[doc(hidden)]
pub struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listener))
    }

    pub fn warn(&self, message: impl Into<String>) {
        (self.0)(Event::Warning { message: message.into() });
    }

    /// Announces a step and returns the means to report on it.
    pub fn start(&self, action: Action, kind: &'static str, name: impl fmt::Display) -> Progress {
        let step = Progress {
            events: self.clone(),
            action,
            kind,
            name: name.to_string(),
            last: Mutex::default(),
            percent: AtomicU64::new(u64::MAX),
        };
        step.emit(StepState::Started, String::new());
        step
    }
}

impl Default for Events {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

/// Reports on one step, and remembers its last note for the error at a deadline.
pub struct Progress {
    events: Events,
    action: Action,
    kind: &'static str,
    name: String,
    last: Mutex<String>,
    percent: AtomicU64,
}

impl Progress {
    /// Says what the step is doing or waiting for. Repeating a note emits nothing.
    pub fn note(&self, detail: impl Into<String>) {
        let detail = detail.into();
        let previous =
            std::mem::replace(&mut *self.last.lock().unwrap_or_else(PoisonError::into_inner), detail.clone());
        if previous != detail {
            self.emit(StepState::Running, detail);
        }
    }

    /// Says how far a download or an upload is. It may be called for every chunk.
    pub fn transfer(&self, done: u64, total: u64) {
        let percent = done.min(total).saturating_mul(100) / total.max(1);
        if self.percent.swap(percent, Ordering::Relaxed) != percent {
            (self.events.0)(Event::Transfer { kind: self.kind, name: self.name.clone(), done, total });
        }
    }

    #[doc(hidden)]
    pub fn last_note(&self) -> String {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    #[doc(hidden)]
    pub fn done(&self, detail: impl Into<String>) {
        self.emit(StepState::Done, detail.into());
    }

    /// Ends the step as its result says. An error gains the step's name.
    #[doc(hidden)]
    pub fn finish<T>(&self, result: crate::Result<T>) -> crate::Result<T> {
        match &result {
            Ok(_) => self.done(""),
            Err(error) => self.emit(StepState::Failed, error.message().to_owned()),
        }
        result.map_err(|error| error.context(format_args!("{} {}", self.kind, self.name)))
    }

    fn emit(&self, state: StepState, detail: String) {
        (self.events.0)(Event::Step { action: self.action, kind: self.kind, name: self.name.clone(), state, detail });
    }
}
