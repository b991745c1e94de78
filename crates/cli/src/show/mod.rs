//! All printing. Data goes to stdout; progress, warnings and errors go to stderr.

mod board;
mod closing;
mod echo;
mod fleet;
mod paint;
mod plan;
mod progress;
mod status;

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use closing::Closing;
pub use fleet::{fleet_plan, fleet_plan_json, fleet_status, rolled_out};
pub use paint::{Paint, counted, table};
pub use plan::{deletions, plan};
use serde::Serialize;
use serde_json::{Value, json};
pub use status::status;
use talos_cloud_sdk::{Error, Event, Halt, Result, Secret, WavePlan};

use self::board::Board;
use self::echo::QuietControls;
use self::progress::Progress;
use crate::args::{Args, Command, Output};

pub struct Terminal {
    json: bool,
    /// The JSON is one event a line. Otherwise it is one document, which no warning may get in front of.
    is_stream: bool,
    sandbox: bool,
    progress: Arc<Progress>,
    /// When the changes began, and the command that would resume them.
    changing: OnceLock<(Instant, String)>,
    /// The first failure to write to stdout.
    lost_output: OnceLock<Error>,
    /// Set at the first live line.
    echo: OnceLock<Option<QuietControls>>,
}

impl Terminal {
    pub fn new(Args { command, common: options }: &Args) -> Self {
        let json = options.output == Output::Json;
        let is_stream = json
            && matches!(
                command,
                Command::Up { .. }
                    | Command::Replace { .. }
                    | Command::Restore { .. }
                    | Command::Down { .. }
                    | Command::Rollout(_)
                    | Command::Adopt(_)
            );
        let is_live = console::Term::stderr().features().is_attended() && !options.verbose && !json;
        let progress = Arc::new(Progress::new(is_live));
        let (changing, lost_output, echo) = Default::default();
        Self { json, is_stream, sandbox: options.sandbox, progress, changing, lost_output, echo }
    }

    pub fn stdout_paint(&self) -> Paint {
        Paint::new(console::colors_enabled())
    }

    pub fn stderr_paint(&self) -> Paint {
        Paint::new(console::colors_enabled_stderr())
    }

    pub fn print(&self, text: impl Display) {
        // A closed pipe is the reader's choice, not our failure.
        if let Err(cause) = writeln!(std::io::stdout(), "{text}")
            && cause.kind() != ErrorKind::BrokenPipe
        {
            self.lost_output.get_or_init(|| Error::permanent(format!("cannot write the output: {cause}")));
        }
    }

    /// Fails if some of what was printed did not arrive, as on a full disk.
    pub fn check_output(&self) -> Result<()> {
        self.lost_output.get().cloned().map_or(Ok(()), Err)
    }

    pub fn say(&self, text: impl Display) {
        self.progress.say(text);
    }

    pub fn warn(&self, message: &str) {
        self.progress.warn(message);
    }

    /// A command's answer, in the chosen form.
    pub fn data(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        match self.json {
            true => self.print(format_args!("{:#}", marked(json!({}), value, self.sandbox))),
            false => self.print(text()),
        }
    }

    /// The same for a set of variables, to which nothing may be added.
    pub fn variables(&self, variables: &impl Serialize, text: impl FnOnce() -> String) {
        self.print(if self.json { format!("{:#}", json!(variables)) } else { text() });
    }

    /// A YAML document that the user asked for, keys and all.
    pub fn document(&self, yaml: &Secret) -> Result<()> {
        if self.json {
            let value: Value =
                serde_saphyr::from_str(yaml.expose()).map_err(|_| Error::permanent("cannot write it as JSON"))?;
            self.print(format_args!("{value:#}"));
        } else {
            let notice = if self.sandbox { "# For an emulated cluster in the sandbox.\n" } else { "" };
            self.print(format_args!("{notice}{}", yaml.expose().trim_end()));
        }
        Ok(())
    }

    /// Something that precedes a run: an event, or text for the person who is about to approve it.
    pub fn announce(&self, event: &str, value: &impl Serialize, text: impl FnOnce() -> String) {
        match self.json {
            true => self.print(marked(json!({"event": event}), value, self.sandbox)),
            false => self.say(text()),
        }
    }

