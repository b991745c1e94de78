//! One operation, built up and then sent: once, page by page, or with a retry token.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talos_cloud_core::{Error, Result};
use talos_cloud_http::{Failure, Page, Reply, all_pages};
use tokio::time::Instant;

use super::answer::{Answer, drop_nulls, typed};
use super::dialect::{self, RETRY_TOKEN, is_missing, may_be_unseen};
use super::{Client, Entity, Life, Ocid, Record, STALE_READS, Service, signing};
use crate::tags::Tags;

const PAGE_SIZE: usize = 100;
/// How often the very same thing can be made and deleted again within a retry token's 24 hours.
const GENERATIONS: usize = 100;
/// A reply that describes something older than this is a repeat of an earlier one.
const REPLAY_AGE: Duration = Duration::from_secs(30);

#[derive(Clone)]
#[must_use]
pub struct Call<'a> {
    client: &'a Client,
    method: Method,
    service: Service,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    is_upload: bool,
    needs_settling: bool,
}

impl<'a> Call<'a> {
    pub(super) fn new(client: &'a Client, method: Method, service: Service, path: &[&str]) -> Self {
        Self {
            client,
            needs_settling: matches!(method, Method::POST | Method::PUT),
            method,
            service,
            path: path.iter().map(ToString::to_string).collect(),
            query: Vec::new(),
            headers: Vec::new(),
            body: Bytes::new(),
            is_upload: false,
        }
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn compartment(self, id: &Ocid) -> Self {
        self.query("compartmentId", id)
    }

    /// Members that are null are left out.
    pub fn json(mut self, mut body: Value) -> Self {
        drop_nulls(&mut body);
        self.body = body.to_string().into();
        self
    }

    /// Object Storage checks the digest, which stands in for the signature that these bodies lack.
    pub fn upload(mut self, body: Bytes) -> Self {
        self.headers.push(("content-md5", BASE64_STANDARD.encode(Md5::digest(&body))));
        self.headers.push(("content-type", "application/octet-stream".to_owned()));
        Self { body, is_upload: true, ..self }
    }

    pub fn if_match(mut self, etag: Option<String>) -> Self {
        self.headers.extend(etag.map(|etag| ("if-match", etag)));
        self
    }

    /// Whether "not found" is doubted while something new may be unseen. By default it is for POST and PUT.
    pub fn settling(self, needs_settling: bool) -> Self {
        Self { needs_settling, ..self }
    }

    pub async fn send(&self) -> Result<Answer, Failure> {
        // What is made from now on is not named by this request.
        let (settled, mut pauses) = (self.client.settled(), self.client.pauses());
        loop {
            // A slow reply tells how things stood when it was asked for.
            let is_early = self.needs_settling && Instant::now() < settled;
            match self.send_once().await {
                Err(failure) if is_early && may_be_unseen(&failure) => pauses.next().await,
                Err(Failure { code: Some(code), error, .. }) => {
                    let error = error.context(format_args!("{} /{}", self.method, self.path.join("/")));
                    return Err(Failure::new(code, error));
                }
                outcome => return outcome.map(Answer),
            }
        }
    }

    pub async fn read<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Ok(self.send().await?.json()?)
    }

    /// `None` if there is no such thing, or none that may be seen.
    pub async fn optional<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.read().await {
            Err(failure) if is_missing(&failure) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Sends a request to delete something that may be gone already.
    pub async fn ensure_gone(&self) -> Result<()> {
        self.optional::<Value>().await.map(drop)
    }

    /// The same for the resource `id`. If that can still be read, "not found" means that deleting it is forbidden.
    pub async fn ensure_going<T: Entity>(&self, id: &Ocid) -> Result<()> {
        let (settled, mut pauses, mut doubts) = (self.client.settled(), self.client.pauses(), 0);
        loop {
            let failure = match self.send().await {
                Err(failure) if is_missing(&failure) => failure,
                outcome => return Ok(outcome.map(drop)?),
            };
            if !self.client.look::<T>(id).await?.is_some_and(|record| record.life().is_alive()) {
                return Ok(());
            }
            doubts += 1;
            if doubts > STALE_READS && Instant::now() > settled {
                return Err(failure.error.context("it exists, but the user may not delete it"));
            }
            pauses.next().await;
        }
    }

    /// Reads a list to its end.
    pub async fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        all_pages(|page: Option<String>| async move {
            let call = self.clone().query("limit", PAGE_SIZE);
            let answer = page.into_iter().fold(call, |call, page| call.query("page", page)).send().await?;
            let items = match answer.json()? {
                Value::Object(mut collection) => collection.remove("items").unwrap_or_else(|| Value::Array(vec![])),
                items => items,
            };
            Ok(Page::new(typed(items)?, answer.header("opc-next-page")))
        })
        .await
    }

    /// Reads a list to its end, and of its items only those whose tags are `wanted`. Somebody else's resource may be of
    /// a sort that our types cannot hold, and must not fail the list.
    pub async fn tagged<T: DeserializeOwned>(&self, wanted: impl Fn(&Tags) -> bool) -> Result<Vec<Record<T>>> {
        let is_wanted = |item: &Value| Tags::deserialize(item).is_ok_and(|tags| wanted(&tags));
        let records: Vec<_> = self.all().await?.into_iter().filter(is_wanted).map(typed).collect::<Result<_>>()?;
        records.iter().for_each(|record| self.client.note_if_dead(record));
        Ok(records)
    }

    /// Creates something at most once.
    ///
    /// The retry token follows from the request, so a run that repeats a killed one gets the same resource even before
    /// lists show it. Once that resource is deleted the token is spent, and the next generation takes over.
    pub async fn create<T: Entity>(&self) -> Result<(Record<T>, Answer)> {
        for generation in 0..GENERATIONS {
            let origin = format!("{} {generation} {}\n", self.client.cluster, self.path.join("/"));
            let mut call = self.clone();
            call.headers.push((RETRY_TOKEN, hex::encode(digest(&SHA256, &[origin.as_bytes(), &self.body].concat()))));
            let answer = match call.send().await {
                Err(failure) if failure.is("InvalidatedRetryToken") => continue,
                outcome => outcome?,
            };
            self.client.note_creation(self.service);
            let record: Record<T> = answer.json()?;
            let age = dialect::date(&answer.0.headers).and_then(|now| record.age(now));
            let life = match age {
                Some(age) if age > REPLAY_AGE => self.client.look::<T>(&record.id).await?.map(|now| now.life()),
                _ => Some(record.life()),
            };
            if life.is_some_and(Life::is_alive) && !self.client.is_known_dead(&record.id) {
                return Ok((record, answer));
            }
        }
        Err(Error::permanent(format!("OCI takes {GENERATIONS} retry tokens in a row for spent")))
    }

    async fn send_once(&self) -> Result<Reply, Failure> {
        let client = self.client;
        let transport = if self.is_upload { client.uploads.as_ref().map_err(Error::clone)? } else { &client.transport };
        let url = signing::url(&client.endpoints.of(self.service)?, &self.path, &self.query);
        let mut request = transport.request(self.method.clone(), url).header("accept", "application/json, */*");
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if !self.body.is_empty() {
            request = request.body(self.body.clone());
        }
        let _place = client.places.acquire().await;
        transport.exchange(request).await
    }
}
