//! Services' load balancers. The cloud controller labels one with its Service's UID and nothing of the cluster's, so
//! whose it is shows only in its targets and its network.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use talos_cloud_core::{ClusterSpec, Cost, CostItem, Diff, Found, Lifetime, Progress, Resource, Result};
use time::OffsetDateTime;

use super::{PROTECTED, Protection, is_node, never_declared};
use crate::api::{Attachment, Entity, Id, Location, Network, Product, Reference, Server, SshKey, monthly_price};
use crate::labels::{self, Labels};
use crate::project::Project;
use crate::settings::Settings;

const SERVICE_UID: &str = "hcloud-ccm/service-uid";
/// The id of the cluster whose `down` has begun. With the usual labels, `up` would take it for a surplus API balancer.
const CLAIMED_BY: &str = "talos-cloud/service-of";

#[derive(Clone, Deserialize)]
pub struct ServiceBalancer {
    id: Id,
    name: String,
    labels: Labels,
    #[serde(with = "time::serde::rfc3339")]
    created: OffsetDateTime,
    protection: Protection,
    load_balancer_type: Product,
    location: Location,
    private_net: Vec<Attachment>,
    targets: Vec<Target>,
    /// The controller also takes over an existing balancer that a Service names.
    #[serde(skip)]
    is_older_than_cluster: bool,
}

#[derive(Clone, Deserialize)]
struct Target {
    server: Option<Reference>,
}

impl Entity for ServiceBalancer {
    const KEY: &'static str = "load_balancer";
    const COLLECTION: &'static str = "load_balancers";
}

/// An entity with the time at which it was made.
#[derive(Deserialize)]
struct Dated<T> {
    #[serde(with = "time::serde::rfc3339")]
    created: OffsetDateTime,
    #[serde(flatten)]
    entity: T,
}

impl<T: Entity> Entity for Dated<T> {
    const KEY: &'static str = T::KEY;
    const COLLECTION: &'static str = T::COLLECTION;
}

enum Verdict {
    Ours,
    Unproven,
    Theirs,
}

/// What balancers are judged by.
struct Evidence {
    nodes: Vec<Id>,
    strangers: Vec<Id>,
    /// The cluster's own network, while no stranger's server is in it.
    exclusive_network: Option<Id>,
    /// Its own or the existing one.
    networks: Vec<Id>,
    founded: Option<OffsetDateTime>,
}

impl Evidence {
    fn judge(&self, balancer: &ServiceBalancer, is_claimed: bool) -> Verdict {
        let targets = || balancer.targets.iter().map(|target| target.server.as_ref().map(|server| server.id));
        let serves_us = targets().flatten().any(|server| self.nodes.contains(&server));
        let serves_others = targets().any(|server| server.is_none_or(|server| self.strangers.contains(&server)));
        let is_in = |networks: &[Id]| balancer.private_net.iter().any(|link| networks.contains(&link.network));
        match (serves_us, serves_others) {
            (true, false) => Verdict::Ours,
            (true, true) => Verdict::Unproven,
            (false, true) => Verdict::Theirs,
            _ if is_claimed || is_in(self.exclusive_network.as_slice()) => Verdict::Ours,
            // A new one joins its network only in a second step.
            _ if is_in(&self.networks) || balancer.private_net.is_empty() => Verdict::Unproven,
            _ => Verdict::Theirs,
        }
    }
}

pub struct ServiceBalancers {
    project: Arc<Project>,
    /// The name or id of the existing network that the file names.
    existing_network: Option<String>,
}

impl ServiceBalancers {
    pub fn new(project: &Arc<Project>, spec: &ClusterSpec) -> Self {
        let existing_network = Settings::read(spec).ok().and_then(|settings| Some(settings.network?.name));
        Self { project: project.clone(), existing_network }
    }

