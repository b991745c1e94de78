//! The part of CEL that disk selectors are written in: comparisons, logic, products and a few functions.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use talos_cloud_emulator_world::Disk;

use super::{parse_size, pretty_size};

/// From the loosest to the tightest. Of two that start alike, the longer comes first.
const OPERATORS: [&[&str]; 4] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["*"]];
const MAX_DEPTH: usize = 32;

/// The disks for which the expression is true.
pub(super) fn select<'a>(expression: &str, disks: &'a [Disk]) -> Result<Vec<&'a Disk>> {
    let mut selected = Vec::new();
    for disk in disks {
        let mut reader = Reader { rest: expression, disk, depth: 0 };
        let value = reader.binary(0)?;
        ensure!(reader.rest.trim().is_empty(), "the sandbox cannot evaluate {:?}", reader.rest.trim());
        selected.extend(truth(&value)?.then_some(disk));
    }
    Ok(selected)
}

/// A disk as a selector and `talosctl get disks` see it.
pub(crate) fn disk_fields(disk: &Disk) -> Value {
    json!({
        "dev_path": disk.path, "size": disk.size, "pretty_size": pretty_size(disk.size),
        "io_size": 512, "sector_size": 512, "readonly": disk.readonly, "cdrom": disk.cdrom,
        "model": disk.model, "serial": disk.serial, "wwid": disk.wwid, "transport": disk.transport,
        "modalias": "", "uuid": "", "bus_path": "", "sub_system": "/sys/class/block",
        "rotational": disk.rotational, "symlinks": disk.symlinks,
    })
}

/// Only `*` is special.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// Evaluates as it reads.
struct Reader<'a> {
    rest: &'a str,
    disk: &'a Disk,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn binary(&mut self, level: usize) -> Result<Value> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            left = apply(operator, &[left, self.binary(level + 1)?])?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Value> {
        self.depth += 1;
        ensure!(self.depth < MAX_DEPTH, "expression recursion limit exceeded");
        let mut value = if self.take("!") { (!truth(&self.unary()?)?).into() } else { self.primary()? };
        while self.take(".") {
            let name = self.word();
            value = match self.take("(") {
                true => apply(name, &[vec![value], self.list(")")?].concat())?,
                false => value.get(name).with_context(|| format!("undefined field '{name}'"))?.clone(),
            };
        }
        self.depth -= 1;
        Ok(value)
    }

    fn primary(&mut self) -> Result<Value> {
        if self.take("(") {
            return self.list(")")?.pop().context("empty parentheses");
        }
        if self.take("[") {
            return Ok(self.list("]")?.into());
        }
        if self.take("'") {
            let (text, rest) = self.rest.split_once('\'').context("a string has no end")?;
            self.rest = rest;
            return Ok(text.into());
        }
        if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next().context("a string has no end")??;
            self.rest = &self.rest[strings.byte_offset()..];
            return Ok(text.into());
        }
        Ok(match self.word() {
            name if self.take("(") => apply(name, &self.list(")")?)?,
            "disk" => disk_fields(self.disk),
            "system_disk" => self.disk.system.into(),
            truth @ ("true" | "false") => (truth == "true").into(),
            unit if unit.ends_with('B') => parse_size(&format!("1{unit}")).context("an unknown unit")?.into(),
            word => match word.trim_end_matches('u').parse::<u64>() {
                Ok(number) => number.into(),
                Err(_) => bail!("undeclared reference to '{word}'"),
            },
        })
    }

    fn list(&mut self, end: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while !self.take(end) {
            ensure!(items.is_empty() || self.take(","), "missing '{end}'");
            items.push(self.binary(0)?);
        }
        Ok(items)
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }
}

fn apply(function: &str, arguments: &[Value]) -> Result<Value> {
    use Value::{Array, Bool, Number, String};
    Ok(match (function, arguments) {
        ("||", [Bool(left), Bool(right)]) => Bool(*left || *right),
        ("&&", [Bool(left), Bool(right)]) => Bool(*left && *right),
        ("==", [left, right]) => Bool(left == right),
        ("!=", [left, right]) => Bool(left != right),
        ("<", [Number(left), Number(right)]) => Bool(left.as_u64() < right.as_u64()),
        ("<=", [Number(left), Number(right)]) => Bool(left.as_u64() <= right.as_u64()),
        (">", [Number(left), Number(right)]) => Bool(left.as_u64() > right.as_u64()),
        (">=", [Number(left), Number(right)]) => Bool(left.as_u64() >= right.as_u64()),
        ("*", [Number(left), Number(right)]) => {
            let factors = left.as_u64().zip(right.as_u64());
            factors.and_then(|(left, right)| left.checked_mul(right)).context("unsigned integer overflow")?.into()
        }
        ("in", [item, Array(items)]) => Bool(items.contains(item)),
        ("glob", [String(pattern), String(text)]) => Bool(glob(pattern, text)),
        ("startsWith", [String(text), String(part)]) => Bool(text.starts_with(part)),
        ("endsWith", [String(text), String(part)]) => Bool(text.ends_with(part)),
        ("contains", [String(text), String(part)]) => Bool(text.contains(part)),
        _ => bail!("the sandbox has no matching overload for '{function}'"),
    })
}

fn truth(value: &Value) -> Result<bool> {
    value.as_bool().with_context(|| format!("expected a bool, not {value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(expression: &str) -> Result<String> {
        let symlinks = vec!["/dev/disk/by-id/wd".to_owned()];
        let data = Disk { model: "WD \"Red\" 4".to_owned(), symlinks, ..Disk::new("/dev/sda", 4 << 40) };
        let disks = [Disk::system("/dev/nvme0n1", 64 << 30), data];
        Ok(select(expression, &disks)?.iter().map(|disk| &disk.path[5..]).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn selectors_as_people_write_them_pick_their_disks() {
        for (expression, disks) in [
            ("disk.transport == 'nvme'", "nvme0n1"),
            ("!system_disk && disk.size > 2u * TiB", "sda"),
            ("system_disk || disk.size >= 64u * GiB && disk.rotational", "nvme0n1"),
            (r#"(disk.dev_path == "/dev/disk/by-id/wd" || "/dev/disk/by-id/wd" in disk.symlinks)"#, "sda"),
            (r#"glob("WD*\"Red\"*", disk.model) && !disk.cdrom"#, "sda"),
            ("!disk.model.startsWith('WD') || disk.transport in ['usb', 'sata']", "nvme0n1 sda"),
            ("disk.size <= 1000u", ""),
        ] {
            assert_eq!(selected(expression).unwrap(), disks, "{expression}");
        }
    }

    #[test]
    fn what_cannot_be_evaluated_is_an_error() {
        for expression in ["", "disk.size", "disk.colour == 'red'", "(true", "true true", "'a", &"(".repeat(9999)] {
            assert!(selected(expression).is_err(), "{expression}");
        }
    }
}
