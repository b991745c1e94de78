//! Looks for a program that the user has installed.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::Tool;

pub(crate) const OLDEST_HELM: (u32, u32) = (3, 14);

/// Relative entries of `path` are passed over: the working directory may hold anyone's files.
pub(crate) async fn usable(tool: Tool, path: &OsStr) -> Option<PathBuf> {
    for folder in env::split_paths(path).filter(|folder| folder.is_absolute()) {
        let program = folder.join(tool.name()).with_extension(env::consts::EXE_EXTENSION);
        if is_executable(&program) && (tool != Tool::Helm || helm_version(&program).await >= Some(OLDEST_HELM)) {
            return Some(program);
        }
    }
    None
}

fn is_executable(program: &Path) -> bool {
    let Ok(metadata) = program.metadata() else { return false };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}

/// The major and minor version of that program, if it is a Helm that runs.
pub async fn helm_version(helm: &Path) -> Option<(u32, u32)> {
    let mut command = Command::new(helm);
    command.args(["version", "--template", "{{.Version}}"]).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(20), command.output()).await.ok()?.ok()?;
    let version = String::from_utf8(output.stdout).ok()?;
    let mut numbers = version.trim().trim_start_matches('v').split(['.', '+', '-']).map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[tokio::test]
    async fn the_first_helm_that_runs_and_is_new_enough_is_taken() {
        let root = tempfile::tempdir().unwrap();
        let helms =
            [("v3.9.4", 0o755), ("v4.0.0", 0o644), ("nonsense", 0o755), ("v3.14+fc40", 0o755), ("v4.2.0", 0o755)];
        let folders = helms.map(|(version, mode)| {
            let folder = root.path().join(version);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("helm"), format!("#!/bin/sh\necho {version}\n")).unwrap();
            fs::set_permissions(folder.join("helm"), fs::Permissions::from_mode(mode)).unwrap();
            folder
        });

        assert_eq!(usable(Tool::Helm, &env::join_paths(&folders).unwrap()).await, Some(folders[3].join("helm")));
        assert_eq!(usable(Tool::Helm, &env::join_paths(&folders[..3]).unwrap()).await, None);
    }
}
