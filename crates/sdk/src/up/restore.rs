//! A restore first leaves no etcd data on any control plane. The cluster is then founded again, from the snapshot.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;
use talos_cloud_core::spec::{Delivery, Role};
use talos_cloud_core::{Action, Error, NodeName, Result};
use talos_cloud_engine::Change;
use talos_cloud_snapshot::Snapshot;

use super::{Plan, Run};
use crate::Cluster;
use crate::backup::blocking;
use crate::ledger::Ledger;
use crate::nodes::planner::{Node, Presence, Purpose, Risk, View};
use crate::nodes::{Seen, Sight, Watcher, await_next_boot, look};
use crate::state::{Intent, Restore};
use crate::wait::retry;

impl Cluster {
    pub(super) async fn open_snapshot(&self, backup: &Path, identity: Option<&Path>) -> Result<Snapshot> {
        let authority = self.existing_state().await?.secrets.kubernetes_admin(Duration::from_secs(1))?.ca;
        let (backup, identity) = (backup.to_owned(), identity.map(Path::to_owned));
        blocking(move || Snapshot::open(&backup, identity.as_deref(), &authority)).await
    }
}

impl Run {
    pub(super) fn forecast_restore(&mut self, view: &View, plan: &mut Plan) {
        let detail = "from the backup; all that was written since is lost";
        plan.changes.push(Change::new(Action::Replace, "etcd", &self.state.name, detail));
        for node in view.nodes.iter().filter(|node| node.is_control_plane()) {
            let name = &node.name;
            let mut change = match (node.purpose, is_wiped_in_place(node)) {
                (Purpose::Wanted, true) => Change::new(
                    Action::Update,
                    "node",
                    name,
                    "wipe all of /var: etcd, images and any local volumes there",
                ),
                (Purpose::Wanted, false) => Change::new(Action::Replace, "node", name, "on a new machine"),
                _ => Change::new(Action::Delete, "node", name, ""),
            };
            change.reboots = is_wiped_in_place(node);
            self.restore_is_stuck |= node.is_silent() || node.replacement.is_some() && !node.is_missing();
            self.approved.insert(name.clone(), if change.reboots { Risk::Restart } else { Risk::Loss });
            plan.changes.push(change);
            if self.blueprint.layout.lists_machines && node.is_silent() && node.purpose == Purpose::Wanted {
                let error = Error::refused(format!("{name} does not answer, and may come back with the old etcd"));
                plan.refusals
                    .push(error.with_hint("switch it on, boot it into maintenance mode, or take it out of the file"));
            }
        }
    }

    /// Leaves the round ready for founding. A run that is killed in here starts from the top.
    pub(super) async fn wipe_etcd(&mut self, ledger: &Ledger) -> Result<()> {
        let Some(snapshot) = &self.errand.restore else { return Ok(()) };
        let wiped = Restore { snapshot_sha256: snapshot.sha256().to_owned(), is_wiped: true };
        if ledger.state().restore.as_ref() != Some(&wiped) || self.restore_is_stuck {
            self.wipe_control_planes(Restore { is_wiped: false, ..wiped.clone() }, ledger).await?;
            ledger
                .update(|state| {
                    (state.restore, state.bootstrap) = (Some(wiped), None);
                    // Each kubelet has seen later writes than the snapshot's, and its Node may not be in there.
                    let registered =
                        state.nodes.values_mut().filter(|it| matches!(it.intent, None | Some(Intent::Away)));
                    registered.for_each(|record| record.intent = Some(Intent::Reregister));
                })
                .await?;
        }
        self.observe_again(ledger).await?;
        self.hold_missing(|role| role == Role::Worker);
        Ok(())
    }

    async fn wipe_control_planes(&mut self, record: Restore, ledger: &Ledger) -> Result<()> {
        // The firewall may be all that keeps them silent.
        self.hold_missing(|_| true);
        self.site.apply(&mut self.round).await?;
        let (blueprint, reach) = (self.site.blueprint.clone(), self.reach.clone());
        let census = self.census(&Watcher::new(&blueprint, &reach), &BTreeMap::new(), ledger).await?;
        let view = self.view(&ledger.state(), &census);
        let (kept, others): (Vec<_>, Vec<_>) =
            view.nodes.iter().filter(|it| it.is_control_plane()).partition(|it| is_wiped_in_place(it));
        if let Some(node) = others.iter().find(|node| self.approved.get(&node.name) != Some(&Risk::Loss)) {
            let error = Error::refused(format!("{} would now be rebuilt, which the plan did not show", node.name));
            return Err(error.with_hint("run the command again, for a plan of the cluster as it is now"));
        }
        ledger.update(|state| state.restore = Some(record)).await?;
        let doomed: Vec<_> = others.iter().map(|node| node.name.clone()).collect();
        self.delete_machines(&doomed, &census, ledger).await?;
        let mut wipes = Vec::new();
        for (name, seen) in census.nodes.iter().filter(|(name, _)| kept.iter().any(|node| node.name == **name)) {
            wipes.push(self.wipe(name, seen));
        }
        try_join_all(wipes).await.map(drop)
    }

    async fn wipe(&self, name: &NodeName, seen: &Seen) -> Result<()> {
        let (reach, progress) = (&self.reach, self.cluster.events.start(Action::Delete, "etcd-data", name));
        let Some(examined) = seen.examined() else { return Ok(()) };
        let is_empty = || async {
            match look(reach, &seen.machine, (Role::ControlPlane, Delivery::Api), None).await {
                Sight::Configured(facts) if !facts.members.is_empty() => {
                    Err(Error::refused("its etcd runs again").with_hint("run the same command again"))
                }
                Sight::Configured(facts) if facts.awaits_a_cluster() => Ok(()),
                _ => Err(Error::transient("waiting for its empty etcd")),
            }
        };
        let steps = async {
            examined.client.wipe_etcd().await?;
            await_next_boot(reach, seen, &examined.boot_id, &progress).await?;
            retry(reach.pace, &progress, is_empty).await
        };
        reach.pace.within(&progress, steps).await
    }

    fn hold_missing(&mut self, has_role: impl Fn(Role) -> bool) {
        let (spec, machines) = (self.blueprint.spec.clone(), self.round.survey.machines.clone());
        let missing = spec.nodes().filter(|(pool, node)| has_role(pool.role) && !machines.contains_key(&node.name));
        self.site.hold(&mut self.round, missing.map(|(_, node)| &node.name));
    }
}

/// A control plane that does not answer cannot be wiped, so it must be deleted.
fn is_wiped_in_place(node: &Node) -> bool {
    node.purpose == Purpose::Wanted
        && matches!(node.machine, Presence::Running(_))
        && node.replacement.is_none()
        && !node.is(Intent::Doomed)
}
