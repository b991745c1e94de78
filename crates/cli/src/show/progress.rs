//! Steps as they run: on a terminal a live line for each, elsewhere a line for each event.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use talos_cloud_sdk::{Action, Event, StepState};

use super::Paint;

const TICK: Duration = Duration::from_millis(120);
const SUBJECT_WIDTH: usize = 40;
const STEP: &str = "{spinner:.cyan} {prefix} {wide_msg:.dim} {elapsed:>4.dim}";
const STILL: &str = "  {prefix} {wide_msg:.dim}";
const TRANSFER: &str = "{spinner:.cyan} {prefix} {wide_bar:.cyan} {bytes:.dim} of {total_bytes:.dim} {elapsed:>4.dim}";

pub struct Progress {
    pub is_live: bool,
    lines: MultiProgress,
    steps: Mutex<HashMap<String, ProgressBar>>,
}

impl Progress {
    pub fn new(is_live: bool) -> Self {
        let target = if is_live { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self { is_live, lines: MultiProgress::with_draw_target(target), steps: Mutex::default() }
    }

    pub fn show(&self, event: Event) {
        self.show_after("", event);
    }

    /// `prefix` tells one cluster's steps from another's.
    pub fn show_after(&self, prefix: &str, event: Event) {
        match event {
            Event::Step { action, kind, name, state, detail, .. } => {
                self.step(action, format!("{prefix}{kind} {name}"), state, &detail)
            }
            Event::Transfer { kind, name, done, total, .. } => {
                self.transfer(&format!("{prefix}{kind} {name}"), done, total)
            }
            Event::Warning { message, .. } => self.warn(&format!("{prefix}{message}")),
            _ => {}
        }
    }

    fn step(&self, action: Action, subject: String, state: StepState, detail: &str) {
        let paint = Paint::new(console::colors_enabled_stderr());
        let (doing, done) = match action {
            Action::Create => ("creating", "created"),
            Action::Update => ("updating", "updated"),
            Action::Delete => ("deleting", "deleted"),
            _ => ("waiting", "ready"),
        };
        let padded = format!("{subject:SUBJECT_WIDTH$}");
        if let StepState::Started | StepState::Running = state {
            let detail = detail.lines().next().unwrap_or(doing).to_owned();
            if !self.is_live && (action != Action::Wait || state == StepState::Running) {
                self.say(format_args!("  {padded} {detail}"));
            }
            let mut steps = self.steps();
            let line = steps.entry(subject).or_insert_with(|| self.line(STEP).with_prefix(padded));
            line.set_style(style(STEP));
            line.set_message(detail);
            return;
        }
        let line = self.steps().remove(&subject);
        let took = short(line.as_ref().map(ProgressBar::elapsed).unwrap_or_default());
        line.inspect(|line| self.lines.remove(line));
        match state {
            StepState::Done => {
                self.say(format_args!("{} {padded} {done} {}", paint.green("✓"), paint.dim(format!("in {took}"))))
            }
            _ => self.say(format_args!("{} {padded} {}", paint.red("✗"), paint.red(format!("failed after {took}")))),
        }
    }

    fn transfer(&self, subject: &str, done: u64, total: u64) {
        if let Some(line) = self.steps().get(subject) {
            line.set_style(style(TRANSFER));
            line.set_length(total);
            line.set_position(done);
        }
    }

    /// Sets the live line that starts with `label`, below the others if it is new. A still one has no spinner or clock.
    pub fn pin(&self, label: &str, message: String, is_moving: bool) {
        let mut steps = self.steps();
        let line = steps.entry(label.to_owned()).or_insert_with(|| self.line(STILL).with_prefix(label.to_owned()));
        line.set_style(style(if is_moving { STEP } else { STILL }));
        line.set_message(message);
    }

    /// A live line that ends when it is dropped.
    pub fn spinner(&self, doing: &'static str) -> ProgressBar {
        self.line("{spinner:.cyan} {msg}").with_message(doing)
    }

    pub fn warn(&self, message: &str) {
        let text = format!("{} {message}", Paint::new(console::colors_enabled_stderr()).yellow("warning:"));
        match console::Term::stderr().size_checked().filter(|_| self.is_live) {
            Some((_, columns)) => {
                let layout = textwrap::Options::new(columns.into()).subsequent_indent("  ").break_words(false);
                self.say(textwrap::fill(&text, layout.word_splitter(textwrap::WordSplitter::NoHyphenation)));
            }
            None => self.say(text),
        }
    }

    pub fn say(&self, text: impl Display) {
        self.lines.suspend(|| writeln!(std::io::stderr(), "{text}").ok());
    }

    pub fn clear(&self) {
        self.steps().clear();
        self.lines.clear().ok();
    }

    fn line(&self, template: &str) -> ProgressBar {
        let bar = ProgressBar::hidden().with_style(style(template)).with_finish(ProgressFinish::AndClear);
        let bar = self.lines.add(bar);
        if self.is_live {
            bar.enable_steady_tick(TICK);
        }
        bar
    }

    fn steps(&self) -> MutexGuard<'_, HashMap<String, ProgressBar>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ").progress_chars("━╸ ")
}

pub fn short(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1} s", time.as_secs_f32()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
