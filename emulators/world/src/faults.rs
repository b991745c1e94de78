//! Faults that meet requests.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::world::lock;
use crate::{Request, World};

/// Which requests a fault meets, and what it does to them.
///
/// ```
/// # use talos_cloud_emulator_world::{Effect, Fault};
/// let third_write = Fault { service: Some("hetzner".into()), nth: 3, ..Fault::new(Effect::HoldAfter) };
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub effect: Effect,
    /// `None` is any service.
    pub service: Option<String>,
    pub writes_only: bool,
    /// Compared without regard to case.
    pub method: Option<String>,
    /// A part of the path.
    pub path: Option<String>,
    /// The first matching request that it meets, counted from 1 since it was armed.
    pub nth: u32,
    /// How many matching requests in a row it meets.
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// The request hangs and never takes effect.
    HoldBefore,
    /// The request takes effect, and its reply hangs.
    HoldAfter,
    /// The request takes effect, and the connection is cut.
    LoseReply,
    /// The request takes effect, and a gateway answers with a bare 502.
    BadGateway,
    /// The request has no effect, and gets this HTTP status (429 or 5xx) in the service's own words.
    Status(u16),
}

/// What an emulator sends back. Over gRPC, all but `Reply` are usually `UNAVAILABLE`.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome<T> {
    Reply(T),
    /// Cut the connection.
    Cut,
    /// Send a 502 with no body.
    BadGateway,
    /// Send the service's error for this HTTP status.
    Status(u16),
}

#[derive(Default)]
pub(crate) struct Faults {
    armed: Mutex<Vec<Armed>>,
    held: watch::Sender<Vec<Request>>,
    cleared: watch::Sender<()>,
}

struct Armed {
    fault: Fault,
    matched: u32,
}

impl Fault {
    /// Meets the next write to any service, once.
    pub fn new(effect: Effect) -> Self {
        Self { effect, service: None, writes_only: true, method: None, path: None, nth: 1, count: 1 }
    }

    fn matches(&self, request: &Request) -> bool {
        (request.write || !self.writes_only)
            && self.service.as_ref().is_none_or(|service| *service == request.service)
            && self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&request.method))
            && self.path.as_ref().is_none_or(|part| request.path.contains(part))
    }
}

impl World {
    /// Records a request, and runs `handler` unless a fault prevents it. Wrap every request in this.
    ///
    /// The handler runs as its own task, so it finishes even if the client goes away.
    /// A held request ends as [`Outcome::Cut`] once faults are cleared.
    pub async fn intercept<T: Send + 'static>(
        &self,
        request: Request,
        handler: impl Future<Output = T> + Send + 'static,
    ) -> Outcome<T> {
        let mut cleared = self.0.faults.cleared.subscribe();
        let effect = self.0.faults.meet(&request);
        self.record(request.clone());
        let (world, round_trip) = (self.clone(), lock(&self.0.round_trips).get(&request.service).copied());
        let task = async move {
            if let Some(round_trip) = round_trip.filter(|time| !time.is_zero()) {
                tokio::time::sleep(round_trip).await;
            }
            match effect {
                None => return Outcome::Reply(handler.await),
                Some(Effect::Status(status)) => return Outcome::Status(status),
                Some(Effect::HoldBefore) => {}
                Some(Effect::HoldAfter | Effect::LoseReply | Effect::BadGateway) => drop(handler.await),
            }
            match effect {
                Some(Effect::BadGateway) => return Outcome::BadGateway,
                Some(Effect::HoldBefore | Effect::HoldAfter) if !cleared.has_changed().unwrap_or(true) => {
                    world.0.faults.held.send_modify(|held| held.push(request));
                    cleared.changed().await.ok();
                }
                _ => {}
            }
            Outcome::Cut
        };
        tokio::spawn(task).await.unwrap_or(Outcome::Cut)
    }

    /// Makes each request to a service, named as in the journal, take this much longer.
    pub fn set_round_trip(&self, service: &str, time: Duration) {
        lock(&self.0.round_trips).insert(service.to_owned(), time);
    }

    /// Arms a fault. Each counts requests by itself; if two meet the same one, the older decides.
    pub fn arm(&self, fault: Fault) {
        lock(&self.0.faults.armed).push(Armed { fault, matched: 0 });
    }

    /// The faults that still have a request to meet.
    pub fn armed_faults(&self) -> Vec<Fault> {
        lock(&self.0.faults.armed).iter().map(|armed| armed.fault.clone()).collect()
    }

    /// Disarms every fault and cuts every held request.
    pub fn clear_faults(&self) {
        lock(&self.0.faults.armed).clear();
        self.0.faults.cleared.send_replace(());
        self.0.faults.held.send_replace(Vec::new());
    }

    /// Waits until a request is held, and returns the first since faults were last cleared.
    /// Under [`Effect::HoldAfter`], it has taken effect by then.
    pub async fn held(&self) -> Request {
        let mut held = self.0.faults.held.subscribe();
        loop {
            if let Some(request) = held.borrow_and_update().first() {
                return request.clone();
            }
            held.changed().await.ok();
        }
    }
}

impl Faults {
    fn meet(&self, request: &Request) -> Option<Effect> {
        let mut effect = None;
        lock(&self.armed).retain_mut(|Armed { fault, matched }| {
            let passed_over = fault.nth.saturating_sub(1);
            let last = passed_over.saturating_add(fault.count);
            if *matched < last && fault.matches(request) {
                *matched += 1;
                effect = effect.or((*matched > passed_over).then_some(fault.effect));
            }
            *matched < last
        });
        effect
    }
}