    async fn evidence(&self) -> Result<Evidence> {
        let project = &self.project;
        let selector = format!("{}={}", labels::CLUSTER_ID, project.owner.id);
        let marked = [("label_selector", selector.as_str())];
        let (servers, networks, keys) = futures::try_join!(
            project.api.list::<Dated<Server>>(&[]),
            project.api.list::<Dated<Network>>(&[]),
            project.api.list::<Dated<SshKey>>(&marked),
        )?;
        let (nodes, strangers): (Vec<_>, Vec<_>) = servers.iter().partition(|it| is_node(project, &it.entity));
        let own = networks.iter().find(|network| project.owns(&network.entity));
        let times = nodes.iter().map(|it| it.created).chain(keys.iter().map(|it| it.created));
        let founded = times.chain(own.map(|it| it.created)).min();
        let [nodes, strangers] = [nodes, strangers].map(|all| Vec::from_iter(all.iter().map(|it| it.entity.id)));
        let exclusive = own.filter(|network| network.entity.servers.iter().all(|id| !strangers.contains(id)));
        let is_named =
            |it: &Network| self.existing_network.iter().any(|named| *named == it.name || named.parse() == Ok(it.id));
        let used = networks.iter().map(|it| &it.entity).filter(|it| project.owns(*it) || is_named(it));
        let (exclusive_network, networks) = (exclusive.map(|it| it.entity.id), used.map(|it| it.id).collect());
        Ok(Evidence { nodes, strangers, exclusive_network, networks, founded })
    }

    fn is_claimed(&self, balancer: &ServiceBalancer) -> bool {
        balancer.labels.get(CLAIMED_BY).is_some_and(|id| id == self.project.owner.id.as_str())
    }
}

#[async_trait]
impl Resource for ServiceBalancers {
    const KIND: &'static str = "service-load-balancer";
    const LIFETIME: Lifetime = Lifetime::Unwatched;
    type Spec = ();
    type State = ServiceBalancer;

    async fn list(&self) -> Result<Vec<Found<ServiceBalancer>>> {
        let mut all = self.project.api.list::<ServiceBalancer>(&[("label_selector", SERVICE_UID)]).await?;
        // A Service may have taken over the balancer of a cluster's API.
        all.retain(|balancer| labels::owner(&balancer.labels).is_none());
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let evidence = self.evidence().await?;
        let found = |mut balancer: ServiceBalancer| {
            let is_claimed = self.is_claimed(&balancer);
            let owner = match evidence.judge(&balancer, is_claimed) {
                Verdict::Ours => Some(self.project.owner.id.clone()),
                Verdict::Unproven => None,
                Verdict::Theirs => return None,
            };
            balancer.is_older_than_cluster =
                owner.is_some() && !is_claimed && evidence.founded.is_some_and(|founded| balancer.created < founded);
            Some(Found::new(balancer.name.clone(), owner, balancer))
        };
        Ok(all.into_iter().filter_map(found).collect())
    }

    fn diff(&self, (): &(), _: &ServiceBalancer) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<ServiceBalancer> {
        Err(never_declared())
    }

    async fn update(&self, (): &(), _: &ServiceBalancer, _: &Progress) -> Result<ServiceBalancer> {
        Err(never_declared())
    }

    fn needed_by(&self, balancer: &ServiceBalancer) -> Option<String> {
        let older = balancer.is_older_than_cluster.then_some("it is older than the cluster, which only took it over");
        // The controller gives those that it makes one label.
        let is_labelled = balancer.labels.keys().any(|key| ![SERVICE_UID, CLAIMED_BY].contains(&key.as_str()));
        let labelled = is_labelled.then_some("it has labels of yours, so the cluster may only have taken it over");
        older.or(labelled).or(balancer.protection.delete.then_some(PROTECTED)).map(str::to_owned)
    }

    async fn cost(&self, balancer: &ServiceBalancer) -> Option<Cost> {
        let monthly_each = monthly_price(&balancer.load_balancer_type.prices, &balancer.location.name)?;
        let item = CostItem::new(format!("load balancer {}", balancer.name), 1, monthly_each);
        Some(Cost::new(self.project.api.pricing().await.ok()?.currency, vec![item]))
    }

    /// Its targets go with the servers. The controller leaves further labels alone.
    async fn claim(&self, balancer: &ServiceBalancer) -> Result<()> {
        if self.is_claimed(balancer) {
            return Ok(());
        }
        let (api, mut labels) = (&self.project.api, balancer.labels.clone());
        labels.insert(CLAIMED_BY.to_owned(), self.project.owner.id.to_string());
        match api.replace::<ServiceBalancer>(balancer.id, &json!({"labels": labels})).await {
            Err(error) if api.get::<ServiceBalancer>(balancer.id).await?.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    async fn delete(&self, balancer: &ServiceBalancer, _: &Progress) -> Result<()> {
        Ok(self.project.api.delete::<ServiceBalancer>(balancer.id).await?)
    }
}
