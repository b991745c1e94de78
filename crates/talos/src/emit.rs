//! Writes YAML that Go reads back unchanged. A serde emitter cannot be used: the Image Factory hashes the exact text, so
//! each string must be quoted as Go quotes it.

use crate::go::{Resolved, is_sexagesimal, old_bool};
use crate::value::{Data, Value};

const INDENT: usize = 4;
/// A longer key must be introduced by `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

pub(crate) fn document(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, 0);
    out
}

/// Writes a value from the cursor to the end of its last line. Its later lines start at `indent`.
fn write_value(out: &mut String, value: &Value, indent: usize) {
    let start_line = |out: &mut String, index: usize| out.push_str(&" ".repeat(if index == 0 { 0 } else { indent }));
    let line = match &value.data {
        Data::List(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                start_line(out, index);
                out.push_str("- ");
                write_value(out, item, indent + 2);
            }
            return;
        }
        Data::Map(entries) if !entries.is_empty() => {
            for (index, (key, value)) in entries.iter().enumerate() {
                start_line(out, index);
                write_entry(out, key, value, indent);
            }
            return;
        }
        Data::Text(text) if suits_block(text) => return write_block(out, text, indent),
        Data::Text(text) => &one_line(text),
        Data::Int(number) => &number.to_string(),
        Data::Bool(flag) => &flag.to_string(),
        Data::Verbatim(text) => text,
        Data::Nil => "null",
        Data::List(_) => "[]",
        Data::Map(_) => "{}",
    };
    out.push_str(line);
    out.push('\n');
}

fn write_entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    if key.len() > LONGEST_SIMPLE_KEY {
        out.push_str(&format!("? {}\n{}", one_line(key), " ".repeat(indent)));
    } else {
        out.push_str(&one_line(key));
    }
    let inner = (indent / INDENT + 1) * INDENT;
    if matches!(value.data, Data::List(_) | Data::Map(_)) && value.is_set() {
        out.push_str(":\n");
        out.push_str(&" ".repeat(inner));
    } else {
        out.push_str(": ");
    }
    write_value(out, value, inner);
}

/// Whether a literal block can hold the text with no indentation or keep indicator.
fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
}

fn write_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        out.push_str(&" ".repeat(if line.is_empty() { 0 } else { indent }));
        out.push_str(line);
        out.push('\n');
    }
}

/// Whether some YAML reader takes this text, without quotes, for something other than a string.
pub(crate) fn looks_typed(text: &str) -> bool {
    !matches!(Resolved::of(text), Resolved::Text) || old_bool(text).is_some() || is_sexagesimal(text) || text == "<<"
}

fn one_line(text: &str) -> String {
    if looks_typed(text) || !text.chars().all(is_printable) {
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    } else if looks_like_syntax(text) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.to_owned()
    }
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn is_printable(letter: char) -> bool {
    matches!(letter, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn escape(letter: char) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const NAMES: &str = "0abtnvfre\"\\NLP";
    match (NAMED.chars().zip(NAMES.chars()).find(|(named, _)| *named == letter), u32::from(letter)) {
        (Some((_, name)), _) => format!("\\{name}"),
        _ if is_printable(letter) => letter.to_string(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
