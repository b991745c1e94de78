//! Every write of the infrastructure stage is a point at which a run may die or lose its reply.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{Cluster, Stage};

use crate::{Lab, Subject, up};

const CASES_AT_ONCE: usize = 8;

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
    let matrix = Matrix::measure(subject).await?;
    let mishaps = [Mishap::LostReply, Mishap::KilledBefore, Mishap::KilledAfter, Mishap::KilledAfterAndUndone];
    let cases = (1..=matrix.up_writes.max(matrix.down_writes)).flat_map(|nth| mishaps.map(|mishap| (mishap, nth)));
    let checks = stream::iter(cases).map(|(mishap, nth)| matrix.check(mishap, nth));
    checks.buffer_unordered(CASES_AT_ONCE).try_collect().await
}

struct Matrix<'a> {
    subject: &'a Subject,
    census: Vec<String>,
    up_writes: usize,
    down_writes: usize,
}

impl<'a> Matrix<'a> {
    /// An undisturbed run shows how many writes there are, and what must exist afterwards.
    async fn measure(subject: &'a Subject) -> Result<Self> {
        let (lab, cluster) = start(subject).await?;
        up(&cluster, Stage::Infrastructure).await?;
        let (census, up_writes) = (lab.census(), lab.writes().len());
        lab.down(&cluster).await?;
        let down_writes = lab.writes().len() - up_writes;
        ensure!(up_writes > 0 && down_writes > 0, "the sandbox saw no writes");
        Ok(Self { subject, census, up_writes, down_writes })
    }

    /// One cluster meets the mishap at the nth write of `up`, and then at that of `down`.
    async fn check(&self, mishap: Mishap, nth: usize) -> Result<()> {
        let (mut lab, mut cluster) = start(self.subject).await?;
        let case = |command| format!("{command:?}, write {nth}: {mishap:?}");
        let is_undone = matches!(mishap, Mishap::KilledAfterAndUndone);
        if nth > self.up_writes {
            self.converge(&lab, &cluster, Command::Up).await?;
        } else {
            self.disturb(&lab, &cluster, Command::Up, mishap, nth).await.with_context(|| case(Command::Up))?;
            if is_undone && nth <= self.down_writes {
                (lab, cluster) = start(self.subject).await?;
                up(&cluster, Stage::Infrastructure).await?;
            }
        }
        if nth <= self.down_writes {
            self.disturb(&lab, &cluster, Command::Down, mishap, nth).await.with_context(|| case(Command::Down))
        } else if !is_undone {
            self.converge(&lab, &cluster, Command::Down).await.with_context(|| case(Command::Up))
        } else {
            Ok(())
        }
    }

    async fn disturb(&self, lab: &Lab, cluster: &Cluster, command: Command, mishap: Mishap, nth: usize) -> Result<()> {
        let other = if command == Command::Up { Command::Down } else { Command::Up };
        let (effect, then) = match mishap {
            Mishap::LostReply => (Effect::LoseReply, None),
            Mishap::KilledBefore => (Effect::HoldBefore, Some(command)),
            Mishap::KilledAfter => (Effect::HoldAfter, Some(command)),
            Mishap::KilledAfterAndUndone => (Effect::HoldAfter, Some(other)),
        };
        let world = lab.sandbox.world();
        world.arm(RequestFault { nth: nth.try_into()?, ..RequestFault::new(effect) });
        let Some(then) = then else {
            self.converge(lab, cluster, command).await?;
            ensure!(world.armed_faults().is_empty(), "no reply was lost");
            return Ok(());
        };
        let held = tokio::select! {
            held = world.held() => held,
            outcome = self.converge(lab, cluster, command) => bail!("the run was never held: {outcome:?}"),
        };
        world.clear_faults();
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

async fn start(subject: &Subject) -> Result<(Lab, Cluster)> {
    let lab = Lab::start(subject).await?;
    let cluster = lab.cluster("lab", &lab.size("lab", 1))?;
    Ok((lab, cluster))
}
