//! A rollout as it runs: on a terminal a live line for each wave and cluster, elsewhere a line for each event.

use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use serde_json::json;
use talos_cloud_sdk::{Event, FleetEvent, FleetEventKind, FleetPlan, Phase, StepState, WavePlan};

use super::progress::{Progress, short};
use super::{Paint, marked};

const LABEL_WIDTH: usize = 24;

pub struct Board {
    progress: Arc<Progress>,
    is_json: bool,
    sandbox: bool,
    waves: OnceLock<Vec<WavePlan>>,
    live: Mutex<Option<Live>>,
}

/// The wave that is on the screen.
struct Live {
    began: Instant,
    rows: Vec<Row>,
}

/// A cluster of that wave.
struct Row {
    name: String,
    /// `None` while it is queued.
    phase: Option<Phase>,
    done: usize,
    /// Each with its last note, the latest last.
    steps: Vec<(String, String)>,
}

impl Board {
    pub(super) fn new(progress: Arc<Progress>, is_json: bool, sandbox: bool) -> Self {
        Self { progress, is_json, sandbox, waves: OnceLock::new(), live: Mutex::default() }
    }

    /// Tells it what is to come.
    pub fn expect(&self, plan: &FleetPlan) {
        self.waves.set(plan.waves.clone()).ok();
    }

    pub fn listener(self: &Arc<Self>) -> impl Fn(FleetEvent) + Send + Sync + use<> {
        let board = self.clone();
        move |event| board.show(event)
    }

    fn show(&self, event: FleetEvent) {
        if self.is_json {
            writeln!(std::io::stdout(), "{}", marked(json!({}), &event, self.sandbox)).ok();
            return;
        }
        let FleetEvent { wave, cluster, kind, .. } = event;
        match (cluster, kind) {
            (None, FleetEventKind::Phase { phase, detail, .. }) => self.wave(&wave, phase, &detail),
            (Some(cluster), FleetEventKind::Phase { phase, detail, .. }) => {
                self.update(cluster.as_str(), |row| (row.phase, row.steps) = (Some(phase), Vec::new()));
                if !self.progress.is_live || phase == Phase::Failed {
                    self.say(&format!("[{cluster}]"), phase, detail.lines().next().unwrap_or_default());
                }
            }
            (Some(cluster), FleetEventKind::Run(event)) => match event {
                Event::Step { .. } | Event::Transfer { .. } if self.progress.is_live => {
                    self.update(cluster.as_str(), |row| row.take_in(event));
                }
                event => self.progress.show_after(&format!("[{cluster}] "), event),
            },
            _ => {}
        }
    }

    fn wave(&self, name: &str, phase: Phase, detail: &str) {
        let (label, mut live) = (format!("wave {name}"), self.live.lock().unwrap_or_else(PoisonError::into_inner));
        if !is_under_way(phase) {
            self.progress.clear();
            let took = live.take().map(|live| format!("after {}", short(live.began.elapsed())));
            let detail = if phase == Phase::Skipped { "nothing to do" } else { took.as_deref().unwrap_or(detail) };
            return self.say(&label, phase, detail);
        }
        let is_new = live.is_none();
        let live = live.get_or_insert_with(|| Live { began: Instant::now(), rows: Vec::new() });
        if !self.progress.is_live {
            return self.say(&label, phase, detail);
        }
        self.progress.pin(&padded(&label), format!("{phase:9} {detail}"), true);
        let mut waves = self.waves.get().into_iter().flatten().skip_while(|wave| wave.name != name).filter(|_| is_new);
        for member in waves.next().iter().flat_map(|wave| &wave.clusters) {
            let row = Row { name: member.name.to_string(), phase: None, done: 0, steps: Vec::new() };
            row.draw(&self.progress);
            live.rows.push(row);
        }
        for later in waves {
            let names: Vec<_> = later.clusters.iter().map(|member| member.name.as_str()).collect();
            self.progress.pin(
                &padded(&format!("wave {}", later.name)),
                format!("{:9} {}", "to come", names.join(", ")),
                false,
            );
        }
    }

    fn update(&self, cluster: &str, change: impl FnOnce(&mut Row)) {
        let mut live = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(row) = live.iter_mut().flat_map(|live| &mut live.rows).find(|row| row.name == cluster) {
            change(row);
            row.draw(&self.progress);
        }
    }

    /// A line that stays.
    fn say(&self, label: &str, phase: Phase, detail: &str) {
        let paint = Paint::new(console::colors_enabled_stderr());
        let sign = match phase {
            Phase::Passed | Phase::Applied | Phase::Skipped => paint.green("✓"),
            Phase::Failed => paint.red("✗"),
            _ => " ".to_owned(),
        };
        let detail = if detail.is_empty() { String::new() } else { paint.dim(format!(" ({detail})")) };
        self.progress.say(format_args!("{sign} {label} {phase}{detail}"));
    }
}

impl Row {
    fn take_in(&mut self, event: Event) {
        let (subject, note) = match event {
            Event::Step { kind, name, state: StepState::Started | StepState::Running, detail, .. } => {
                (format!("{kind} {name}"), Some(detail))
            }
            Event::Step { kind, name, .. } => (format!("{kind} {name}"), None),
            Event::Transfer { kind, name, done, total, .. } => {
                (format!("{kind} {name}"), Some(format!("{}%", done * 100 / total.max(1))))
            }
            _ => return,
        };
        self.steps.retain(|(other, _)| *other != subject);
        self.done += usize::from(note.is_none());
        self.steps.extend(note.map(|note| (subject, note)));
    }

    fn draw(&self, progress: &Progress) {
        let phase = self.phase.map_or_else(|| "queued".to_owned(), |phase| phase.to_string());
        let done = (self.phase == Some(Phase::Applying) && self.done > 0).then(|| format!("{} done", self.done));
        let step = self.steps.last().map(|(subject, note)| match note.lines().next() {
            Some(note) => format!("{subject}: {note}"),
            None => subject.clone(),
        });
        let detail: Vec<_> = done.into_iter().chain(step).collect();
        let message = format!("{phase:9} {}", detail.join("; "));
        progress.pin(&padded(&format!("  {}", self.name)), message, self.phase.is_some_and(is_under_way));
    }
}

fn is_under_way(phase: Phase) -> bool {
    matches!(phase, Phase::Applying | Phase::Checking | Phase::Soaking)
}

fn padded(label: &str) -> String {
    format!("{label:LABEL_WIDTH$}")
}
