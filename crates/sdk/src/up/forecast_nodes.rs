//! The plan's lines for each node. What they announce is all that the run may restart or delete.

use talos_cloud_core::spec::Delivery;
use talos_cloud_core::{Action, NodeName};
use talos_cloud_engine::Change;
use talos_cloud_talos::Component;

use super::edits::some_of;
use super::{Plan, Run};
use crate::nodes::planner::{ConfigWork, Etcd, Node, Presence, Purpose, Replacement, Risk, View};
use crate::nodes::{Census, Comparison, Examined, marks};
use crate::state::Intent;

impl Run {
    pub(super) fn forecast_nodes(&mut self, view: &View, census: &Census, plan: &mut Plan) {
        let mut alters_manifests = self.state.manifests_are_due;
        let undecided: Vec<_> = view.in_scope().filter(|node| !self.approved.contains_key(&node.name)).collect();
        for node in undecided {
            let (changes, risk) = match self.departure(view, node) {
                Some(change) => (vec![change], Some(Risk::Loss)),
                None if node.purpose != Purpose::Wanted => continue,
                None => {
                    let changes = self.changes_in_place(node, census);
                    // What a new machine boots, and what an interrupted change has left, shows only later.
                    let may_restart = node.is_blank() || node.is(Intent::Away) || changes.iter().any(|it| it.reboots);
                    (changes, may_restart.then_some(Risk::Restart))
                }
            };
            alters_manifests |= node.is_control_plane() && feeds_manifests(census, &node.name);
            self.approved.extend(risk.map(|risk| (node.name.clone(), risk)));
            plan.changes.extend(changes);
        }
        if alters_manifests {
            plan.changes.push(Change::new(
                Action::Update,
                "manifests",
                "bootstrap",
                "kube-proxy, CoreDNS and the like",
            ));
        }
        plan.warnings.extend(self.node_warnings(view, census));
    }

    /// The line of a node whose machine is deleted, or is gone.
    fn departure(&self, view: &View, node: &Node) -> Option<Change> {
        let line = |action, detail: &str| Some(Change::new(action, "node", &node.name, detail));
        let machine = if self.blueprint.layout.lists_machines { "wipe" } else { "delete" };
        let etcd = if view.member(node).is_some() { "leave etcd, " } else { "" };
        match (node.purpose, &node.replacement) {
            (Purpose::Extra, _) if node.is_missing() => line(Action::Create, "stands in for its pool, and then leaves"),
            (Purpose::Extra, _) => line(Action::Delete, "once it has stood in for its pool"),
            (Purpose::Surplus, _) if !node.is_missing() => {
                line(Action::Delete, &format!("drain, {etcd}{machine} the machine"))
            }
            (Purpose::Surplus, _) => {
                let is_left = view.is_lost(node) || node.is(Intent::Doomed) || node.registration.is_some();
                line(Action::Delete, "its machine is gone").filter(|_| is_left)
            }
            _ if node.is(Intent::Doomed) => line(Action::Replace, "an earlier run has begun to delete it"),
            _ if view.is_lost(node) && self.state.has_etcd() => line(Action::Replace, "its machine is gone or wiped"),
            _ if node.is_missing() => None,
            (_, Some(Replacement::Outdated(how))) => line(Action::Replace, how),
            (_, Some(Replacement::Asked)) => {
                line(Action::Replace, &format!("drain, {etcd}{machine} the machine, rejoin"))
            }
            (_, None) => None,
        }
    }

    fn changes_in_place(&self, node: &Node, census: &Census) -> Vec<Change> {
        let (name, seen) = (&node.name, census.nodes.get(&node.name));
        let update = |kind, detail: &str| Change::new(Action::Update, kind, name, detail);
        let mut changes = Vec::new();
        match &node.machine {
            Presence::Missing | Presence::Maintenance => {
                let pool = self.blueprint.pool_of(name).filter(|_| node.is_missing());
                let way = match pool.map(|pool| self.blueprint.delivery(pool)) {
                    Some(Delivery::UserData) => "as user data",
                    _ => "over the Talos API",
                };
                return vec![Change::new(Action::Create, "config", name, way)];
            }
            Presence::Silent(_) => {
                let (was, wanted) = (&self.state.versions, &self.blueprint.versions);
                let to = |version: &dyn std::fmt::Display| format!("to {version}, if it is older");
                changes.extend((was.talos != wanted.talos).then(|| rebooting(update("talos", &to(&wanted.talos)))));
                changes.extend(
                    (was.kubernetes != wanted.kubernetes).then(|| update("kubernetes", &to(&wanted.kubernetes))),
                );
            }
            Presence::Running(running) if running.etcd == Etcd::GaveUp => {
                changes.push(rebooting(update("node", "its etcd gave up waiting for a cluster")));
            }
            Presence::Running(_) => {}
        }
        if let Some((examined, comparison)) = seen.and_then(|seen| seen.examined().zip(seen.comparison.as_ref())) {
            changes.extend(self.differences(name, examined, comparison));
        }
        let report = census.kubernetes.as_ref().ok().and_then(|registry| registry.nodes.get(name.as_str()));
        let entry = self.blueprint.spec.nodes().find(|(_, node)| node.name == *name);
        if let Some(((report, seen), (pool, node))) = report.zip(seen).zip(entry) {
            let lacks = report.lacks(&marks(pool, node, &seen.machine));
            changes.extend((!lacks.is_empty()).then(|| update("labels", &lacks.join(", "))));
        }
        if node.is(Intent::Reregister) || node.registration.as_ref().is_some_and(|it| it.is_stale) {
            changes.push(update("node", "register it in Kubernetes again"));
        } else if node.is(Intent::Away) && changes.is_empty() {
            changes.push(update("node", "finish an interrupted change"));
        }
        changes
    }

