//! Everything that follows from the file without asking anyone: each node's machine config, checked.

mod checks;
mod endpoints;
mod features;
mod inherited;
mod patches;
mod recipes;
mod user_data;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;
use talos_cloud_core::spec::{AdminRange, Api, Cidr, Delivery, NodeSpec, Pool, Role};
use talos_cloud_core::{
    BuiltIn, ClusterSpec, Endpoints, Error, KubernetesVersion, Layout, Machine, NodeName, Problems, Result, yaml,
};
use talos_cloud_talos::{ClusterConfig, MachineConfig, NodeConfig, Patch, Schematic, Secrets, compatibility};

pub(crate) use self::checks::KUBELET_SKEW;
use self::checks::check_installer;
use self::recipes::recipes;
pub(crate) use self::user_data::BootConfigs;
use crate::Definition;
use crate::addons::{self, Listed};
use crate::adopt::{Heritage, Inheritance};
use crate::secrets::References;
use crate::state::{ConfigContract, State, Versions, choose_contract};

/// The outcome of checking a file that has no mistakes.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Validated {
    /// How many nodes it describes.
    pub nodes: usize,
    /// What is allowed but unwise.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Blueprint {
    pub spec: Arc<ClusterSpec>,
    pub versions: Versions,
    pub contract: ConfigContract,
    pub schematic: Schematic,
    pub warnings: Vec<String>,
    /// What Talos accepts, and `render` therefore writes, but no working cluster can be built from.
    pub obstacles: Vec<Error>,
    pub layout: Layout,
    pub listed_addons: Listed,
    pub references: References,
    /// While Kubernetes is being upgraded, the version that every API server has reached.
    pub kubernetes_floor: Option<KubernetesVersion>,
    pub heritage: Option<Arc<Heritage>>,
    pub inheritance: Option<Inheritance>,
    /// The cluster's DNS domain, which a patch may change.
    domain: String,
    installer: String,
    nodes: BTreeMap<NodeName, NodeRecipe>,
}

#[derive(Clone)]
struct NodeRecipe {
    /// Indexes into the spec's pools and the pool's nodes.
    position: (usize, usize),
    /// The user's.
    patches: Vec<Patch>,
}

impl Blueprint {
    pub fn new(definition: &Definition, state: Option<&State>, factory_registry: &str) -> Result<Self> {
        let spec = definition.spec.clone();
        let (versions, contract) = (Versions::choose(&spec, state), choose_contract(&spec, state)?);
        let mut problems = Problems::default();
        let knows_talos =
            compatibility::check(&versions.talos, &compatibility::default_kubernetes(&versions.talos)).is_ok();
        let compatible = compatibility::check(&versions.talos, &versions.kubernetes)
            .map_err(|error| error.at(spec.place_of(&[if knows_talos { "kubernetes" } else { "talos" }, "version"])));
        let compatible = compatible.and_then(|()| {
            compatibility::check_contract(&versions.talos, contract)
                .map_err(|error| error.at(spec.place_of(&["talos", "configContract"])))
        });
        let is_compatible = problems.check(compatible).is_some();
        if let Some(chart) = spec.argocd.chart.as_ref().filter(|chart| !chart.exists()) {
            let error = Error::input(format!("there is no chart at {}", chart.display()));
            problems.add(error.at(spec.place_of(&["argocd", "chart"])));
        }
        let nodes = if knows_talos { recipes(definition, &versions.talos, &mut problems) } else { BTreeMap::new() };
        let listed_addons = Listed::load(definition, &mut problems);
        let Some(mut layout) = problems.check(definition.plugin.layout(&spec)) else {
            return problems.finish_with(None);
        };
        addons::check_layout(&spec, &layout, &mut problems);
        layout.warnings.extend(addons::advice(&spec, &layout));
        layout.external_cloud_provider &= spec.addons.wants(BuiltIn::CloudController) != Some(false);

        let schematic = Schematic::new(&spec.extensions, &spec.kernel_args);
        let installer = match &layout.installer {
            None => schematic.installer(factory_registry, layout.platform, &versions.talos),
            Some((image, place)) => {
                problems.check(check_installer(image, &spec, &versions.talos).map_err(|error| error.at(place)));
                image.clone()
            }
        };
        let (warnings, obstacles, references, kubernetes_floor) = Default::default();
        let mut blueprint = Self {
            spec,
            versions,
            contract,
            schematic,
            warnings,
            obstacles,
            layout,
            listed_addons,
            references,
            kubernetes_floor,
            heritage: definition.heritage.clone(),
            inheritance: state.and_then(|state| state.inheritance.clone()),
            domain: "cluster.local".to_owned(),
            installer,
            nodes,
        };
        blueprint.check_pools(&mut problems);
        if is_compatible {
            blueprint.inherit(definition, state, &mut problems);
            blueprint.learn_domain();
            blueprint.check_configs(&mut problems);
        }
        blueprint.advise();
        problems.finish_with(Some(blueprint))
    }

    fn learn_domain(&mut self) {
        let config = |name| self.config(&Secrets::placeholder(), name, &self.example_endpoints(), None).ok();
        let first = self.spec.control_planes().next().and_then(config);
        if let Some(config) = first {
            self.domain = config.domain().to_owned();
        }
    }

