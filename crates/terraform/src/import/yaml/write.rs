//! Lays a tree out as people do: short things in brackets, the rest in blocks, and comments in a column.

use super::scalar::{one_line, suits_block};
use super::{Data, Yaml};

const BRACKETS_END: usize = 100;
const COMMENT_COLUMN: usize = 36;
/// YAML looks no further than 1,024 characters for the colon.
const LONGEST_BARE_KEY: usize = 1000;

impl Yaml {
    /// A mapping as a file, with a blank line before each section.
    pub fn document(&self) -> String {
        let mut out = String::new();
        let Data::Map(sections) = &self.data else { return out };
        for (key, value) in sections {
            if value.spelling().is_none() {
                out.push('\n');
            }
            value.write_after(&format!("{}:", one_line(key, false)), 0, &mut out);
        }
        out
    }

    /// `head` is the line so far, up to a key's colon or an item's dash, which starts in the column `indent`.
    fn write_after(&self, head: &str, indent: usize, out: &mut String) {
        let margin = " ".repeat(indent + 2);
        let fits = |text: &String| self.is_empty() || indent > 0 && head.len() + text.len() < BRACKETS_END;
        match (&self.data, self.in_brackets(0).filter(fits)) {
            (Data::Text(text), _) if suits_block(text) => {
                self.write_line(&format!("{head} |{}", if text.ends_with('\n') { "" } else { "-" }), out);
                out.extend(text.lines().map(|line| format!("{margin}{line}").trim_end_matches(' ').to_owned() + "\n"));
            }
            (Data::Text(text), _) => self.write_line(&format!("{head} {}", one_line(text, false)), out),
            (Data::Plain(text), _) => self.write_line(&format!("{head} {text}"), out),
            (_, Some(text)) => self.write_line(&format!("{head} {text}"), out),
            (Data::List(items), None) => {
                self.write_line(head, out);
                items.iter().for_each(|item| item.write_after(&format!("{margin}-"), indent + 2, out));
            }
            (Data::Map(entries), None) => {
                let shares_line = head.ends_with('-') && self.comment.is_none();
                if !shares_line {
                    self.write_line(head, out);
                }
                for (index, (key, value)) in entries.iter().enumerate() {
                    let start = if index == 0 && shares_line { &format!("{head} ") } else { &margin };
                    let key = one_line(key, false);
                    if key.len() > LONGEST_BARE_KEY {
                        out.push_str(&format!("{start}? {key}\n"));
                        value.write_after(&format!("{margin}:"), indent + 2, out);
                    } else {
                        value.write_after(&format!("{start}{key}:"), indent + 2, out);
                    }
                }
            }
        }
    }

    fn write_line(&self, line: &str, out: &mut String) {
        out.push_str(&match &self.comment {
            Some(comment) => format!("{line:COMMENT_COLUMN$}  # {comment}\n"),
            None => format!("{line}\n"),
        });
    }

    /// The value on one line, unless it is deep, or has comments or lines inside it.
    fn in_brackets(&self, depth: usize) -> Option<String> {
        let inner = |child: &Self| child.in_brackets(depth + 1).filter(|_| child.comment.is_none());
        match &self.data {
            Data::Plain(text) => Some(text.clone()),
            Data::Text(text) => (!suits_block(text)).then(|| one_line(text, true)),
            Data::Map(entries) if depth == 0 || entries.is_empty() => {
                let entries =
                    entries.iter().map(|(key, value)| Some(format!("{}: {}", one_line(key, true), inner(value)?)));
                Some(format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(", ")))
            }
            Data::List(items) if depth < 2 => {
                Some(format!("[{}]", items.iter().map(inner).collect::<Option<Vec<_>>>()?.join(", ")))
            }
            Data::Map(_) | Data::List(_) => None,
        }
    }
}
