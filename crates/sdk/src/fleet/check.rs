//! A wave's `check`: the user's program.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use talos_cloud_core::{Error, ErrorClass, Place, Result, Secret};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::Candidate;
use super::definition::absolute;

const TAIL_BYTES: u64 = 64 << 10;
const TAIL_LINES: usize = 20;
const LINE_WIDTH: usize = 300;
/// The words of a kubeconfig that are longer than this are its keys.
const LONGEST_PLAIN_WORD: usize = 100;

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
        let program = &self.program;
        let wrong = |fault: &str| Error::input(format!("the check `{program}` {fault}")).at(&self.place);
        let on_path = || {
            let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
            folders.iter().map(|folder| self.folder.join(folder).join(program)).find(|file| is_executable(file))
        };
        let Some(file) = self.script().or_else(on_path).filter(|file| file.is_file()) else {
            return Err(wrong("was not found").with_hint(match program.trim() {
                words if words.contains(' ') => {
                    "no shell runs it: give each argument as an item of the list".to_owned()
                }
                name if self.folder.join(name).is_file() => format!("write `./{name}`"),
                _ => "a path starts at the fleet file's folder, and a bare name is looked for in PATH".to_owned(),
            }));
        };
        if !is_executable(&file) {
            return Err(wrong("is not executable").with_hint(format!("run `chmod +x {}`", file.display())));
        }
        match interpreter(&file) {
            Some(name) if name.ends_with('\r') => Err(wrong("has CRLF line ends").with_hint("save it with LF")),
            Some(name) if !self.folder.join(&name).exists() => Err(wrong(&format!("needs {name}, which is missing"))),
            _ => Ok(file),
        }
    }

    /// `scratch` is a private folder that the next run clears, should this one be killed.
    pub async fn run(&self, candidate: &Candidate, scratch: &Path, deadline: Duration) -> Result<()> {
        let cannot_run = |cause| Error::permanent(format!("cannot run the check `{}`: {cause}", self.program));
        let (mut command, scratch) = (Command::new(self.find()?), absolute(scratch)?);
        let mut kubeconfig = NamedTempFile::new_in(&scratch).map_err(cannot_run)?;
        kubeconfig.write_all(candidate.kubeconfig.expose().as_bytes()).map_err(cannot_run)?;
        command.args(&self.arguments).current_dir(&self.folder).env("KUBECONFIG", kubeconfig.path());
        command.env("TALOS_CLOUD_CLUSTER", candidate.cluster.as_str()).env("TALOS_CLOUD_WAVE", &candidate.wave);
        command.env("TALOS_CLOUD_REGION", candidate.region.as_deref().unwrap_or_default());
        // Unlike a pipe, a file needs no reader, and nothing that the check leaves running holds it open.
        let output = tempfile::tempfile_in(&scratch).map_err(cannot_run)?;
        let (class, fault) = match tokio::time::timeout(deadline, finish(command, &output)).await {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) => (ErrorClass::Permanent, format!("failed ({status})")),
            Ok(Err(cause)) => return Err(cannot_run(cause)),
            Err(_) => (ErrorClass::TimedOut, format!("did not end within {} s", deadline.as_secs())),
        };
        let error = Error::new(class, format!("the check `{}` {fault}", self.program));
        Err(tail(output, &candidate.kubeconfig).unwrap_or_default().iter().fold(error, Error::followed_by))
    }
}

/// Whatever the program has started ends with it, or when this is dropped.
async fn finish(mut command: Command, output: &File) -> io::Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).kill_on_drop(true);
    #[cfg(unix)]
    command.process_group(0);
    let mut child = command.spawn()?;
    #[cfg(unix)]
    let _group = child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())).map(Group);
    child.wait().await
}

#[cfg(unix)]
struct Group(rustix::process::Pid);

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        rustix::process::kill_process_group(self.0, rustix::process::Signal::KILL).ok();
    }
}

/// The last lines, fit to be shown.
fn tail(mut output: File, kubeconfig: &Secret) -> io::Result<Vec<String>> {
    let (start, mut bytes) = (output.metadata()?.len().saturating_sub(TAIL_BYTES), Vec::new());
    output.seek(SeekFrom::Start(start))?;
    output.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let keys = kubeconfig.expose().split([' ', '\n', '"', '\'']).filter(|word| word.len() > LONGEST_PLAIN_WORD);
    let text = keys.fold(String::from_utf8_lossy(&bytes).into_owned(), |text, key| text.replace(key, "(hidden)"));
    // A line that was cut may start within a key.
    let lines: Vec<_> = text.trim_end().lines().skip(usize::from(start > 0)).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(TAIL_LINES));
    Ok(last.map(|line| line.replace(char::is_control, " ").chars().take(LINE_WIDTH).collect()).collect())
}

/// What follows `#!`, as the kernel reads it.
fn interpreter(script: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(256)).read_line(&mut line).ok()?;
    let line = line.strip_prefix("#!")?.trim_start().trim_end_matches('\n');
    if line.ends_with('\r') { Some(line.to_owned()) } else { line.split_whitespace().next().map(str::to_owned) }
}

fn is_executable(file: &Path) -> bool {
    #[cfg(unix)]
    return file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    #[cfg(not(unix))]
    file.is_file()
}
