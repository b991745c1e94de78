use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::{self, CreateNetworkRequest};
use talos_cloud_core::{Diff, Error, Found, Place, Progress, Resource, Result};

use super::fixed_for_good;
use crate::addresses::Addresses;
use crate::api::{LoadBalancer, Network, Server};
use crate::project::Project;

pub struct Networks(pub Arc<Project>);

#[derive(Clone)]
pub struct NetworkSpec {
    pub addresses: Addresses,
    pub zone: String,
    pub network_place: Place,
    pub subnet_place: Place,
    pub location_place: Place,
}

impl NetworkSpec {
    fn subnet(&self) -> models::Subnet {
        let ip_range = Some(self.addresses.subnet.to_string());
        models::Subnet { ip_range, ..models::Subnet::new(self.zone.clone(), models::subnet::Type::Cloud) }
    }
}

#[async_trait]
impl Resource for Networks {
    const KIND: &'static str = "network";
    type Spec = NetworkSpec;
    type State = Network;

    async fn list(&self) -> Result<Vec<Found<Network>>> {
        self.0.list(false).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<Network>>> {
        self.0.find(name).await
    }

    fn diff(&self, spec: &NetworkSpec, network: &Network) -> Diff {
        let Addresses { network: range, subnet: wanted, .. } = spec.addresses;
        if network.ip_range != range {
            return fixed_for_good(&spec.network_place, format!("its range is {}, not {range}", network.ip_range));
        }
        match network.subnets.iter().find(|subnet| subnet.ip_range == Some(wanted)) {
            Some(subnet) if subnet.network_zone == spec.zone => Diff::Same,
            Some(subnet) => {
                let difference = format!("it is in the zone {}, not {}", subnet.network_zone, spec.zone);
                fixed_for_good(&spec.location_place, difference)
            }
            None => match network.subnets.iter().find_map(|subnet| subnet.ip_range) {
                Some(other) => fixed_for_good(&spec.subnet_place, format!("its subnet is {other}, not {wanted}")),
                None => Diff::Update(format!("add the subnet {wanted}")),
            },
        }
    }

    async fn create(&self, name: &str, spec: &NetworkSpec, _: &Progress) -> Result<Network> {
        let request = CreateNetworkRequest {
            labels: Some(self.0.labels(false)),
            subnets: Some(vec![spec.subnet()]),
            ..CreateNetworkRequest::new(spec.addresses.network.to_string(), name.to_owned())
        };
        self.0.api.create(&request).await
    }

    async fn update(&self, spec: &NetworkSpec, network: &Network, _: &Progress) -> Result<Network> {
        self.0.api.act::<Network>(network.id, "add_subnet", &spec.subnet()).await?;
        self.0.api.refresh(network.id).await
    }

    async fn delete(&self, network: &Network, _: &Progress) -> Result<()> {
        let project = &self.0;
        // Hetzner would cut every member off without a word.
        let Some(network) = project.api.get::<Network>(network.id).await? else { return Ok(()) };
        let mut strangers = project.strangers::<Server>(&network.servers).await?;
        strangers.extend(project.strangers::<LoadBalancer>(&network.load_balancers).await?);
        if !strangers.is_empty() {
            let error = Error::refused(format!("it is kept, because it still holds {}", strangers.join(", ")));
            return Err(error.with_hint(
                "delete or detach them, then run `down` again; a load balancer may be left from a Kubernetes Service",
            ));
        }
        Ok(project.api.delete::<Network>(network.id).await?)
    }
}
