//! What libvirt holds, by virsh's own account.

use std::collections::BTreeSet;
use std::{fmt, fs};

use anyhow::{Context, Result};
use tokio::process::Command;
use walkdir::WalkDir;

use crate::process::output;

pub const URI: &str = "qemu:///system";

/// No call lists UEFI variable stores, or files that a pool has forgotten. Usually only root can read these.
const FOLDERS: [&str; 2] = ["/var/lib/libvirt/images", "/var/lib/libvirt/qemu/nvram"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Domain,
    /// A running domain. Each start gives it a new id.
    Start,
    Network,
    Pool,
    Volume,
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thing {
    pub kind: Kind,
    pub name: String,
    /// A UUID, id or path, so that a thing that was made again is another thing.
    pub identity: String,
}

pub type Contents = BTreeSet<Thing>;

/// Everything, whoever made it.
pub async fn contents() -> Result<Contents> {
    let mut things = Contents::new();
    for (kind, list) in [
        (Kind::Domain, "list --all --uuid --name"),
        (Kind::Start, "list --id --name"),
        (Kind::Pool, "pool-list --all --uuid --name"),
    ] {
        let rows = lines(list.split(' ')).await?;
        things.extend(rows.iter().map(|row| columns(row)).map(|(identity, name)| Thing::new(kind, name, identity)));
    }
    for network in lines(["net-list", "--all", "--name"]).await? {
        things.insert(Thing::new(Kind::Network, &network, &lines(["net-uuid", "--network", &network]).await?.concat()));
    }
    for pool in lines(["pool-list", "--name"]).await? {
        let rows = lines(["vol-list", "--pool", &pool]).await?;
        things.extend(rows.iter().map(|row| columns(row)).map(|(name, path)| Thing::new(Kind::Volume, name, path)));
    }
    for file in FOLDERS.iter().flat_map(|folder| WalkDir::new(folder).min_depth(1)).flatten() {
        things.insert(Thing::new(Kind::File, &file.file_name().to_string_lossy(), &file.path().to_string_lossy()));
    }
    Ok(things)
}

pub fn sees_files() -> bool {
    FOLDERS.iter().all(|folder| fs::read_dir(folder).is_ok())
}

pub async fn serial_log(domain: &str) -> Result<String> {
    let xml = lines(["dumpxml", "--domain", domain]).await?.join("\n");
    let xml = roxmltree::Document::parse(&xml)?;
    let log = xml.descendants().find(|element| element.has_tag_name("log")).and_then(|log| log.attribute("file"));
    let log = log.context("the domain has none")?;
    Ok(String::from_utf8_lossy(&fs::read(log).with_context(|| format!("cannot read {log}"))?).into_owned())
}

async fn lines(arguments: impl IntoIterator<Item = &str>) -> Result<Vec<String>> {
    let text = output(Command::new("virsh").args(["--quiet", "--connect", URI]).args(arguments)).await?;
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

/// Without the padding between them, which changes with the table's other rows.
fn columns(row: &str) -> (&str, &str) {
    let (first, rest) = row.split_once(' ').unwrap_or((row, ""));
    (first, rest.trim_start())
}

impl Thing {
    fn new(kind: Kind, name: &str, identity: &str) -> Self {
        Self { kind, name: name.to_owned(), identity: identity.to_owned() }
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} ({})", self.kind, self.name, self.identity)
    }
}
