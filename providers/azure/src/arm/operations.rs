//! Writes, and the wait for their long-running operations.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{Error, ErrorClass, Progress, Result};
use talos_cloud_http::{Failure, Reply};
use url::Url;

use super::dialect::{Fault, UNREGISTERED, retry_after};
use super::{Arm, Id, Life, NOT_FOUND, Query, Record, parse, types};

#[derive(Deserialize)]
struct Status {
    status: String,
    error: Option<Fault>,
    #[serde(default)]
    properties: Value,
}

impl Arm {
    /// Makes or replaces the resource, whoever owns it, and returns it once Azure has finished.
    pub async fn put(&self, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        self.change(Method::PUT, id, body, progress).await
    }

    pub async fn patch(&self, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        self.change(Method::PATCH, id, body, progress).await
    }

    /// Runs an action such as `start`, and returns its result.
    pub async fn post(&self, action: &Id, body: Option<&Value>, progress: &Progress) -> Result<Value> {
        let reply = self.send(Method::POST, self.url(action, &[]), body).await?;
        match (self.follow(&reply, progress).await?, self.link(&reply, "location")?) {
            (Value::Null, Some(location)) => Ok(self.await_location(location, &reply).await?),
            (result, _) => Ok(result),
        }
    }

    /// One that is gone already is no error.
    pub async fn delete(&self, id: &Id, progress: &Progress) -> Result<()> {
        let deleted = async { self.follow(&self.send(Method::DELETE, self.url(id, &[]), None).await?, progress).await };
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

    /// The resource once no operation is at work on it, or `None` once it is gone.
    pub async fn settled(&self, id: &Id, progress: &Progress) -> Result<Option<Record>> {
        self.settled_with(id, &[], |record| progress.note(record.activity())).await
    }

    pub async fn settled_with(&self, id: &Id, query: Query<'_>, report: impl Fn(&Record)) -> Result<Option<Record>> {
        let mut pauses = Pauses::new(self);
        loop {
            match self.get_as::<Record>(id, query).await? {
                Some(record) if record.life().is_passing() => report(&record),
                settled => return Ok(settled),
            }
            pauses.sleep(None).await;
        }
    }

    async fn change(&self, method: Method, id: &Id, body: &Value, progress: &Progress) -> Result<Record> {
        let reply = match self.send(method, self.url(id, &[]), Some(body)).await {
            Err(failure) if failure.is(UNREGISTERED) => return Err(self.register(id, failure.error).await),
            // A role that was just made may not have reached every replica.
            Err(failure) if failure.is(NOT_FOUND) && id.as_str().contains(types::ASSIGNMENT) => {
                return Err(failure.error.with_class(ErrorClass::Conflict));
            }
            reply => reply?,
        };
        let is_complete = reply.status != StatusCode::ACCEPTED && !reply.headers.contains_key(ASYNC_OPERATION);
        if let Some(record) = parse::<Record>(&reply).ok().filter(|record| is_complete && record.life() == Life::Ready)
        {
            return Ok(record);
        }
        self.follow(&reply, progress).await?;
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

    /// Waits for what a first reply has started. The result is null if the operation's status does not hold it.
    async fn follow(&self, reply: &Reply, progress: &Progress) -> Result<Value, Failure> {
        if progress.last_note().is_empty() {
            progress.note("waiting for Azure");
        }
        match (self.link(reply, ASYNC_OPERATION)?, self.link(reply, "location")?) {
            (Some(status), _) => self.await_status(status, reply).await,
            // With any other status, `Location` is the resource's own address.
            (None, Some(location)) if reply.status == StatusCode::ACCEPTED => {
                self.await_location(location, reply).await
            }
            _ => Ok(parse(reply)?),
        }
    }

    async fn await_status(&self, url: Url, first: &Reply) -> Result<Value, Failure> {
        let (mut pauses, mut demanded) = (Pauses::new(self), retry_after(&first.headers));
        loop {
            pauses.sleep(demanded).await;
            let reply = self.send(Method::GET, url.clone(), None).await.map_err(lost_track)?;
            // The reply is a 200 even if the operation has failed.
            let Status { status, error, properties } = parse(&reply)?;
            match (Life::named(&status), error) {
                (Life::Ready, _) => return Ok(properties["output"].clone()),
                (Life::Failed, Some(fault)) => return Err(fault.into()),
                (Life::Failed, None) => return Err(Error::permanent(format!("the operation ended as {status}")).into()),
                _ => demanded = retry_after(&reply.headers),
            }
        }
    }

    async fn await_location(&self, url: Url, first: &Reply) -> Result<Value, Failure> {
        let (mut pauses, mut demanded) = (Pauses::new(self), retry_after(&first.headers));
        loop {
            pauses.sleep(demanded).await;
            let reply = self.send(Method::GET, url.clone(), None).await.map_err(lost_track)?;
            if reply.status != StatusCode::ACCEPTED {
                return Ok(parse(&reply)?);
            }
            demanded = retry_after(&reply.headers);
        }
    }

    fn link(&self, reply: &Reply, header: &str) -> Result<Option<Url>> {
        reply.headers.get(header).and_then(|link| link.to_str().ok()).map(|link| self.own_url(link)).transpose()
    }
}

const ASYNC_OPERATION: &str = "azure-asyncoperation";

/// An operation that cannot be found says nothing about its resource.
fn lost_track(failure: Failure) -> Failure {
    if failure.is(NOT_FOUND) { failure.error.with_class(ErrorClass::Ambiguous).into() } else { failure }
}

/// Grows to five seconds at the usual pace, which is as often as Compute lets one resource be asked for long.
struct Pauses<'a> {
    arm: &'a Arm,
    next: Duration,
}

impl<'a> Pauses<'a> {
    fn new(arm: &'a Arm) -> Self {
        Self { arm, next: arm.pace.poll }
    }

    async fn sleep(&mut self, demanded: Option<Duration>) {
        let longest = self.arm.pace.poll * 10;
        // A look that finds nothing new would take the place of a read that something waits for.
        let pause = if self.arm.transport.is_budget_low() { longest * 2 } else { self.next };
        tokio::time::sleep(pause.max(demanded.unwrap_or_default())).await;
        self.next = (self.next * 3 / 2).min(longest);
    }
}
