//! The commands that talk to a cloud, or to the sandbox.

use std::path::{Path, PathBuf};

use serde_json::json;
use talos_cloud_sdk::{Access, Cluster, ClusterName, Definition, DownOptions, Result, Secret, Stage, Up};

use super::Context;
use super::offline::STARTER_NAME;
use crate::args::{Force, Until};
use crate::{Exit, rehearsal, show};

impl Context<'_> {
    pub(super) async fn plan(&self, check: bool, until: Stage, region: Option<&str>) -> Result<Exit> {
        if self.is_aimed_at_fleet() && region.is_none() {
            return self.plan_fleet(check, until).await;
        }
        let definition = self.valid_definition(region)?;
        let title = self.title(&definition);
        let cluster = self.cluster(definition).await?;
        let plan = self.terminal.while_busy("Planning", cluster.plan(until)).await?;
        self.terminal.data(&plan, || show::plan(&title, &plan, self.terminal.stdout_paint()));
        plan.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        if let Err(refusal) = plan.check_applicable() {
            self.terminal.explain(&refusal);
            return Ok(if check { Exit::ChangesPending } else { Exit::Failed });
        }
        Ok(if check && !plan.changes.is_empty() { Exit::ChangesPending } else { Exit::Done })
    }

    pub(super) async fn up(
        &self,
        (yes, force): (bool, Force),
        until: Until,
        region: Option<&str>,
        secrets: Option<&Path>,
    ) -> Result<Exit> {
        let needs_file = !self.options.file.exists() && self.options.cluster.is_empty();
        if let Some(provider) = self.options.provider.as_deref().filter(|_| needs_file) {
            self.write_starter(provider, &ClusterName::new(STARTER_NAME)?)?;
            self.terminal.say(format_args!("Wrote {}.", self.options.file.display()));
        }
        let definition = self.valid_definition(region)?;
        let mut cluster = force.applied_to(self.cluster(definition.clone()).await?);
        if let Some(secrets) = secrets {
            cluster = cluster.with_secrets_from(secrets);
        }
        let mut again = vec!["up".to_owned()];
        again.extend(until.flag());
        again.extend(region.map(|region| format!("--region {region}")));
        self.prepare_sandbox(until.into()).await?;
        let up = self.terminal.while_busy("Planning", cluster.up(until.into())).await?;
        self.approve_and_apply(up, (&definition, &cluster), yes, &again.join(" ")).await
    }

    pub(super) async fn prepare_sandbox(&self, until: Stage) -> Result<()> {
        if self.options.sandbox && until >= Stage::Talos {
            rehearsal::install_programs(self.terminal).await?;
        }
        Ok(())
    }

    /// `again` is the command that would resume the run.
    pub(super) async fn approve_and_apply(
        &self,
        up: Up,
        (definition, cluster): (&Definition, &Cluster),
        yes: bool,
        again: &str,
    ) -> Result<Exit> {
        let title = self.title(definition);
        let plan = up.plan();
        self.terminal.announce("plan", plan, || show::plan(&title, plan, self.terminal.stderr_paint()));
        plan.warnings.iter().for_each(|warning| self.terminal.warn(warning));
        plan.check_applicable()?;
        if !plan.changes.is_empty() && !yes {
            self.terminal.confirm("Apply this plan?").await?;
        }

        self.terminal.begin_changes(self.options.command_line(again));
        let summary = up.apply().await?;
        let closing = show::Closing { title: &title, options: self.options, state: &cluster.state_location() };
        self.terminal.result(&summary, |took| closing.up(&summary, took, self.terminal.stdout_paint()));
        Ok(Exit::Done)
    }

    pub(super) async fn down(&self, yes: bool, options: DownOptions) -> Result<Exit> {
        let definition = self.definition()?;
        let title = self.title(&definition);
        let cluster = self.cluster(definition).await?;
        let down = self.terminal.while_busy("Looking for the cluster", cluster.down(options)).await?;
        let changes = down.changes();
        self.terminal.announce("plan", &json!({"changes": changes}), || {
            show::deletions(&title, changes, self.terminal.stderr_paint())
        });
        if !changes.is_empty() && !yes {
            self.terminal.confirm("Delete all of this, with every node's data?").await?;
        }

        self.terminal.begin_changes(self.options.command_line("down"));
        let deleted = down.apply().await?;
        let closing = show::Closing { title: &title, options: self.options, state: &cluster.state_location() };
        self.terminal.result(&deleted, |took| closing.down(&deleted, took, self.terminal.stdout_paint()));
        Ok(Exit::Done)
    }

    pub(super) async fn status(&self) -> Result<Exit> {
        if self.is_aimed_at_fleet() {
            return self.fleet_status().await;
        }
        let definition = self.definition()?;
        let title = self.title(&definition);
        let cluster = self.cluster(definition).await?;
        let status = self.terminal.while_busy("Looking at the cluster", cluster.status()).await?;
        self.terminal.data(&status, || show::status(&title, &status, self.terminal.stdout_paint()));
        Ok(if status.healthy { Exit::Done } else { Exit::Failed })
    }

    pub(super) async fn kubeconfig(&self, merge: Option<&Path>) -> Result<Exit> {
        self.credentials(merge, Access::kubeconfig, Access::merge_kubeconfig_into).await
    }

    pub(super) async fn talosconfig(&self, merge: Option<&Path>) -> Result<Exit> {
        self.credentials(merge, Access::talosconfig, Access::merge_talosconfig_into).await
    }

    async fn credentials(
        &self,
        file: Option<&Path>,
        make: fn(&Access) -> Result<Secret>,
        merge: fn(&Access, &Path) -> Result<Option<PathBuf>>,
    ) -> Result<Exit> {
        let definition = self.definition()?;
        let name = definition.name().clone();
        let mut access = self.cluster(definition).await?.access().await?;
        if self.options.sandbox {
            access = rehearsal::on_loopback(self.options, access, &name).await?;
        }
        match file {
            None => self.terminal.document(&make(&access)?)?,
            Some(file) => {
                if let Some(copy) = merge(&access, file)? {
                    let copy = copy.display();
                    self.terminal.warn(&format!("it replaces another cluster of that name; the old file is {copy}"));
                }
                let file = file.display().to_string();
                self.terminal.data(&json!({"file": file}), || format!("Merged into {file}, as its current context."));
            }
        }
        Ok(Exit::Done)
    }

    /// Mistakes in the file are reported before a sandbox is started or a lock is taken.
    pub(super) fn valid_definition(&self, region: Option<&str>) -> Result<Definition> {
        let definition = self.definition()?;
        self.assemble(definition.clone(), Vec::new())?.validate()?;
        match region {
            Some(region) => definition.only_in(region),
            None => Ok(definition),
        }
    }

    pub(super) fn title(&self, definition: &Definition) -> String {
        let place = if self.options.sandbox { "emulated " } else { "" };
        format!("{} on {place}{}", definition.name(), definition.provider())
    }
}
