//! Runs the user's program with a kubeconfig, so that neither outlasts the run and no key shows in its output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use talos_cloud_core::{Error, ErrorClass, Result, Secret};
use tempfile::NamedTempFile;
use tokio::process::Command;

const TAIL_BYTES: u64 = 64 << 10;
const TAIL_LINES: usize = 20;
const LINE_WIDTH: usize = 300;
/// The words of a kubeconfig that are longer than this are its keys.
const LONGEST_PLAIN_WORD: usize = 100;
/// What the names of variables with credentials hold. The program inherits them, and `set -x` is enough to print one.
const SECRET_NAMES: [&str; 4] = ["TOKEN", "SECRET", "PASS", "KEY"];
/// A shorter value, such as `true`, would be found all over the output.
const SHORTEST_SECRET: usize = 8;

/// `title` names the program in the error, which ends with its last lines.
pub(super) async fn run(
    title: &str,
    mut command: Command,
    kubeconfig: &Secret,
    scratch: &Path,
    deadline: Duration,
) -> Result<()> {
    let cannot_run = |cause| Error::permanent(format!("cannot run {title}: {cause}"));
    let mut file = NamedTempFile::new_in(scratch).map_err(cannot_run)?;
    file.write_all(kubeconfig.expose().as_bytes()).map_err(cannot_run)?;
    command.env("KUBECONFIG", file.path());
    // Unlike a pipe, a file needs no reader, and nothing that the program leaves running holds it open.
    let output = tempfile::tempfile_in(scratch).map_err(cannot_run)?;
    let error = match tokio::time::timeout(deadline, finish(command, &output, file.path())).await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => Error::permanent(format!("{title} failed ({status})")),
        Ok(Err(cause)) => return Err(cannot_run(cause)),
        Err(_) => Error::new(ErrorClass::TimedOut, format!("{title} did not end within {} s", deadline.as_secs()))
            .with_hint("`--timeout` allows it longer"),
    };
    Err(tail(output, &secrets(kubeconfig)).unwrap_or_default().iter().fold(error, Error::followed_by))
}

/// Whatever the program has started ends with it, or when this is dropped.
async fn finish(mut command: Command, output: &File, kubeconfig: &Path) -> io::Result<ExitStatus> {
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).kill_on_drop(true);
    #[cfg(unix)]
    command.process_group(0);
    let mut child = command.spawn()?;
    #[cfg(unix)]
    let _group = child.id().map(|leader| Group::watch(leader.cast_signed(), kubeconfig));
    child.wait().await
}

/// A process group, which ends when this is dropped or our process dies.
#[cfg(unix)]
struct Group {
    id: i32,
    _watcher: Option<tokio::process::Child>,
}

#[cfg(unix)]
impl Group {
    /// A kill or a hang-up drops nothing and does not reach the group, but it closes the input of a shell in the group.
    fn watch(id: i32, kubeconfig: &Path) -> Self {
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", r#"read -r _; rm -f "$1"; kill -s KILL 0"#, "sh"]).arg(kubeconfig).process_group(id);
        watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { id, _watcher: watcher.spawn().ok() }
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = rustix::process::Pid::from_raw(self.id) {
            rustix::process::kill_process_group(id, rustix::process::Signal::KILL).ok();
        }
    }
}

/// The credentials that the program is given.
fn secrets(kubeconfig: &Secret) -> Vec<String> {
    let keys = kubeconfig.expose().split([' ', '\n', '"', '\'']).filter(|word| word.len() > LONGEST_PLAIN_WORD);
    let mut secrets: Vec<_> = keys.map(str::to_owned).collect();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy().to_uppercase(), value.to_string_lossy());
        if SECRET_NAMES.iter().any(|part| name.contains(part)) {
            secrets.extend(value.lines().filter(|line| line.len() >= SHORTEST_SECRET).map(str::to_owned));
        }
    }
    secrets
}

/// The last lines, fit to be shown.
fn tail(mut output: File, secrets: &[String]) -> io::Result<Vec<String>> {
    let (start, mut bytes) = (output.metadata()?.len().saturating_sub(TAIL_BYTES), Vec::new());
    output.seek(SeekFrom::Start(start))?;
    output.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "(hidden)"));
    // A line that was cut may start within a key.
    let lines: Vec<_> = text.trim_end().lines().skip(usize::from(start > 0)).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(TAIL_LINES));
    Ok(last.map(|line| line.replace(char::is_control, " ").chars().take(LINE_WIDTH).collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_outlasts_its_deadline_fails_and_leaves_no_kubeconfig() {
        let (scratch, mut command) = (tempfile::tempdir().unwrap(), Command::new("sleep"));
        command.arg("600");
        let outcome = run("it", command, &Secret::new("keys"), scratch.path(), Duration::from_secs(1)).await;
        let error = outcome.unwrap_err();
        assert_eq!((error.class(), error.message()), (ErrorClass::TimedOut, "it did not end within 1 s"));
        assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    }
}
