mod day_two;
mod lifecycle;
pub mod offline;
pub mod sandbox;

use talos_cloud_sdk::{Cluster, Definition, DownOptions, Environment, Error, Registry, Result};

use crate::args::{Args, Command, Common};
use crate::show::Terminal;
use crate::{Exit, rehearsal};

/// What every command works with.
struct Context<'a> {
    options: &'a Common,
    registry: &'a Registry,
    terminal: &'a Terminal,
}

pub async fn run(args: &Args, registry: &Registry, terminal: &Terminal) -> Result<Exit> {
    let context = Context { options: &args.common, registry, terminal };
    if args.common.sandbox && args.common.state.is_some() {
        terminal.warn("--state is not used: a rehearsal's state stays beside its file");
    }
    match &args.command {
        Command::Init { name } => context.init(name),
        Command::Validate => context.validate(),
        Command::Render { out, secrets } => context.render(out, secrets.as_deref()).await,
        Command::Schema => context.schema(),
        Command::Completions { shell } => context.completions(*shell),
        Command::Plan { check, until, region } => context.plan(*check, (*until).into(), region.as_deref()).await,
        Command::Up { yes, until, region, secrets, force } => {
            context.up((*yes, *force), (*until).into(), region.as_deref(), secrets.as_deref()).await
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
        Command::Sandbox(command) => context.sandbox(command).await,
    }
}

impl Context<'_> {
    fn definition(&self) -> Result<Definition> {
        let file = &self.options.file;
        if !file.exists() {
            let error = Error::input(format!("there is no file {}", file.display()));
            return Err(error.with_hint("`talos-cloud init --provider NAME` writes one, and -f names another"));
        }
        Definition::load(file, self.registry, self.options.provider.as_deref())
    }

    /// The cluster for a command that dials nothing.
    fn offline_cluster(&self) -> Result<Cluster> {
        self.assemble(self.definition()?, process_variables())
    }

    /// The cluster in the real cloud, or in the sandbox, which is started if need be.
    async fn cluster(&self, definition: Definition) -> Result<Cluster> {
        let variables = match self.options.sandbox {
            true => rehearsal::variables(self.options, definition.spec()).await?,
            false => process_variables(),
        };
        self.assemble(definition, variables)
    }

    fn assemble(&self, definition: Definition, variables: Vec<(String, String)>) -> Result<Cluster> {
        let mut environment = Environment::new(variables);
        environment.pace.deadline = self.options.timeout.unwrap_or(environment.pace.deadline);
        let cluster = Cluster::new(definition, environment).with_listener(self.terminal.listener());
        match &self.options.state {
            _ if self.options.sandbox => {
                let cluster = cluster.with_state_in(self.options.own_folder().join("rehearsal"));
                Ok(cluster.with_placeholder_secrets().with_disposable_cloud())
            }
            Some(url) if url.to_string_lossy().contains("://") => {
                Err(Error::input("this version keeps state only on the local disk").with_hint("give --state a folder"))
            }
            Some(folder) => Ok(cluster.with_state_in(folder)),
            None => Ok(cluster),
        }
    }
}

fn process_variables() -> Vec<(String, String)> {
    let as_text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(as_text).collect()
}
