use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};
use talos_cloud_sdk::{ClusterId, ClusterName, NodeName, Stage};

use crate::commands::adopt::AdoptOptions;
use crate::commands::export::ExportOptions;
use crate::commands::import::ImportOptions;
use crate::commands::rollout::RolloutOptions;
use crate::commands::sandbox::SandboxCommand;
use crate::commands::state::{StateCommand, StateOptions};

const DEFAULT_FILE: &str = "talos-cloud.yaml";

/// Takes one file to a running Talos Linux Kubernetes cluster with Argo CD.
#[derive(Parser)]
#[command(name = "talos-cloud", version, max_term_width = 100)]
#[command(after_help = "Try it with no account:  talos-cloud up --provider hetzner --sandbox")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The cluster file, or a fleet file
    #[arg(short, long, global = true, default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    /// The member of a fleet to work on. `rollout`, `plan` and `status` take several
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// The provider, in place of the file's
    #[arg(long, global = true, value_name = "NAME")]
    pub provider: Option<String>,
    /// Rehearse against an emulated cloud on this machine, with no account and no bill
    #[arg(long, global = true)]
    pub sandbox: bool,
    /// The form of what is printed
    #[arg(short, long, global = true, default_value = "text", value_name = "FORM")]
    pub output: Output,
    #[command(flatten)]
    pub state: StateOptions,
    /// How long any one step may take, such as 30m [default: 15m]
    #[arg(long, global = true, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// Log each request, without its content
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub verbose: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented cluster file for --provider; never overwrites
    Init {
        /// The cluster's name
        #[arg(long, default_value = crate::commands::offline::STARTER_NAME, value_parser = |text: &str| ClusterName::new(text))]
        name: ClusterName,
    },
    /// Check the file and its patches offline, and report every problem
    Validate,
    /// Write each node's machine config, offline
    Render {
        /// The folder for NODE.yaml
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// A secrets.yaml from `talosctl gen secrets` [default: the cluster's keys, or throwaway ones]
        #[arg(long, value_name = "FILE")]
        secrets: Option<PathBuf>,
    },
    /// Show what `up` would change, and the monthly cost
    Plan {
        /// Exit with 3 if there are changes
        #[arg(long)]
        check: bool,
        /// Look no further than this stage
        #[arg(long, default_value = "argocd", value_name = "STAGE")]
        until: Until,
        /// Look only at this one of the file's regions
        #[arg(long, value_name = "NAME")]
        region: Option<String>,
    },
    /// Plan, ask, and make the cluster match the file; also resumes an interrupted run
    Up {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Stop after this stage
        #[arg(long, default_value = "argocd", value_name = "STAGE")]
        until: Until,
        /// Change only this one of the file's regions
        #[arg(long, value_name = "NAME")]
        region: Option<String>,
        /// Create the cluster with this secrets.yaml from `talosctl gen secrets` [default: new keys]
        #[arg(long, value_name = "FILE")]
        secrets: Option<PathBuf>,
        #[command(flatten)]
        force: Force,
    },
    /// Rebuild nodes, healthy or dead, under their own names, as part of an `up`
    Replace {
        /// Their names, as `status` lists them
        #[arg(required = true, value_name = "NODE", value_parser = |text: &str| NodeName::new(text))]
        nodes: Vec<NodeName>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        force: Force,
    },
    /// Save a verified snapshot of etcd
    Backup {
        /// Where to save it; an older file is replaced only by a whole snapshot
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Encrypt it to this age public key; may be repeated
        #[arg(long, value_name = "KEY")]
        recipient: Vec<String>,
    },
    /// Start etcd again from a backup, rebuilding any control planes that are lost
    Restore {
        /// A file that `backup` wrote
        #[arg(value_name = "FILE")]
        backup: PathBuf,
        /// A file of age secret keys, for an encrypted backup
        #[arg(long, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        force: Force,
    },
    /// Show nodes, etcd, Argo CD and certificates; exits with 1 if the cluster is unhealthy
    Status,
    /// Print a fresh admin kubeconfig
    Kubeconfig(Credentials),
    /// Print a fresh admin talosconfig
    Talosconfig(Credentials),
    /// Delete the cluster
    Down {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Delete the account's cached Talos images too
        #[arg(long)]
        images: bool,
        /// Delete the data volumes too, which the next cluster of this name would otherwise take over
        #[arg(long)]
        volumes: bool,
        /// Delete the cluster with this id, whose state is lost
        #[arg(long, value_name = "ID", value_parser = |text: &str| ClusterId::new(text))]
        cluster_id: Option<ClusterId>,
    },
    /// Apply a fleet file wave by wave, each behind its gate; also resumes a halted rollout
    Rollout(RolloutOptions),
    /// Move state to another place, or change who can read it
    #[command(subcommand)]
    State(StateCommand),
    /// Print the cluster file that stands for a Terraform module's variables
    Import(ImportOptions),
    /// Take over a running cluster, without changing its nodes
    Adopt(AdoptOptions),
    /// Write the secrets, machine configs and talosconfig for plain talosctl
    Export(ExportOptions),
    /// Print the JSON Schema of the cluster file, for editors
    Schema {
        /// That of the fleet file instead
        #[arg(long)]
        fleet: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Start, stop, inspect or disturb the emulated cloud
    #[command(subcommand)]
    Sandbox(SandboxCommand),
}

#[derive(Clone, Copy, clap::Args)]
pub struct Force {
    /// Delete pods that a disruption budget holds, and nodes that hold a volume's only copy
    #[arg(long = "force")]
    pub is_given: bool,
}

#[derive(clap::Args)]
pub struct Credentials {
    /// Merge into this file, as its current context, instead of printing
    #[arg(long, value_name = "FILE")]
    pub merge: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Until {
    Infrastructure,
    Talos,
    Addons,
    Argocd,
}

impl Until {
    /// How a command line asks for it, unless it is the default.
    pub fn flag(self) -> Option<String> {
        let value = self.to_possible_value().filter(|_| Stage::from(self) < Stage::ArgoCd)?;
        Some(format!("--until {}", value.get_name()))
    }
}

impl From<Until> for Stage {
    fn from(until: Until) -> Self {
        match until {
            Until::Infrastructure => Self::Infrastructure,
            Until::Talos => Self::Talos,
            Until::Addons => Self::Addons,
            Until::Argocd => Self::ArgoCd,
        }
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    let is_sensible = (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&time);
    is_sensible.then_some(time).ok_or_else(|| "it must be from 1s to 24h".to_owned())
}

impl Common {
    /// `.talos-cloud` beside the file.
    pub fn own_folder(&self) -> PathBuf {
        self.file.with_file_name(".talos-cloud")
    }

    /// A command line for the same cluster, to be pasted into a shell.
    pub fn command_line(&self, command: &str) -> String {
        self.command_line_for(command, &self.cluster, self.provider.as_deref())
    }

    /// The same for other members of the fleet.
    pub fn command_line_for(&self, command: &str, clusters: &[String], provider: Option<&str>) -> String {
        let mut words = vec![format!("talos-cloud {command}")];
        words.extend((self.file.as_os_str() != DEFAULT_FILE).then(|| format!("-f {}", quoted(&self.file))));
        words.extend(clusters.iter().map(|name| format!("--cluster {}", quoted(name.as_ref()))));
        words.extend(provider.map(|provider| format!("--provider {provider}")));
        words.extend(self.state.words().into_iter().filter(|_| !self.sandbox));
        words.extend(self.sandbox.then(|| "--sandbox".to_owned()));
        words.join(" ")
    }
}

pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).map(|quoted| quoted.into_owned()).unwrap_or_default()
}
