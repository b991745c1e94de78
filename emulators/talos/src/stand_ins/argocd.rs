//! What Argo CD's programs do that a client can see: its first Secrets, the default project, and Application status.
//! Nothing is ever deployed from Git.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use serde_json::{Value, json};
use url::{Host, Url};

use crate::kubernetes::client::entry;
use crate::kubernetes::{Client, Object, now};

const REFRESH: &str = "argocd.argoproj.io/refresh";
/// How soon a repository that failed is asked again.
const RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct ArgoCd {
    /// The pods whose work on start is done.
    seen: Vec<String>,
    last_retry: Option<Instant>,
}

impl ArgoCd {
    pub async fn reconcile(&mut self, client: &Client, pods: &[Value]) -> Result<()> {
        let pods: Vec<_> = pods.iter().filter(|pod| pod.label("app.kubernetes.io/part-of") == "argocd").collect();
        for pod in &pods {
            let (uid, namespace) = (pod.text("/metadata/uid").to_owned(), pod.namespace());
            if self.seen.contains(&uid) {
                continue;
            }
            if pod.arguments().any(|word| word == "redis-initial-password") && pod["status"]["phase"] == "Succeeded" {
                create_password(client, namespace, "argocd-redis", "auth").await?;
            } else if is_ready(pod, "server") {
                create_password(client, namespace, "argocd-initial-admin-secret", "password").await?;
                create_default_project(client, namespace).await?;
            } else {
                continue;
            }
            self.seen.push(uid);
        }
        let retry = self.last_retry.is_none_or(|last| last.elapsed() > RETRY);
        if retry {
            self.last_retry = Some(Instant::now());
        }
        for controller in pods.iter().filter(|pod| is_ready(pod, "application-controller")) {
            let namespace = controller.namespace();
            if pods.iter().any(|pod| is_ready(pod, "repo-server") && pod.namespace() == namespace) {
                report_applications(client, namespace, retry).await?;
            }
        }
        Ok(())
    }
}

fn is_ready(pod: &Value, component: &str) -> bool {
    pod.label("app.kubernetes.io/component") == component && pod.is_ready()
}

fn collection(namespace: &str, plural: &str) -> String {
    format!("/apis/argoproj.io/v1alpha1/namespaces/{namespace}/{plural}")
}

async fn create_password(client: &Client, namespace: &str, name: &str, key: &str) -> Result<()> {
    let mut random = [0; 12];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("no randomness"))?;
    let secret = json!({"metadata": {"name": name}, "stringData": {key: BASE64_URL_SAFE_NO_PAD.encode(random)}});
    client.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret).await.map(drop)
}

async fn create_default_project(client: &Client, namespace: &str) -> Result<()> {
    let project = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    });
    client.create(&collection(namespace, "appprojects"), &project).await.map(drop)
}

async fn report_applications(client: &Client, namespace: &str, retry: bool) -> Result<()> {
    let applications = collection(namespace, "applications");
    for mut application in client.list(&applications).await? {
        let source = application["spec"].get("source").unwrap_or(&application["spec"]["sources"][0]);
        let compared = json!({"source": source, "destination": application["spec"]["destination"]});
        let sync = &application["status"]["sync"];
        let is_current = sync["comparedTo"] == compared && application.annotation(REFRESH).is_empty();
        if is_current && (sync["status"] == "Synced" || !retry) {
            continue;
        }
        let outcome = revision(client, namespace, source).await.map_err(|error| {
            format!("Failed to load target state: failed to generate manifest for source 1 of 1: {error:#}")
        });
        if is_current && outcome.as_ref().is_err_and(|error| error == application.text("/status/conditions/0/message"))
        {
            continue;
        }
        application["status"] = status(&compared, outcome);
        if let Some(Value::Object(annotations)) = application.pointer_mut("/metadata/annotations") {
            annotations.remove(REFRESH);
        }
        client.replace(&format!("{applications}/{}", application.name()), &application).await?;
    }
    Ok(())
}

fn status(compared: &Value, outcome: Result<String, String>) -> Value {
    let mut status = match outcome {
        Ok(revision) => json!({
            "sync": {"status": "Synced", "revision": revision},
            "operationState": {
                "operation": {"initiatedBy": {"automated": true}, "sync": {"revision": revision}},
                "phase": "Succeeded",
                "message": "successfully synced (all tasks run)",
                "startedAt": now(),
                "finishedAt": now(),
                "syncResult": {"revision": revision},
            },
        }),
        Err(message) => json!({
            "sync": {"status": "Unknown"},
            "conditions": [{"type": "ComparisonError", "message": message, "lastTransitionTime": now()}],
        }),
    };
    // An application with no resources is healthy, even when its source cannot be read.
    status["health"] = json!({"status": "Healthy"});
    status["sync"]["comparedTo"] = compared.clone();
    status["reconciledAt"] = now().into();
    status
}

