//! The fleet that a command is aimed at, and what `validate`, `plan` and `status` do with one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use talos_cloud_sdk::{Dropped, Fleet, FleetDefinition, FleetPlan, Result, RolloutOptions, Stage};

use super::Context;
use super::target::{new_cluster, process_variables};
use crate::args::Force;
use crate::show::{self, counted};
use crate::{Exit, rehearsal};

const UNFORCED: Force = Force { is_given: false };

impl Context<'_> {
    /// With one --cluster, a command works on that member as it would on a cluster file.
    pub(super) fn is_aimed_at_fleet(&self) -> bool {
        self.options.cluster.len() != 1 && FleetDefinition::is_at(&self.options.file)
    }

    pub(super) fn fleet_definition(&self) -> Result<FleetDefinition> {
        FleetDefinition::load(self.file()?, self.registry, self.options.provider.as_deref())
    }

    /// Mistakes in the files are reported before a sandbox is started or a lock is taken.
    pub(super) fn valid_fleet_definition(&self) -> Result<FleetDefinition> {
        let definition = self.fleet_definition()?;
        self.offline_fleet(definition.clone())?.validate()?;
        Ok(definition)
    }

    fn offline_fleet(&self, definition: FleetDefinition) -> Result<Fleet> {
        Ok(Fleet::new(definition, self.environment(process_variables())).with_state(self.store()?))
    }

    /// The fleet in the real clouds, or in the sandbox, which is started if need be.
    pub(super) async fn fleet(&self, definition: FleetDefinition, force: Force) -> Result<Fleet> {
        let mut fleet = self.offline_fleet(definition.clone())?.with_listener(self.terminal.board().listener());
        let (is_rehearsed, mut variables) = (self.options.sandbox, BTreeMap::new());
        if is_rehearsed {
            for member in definition.members() {
                variables.insert(member.name().clone(), rehearsal::variables(self.options, member).await?);
            }
            let sandbox = Arc::new(rehearsal::sandbox(self.options).await?);
            fleet = fleet.with_access(move |name, access| {
                let sandbox = sandbox.clone();
                async move { rehearsal::relocated(&sandbox, access, &name).await }
            });
        }
        Ok(fleet.with_clusters(move |member, mut environment| {
            if is_rehearsed {
                environment = environment.with_variables(variables.get(member.name()).cloned().unwrap_or_default());
            }
            force.applied_to(new_cluster(member, environment, is_rehearsed))
        }))
    }

    pub(super) fn validate_fleet(&self) -> Result<Exit> {
        let definition = self.fleet_definition()?;
        let clusters = definition.members().count();
        let validated = self.offline_fleet(definition)?.validate()?;
        validated.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        let (file, nodes) = (self.options.file.display(), validated.nodes);
        let text = || format!("{file} is valid: {} with {}.", counted(clusters, "cluster"), counted(nodes, "node"));
        let answer = json!({"ok": true, "clusters": clusters, "nodes": nodes, "warnings": validated.warnings});
        self.terminal.data(&answer, text);
        Ok(Exit::Done)
    }

    pub(super) async fn plan_fleet(&self, check: bool, until: Stage) -> Result<Exit> {
        let fleet = self.fleet(self.valid_fleet_definition()?, UNFORCED).await?;
        let mut options = RolloutOptions::default();
        (options.until, options.clusters) = (until, self.options.cluster.clone());
        let plan = self.terminal.while_busy("Planning", fleet.plan(&options)).await?;
        let text = || show::fleet_plan(&self.fleet_title(&plan.name), &plan, self.terminal.stdout_paint());
        self.terminal.data(&show::fleet_plan_json(&plan), text);
        self.warn_of(&plan);
        if let Err(refusal) = plan.check_applicable() {
            self.terminal.explain(&refusal);
            return Ok(if check { Exit::ChangesPending } else { Exit::Failed });
        }
        Ok(if check && plan.changes().next().is_some() { Exit::ChangesPending } else { Exit::Done })
    }

    pub(super) async fn fleet_status(&self) -> Result<Exit> {
        let fleet = self.fleet(self.fleet_definition()?, UNFORCED).await?;
        let status = self.terminal.while_busy("Looking at the clusters", fleet.status(&self.options.cluster)).await?;
        let text = || show::fleet_status(&self.fleet_title(&status.name), &status, self.terminal.stdout_paint());
        self.terminal.data(&status, text);
        self.warn_of_dropped(&status.dropped);
        Ok(if status.healthy { Exit::Done } else { Exit::Failed })
    }

    /// A warning that several clusters share is given once.
    pub(super) fn warn_of(&self, plan: &FleetPlan) {
        let mut shared = BTreeMap::<_, Vec<_>>::new();
        for member in plan.waves.iter().flat_map(|wave| &wave.clusters) {
            for warning in &member.plan.warnings {
                let names = shared.entry(warning).or_default();
                names.extend(Some(member.name.as_str()).filter(|name| !names.contains(name)));
            }
        }
        shared.iter().for_each(|(warning, names)| self.terminal.warn(&format!("{}: {warning}", names.join(", "))));
        plan.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        self.warn_of_dropped(&plan.dropped);
    }

    fn warn_of_dropped(&self, dropped: &[Dropped]) {
        for Dropped { name, provider, .. } in dropped {
            // The file may have the name still, on another provider.
            let down = self.options.command_line_for("down", &[name.to_string()], Some(provider));
            self.terminal.warn(&format!(
                "the cluster {name} on {provider} is no longer in the file, and is left alone. With its name under \
                 `clusters`, `{down}` deletes it"
            ));
        }
    }

    pub(super) fn fleet_title(&self, name: &str) -> String {
        if self.options.sandbox { format!("{name} (emulated)") } else { name.to_owned() }
    }
}
