//! The figures of new clusters beside their targets, in Markdown.

use std::time::Duration;

use super::floor::Floor;
use super::founding::{Case, Provider, Run};

const MOST_MEGABYTES: u64 = 150;

pub fn print(cases: &[Case]) {
    times(cases);
    costs(cases);
    floors(cases);
    timelines(cases);
}

fn times(cases: &[Case]) {
    let columns = "Cluster | talos-cloud | Floor | Times the floor | Target | The same before workers join | Baseline | \
                   Times quicker | Target";
    table(columns, cases, |case| {
        let (ours, floor) = (case.ours.timeline.talos_is_up, case.floor.total());
        let (ratio, most) =
            (ours.div_duration_f64(floor), if case.provider == Provider::Hetzner { 1.15 } else { 1.25 });
        let mut row = vec![seconds(ours), seconds(floor), format!("{ratio:.2}"), verdict(most, ratio <= most)];
        let before_joining = case.ours.timeline.etcd_is_whole.max(case.ours.timeline.machines_run + case.floor.boot);
        row.push(format!("{:.2}", before_joining.div_duration_f64(floor)));
        row.extend(case.baseline.as_ref().map_or_else(Default::default, |baseline| {
            let theirs = baseline.timeline.talos_is_up;
            let (lead, least) = (theirs.div_duration_f64(ours), if case.nodes >= 99 { 3.0 } else { 1.0 });
            [seconds(theirs), format!("{lead:.2}"), verdict(least, lead > least)]
        }));
        vec![row]
    });
}

/// Growth is linear if no size costs more for each node than the provider's first.
fn costs(cases: &[Case]) {
    let columns =
        "Cluster | Peak memory | Target | CPU | Cloud requests | Talos calls | Growth of those three | Target";
    let amounts = |case: &Case| {
        let cost = &case.ours.cost;
        let count = |service| cost.requests.iter().filter(|request| request.service == service).count() as f64;
        [cost.usage.cpu.as_secs_f64(), count(case.provider.key()), count("talos")]
    };
    table(columns, cases, |case| {
        let (megabytes, own) = (case.ours.cost.usage.peak_bytes.div_ceil(1_000_000), amounts(case));
        let mut row = vec![format!("{megabytes} MB"), verdict(MOST_MEGABYTES, megabytes < MOST_MEGABYTES)];
        row.extend([format!("{:.1} s", own[0]), own[1].to_string(), own[2].to_string()]);
        let first = cases.iter().find(|first| first.provider == case.provider).filter(|it| it.nodes < case.nodes);
        row.extend(first.map_or_else(Default::default, |first| {
            let growth: Vec<_> = own.iter().zip(amounts(first)).map(|(own, first)| own / first).collect();
            let linear = f64::from(case.nodes) / f64::from(first.nodes);
            let factors: Vec<_> = growth.iter().map(|factor| format!("{factor:.1}")).collect();
            [factors.join(", "), verdict(format!("{linear:.1}"), growth.iter().all(|factor| *factor <= linear))]
        }));
        vec![row]
    });
}

fn floors(cases: &[Case]) {
    table("Cluster | Requests | Network | Machine | Boot | etcd's start | Throttling | Floor", cases, |case| {
        let Floor { requests, network, machine, boot, etcd, throttling } = case.floor;
        vec![[requests, network, machine, boot, etcd, throttling, case.floor.total()].map(seconds).into()]
    });
}

fn timelines(cases: &[Case]) {
    let columns =
        "Cluster | Contender | All machines run | etcd may start | etcd is whole | Talos is up | The command ends";
    let row = |name: &str, Run { timeline: at, cost }: &Run| {
        let times = [at.machines_run, at.etcd_may_start, at.etcd_is_whole, at.talos_is_up, cost.time];
        std::iter::once(name.to_owned()).chain(times.map(seconds)).collect()
    };
    table(columns, cases, |case| {
        let baseline = case.baseline.iter().map(|run| row("Baseline", run));
        std::iter::once(row("talos-cloud", &case.ours)).chain(baseline).collect()
    });
}

/// The first column names the case.
fn table(columns: &str, cases: &[Case], rows_of: impl Fn(&Case) -> Vec<Vec<String>>) {
    println!("| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
    for case in cases {
        for row in rows_of(case) {
            println!("| {}, {} nodes | {} |", case.provider.title(), case.nodes, row.join(" | "));
        }
    }
    println!();
}

pub fn verdict(target: impl std::fmt::Display, is_met: bool) -> String {
    if is_met { format!("{target}: met") } else { format!("{target}: **missed**") }
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
