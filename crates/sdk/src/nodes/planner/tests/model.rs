//! A cluster in miniature that obeys the planner, and fails the test if a step breaks a promise.

use std::collections::BTreeSet;

use talos_cloud_core::NodeName;
use talos_cloud_core::spec::Role;
use talos_cloud_talos::Component;

use super::super::*;
use crate::state::Intent;

/// Mishaps come before this look.
pub const CALM: usize = 60;
/// After that, so many looks without a step mean that nothing will change any more.
const STALL: usize = 20;

#[derive(Clone, Debug)]
pub struct Model {
    pub slots: Vec<Slot>,
    pub members: Vec<Member>,
    pub lists_machines: bool,
    pub manifests_are_due: bool,
    pub kubernetes_outage: usize,
    /// Each verdict that had steps.
    pub log: Vec<Verdict>,
    last_id: u64,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub node: Node,
    pub machine: Option<Machine>,
    pub is_registered: bool,
    is_cordoned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Looks until it is up.
    pub booting: usize,
    pub is_configured: bool,
    pub is_dead: bool,
    pub etcd_is_broken: bool,
    pub member: Option<u64>,
    pub is_outdated: bool,
    pub work: Running,
}

impl Machine {
    fn is_up(&self) -> bool {
        self.booting == 0 && self.is_configured && !self.is_dead
    }
}

pub fn name(text: &str) -> NodeName {
    NodeName::new(text).unwrap()
}

impl Model {
    /// A healthy cluster: `cp-1` and so on, then pools `a` and `b` by size and `maxUnavailable`.
    pub fn new(control_planes: usize, pools: &[(usize, usize)]) -> Self {
        let (slots, members, log) = Default::default();
        let mut model = Self {
            slots,
            members,
            log,
            lists_machines: false,
            manifests_are_due: false,
            kubernetes_outage: 0,
            last_id: 0,
        };
        for (pool, &(count, limit)) in ["cp", "a", "b"].iter().zip([(control_planes, 1)].iter().chain(pools)) {
            (1..=count).for_each(|number| model.add(pool, number, limit, Purpose::Wanted));
        }
        for slot in &mut model.slots {
            let member = slot.node.is_control_plane().then_some(model.last_id + 1);
            model.last_id += 1;
            model.members.extend(member.map(|id| Member { id, name: slot.node.name.to_string(), is_learner: false }));
            slot.machine = Some(Machine { is_configured: true, member, ..Machine::default() });
            (slot.is_registered, slot.node.intent) = (true, None);
        }
        model
    }

