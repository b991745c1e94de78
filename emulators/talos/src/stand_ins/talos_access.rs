//! Talos's credentials for pods, and the Talos cloud controller's approval of kubelets' serving certificates.

use anyhow::Result;
use serde_json::{Value, json};

use super::is_running;
use crate::config::Config;
use crate::kubernetes::{Client, Object};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub(super) async fn reconcile(config: &Config, client: &Client, pods: &[Value]) -> Result<()> {
    let access = &config.machine.features["kubernetesTalosAPIAccess"];
    if access["enabled"] != true {
        return Ok(());
    }
    for account in client.list("/apis/talos.dev/v1alpha1/serviceaccounts").await? {
        let secrets = format!("/api/v1/namespaces/{}/secrets", account.namespace());
        let is_allowed = access.items("/allowedKubernetesNamespaces").contains(&account["metadata"]["namespace"])
            && account.items("/spec/roles").iter().all(|role| access.items("/allowedRoles").contains(role));
        if is_allowed && client.get(&format!("{secrets}/{}", account.name())).await?.is_none() {
            // No pod runs that could use a talosconfig.
            client
                .create(&secrets, &json!({"metadata": {"name": account.name()}, "stringData": {"config": ""}}))
                .await?;
        }
    }
    let approves = |word: &str| word.starts_with("--controllers=") && word.contains("node-csr-approval");
    if pods.iter().any(|pod| is_running(pod) && pod.arguments().any(approves)) {
        approve_requests(client).await?;
    }
    Ok(())
}

async fn approve_requests(client: &Client) -> Result<()> {
    let serving = format!("{REQUESTS}?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving");
    for request in client.list(&serving).await?.iter().filter(|it| it.items("/status/conditions").is_empty()) {
        let condition =
            json!({"type": "Approved", "status": "True", "reason": "Approved by the Talos cloud controller"});
        client
            .merge(&format!("{REQUESTS}/{}/approval", request.name()), &json!({"status": {"conditions": [condition]}}))
            .await?;
    }
    Ok(())
}
