pub mod adopt;
mod day_two;
pub mod export;
mod fleet;
pub mod import;
mod lifecycle;
pub mod offline;
mod out;
pub mod rollout;
pub mod sandbox;
pub mod state;
mod target;

use talos_cloud_sandbox::Emulator;
use talos_cloud_sdk::{DownOptions, Registry, Result};

use crate::Exit;
use crate::args::{Args, Command, Common};
use crate::show::Terminal;

/// What every command works with.
struct Context<'a> {
    options: &'a Common,
    registry: &'a Registry,
    emulators: &'a [Emulator],
    terminal: &'a Terminal,
}

pub async fn run(args: &Args, registry: &Registry, emulators: &[Emulator], terminal: &Terminal) -> Result<Exit> {
    let registry = if args.common.sandbox { &registry.for_rehearsal() } else { registry };
    let context = Context { options: &args.common, registry, emulators, terminal };
    if args.common.sandbox && args.common.state.is_given() {
        terminal.warn("--state and --state-key are not used: a rehearsal's state stays beside its file");
    }
    match &args.command {
        Command::Init { name } => context.init(name),
        Command::Validate => context.validate(),
        Command::Render { out, secrets } => context.render(out, secrets.as_deref()).await,
        Command::Schema { fleet } => context.schema(*fleet),
        Command::Completions { shell } => context.completions(*shell),
        Command::Plan { check, until, region } => context.plan(*check, (*until).into(), region.as_deref()).await,
        Command::Up { yes, until, region, secrets, force } => {
            context.up((*yes, *force), *until, region.as_deref(), secrets.as_deref()).await
        }
        Command::Replace { nodes, yes, force } => context.replace(nodes, *yes, *force).await,
        Command::Backup { out, recipient } => context.backup(out, recipient).await,
        Command::Restore { backup, identity, yes, force } => {
            context.restore(backup, identity.as_deref(), *yes, *force).await
        }
        Command::Status => context.status().await,
        Command::Kubeconfig(credentials) => context.kubeconfig(credentials.merge.as_deref()).await,
        Command::Talosconfig(credentials) => context.talosconfig(credentials.merge.as_deref()).await,
        Command::Down { yes, images, volumes, cluster_id } => {
            let mut options = DownOptions::default();
            (options.images, options.volumes, options.cluster_id) = (*images, *volumes, cluster_id.clone());
            context.down(*yes, options).await
        }
        Command::Rollout(options) => context.rollout(options).await,
        Command::State(command) => context.state(command).await,
        Command::Import(options) => context.import(options),
        Command::Adopt(options) => context.adopt(options).await,
        Command::Export(options) => context.export(options).await,
        Command::Sandbox(command) => context.sandbox(command).await,
    }
}
