//! Compares what is declared with what was observed. No I/O.

use std::collections::HashSet;

use serde::Serialize;
use talos_cloud_core::{
    Action, Declaration, Diff, Erased, Error, Found, Graph, Kind, Lifetime, Observed, Result, Values,
};

use crate::Engine;

/// One line of a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Change {
    /// What is done.
    pub action: Action,
    /// The kind of its subject, such as `server`.
    pub kind: &'static str,
    /// The name of its subject.
    pub name: String,
    /// For people. It may be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The fields of a config that change, one a line, with secrets hidden.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// Whether a node restarts for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
}

impl Change {
    #[doc(hidden)]
    pub fn new(action: Action, kind: &'static str, name: impl ToString, detail: impl Into<String>) -> Self {
        Self { action, kind, name: name.to_string(), detail: detail.into(), fields: Vec::new(), reboots: false }
    }
}

#[derive(Debug, Default)]
pub struct Changes {
    pub changes: Vec<Change>,
    /// Differences that cannot be mended in place.
    pub refusals: Vec<Error>,
}

/// The resources of one kind that are to be deleted.
pub(crate) type Batch<'a> = (&'a dyn Kind, Vec<&'a Found<Erased>>);

impl Engine {
    /// What [`apply`](Self::apply) would do.
    pub fn plan(&self, graph: &Graph, observed: &Observed) -> Result<Changes> {
        let mut plan = Changes::default();
        plan.changes.extend(deletions(&self.undeclared(graph, observed, Lifetime::Scratch)));
        let values = known_values(graph, observed);
        for (_, declaration) in active(graph, observed) {
            let Declaration { kind, name, spec, .. } = declaration;
            let Some(state) = existing(declaration, observed) else {
                plan.changes.push(Change::new(Action::Create, kind.name(), name, ""));
                continue;
            };
            let diff = match values.peek(spec)? {
                Some(spec) => kind.diff_erased(&spec, state)?,
                None => Diff::Update("it uses a resource that is made anew".to_owned()),
            };
            match diff {
                Diff::Same => {}
                Diff::Update(detail) => plan.changes.push(Change::new(Action::Update, kind.name(), name, detail)),
                Diff::Refuse(error) => plan.refusals.push(error.context(format_args!("{} {name}", kind.name()))),
            }
        }
        plan.changes.extend(deletions(&self.undeclared(graph, observed, Lifetime::Cluster)));
        Ok(plan)
    }

    pub(crate) fn undeclared<'a>(
        &'a self,
        graph: &Graph,
        observed: &'a Observed,
        lifetime: Lifetime,
    ) -> Vec<Batch<'a>> {
        let kept: HashSet<_> = graph.kept().collect();
        self.batches(observed, |kind, found| kind.lifetime() == lifetime && !kept.contains(&(kind.name(), &found.name)))
    }

    pub(crate) fn batches<'a>(
        &'a self,
        observed: &'a Observed,
        select: impl Fn(&dyn Kind, &Found<Erased>) -> bool,
    ) -> Vec<Batch<'a>> {
        let selected = |kind: &dyn Kind| {
            let mut batch: Vec<_> = observed.of_kind(kind.name()).iter().filter(|found| select(kind, found)).collect();
            batch.sort_by_key(|found| &found.name);
            batch
        };
        self.kinds.iter().rev().map(|kind| (kind.as_ref(), selected(kind.as_ref()))).collect()
    }
}

/// The handles' values as far as their resources exist.
pub fn known_values(graph: &Graph, observed: &Observed) -> Values {
    let values = Values::new(graph);
    for (index, declaration) in graph.declarations().iter().enumerate() {
        if let Some(state) = existing(declaration, observed) {
            values.set(index, state.clone());
        }
    }
    values
}

/// The declarations to act on, with their indexes: neither held nor in need of a missing one that is not acted on.
pub(crate) fn active<'a>(graph: &'a Graph, observed: &Observed) -> Vec<(usize, &'a Declaration)> {
    let (mut active, mut absent) = (Vec::new(), HashSet::new());
    for (index, declaration) in graph.declarations().iter().enumerate() {
        if !declaration.is_held && !declaration.spec.sources().iter().any(|source| absent.contains(source)) {
            active.push((index, declaration));
        } else if existing(declaration, observed).is_none() {
            absent.insert(index);
        }
    }
    active
}

pub(crate) fn existing<'a>(declaration: &Declaration, observed: &'a Observed) -> Option<&'a Erased> {
    observed
        .of_kind(declaration.kind.name())
        .iter()
        .find(|found| found.name == declaration.name)
        .map(|found| &found.state)
}

pub(crate) fn deletions(batches: &[Batch<'_>]) -> impl Iterator<Item = Change> {
    batches.iter().flat_map(|(kind, batch)| {
        batch.iter().map(|found| Change::new(Action::Delete, kind.name(), &found.name, kind.loss_erased(&found.state)))
    })
}
