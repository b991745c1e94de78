//! Where state is kept, and the commands that move and encrypt it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::json;
use talos_cloud_sdk::{Environment, Error, Rekey, Result, Store};

use super::Context;
use super::target::process_variables;
use crate::Exit;
use crate::args::quoted;

const VARIABLE: &str = "TALOS_CLOUD_STATE";

#[derive(clap::Args)]
pub struct StateOptions {
    /// Where state is kept: a folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX [default: $TALOS_CLOUD_STATE, or
    /// .talos-cloud beside the file]
    #[arg(long = "state", global = true, value_name = "DIR|URL")]
    pub location: Option<PathBuf>,
    /// A file of age keys that encrypt the state, beside any in $TALOS_CLOUD_STATE_KEY; may be repeated
    #[arg(long = "state-key", global = true, value_name = "FILE")]
    key_files: Vec<PathBuf>,
    #[arg(skip)]
    store: OnceLock<Result<Store>>,
    /// Where `state move` goes.
    #[arg(skip)]
    target: OnceLock<Store>,
}

#[derive(clap::Subcommand)]
pub enum StateCommand {
    /// Move the cluster's state, and leave word at the old place; also finishes an interrupted move
    Move {
        /// A folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX
        #[arg(long, value_name = "DIR|URL")]
        to: PathBuf,
        #[command(flatten)]
        scope: Scope,
    },
    /// Encrypt the cluster's state anew: to its readers and the keys that are given, with these changes
    Rekey {
        /// Let this age public key read it; may be repeated
        #[arg(long, value_name = "KEY")]
        add: Vec<String>,
        /// Stop this age public key from reading it; may be repeated
        #[arg(long, value_name = "KEY")]
        remove: Vec<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Write a new age key, and print its public key; never overwrites
    Keygen {
        /// The file for it, which is to be kept out of git
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub struct Scope {
    /// Every cluster and fleet in the state's folder or prefix, not only the file's cluster
    #[arg(long, conflicts_with = "cluster")]
    all: bool,
}

impl StateOptions {
    pub fn is_given(&self) -> bool {
        self.location.is_some() || !self.key_files.is_empty()
    }

    /// As they would be typed, less what is no place and no file: that may be a token or a key.
    pub fn words(&self) -> Vec<String> {
        let location = self.location.iter().filter(|location| Store::open(location, &Environment::default()).is_ok());
        let key_files = self.key_files.iter().filter(|file| file.exists());
        let words = location.map(|location| format!("--state {}", quoted(location)));
        words.chain(key_files.map(|file| format!("--state-key {}", quoted(file)))).collect()
    }

    /// Waits briefly for the release of locks that were dropped.
    pub async fn settle(&self) {
        for store in self.store.get().into_iter().flatten().chain(self.target.get()) {
            store.settle().await;
        }
    }
}

impl Context<'_> {
    /// Where this command keeps state. It dials nothing.
    pub(super) fn store(&self) -> Result<Store> {
        let open = || {
            let own_folder = self.options.own_folder();
            if self.options.sandbox {
                return Ok(Store::in_folder(own_folder.join("rehearsal")));
            }
            let environment = Environment::new(process_variables());
            let named = self.options.state.location.as_deref().or_else(|| environment.get(VARIABLE).map(Path::new));
            // The file's path is no URL, whatever it looks like.
            let default = match Store::open(&own_folder, &Environment::default()) {
                Ok(store) if store.location().path().is_some() => own_folder,
                _ => Path::new(".").join(own_folder),
            };
            let store = Store::open(named.unwrap_or(&default), &environment)?.with_listener(self.terminal.listener());
            self.options.state.key_files.iter().try_fold(store, Store::with_key_file)
        };
        self.options.state.store.get_or_init(open).clone()
    }

    pub(super) async fn state(&self, command: &StateCommand) -> Result<Exit> {
        match command {
            StateCommand::Keygen { out } => self.keygen(out)?,
            _ if self.options.sandbox => {
                return Err(Error::input("a rehearsal's state stays beside its file, and is not encrypted"));
            }
            StateCommand::Move { to, scope } => self.move_state(to, *scope).await?,
            StateCommand::Rekey { add, remove, scope } => {
                let mut change = Rekey::default();
                (change.add, change.remove) = (add.clone(), remove.clone());
                self.rekey(&change, *scope).await?;
            }
        }
        Ok(Exit::Done)
    }

    async fn move_state(&self, to: &Path, scope: Scope) -> Result<()> {
        let (source, target) = (self.store()?, Store::open(to, &Environment::new(process_variables()))?);
        // A key file may be a pipe, which can be read only once.
        let target = target.with_keys_of(&source).with_listener(self.terminal.listener());
        let target = self.options.state.target.get_or_init(|| target);
        let work = async {
            match scope.all {
                true => source.move_to(target).await,
                false => self.offline_cluster()?.move_state_to(target).await,
            }
        };
        let moved = self.terminal.while_busy("Moving", Box::pin(work)).await?;
        self.terminal.data(&json!({"moved": moved}), || {
            let lines = moved.iter().map(|state| format!("Moved {} to {}.\n", state.from, state.to));
            format!("{}From now on, give --state {} or set {VARIABLE}.", String::from_iter(lines), quoted(to))
        });
        self.terminal.say("Any moved.json and deleted-ID.json at the old place still hold keys. Delete them once you trust the new one.");
        Ok(())
    }

    async fn rekey(&self, change: &Rekey, scope: Scope) -> Result<()> {
        let work = async {
            match scope.all {
                true => self.store()?.rekey(change).await,
                false => self.offline_cluster()?.rekey_state(change).await,
            }
        };
        let rekeyed = self.terminal.while_busy("Encrypting", Box::pin(work)).await?;
        self.terminal.data(&json!({"rekeyed": rekeyed}), || {
            let lists = rekeyed.iter().map(|it| format!("{} is encrypted to:\n  {}", it.name, it.readers.join("\n  ")));
            Vec::from_iter(lists).join("\n")
        });
        Ok(())
    }

    fn keygen(&self, out: &Path) -> Result<()> {
        let (public, file) = (Store::create_key_file(out)?, out.display().to_string());
        self.terminal.say(format_args!("Wrote {file}. Back it up, and keep it out of git. Its public key is:"));
        self.terminal.data(&json!({"file": file, "publicKey": public}), || public.clone());
        Ok(())
    }
}
