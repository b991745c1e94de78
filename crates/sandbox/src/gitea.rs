//! A real Git server for tests.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde_json::{Value, json};
use talos_cloud_tools::Tool;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::random_bytes;

/// Outgoing connections take their ports on 127.0.0.1, so a port found free here stays free.
const HOST: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const NOBODY: u32 = 65534;
const USER: &str = "argocd";
const REPOSITORY: &str = "cluster";

/// Gitea on loopback, with one user and one private repository whose branch is `main`. Dropping it ends it.
///
/// It needs `git` on `PATH`.
pub struct Gitea {
    /// The repository's HTTP URL.
    pub url: String,
    /// The repository's `ssh://` URL.
    pub ssh_url: String,
    pub username: String,
    pub password: String,
    /// Works in place of the password.
    pub token: String,
    /// The user's key, in OpenSSH's format.
    pub ssh_private_key: String,
    /// The server's host key, as a line of `known_hosts`.
    pub known_host: String,
    origin: String,
    http: reqwest::Client,
    server: Child,
    home: TempDir,
}

impl Gitea {
    pub async fn start() -> Result<Self> {
        let home = tempfile::Builder::new().prefix("gitea-").tempdir()?;
        let (host_key, user_key) = (ssh_key()?, ssh_key()?);
        let listeners = [TcpListener::bind((HOST, 0))?, TcpListener::bind((HOST, 0))?];
        let (http_port, ssh_port) = (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
        furnish(home.path(), &settings(http_port, ssh_port), &host_key).await?;

        run(gitea(home.path()).arg("migrate")).await?;
        let create = "admin user create --email argocd@example.com --must-change-password=false --random-password";
        let created =
            run(gitea(home.path()).args(create.split(' ')).args(["--username", USER, "--access-token"])).await?;

        drop(listeners);
        let log = File::create(home.path().join("web.log"))?;
        let origin = format!("http://{HOST}:{http_port}");
        let mut this = Self {
            url: format!("{origin}/{USER}/{REPOSITORY}.git"),
            ssh_url: format!("ssh://git@{HOST}:{ssh_port}/{USER}/{REPOSITORY}.git"),
            username: USER.to_owned(),
            password: printed_after("generated random password is", &created)?,
            token: printed_after("Access token was successfully created...", &created)?,
            ssh_private_key: user_key.to_openssh(LineEnding::LF)?.to_string(),
            known_host: format!("[{HOST}]:{ssh_port} {}", host_key.public_key().to_openssh()?),
            origin,
            http: reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60)).build()?,
            server: gitea(home.path()).arg("web").stdout(log.try_clone()?).stderr(log).spawn()?,
            home,
        };
        tokio::time::timeout(Duration::from_secs(120), this.become_ready()).await.context("Gitea did not start")??;

        let repository = json!({"name": REPOSITORY, "private": true, "auto_init": true, "default_branch": "main"});
        this.post("user/repos", repository).await?;
        this.post("user/keys", json!({"title": "test", "key": user_key.public_key().to_openssh()?})).await?;
        Ok(this)
    }

    /// Commits a new file to `main`, and returns the commit's id.
    pub async fn commit(&self, path: &str, content: &str) -> Result<String> {
        let files = json!([{"operation": "create", "path": path, "content": BASE64_STANDARD.encode(content)}]);
        let reply = self.post(&format!("repos/{USER}/{REPOSITORY}/contents"), json!({"files": files})).await?;
        reply["commit"]["sha"].as_str().map(str::to_owned).context("Gitea named no commit")
    }

    async fn become_ready(&mut self) -> Result<()> {
        let health = format!("{}/api/healthz", self.origin);
        while !self.http.get(&health).send().await.is_ok_and(|reply| reply.status().is_success()) {
            if let Some(status) = self.server.try_wait()? {
                bail!("Gitea ended ({status}): {}", fs::read_to_string(self.home.path().join("web.log"))?);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = self.http.post(format!("{}/api/v1/{path}", self.origin)).bearer_auth(&self.token).json(&body);
        let reply = request.send().await?;
        let status = reply.status();
        ensure!(status.is_success(), "Gitea answered {path} with {status}: {}", reply.text().await?);
        Ok(reply.json().await?)
    }
}

/// The program goes in too, because `nobody` cannot reach root's cache.
async fn furnish(home: &Path, settings: &str, host_key: &PrivateKey) -> Result<()> {
    let (program, link) = (talos_cloud_tools::pinned(Tool::Gitea).await?, home.join("gitea"));
    fs::hard_link(&program, &link).or_else(|_| fs::copy(&program, &link).map(drop))?;
    fs::write(home.join("app.ini"), settings)?;
    fs::create_dir(home.join("data"))?;
    host_key.write_openssh_file(home.join("data/host-key"), LineEnding::LF)?;
    if rustix::process::geteuid().is_root() {
        for path in ["", "app.ini", "data", "data/host-key"] {
            chown(home.join(path), Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(())
}

/// Gitea does not run as root, so root runs it as `nobody`.
fn gitea(home: &Path) -> Command {
    let mut command = Command::new(home.join("gitea"));
    command.arg("--work-path").arg(home).arg("--config").arg(home.join("app.ini"));
    command
        .env_clear()
        .env("HOME", home)
        .env("USER", "nobody")
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(home).stdin(Stdio::null()).kill_on_drop(true);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

async fn run(command: &mut Command) -> Result<String> {
    let output = command.output().await.context("cannot run Gitea")?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "Gitea failed: {stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout.into_owned())
}

fn printed_after(label: &str, output: &str) -> Result<String> {
    let rest = output.lines().find_map(|line| line.strip_prefix(label));
    Ok(rest.with_context(|| format!("Gitea did not print {label:?}"))?.trim().trim_matches('\'').to_owned())
}

fn ssh_key() -> Result<PrivateKey> {
    Ok(Ed25519Keypair::from_seed(&random_bytes()?).into())
}

fn settings(http_port: u16, ssh_port: u16) -> String {
    format!(
        "[server]
HTTP_ADDR = {HOST}
HTTP_PORT = {http_port}
ROOT_URL = http://{HOST}:{http_port}/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = {HOST}
SSH_LISTEN_PORT = {ssh_port}
SSH_SERVER_HOST_KEYS = host-key
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
"
    )
}
