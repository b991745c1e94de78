//! The summary after `up` or `down`, with what to type next.

use std::time::Duration;

use talos_cloud_sdk::{Deleted, DnsRecord, Location, Stage, Summary};

use super::progress::short;
use super::{Paint, counted, table};
use crate::args::Common;

pub struct Closing<'a> {
    pub title: &'a str,
    pub options: &'a Common,
    pub state: &'a Location,
}

impl Closing<'_> {
    pub fn up(&self, summary: &Summary, took: Duration, paint: Paint) -> String {
        let reached = match summary.stage {
            Stage::Infrastructure => "has its machines",
            Stage::Talos => "runs Talos and Kubernetes",
            Stage::Addons => "is up, as far as its add-ons",
            _ => "is up",
        };
        let work =
            if summary.changes.is_empty() { "no changes".to_owned() } else { counted(summary.changes.len(), "change") };
        let mut parts = vec![format!("\n{} {reached}: {work} in {}.", paint.bold(self.title), short(took))];

        let fact = |name: &str, value: String| vec![paint.dim(name), value];
        let mut facts: Vec<_> =
            summary.endpoint.iter().map(|endpoint| fact("Kubernetes API", endpoint.clone())).collect();
        for DnsRecord { name, address, .. } in &summary.records {
            let kind = if address.is_ipv4() { "A" } else { "AAAA" };
            facts.push(fact("DNS record to make", format!("{name} {kind} {address}")));
        }
        facts.extend(summary.root_application.as_ref().map(|root| fact("Root Application", root.to_string())));
        let advice = match self.state.path() {
            _ if self.options.sandbox => "",
            Some(_) => " (the only copy of the cluster's keys: back it up)",
            None => " (encrypted: back up the key that opens it)",
        };
        facts.push(fact("State", format!("{}{advice}", self.state)));
        parts.push(table("  ", &facts));

        let line = |command| self.options.command_line(command);
        let mut section = |heading: &str, commands: &[String]| {
            let commands: Vec<_> = commands.iter().map(|command| format!("  {}", paint.cyan(command))).collect();
            parts.push(format!("{heading}\n{}", commands.join("\n")));
        };
        if summary.stage >= Stage::Talos {
            let merges = [line("kubeconfig --merge ~/.kube/config"), line("talosconfig --merge ~/.talos/config")];
            section("Use it with kubectl and talosctl:", &merges);
        }
        if let Some(service) = &summary.argocd_service {
            let kubectl = format!("kubectl -n {}", service.namespace);
            let password = format!(
                "{kubectl} get secret argocd-initial-admin-secret -o jsonpath='{{.data.password}}' | base64 -d"
            );
            let forward = format!("{kubectl} port-forward service/{} 8080:443", service.name);
            let heading = match self.options.sandbox {
                true => {
                    "On a real cluster, where containers run, these open Argo CD at https://localhost:8080 as `admin`:"
                }
                false => "Open Argo CD at https://localhost:8080, as `admin` with this password:",
            };
            section(heading, &[password, forward]);
        }
        if summary.stage == Stage::ArgoCd {
            section("Check on it, or delete it:", &[line("status"), line("down")]);
        } else {
            section("Finish it, or delete it:", &[line("up"), line("down")]);
        }
        parts.join("\n\n")
    }

    pub fn down(&self, deleted: &Deleted, took: Duration, paint: Paint) -> String {
        let mut lines = vec![match deleted.deleted.len() {
            0 => format!("Nothing of {} was found to delete.", paint.bold(self.title)),
            count => {
                format!("\n{} is deleted: {} in {}.", paint.bold(self.title), counted(count, "resource"), short(took))
            }
        }];
        if !deleted.kept.is_empty() {
            lines.push(self.kept(deleted, paint));
        }
        lines.extend(deleted.retired_state.as_ref().map(|location| format!("Its keys are kept in {location}.")));
        lines.join("\n")
    }

    fn kept(&self, Deleted { kept, .. }: &Deleted, paint: Paint) -> String {
        let rows = kept.iter().map(|each| {
            let price = each.monthly_cost.zip(each.currency.as_ref());
            let price = price.map(|(amount, currency)| format!("{amount:.2} {currency} a month"));
            let detail = if each.detail.is_empty() { String::new() } else { format!(" ({})", each.detail) };
            let cells = [each.kind.to_owned(), each.name.clone(), price.unwrap_or_default()];
            cells.into_iter().chain([paint.dim(format_args!("{}{detail}", each.reason))]).collect()
        });
        let rows: Vec<_> = rows.collect();
        let mut lines = vec!["\nWhat stays, with any cost that it has:".to_owned(), table("  ", &rows), String::new()];
        for (what, option) in [("Cached images", "images"), ("Data volumes", "volumes")] {
            if kept.iter().any(|each| each.deleted_with == Some(option)) {
                lines.push(format!("{what} stay until `{}`.", self.options.command_line(&format!("down --{option}"))));
            }
        }
        lines.join("\n")
    }
}
