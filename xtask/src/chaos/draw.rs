//! From a seed to a sequence. It is pure, and draws only what the manual says a cluster survives.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use talos_cloud_sandbox::Effect;

use super::file::{File, Provider};
use super::steps::{Command, Depth, Edit, Sequence, Step, Trouble};

/// Any this many seeds in a row have every setting.
pub const CYCLE: usize = 50;
const PROVIDERS: [Provider; 5] =
    [Provider::Hetzner, Provider::Oci, Provider::Azure, Provider::Libvirt, Provider::Metal];

/// Every tenth seed goes through Kubernetes. The providers take turns.
pub fn setting(seed: u32) -> (Provider, Depth) {
    let (seed, tens) = (seed as usize, seed as usize / 10);
    match seed % 10 {
        0 => (PROVIDERS[tens % 5], Depth::Kubernetes),
        _ => (PROVIDERS[(seed - tens - 1) % 4], Depth::Infrastructure),
    }
}

pub fn sequence(seed: u32) -> Sequence {
    let ((provider, depth), mut random) = (setting(seed), Xoshiro256PlusPlus::seed_from_u64(seed.into()));
    let file = match depth {
        Depth::Infrastructure => {
            File::new(provider, if random.random_bool(0.3) { 3 } else { 1 }, random.random_range(1..=2))
        }
        Depth::Kubernetes => File::new(provider, if seed % 40 == 30 { 3 } else { 1 }, 1),
    };
    let is_state_encrypted = random.random_bool(0.5);
    let mut draft = Draft { random, file, depth, steps: Vec::new(), is_built: false };
    match depth {
        Depth::Infrastructure => draft.infrastructure(),
        Depth::Kubernetes => draft.kubernetes(),
    }
    draft.steps.push(Step::Calm(Command::Down));
    let lists_lag = draft.random.random_bool(0.5) && !matches!(provider, Provider::Libvirt | Provider::Metal);
    Sequence { seed, depth, file, is_state_encrypted, lists_lag, steps: draft.steps }
}

struct Draft {
    random: Xoshiro256PlusPlus,
    file: File,
    depth: Depth,
    steps: Vec<Step>,
    /// Most of it probably exists, so the next `up` has few writes for a fault to meet.
    is_built: bool,
}

impl Draft {
    /// Only the stage `talos` removes machines, so a file that will be judged before it does not shrink.
    fn infrastructure(&mut self) {
        let is_judged = self.random.random_bool(0.7);
        self.disturb(Command::Up);
        for _ in 0..self.random.random_range(2..=5) {
            match self.random.random_range(0..10) {
                0..=1 => self.disturb(Command::Down),
                2 => {
                    let (pool, count) = self.pick(&[("cp", self.file.control_planes), ("general", self.file.workers)]);
                    let node = self.node_of(pool, count);
                    self.steps.push(Step::DeleteMachine(node));
                    self.disturb(Command::Up);
                }
                _ => {
                    self.resize(!is_judged);
                    self.restyle();
                    self.disturb(Command::Up);
                }
            }
        }
        if is_judged {
            self.steps.extend([Step::Calm(Command::Up), Step::Judge]);
            self.is_built = true;
        }
        self.disturb(Command::Down);
    }

    /// A `down` that has begun is finished, since `up` refuses a cluster that has lost its etcd.
    fn kubernetes(&mut self) {
        let has_quorum_to_lose = self.file.control_planes == 3;
        self.founding();
        self.steps.push(Step::Calm(Command::Up));
        self.is_built = true;
        if has_quorum_to_lose || self.random.random_bool(0.6) {
            let node = if has_quorum_to_lose { self.node_of("cp", 3) } else { self.node_of("general", 1) };
            // A dead machine on metal needs a person to boot it.
            let dies = self.file.provider != Provider::Metal && self.random.random_bool(0.5);
            self.steps.push(if dies { Step::KillNode(node) } else { Step::DeleteMachine(node) });
            self.disturb(Command::Up);
            self.steps.push(Step::Calm(Command::Up));
        }
        for _ in 0..2 {
            self.resize(true);
            self.restyle();
            self.disturb(Command::Up);
        }
        self.steps.extend([Step::Calm(Command::Up), Step::Judge]);
        self.disturb(Command::Down);
    }

    /// Trouble with the first configs, with the bootstrap, and with what follows.
    fn founding(&mut self) {
        self.disturb(Command::Up);
        if self.random.random_bool(0.5) {
            self.restyle();
        }
        let hold = self.pick(&[Effect::HoldBefore, Effect::HoldAfter, Effect::HoldAfter]);
        let at_bootstrap = Trouble::KillAtWrite { hold, path: "Bootstrap", nth: 1 };
        let later = self.moment(30);
        self.steps.extend([at_bootstrap, later].map(|trouble| Step::Disturbed(Command::Up, trouble)));
    }

