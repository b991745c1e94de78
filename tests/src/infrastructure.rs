//! Every write of the infrastructure stage is a point at which a run may die or lose its reply.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use talos_cloud_sandbox::{Effect, RequestFault};
use talos_cloud_sdk::{Cluster, Stage};
use talos_cloud_tools::Tool;
use tempfile::NamedTempFile;

use crate::{Lab, Subject, up};

const CASES_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    disturbed: Command,
    nth_write: usize,
    effect: Effect,
    /// What the user runs after the kill. A lost reply needs no second run.
    then: Option<Command>,
}

/// Kills `up` before and after each write and goes on with `up` or `down`; loses each reply.
pub async fn interrupted_up_converges(subject: &Subject) -> Result<()> {
    Matrix::measure(subject).await?.run(Command::Up).await
}

/// The same for each write of `down`.
pub async fn interrupted_down_converges(subject: &Subject) -> Result<()> {
    Matrix::measure(subject).await?.run(Command::Down).await
}

struct Matrix<'a> {
    subject: &'a Subject,
    /// Shared by the cases, as making keys would take most of their time.
    secrets: NamedTempFile,
    census: Vec<String>,
    up_writes: usize,
    down_writes: usize,
}

impl<'a> Matrix<'a> {
    /// An undisturbed run shows how many writes there are, and what must exist afterwards.
    async fn measure(subject: &'a Subject) -> Result<Self> {
        let secrets = NamedTempFile::new()?;
        let mut talosctl = tokio::process::Command::new(talos_cloud_tools::pinned(Tool::Talosctl).await?);
        let made = talosctl.args(["gen", "secrets", "--force", "--output-file"]).arg(secrets.path()).output().await?;
        ensure!(made.status.success(), "talosctl: {}", String::from_utf8_lossy(&made.stderr));

        let lab = Lab::start(subject).await?;
        let cluster = lab.cluster("lab", &lab.size("lab", 1))?.with_secrets_from(secrets.path());
        up(&cluster, Stage::Infrastructure).await?;
        let (census, up_writes) = (lab.census(), lab.writes().len());
        lab.down(&cluster).await?;
        let down_writes = lab.writes().len() - up_writes;
        ensure!(up_writes > 0 && down_writes > 0, "the sandbox saw no writes");
        Ok(Self { subject, secrets, census, up_writes, down_writes })
    }

    async fn run(&self, disturbed: Command) -> Result<()> {
        // The other command follows only a kill after a write, as a kill before the next one leaves the same.
        let ways = [
            (Effect::HoldBefore, Some(disturbed)),
            (Effect::HoldAfter, Some(Command::Up)),
            (Effect::HoldAfter, Some(Command::Down)),
            (Effect::LoseReply, None),
        ];
        let writes = if disturbed == Command::Up { self.up_writes } else { self.down_writes };
        let cases = (1..=writes)
            .flat_map(|nth_write| ways.iter().map(move |&(effect, then)| Case { disturbed, nth_write, effect, then }));
        let checks =
            stream::iter(cases).map(|case| async move { self.check(case).await.with_context(|| format!("{case:?}")) });
        checks.buffer_unordered(CASES_AT_ONCE).try_collect().await
    }

    async fn check(&self, case: Case) -> Result<()> {
        let lab = Lab::start(self.subject).await?;
        let cluster = lab.cluster("lab", &lab.size("lab", 1))?.with_secrets_from(self.secrets.path());
        if case.disturbed == Command::Down {
            up(&cluster, Stage::Infrastructure).await?;
        }

        let world = lab.sandbox.world();
        world.arm(RequestFault { nth: case.nth_write.try_into()?, ..RequestFault::new(case.effect) });
        let mut last = case.disturbed;
        match case.then {
            None => {
                self.converge(&lab, &cluster, last).await?;
                ensure!(world.armed_faults().is_empty(), "no reply was lost");
            }
            Some(then) => {
                let held = tokio::select! {
                    held = world.held() => held,
                    outcome = self.converge(&lab, &cluster, last) => bail!("the run was never held: {outcome:?}"),
                };
                world.clear_faults();
                self.converge(&lab, &cluster, then).await.with_context(|| format!("killed at {held:?}"))?;
                last = then;
            }
        }
        if last == Command::Up {
            self.converge(&lab, &cluster, Command::Down).await.context("the closing down")?;
        }
        Ok(())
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
