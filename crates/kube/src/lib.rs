//! Kubernetes access, Helm releases and the Argo CD hand-off.

pub mod argocd;
mod drain;
pub mod git;
mod helm;
mod installed;
mod list;
mod manifests;
mod marks;
mod namespaces;
mod nodes;
mod objects;
mod release;
mod secrets;
mod static_pods;
mod volumes;
mod workloads;

pub use drain::{Eviction, Tenants};
pub use helm::Helm;
pub use installed::Installed;
use kube::client::ClientBuilder;
use kube::client::retry::RetryPolicy;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
pub use marks::Marks;
pub use nodes::{NodeReport, NodeTaint};
pub use release::{Release, Standing};
pub use secrets::SecretStanding;
pub use static_pods::StaticPod;
use talos_cloud_core::{Error, ErrorClass, Pace, Result, Secret};
use tower::buffer::BufferLayer;
use tower::retry::RetryLayer;

/// The name under which Kubernetes records the fields that we set.
const FIELD_MANAGER: &str = "talos-cloud";
/// After a 429, 503 or 504. Left alone, kube tries 15 times, which takes minutes.
const RETRIES: u32 = 6;
const QUEUED_REQUESTS: usize = 1024;

/// A cluster's Kubernetes API. Failures that a starting cluster or its load balancer can cause are transient.
#[derive(Clone)]
pub struct Kubernetes {
    client: kube::Client,
    /// Never waits and tries again by itself, as `client` does after a 429.
    impatient: kube::Client,
    kubeconfig: Secret,
    /// The server's host and port.
    authority: String,
}

impl Kubernetes {
    /// Makes a client. Nothing is sent yet.
    pub async fn new(kubeconfig: Secret, pace: Pace) -> Result<Self> {
        talos_cloud_http::install_crypto();
        // These errors may quote the file.
        let unusable = |_| Error::permanent("the cluster's own kubeconfig cannot be used");
        let parsed = Kubeconfig::from_yaml(kubeconfig.expose()).map_err(unusable)?;
        let has_proxy =
            parsed.clusters.iter().filter_map(|named| named.cluster.as_ref()).any(|c| c.proxy_url.is_some());
        let mut config =
            Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default()).await.map_err(unusable)?;
        // kube would take HTTPS_PROXY from the process, but the firewall admits the address that we dial from.
        config.proxy_url = config.proxy_url.filter(|_| has_proxy);
        config.connect_timeout = Some(pace.answer);
        config.read_timeout = Some(pace.answer * 4);
        let authority = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        config.default_retry = false;
        let policy = RetryPolicy::new(pace.poll / 4, pace.poll * 4, RETRIES, true).unwrap_or_default();
        let builder = ClientBuilder::try_from(config.clone()).map_err(classify)?;
        let client =
            builder.with_layer(&BufferLayer::new(QUEUED_REQUESTS)).with_layer(&RetryLayer::new(policy)).build();
        Ok(Self { client, impatient: config.try_into().map_err(classify)?, kubeconfig, authority })
    }

    /// Succeeds once the API server says that it is ready.
    pub async fn check_ready(&self) -> Result<()> {
        let request = kube::core::Request::new("").get("readyz", &Default::default());
        let request = request.map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause))?;
        let reply = self.client.request_text(request).await;
        reply.map(drop).map_err(|cause| match cause {
            kube::Error::Api(_) => Error::transient("the API server is starting"),
            other => classify(other),
        })
    }
}

/// For a write that has nothing to do if its object is gone.
fn unless_gone<T>(reply: kube::Result<T>) -> Result<()> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        reply => reply.map(drop).map_err(classify),
    }
}

fn classify(cause: kube::Error) -> Error {
    match cause {
        kube::Error::Api(status) => {
            let class = match status.code {
                400 | 413 | 422 => ErrorClass::Permanent,
                409 => ErrorClass::Conflict,
                _ => ErrorClass::Transient,
            };
            Error::new(class, format!("Kubernetes says: {}", status.message.trim()))
        }
        other => {
            let root = std::iter::successors(Some(&other as &dyn std::error::Error), |cause| cause.source()).last();
            Error::transient(format!("the Kubernetes API does not answer: {}", root.unwrap_or(&other)))
        }
    }
}