    fn resize(&mut self, may_shrink: bool) {
        let File { control_planes, workers, extras, .. } = self.file;
        let mut edits = vec![Edit::Workers(workers + 1), Edit::ExtraPool(extras + 1)];
        if control_planes == 1 && self.depth == Depth::Infrastructure {
            edits.push(Edit::ControlPlanes(3));
        }
        let smaller = [
            (control_planes > 1, Edit::ControlPlanes(1)),
            (workers > 1, Edit::Workers(1)),
            (extras > 0, Edit::ExtraPool(0)),
        ];
        let smaller = smaller.into_iter().filter(|(fits, _)| may_shrink && *fits).map(|(_, edit)| edit);
        edits.extend(smaller.flat_map(|edit| [edit; 3]));
        self.edit(&edits);
    }

    fn restyle(&mut self) {
        let edits = [Edit::Label, Edit::Sysctl, Edit::Secret, Edit::AdminRanges, Edit::MachineType];
        self.edit(if self.file.provider == Provider::Metal { &edits[..3] } else { &edits });
    }

    fn edit(&mut self, choices: &[Edit]) {
        let edit = self.pick(choices);
        edit.apply(&mut self.file);
        self.steps.push(Step::Edit(edit));
    }

    fn disturb(&mut self, command: Command) {
        let is_first = self.steps.is_empty();
        let writes = match (command, self.file.provider) {
            (_, Provider::Metal) => 2,
            (Command::Up, _) if is_first => 16,
            (Command::Up, _) if !self.is_built => 8,
            (Command::Down, _) if self.is_built => 5,
            _ => 2,
        };
        let nth = self.random.random_range(1..=writes);
        let operations = self.file.provider.operations();
        // An `up` that outlives its trouble would leave no founding to disturb.
        let kinds = if is_first && self.depth == Depth::Kubernetes { 5 } else { 11 };
        let trouble = match self.random.random_range(0..kinds) {
            0..=1 => Trouble::KillAtWrite { hold: Effect::HoldBefore, path: "", nth },
            2..=4 => Trouble::KillAtWrite { hold: Effect::HoldAfter, path: "", nth },
            5 => self.moment(writes as usize * 2),
            6 if command == Command::Up && !self.is_built && !operations.is_empty() => {
                Trouble::FailOperation(self.pick(operations))
            }
            7 if command == Command::Up && !operations.is_empty() => Trouble::FailOperation(operations[0]),
            _ => self.requests(nth),
        };
        let is_survived = matches!(trouble, Trouble::Requests { .. });
        self.is_built = command == Command::Up && (self.is_built || is_survived);
        self.steps.push(Step::Disturbed(command, trouble));
    }

    fn moment(&mut self, most_events: usize) -> Trouble {
        let events = self.random.random_range(1..=most_events);
        Trouble::KillAtMoment { events, millis: self.random.random_range(0..300) }
    }

    fn requests(&mut self, nth: u32) -> Trouble {
        let status = Effect::Status(self.pick(&[500, 502, 503, 504]));
        let effect =
            self.pick(&[Effect::LoseReply, Effect::LoseReply, Effect::BadGateway, Effect::Status(429), status]);
        let writes_only = self.random.random_bool(0.7);
        let every = self.random.random_range(1..=if writes_only { 3 } else { 9 });
        Trouble::Requests { effect, writes_only, nth, every, times: self.random.random_range(1..=4) }
    }

    fn node_of(&mut self, pool: &str, count: u8) -> String {
        format!("{}-{pool}-{}", super::file::NAME, self.random.random_range(1..=count))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_same_steps_in_every_build() {
        assert_eq!(
            sequence(1).to_string(),
            std::fs::read_to_string(crate::workspace().join("xtask/src/chaos/seed-1.txt")).unwrap()
        );
    }

    #[test]
    fn the_first_200_have_every_provider_and_every_kind_of_step() {
        let all: Vec<_> = (0..200).map(sequence).collect();
        for provider in PROVIDERS {
            let of = |depth| all.iter().filter(move |it| (it.file.provider, it.depth) == (provider, depth));
            assert_eq!(of(Depth::Kubernetes).count(), 4);
            assert_eq!(of(Depth::Kubernetes).filter(|it| it.file.control_planes == 3).count(), 1);
            assert_eq!(of(Depth::Infrastructure).count(), if provider == Provider::Metal { 0 } else { 45 });
        }
        let text = format!("{all:?}");
        let kinds = "ControlPlanes(3) ControlPlanes(1) Workers(1) ExtraPool(0) MachineType AdminRanges Label Sysctl \
                     Secret KillNode DeleteMachine HoldBefore HoldAfter KillAtMoment LoseReply BadGateway \
                     Status(429) Status(503) FailOperation";
        kinds.split(' ').for_each(|kind| assert!(text.contains(kind), "{kind}"));
    }

    #[test]
    fn each_is_judged_only_when_calm_and_ends_with_a_calm_down() {
        for Sequence { steps, .. } in (0..2000).chain([u32::MAX]).map(sequence) {
            assert_eq!(steps.last(), Some(&Step::Calm(Command::Down)));
            assert!(steps.windows(2).all(|pair| pair[1] != Step::Judge || pair[0] == Step::Calm(Command::Up)));
        }
    }
}
