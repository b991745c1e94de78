use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::{
    AttachLoadBalancerToNetworkRequest, ChangeTypeOfLoadBalancerRequest, CreateLoadBalancerRequest, LabelSelector,
    LoadBalancerAddTarget, LoadBalancerService, LoadBalancerServiceHealthCheck, load_balancer_add_target,
    load_balancer_service, load_balancer_service_health_check,
};
use talos_cloud_core::{Diff, Error, Found, Progress, Resource, Result};

use super::{KUBERNETES_PORT, fixed_for_good};
use crate::api::{Id, LoadBalancer, Service};
use crate::labels;
use crate::project::Project;
use crate::settings::Written;

/// The balancer in front of the Kubernetes API. Services and targets that others add to it are left alone.
pub struct LoadBalancers(pub Arc<Project>);

#[derive(Clone)]
pub struct LoadBalancerSpec {
    pub location: Written,
    pub type_name: String,
    pub network: Id,
    pub address: Ipv4Addr,
    /// Every control plane is the server that an adopted balancer was found to forward to.
    pub is_as_found: bool,
}

/// In the order in which they must be done.
#[derive(Clone, Copy)]
enum Repair {
    Attach,
    ChangeType,
    AddService,
    ResetService,
    RemovePublicTarget,
    AddTarget,
}

impl Repair {
    fn describe(self, spec: &LoadBalancerSpec) -> String {
        match self {
            Self::Attach => format!("join the network as {}", spec.address),
            Self::ChangeType => format!("change the type to {}", spec.type_name),
            Self::AddService => format!("serve port {KUBERNETES_PORT}"),
            Self::ResetService => format!("undo changes to port {KUBERNETES_PORT}"),
            Self::RemovePublicTarget => "stop using the control planes' public addresses".to_owned(),
            Self::AddTarget => "forward to the control planes".to_owned(),
        }
    }
}

impl LoadBalancers {
    /// Notes which are busy, and leaves out those that have gone since they were listed.
    async fn with_activity(&self, listed: Vec<Found<LoadBalancer>>) -> Result<Vec<Found<LoadBalancer>>> {
        let mut balancers = Vec::new();
        for mut found in listed {
            if let Some(running) = self.0.api.running_actions::<LoadBalancer>(found.state.id).await? {
                found.state.is_busy = !running.is_empty();
                balancers.push(found);
            }
        }
        Ok(balancers)
    }

    fn repairs(&self, spec: &LoadBalancerSpec, balancer: &LoadBalancer) -> Vec<Repair> {
        let selector = labels::control_plane_selector(&self.0.owner);
        let service = balancer.services.iter().find(|service| service.listen_port == KUBERNETES_PORT);
        let is_private = (balancer.targets.iter())
            .find(|target| target.label_selector.as_ref().is_some_and(|labels| labels.selector == selector))
            .map(|target| target.use_private_ip == Some(true));
        let is_adopted = labels::is_adopted(&balancer.labels);
        let has_all_targets = is_adopted && spec.is_as_found;
        let repairs = [
            (Repair::Attach, balancer.private_net.is_empty() && !has_all_targets),
            (Repair::ChangeType, balancer.load_balancer_type.name != spec.type_name),
            (Repair::AddService, service.is_none()),
            (Repair::ResetService, !is_adopted && service.is_some_and(|service| !passes_tcp_through(service))),
            (Repair::RemovePublicTarget, is_private == Some(false)),
            (Repair::AddTarget, is_private != Some(true) && !has_all_targets),
        ];
        repairs.into_iter().filter_map(|(repair, is_needed)| is_needed.then_some(repair)).collect()
    }