    fn differences(&self, name: &NodeName, examined: &Examined, comparison: &Comparison) -> Vec<Change> {
        let Comparison { live, wanted, changes: fields, work, needs_upgrade, old_components, .. } = comparison;
        let update = |kind, detail: String| Change::new(Action::Update, kind, name, detail);
        let mut changes = Vec::new();
        if *needs_upgrade {
            let (is, wanted) = (&examined.version, &self.blueprint.versions.talos);
            let detail = if is == wanted {
                "other extensions or kernel arguments".to_owned()
            } else {
                format!("{is} -> {wanted}")
            };
            changes.push(rebooting(update("talos", detail)));
        }
        if let Some(work) = work {
            let mut change = update("config", String::new());
            change.fields = fields.iter().map(|(field, _)| field.to_string()).collect();
            change.reboots = *work == ConfigWork::Reboot;
            changes.push(change);
        }
        if let Some(&first) = old_components.first()
            && let Some((is, wanted)) = live.version_of(first).zip(wanted.version_of(first))
        {
            changes.push(update("kubernetes", format!("{is} -> {wanted}")));
        }
        changes
    }

    fn node_warnings(&self, view: &View, census: &Census) -> Vec<String> {
        let mut warnings = Vec::new();
        let staying = || view.in_scope().filter(|node| node.purpose == Purpose::Wanted && !view.is_leaving(node));
        let silent: Vec<_> = staying().filter(|node| node.is_silent()).collect();
        if let Some(Presence::Silent(cause)) = silent.first().map(|node| &node.machine) {
            let names: Vec<_> = silent.iter().map(|node| node.name.as_str()).collect();
            warnings.push(format!("the config of {} could not be compared: {cause}", some_of(&names)));
        }
        if self.blueprint.spec.control_planes().count() == 1
            && staying().any(|it| it.is_control_plane() && it.needs_restart())
        {
            warnings.push("the only control plane reboots, so the Kubernetes API is down meanwhile".to_owned());
        }
        let upgraded =
            census.examined().filter(|(_, seen, _)| seen.comparison.as_ref().is_some_and(|it| it.needs_upgrade));
        let mut extensions = upgraded.flat_map(|(.., examined)| &examined.extensions.names);
        let is_listed =
            |name: &str| self.blueprint.spec.extensions.iter().any(|it| it.rsplit('/').next() == Some(name));
        if let Some(dropped) = extensions.find(|name| !is_listed(name) && self.blueprint.layout.installer.is_none()) {
            warnings
                .push(format!("the upgrade drops the extension {dropped}, unless `talos.extensions` has its source"));
        }
        let is_changed = staying().any(|node| node.needs_talos_work() || node.needs_kubernetes_work());
        let autoscaled: Vec<_> = self.round.survey.autoscaled.keys().map(NodeName::as_str).collect();
        if is_changed && !autoscaled.is_empty() {
            warnings.push(format!(
                "autoscaled nodes keep their versions and config until they are deleted, and only new ones follow the file: {}",
                autoscaled.join(", ")
            ));
        }
        if self.blueprint.spec.only_region.is_some() && staying().any(Node::needs_kubernetes_work) {
            warnings.push(REGIONAL_UPGRADE.to_owned());
        }
        warnings
    }
}

const REGIONAL_UPGRADE: &str = "each part of Kubernetes is upgraded in every region before the next part, so this run \
                                goes only as far as the other regions allow; `up` without --region finishes it";

fn rebooting(mut change: Change) -> Change {
    change.reboots = true;
    change
}

fn feeds_manifests(census: &Census, name: &NodeName) -> bool {
    census.nodes.get(name).and_then(|seen| seen.comparison.as_ref()).is_some_and(|it| {
        it.changes.iter().any(|(field, _)| field.alters_manifests())
            || it.old_components.iter().any(|component| *component != Component::Kubelet)
    })
}
