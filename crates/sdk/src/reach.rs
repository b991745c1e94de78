//! Opens connections to a cluster's nodes and to its Kubernetes API, with certificates made for this run.

use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use talos_cloud_core::spec::{Host, Role, Side};
use talos_cloud_core::{ClusterSpec, Endpoints, Error, Machine, Pace, Result, Survey, TalosAdmin};
use talos_cloud_http::Dialer;
use talos_cloud_kube::Kubernetes;
use talos_cloud_talos::{Secrets, kubeconfig};
use talos_cloud_talos_api::{Client, Trust};
use tokio::net::TcpStream;
use tokio::time::Instant;

const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(24);
/// How long an earlier choice is tried alone, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

pub(crate) struct Reach {
    pub pace: Pace,
    dialer: Dialer,
    side: Side,
    secrets: Arc<Secrets>,
    admin: Trust,
    control_planes: Mutex<Vec<Machine>>,
    /// The last attempt to connect to some control plane, shared by all workers while it is fresh.
    gateway: tokio::sync::Mutex<Option<(Instant, Result<Client>)>>,
}

impl Reach {
    pub fn new(dialer: Dialer, secrets: Arc<Secrets>, side: Side, pace: Pace) -> Result<Self> {
        let TalosAdmin { authority, certificate, key, .. } = talos_admin(&secrets)?;
        let admin = Trust::mutual(&authority, &certificate, &key)?;
        Ok(Self { pace, dialer, side, secrets, admin, control_planes: Mutex::default(), gateway: Default::default() })
    }

    /// Offers a control plane as a way to the workers.
    pub fn add_control_plane(&self, machine: &Machine) {
        self.control_planes.lock().unwrap_or_else(PoisonError::into_inner).push(machine.clone());
    }

    /// Offers every control plane that exists.
    pub fn add_control_planes(&self, spec: &ClusterSpec, survey: &Survey) {
        let machines = spec.control_planes().filter_map(|name| survey.machines.get(name));
        machines.for_each(|machine| self.add_control_plane(machine));
    }

    /// Offers these control planes and no others, and drops the connection to any that may have restarted.
    pub async fn set_control_planes(&self, machines: Vec<Machine>) {
        *self.control_planes.lock().unwrap_or_else(PoisonError::into_inner) = machines;
        *self.gateway.lock().await = None;
    }

    /// A configured node, by the way that its role has.
    pub async fn client(&self, role: Role, machine: &Machine) -> Result<Client> {
        match role {
            Role::ControlPlane => self.node(machine).await,
            Role::Worker => self.worker(machine).await,
        }
    }

    /// Dials the machine as the cluster's admin. One that is not the cluster's gives a `Refused` error.
    pub async fn node(&self, machine: &Machine) -> Result<Client> {
        match &machine.certified_as {
            Some(hostname) => self.open(machine, &self.admin.of_hostname(hostname.as_str())).await,
            None => self.open(machine, &self.admin).await,
        }
    }

    pub async fn node_in_maintenance(&self, machine: &Machine) -> Result<Client> {
        self.open(machine, &Trust::maintenance()?).await
    }

    /// Reaches a worker at its private address, through any control plane.
    pub async fn worker(&self, machine: &Machine) -> Result<Client> {
        let address = machine.private.ok_or_else(|| Error::transient("it has no private address"))?;
        let mut gateway = self.gateway.lock().await;
        let is_fresh = |(at, outcome): &&(Instant, Result<Client>)| {
            at.elapsed() < if outcome.is_ok() { self.pace.answer } else { self.pace.poll }
        };
        let outcome = match gateway.as_ref().filter(is_fresh) {
            Some((_, outcome)) => outcome.clone(),
            None => {
                let machines = self.control_planes.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let outcome = first_success(machines.iter().map(|machine| self.node(machine)).collect()).await;
                gateway.insert((Instant::now(), outcome)).1.clone()
            }
        };
        let gateway =
            outcome.map_err(|_| Error::transient("no control plane answers, and workers are reached through them"))?;
        Ok(gateway.forwarding_to(address))
    }

