use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use talos_cloud_core::spec::{Host, Side};
use talos_cloud_core::{ClusterSpec, Endpoints, Error, Machine, NodeName, Result, Secret, Survey};
use talos_cloud_talos::{Secrets, kubeconfig, merge_kubeconfig, merge_talosconfig, names_another_cluster, talosconfig};

use crate::Cluster;
use crate::files::{read_text, write_private};

/// As long as those from talosctl. New ones can be made at any time.
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// The means to make an admin's credentials. [`Cluster::access`] gives it.
pub struct Access {
    context: String,
    secrets: Secrets,
    addresses: Addresses,
}

/// What the credentials point at.
pub(crate) struct Addresses {
    kubernetes: Option<Host>,
    kubernetes_name: Option<Host>,
    port: u16,
    /// Each one's own address, since a shared address moves.
    control_planes: Vec<IpAddr>,
    /// With the address at which any control plane reaches the first.
    talos_name: Option<(Host, IpAddr)>,
}

impl Addresses {
    pub fn new(spec: &ClusterSpec, endpoints: Option<&Endpoints>, machines: &BTreeMap<NodeName, Machine>) -> Self {
        let own =
            |side| spec.control_planes().filter_map(move |name| machines.get(name)?.addresses(side).first().copied());
        let (kubeconfig, talosconfig) = (spec.endpoint.kubeconfig(), spec.endpoint.talosconfig());
        let kubernetes = endpoints.and_then(|endpoints| {
            endpoints.on(kubeconfig.side).into_iter().chain(own(kubeconfig.side).map(Host::Address)).next()
        });
        Self {
            kubernetes_name: kubeconfig.name.filter(|_| endpoints.is_some()).cloned(),
            kubernetes,
            port: endpoints.map_or(Endpoints::USUAL_PORT, |endpoints| endpoints.port),
            control_planes: own(talosconfig.side).collect(),
            talos_name: talosconfig.name.cloned().zip(own(Side::Private).next()),
        }
    }

    pub fn kubernetes_url(&self) -> Option<String> {
        Some(self.kubernetes_name.as_ref().or(self.kubernetes.as_ref())?.https_url(self.port))
    }
}

impl Cluster {
    /// Gets the means to make credentials. It asks the cloud for the addresses: the cluster itself need not answer.
    pub async fn access(&self) -> Result<Access> {
        let spec = self.definition.spec();
        let state = self.load_state().await?;
        let survey = self.cancel.guard(self.observe(state.as_ref())).await?.survey;
        let state = state.ok_or_else(|| not_created(&format!("there is no cluster {}", spec.name)))?;
        Ok(Access::new(spec, state.secrets, &survey))
    }
}

impl Access {
    pub(crate) fn new(spec: &ClusterSpec, secrets: Secrets, survey: &Survey) -> Self {
        let addresses = Addresses::new(spec, survey.endpoints.as_ref(), &survey.machines);
        Self { context: spec.name.to_string(), secrets, addresses }
    }

    /// Every host that the credentials may hold, other than the names under `endpoint`.
    pub fn hosts(&self) -> Vec<Host> {
        let Addresses { kubernetes, control_planes, .. } = &self.addresses;
        kubernetes.iter().cloned().chain(control_planes.iter().copied().map(Host::Address)).collect()
    }

    /// For a cluster that is reached at other addresses, such as a tunnel's. Its contexts get another name.
    #[must_use]
    pub fn relocated(self, context: String, address_of: impl Fn(&Host) -> IpAddr) -> Self {
        let Addresses { kubernetes, control_planes, port, .. } = self.addresses;
        let addresses = Addresses {
            kubernetes: kubernetes.map(|host| Host::Address(address_of(&host))),
            control_planes: control_planes.into_iter().map(|address| address_of(&Host::Address(address))).collect(),
            port,
            kubernetes_name: None,
            talos_name: None,
        };
        Self { context, secrets: self.secrets, addresses }
    }

    /// A kubeconfig with a new admin certificate, which is valid for a year.
    pub fn kubeconfig(&self) -> Result<Secret> {
        let server = self.addresses.kubernetes_url().ok_or_else(|| not_created("the cluster has no API endpoint"))?;
        kubeconfig(&self.context, &self.secrets.kubernetes_admin(CERTIFICATE_LIFETIME)?, &server, None)
    }

    /// A talosconfig with a new admin certificate, which is valid for a year.
    ///
    /// Its default node is one control plane, so that a bare `talosctl reboot` cannot take the cluster down.
    pub fn talosconfig(&self) -> Result<Secret> {
        let (endpoints, node) = match (&self.addresses.talos_name, &self.addresses.control_planes[..]) {
            (Some((name, first)), _) => (vec![name.clone()], *first),
            (None, all @ [first, ..]) => (all.iter().copied().map(Host::Address).collect(), *first),
            (None, []) => return Err(not_created("the cluster has no control plane")),
        };
        talosconfig(&self.context, &self.secrets.talos_admin(CERTIFICATE_LIFETIME)?, &endpoints, &[node])
    }

    /// Adds the cluster to a kubeconfig file as its current context, keeping the rest.
    ///
    /// If the file gives this name to another cluster, it is copied first, and the copy's path is returned.
    pub fn merge_kubeconfig_into(&self, path: &Path) -> Result<Option<PathBuf>> {
        merge_into(path, &self.kubeconfig()?, merge_kubeconfig)
    }

    /// Does for a talosconfig file what [`Self::merge_kubeconfig_into`] does.
    pub fn merge_talosconfig_into(&self, path: &Path) -> Result<Option<PathBuf>> {
        merge_into(path, &self.talosconfig()?, merge_talosconfig)
    }
}

fn merge_into(path: &Path, ours: &Secret, merge: fn(&str, &Secret) -> Result<Secret>) -> Result<Option<PathBuf>> {
    let existing = match path.metadata() {
        Ok(found) if found.is_file() => read_text(path)?,
        // Writing would put a file in the place of a device or a pipe.
        Ok(_) => return Err(Error::input(format!("{} is not a regular file", path.display()))),
        Err(_) => String::new(),
    };
    let merged = merge(&existing, ours).map_err(|error| error.context(path.display()))?;
    let mut copies = (1_u32..).map(|number| path.with_added_extension(format!("replaced-{number}")));
    let copy = names_another_cluster(&existing, ours).then(|| copies.find(|copy| !copy.exists())).flatten();
    if let Some(copy) = &copy {
        write_private(copy, &Secret::new(existing))?;
    }
    write_private(path, &merged).map(|()| copy)
}

fn not_created(message: &str) -> Error {
    Error::refused(message).with_hint("`up` creates it")
}
