use std::time::Duration;

use talos_cloud_core::{Pace, Progress, Result};

/// Pauses that grow from the pace's shortest to four times that.
pub(crate) struct Pauses {
    next: Duration,
    longest: Duration,
}

impl Pauses {
    pub fn new(pace: Pace) -> Self {
        Self { next: pace.poll, longest: pace.poll * 4 }
    }

    pub async fn sleep(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.longest.min(self.next.mul_f32(1.05));
    }
}

/// Tries until the attempt succeeds, fails for good, or the deadline passes; then ends the step accordingly.
pub(crate) async fn until<T, F>(pace: Pace, progress: Progress, attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    pace.within(&progress, retry(pace, &progress, attempt)).await
}

/// The same inside a step that has its own deadline. Each error that may pass becomes the step's note.
pub(crate) async fn retry<T, F>(pace: Pace, progress: &Progress, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut pauses = Pauses::new(pace);
    loop {
        match attempt().await {
            Err(error) if error.class().may_pass() => progress.note(error.message()),
            outcome => return outcome,
        }
        pauses.sleep().await;
    }
}
