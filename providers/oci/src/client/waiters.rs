//! Waits for resources and work requests. The step's deadline bounds every wait.

use std::time::Duration;

use serde::Deserialize;
use talos_cloud_core::{Error, Progress, Result};

use super::answer::Answer;
use super::dialect::ApiError;
use super::{Client, Entity, Life, Ocid, Record, STALE_READS, Service};

/// The longest pause, in polls.
const SLOWEST: u32 = 20;

/// Pauses that grow gently, since most changes take seconds and a few take half an hour.
pub struct Pauses {
    next: Duration,
    longest: Duration,
}

impl Pauses {
    pub async fn next(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.next.mul_f32(1.3).min(self.longest);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkRequest {
    id: Ocid,
    compartment_id: Ocid,
    status: String,
}

impl Client {
    pub fn pauses(&self) -> Pauses {
        Pauses { next: self.pace.poll, longest: self.pace.poll * SLOWEST }
    }

    pub async fn look<T: Entity>(&self, id: &Ocid) -> Result<Option<Record<T>>> {
        self.get(T::SERVICE, &[T::COLLECTION, id.as_str()]).optional().await
    }

    /// The same for what may have just been made, and so may be unseen instead of gone.
    pub async fn look_for_new<T: Entity>(&self, id: &Ocid) -> Result<Option<Record<T>>> {
        self.get(T::SERVICE, &[T::COLLECTION, id.as_str()]).settling(true).optional().await
    }

    /// Waits until it has stopped changing, whatever state it is then in.
    pub async fn settle<T: Entity>(&self, mut record: Record<T>, progress: &Progress) -> Result<Record<T>> {
        let mut pauses = self.pauses();
        while record.life() == Life::Changing {
            progress.note(record.status());
            pauses.next().await;
            record = self.get(T::SERVICE, &[T::COLLECTION, record.id.as_str()]).settling(true).read().await?;
        }
        Ok(record)
    }

    /// Waits for a deletion that OCI has accepted. `false` means that OCI has given it up.
    pub async fn await_gone<T: Entity>(&self, id: &Ocid, progress: &Progress) -> Result<bool> {
        let (mut pauses, mut looks_alive) = (self.pauses(), 0);
        loop {
            match self.look::<T>(id).await? {
                Some(record) if record.life() == Life::Going => progress.note(record.status()),
                Some(record) if record.life().is_alive() && looks_alive >= STALE_READS => return Ok(false),
                Some(record) if record.life().is_alive() => looks_alive += 1,
                _ => return Ok(true),
            }
            pauses.next().await;
        }
    }

    /// Waits for the change to a load balancer that this reply has accepted.
    pub async fn await_work(&self, accepted: &Answer) -> Result<()> {
        let Some(id) = accepted.header("opc-work-request-id") else { return Ok(()) };
        let mut pauses = self.pauses();
        self.note_creation(Service::LoadBalancer);
        loop {
            pauses.next().await;
            let work: WorkRequest =
                self.get(Service::LoadBalancer, &["workRequests", &id]).settling(true).read().await?;
            match work.status.as_str() {
                "SUCCEEDED" => return Ok(()),
                "FAILED" | "CANCELED" => {
                    let errors = self.get(Service::LoadBalancer, &["workRequests", &id, "errors"]);
                    let reason = first_error(errors.compartment(&work.compartment_id).all().await.unwrap_or_default());
                    return Err(reason.context(format_args!("work request {id} failed")));
                }
                _ => {}
            }
        }
    }

    /// Why an instance or an image that OCI had accepted came to nothing.
    pub async fn cause_of_failure(&self, compartment: &Ocid, resource: &Ocid) -> Error {
        let list = self.get(Service::Core, &["workRequests"]).compartment(compartment).query("resourceId", resource);
        let mut errors = Vec::new();
        for work in list.all::<WorkRequest>().await.unwrap_or_default().iter().filter(|work| work.status == "FAILED") {
            let list = self.get(Service::Core, &["workRequests", work.id.as_str(), "errors"]);
            errors.extend(list.all().await.unwrap_or_default());
        }
        first_error(errors)
    }
}

fn first_error(errors: Vec<ApiError>) -> Error {
    let first = errors.into_iter().next();
    first.map_or_else(|| Error::permanent("OCI gives no reason"), |error| error.into_failure(None).error)
}
