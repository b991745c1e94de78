//! `--sandbox`: finds or starts the emulated cloud, and aims the unchanged pipeline at it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use talos_cloud_sandbox::Client;
use talos_cloud_sdk::{Access, ClusterName, Definition, Error, ErrorClass, Host, Result};
use talos_cloud_tools::Tool;

use crate::args::Common;
use crate::show::Terminal;

pub fn folder(options: &Common) -> PathBuf {
    let named = std::env::var_os("TALOS_CLOUD_SANDBOX_DIR").filter(|folder| !folder.is_empty());
    named.map_or_else(|| options.own_folder().join("sandbox"), PathBuf::from)
}

/// The running sandbox, started in the background if need be.
pub async fn sandbox(options: &Common) -> Result<Client> {
    let cannot_start = |cause| Error::permanent(format!("cannot start the sandbox: {cause}"));
    let folder = std::path::absolute(folder(options)).map_err(cannot_start)?;
    let mut serve = Command::new(std::env::current_exe().map_err(cannot_start)?);
    serve.args(["sandbox", "serve"]).arg(&folder);
    let client = Client::start(&folder, serve).await.map_err(failure)?;
    if options.own_folder().is_dir() {
        std::fs::write(options.own_folder().join(".gitignore"), "*\n").map_err(cannot_start)?;
    }
    Ok(client)
}

/// These replace the process's variables, so no real credential is in reach. The caller is in the first admin range.
pub async fn variables(options: &Common, definition: &Definition) -> Result<Vec<(String, String)>> {
    let (file, caller) = talos_cloud_sandbox::scene(definition);
    let sandbox = sandbox(options).await?;
    sandbox.seed(&file).await.map_err(failure)?;
    Ok(sandbox.variables_of(definition.name().as_str(), caller).await.map_err(failure)?.into_iter().collect())
}

/// Credentials that `kubectl` and `talosctl` can use as they are, under a name that no real cluster's has.
pub async fn on_loopback(options: &Common, access: Access, name: &ClusterName) -> Result<Access> {
    relocated(&sandbox(options).await?, access, name).await
}

/// The same in a sandbox that is at hand.
pub async fn relocated(sandbox: &Client, access: Access, name: &ClusterName) -> Result<Access> {
    let mut loopbacks = BTreeMap::new();
    for host in access.hosts() {
        let loopback = sandbox.loopback_in(name.as_str(), &host.to_string()).await.map_err(failure)?;
        let loopback = loopback.ok_or_else(|| Error::permanent(format!("the sandbox has nothing at {host}")))?;
        loopbacks.insert(host, loopback);
    }
    let on_loopback = |host: &Host| loopbacks.get(host).copied().unwrap_or(std::net::Ipv4Addr::LOCALHOST).into();
    Ok(access.relocated(format!("sandbox-{name}"), on_loopback))
}

/// Fetches what emulated nodes run, so that a failure shows here and not as a node that never starts.
pub async fn install_programs(terminal: &Terminal) -> Result<()> {
    for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler] {
        if !talos_cloud_tools::is_installed(tool) {
            terminal.say(format_args!("Installing {} for the sandbox, once.", tool.name()));
            let installed = terminal.while_busy("Downloading", talos_cloud_tools::pinned(tool)).await;
            installed.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        }
    }
    Ok(())
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    Error::permanent(format!("{cause:#}"))
}
