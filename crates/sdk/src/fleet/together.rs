//! Work on several clusters at once, and its errors.

use std::sync::Arc;

use talos_cloud_core::{ClusterName, Error, Problems, Result};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// Starts the jobs in order, at most `limit` at a time. Each is a task, so that they spread over the runtime's threads.
pub(super) async fn side_by_side<T, F>(limit: usize, jobs: Vec<F>) -> Vec<Result<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (turns, mut tasks, mut outcomes) = (Arc::new(Semaphore::new(limit)), Vec::new(), Vec::new());
    for job in jobs {
        let turn = turns.clone().acquire_owned().await;
        tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
            let _turn = turn;
            job.await
        })));
    }
    for task in tasks {
        outcomes.push(task.await.unwrap_or_else(|cause| Err(Error::permanent(cause.to_string()))));
    }
    outcomes
}

/// The members' problems. One that several have, as through their base, is reported once with their names.
#[derive(Default)]
pub(super) struct Failures(Vec<(Error, Vec<String>)>);

impl Failures {
    /// Returns the value, or keeps the error.
    pub fn check<T>(&mut self, cluster: &ClusterName, result: Result<T>) -> Option<T> {
        result.map_err(|error| error.problems().for_each(|problem| self.add(cluster.to_string(), problem))).ok()
    }

    fn add(&mut self, cluster: String, problem: &Error) {
        let is_same = |known: &Error| known.place() == problem.place() && known.message() == problem.message();
        let is_full = self.0.len() == Problems::MOST;
        match self.0.iter_mut().find(|(known, _)| is_same(known)) {
            Some((_, clusters)) if clusters.contains(&cluster) => {}
            Some((_, clusters)) => clusters.push(cluster),
            None if is_full => {}
            None => {
                let alone = problem.place().into_iter().fold(Error::new(problem.class(), problem.message()), Error::at);
                self.0.push((problem.hint().into_iter().fold(alone, Error::with_hint), vec![cluster]));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> Result<()> {
        let mut problems = Problems::default();
        for (error, clusters) in self.0 {
            problems.add(error.context(match &clusters[..] {
                [first, second, rest @ ..] if rest.len() > 2 => format!("{first}, {second} and {} more", rest.len()),
                all => all.join(", "),
            }));
        }
        problems.finish()
    }
}
