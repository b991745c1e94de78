//! The times of new clusters as bars, in SVG.

use std::time::Duration;

use super::founding::Case;

/// These colours and the text's can be read on white and on black, so the chart has no background.
const SERIES: [(&str, &str); 3] = [("Floor", "#9aa0a6"), ("talos-cloud", "#2f81f7"), ("Baseline", "#d9730d")];
const TEXT: &str = "#757d87";
const WIDTH: u32 = 640;
const BARS_START: u32 = 130;
const LONGEST_BAR: f64 = 460.0;
const ROW: u32 = 14;

pub fn draw(cases: &[Case], scale: f64) -> String {
    let title = format!("Seconds until Talos is up on all nodes, in emulators with times scaled by {scale}");
    let mut parts = vec![format!(r#"<text x="0" y="14" font-weight="bold">{title}</text>"#)];
    for (x, (name, colour)) in (BARS_START..).step_by(110).zip(SERIES) {
        parts.push(bar((x, 26), 12.0, colour, name));
    }
    let longest = cases.iter().flat_map(times).max().unwrap_or_default();
    let mut y = 52;
    for case in cases {
        parts.push(format!(r#"<text x="0" y="{}">{}, {} nodes</text>"#, y + 10, case.provider.title(), case.nodes));
        for (time, (_, colour)) in times(case).zip(SERIES) {
            let length = LONGEST_BAR * time.div_duration_f64(longest);
            parts.push(bar((BARS_START, y), length, colour, &format!("{:.0}", time.as_secs_f64())));
            y += ROW;
        }
        y += ROW / 2;
    }
    let size = format!(r#"width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}""#);
    let style = format!(r#"font-family="sans-serif" font-size="12" fill="{TEXT}""#);
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {style}>\n{}\n</svg>\n", parts.join("\n"))
}

/// In the order of the series.
fn times(case: &Case) -> impl Iterator<Item = Duration> {
    let baseline = case.baseline.iter().map(|run| run.timeline.talos_is_up);
    [case.floor.total(), case.ours.timeline.talos_is_up].into_iter().chain(baseline)
}

fn bar((x, y): (u32, u32), length: f64, colour: &str, label: &str) -> String {
    let rectangle = format!(r#"<rect x="{x}" y="{y}" width="{length:.1}" height="{}" fill="{colour}"/>"#, ROW - 2);
    format!(r#"{rectangle}<text x="{:.1}" y="{}">{label}</text>"#, f64::from(x) + length + 5.0, y + 10)
}
