//! Writes, each of which returns once Azure has finished it.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use talos_cloud_http::{Failure, Reply};
use tokio::sync::Semaphore;

use super::fault::{INTERFACE_HELD, UNREGISTERED};
use super::operations::{Pauses, is_pending};
use super::{Arm, Id, Life, NOT_FOUND, Record, parse, types};

/// Writes wait for the rate limit in one line. So few of one type that no machine stands behind every interface.
const WRITES_IN_LINE: usize = 32;

impl Arm {
    /// Makes or replaces the resource, whoever owns it, and returns it once Azure has finished.
    pub async fn put(&self, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        self.change(Method::PUT, id, body, progress).await
    }

    /// The same, and whether it was this request that made it.
    pub async fn put_first(&self, id: &Id, body: &Value, progress: &Progress) -> Result<(Record, bool)> {
        let reply = self.start_change(Method::PUT, id, body).await?;
        Ok((self.finish_change(id, &reply, progress).await?, reply.status == StatusCode::CREATED))
    }

    pub async fn patch(&self, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        self.change(Method::PATCH, id, body, progress).await
    }

    /// Runs an action such as `start`, and returns its result.
    pub async fn post(&self, action: &Id, body: Option<&Value>, progress: &Progress) -> Result<Value> {
        let reply = self.send(Method::POST, self.url(action, &[]), body).await?;
        match (self.follow(&reply, progress).await?, self.link(&reply, "location")?) {
            (Value::Null, Some(location)) => Ok(self.await_location(location).await?),
            (result, _) => Ok(result),
        }
    }

    /// One that is gone already is no error.
    pub async fn delete(&self, id: &Id, progress: &Progress) -> Result<()> {
        let deleted = async {
            let reply = self.start_deletion(id, progress).await?;
            self.pause_after(&reply, progress).await;
            if reply.status == StatusCode::ACCEPTED {
                self.watch_deletion(id).await;
            }
            self.outcome(&reply).await
        };
        match deleted.await {
            Err(failure) if !failure.is(NOT_FOUND) => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// Changes the tags of any resource or group, and nothing else of it. The operation is `Merge` or `Delete`.
    pub async fn tag(&self, id: &Id, operation: &str, tags: Value, progress: &Progress) -> Result<()> {
        let url = self.url(&id.join("providers/Microsoft.Resources/tags/default"), &[]);
        let body = json!({"operation": operation, "properties": {"tags": tags}});
        self.follow(&self.send(Method::PATCH, url, Some(&body)).await?, progress).await?;
        Ok(())
    }

    async fn change(&self, method: Method, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        self.finish_change(id, &self.start_change(method, id, body).await?, progress).await
    }

    async fn start_change(&self, method: Method, id: &Id, body: &Value) -> Result<Reply> {
        let line = self.commons.get(&format!("line of {}", id.collection().name()), || Semaphore::new(WRITES_IN_LINE));
        let place = line.acquire().await;
        let reply = self.send(method, self.url(id, &[]), Some(body)).await;
        drop(place);
        match reply {
            Err(failure) if failure.is(UNREGISTERED) => Err(self.register(id, failure.error).await),
            // A role that was just made may not have reached every replica.
            Err(failure) if failure.is(NOT_FOUND) && id.as_str().contains(types::ASSIGNMENT) => {
                Err(failure.error.with_class(ErrorClass::Conflict))
            }
            reply => Ok(reply?),
        }
    }

    async fn finish_change(&self, id: &Id, reply: &Reply, progress: &Progress) -> Result<Record> {
        let first = parse::<Record>(reply).ok();
        if let Some(record) = first.as_ref().filter(|record| !is_pending(reply) && record.life() == Life::Ready) {
            return Ok(record.clone());
        }
        self.pause_after(reply, progress).await;
        if let Some(new) = first.filter(|record| reply.status == StatusCode::CREATED && record.life().is_passing())
            && let Some(record) = self.watch_creation(&new).await
        {
            return Ok(record);
        }
        self.outcome(reply).await?;
        match self.settled(id, progress).await? {
            Some(record) if record.life() == Life::Failed => {
                Err(Error::permanent("Azure has left it in the state Failed"))
            }
            Some(record) => Ok(record),
            None => Err(Error::new(ErrorClass::Ambiguous, "Azure has accepted it, and does not show it")),
        }
    }

    /// A new subscription must sign up for each service once. That takes a while, so the write is tried again later.
    async fn register(&self, id: &Id, cause: Error) -> Error {
        let Some(action) = id.registration() else { return cause };
        match self.send(Method::POST, self.url(&action, &[]), None).await {
            Ok(_) => cause.with_class(ErrorClass::Conflict),
            Err(_) => cause.with_hint("have an owner of the subscription run `az provider register --namespace NAME`"),
        }
    }

    /// Of a group's interfaces that are held, one keeps trying and the others wait for it. Each try counts as a write.
    async fn start_deletion(&self, id: &Id, progress: &Progress) -> Result<Reply, Failure> {
        let attempt = || self.send(Method::DELETE, self.url(id, &[]), None);
        let is_held = |reply: &Result<Reply, Failure>| reply.as_ref().is_err_and(|failure| failure.is(INTERFACE_HELD));
        let mut reply = attempt().await;
        while is_held(&reply) {
            progress.note("Azure holds it for three minutes after its machine has gone");
            let keep_trying = async {
                let mut pauses = Pauses::new(self);
                while is_held(&reply) {
                    pauses.sleep(None).await;
                    reply = attempt().await;
                }
            };
            self.commons.ask(&format!("release in {}", id.group()), keep_trying).await;
            if is_held(&reply) {
                reply = attempt().await;
            }
        }
        reply
    }
}
