//! Runs every step as soon as its inputs exist.

use futures::future::join_all;
use talos_cloud_core::{Graph, Lifetime, Observed, Problems, Result, Values};
use tokio::sync::SetOnce;

use crate::Engine;
use crate::plan::{Batch, active, existing};

impl Engine {
    /// Makes the cloud match the graph, publishing each resource's state in `values` once it is right.
    ///
    /// After a failure nothing new starts, but the steps under way run to their end, so that they can clean up.
    /// Dropping the future is like killing the process: the next run finishes the job.
    pub async fn apply(&self, graph: &Graph, observed: &Observed, values: &Values) -> Result<()> {
        self.delete_all(self.undeclared(graph, observed, Lifetime::Scratch)).await?;
        let failed = &SetOnce::new();
        let active = active(graph, observed);
        for (index, declaration) in graph.declarations().iter().enumerate() {
            if active.binary_search_by_key(&index, |(index, _)| *index).is_err()
                && let Some(state) = existing(declaration, observed)
            {
                values.set(index, state.clone());
            }
        }
        let steps = active.into_iter().map(|(index, declaration)| async move {
            let spec = tokio::select! {
                biased;
                _ = failed.wait() => return Ok(()),
                spec = values.wait(&declaration.spec) => spec,
            };
            let converged = async {
                let state = existing(declaration, observed).cloned();
                self.converge(declaration.kind.as_ref(), &declaration.name, &spec?, state).await
            };
            converged.await.map(|state| values.set(index, state)).inspect_err(|_| _ = failed.set(()))
        });
        all_or_every_error(join_all(steps).await)?;
        self.delete_all(self.undeclared(graph, observed, Lifetime::Cluster)).await
    }

    /// Deletes those of these resources that were observed, by kind and name, one after another.
    pub async fn delete_parts(&self, parts: &[(&'static str, String)], observed: &Observed) -> Result<()> {
        for (kind, name) in parts {
            let Some(kind) = self.kinds.iter().find(|each| each.name() == *kind) else { continue };
            for found in observed.of_kind(kind.name()).iter().filter(|found| found.name == *name) {
                self.delete(kind.as_ref(), found).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn delete_all(&self, batches: Vec<Batch<'_>>) -> Result<()> {
        for (kind, batch) in batches {
            all_or_every_error(join_all(batch.into_iter().map(|found| self.delete(kind, found))).await)?;
        }
        Ok(())
    }
}

pub(crate) fn all_or_every_error(results: Vec<Result<()>>) -> Result<()> {
    let mut problems = Problems::default();
    results.into_iter().filter_map(Result::err).for_each(|error| problems.add(error));
    problems.finish()
}
