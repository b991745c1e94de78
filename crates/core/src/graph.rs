use std::fmt;
use std::sync::Arc;

use tokio::sync::SetOnce;

use crate::resource::restore;
use crate::{Erased, Error, Kind, Resource, Result};

/// The resources that a provider wants. A handle exists only once its resource is declared, so there are no cycles.
#[derive(Default)]
pub struct Graph {
    declarations: Vec<Declaration>,
    spared: Vec<(&'static str, String)>,
}

#[doc(hidden)]
pub struct Declaration {
    pub kind: Arc<dyn Kind>,
    pub name: String,
    pub spec: Handle<Erased>,
    /// It is neither made nor mended. If it is missing, so is all that needs it.
    pub is_held: bool,
}

impl Graph {
    /// Declares a resource. It waits for every resource whose handle went into `spec`.
    pub fn declare<R>(&mut self, driver: &Arc<R>, name: impl Into<String>, spec: Handle<R::Spec>) -> Handle<R::State>
    where
        R: Resource<State: Clone>,
    {
        let index = self.declarations.len();
        let spec = spec.map(|spec| Arc::new(spec) as Erased);
        self.declarations.push(Declaration { kind: driver.clone(), name: name.into(), spec, is_held: false });
        Handle::new(vec![index], move |values| restore::<R::State>(values.state(index)?).cloned())
    }

    #[doc(hidden)]
    pub fn declarations(&self) -> &[Declaration] {
        &self.declarations
    }

    /// Keeps a resource as it is, although it is not declared.
    pub fn spare(&mut self, kind: &'static str, name: impl Into<String>) {
        self.spared.push((kind, name.into()));
    }

    /// Holds these resources back, by kind and name, and no others.
    #[doc(hidden)]
    pub fn hold(&mut self, held: &[(&'static str, String)]) {
        for each in &mut self.declarations {
            each.is_held = held.iter().any(|(kind, name)| *kind == each.kind.name() && *name == each.name);
        }
    }

    /// The kind and name of each resource that must not be deleted.
    #[doc(hidden)]
    pub fn kept(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let declared = self.declarations.iter().map(|each| (each.kind.name(), each.name.as_str()));
        declared.chain(self.spared.iter().map(|(kind, name)| (*kind, name.as_str())))
    }
}

/// A value that may be known only once some resources exist, such as an id or an address.
pub struct Handle<T> {
    sources: Vec<usize>,
    read: Arc<Read<T>>,
}

type Read<T> = dyn Fn(&Values) -> Result<T> + Send + Sync;

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { sources: self.sources.clone(), read: self.read.clone() }
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("sources", &self.sources).finish_non_exhaustive()
    }
}

impl<T: 'static> Handle<T> {
    fn new(sources: Vec<usize>, read: impl Fn(&Values) -> Result<T> + Send + Sync + 'static) -> Self {
        Self { sources, read: Arc::new(read) }
    }

    /// A value that waits for nothing.
    pub fn known(value: T) -> Self
    where
        T: Clone + Send + Sync,
    {
        Self::new(Vec::new(), move |_| Ok(value.clone()))
    }

    /// The indexes of the declarations that it waits for.
    #[doc(hidden)]
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// A value that follows from this one. `convert` may run many times, and does no I/O.
    pub fn map<U: 'static>(&self, convert: impl Fn(T) -> U + Send + Sync + 'static) -> Handle<U> {
        self.try_map(move |value| Ok(convert(value)))
    }

    /// The same where it may fail, which fails the step that needs the value.
    pub fn try_map<U: 'static>(&self, convert: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Handle<U> {
        let read = self.read.clone();
        Handle::new(self.sources.clone(), move |values| convert(read(values)?))
    }

    /// Both values, once both are known.
    pub fn zip<U: 'static>(&self, other: &Handle<U>) -> Handle<(T, U)> {
        let (first, second) = (self.read.clone(), other.read.clone());
        Handle::new([&self.sources[..], &other.sources].concat(), move |values| Ok((first(values)?, second(values)?)))
    }

    /// Every value, once all are known.
    pub fn all(handles: impl IntoIterator<Item = Self>) -> Handle<Vec<T>> {
        let handles: Vec<Self> = handles.into_iter().collect();
        let sources = handles.iter().flat_map(|handle| handle.sources.clone()).collect();
        Handle::new(sources, move |values| handles.iter().map(|handle| (handle.read)(values)).collect())
    }
}

/// The state of each resource of one [`Graph`], filled in as it becomes known.
#[doc(hidden)]
pub struct Values(Vec<SetOnce<Erased>>);

impl Values {
    pub fn new(graph: &Graph) -> Self {
        Self(graph.declarations.iter().map(|_| SetOnce::new()).collect())
    }

    /// Records the state of the declaration at that index. The first one stands.
    pub fn set(&self, index: usize, state: Erased) {
        if let Some(slot) = self.0.get(index) {
            slot.set(state).ok();
        }
    }

    /// The handle's value, if all of its resources are known.
    pub fn peek<T>(&self, handle: &Handle<T>) -> Result<Option<T>> {
        let known = handle.sources.iter().all(|&index| self.state(index).is_ok());
        known.then(|| (handle.read)(self)).transpose()
    }

    /// The handle's value, as soon as all of its resources are known.
    pub async fn wait<T>(&self, handle: &Handle<T>) -> Result<T> {
        for slot in handle.sources.iter().filter_map(|&index| self.0.get(index)) {
            slot.wait().await;
        }
        (handle.read)(self)
    }

    fn state(&self, index: usize) -> Result<&Erased> {
        self.0.get(index).and_then(SetOnce::get).ok_or_else(|| Error::permanent("a handle belongs to another graph"))
    }
}
