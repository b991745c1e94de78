use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde_json::json;
use talos_cloud_sandbox::{Client, Effect, Fault, Latency, RequestFault};
use talos_cloud_sdk::{Error, ErrorClass, Result};

use super::Context;
use crate::Exit;
use crate::rehearsal::{self, failure};
use crate::show::table;

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Start it in the background; it ends on `stop` or after two idle hours
    Start {
        /// How long the clouds take from now on, also if it runs already
        #[arg(long)]
        latency: Option<Speed>,
        /// Multiply the realistic times by this; the rate limits stay
        #[arg(long, value_name = "FACTOR", value_parser = scale)]
        scale: Option<f64>,
    },
    /// End it, and with it every emulated cluster
    Stop,
    /// Print the variables that point other clients at it, for `eval`
    Env,
    /// List what clients have created in it
    Inventory,
    /// List what it was asked, oldest first
    Requests,
    /// Make something go wrong
    #[command(subcommand)]
    Fault(FaultCommand),
    /// Run it in the foreground
    #[command(hide = true)]
    Serve { folder: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Speed {
    /// Under a second for each operation, as it starts
    Quick,
    /// Like the real clouds: a minute for a machine, and many for an image
    Realistic,
}

#[derive(Clone, Subcommand)]
pub enum FaultCommand {
    /// Make a machine go silent while its cloud lists it as running
    KillNode { name: String },
    /// Delete a machine in its cloud, as someone else might
    DeleteMachine { name: String },
    /// Stop a control plane's etcd until its next boot
    StopEtcd { name: String },
    /// Make a machine's next upgrade boot the old version again
    FailUpgrade { name: String },
    /// Take a machine type out of stock
    SoldOut {
        #[arg(value_name = "TYPE")]
        server_type: String,
        /// Only here
        #[arg(long)]
        location: Option<String>,
        /// Keep it in the catalogue, so that only the order fails
        #[arg(long)]
        hidden: bool,
    },
    /// Limit how many there may be of a kind, named as in the inventory
    Quota { kind: String, limit: usize },
    /// Leave this many requests before the cloud's rate limit
    RateLimit { remaining: u64 },
    /// Make the next action of a command, such as create_server, end in an error
    FailAction {
        command: String,
        #[arg(default_value = "action_failed")]
        code: String,
    },
    /// Leave new machines on OCI and Azure in their firmware
    StallBoots,
    /// Carry a write out and cut the connection instead of replying
    LoseReply(Selection),
    /// Answer a write with 429 or a 5xx status, without carrying it out
    Status {
        code: u16,
        #[command(flatten)]
        selection: Selection,
    },
    /// Leave a write unanswered until `clear`
    Hold {
        /// Whether it hangs before or after it takes effect
        when: When,
        #[command(flatten)]
        selection: Selection,
    },
    /// Undo lose-reply, status, hold, fail-action, stall-boots and sold-out
    Clear,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum When {
    Before,
    After,
}

#[derive(Clone, clap::Args)]
pub struct Selection {
    /// Only requests to this service: a provider's name, talos or factory
    #[arg(long)]
    service: Option<String>,
    /// Only requests whose path holds this text
    #[arg(long)]
    path: Option<String>,
    /// Reads too
    #[arg(long)]
    reads: bool,
    /// Start at this matching request
    #[arg(long, default_value_t = 1)]
    nth: u32,
    /// This many in a row
    #[arg(long, default_value_t = 1)]
    count: u32,
}

impl Context<'_> {
    pub(super) async fn sandbox(&self, command: &SandboxCommand) -> Result<Exit> {
        let folder = rehearsal::folder(self.options);
        let terminal = self.terminal;
        match command {
            SandboxCommand::Serve { folder } => {
                talos_cloud_sandbox::serve(folder, self.emulators).await.map_err(failure)?
            }
            SandboxCommand::Start { latency, scale } => {
                let latency = match (latency, scale) {
                    (Some(Speed::Realistic), _) => Some(Latency::Realistic { scale: scale.unwrap_or(1.0) }),
                    (_, Some(_)) => return Err(Error::input("--scale needs `--latency realistic`")),
                    (quick, None) => quick.map(|_| Latency::Quick),
                };
                let sandbox = rehearsal::sandbox(self.options).await?;
                if let Some(latency) = latency {
                    sandbox.set_latency(latency).await.map_err(failure)?;
                }
                let pid = sandbox.pid();
                let text = || format!("The sandbox, an emulated cloud, runs in {} as process {pid}.", folder.display());
                terminal.data(&json!({"running": true, "folder": folder.to_string_lossy(), "pid": pid}), text);
            }
            SandboxCommand::Stop => {
                if let Some(sandbox) = Client::connect(&folder).await {
                    sandbox.stop().await.map_err(failure)?;
                }
                terminal.data(&json!({"running": false}), || "The sandbox is stopped.".to_owned());
            }
            SandboxCommand::Env => {
                let variables = rehearsal::sandbox(self.options).await?.variables(None).await.map_err(failure)?;
                let export = |(name, value): (&String, &String)| {
                    format!("export {name}={}", shlex::try_quote(value).unwrap_or_default())
                };
                terminal.variables(&variables, || variables.iter().map(export).collect::<Vec<_>>().join("\n"));
            }
            SandboxCommand::Inventory => {
                let items = self.ask_if_running(Client::inventory).await?;
                let rows: Vec<_> = items
                    .iter()
                    .map(|item| [&item.provider, &item.kind, &item.id, &item.name].map(String::clone).into())
                    .collect();
                terminal.data(&items, || table("", &rows));
            }
            SandboxCommand::Requests => {
                let requests = self.ask_if_running(Client::requests).await?;
                let row = |request: &talos_cloud_sandbox::Request| {
                    let effect = if request.write { "write" } else { "read" };
                    [&request.service, effect, &request.method, &request.path].map(str::to_owned).into()
                };
                terminal.data(&requests, || table("", &requests.iter().map(row).collect::<Vec<_>>()));
            }
            SandboxCommand::Fault(fault) => {
                let injected = rehearsal::sandbox(self.options).await?.fault(fault.clone().into()).await;
                injected.map_err(|cause| failure(cause).with_class(ErrorClass::Input))?;
                terminal.data(&json!({"ok": true}), || "Done, in the sandbox.".to_owned());
            }
        }
        Ok(Exit::Done)
    }

    /// A sandbox that is not running holds nothing and was asked nothing.
    async fn ask_if_running<T, E: std::fmt::Display>(
        &self,
        ask: impl AsyncFn(&Client) -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>> {
        let folder = rehearsal::folder(self.options);
        match Client::connect(&folder).await {
            Some(sandbox) => ask(&sandbox).await.map_err(failure),
            None => {
                self.terminal.warn(&format!("no sandbox runs in {}", folder.display()));
                Ok(Vec::new())
            }
        }
    }
}

fn scale(text: &str) -> Result<f64, String> {
    let scale = text.trim().parse().ok().filter(|scale| Latency::SCALES.contains(scale));
    scale.ok_or_else(|| format!("it must be a number from {} to {}", Latency::SCALES.start(), Latency::SCALES.end()))
}

impl From<FaultCommand> for Fault {
    fn from(command: FaultCommand) -> Self {
        match command {
            FaultCommand::KillNode { name } => Self::KillNode { name },
            FaultCommand::DeleteMachine { name } => Self::DeleteMachine { name },
            FaultCommand::StopEtcd { name } => Self::StopEtcd { name },
            FaultCommand::FailUpgrade { name } => Self::FailUpgrade { name },
            FaultCommand::SoldOut { server_type, location, hidden } => Self::SoldOut { server_type, location, hidden },
            FaultCommand::Quota { kind, limit } => Self::Quota { kind, limit },
            FaultCommand::RateLimit { remaining } => Self::RateLimit { remaining },
            FaultCommand::FailAction { command, code } => Self::FailAction { command, code },
            FaultCommand::LoseReply(selection) => selection.meeting(Effect::LoseReply),
            FaultCommand::Status { code, selection } => selection.meeting(Effect::Status(code)),
            FaultCommand::Hold { when: When::Before, selection } => selection.meeting(Effect::HoldBefore),
            FaultCommand::Hold { when: When::After, selection } => selection.meeting(Effect::HoldAfter),
            FaultCommand::StallBoots => Self::StallBoots,
            FaultCommand::Clear => Self::Clear,
        }
    }
}

impl Selection {
    fn meeting(self, effect: Effect) -> Fault {
        let Self { service, path, reads, nth, count } = self;
        Fault::Requests(RequestFault { service, path, writes_only: !reads, nth, count, ..RequestFault::new(effect) })
    }
}
