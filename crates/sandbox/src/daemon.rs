//! A sandbox that outlives the command that started it.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::State;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval, timeout};

use crate::control::{Contact, Lock, Operation};
use crate::{Emulator, Sandbox, create_private_folder, random_bytes};

const IDLE_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);

type Answer = Result<Value, String>;
type Call = (Operation, oneshot::Sender<Answer>);

/// Runs an empty sandbox in `dir` for [`Client`](crate::Client)s.
///
/// It ends on a client's `stop`, on SIGTERM or SIGINT, when `dir` is deleted, or after two idle hours.
pub async fn serve(dir: impl AsRef<Path>, emulators: &[Emulator]) -> Result<()> {
    let dir = std::path::absolute(dir)?;
    create_private_folder(&dir)?;
    let lock = Lock::daemon(&dir)?;
    // A client that probes the lock holds it for an instant.
    let acquired = timeout(Duration::from_secs(2), lock.acquire()).await;
    acquired.ok().with_context(|| format!("a sandbox already runs in {}", dir.display()))??;
    fs::remove_file(Contact::file(&dir)).ok();

    let sandbox = Sandbox::start(&dir).await?.with(emulators)?;
    let reason = attend(&sandbox, &dir).await;
    sandbox.stop().await;
    tracing::info!("the sandbox ended: {}", reason?);
    Ok(())
}

/// Answers clients until there is a reason to end, and returns it.
async fn attend(sandbox: &Sandbox, dir: &Path) -> Result<&'static str> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (contact, mut calls) = listen(sandbox).await?;
    contact.write(dir).with_context(|| format!("cannot write to {}", dir.display()))?;

    let mut checks = interval(Duration::from_secs(1));
    let mut last_use = Instant::now();
    let mut requests = sandbox.world().request_count();
    let reason = loop {
        tokio::select! {
            Some((operation, reply)) = calls.recv() => {
                last_use = Instant::now();
                let is_last = matches!(operation, Operation::Stop);
                reply.send(perform(sandbox, operation).map_err(|error| format!("{error:#}"))).ok();
                if is_last {
                    break "it was stopped";
                }
            }
            _ = checks.tick() => {
                // The folder may be back already, with another sandbox's files in it.
                if Contact::read(dir).as_ref() != Some(&contact) {
                    return Ok("its folder was deleted");
                }
                if std::mem::replace(&mut requests, sandbox.world().request_count()) != requests {
                    last_use = Instant::now();
                } else if last_use.elapsed() >= IDLE_LIMIT {
                    break "it was idle";
                }
            }
            _ = terminate.recv() => break "it was terminated",
            _ = interrupt.recv() => break "it was interrupted",
        }
    };
    fs::remove_file(Contact::file(dir)).ok();
    Ok(reason)
}

fn perform(sandbox: &Sandbox, operation: Operation) -> Result<Value> {
    Ok(match operation {
        Operation::Ping | Operation::Stop => Value::Null,
        Operation::Variables { caller } => json!(sandbox.variables(caller)?),
        Operation::VariablesOf { cluster, caller } => json!(sandbox.variables_of(&cluster, caller)?),
        Operation::Inventory => json!(sandbox.inventory()),
        Operation::Requests => json!(sandbox.requests()),
        Operation::History => json!(sandbox.history()),
        Operation::LoopbackOfHost { host } => json!(sandbox.loopback_of_host(&host)),
        Operation::LoopbackIn { cluster, host } => json!(sandbox.loopback_in(&cluster, &host)),
        Operation::SetLatency(latency) => json!(sandbox.set_latency(latency)?),
        Operation::Seed(file) => json!(sandbox.seed(&file)?),
        Operation::Fault(fault) => json!(sandbox.fault(fault)?),
    })
}

async fn listen(sandbox: &Sandbox) -> Result<(Contact, mpsc::Receiver<Call>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let token = hex::encode(random_bytes()?);
    let (sender, calls) = mpsc::channel(1);
    let router = Router::new().route("/", post(receive)).with_state((format!("Bearer {token}"), sender));
    let contact = Contact { address: listener.local_addr()?, token, pid: std::process::id() };
    sandbox.world().spawn(async { drop(axum::serve(listener, router).await) });
    Ok((contact, calls))
}

async fn receive(
    State((authorization, calls)): State<(String, mpsc::Sender<Call>)>,
    headers: HeaderMap,
    Json(operation): Json<Operation>,
) -> Result<Json<Answer>, StatusCode> {
    let offered = headers.get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
    verify_slices_are_equal(offered, authorization.as_bytes()).map_err(|_| StatusCode::UNAUTHORIZED)?;
    let (reply, answer) = oneshot::channel();
    calls.send((operation, reply)).await.ok();
    answer.await.map(Json).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_two_hours_without_a_request_end_the_sandbox() {
        let dir = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::start(dir.path()).await.unwrap();
        let request = crate::Request { service: "talos".into(), method: "POST".into(), path: "/".into(), write: false };
        let start = Instant::now();
        let (reason, ()) = tokio::join!(attend(&sandbox, dir.path()), async {
            tokio::time::sleep(IDLE_LIMIT / 2).await;
            sandbox.world().record(request);
        });

        assert_eq!(reason.unwrap(), "it was idle");
        assert_eq!(start.elapsed().as_secs() / 60, 180);
    }
}
