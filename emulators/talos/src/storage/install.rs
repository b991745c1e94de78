//! `machine.install` and UnattendedInstallConfig, which count only on a machine that has booted an ISO.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use talos_cloud_emulator_world::{Disk, Protocol, Running};

use super::{parse_size, selector};
use crate::config::{Install, Scalars, image_tag, scalar};
use crate::fleet::lock;
use crate::kubernetes::Object;
use crate::node::Node;
use crate::release::{PLAIN_SCHEMATIC, Release};

/// The keys of a selector that hold patterns, and the fields that they are matched with.
const PATTERNS: [(&str, &str); 6] = [
    ("uuid", "uuid"),
    ("wwid", "wwid"),
    ("model", "model"),
    ("serial", "serial"),
    ("modalias", "modalias"),
    ("busPath", "bus_path"),
];

#[derive(Clone)]
pub(crate) struct Installation {
    pub disk: String,
    pub talos: Running,
}

/// What the installer would write, and where.
pub(crate) fn attempt(node: &Node, install: &Install) -> Result<Installation> {
    let disks = node.disks();
    let disk = match &install.disk_selector {
        Some(selector) => select(selector, &disks)?,
        None => (disks.iter().find(|disk| disk.path == install.disk || disk.symlinks.contains(&install.disk)))
            .with_context(|| format!("lstat {}: no such file or directory", install.disk))?,
    };
    write(node, disk, &install.image)
}

/// `None` while no disk matches, for Talos then waits for one.
pub(crate) fn attempt_unattended(node: &Node, document: &Value) -> Option<Result<Installation>> {
    let disks = node.disks();
    let disk = *selector::select(document.text("/provisioning/diskSelector/match"), &disks).ok()?.first()?;
    Some(write(node, disk, document.text("/installer/image")))
}

fn write(node: &Node, disk: &Disk, image: &str) -> Result<Installation> {
    ensure!(!disk.readonly && !disk.cdrom, "open {}: read-only file system", disk.path);
    let image = match image {
        "" => &format!("ghcr.io/siderolabs/installer:{}", node.release),
        image => image,
    };
    let talos = pull(node, image).with_context(|| format!("failed to pull image {image:?}"))?;
    Ok(Installation { disk: disk.path.clone(), talos })
}

/// The first disk that a `diskSelector` matches.
pub(crate) fn select<'a>(selector: &Scalars, disks: &'a [Disk]) -> Result<&'a Disk> {
    let expression = expression(selector).context("install disk selector is invalid")?;
    let first = selector::select(&expression, disks)?.first().copied();
    first.with_context(|| format!("no disks matched the expression: {expression}"))
}

fn expression(selector: &Scalars) -> Result<String> {
    let mut terms = Vec::new();
    for (key, text) in selector.iter().map(|(key, value)| (key.as_str(), scalar(value))) {
        let pattern = PATTERNS.iter().find(|(known, _)| *known == key);
        terms.push(match (key, text.as_str(), pattern) {
            (_, "", _) => continue,
            (.., Some((_, field))) => format!("glob({}, disk.{field})", Value::from(text.as_str())),
            ("size", condition, _) => {
                let size = condition.trim_start_matches([' ', '<', '>', '=']);
                let sign = condition.strip_suffix(size).map(str::trim).filter(|sign| !sign.is_empty());
                let size = parse_size(size).with_context(|| format!("failed to parse the condition {condition:?}"))?;
                format!("disk.size {} {size}u", sign.unwrap_or("=="))
            }
            ("type", "nvme", _) => r#"disk.transport == "nvme""#.to_owned(),
            ("type", "sd", _) => r#"disk.transport == "mmc""#.to_owned(),
            ("type", "hdd", _) => "disk.rotational".to_owned(),
            ("type", "ssd", _) => "!disk.rotational".to_owned(),
            ("type", other, _) => bail!("unsupported disk type {other:?}"),
            _ => bail!("selector on {key} is not supported"),
        });
    }
    terms.push(r#"disk.transport != "" && !disk.readonly && !disk.cdrom"#.to_owned());
    Ok(terms.join(" && "))
}

/// No registry is asked. An image's name says what it holds, and the factory whether it knows the schematic.
pub(super) fn pull(node: &Node, image: &str) -> Result<Running> {
    ensure!(node.has_egress(Protocol::Tcp, 443), "i/o timeout");
    let release = image_tag(image).and_then(Release::parse).context("its tag is not a Talos release")?;
    let last_name = image.split('@').next().and_then(|name| name.rsplit('/').next()?.split(':').next());
    let schematic = last_name.filter(|name| name.len() == PLAIN_SCHEMATIC.len()).unwrap_or(PLAIN_SCHEMATIC);
    let is_known = [PLAIN_SCHEMATIC, &node.schematic].contains(&schematic)
        || node.world().schematic_extensions(schematic).is_some()
        || lock(&node.fleet.installers).contains(image);
    let is_withdrawn = release.since(14) && image.starts_with("ghcr.io/siderolabs/installer:");
    ensure!(is_known && !is_withdrawn, "not found");
    Ok(Running::Talos { version: release.to_string(), schematic: schematic.to_owned() })
}
