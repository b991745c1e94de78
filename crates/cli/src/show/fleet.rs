//! A fleet's plan, status and summary.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use talos_cloud_sdk::{
    ClusterName, FleetPlan, FleetStatus, MemberPlan, MemberStatus, NodeStatus, Phase, RolloutSummary, Stage, Status,
    WavePlan, Work,
};

use super::plan::changes;
use super::progress::short;
use super::{Paint, counted, marked, table};

pub fn fleet_plan(title: &str, plan: &FleetPlan, paint: Paint) -> String {
    let total = amount(plan.changes().count());
    let mut parts = vec![format!("{}: {total} in {}", paint.bold(title), counted(plan.waves.len(), "wave"))];
    for wave in &plan.waves {
        let members = wave.clusters.iter().map(|member| of_member(member, paint));
        parts.push(std::iter::once(heading(wave, paint)).chain(members).collect::<Vec<_>>().join("\n"));
    }
    if !plan.cost.is_empty() {
        let sums: Vec<_> = plan.cost.iter().map(|(currency, sum)| format!("{sum:.2} {currency}")).collect();
        let members = || plan.waves.iter().flat_map(|wave| &wave.clusters);
        let is_priced = |name: &ClusterName| members().any(|member| member.name == *name && member.plan.cost.is_some());
        let others: BTreeSet<_> =
            members().map(|it| &it.name).filter(|name| !is_priced(name)).map(|it| it.as_str()).collect();
        let less =
            if others.is_empty() { String::new() } else { format!(", without {}", Vec::from_iter(others).join(", ")) };
        parts.push(format!("Cost: {} a month{less}, before tax and traffic", paint.bold(sums.join(" + "))));
    }
    parts.join("\n\n")
}

/// It has a flat list of `changes`, as one cluster's plan does.
pub fn fleet_plan_json(plan: &FleetPlan) -> Value {
    let mut changes = Vec::new();
    for wave in &plan.waves {
        for MemberPlan { name, plan, .. } in &wave.clusters {
            let head = json!({"wave": wave.name, "cluster": name});
            changes.extend(plan.changes.iter().map(|change| marked(head.clone(), change, false)));
        }
    }
    marked(json!(plan), &json!({"changes": changes}), false)
}

fn heading(wave: &WavePlan, paint: Paint) -> String {
    let soak = humantime::format_duration(Duration::from_secs(wave.soak_seconds));
    let terms = [
        wave.approval.then(|| "waits for approval".to_owned()),
        wave.check.as_ref().map(|check| format!("checked by {check}")),
        (wave.soak_seconds > 0).then(|| format!("soaks for {soak}")),
    ];
    let (name, terms): (_, Vec<_>) = (paint.bold(format!("Wave {}", wave.name)), terms.into_iter().flatten().collect());
    if terms.is_empty() { name } else { format!("{name}: {}", terms.join(", ")) }
}

fn of_member(MemberPlan { name, provider, region, work, plan, .. }: &MemberPlan, paint: Paint) -> String {
    let region = region.as_ref().map(|region| format!(", {region}")).unwrap_or_default();
    let work = match (plan.changes.len(), work) {
        (0, Work::Apply) => "its changes are listed in its other waves".to_owned(),
        (0, Work::Gate) => "no changes, but its gate is due".to_owned(),
        (count, _) => amount(count),
    };
    let cost = plan.cost.as_ref().map(|cost| paint.dim(format!("  {:.2} {} a month", cost.monthly(), cost.currency)));
    let head = format!("  {} on {provider}{region}: {work}{}", paint.bold(name), cost.unwrap_or_default());
    changes(&plan.changes, paint).lines().fold(head, |text, line| format!("{text}\n  {line}"))
}

fn amount(changes: usize) -> String {
    if changes == 0 { "no changes".to_owned() } else { counted(changes, "change") }
}

pub fn rolled_out(title: &str, summary: &RolloutSummary, took: Duration, paint: Paint) -> String {
    let reached = if summary.stage == Stage::ArgoCd { "is rolled out" } else { "is applied in part, with no gate run" };
    let total = amount(summary.waves.iter().map(|wave| wave.changes).sum());
    let rows = summary.waves.iter().map(|wave| {
        let outcome = if wave.phase == Phase::Skipped { "nothing to do".to_owned() } else { wave.phase.to_string() };
        let names: Vec<_> = wave.clusters.iter().map(|name| name.as_str()).collect();
        vec![paint.dim(format!("Wave {}", wave.name)), outcome, names.join(", ")]
    });
    format!("\n{} {reached}: {total} in {}.\n\n{}", paint.bold(title), short(took), table("  ", &Vec::from_iter(rows)))
}

pub fn fleet_status(title: &str, fleet: &FleetStatus, paint: Paint) -> String {
    let verdict = if fleet.healthy { paint.green("healthy") } else { paint.red("unhealthy") };
    let heading = ["CLUSTER", "WAVE", "PROVIDER", "READY", "TALOS", "KUBERNETES", "ROOT", "GATE", "STATE"];
    let mut rows = vec![heading.map(|word| paint.dim(word)).to_vec()];
    rows.extend(fleet.clusters.iter().map(|member| row(member, paint)));
    let mut parts = vec![format!("{} is {verdict}.", paint.bold(title)), table("", &rows)];
    let causes = fleet.clusters.iter().filter_map(|member| Some(vec![paint.red(&member.name), cause(member)?]));
    parts.extend(Some(table("", &Vec::from_iter(causes))).filter(|causes| !causes.is_empty()));
    parts.join("\n\n")
}

fn row(member: &MemberStatus, paint: Paint) -> Vec<String> {
    let nodes = member.status.as_ref().map_or(&[][..], |status| &status.nodes);
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    let versions = |of: fn(&NodeStatus) -> Option<&str>| {
        or_dash(Vec::from_iter(nodes.iter().filter_map(of).collect::<BTreeSet<_>>()).join(","))
    };
    let ready =
        member.status.as_ref().map(|_| format!("{}/{}", nodes.iter().filter(|it| it.ready).count(), nodes.len()));
    let root = member.status.as_ref().and_then(|status| status.argocd.root_application.as_ref());
    vec![
        member.name.to_string(),
        member.waves.join(","),
        member.provider.clone(),
        or_dash(ready.unwrap_or_default()),
        versions(|node| node.talos_version.as_deref()),
        versions(|node| node.kubernetes_version.as_deref()),
        or_dash(root.map(|root| format!("{},{}", root.sync, root.health)).unwrap_or_default()),
        if member.gate_passed { "passed" } else { "due" }.to_owned(),
        match &member.status {
            Some(_) if member.healthy => paint.green("healthy"),
            Some(_) => paint.red("unhealthy"),
            None => paint.red("unknown"),
        },
    ]
}

/// The first of them; `status --cluster` shows all.
fn cause(member: &MemberStatus) -> Option<String> {
    let Some(Status { problems, nodes, .. }) = &member.status else {
        return member.error.as_ref().map(|error| error.message().to_owned());
    };
    let of_node = |node: &NodeStatus| Some(format!("{}: {}", node.name, node.problem.as_ref()?));
    problems.first().cloned().or_else(|| nodes.iter().find_map(of_node))
}
