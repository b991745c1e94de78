//! The name or address at which nodes find the Kubernetes API, and the names that its certificates hold.

use serde_json::{Value, json};
use talos_cloud_core::spec::{Host, Role, Side};
use talos_cloud_core::{Endpoints, Front};

use super::Blueprint;

impl Blueprint {
    pub(super) fn node_endpoint(&self, endpoints: &Endpoints) -> Host {
        let names = &self.spec.endpoint;
        let name = match self.layout.front {
            Front::Moving { private, .. } => {
                names.private_host.clone().or_else(|| private.then(|| self.inner_name())).or_else(|| names.host.clone())
            }
            Front::OneMachine => names.names().filter(|host| matches!(host, Host::Name(_))).last().cloned(),
            _ => None,
        };
        name.unwrap_or_else(|| endpoints.nodes.clone())
    }

    pub fn certificate_names(&self, endpoints: &Endpoints) -> Vec<String> {
        let mut hosts: Vec<_> = self.spec.endpoint.names().chain(&endpoints.public).cloned().collect();
        let private = endpoints.on(Side::Private).into_iter();
        match self.layout.front {
            Front::Moving { .. } => hosts.extend(private.chain([self.inner_name()])),
            // Talos adds the nodes' endpoint by itself.
            _ => hosts.extend(private.filter(|host| *host != endpoints.nodes)),
        }
        hosts.extend(endpoints.others.iter().copied().map(Host::Address));
        let is_first = |(index, host): &(usize, &Host)| !hosts[..*index].contains(host);
        hosts.iter().enumerate().filter(is_first).map(|(_, host)| host.to_string()).collect()
    }

    pub(super) fn endpoint_patches(&self, role: Role, endpoints: &Endpoints) -> Vec<Value> {
        let mut patches = Vec::new();
        // They stand in for DNS records, which cannot exist before the machines do.
        let mut entries = match self.layout.front {
            Front::Moving { private: true, .. } => vec![self.inner_name(), self.node_endpoint(endpoints)],
            Front::OneMachine => vec![self.node_endpoint(endpoints)],
            _ => Vec::new(),
        };
        entries.retain(|host| matches!(host, Host::Name(_)));
        entries.dedup();
        if let (Host::Address(address), [_, ..]) = (&endpoints.nodes, &entries[..]) {
            let names: Vec<_> = entries.iter().map(Host::to_string).collect();
            patches.push(
                json!({"apiVersion": "v1alpha1", "kind": "StaticHostConfig", "name": address, "hostnames": names}),
            );
        }
        let talos_names = match self.layout.front {
            Front::Moving { .. } => self.certificate_names(endpoints),
            _ => self.spec.endpoint.talosconfig().name.iter().map(ToString::to_string).collect(),
        };
        if role == Role::ControlPlane && !talos_names.is_empty() {
            patches.push(json!({"machine": {"certSANs": talos_names}}));
        }
        patches
    }

    /// What stops working with one control plane, although the others run.
    pub(super) fn endpoint_warnings(&self) -> Vec<String> {
        let (endpoint, front) = (&self.spec.endpoint, self.layout.front);
        let is_shared = |side| match (front, side) {
            (Front::Moving { private, .. }, Side::Private) => private,
            (Front::Moving { public, .. }, Side::Public) => public,
            _ => front == Front::Shared,
        };
        let (mut warnings, talosconfig) = (Vec::new(), endpoint.talosconfig());
        if let Some(name) = talosconfig.name.filter(|_| is_shared(talosconfig.side)) {
            warnings.push(format!(
                "the talosconfig points at {name}, a shared address: most load balancers do not forward the Talos API, \
                 and an address that moves is gone when etcd is. The control planes' own addresses always work"
            ));
        }
        let Some(first) = self.spec.control_planes().next().filter(|_| self.spec.control_planes().count() > 1) else {
            return warnings;
        };
        if front == Front::moving(false, false) && endpoint.names().next().is_none() {
            warnings.push(format!(
                "nodes find the Kubernetes API at the address of {first}, so none may be able to join while it is down: \
                 give the cluster a load balancer, an address that moves or a name"
            ));
        }
        let kubeconfig = endpoint.kubeconfig();
        if matches!(front, Front::Moving { .. }) && kubeconfig.name.is_none() && !is_shared(kubeconfig.side) {
            warnings
                .push(format!("the kubeconfig points at the address of {first}, and fails while that node is down"));
        }
        warnings
    }

    fn inner_name(&self) -> Host {
        Host::Name(format!("kube.{}", self.domain))
    }
}
