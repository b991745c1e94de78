//! Everything that follows from the file without asking anyone: each node's machine config, checked.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;

use ipnet::IpNet;
use talos_cloud_core::spec::{AdminRange, Cidr, Delivery, Host, NodeSpec, Pool, Role};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{
    ClusterSpec, Endpoints, Error, Handle, Layout, NodeName, Problems, Result, Secret, TalosVersion, UserData,
};
use talos_cloud_talos::{ClusterConfig, Cni, MachineConfig, NodeConfig, Patch, Schematic, Secrets, compatibility};

use crate::files::read_text;
use crate::state::Versions;
use crate::{Definition, addresses};

/// The outcome of checking a file that has no mistakes.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Validated {
    pub nodes: usize,
    pub warnings: Vec<String>,
}

pub(crate) struct Blueprint {
    pub spec: Arc<ClusterSpec>,
    pub versions: Versions,
    pub schematic: Schematic,
    pub warnings: Vec<String>,
    /// What Talos accepts, and `render` therefore writes, but no working cluster can be built from.
    pub obstacles: Vec<Error>,
    layout: Layout,
    installer: String,
    nodes: BTreeMap<NodeName, NodeRecipe>,
}

struct NodeRecipe {
    /// Indexes into the spec's pools and the pool's nodes.
    position: (usize, usize),
    patches: Vec<Patch>,
}

impl Blueprint {
    pub fn new(definition: &Definition, versions: Versions, factory_registry: &str) -> Result<Self> {
        let spec = definition.spec.clone();
        let mut problems = Problems::default();
        let compatible = compatibility::check(&versions.talos, &versions.kubernetes).map_err(|error| {
            let talos_is_known =
                compatibility::check(&versions.talos, &compatibility::default_kubernetes(&versions.talos));
            error.at(spec.place_of(&[if talos_is_known.is_ok() { "kubernetes" } else { "talos" }, "version"]))
        });
        problems.check(compatible);
        if let Some(chart) = spec.argocd.chart.as_ref().filter(|chart| !chart.exists()) {
            let error = Error::input(format!("there is no chart at {}", chart.display()));
            problems.add(error.at(spec.place_of(&["argocd", "chart"])));
        }
        let nodes = recipes(definition, &versions.talos, &mut problems);
        let Some(layout) = problems.check(definition.plugin.layout(&spec)) else { return problems.finish_with(None) };

        let schematic = Schematic::new(&spec.extensions, &spec.kernel_args);
        let installer = schematic.installer(factory_registry, layout.platform, &versions.talos);
        let (warnings, obstacles) = (Vec::new(), Vec::new());
        let mut blueprint = Self { spec, versions, schematic, warnings, obstacles, layout, installer, nodes };
        blueprint.check_configs(&mut problems);
        blueprint.advise();
        problems.finish_with(Some(blueprint))
    }

    /// A node's config. Only control planes mention the public endpoints.
    pub fn config(&self, secrets: &Secrets, name: &NodeName, endpoints: &Endpoints) -> Result<MachineConfig> {
        let (pool, node, recipe) = self.node(name)?;
        let host = self.spec.endpoint_host.iter().map(Host::to_string);
        let api_sans: Vec<_> = host.chain(endpoints.public.iter().map(IpAddr::to_string)).collect();
        let subnets = |ranges: &[Cidr]| ranges.iter().map(|range| range.0).collect::<Vec<_>>();
        let cluster = ClusterConfig {
            name: &self.spec.name,
            secrets,
            talos: &self.versions.talos,
            kubernetes: &self.versions.kubernetes,
            layout: &self.layout,
            installer: &self.installer,
            endpoint: &Host::Address(endpoints.nodes).kubernetes_url(),
            api_sans: &api_sans,
            pod_subnets: &subnets(&self.spec.network.pod_subnets),
            service_subnets: &subnets(&self.spec.network.service_subnets),
            schedule_on_control_planes: !self.spec.has_workers(),
        };
        let labels = ClusterSpec::labels_of(pool, node);
        let node =
            NodeConfig { name, role: pool.role, labels: &labels, taints: &pool.taints, patches: &recipe.patches };
        MachineConfig::generate(&cluster, &node)
    }

