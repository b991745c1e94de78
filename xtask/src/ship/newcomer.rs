//! Someone who is not root, has an empty home, and types what the README begins with.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::process::{run, watch};

const NOBODY: u32 = 65534;
/// The sandbox downloads its programs.
const NETWORK_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "SSL_CERT_DIR", "SSL_CERT_FILE"];

pub async fn follow_readme(program: &Path, home: &Path) -> Result<()> {
    let other_user = rustix::process::geteuid().is_root().then_some(NOBODY);
    fs::create_dir(home)?;
    std::os::unix::fs::chown(home, other_user, other_user)?;
    let command = || {
        let mut command = Command::new(program);
        command.current_dir(home).env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
        command.envs(NETWORK_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if let Some(user) = other_user {
            command.uid(user).gid(user);
        }
        command
    };

    let first = crate::docs::first_command()?;
    let outcome = async {
        watch(command().args(&first)).await.with_context(|| first.join(" "))?;
        run(command().args(["status", "--sandbox"])).await
    };
    outcome.await.and(run(command().args(["sandbox", "stop"])).await)
}
