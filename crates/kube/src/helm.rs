//! Runs the real `helm`, so that people can manage the releases with it afterwards.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;
use talos_cloud_core::spec::RemoteUrl;
use talos_cloud_core::{Addon, Chart, Environment, Error, ErrorClass, KubernetesVersion, Pace, Result};
use talos_cloud_http::Dialer;
use talos_cloud_tools::Tool;
use tempfile::NamedTempFile;
use tokio::process::Command;
use url::Url;

use crate::Kubernetes;
use crate::release::{DIGEST_LABEL, Release};

/// Helm's exit code is the same for every failure, so these words of Go's and Kubernetes's tell the passing ones.
const PASSING_FAILURES: &[&str] = &[
    "cannot be reached",
    "cluster unreachable",
    "connection refused",
    "connection reset",
    "connection lost",
    ": EOF",
    "unexpected EOF",
    "GOAWAY",
    "no route to host",
    "i/o timeout",
    "handshake timeout",
    "deadline exceeded",
    "etcdserver:",
    "currently unable to handle the request",
    "unable to return a response in the time allotted",
    "too many requests",
    "failed to fetch",
    "failed to perform \"FetchReference\" on source: Get",
    // What an earlier add-on brings takes a moment to be served.
    "no matches for kind",
    "failed calling webhook",
    // The Helm of a killed run lives on, and may get there first.
    "another operation",
    "release: already exists",
    "name that is still in use",
    "\" already exists",
];

pub struct Helm {
    program: PathBuf,
    /// Stands in for the repository of every published chart, unless that is on this machine.
    mirror: Option<Url>,
    proxy: Option<Url>,
    pace: Pace,
}

impl Helm {
    /// Finds `helm` on the path, or installs a pinned build of it.
    pub async fn new(environment: &Environment) -> Result<Self> {
        let program = talos_cloud_tools::find(Tool::Helm).await;
        Ok(Self {
            program: program.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?,
            mirror: environment.url("TALOS_CLOUD_CHART_REPOSITORY")?,
            proxy: Dialer::new(environment)?.proxy().cloned(),
            pace: environment.pace,
        })
    }

    /// Renders the chart without a cluster, to find a wrong version or wrong values before anything is built.
    pub async fn try_out(&self, addon: &Addon, kubernetes: &KubernetesVersion) -> Result<()> {
        let home = tempfile::tempdir().map_err(cannot_run)?;
        let mut command = self.command(&["template"], addon, home.path())?;
        run(command.arg(format!("--kube-version={kubernetes}"))).await
    }

    /// Installs or upgrades the release, without waiting for its pods. `scratch` is a private folder.
    pub async fn install(&self, cluster: &Kubernetes, release: &Release, scratch: &Path) -> Result<()> {
        cluster.forget_interrupted_run(&release.addon).await?;
        let home = tempfile::tempdir_in(scratch).map_err(cannot_run)?;
        let mut kubeconfig = NamedTempFile::new_in(home.path()).map_err(cannot_run)?;
        kubeconfig.write_all(cluster.kubeconfig.expose().as_bytes()).map_err(cannot_run)?;
        let mut command = self.command(&["upgrade", "--install"], &release.addon, home.path())?;
        command.args(["--create-namespace", "--reset-values", "--history-max=10"]);
        // Applying server-side, it would stop at each field that was edited by hand. Otherwise it refuses the flag.
        if talos_cloud_tools::helm_version(&self.program).await >= Some((4, 0))
            && cluster.applies_server_side(&release.addon).await?
        {
            command.arg("--force-conflicts");
        }
        command.arg(format!("--labels={DIGEST_LABEL}={}", release.digest));
        command.arg(format!("--timeout={}s", self.pace.deadline.as_secs()));
        command.env("NO_PROXY", no_proxy(&cluster.authority, |name| std::env::var(name).ok()));
        run(command.env("KUBECONFIG", kubeconfig.path())).await
    }

