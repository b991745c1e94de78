//! Serial logs.
//!
//! They lie beside libvirt's own logs, since SELinux lets virtlogd write to no storage pool. libvirt hands out only
//! files that are volumes, so that folder is made a transient pool for as long as a log is read.

use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Error, Found, Lifetime, Progress, Resource, Result};
use tokio::sync::Mutex;

use crate::host::{Host, Volume};
use crate::resources::pool;
use crate::virsh::Subject;

const FOLDER: &str = "/var/log/libvirt/qemu";
const POOL: &str = "talos-cloud-logs";
const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 25;
const NOTHING: &str = "(it is empty, so not even the firmware ran; where KVM is broken, `accelerator: tcg` helps)";

pub fn log_path(node: &str) -> String {
    format!("{FOLDER}/{}", log_name(node))
}

fn log_name(node: &str) -> String {
    format!("{node}-serial.log")
}

/// Reads logs. As a kind of resource, it finds the pool that a killed run has left.
pub struct Logs {
    host: Arc<Host>,
    /// A folder can be only one pool at a time.
    turn: Mutex<()>,
}

impl Logs {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, turn: Mutex::new(()) }
    }

    pub async fn tail(&self, node: &str) -> Result<String> {
        let _turn = self.turn.lock().await;
        self.host.virsh.send_xml("pool-create", &pool::definition(POOL, FOLDER)).await?;
        let text = self.download(&log_name(node)).await;
        self.close().await?;
        Ok(last_lines(&text?.ok_or_else(|| Error::permanent(format!("there is no {}", log_path(node))))?))
    }

    async fn download(&self, name: &str) -> Result<Option<String>> {
        let virsh = &self.host.virsh;
        let volume: Option<Volume> = virsh.read_xml(&["vol-dumpxml", "--pool", POOL, "--vol", name]).await?;
        let Some(volume) = volume else { return Ok(None) };
        let offset = volume.physical.value.saturating_sub(TAIL_BYTES).to_string();
        virsh.read(&["vol-download", "--pool", POOL, "--vol", name, "--file", "/dev/stdout", "--offset", &offset]).await
    }

    /// This deletes no file.
    async fn close(&self) -> Result<()> {
        self.host.virsh.stop(Subject::Pool, POOL).await
    }
}

/// What a guest prints must not steer the user's terminal.
fn last_lines(log: &str) -> String {
    let mut parts = log.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let mut letters = part.chars();
        // The firmware moves the cursor where others end a line.
        if letters.find(|letter| ('@'..='~').contains(letter)) == Some('H') {
            plain.push('\n');
        }
        plain.push_str(letters.as_str());
    }
    let lines = plain.split(['\r', '\n']).map(|line| line.replace('\t', " ").replace(char::is_control, ""));
    let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() { NOTHING.to_owned() } else { lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n") }
}

#[async_trait]
impl Resource for Logs {
    const KIND: &'static str = "log-reader";
    const LIFETIME: Lifetime = Lifetime::Scratch;
    type Spec = std::convert::Infallible;
    type State = ();

    async fn list(&self) -> Result<Vec<Found<()>>> {
        let found = |_| Found::new(POOL.to_owned(), Some(self.host.owner.id.clone()), ());
        Ok(pool::describe(&self.host, POOL).await?.filter(|pool| pool.is_at(FOLDER)).map(found).into_iter().collect())
    }

    fn diff(&self, spec: &Self::Spec, _: &()) -> Diff {
        match *spec {}
    }

    async fn create(&self, _: &str, spec: &Self::Spec, _: &Progress) -> Result<()> {
        match *spec {}
    }

    async fn update(&self, spec: &Self::Spec, _: &(), _: &Progress) -> Result<()> {
        match *spec {}
    }

    async fn delete(&self, _: &(), _: &Progress) -> Result<()> {
        self.close().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_is_plain_text() {
        let firmware =
            "\x1b[2J\x1b[=3hBdsDxe: Not Found\r\n\x1b[07;01HPress \x1b[1mESC\x1b[07;01HShell> \x1b]0;x\x07\x1b[";
        assert_eq!(last_lines(firmware), "BdsDxe: Not Found\nPress ESC\nShell> ]0;x");
        assert_eq!(last_lines("\x1b[2J\r\n"), NOTHING);
        let numbers: String = (1..=100).map(|number| format!("{number}\n")).collect();
        assert!(last_lines(&numbers).starts_with("76\n"));
    }
}
