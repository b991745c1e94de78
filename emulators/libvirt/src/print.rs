//! virsh's tables and field lists.

use crate::call::{Call, Reply};

/// With `--quiet` there is no heading, and it does not widen the columns.
pub fn table<const N: usize>(call: &Call, heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Reply {
    let rows: Vec<_> = (!call.quiet).then(|| heading.map(str::to_owned)).into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; N]| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!(" {cell:<0$}  ", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    let mut output: Vec<_> = rows.iter().map(line).collect();
    if !call.quiet {
        output.insert(1, "-".repeat((0..N).map(|column| width(column) + 3).sum()));
    }
    lines(output)
}

pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Reply {
    lines(fields.into_iter().map(|(name, value)| format!("{:<15} {value}", format!("{name}:"))))
}

pub fn lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Reply {
    Reply::Text(lines.into_iter().map(|line| format!("{line}\n")).collect())
}

pub fn yes_or_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}
