use std::path::PathBuf;

use serde_json::json;
use talos_cloud_sdk::{Adopted, Plan, Result};

use super::Context;
use crate::show::counted;
use crate::{Exit, show};

#[derive(clap::Args)]
pub struct AdoptOptions {
    /// A secrets.yaml of talosctl's, a control plane's machine config, or a Terraform state file
    #[arg(long, value_name = "FILE")]
    secrets: PathBuf,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Context<'_> {
    pub(super) async fn adopt(&self, options: &AdoptOptions) -> Result<Exit> {
        let (terminal, definition) = (self.terminal, self.definition()?);
        let title = self.title(&definition);
        let cluster = self.cluster(definition).await?;
        let adopt = terminal.while_busy("Looking for the cluster", cluster.adopt(&options.secrets)).await?;

        let (plan, mut next) = (adopt.plan(), Plan::default());
        next.changes = adopt.pending().to_vec();
        let is_news = !plan.changes.is_empty();
        let event = json!({"changes": plan.changes, "warnings": plan.warnings, "pending": next.changes});
        terminal.announce("plan", &event, || {
            let show = |title: &str, plan| show::plan(title, plan, terminal.stderr_paint());
            let next = is_news.then(|| format!("\n\n{}", show("The next `up`", &next)));
            show(&title, plan) + &next.unwrap_or_default()
        });
        plan.warnings.iter().for_each(|warning| terminal.warn(warning));
        if is_news && !options.yes {
            terminal.confirm("Take this cluster over? No node is changed.").await?;
        }

        let again = format!("adopt --secrets {}", crate::args::quoted(&options.secrets));
        terminal.begin_changes(self.options.command_line(&again));
        let adopted = adopt.apply().await?;
        terminal.result(&adopted, |_| match is_news {
            true => closing(&title, &adopted),
            false => format!("{title} is ours already."),
        });
        Ok(Exit::Done)
    }
}

fn closing(title: &str, Adopted { folder, pending, .. }: &Adopted) -> String {
    let plan =
        if pending.is_empty() { "is empty".to_owned() } else { format!("has {}", counted(pending.len(), "change")) };
    let mut lines = vec![format!("Adopted {title}. Its next plan {plan}. Back up its state, which holds the keys.")];
    lines.extend(folder.iter().map(|folder| format!("Keep {} with the cluster file.", folder.display())));
    lines.join("\n")
}