    /// Documentation addresses in place of those that only the cloud can give.
    pub fn example_endpoints(&self) -> Endpoints {
        let public = Ipv4Addr::new(203, 0, 113, 10).into();
        let public_v6 = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10).into();
        Endpoints { nodes: self.layout.node_endpoint.unwrap_or(public), public: vec![public, public_v6] }
    }

    pub fn delivery(&self, pool: &Pool) -> Delivery {
        if self.is_open_to_the_world() { Delivery::UserData } else { chosen_delivery(pool) }
    }

    /// Checks that every config that travels as user data fits.
    pub fn check_user_data(&self, secrets: &Secrets) -> Result<()> {
        let endpoints = self.example_endpoints();
        let mut problems = Problems::default();
        for (_, node) in self.distinct_nodes().filter(|(pool, _)| self.delivery(pool) == Delivery::UserData) {
            problems.check(self.user_data(secrets, &node.name, &endpoints));
        }
        problems.finish()
    }

    fn user_data(&self, secrets: &Secrets, name: &NodeName, endpoints: &Endpoints) -> Result<Secret> {
        let text = self.config(secrets, name, endpoints)?.to_yaml()?;
        let (size, limit) = (text.expose().len(), self.layout.user_data_limit);
        if size > limit {
            let error = Error::input(format!("the config of {name} has {size} bytes, and user data holds {limit}"));
            let hint = "give the pool `configDelivery: api`, or leave bulky manifests to Argo CD";
            return Err(error.at(&self.node(name)?.0.place).with_hint(hint));
        }
        Ok(text)
    }

    fn node(&self, name: &NodeName) -> Result<(&Pool, &NodeSpec, &NodeRecipe)> {
        let find = || {
            let recipe = self.nodes.get(name)?;
            let pool = self.spec.pools.get(recipe.position.0)?;
            Some((pool, pool.nodes.get(recipe.position.1)?, recipe))
        };
        find().ok_or_else(|| Error::permanent(format!("the file has no node {name}")))
    }

    /// The last node of each pool, whose name is the longest, and every node that differs from its pool.
    fn distinct_nodes(&self) -> impl Iterator<Item = (&Pool, &NodeSpec)> {
        self.spec.pools.iter().flat_map(|pool| {
            let is_plain = |node: &&NodeSpec| node.patches.is_empty() && node.labels.is_empty();
            let special = pool.nodes.iter().filter(move |node| !is_plain(node));
            pool.nodes.iter().rfind(is_plain).into_iter().chain(special).map(move |node| (pool, node))
        })
    }

    fn check_configs(&mut self, problems: &mut Problems) {
        let (secrets, endpoints) = (Secrets::placeholder(), self.example_endpoints());
        let (mut warnings, mut obstacles) = (Vec::new(), Vec::new());
        for (pool, node) in self.distinct_nodes() {
            let config = self.config(&secrets, &node.name, &endpoints).map_err(|error| error.at(&pool.place));
            let Some(config) = problems.check(config) else { continue };
            warnings.extend(config.warnings());
            if config.hostname() != Some(node.name.as_str()) {
                let error = Error::input(format!("a patch changes the hostname of {}", node.name)).at(&pool.place);
                obstacles.push(error.with_hint("the cloud and Kubernetes find a node by its name: remove that patch"));
            }
            if pool.role == Role::ControlPlane {
                warnings.extend(addresses::check(
                    &self.spec,
                    &self.layout,
                    &self.versions.kubernetes,
                    &config,
                    problems,
                ));
                if config.cni() == Cni::None {
                    warnings.push(NO_CNI.to_owned());
                }
            }
        }
        if problems.is_empty() {
            problems.check(self.check_user_data(&secrets));
        }
        warnings.sort();
        warnings.dedup();
        (self.warnings, self.obstacles) = (warnings, obstacles);
    }

    fn advise(&mut self) {
        let control_planes = self.spec.control_planes().count();
        if control_planes > 0 && control_planes % 2 == 0 {
            let fewer = control_planes - 1;
            self.warnings
                .push(format!("etcd on {control_planes} control planes survives no more failures than on {fewer}"));
        }
        if self.spec.pools.iter().any(|pool| self.delivery(pool) != chosen_delivery(pool)) {
            self.warnings.push(OPEN_TO_THE_WORLD.to_owned());
        }
    }

    fn is_open_to_the_world(&self) -> bool {
        // Wide enough to catch the world written in halves, or as 2000::/3.
        let is_vast = |range: &IpNet| range.prefix_len() < 7;
        self.spec.network.admin_cidrs.iter().any(|range| matches!(range, AdminRange::Fixed(range) if is_vast(range)))
    }
}

