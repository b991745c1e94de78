use std::fmt::Display;

use console::{Alignment, Style, measure_text_width, pad_str};

/// Colours for one stream, or none. Everything reads without them.
#[derive(Clone, Copy)]
pub struct Paint {
    enabled: bool,
}

macro_rules! styles {
    ($($name:ident)*) => {$(
        pub fn $name(self, text: impl Display) -> String {
            Style::new().$name().force_styling(self.enabled).apply_to(text).to_string()
        }
    )*};
}

impl Paint {
    pub fn new(enabled: bool) -> Self {
        Self { enabled }
    }

    styles!(bold dim red green yellow cyan);
}

/// Lines whose cells stand under one another.
pub fn table(indent: &str, rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None)).collect();
        format!("{indent}{}", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
