//! What a sequence is made of.

use std::fmt;

use talos_cloud_sandbox::Effect;

use super::file::File;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub seed: u32,
    pub depth: Depth,
    pub file: File,
    pub is_state_encrypted: bool,
    /// The cloud's lists are a moment behind what is made and deleted.
    pub lists_lag: bool,
    /// The last is a `down` that nothing disturbs.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Infrastructure,
    Kubernetes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Edit(Edit),
    /// It goes silent, while its cloud lists it as running.
    KillNode(String),
    /// By someone else. On metal it comes back blank.
    DeleteMachine(String),
    /// It may fail.
    Disturbed(Command, Trouble),
    /// It must succeed.
    Calm(Command),
    /// The cluster must be what the file says.
    Judge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    ControlPlanes(u8),
    Workers(u8),
    ExtraPool(u8),
    MachineType,
    AdminRanges,
    Label,
    Sysctl,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Or `replace`, while a node is dead.
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// SIGKILL while the nth write with this in its path hangs, before or after its effect.
    KillAtWrite {
        hold: Effect,
        path: &'static str,
        nth: u32,
    },
    /// SIGKILL this long after the run has reported that many events.
    KillAtMoment {
        events: usize,
        millis: u64,
    },
    /// The effect meets the nth write or request, and then every so many.
    Requests {
        effect: Effect,
        writes_only: bool,
        nth: u32,
        every: u32,
        times: u32,
    },
    FailOperation(&'static str),
}

impl Sequence {
    pub fn title(&self) -> String {
        let depth = if self.depth == Depth::Kubernetes { "through Kubernetes" } else { "infrastructure" };
        format!("seed {}: {}, {depth}", self.seed, self.file.provider.name())
    }
}

impl Edit {
    pub fn apply(self, file: &mut File) {
        match self {
            Self::ControlPlanes(count) => file.control_planes = count,
            Self::Workers(count) => file.workers = count,
            Self::ExtraPool(count) => file.extras = count,
            Self::MachineType => file.machine_type ^= 1,
            Self::AdminRanges => file.admins = (file.admins + 1) % super::file::ADMIN_RANGES.len(),
            Self::Label => file.label += 1,
            Self::Sysctl => file.sysctl += 1,
            Self::Secret => file.secret += 1,
        }
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file: File { control_planes, workers, .. }, is_state_encrypted, lists_lag, .. } = self;
        let setting = format!("encrypted state: {is_state_encrypted}, lagging lists: {lists_lag}");
        writeln!(f, "    ControlPlanes({control_planes}), Workers({workers}), {setting}")?;
        (1..).zip(&self.steps).try_for_each(|(number, step)| writeln!(f, "{number:>2}. {step:?}"))
    }
}