    async fn repair(
        &self,
        spec: &LoadBalancerSpec,
        balancer: &LoadBalancer,
        progress: &Progress,
    ) -> Result<LoadBalancer> {
        let (api, id) = (&self.0.api, balancer.id);
        let target = |use_private_ip| LoadBalancerAddTarget {
            label_selector: Some(LabelSelector::new(labels::control_plane_selector(&self.0.owner)).into()),
            use_private_ip,
            ..LoadBalancerAddTarget::new(load_balancer_add_target::Type::LabelSelector)
        };
        for repair in self.repairs(spec, balancer) {
            progress.note(repair.describe(spec));
            match repair {
                Repair::Attach => {
                    let ip = Some(spec.address.to_string());
                    let request = AttachLoadBalancerToNetworkRequest { network: spec.network, ip, ip_range: None };
                    api.act::<LoadBalancer>(id, "attach_to_network", &request).await
                }
                Repair::ChangeType => {
                    let request = ChangeTypeOfLoadBalancerRequest::new(spec.type_name.clone());
                    api.act::<LoadBalancer>(id, "change_type", &request).await
                }
                Repair::AddService => api.act::<LoadBalancer>(id, "add_service", &service()).await,
                Repair::ResetService => api.act::<LoadBalancer>(id, "update_service", &service()).await,
                Repair::RemovePublicTarget => api.act::<LoadBalancer>(id, "remove_target", &target(None)).await,
                Repair::AddTarget => api.act::<LoadBalancer>(id, "add_target", &target(Some(true))).await,
            }?;
        }
        api.refresh(id).await
    }
}

#[async_trait]
impl Resource for LoadBalancers {
    const KIND: &'static str = "load-balancer";
    type Spec = LoadBalancerSpec;
    type State = LoadBalancer;

    async fn list(&self) -> Result<Vec<Found<LoadBalancer>>> {
        self.with_activity(self.0.list(false).await?).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<LoadBalancer>>> {
        Ok(self.with_activity(Vec::from_iter(self.0.find(name).await?)).await?.pop())
    }

    fn diff(&self, spec: &LoadBalancerSpec, balancer: &LoadBalancer) -> Diff {
        if balancer.location.name != spec.location.name {
            let difference = format!("it is in {}, not {}", balancer.location.name, spec.location.name);
            return fixed_for_good(&spec.location.place, difference);
        }
        if balancer.private_net.iter().any(|link| link.network != spec.network || link.ip != Some(spec.address)) {
            let error = Error::refused(format!("it does not have {} in the cluster's network", spec.address));
            return Diff::Refuse(error.with_hint(
                "nodes reach Kubernetes there: undo any change to `nodeSubnet`, or detach the balancer and run `up`",
            ));
        }
        let wait = balancer.is_busy.then(|| "wait for its running actions".to_owned());
        let repairs = self.repairs(spec, balancer).into_iter().map(|repair| repair.describe(spec));
        let steps: Vec<_> = wait.into_iter().chain(repairs).collect();
        if steps.is_empty() { Diff::Same } else { Diff::Update(steps.join(", ")) }
    }

    async fn create(&self, name: &str, spec: &LoadBalancerSpec, progress: &Progress) -> Result<LoadBalancer> {
        // Given the network here, Hetzner would choose the address.
        let request = CreateLoadBalancerRequest {
            labels: Some(self.0.labels(false)),
            location: Some(spec.location.name.clone()),
            services: Some(vec![service()]),
            ..CreateLoadBalancerRequest::new(spec.type_name.clone(), name.to_owned())
        };
        progress.note(format!("creating an {} in {}", spec.type_name, spec.location.name));
        let created: LoadBalancer = self.0.api.create(&request).await?;
        self.repair(spec, &self.0.api.refresh(created.id).await?, progress).await
    }

    async fn update(
        &self,
        spec: &LoadBalancerSpec,
        balancer: &LoadBalancer,
        progress: &Progress,
    ) -> Result<LoadBalancer> {
        self.0.api.settle::<LoadBalancer>(balancer.id).await?;
        self.repair(spec, &self.0.api.refresh(balancer.id).await?, progress).await
    }

    async fn delete(&self, balancer: &LoadBalancer, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<LoadBalancer>(balancer.id).await?)
    }
}

/// The check is plain TCP because from Talos 1.14 the API server takes only TLS 1.3, which a balancer's check may lack.
fn service() -> LoadBalancerService {
    let port = KUBERNETES_PORT.into();
    let protocol = load_balancer_service_health_check::Protocol::Tcp;
    let check = LoadBalancerServiceHealthCheck { protocol, port, interval: 3, timeout: 2, retries: 2, http: None };
    LoadBalancerService {
        protocol: load_balancer_service::Protocol::Tcp,
        listen_port: port,
        destination_port: port,
        proxyprotocol: false,
        health_check: check.into(),
        http: None,
    }
}

fn passes_tcp_through(service: &Service) -> bool {
    let check = &service.health_check;
    [&service.protocol, &check.protocol] == ["tcp"; 2]
        && [service.destination_port, check.port] == [KUBERNETES_PORT; 2]
        && !service.proxyprotocol
}
