use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use talos_cloud_core::spec::Host;
use talos_cloud_core::{Endpoints, Error, Result, Secret};
use talos_cloud_talos::{Secrets, kubeconfig, merge_kubeconfig, merge_talosconfig, names_another_cluster, talosconfig};

use crate::Cluster;
use crate::files::{read_text, write_private};

/// As long as those from talosctl. New ones can be made at any time.
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// The means to make an admin's credentials.
pub struct Access {
    context: String,
    secrets: Secrets,
    host: Option<Host>,
    endpoints: Option<Endpoints>,
    /// Each one's own address, since a shared address moves.
    control_planes: Vec<IpAddr>,
}

impl Cluster {
    /// Asks the cloud for the addresses. The cluster itself need not answer.
    pub async fn access(&self) -> Result<Access> {
        let spec = self.definition.spec();
        let state = self.load_state()?;
        let survey = self.observe(state.as_ref()).await?.survey;
        let state = state.ok_or_else(|| not_created(&format!("there is no cluster {}", spec.name)))?;
        Ok(Access {
            context: spec.name.to_string(),
            secrets: state.secrets,
            host: spec.endpoint_host.clone(),
            endpoints: survey.endpoints,
            control_planes: spec
                .control_planes()
                .filter_map(|name| survey.machines.get(name)?.public.first().copied())
                .collect(),
        })
    }
}

impl Access {
    /// Every host that the credentials may hold, other than `endpoint.host`.
    pub fn hosts(&self) -> Vec<Host> {
        let kubernetes = self.endpoints.iter().filter_map(|endpoints| endpoints.public.first().cloned());
        kubernetes.chain(self.control_planes.iter().copied().map(Host::Address)).collect()
    }

    /// For a cluster that is reached at other addresses, such as a tunnel's. Its contexts get another name.
    #[must_use]
    pub fn relocated(mut self, context: String, address_of: impl Fn(&Host) -> IpAddr) -> Self {
        let kubernetes = self.endpoints.as_ref().and_then(|endpoints| endpoints.public.first());
        self.host = kubernetes.map(|host| Host::Address(address_of(host)));
        self.control_planes.iter_mut().for_each(|address| *address = address_of(&Host::Address(*address)));
        Self { context, ..self }
    }

    pub fn kubeconfig(&self) -> Result<Secret> {
        let server = self.endpoints.as_ref().and_then(|endpoints| endpoints.public_url(self.host.as_ref()));
        let server = server.ok_or_else(|| not_created("the cluster has no API endpoint"))?;
        kubeconfig(&self.context, &self.secrets.kubernetes_admin(CERTIFICATE_LIFETIME)?, &server, None)
    }

    /// Its default node is one control plane, so that a bare `talosctl reboot` cannot take the cluster down.
    pub fn talosconfig(&self) -> Result<Secret> {
        let first = self.control_planes.get(..1).ok_or_else(|| not_created("the cluster has no control plane"))?;
        talosconfig(&self.context, &self.secrets.talos_admin(CERTIFICATE_LIFETIME)?, &self.control_planes, first)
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