const NO_CNI: &str = "a patch switches the CNI off, so nodes stay NotReady and `up` waits until one is installed: \
                      bring it as a manifest, or run `up --until talos` and install it yourself";
const OPEN_TO_THE_WORLD: &str = "`adminCidrs` opens the Talos API to the world, where anyone could claim a machine in \
                                 maintenance mode. So every config goes as user data, from which pods on a control plane \
                                 can read the cluster's keys";

fn chosen_delivery(pool: &Pool) -> Delivery {
    pool.delivery.unwrap_or(match pool.role {
        Role::ControlPlane => Delivery::Api,
        Role::Worker => Delivery::UserData,
    })
}

fn recipes(definition: &Definition, talos: &TalosVersion, problems: &mut Problems) -> BTreeMap<NodeName, NodeRecipe> {
    let mut load = |entries: &[Node]| -> Vec<Patch> {
        entries.iter().filter_map(|entry| problems.check(load_patch(entry, &definition.folder, talos))).collect()
    };
    let shared = load(&definition.spec.patches);
    let mut recipes = BTreeMap::new();
    for (pool_index, pool) in definition.spec.pools.iter().enumerate() {
        let of_pool = load(&pool.patches);
        for (node_index, node) in pool.nodes.iter().enumerate() {
            let patches = [&shared[..], &of_pool, &load(&node.patches)].concat();
            recipes.insert(node.name.clone(), NodeRecipe { position: (pool_index, node_index), patches });
        }
    }
    recipes
}

fn load_patch(entry: &Node, folder: &Path, talos: &TalosVersion) -> Result<Patch> {
    let documents = match entry.text() {
        // It is not repeated, as it may hold secrets.
        Some(text) if text.contains('\n') || text.contains(": ") => {
            let error = Error::input("a patch written as text is taken for a path").at(&entry.place);
            return Err(error.with_hint("write it as a mapping, without `|` or quotes, or move it to a file"));
        }
        Some(path) => {
            // talosctl marks a path with `@`.
            let path = folder.join(path.strip_prefix('@').unwrap_or(path));
            let text = read_text(&path).map_err(|error| error.at(&entry.place))?;
            yaml::parse(&path.display().to_string(), &text)?
        }
        None if entry.is_null() => Vec::new(),
        None => vec![entry.clone()],
    };
    Patch::new(documents, talos)
}

/// Gives a provider the user data of the machines that it declares.
#[derive(Clone)]
pub(crate) struct BootConfigs {
    pub blueprint: Arc<Blueprint>,
    pub secrets: Arc<Secrets>,
}

impl UserData for BootConfigs {
    fn of(&self, node: &NodeName, nodes: &Handle<IpAddr>, public: &Handle<Vec<IpAddr>>) -> Handle<Option<Secret>> {
        let public = match self.blueprint.node(node) {
            Ok((pool, ..)) if self.blueprint.delivery(pool) == Delivery::Api => return Handle::known(None),
            Ok((pool, ..)) if pool.role == Role::Worker => Handle::known(Vec::new()),
            _ => public.clone(),
        };
        let (Self { blueprint, secrets }, node) = (self.clone(), node.clone());
        nodes.zip(&public).try_map(move |(nodes, public)| {
            blueprint.user_data(&secrets, &node, &Endpoints { nodes, public }).map(Some)
        })
    }
}
