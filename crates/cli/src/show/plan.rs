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

pub(super) fn changes(changes: &[Change], paint: Paint) -> String {
    let mut rows = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        let sign = match change.action {
            Action::Create => paint.green("+"),
            Action::Delete => paint.red("-"),
            Action::Replace => paint.red("!"),
            _ => paint.yellow("~"),
        };
        // A pool's nodes mostly change alike.
        let twin = changes.iter().take(index).find(|other| change.fields.len() > 1 && other.fields == change.fields);
        let fields = twin.map_or_else(|| change.fields.clone(), |twin| vec![format!("as on {}", twin.name)]);
        let detail = Some(change.detail.clone()).filter(|detail| !detail.is_empty());
        let mut lines = detail.into_iter().chain(fields).map(|line| paint.dim(line));
        let first: Vec<_> = change.reboots.then(|| paint.yellow("reboots:")).into_iter().chain(lines.next()).collect();
        rows.push(vec![format!("{sign} {}", change.kind), change.name.clone(), first.join(" ")]);
        rows.extend(lines.map(|line| vec![String::new(), String::new(), line]));
    }
    table("  ", &rows)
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
