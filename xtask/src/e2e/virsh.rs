//! What libvirt holds, by virsh's own account.

use std::collections::BTreeSet;
use std::{fmt, fs};

use anyhow::Result;
use tokio::process::Command;

use crate::process::output;

const NVRAM: &str = "/var/lib/libvirt/qemu/nvram";
const LOG_LINES: usize = 40;

pub struct Virsh {
    pub uri: String,
    pub cluster: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Domain,
    Network,
    Pool,
    Volume,
    Nvram,
}

/// The name comes with the UUID, where there is one, so that a thing that was made again is another thing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thing(pub Kind, String);

impl Virsh {
    /// Everything, whoever made it.
    pub async fn contents(&self) -> Result<BTreeSet<Thing>> {
        let mut things = BTreeSet::new();
        let mut add = |kind, names: Vec<String>| things.extend(names.into_iter().map(|name| Thing(kind, name)));
        add(Kind::Domain, self.lines(&["list", "--all", "--uuid", "--name"]).await?);
        for network in self.lines(&["net-list", "--all", "--name"]).await? {
            let uuid = self.lines(&["net-uuid", "--network", &network]).await?.concat();
            add(Kind::Network, vec![format!("{uuid} {network}")]);
        }
        add(Kind::Pool, self.lines(&["pool-list", "--all", "--uuid", "--name"]).await?);
        for pool in self.lines(&["pool-list", "--name"]).await? {
            add(Kind::Volume, self.lines(&["vol-list", "--pool", &pool]).await?);
        }
        add(Kind::Nvram, self.nvram().unwrap_or_default());
        Ok(things)
    }

    /// libvirt has no call that lists these files, so only root on libvirt's own machine can see them.
    pub fn nvram(&self) -> Option<Vec<String>> {
        let files = fs::read_dir(NVRAM).ok().filter(|_| self.uri == "qemu:///system")?;
        Some(files.flatten().map(|file| file.path().display().to_string()).collect())
    }

    /// The UUIDs and names of the cluster's domains.
    pub async fn domains(&self) -> Result<BTreeSet<String>> {
        self.ours(&["list", "--all", "--uuid", "--name"]).await
    }

    /// The ids and names of the cluster's running domains. Each start gives a new id.
    pub async fn starts(&self) -> Result<BTreeSet<String>> {
        self.ours(&["list", "--id", "--name"]).await
    }

    pub async fn print_serial_logs(&self) -> Result<()> {
        for domain in self.ours(&["list", "--all", "--name"]).await? {
            let log = self.serial_log(&domain).await.unwrap_or_else(|error| format!("cannot read it: {error:#}"));
            let lines: Vec<_> = log.lines().collect();
            println!("The end of {domain}'s serial log:");
            for line in &lines[lines.len().saturating_sub(LOG_LINES)..] {
                println!("          {}", line.replace(char::is_control, ""));
            }
        }
        Ok(())
    }

    async fn serial_log(&self, domain: &str) -> Result<String> {
        let path =
            self.lines(&["dumpxml", "--domain", domain, "--xpath", "string(//serial/log/@file)"]).await?.concat();
        Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
    }

    async fn ours(&self, list: &[&str]) -> Result<BTreeSet<String>> {
        Ok(self.lines(list).await?.into_iter().filter(|line| line.contains(&self.cluster)).collect())
    }

    /// Without the padding of tables, which changes with their other rows.
    async fn lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let text = output(Command::new("virsh").args(["--quiet", "--connect", &self.uri]).args(arguments)).await?;
        let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(lines.filter(|line| !line.is_empty()).collect())
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.0, self.1)
    }
}