    fn add(&mut self, pool: &str, number: usize, max_unavailable: usize, purpose: Purpose) {
        let name = name(&format!("{pool}-{number}"));
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.node.name == name) {
            slot.node.purpose = purpose;
            return;
        }
        let node = Node {
            name,
            role: if pool == "cp" { Role::ControlPlane } else { Role::Worker },
            pool: (pool.to_owned(), None),
            max_unavailable,
            purpose,
            is_in_scope: true,
            intent: Some(Intent::Joining),
            is_drained: false,
            replacement: None,
            machine: Presence::Missing,
            registration: None,
        };
        self.slots.push(Slot { node, machine: None, is_registered: false, is_cordoned: false });
        self.slots.sort_by_key(|slot| (slot.node.role, slot.node.name.clone()));
    }

    pub fn scale(&mut self, pool: &str, count: usize) {
        let limit = self.pool(pool).next().map_or(1, |slot| slot.node.max_unavailable);
        self.pool(pool).for_each(|slot| slot.node.purpose = Purpose::Surplus);
        (1..=count).for_each(|number| self.add(pool, number, limit, Purpose::Wanted));
    }

    pub fn pool<'a>(&'a mut self, pool: &'a str) -> impl Iterator<Item = &'a mut Slot> {
        self.slots.iter_mut().filter(move |slot| slot.node.pool.0 == pool)
    }

    pub fn machines(&mut self) -> impl Iterator<Item = (Role, &mut Machine)> {
        self.slots.iter_mut().filter_map(|slot| Some((slot.node.role, slot.machine.as_mut()?)))
    }

    pub fn slot(&mut self, node: &str) -> &mut Slot {
        self.slots.iter_mut().find(|slot| slot.node.name.as_str() == node).unwrap()
    }

    pub fn upgrade_kubernetes(&mut self) {
        for (role, machine) in self.machines() {
            let runs = |component: &Component| role == Role::ControlPlane || *component == Component::Kubelet;
            machine.work.old_components = Component::ALL.into_iter().filter(runs).collect();
        }
    }

    /// What a new process does: it has forgotten the drains, and chooses the extra nodes afresh.
    pub fn begin_run(&mut self) {
        for Slot { node, machine, .. } in &mut self.slots {
            node.is_drained = false;
            node.purpose = if node.purpose == Purpose::Extra { Purpose::Surplus } else { node.purpose };
            node.replacement = node.replacement.take().filter(|_| machine.is_some());
        }
        let view = self.view();
        for node in
            view.nodes.iter().filter(|node| view.needs_stand_in(node) && !self.lists_machines).collect::<Vec<_>>()
        {
            let count = view.peers(node).filter(|other| other.purpose == Purpose::Wanted).count();
            self.add(&node.pool.0, count + 1, node.max_unavailable, Purpose::Extra);
        }
    }

    /// Runs to the planner's last word, which is a wait only if that would never end.
    pub fn run(&mut self, mut disturb: impl FnMut(&mut Self, usize)) -> Verdict {
        self.begin_run();
        let mut idle = 0;
        for look in 0..3000 {
            disturb(self, look);
            let view = self.view();
            let verdict = next(&view);
            match &verdict {
                Verdict::Steps(steps) => steps.iter().for_each(|(node, step)| self.take(&view, node, *step)),
                Verdict::SyncManifests => self.manifests_are_due = false,
                Verdict::Wait(_) | Verdict::Refuse(_) if idle < STALL => idle += usize::from(look > CALM),
                _ => return verdict,
            }
            if let Verdict::Steps(_) | Verdict::SyncManifests = verdict {
                self.log.push(verdict);
                idle = 0;
            }
            self.tick();
        }
        panic!("the planner goes round in circles: {:?}", self.log.iter().rev().take(8).collect::<Vec<_>>());
    }

    fn serves(&self, member: &Member) -> bool {
        let machines = self.slots.iter().filter_map(|slot| slot.machine.as_ref());
        machines.filter(|it| it.is_up() && !it.etcd_is_broken).any(|machine| machine.member == Some(member.id))
    }

    pub fn has_quorum(&self) -> bool {
        let voters = self.members.iter().filter(|member| !member.is_learner);
        voters.clone().filter(|member| self.serves(member)).count() > voters.count() / 2
    }

    /// As in etcd, one learner at a time, and only while every member is well.
    fn tick(&mut self) {
        self.kubernetes_outage = self.kubernetes_outage.saturating_sub(1);
        let has_quorum = self.has_quorum();
        let is_whole = self.members.iter().all(|member| self.serves(member));
        let mut admits = is_whole && self.members.iter().all(|member| !member.is_learner);
        self.members.iter_mut().filter(|_| is_whole).for_each(|member| member.is_learner = false);
        for slot in &mut self.slots {
            let Some(machine) = &mut slot.machine else { continue };
            let name = slot.node.name.to_string();
            let is_free = self.members.iter().all(|member| member.name != name);
            if machine.is_up() && slot.node.is_control_plane() && machine.member.is_none() && is_free && admits {
                self.last_id += 1;
                (machine.member, admits) = (Some(self.last_id), false);
                self.members.push(Member { id: self.last_id, name, is_learner: true });
            }
            slot.is_registered |= machine.is_up() && has_quorum;
            machine.booting = machine.booting.saturating_sub(1);
        }
    }

    pub fn view(&self) -> View {
        let has_quorum = self.has_quorum();
        let answers = has_quorum && self.kubernetes_outage == 0;
        let node = |slot: &Slot| {
            let is_up = slot.machine.as_ref().is_some_and(Machine::is_up);
            let is_outdated = slot.machine.as_ref().is_some_and(|machine| machine.is_outdated);
            let obstacle = (!is_up).then(|| "not Ready".to_owned());
            let registration = Registration { kubelet_is_ready: is_up, obstacle, ..Registration::default() };
            Node {
                machine: slot.machine.as_ref().map_or(Presence::Missing, |machine| self.presence(&slot.node, machine)),
                registration: (slot.is_registered && answers).then_some(registration),
                replacement: slot
                    .node
                    .replacement
                    .clone()
                    .or(is_outdated.then(|| Replacement::Outdated("type".into()))),
                ..slot.node.clone()
            }
        };
        View {
            nodes: self.slots.iter().map(node).collect(),
            members: has_quorum.then(|| self.members.clone()),
            kubernetes_silence: (!answers).then(|| "no answer".to_owned()),
            manifests_are_due: self.manifests_are_due,
        }
    }

    fn presence(&self, node: &Node, machine: &Machine) -> Presence {
        if machine.booting > 0 || machine.is_dead {
            return Presence::Silent("no answer".to_owned());
        }
        if !machine.is_configured {
            return Presence::Maintenance;
        }
        let etcd = match self.members.iter().find(|member| Some(member.id) == machine.member) {
            _ if machine.etcd_is_broken || !node.is_control_plane() => Etcd::Stopped,
            Some(member) if !member.is_learner && self.has_quorum() => Etcd::Healthy(member.id),
            Some(_) => Etcd::Unsure,
            None if machine.member.is_some() => Etcd::Stopped,
            None => Etcd::Starting,
        };
        let ailment =
            (node.is_control_plane() && !matches!(etcd, Etcd::Healthy(_))).then(|| "etcd is unwell".to_owned());
        let work = if node.purpose == Purpose::Wanted { machine.work.clone() } else { Running::default() };
        Presence::Running(Running { etcd, ailment, ..work })
    }

    fn take(&mut self, view: &View, name: &NodeName, step: Step) {
        let before = self.clone_without_log();
        let node = view.nodes.iter().find(|node| node.name == *name).unwrap();
        let is_behind = view.nodes.iter().any(|node| node.has_old(Component::ApiServer));
        let slot = self.slot(name.as_str());
        match (step, &mut slot.machine) {
            (Step::CreateMachine, machine @ None) => *machine = Some(Machine { booting: 2, ..Machine::default() }),
            (Step::Configure, Some(machine)) => {
                (machine.is_configured, machine.booting) = (true, 1);
                let runs = |component: &Component| node.is_control_plane() || *component == Component::Kubelet;
                machine.work.old_components = Component::ALL.into_iter().filter(|it| is_behind && runs(it)).collect();
            }
            (Step::Drain, _) => (slot.node.is_drained, slot.is_cordoned) = (true, true),
            (Step::Upgrade, Some(machine)) => (machine.work.needs_upgrade, machine.booting) = (false, 3),
            (Step::ReconfigureAndReboot, Some(machine)) => (machine.work.config, machine.booting) = (None, 3),
            (Step::Reconfigure | Step::TouchUp, Some(machine)) => machine.work.config = None,
            (Step::UpgradeComponent(component), Some(machine)) => _ = machine.work.old_components.remove(&component),
            (Step::Release, _) => (slot.node.is_drained, slot.is_cordoned, slot.node.intent) = (false, false, None),
            (Step::Doom, _) => slot.node.intent = Some(Intent::Doomed),
            (Step::DeleteMachine, machine) => {
                (*machine, slot.node.replacement, slot.node.is_drained) = (None, None, false);
                slot.node.intent = Some(Intent::Joining);
            }
            (Step::DeleteNode, _) => (slot.is_registered, slot.is_cordoned) = (false, false),
            (Step::LeaveEtcd | Step::RemoveMember(_), _) => self.members.retain(|it| it.name != name.as_str()),
            (step, machine) => panic!("{step:?} makes no sense for {name}: {machine:?}"),
        }
        use Step::{Drain, Reconfigure, ReconfigureAndReboot, Upgrade, UpgradeComponent};
        if let Drain | Upgrade | Reconfigure | ReconfigureAndReboot | UpgradeComponent(_) = step {
            self.slot(name.as_str()).node.intent = Some(Intent::Away);
        }
        self.manifests_are_due |= matches!(step, UpgradeComponent(_));
        self.check_promises(&before, view, node, step);
        let now = self.view();
        let has_joined = |node: &Node| node.is(Intent::Joining) && now.is_available(node);
        let joined = self.slots.iter_mut().zip(&now.nodes).filter(|(_, node)| has_joined(node));
        joined.for_each(|(slot, _)| slot.node.intent = None);
    }

    fn clone_without_log(&self) -> Self {
        Self { slots: self.slots.clone(), members: self.members.clone(), log: Vec::new(), ..*self }
    }

    fn check_promises(&self, before: &Self, view: &View, node: &Node, step: Step) {
        let case = || format!("{step:?} on {} in {view:#?}", node.name);
        let restarts_the_only_member = before.members.len() == 1 && step.risk() == Some(Risk::Restart);
        assert!(self.has_quorum() || !before.has_quorum() || restarts_the_only_member, "quorum is lost: {}", case());
        let is_well = |member: &Member| before.serves(member) && !member.is_learner;
        let mut left = before.members.iter().filter(|old| self.members.iter().all(|member| member.id != old.id));
        assert!(!left.any(is_well) || before.members.iter().all(is_well), "a healthy member left: {}", case());
        assert!(step != Step::DeleteMachine || view.member(node).is_none(), "a member is left behind: {}", case());
        assert!(step != Step::DeleteNode || node.is_blank(), "a living Node is deleted: {}", case());
        let is_cut_off = matches!(step, Step::Doom | Step::Upgrade | Step::ReconfigureAndReboot);
        assert!(!is_cut_off || node.is_drained || !view.is_available(node), "no drain: {}", case());

        let peers = || self.slots.iter().filter(|slot| slot.node.pool == node.pool);
        let serves =
            |slot: &&Slot| !slot.is_cordoned && slot.is_registered && slot.machine.as_ref().is_some_and(Machine::is_up);
        let wanted = peers().filter(|slot| slot.node.purpose == Purpose::Wanted);
        let was_serving = before.slots.iter().filter(serves).any(|slot| slot.node.name == node.name);
        if step == Step::Drain && was_serving && view.is_available(node) && node.purpose == Purpose::Wanted {
            assert!(
                wanted.filter(|slot| !serves(slot)).count() <= node.max_unavailable,
                "too many are out: {}",
                case()
            );
            let mut extras = peers().filter(|slot| slot.node.purpose == Purpose::Extra);
            assert!(node.replacement.is_none() || extras.all(|slot| serves(&slot)), "no stand-in: {}", case());
        }
        if let Step::UpgradeComponent(component) = step {
            let machines = self.slots.iter().filter(|it| it.node.purpose == Purpose::Wanted).flat_map(|it| &it.machine);
            let earlier: BTreeSet<_> =
                machines.clone().flat_map(|it| it.work.old_components.range(..component)).collect();
            assert!(earlier.is_empty() && machines.clone().all(|it| !it.work.needs_upgrade), "too early: {}", case());
        }
    }

    /// Fails unless the cluster is what the file says, with nothing left over.
    pub fn assert_settled(&self) {
        let view = self.view();
        for (slot, node) in self.slots.iter().zip(&view.nodes) {
            let is_right = match node.purpose {
                Purpose::Wanted => {
                    let has_work =
                        node.needs_talos_work() || node.needs_kubernetes_work() || node.replacement.is_some();
                    view.ailment(node).is_none() && !has_work && !slot.is_cordoned
                }
                _ => node.is_missing() && !slot.is_registered && view.member(node).is_none(),
            };
            assert!(is_right, "{node:#?}");
        }
        assert!(!self.manifests_are_due);
    }
}