    /// The user's own Helm settings and kubeconfig are kept out, since they could aim it at another cluster.
    fn command(&self, verb: &[&str], addon: &Addon, home: &Path) -> Result<Command> {
        std::fs::write(home.join("values.json"), addon.values.to_string()).map_err(cannot_run)?;
        let mut command = Command::new(&self.program);
        command.args(verb).arg(&addon.release).current_dir(home);
        match &addon.chart {
            Chart::Local(path) => command.arg(std::path::absolute(path).map_err(cannot_run)?),
            Chart::Embedded { name, version, files } => {
                let manifest = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
                let files = files.iter().copied().chain([("Chart.yaml", manifest.as_str())]);
                write_files(&home.join("chart"), files).map_err(cannot_run)?;
                command.arg("./chart")
            }
            Chart::Published { repository, name, version } => {
                command.args(locate(self.mirror.as_ref(), repository, name)).arg(format!("--version={version}"))
            }
        };
        command.arg(format!("--namespace={}", addon.namespace)).arg("--values=values.json");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_")) {
            command.env_remove(name);
        }
        for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
            command.env(name, home);
        }
        command.env("KUBECONFIG", home.join("none"));
        match &self.proxy {
            Some(proxy) => command.env("HTTPS_PROXY", proxy.as_str()),
            None => &mut command,
        };
        Ok(command)
    }
}

/// The arguments that name a published chart.
fn locate(mirror: Option<&Url>, repository: &str, name: &str) -> Vec<String> {
    let is_local = repository.parse().is_ok_and(|url| RemoteUrl::is_loopback(&url));
    let repository = mirror.filter(|_| !is_local).map_or(repository, Url::as_str);
    match repository.starts_with("oci://") {
        true => vec![format!("{}/{name}", repository.trim_end_matches('/'))],
        false => vec![name.to_owned(), format!("--repo={repository}")],
    }
}

/// The system's proxy may be the only way to a chart, but the cluster is dialled as we dial it.
fn no_proxy(cluster: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let given = ["NO_PROXY", "no_proxy"].into_iter().filter_map(variable).find(|hosts| !hosts.is_empty());
    given.map_or_else(|| cluster.to_owned(), |hosts| format!("{hosts},{cluster}"))
}

fn write_files<'a>(folder: &Path, files: impl Iterator<Item = (&'a str, &'a str)>) -> std::io::Result<()> {
    for (path, text) in files {
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

async fn run(command: &mut Command) -> Result<()> {
    tracing::debug!(arguments = ?command.as_std().get_args().take(3).collect::<Vec<_>>(), "helm");
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(cannot_run)?;
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let words = stderr.split_once("Error: ").map_or(&*stderr, |(_, words)| words);
    let words = words.split("\n\nUse --debug").next().unwrap_or(words).trim();
    let passing = output.status.code().is_none() || PASSING_FAILURES.iter().any(|phrase| words.contains(phrase));
    Err(Error::new(if passing { ErrorClass::Transient } else { ErrorClass::Permanent }, format!("helm says: {words}")))
}

fn cannot_run(cause: std::io::Error) -> Error {
    Error::permanent(format!("cannot run helm: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[tokio::test]
    async fn a_busy_server_or_a_race_with_another_helm_may_pass_and_a_strangers_object_does_not() {
        for (words, may_pass) in [
            ("release: already exists", true),
            ("the server is currently unable to handle the request (get secrets)", true),
            (r#"serviceaccounts "argocd-server" already exists"#, true),
            (r#"Secret "argocd-secret" in namespace "argocd" exists and cannot be imported"#, false),
        ] {
            let failure = run(Command::new("sh").args(["-c", r#"echo "Error: $0" >&2; exit 1"#, words])).await;
            assert_eq!(failure.unwrap_err().class().may_pass(), may_pass, "{words}");
        }
    }

    #[test]
    fn a_registry_takes_the_charts_name_in_its_path_and_a_mirror_stands_in_for_all_but_this_machine() {
        let (registry, mirror) = ("oci://r.example.com/charts", "https://mirror.example.com/".parse().unwrap());
        assert_eq!(locate(None, registry, "x"), ["oci://r.example.com/charts/x"]);
        assert_eq!(locate(Some(&mirror), registry, "x"), ["x", "--repo=https://mirror.example.com/"]);
        assert_eq!(locate(Some(&mirror), "http://localhost:8879", "x"), ["x", "--repo=http://localhost:8879"]);
    }

    #[test]
    fn the_cluster_joins_the_hosts_that_bypass_the_proxy() {
        assert_eq!(no_proxy("192.0.2.1:6443", |_| None), "192.0.2.1:6443");
        let lower_case = |name: &str| Some(if name == "no_proxy" { ".corp" } else { "" }.to_owned());
        assert_eq!(no_proxy("192.0.2.1:6443", lower_case), ".corp,192.0.2.1:6443");
    }
}