    /// Dials the provider's own endpoint, since a DNS record for `endpoint.host` may not exist yet.
    pub async fn kubernetes(&self, endpoints: &Endpoints) -> Result<Kubernetes> {
        match endpoints.on(self.side) {
            hosts if hosts.is_empty() => self.kubernetes_at(self.own_hosts().concat(), Endpoints::USUAL_PORT).await,
            hosts => self.kubernetes_at(hosts, endpoints.port).await,
        }
    }

    async fn kubernetes_at(&self, hosts: Vec<Host>, port: u16) -> Result<Kubernetes> {
        let (host, _) = self.dial(&hosts, port).await?;
        let credentials = self.secrets.kubernetes_admin(CERTIFICATE_LIFETIME)?;
        let proxy = self.dialer.proxy().map(url::Url::as_str);
        let kubeconfig = kubeconfig("cluster", &credentials, &host.https_url(port), proxy)?;
        let kubernetes = Kubernetes::new(kubeconfig, self.pace).await?;
        let ready = tokio::time::timeout(self.pace.answer, kubernetes.check_ready()).await;
        ready.map_err(|_| Error::transient("the Kubernetes API does not answer"))??;
        Ok(kubernetes)
    }

    /// Falls back on the control planes' own addresses, since the shared one may lead to the node that is down.
    pub async fn any_kubernetes(&self, endpoints: &Endpoints) -> Result<Kubernetes> {
        let own = self.own_hosts().into_iter().map(|hosts| (hosts, Endpoints::USUAL_PORT));
        let choices = std::iter::once((endpoints.on(self.side), endpoints.port)).chain(own);
        let choices = choices.filter(|(hosts, _)| !hosts.is_empty());
        first_success(choices.map(|(hosts, port)| self.kubernetes_at(hosts, port)).collect()).await
    }

    /// The addresses of each control plane.
    fn own_hosts(&self) -> Vec<Vec<Host>> {
        let machines = self.control_planes.lock().unwrap_or_else(PoisonError::into_inner);
        machines.iter().map(|it| it.addresses(self.side).iter().copied().map(Host::Address).collect()).collect()
    }

    async fn open(&self, machine: &Machine, trust: &Trust) -> Result<Client> {
        let (address, stream) = self.dial(machine.addresses(self.side), talos_cloud_talos_api::PORT).await?;
        // A handshake's future is large, and a debug build copies it onto the stack in each of its callers.
        Box::pin(Client::open(stream, *address, trust, self.pace.answer)).await
    }

    /// The caller may have only one address family, or be admitted on only one.
    async fn dial<'a, H: Display>(&self, hosts: &'a [H], port: u16) -> Result<(&'a H, TcpStream)> {
        let dial = |host: &'a H| async move { Ok((host, self.dialer.connect(&host.to_string(), port).await?)) };
        first_success(hosts.iter().map(dial).collect()).await
    }
}

pub(crate) fn talos_admin(secrets: &Secrets) -> Result<TalosAdmin> {
    let credentials = secrets.talos_admin(CERTIFICATE_LIFETIME)?;
    Ok(TalosAdmin::new(credentials.ca, credentials.certificate, credentials.key))
}

/// Starts the attempts one after another without waiting for slow ones. If all fail, the error is the first one's.
pub(crate) async fn first_success<T>(attempts: Vec<impl Future<Output = Result<T>>>) -> Result<T> {
    let (mut waiting, mut running) = (attempts.into_iter().enumerate(), FuturesUnordered::new());
    let mut first_error = Error::transient("there is no address to dial");
    loop {
        if let Some((index, attempt)) = waiting.next() {
            running.push(async move { (index, attempt.await) });
        }
        match tokio::time::timeout(HEAD_START, running.next()).await {
            Ok(Some((_, Ok(value)))) => return Ok(value),
            Ok(Some((0, Err(error)))) => first_error = error,
            Ok(None) => return Err(first_error),
            Ok(Some(_)) | Err(_) => {}
        }
    }
}
