use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use aws_lc_rs::digest::{SHA256, digest};
use talos_cloud_core::Environment;
use tokio::sync::OnceCell;

/// What the clusters of one [`Environment`] have in common at one account or service.
#[derive(Clone, Debug)]
pub struct Commons {
    environment: Environment,
    name: String,
}

impl Commons {
    /// `identity` tells the account from all others. Only its digest is kept, so it may hold a secret.
    pub fn new(environment: &Environment, identity: &[&str]) -> Self {
        let name = format!("{:?}", digest(&SHA256, format!("{identity:?}").as_bytes()));
        Self { environment: environment.clone(), name }
    }

    /// The same for a part of the account, such as a compartment.
    #[must_use]
    pub fn within(&self, part: &str) -> Self {
        Self::new(&self.environment, &[&self.name, part])
    }

    /// The account, as a digest: what a provider gives as its `cache`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The account's one `T` for this purpose. `make` makes the first.
    pub fn get<T: Any + Send + Sync>(&self, purpose: &str, make: impl FnOnce() -> T) -> Arc<T> {
        self.environment.shared(&format!("{} {purpose}", self.name), make)
    }

    /// Awaits `asking`, unless the same question is under way, whose answer then serves both. No answer is kept for later.
    pub async fn ask<T: Any + Clone + Send + Sync>(&self, question: &str, asking: impl Future<Output = T>) -> T {
        self.answer_to::<T>(question).get_or_init(|| asking).await.clone()
    }

    fn answer_to<T: Any + Send + Sync>(&self, question: &str) -> Arc<OnceCell<T>> {
        let latest = self.get(question, Mutex::<Weak<OnceCell<T>>>::default);
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = latest.upgrade().filter(|answer| !answer.initialized()).unwrap_or_default();
        *latest = Arc::downgrade(&answer);
        answer
    }
}
