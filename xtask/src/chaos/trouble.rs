//! Sets a run's trouble in the sandbox, and sees afterwards whether it struck.

use std::future::pending;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use talos_cloud_sandbox::{Effect, Fault, RequestFault, Sandbox};
use tokio::time::sleep;

use super::lab::Run;
use super::steps::Trouble;
use super::tally::Tally;

const POLL: Duration = Duration::from_millis(30);

impl Trouble {
    pub fn arm(self, sandbox: &Sandbox) -> Result<()> {
        match self {
            Self::KillAtWrite { hold, path, nth } => {
                sandbox.fault(Fault::Requests(RequestFault { path: Some(path.into()), nth, ..RequestFault::new(hold) }))
            }
            Self::KillAtMoment { .. } => Ok(()),
            Self::Requests { effect, writes_only, nth, every, times } => (0..times).try_for_each(|time| {
                let nth = nth + time * every;
                sandbox.fault(Fault::Requests(RequestFault { writes_only, nth, ..RequestFault::new(effect) }))
            }),
            Self::FailOperation(command) => {
                sandbox.fault(Fault::FailAction { command: command.into(), code: "action_failed".into() })
            }
        }
    }

    /// Ends when the run is to be killed. `stdout` gets one event a line.
    pub async fn fate(self, sandbox: &Sandbox, stdout: &Path) {
        match self {
            Self::KillAtWrite { .. } => drop(sandbox.world().held().await),
            Self::KillAtMoment { events, millis } => {
                while std::fs::read_to_string(stdout).unwrap_or_default().lines().count() < events {
                    sleep(POLL).await;
                }
                sleep(Duration::from_millis(millis)).await;
            }
            Self::Requests { .. } | Self::FailOperation(_) => pending().await,
        }
    }

    pub fn clear(self, sandbox: &Sandbox, run: &Run, tally: &mut Tally) -> Result<()> {
        let kills = usize::from(run.status.is_none());
        match self {
            Self::KillAtWrite { path: "Bootstrap", .. } => tally.count("SIGKILL at the bootstrap", 1, kills),
            Self::KillAtWrite { hold: Effect::HoldBefore, .. } => tally.count("SIGKILL before a write", 1, kills),
            Self::KillAtWrite { .. } => tally.count("SIGKILL after a write", 1, kills),
            Self::KillAtMoment { .. } => tally.count("SIGKILL at a random moment", 1, kills),
            Self::Requests { effect, times, .. } => {
                let kind = match effect {
                    Effect::Status(429) => "429",
                    Effect::Status(_) => "5xx with no effect",
                    Effect::BadGateway => "502 after the effect",
                    _ => "Lost reply",
                };
                tally.count(kind, times as usize, times as usize - sandbox.world().armed_faults().len());
            }
            Self::FailOperation(_) => tally.count("Failed operation", 1, 1 - sandbox.withdraw_failures()),
        }
        sandbox.fault(Fault::Clear)
    }
}
