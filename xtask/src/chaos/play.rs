//! Plays one sequence, and checks after every command what must always hold.

use std::fs;
use std::future::pending;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use talos_cloud_sandbox::Fault;
use talos_cloud_sdk::Store;
use tempfile::TempDir;

use super::checks;
use super::file::{File, NAME, PLANTED};
use super::keys::Watch;
use super::lab::{CHILDREN, Lab, Run};
use super::steps::{Command, Depth, Sequence, Step, Trouble};
use super::tally::Tally;
use super::telltales::Telltales;

pub struct Play {
    pub program: PathBuf,
    pub lab: Lab,
    pub depth: Depth,
    pub file: File,
    pub keys: Watch,
    telltales: Telltales,
    tally: Tally,
    /// Of the step under way, which names its logs.
    number: usize,
    /// A `down` has begun, so etcd may lose its quorum.
    is_ending: bool,
}

/// The folder of one that fails is kept.
pub async fn play(program: PathBuf, sequence: Sequence) -> Result<Tally> {
    let folder = TempDir::with_prefix(format!("talos-cloud-chaos-{}-", sequence.seed))?;
    let mut play = Play::start(program, folder.path(), &sequence).await?;
    let outcome = play.all(&sequence.steps).await;
    play.lab.sandbox.stop().await;
    outcome.map(|()| play.tally).map_err(|error| anyhow!("{error:#}\nits folder: {}", folder.keep().display()))
}

impl Play {
    async fn start(program: PathBuf, folder: &Path, sequence: &Sequence) -> Result<Self> {
        let (mut lab, mut telltales) = (Lab::start(&program, folder.to_owned()).await?, Telltales::default());
        if sequence.lists_lag {
            lab.slow_lists();
        }
        let key_file = lab.path("state.key");
        Store::create_key_file(&key_file)?;
        let age_key = sequence.is_state_encrypted.then(|| fs::read_to_string(key_file)).transpose()?;
        lab.variables.extend(age_key.clone().map(|key| ("TALOS_CLOUD_STATE_KEY".to_owned(), key)));
        telltales.add("a planted secret", PLANTED);
        telltales.add_variables(&lab.variables);
        let Sequence { depth, file, .. } = *sequence;
        let keys = Watch::new(lab.path(&format!(".talos-cloud/{}/{NAME}", file.provider.name())), age_key);
        Ok(Self { program, lab, depth, file, keys, telltales, tally: Tally::default(), number: 0, is_ending: false })
    }

    async fn all(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            self.number += 1;
            self.step(step).await.with_context(|| format!("step {}", self.number))?;
        }
        Ok(())
    }

    async fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Edit(edit) => edit.apply(&mut self.file),
            Step::KillNode(name) => self.strike("Dead node", Fault::KillNode { name: name.clone() }),
            Step::DeleteMachine(name) => self.strike("Deleted machine", Fault::DeleteMachine { name: name.clone() }),
            Step::Disturbed(command, trouble) => drop(self.change(*command, "", Some(*trouble)).await?),
            Step::Calm(Command::Up) => drop(self.change(Command::Up, "", None).await?),
            Step::Calm(Command::Down) => {
                let result = self.change(Command::Down, "", None).await?.json()?;
                checks::only_what_is_kept(&self.lab.sandbox.inventory(), &result)?;
                self.change(Command::Down, "--images --volumes", None).await?;
                checks::no_duplicate_or_orphan(checks::census(&self.lab.sandbox.inventory()), &[])?;
            }
            Step::Judge => self.judge().await?,
        }
        Ok(())
    }

    /// A machine that no run has made yet cannot be struck.
    fn strike(&mut self, kind: &'static str, fault: Fault) {
        self.tally.count(kind, 1, self.lab.sandbox.fault(fault).is_ok().into());
    }

    /// Without trouble, it must succeed. Text and JSON take turns, unless the JSON is needed.
    async fn change(&mut self, command: Command, flags: &str, trouble: Option<Trouble>) -> Result<Run> {
        self.lab.write(self.file)?;
        self.is_ending |= command == Command::Down;
        let is_read = matches!((command, trouble), (Command::Down, None) | (_, Some(Trouble::KillAtMoment { .. })));
        let output = if is_read || self.number.is_multiple_of(2) { "json" } else { "text" };
        let words = format!("{} {flags} --yes --output {output}", self.verb(command));
        let name = format!("step-{}{}", self.number, flags.replace(' ', ""));
        let (sandbox, stdout) = (&self.lab.sandbox, self.lab.path(&format!("{name}.out")));
        let earlier = sandbox.world().request_count();
        let run = match trouble {
            Some(trouble) => {
                trouble.arm(sandbox)?;
                let run = self.lab.run(&name, &words, trouble.fate(sandbox, &stdout)).await?;
                trouble.clear(sandbox, &run, &mut self.tally)?;
                run
            }
            None => self.lab.run(&name, &words, pending::<()>()).await?,
        };

        let (history, has_written) = (sandbox.history(), sandbox.requests()[earlier..].iter().any(|it| it.write));
        self.keys.check_after(command, has_written)?;
        self.keys.first.iter().for_each(|keys| self.telltales.add_bundle(&keys.secrets));
        self.inspect(&words, &run)?;
        checks::one_bootstrap(&history)?;
        ensure!(self.is_ending || !history.lost_quorum(), "etcd lost its quorum: {history:?}");
        ensure!(trouble.is_some() || run.code() == Some(0), "`{words}` does not converge: {}", run.ending());
        Ok(run)
    }

    /// As the manual says, a dead node is named to `replace`.
    fn verb(&self, command: Command) -> String {
        let world = self.lab.sandbox.world();
        let dead = world.machines().into_iter().find(|machine| world.is_killed(machine.id));
        match (command, self.depth, dead) {
            (Command::Down, ..) => "down".to_owned(),
            (Command::Up, Depth::Infrastructure, _) => "up --until infrastructure".to_owned(),
            (Command::Up, Depth::Kubernetes, Some(machine)) => format!("replace {}", machine.name),
            (Command::Up, Depth::Kubernetes, None) => "up".to_owned(),
        }
    }

    /// The JSON of a command that changes nothing, and must succeed.
    pub async fn ask(&self, name: &str, flags: &str) -> Result<serde_json::Value> {
        let run = self.lab.run(name, &format!("{name} {flags} --output json"), pending::<()>()).await?;
        self.inspect(name, &run)?;
        ensure!(run.code() == Some(0), "`{name}`: {}\n{}", run.ending(), run.stdout);
        run.json()
    }

    fn inspect(&self, words: &str, run: &Run) -> Result<()> {
        let children = fs::read_to_string(self.lab.path(CHILDREN))?;
        let leak = [&run.stdout, &run.stderr, &children].into_iter().find_map(|text| self.telltales.find(text));
        ensure!(leak.is_none(), "`{words}` shows {}", leak.unwrap_or_default());
        let code = run.status.map_or(Some(0), |status| status.code());
        checks::no_crash(code, &run.stderr).map_err(|cause| anyhow!("`{words}`: {cause}: {}", run.ending()))
    }
}
