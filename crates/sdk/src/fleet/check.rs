//! A wave's `check`: the user's program, and whether it can be started.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use talos_cloud_core::{Error, Place, Result};
use tokio::process::Command;

use super::definition::absolute;
use super::{Candidate, process};

/// As much as the kernel reads to tell how a file is started.
const HEAD_BYTES: u64 = 256;

#[derive(Clone)]
pub(super) struct Check {
    pub program: String,
    pub arguments: Vec<String>,
    /// The fleet file's, where it runs.
    folder: PathBuf,
    place: Place,
}

impl Check {
    pub fn new(words: Vec<String>, folder: &Path, place: &Place) -> Result<Self> {
        if words.iter().any(|word| word.contains('\0')) {
            return Err(Error::input("`check` holds a NUL character, which no program can be given").at(place));
        }
        let mut words = words.into_iter();
        let program = words.next().filter(|program| !program.is_empty());
        let program = program.ok_or_else(|| Error::input("`check` names no program").at(place))?;
        Ok(Self { program, arguments: words.collect(), folder: absolute(folder)?, place: place.clone() })
    }

    /// The program, if it is named by a path and so is the user's own.
    pub fn script(&self) -> Option<PathBuf> {
        self.program.contains('/').then(|| self.folder.join(&self.program))
    }

    /// The program's file, if it can be started.
    pub fn find(&self) -> Result<PathBuf> {
        let Some(file) = self.locate(&self.program) else {
            return Err(self.fault("was not found").with_hint(match self.program.trim() {
                words if words.contains(' ') => {
                    "no shell runs it: give each argument as an item of the list".to_owned()
                }
                name if self.folder.join(name).is_file() => format!("write `./{name}`"),
                _ => "a path starts at the fleet file's folder, and a bare name is looked for in PATH".to_owned(),
            }));
        };
        if !is_executable(&file) {
            return Err(self.fault("is not executable").with_hint(format!("run `chmod +x {}`", file.display())));
        }
        first_line(&file).filter(|_| cfg!(unix)).map_or(Ok(()), |line| self.find_interpreter(&line))?;
        Ok(file)
    }

    /// `scratch` is a private folder.
    pub async fn run(&self, candidate: &Candidate, scratch: &Path, deadline: Duration) -> Result<()> {
        let mut command = Command::new(self.find()?);
        command.args(&self.arguments).current_dir(&self.folder);
        command.env("TALOS_CLOUD_CLUSTER", candidate.cluster.as_str()).env("TALOS_CLOUD_WAVE", &candidate.wave);
        command.env("TALOS_CLOUD_REGION", candidate.region.as_deref().unwrap_or_default());
        let title = format!("the check `{}`", self.program);
        process::run(&title, command, &candidate.kubeconfig, &absolute(scratch)?, deadline).await
    }

    fn locate(&self, program: &str) -> Option<PathBuf> {
        if program.contains('/') {
            return Some(self.folder.join(program)).filter(|file| file.is_file());
        }
        let folders = std::env::var_os("PATH")?;
        std::env::split_paths(&folders).map(|it| self.folder.join(it).join(program)).find(|file| is_executable(file))
    }

    fn find_interpreter(&self, first_line: &str) -> Result<()> {
        let Some(line) = first_line.strip_prefix("#!") else {
            return Err(match first_line.starts_with('\u{feff}') {
                true => self.fault("starts with a byte order mark").with_hint("save it without one"),
                false => self.fault("does not start with `#!`").with_hint("no shell runs it: put `#!/bin/sh` first"),
            });
        };
        if line.ends_with('\r') {
            return Err(self.fault("has CRLF line ends").with_hint("save it with LF"));
        }
        let missing = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [interpreter, ..] if !self.folder.join(interpreter).exists() => Some(interpreter),
            ["/usr/bin/env", name] if !name.starts_with('-') && self.locate(name).is_none() => Some(name),
            _ => None,
        };
        missing.map_or(Ok(()), |name| Err(self.fault(&format!("needs {name}, which is missing"))))
    }

    fn fault(&self, fault: &str) -> Error {
        Error::input(format!("the check `{}` {fault}", self.program)).at(&self.place)
    }
}

/// `None` unless the file is text that we may read.
fn first_line(file: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(file).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    String::from_utf8_lossy(&head).split('\n').next().filter(|_| !head.contains(&0)).map(str::to_owned)
}

fn is_executable(file: &Path) -> bool {
    #[cfg(unix)]
    return file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    #[cfg(not(unix))]
    file.is_file()
}
