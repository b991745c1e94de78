//! One look at every node and at Kubernetes, all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::try_join_all;
use talos_cloud_core::spec::{Delivery, Role};
use talos_cloud_core::{Endpoints, Error, Machine, NodeName, Provider, Result, Secret, Survey};
use talos_cloud_kube::{Kubernetes, NodeReport, StaticPod};

use super::examine::{Comparison, Examined, examine};
use super::look::{Sight, look_with};
use crate::blueprint::Blueprint;
use crate::reach::Reach;
use crate::state::State;

pub(crate) struct Census {
    /// Each node that has a machine.
    pub nodes: BTreeMap<NodeName, Seen>,
    pub kubernetes: Result<Registry>,
}

pub(crate) struct Seen {
    /// With all of its patches, if it answers.
    pub machine: Machine,
    pub role: Role,
    pub sight: Sight<Examined>,
    /// For a node of the file that runs.
    pub comparison: Option<Arc<Comparison>>,
}

/// What Kubernetes holds.
pub(crate) struct Registry {
    pub client: Kubernetes,
    pub nodes: BTreeMap<String, NodeReport>,
    pub static_pods: Vec<StaticPod>,
}

/// The machines to look at.
pub(crate) struct Fleet<'a> {
    pub provider: &'a dyn Provider,
    pub machines: &'a BTreeMap<NodeName, Machine>,
    /// Those that the provider has just found silent itself, and why.
    pub silent: &'a BTreeMap<NodeName, String>,
    pub endpoints: Option<&'a Endpoints>,
}

/// Takes censuses. Most nodes do not change between two, so it keeps their comparisons.
pub(crate) struct Watcher<'a> {
    blueprint: &'a Blueprint,
    reach: &'a Reach,
    compared: Mutex<BTreeMap<NodeName, (Basis, Arc<Comparison>)>>,
}

/// All that a comparison depends on.
struct Basis {
    boot_id: String,
    config: Secret,
    machine: Machine,
    endpoints: Endpoints,
}

impl<'a> Fleet<'a> {
    pub fn surveyed(provider: &'a dyn Provider, survey: &'a Survey) -> Self {
        Self { provider, machines: &survey.machines, silent: &survey.silent, endpoints: survey.endpoints.as_ref() }
    }
}

impl Census {
    /// For a cluster that cannot be looked at.
    pub fn blind(cause: &str) -> Self {
        Self { nodes: BTreeMap::new(), kubernetes: Err(Error::transient(cause)) }
    }

    pub fn examined(&self) -> impl Iterator<Item = (&NodeName, &Seen, &Examined)> {
        self.nodes.iter().filter_map(|(name, seen)| Some((name, seen, seen.examined()?)))
    }
}

impl Seen {
    pub fn examined(&self) -> Option<&Examined> {
        if let Sight::Configured(examined) = &self.sight { Some(examined) } else { None }
    }
}

impl<'a> Watcher<'a> {
    pub fn new(blueprint: &'a Blueprint, reach: &'a Reach) -> Self {
        Self { blueprint, reach, compared: Mutex::default() }
    }

    pub async fn census(&self, fleet: &Fleet<'_>, state: &State) -> Result<Census> {
        let role_of = |name| state.nodes.get(name).map_or(Role::Worker, |record| record.role);
        let control_planes = fleet.machines.iter().filter(|(name, _)| role_of(*name) == Role::ControlPlane);
        self.reach.set_control_planes(control_planes.map(|(_, machine)| machine.clone()).collect()).await;
        let wanted: BTreeSet<_> = self.blueprint.spec.nodes().map(|(_, node)| &node.name).collect();
        let mut looks = Vec::new();
        for (name, machine) in fleet.machines {
            let (role, is_wanted) = (role_of(name), wanted.contains(name));
            looks.push(async move {
                let seen = self.see(fleet, state, (name, role, is_wanted), machine).await;
                Ok((name.clone(), seen.map_err(|error: Error| error.context(format_args!("node {name}")))?))
            });
        }
        let (nodes, kubernetes) = futures::join!(try_join_all(looks), self.registry(fleet.endpoints, state));
        nodes.map(|nodes| Census { nodes: nodes.into_iter().collect(), kubernetes })
    }

    async fn see(
        &self,
        fleet: &Fleet<'_>,
        state: &State,
        (name, role, is_wanted): (&NodeName, Role, bool),
        machine: &Machine,
    ) -> Result<Seen> {
        let silent = |cause: &str| {
            Ok(Seen { machine: machine.clone(), role, sight: Sight::Silent(cause.to_owned()), comparison: None })
        };
        if let Some(cause) = fleet.silent.get(name) {
            return silent(cause);
        }
        let machine = match fleet.provider.inspect(name, machine).await {
            Err(error) if error.class().may_pass() => return silent(error.message()),
            outcome => outcome?,
        };
        let delivery = self.blueprint.pool_of(name).map_or(Delivery::Api, |pool| self.blueprint.delivery(pool));
        let sight = look_with(self.reach, &machine, (role, delivery), |client| examine(client, role)).await;
        let comparison = match (&sight, fleet.endpoints) {
            (Sight::Configured(examined), Some(endpoints)) if is_wanted => {
                match self.compare(name, examined, (&machine, endpoints), state).await {
                    Err(error) if error.class().may_pass() => return silent(error.message()),
                    outcome => Some(outcome?),
                }
            }
            _ => None,
        };
        Ok(Seen { machine, role, sight, comparison })
    }

    async fn compare(
        &self,
        name: &NodeName,
        examined: &Examined,
        (machine, endpoints): (&Machine, &Endpoints),
        state: &State,
    ) -> Result<Arc<Comparison>> {
        let compared = || self.compared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((basis, comparison)) = compared().get(name)
            && basis.boot_id == examined.boot_id
            && basis.config.expose() == examined.config.expose()
            && (&basis.machine, &basis.endpoints) == (machine, endpoints)
        {
            return Ok(comparison.clone());
        }
        let wanted = self.blueprint.config(&state.secrets, name, endpoints, Some(machine))?;
        let comparison = Arc::new(examined.compare(self.blueprint, wanted).await?);
        let (boot_id, config) = (examined.boot_id.clone(), examined.config.clone());
        let basis = Basis { boot_id, config, machine: machine.clone(), endpoints: endpoints.clone() };
        compared().insert(name.clone(), (basis, comparison.clone()));
        Ok(comparison)
    }

    async fn registry(&self, endpoints: Option<&Endpoints>, state: &State) -> Result<Registry> {
        let endpoints = endpoints.filter(|_| state.has_etcd());
        let endpoints = endpoints.ok_or_else(|| Error::transient("the cluster has no API endpoint"))?;
        let client = self.reach.any_kubernetes(endpoints).await?;
        let (nodes, static_pods) = futures::try_join!(client.nodes(), client.static_pods())?;
        Ok(Registry { client, nodes, static_pods })
    }
}
