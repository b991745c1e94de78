use talos_cloud_sdk::{Action, Change, Cost, Plan};

use super::{Paint, counted, table};

pub fn plan(title: &str, plan: &Plan, paint: Paint) -> String {
    let mut parts = match plan.changes.len() {
        0 => vec![format!("{}: no changes.", paint.bold(title))],
        count => vec![format!("{}: {}", paint.bold(title), counted(count, "change")), changes(&plan.changes, paint)],
    };
    parts.extend(plan.cost.as_ref().map(|cost| monthly(cost, paint)));
    parts.join("\n\n")
}

pub fn deletions(title: &str, deletions: &[Change], paint: Paint) -> String {
    match deletions.len() {
        0 => format!("{}: nothing to delete.", paint.bold(title)),
        count => format!("{}: {}\n\n{}", paint.bold(title), counted(count, "deletion"), changes(deletions, paint)),
    }
}

fn changes(changes: &[Change], paint: Paint) -> String {
    let row = |change: &Change| {
        let sign = match change.action {
            Action::Create => paint.green("+"),
            Action::Delete => paint.red("-"),
            _ => paint.yellow("~"),
        };
        let detail = if change.detail.is_empty() { String::new() } else { paint.dim(&change.detail) };
        vec![format!("{sign} {}", change.kind), change.name.clone(), detail]
    };
    table("  ", &changes.iter().map(row).collect::<Vec<_>>())
}

fn monthly(cost: &Cost, paint: Paint) -> String {
    let rows = cost.items.iter().map(|item| {
        vec![
            format!("{:>3} x {}", item.count, item.description),
            format!("{:>8.2}", item.monthly_each * item.count as f64),
        ]
    });
    let total = paint.bold(format!("{:.2} {} a month", cost.monthly(), cost.currency));
    format!("Cost: {total}, before tax and traffic\n{}", table("", &rows.collect::<Vec<_>>()))
}
