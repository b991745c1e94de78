//! The install disk as the CEL expression that an UnattendedInstallConfig takes.

use serde_json::json;
use talos_cloud_core::{Error, Result};

use crate::go;
use crate::value::Value;

const PATTERNS: [(&str, &str); 6] = [
    ("uuid", "uuid"),
    ("wwid", "wwid"),
    ("model", "model"),
    ("serial", "serial"),
    ("modalias", "modalias"),
    ("busPath", "bus_path"),
];

/// As in `machine.install`, a selector goes before a path, and a path may be a link.
pub(super) fn expression(path: &str, selector: &Value) -> Result<Option<String>> {
    // Every JSON string is a CEL string with the same meaning.
    let quoted = json!(path);
    Ok(match path.strip_prefix("/dev/") {
        _ if !selector.is_nil() => Some(of_selector(selector)?),
        _ if path.is_empty() => None,
        Some(name) if !name.contains('/') => Some(format!("disk.dev_path == {quoted}")),
        _ => Some(format!("disk.dev_path == {quoted} || {quoted} in disk.symlinks")),
    })
}

fn of_selector(selector: &Value) -> Result<String> {
    let unsupported = |key| Error::input(format!("Talos cannot select a disk by this `{key}`"));
    let mut terms = Vec::new();
    let condition = selector.get("size").text();
    if !condition.is_empty() {
        let size = condition.trim_start_matches(['<', '>', '=']);
        let sign = condition.strip_suffix(size).filter(|sign| !sign.is_empty()).unwrap_or("==");
        terms.push(format!("disk.size {sign} {}u", go::parse_bytes(size.trim()).ok_or_else(|| unsupported("size"))?));
    }
    for (key, field) in PATTERNS.into_iter().filter(|(key, _)| selector.get(key).is_set()) {
        terms.push(format!("glob({}, disk.{field})", json!(selector.get(key).text())));
    }
    let of_type = match selector.get("type").text() {
        _ if selector.get("name").is_set() => return Err(unsupported("name")),
        "" => None,
        "nvme" => Some(r#"disk.transport == "nvme""#),
        "sd" => Some(r#"disk.transport == "mmc""#),
        "hdd" => Some("disk.rotational"),
        "ssd" => Some("!disk.rotational"),
        _ => return Err(unsupported("type")),
    };
    terms.extend(
        of_type.into_iter().chain([r#"disk.transport != "" && !disk.readonly && !disk.cdrom"#]).map(Into::into),
    );
    Ok(terms.join(" && "))
}