    pub fn listener(&self) -> impl Fn(Event) + Send + Sync + 'static {
        let (is_stream, sandbox, progress) = (self.is_stream, self.sandbox, self.progress.clone());
        move |event| match is_stream {
            true => _ = writeln!(std::io::stdout(), "{}", marked(json!({}), &event, sandbox)),
            false => progress.show(event),
        }
    }

    /// Where a fleet's events go.
    pub fn board(&self) -> Arc<Board> {
        Arc::new(Board::new(self.progress.clone(), self.is_stream, self.sandbox))
    }

    pub async fn while_busy<T>(&self, doing: &'static str, work: impl Future<Output = T>) -> T {
        self.echo.get_or_init(|| self.progress.is_live.then(QuietControls::begin).flatten());
        let _spinner = self.progress.spinner(doing);
        work.await
    }

    pub fn can_ask(&self) -> bool {
        !self.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    pub async fn confirm(&self, question: &str) -> Result<()> {
        if !self.can_ask() {
            return Err(
                Error::refused("these changes need approval, and there is no one to ask").with_hint("add --yes")
            );
        }
        if ask(question).await { Ok(()) } else { Err(Error::refused("not approved; nothing was changed")) }
    }

    pub fn begin_changes(&self, resume_with: String) {
        self.changing.set((Instant::now(), resume_with)).ok();
        if !self.json {
            self.say("");
        }
    }

    /// The last word of a run that succeeded.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce(Duration) -> String) {
        self.progress.clear();
        match self.json {
            true => self.print(marked(json!({"event": "result", "ok": true}), value, self.sandbox)),
            false => self.print(text(self.changing.get().map(|(began, _)| began.elapsed()).unwrap_or_default())),
        }
    }

    /// The last word of a command that failed.
    pub fn failed(&self, error: &Error) {
        self.end_with(error, &json!({"error": error}));
    }

    /// The same for a rollout, whose result also says where it stopped.
    pub fn halted(&self, halt: &Halt) {
        self.end_with(&halt.error, halt);
    }

    fn end_with(&self, error: &Error, fields: &impl Serialize) {
        self.progress.clear();
        self.explain(error);
        self.say_how_to_resume();
        if self.json {
            self.print(marked(json!({"event": "result", "ok": false}), fields, self.sandbox));
        }
    }

    pub fn interrupted(&self) {
        self.progress.clear();
        self.say("\nInterrupted.");
        self.say_how_to_resume();
        if self.json {
            self.print(marked(json!({"event": "result", "ok": false}), &json!({"interrupted": true}), self.sandbox));
        }
    }

    pub fn explain(&self, error: &Error) {
        let paint = self.stderr_paint();
        for problem in error.problems() {
            let place = problem.place().map(|place| format!("{}: ", paint.bold(place))).unwrap_or_default();
            self.say(format_args!("{} {place}{}", paint.red("error:"), problem.message().replace('\n', "\n  ")));
            if let Some(hint) = problem.hint() {
                self.say(format_args!("  {} {hint}", paint.cyan("hint:")));
            }
        }
    }

    fn say_how_to_resume(&self) {
        if let Some((_, command)) = self.changing.get() {
            let bill = if self.sandbox { "in the sandbox" } else { "with any cost that it has" };
            self.say(format_args!("What exists so far stays, {bill}. `{command}` carries on from here."));
        }
    }
}

/// The question may come after hours, and no key that was pressed meanwhile is an answer to it.
pub async fn ask_about(wave: &WavePlan) -> bool {
    echo::discard_input();
    ask(&format!("Start wave {}?", wave.name)).await
}

/// Whether the person at the terminal says yes.
async fn ask(question: &str) -> bool {
    write!(std::io::stderr(), "\n{} [y/N] ", Paint::new(console::colors_enabled_stderr()).bold(question)).ok();
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The value's fields after those of `head`, saying so if they come from the emulator. A list stays as it is.
fn marked(mut head: Value, value: &impl Serialize, sandbox: bool) -> Value {
    match (head.as_object_mut(), serde_json::to_value(value).unwrap_or_default()) {
        (Some(fields), Value::Object(more)) => {
            fields.extend(more);
            fields.extend(sandbox.then(|| ("sandbox".to_owned(), Value::Bool(true))));
            head
        }
        (_, other) => other,
    }
}
