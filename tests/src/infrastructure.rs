//! Every write of the infrastructure stage is a point at which a run may die or lose its reply.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use talos_cloud_sandbox::{Effect, Request, RequestFault};
use talos_cloud_sdk::{Cluster, Stage};
use tokio::{runtime, task};

use crate::{Lab, Subject, up};

const CASES_AT_ONCE: usize = 16;
const THREADS: usize = 2;
/// More than the tasks and sockets between a client and an emulator's handler.
const MOST_HOPS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    LostReply,
    KilledBefore,
    KilledAfter,
    /// The user then runs the other command. A kill before the next write would leave the same.
    KilledAfterAndUndone,
}

/// Kills `up` and `down` before and after each write and goes on with either command; loses each reply.
pub async fn interruptions_converge(subject: &Subject) -> Result<()> {
    let matrix = Arc::new(Matrix::measure(subject).await?);
    let shares = (1..=THREADS).map(|first| {
        let matrix = matrix.clone();
        let runtime = || runtime::Builder::new_current_thread().enable_all().build();
        async move { task::spawn_blocking(move || runtime()?.block_on(matrix.check_share(first))).await? }
    });
    try_join_all(shares).await.map(drop)
}

struct Matrix {
    subject: Subject,
    census: Vec<String>,
    up: Writes,
    down: Writes,
}

/// A write that the cloud refused for the moment is sent again, so their number varies from run to run.
struct Writes {
    seen: usize,
    /// No run makes fewer.
    distinct: usize,
}

impl Writes {
    fn count(writes: &[Request]) -> Self {
        let distinct: HashSet<_> = writes.iter().map(|write| (&write.method, &write.path)).collect();
        Self { seen: writes.len(), distinct: distinct.len() }
    }
}

impl Matrix {
    /// An undisturbed run shows how many writes there are, and what must exist afterwards.
    async fn measure(subject: &Subject) -> Result<Self> {
        let (lab, cluster) = start(subject).await?;
        up(&cluster, Stage::Infrastructure).await?;
        let (census, up) = (lab.census(), Writes::count(&lab.writes()));
        lab.down(&cluster).await?;
        let down = Writes::count(&lab.writes().split_off(up.seen));
        ensure!(up.seen > 0 && down.seen > 0, "the sandbox saw no writes");
        Ok(Self { subject: subject.clone(), census, up, down })
    }

    /// The cases of one thread.
    async fn check_share(self: Arc<Self>, first: usize) -> Result<()> {
        let mishaps = [Mishap::LostReply, Mishap::KilledBefore, Mishap::KilledAfter, Mishap::KilledAfterAndUndone];
        let writes = (first..=self.up.seen.max(self.down.seen)).step_by(THREADS);
        let checks = stream::iter(writes.flat_map(|nth| mishaps.map(|mishap| (mishap, nth)))).map(|(mishap, nth)| {
            let matrix = self.clone();
            async move { tokio::spawn(async move { matrix.check(mishap, nth).await }).await? }
        });
        checks.buffer_unordered(CASES_AT_ONCE / THREADS).try_collect().await
    }

    /// One cluster meets the mishap at the nth write of `up`, and then at that of `down`.
    async fn check(&self, mishap: Mishap, nth: usize) -> Result<()> {
        let (mut lab, mut cluster) = start(&self.subject).await?;
        let case = |command| format!("{command:?}, write {nth}: {mishap:?}");
        let is_undone = matches!(mishap, Mishap::KilledAfterAndUndone);
        if nth > self.up.seen {
            self.converge(&lab, &cluster, Command::Up).await?;
        } else {
            self.disturb(&lab, &cluster, Command::Up, mishap, nth).await.with_context(|| case(Command::Up))?;
            if is_undone && nth <= self.down.seen {
                (lab, cluster) = start(&self.subject).await?;
                up(&cluster, Stage::Infrastructure).await?;
            }
        }
        if nth <= self.down.seen {
            self.disturb(&lab, &cluster, Command::Down, mishap, nth).await.with_context(|| case(Command::Down))
        } else if !is_undone {
            self.converge(&lab, &cluster, Command::Down).await.with_context(|| case(Command::Up))
        } else {
            Ok(())
        }
    }

    async fn disturb(&self, lab: &Lab, cluster: &Cluster, command: Command, mishap: Mishap, nth: usize) -> Result<()> {
        let (writes, other) =
            if command == Command::Up { (&self.up, Command::Down) } else { (&self.down, Command::Up) };
        let (effect, then) = match mishap {
            Mishap::LostReply => (Effect::LoseReply, None),
            Mishap::KilledBefore => (Effect::HoldBefore, Some(command)),
            Mishap::KilledAfter => (Effect::HoldAfter, Some(command)),
            Mishap::KilledAfterAndUndone => (Effect::HoldAfter, Some(other)),
        };
        let world = lab.sandbox.world();
        world.arm(RequestFault { nth: nth.try_into()?, ..RequestFault::new(effect) });
        let held = tokio::select! {
            held = world.held() => Some(held),
            outcome = self.converge(lab, cluster, command) => outcome.map(|()| None)?,
        };
        let is_met = if then.is_some() { held.is_some() } else { world.armed_faults().is_empty() };
        ensure!(is_met || nth > writes.distinct, "the run ended without that write");
        world.clear_faults();
        let Some(then) = then else { return Ok(()) };
        let_last_writes_land().await;
        self.converge(lab, cluster, then).await.with_context(|| format!("killed at {held:?}"))
    }

    async fn converge(&self, lab: &Lab, cluster: &Cluster, command: Command) -> Result<()> {
        if command == Command::Down {
            lab.down(cluster).await?;
            ensure!(lab.census().is_empty(), "down left {:?}", lab.sandbox.inventory());
            return Ok(());
        }
        up(cluster, Stage::Infrastructure).await?;
        ensure!(lab.census() == self.census, "up left {:?}, not {:?}", lab.census(), self.census);
        let plan = cluster.plan(Stage::Infrastructure).await?;
        ensure!(plan.changes.is_empty(), "up left changes: {:?}", plan.changes);
        Ok(())
    }
}

/// A killed run may have more writes on their way than the one that is held. One that landed in the middle of the next
/// run would be a change from outside, at a point that no case has chosen. Each turn moves every one of them a hop,
/// as long as the run and its sandbox share a thread.
async fn let_last_writes_land() {
    for _ in 0..MOST_HOPS {
        task::yield_now().await;
    }
}

async fn start(subject: &Subject) -> Result<(Lab, Cluster)> {
    let lab = Lab::start(subject).await?;
    let cluster = lab.cluster("lab", &lab.size("lab", 1))?;
    Ok((lab, cluster))
}