    /// A node's config. Only control planes mention the public endpoints.
    pub fn config(
        &self,
        secrets: &Secrets,
        name: &NodeName,
        endpoints: &Endpoints,
        machine: Option<&Machine>,
    ) -> Result<MachineConfig> {
        self.config_with(secrets, name, endpoints, machine, &self.node(name)?.2.patches)
    }

    /// The config that a node joins with. No part of it may be newer than an API server.
    pub fn first_config(
        &self,
        secrets: &Secrets,
        name: &NodeName,
        endpoints: &Endpoints,
        machine: Option<&Machine>,
    ) -> Result<MachineConfig> {
        let mut config = self.config(secrets, name, endpoints, machine)?;
        // A patch that repeats the file's selector still undoes what the machine has added to it.
        if let Some(error) = self.changed_install(secrets, name, machine, &config) {
            return Err(error);
        }
        self.kubernetes_floor.iter().for_each(|floor| config.hold_at(floor));
        Ok(config)
    }

    fn config_with(
        &self,
        secrets: &Secrets,
        name: &NodeName,
        endpoints: &Endpoints,
        machine: Option<&Machine>,
        of_user: &[Patch],
    ) -> Result<MachineConfig> {
        let (pool, node, _) = self.node(name)?;
        let of_provider =
            self.layout.patches.get(name).into_iter().chain(machine.map(|machine| &machine.patches)).flatten();
        let decode = |patch: &serde_json::Value| {
            Patch::new(yaml::parse(&self.spec.provider, &patch.to_string())?, &self.versions.talos)
        };
        let own = self.own_patches(pool, endpoints);
        let own_patches = &own.iter().chain(of_provider).map(decode).collect::<Result<Vec<_>>>()?;
        let subnets = |ranges: &[Cidr]| ranges.iter().map(|range| range.0).collect::<Vec<_>>();
        let cluster = ClusterConfig {
            name: &self.spec.name,
            secrets,
            talos: &self.versions.talos,
            contract: self.contract,
            kubernetes: &self.versions.kubernetes,
            layout: &self.layout,
            installer: &self.own_installer(name),
            endpoint: &self.node_endpoint(endpoints).https_url(endpoints.port),
            api_sans: &self.certificate_names(endpoints),
            pod_subnets: &subnets(&self.spec.network.pod_subnets),
            service_subnets: &subnets(&self.spec.network.service_subnets),
            schedule_on_control_planes: !self.spec.has_workers(),
        };
        let labels = ClusterSpec::labels_of(pool, node);
        let node =
            NodeConfig { name, role: pool.role, labels: &labels, taints: &pool.taints, own_patches, patches: of_user };
        MachineConfig::generate(&cluster, &node)
    }

    /// What a node is upgraded with. A patch may name another installer, or leave a config with none.
    pub fn installer_of<'a>(&'a self, config: &'a MachineConfig) -> &'a str {
        Some(config.installer()).filter(|image| !image.is_empty()).unwrap_or(&self.installer)
    }

    /// Documentation addresses in place of those that only the cloud can give.
    pub fn example_endpoints(&self) -> Endpoints {
        let public = Ipv4Addr::new(203, 0, 113, 10).into();
        let public_v6 = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10).into();
        let example = || Endpoints::at(self.layout.node_endpoint.unwrap_or(public), [public, public_v6]);
        self.layout.endpoints.clone().unwrap_or_else(example)
    }

    pub fn delivery(&self, pool: &Pool) -> Delivery {
        match self.layout.only_delivery {
            _ if pool.autoscale.is_some() => Delivery::UserData,
            Some(only) => only,
            None if self.is_open_to_the_world() => Delivery::UserData,
            None => chosen_delivery(pool),
        }
    }

    pub fn pool_of(&self, name: &NodeName) -> Option<&Pool> {
        self.node(name).ok().map(|(pool, ..)| pool)
    }

    /// The schematic that every node must have booted, unless the file names the image or the installer itself.
    pub fn schematic_id(&self) -> Option<String> {
        (self.layout.installer.is_none() && !self.layout.has_own_image).then(|| self.schematic.id())
    }

    fn node(&self, name: &NodeName) -> Result<(&Pool, &NodeSpec, &NodeRecipe)> {
        let find = || {
            let recipe = self.nodes.get(name)?;
            let pool = self.spec.pools.get(recipe.position.0)?;
            Some((pool, pool.configured().get(recipe.position.1)?, recipe))
        };
        find().ok_or_else(|| Error::permanent(format!("the file has no node {name}")))
    }

    fn is_open_to_the_world(&self) -> bool {
        // Wide enough to catch the world written in halves, or as 2000::/3.
        let is_vast = |range: &IpNet| range.prefix_len() < 7;
        self.spec
            .network
            .admitted_to(Api::Talos)
            .1
            .iter()
            .any(|range| matches!(range, AdminRange::Fixed(range) if is_vast(range)))
    }
}

fn chosen_delivery(pool: &Pool) -> Delivery {
    pool.delivery.unwrap_or(match pool.role {
        Role::ControlPlane => Delivery::Api,
        Role::Worker => Delivery::UserData,
    })
}
