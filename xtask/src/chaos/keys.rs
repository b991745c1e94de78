//! Watches a cluster's keys in its state, which it reads with the age library alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::steps::Command;

#[derive(Clone, PartialEq, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secrets: Value,
}

pub struct Watch {
    folder: PathBuf,
    age_key: Option<String>,
    /// The living cluster's, as they were first saved.
    pub first: Option<Keys>,
}

impl Watch {
    pub fn new(folder: PathBuf, age_key: Option<String>) -> Self {
        Self { folder, age_key, first: None }
    }

    /// Keys exist before the first write, never change, and leave only to be set aside by `down`.
    pub fn check_after(&mut self, command: Command, has_written: bool) -> Result<()> {
        let now = self.read(&self.folder.join("state.json"))?;
        match (&self.first, &now) {
            (Some(first), Some(now)) => ensure!(first == now, "the state has other keys than those first saved"),
            (Some(first), None) => {
                let retired = self.read(&self.folder.join(format!("deleted-{}.json", first.id)))?;
                ensure!(command == Command::Down && retired.as_ref() == Some(first), "the keys are lost");
            }
            (None, None) => ensure!(command == Command::Down || !has_written, "it wrote before it saved its keys"),
            (None, Some(_)) => {}
        }
        self.first = now;
        Ok(())
    }

    fn read(&self, path: &Path) -> Result<Option<Keys>> {
        let read = || {
            let bytes = std::fs::read(path)?;
            let Some(key) = &self.age_key else { return Ok(serde_json::from_slice(&bytes)?) };
            let keys = age::IdentityFile::from_buffer(key.as_bytes())?.into_identities()?;
            let plain = age::Decryptor::new(&bytes[..])?.decrypt(keys.iter().map(|key| key.as_ref() as _))?;
            anyhow::Ok(serde_json::from_reader(plain)?)
        };
        path.exists().then(read).transpose().with_context(|| format!("cannot open {}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_come_late_change_or_vanish_are_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let (mut watch, state) = (Watch::new(folder.path().to_owned(), None), folder.path().join("state.json"));
        let save = |key: u8| std::fs::write(&state, format!(r#"{{"id": "a", "secrets": {key}}}"#)).unwrap();
        assert!(watch.check_after(Command::Up, true).is_err());
        save(1);
        watch.check_after(Command::Up, true).unwrap();
        save(2);
        assert!(watch.check_after(Command::Up, false).is_err());
        std::fs::remove_file(&state).unwrap();
        assert!(watch.check_after(Command::Down, true).is_err());
        save(1);
        std::fs::rename(&state, folder.path().join("deleted-a.json")).unwrap();
        assert!(watch.check_after(Command::Up, false).is_err());
        watch.check_after(Command::Down, true).unwrap();
    }
}