/// The commit that a source names. Only a repository on loopback is really asked.
async fn revision(client: &Client, namespace: &str, source: &Value) -> Result<String> {
    let repository = source.text("/repoURL");
    let target = source["targetRevision"].as_str().filter(|target| !target.is_empty()).unwrap_or("HEAD");
    let Some(mut url) = Url::parse(repository).ok().filter(is_loopback_http) else {
        let invented = digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{repository} {target}").as_bytes());
        return Ok(hex::encode(invented));
    };
    url.set_path(&format!("{}/info/refs", url.path().trim_end_matches('/')));
    url.set_query(Some("service=git-upload-pack"));

    let secret = repository_secret(client, namespace, repository).await?;
    let field = |key| entry(&secret, key, true);
    let http = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .resolve("localhost", ([127, 0, 0, 1], 0).into())
        .tls_certs_only([])
        .tls_danger_accept_invalid_certs(field("insecure").is_some_and(|insecure| insecure == "true"))
        .timeout(Duration::from_secs(5));
    let mut request = http.build()?.get(url);
    if let Some(password) = field("password") {
        request = request.basic_auth(field("username").unwrap_or_else(|| "x-access-token".to_owned()), Some(password));
    }
    let reply = request.send().await.map_err(|error| anyhow!(error.without_url()).context("failed to list refs"))?;
    match reply.status() {
        StatusCode::OK => resolve(&reply.text().await?, target),
        StatusCode::UNAUTHORIZED => bail!("failed to list refs: authentication required"),
        StatusCode::FORBIDDEN => bail!("failed to list refs: authorization failed"),
        StatusCode::NOT_FOUND => bail!("failed to list refs: repository not found"),
        status => bail!("failed to list refs: unexpected status code {}", status.as_u16()),
    }
}

fn is_loopback_http(url: &Url) -> bool {
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    loopback && ["http", "https"].contains(&url.scheme())
}

/// The Secret of this repository, else a credential template that covers it, else null.
async fn repository_secret(client: &Client, namespace: &str, repository: &str) -> Result<Value> {
    const TYPE: &str = "argocd.argoproj.io/secret-type";
    let normal = |url: &str| url.trim().trim_end_matches(".git").to_lowercase();
    let secrets = client.list(&format!("/api/v1/namespaces/{namespace}/secrets?labelSelector={TYPE}")).await?;
    let matching = secrets.into_iter().filter(|secret| match (secret.label(TYPE), entry(secret, "url", true)) {
        ("repository", Some(url)) => normal(&url) == normal(repository),
        ("repo-creds", Some(prefix)) => normal(repository).starts_with(&normal(&prefix)),
        _ => false,
    });
    Ok(matching.max_by_key(|secret| secret.label(TYPE) == "repository").unwrap_or_default())
}

/// Finds `target` in a Git server's advertisement, whose lines end in a commit, a space and a ref's name.
fn resolve(advertisement: &str, target: &str) -> Result<String> {
    let is_commit = |text: &str| text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_commit(target) {
        return Ok(target.to_owned());
    }
    let names = [target.to_owned(), format!("refs/heads/{target}"), format!("refs/tags/{target}")];
    let commit = advertisement.lines().find_map(|line| {
        let (before, name) = line.split('\0').next()?.split_once(' ')?;
        let commit = before.get(before.len().checked_sub(40)?..).filter(|commit| is_commit(commit))?;
        names.iter().any(|wanted| wanted == name).then(|| commit.to_owned())
    });
    commit.ok_or_else(|| anyhow!("unable to resolve '{target}' to a commit SHA"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repositories_on_loopback_are_asked() {
        let asked = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback_http(&url));
        assert!(["http://127.0.0.1:3000/a.git", "https://localhost/a", "http://[::1]/a"].into_iter().all(asked));
        let others =
            ["https://git.example.com/a", "ssh://127.0.0.1/a", "http://localhost.example.com", "git@localhost:a"];
        assert!(!others.into_iter().any(asked));
    }

    #[test]
    fn a_branch_resolves_only_if_it_is_advertised() {
        let (head, next) = ("a".repeat(40), "b".repeat(40));
        let refs =
            format!("001e# service=git-upload-pack\n0000004a{head} HEAD\0thin-pack\n003d{next} refs/heads/next\n0000");
        assert_eq!(resolve(&refs, "HEAD").unwrap(), head);
        assert_eq!(resolve(&refs, "next").unwrap(), next);
        assert_eq!(resolve(&refs, "main").unwrap_err().to_string(), "unable to resolve 'main' to a commit SHA");
    }
}
