//! The mistakes and the unwise choices that show only once the configs are made.

use talos_cloud_core::spec::{AdminRange, Api, ConfigContract, Delivery, NodeSpec, Pool, Role};
use talos_cloud_core::{ClusterSpec, Error, Machine, NodeName, Problems, Result, TalosVersion};
use talos_cloud_talos::{Cni, FieldChange, MachineConfig, Secrets, compatibility};

use super::{Blueprint, chosen_delivery};
use crate::{addons, addresses};

/// How many minor versions a kubelet may lag behind the API server.
pub(crate) const KUBELET_SKEW: u64 = 3;

impl Blueprint {
    pub(super) fn check_pools(&self, problems: &mut Problems) {
        for pool in &self.spec.pools {
            problems
                .check(self.check_autoscale(pool).and(self.check_kubelet(pool)).map_err(|error| error.at(&pool.place)));
        }
    }

    fn check_autoscale(&self, pool: &Pool) -> Result<()> {
        match pool.autoscale {
            Some(_) if !self.layout.can_autoscale => {
                Err(Error::input(format!("pools on {} cannot autoscale", self.spec.provider))
                    .with_hint("give a `count`"))
            }
            Some(_) if pool.delivery == Some(Delivery::Api) => {
                Err(Error::input("nobody is there to configure an autoscaled machine, so it needs user data"))
            }
            Some(_) => pool.labels.keys().find(|key| !key.is_settable_by_kubelet()).map_or(Ok(()), |key| {
                let problem =
                    format!("an autoscaled node has only the labels that a kubelet may set, not `{}`", key.as_str());
                Err(Error::input(problem).with_hint("use a key outside kubernetes.io and k8s.io"))
            }),
            None => Ok(()),
        }
    }

    fn check_kubelet(&self, pool: &Pool) -> Result<()> {
        let (Some(kubelet), cluster) = (&pool.kubelet_version, &self.versions.kubernetes) else { return Ok(()) };
        if pool.role == Role::ControlPlane {
            return Err(Error::input("`kubeletVersion` belongs to a worker pool"));
        }
        let (major, newest) = cluster.release();
        let oldest = newest.saturating_sub(KUBELET_SKEW);
        if !((major, oldest)..=(major, newest)).contains(&kubelet.release()) {
            let range = format!("{major}.{oldest} to {major}.{newest}");
            return Err(Error::input(format!("Kubernetes {cluster} takes kubelets from {range}, not {kubelet}")));
        }
        compatibility::check(&self.versions.talos, kubelet)
    }

    /// The last node of each pool, whose name is the longest, and every node that differs from its pool.
    pub(super) fn distinct_nodes(&self) -> impl Iterator<Item = (&Pool, &NodeSpec)> {
        self.spec.pools.iter().flat_map(|pool| {
            let is_plain = |node: &&NodeSpec| {
                node.patches.is_empty() && node.labels.is_empty() && !self.layout.patches.contains_key(&node.name)
            };
            let special = pool.configured().iter().filter(move |node| !is_plain(node));
            pool.configured().iter().rfind(is_plain).into_iter().chain(special).map(move |node| (pool, node))
        })
    }

    pub(super) fn check_configs(&mut self, problems: &mut Problems) {
        let (secrets, endpoints) = (Secrets::placeholder(), self.example_endpoints());
        let (mut warnings, mut obstacles, mut oversized, mut first) = (Vec::new(), Vec::new(), Vec::new(), None);
        for (pool, node) in self.distinct_nodes() {
            let config = self.config(&secrets, &node.name, &endpoints, None).map_err(|error| self.blame(pool, error));
            let Some(config) = problems.check(config) else { continue };
            warnings.extend(config.warnings());
            if self.delivery(pool) == Delivery::UserData {
                oversized.extend(self.as_user_data(&node.name, &config).err());
            }
            if config.hostname() != pool.autoscale.is_none().then_some(node.name.as_str()) {
                let error = Error::input(format!("a patch changes the hostname of {}", node.name)).at(&pool.place);
                obstacles.push(error.with_hint("the cloud and Kubernetes find a node by its name: remove that patch"));
            }
            let changed_install = self.changed_install(&secrets, &node.name, None, &config);
            obstacles.extend(changed_install.map(|error| error.at(&pool.place)));
            addons::check_config(&self.spec, &config, first.get_or_insert_with(|| config.clone()), problems);
            if pool.role == Role::ControlPlane {
                addresses::check(&self.spec, &self.layout, &self.versions.kubernetes, &config, problems);
                if config.cni() == Cni::None && !addons::may_bring_cni(&self.spec) && self.heritage.is_none() {
                    warnings.push(NO_CNI.to_owned());
                }
            }
        }
        if problems.is_empty() {
            oversized.into_iter().for_each(|error| problems.add(error));
        }
        warnings.sort();
        warnings.dedup();
        (self.warnings, self.obstacles) = (warnings, obstacles);
    }

    /// Why a node of the pool has no config, at the key that is at fault if there is one.
    fn blame(&self, pool: &Pool, error: Error) -> Error {
        match addresses::check_for_recent_form(&self.spec) {
            Err(of_ranges) if self.contract == ConfigContract::V1_14 => of_ranges,
            _ => error.at(&pool.place),
        }
    }

    /// Such a patch would erase a disk that nobody has checked, and that the plan does not name.
    pub(super) fn changed_install(
        &self,
        secrets: &Secrets,
        name: &NodeName,
        machine: Option<&Machine>,
        config: &MachineConfig,
    ) -> Option<Error> {
        if !self.layout.checks_install {
            return None;
        }
        let unpatched = self.config_with(secrets, name, &self.example_endpoints(), machine, &[]).ok()?;
        let path = config.changes_to(&unpatched).into_iter().find(FieldChange::redirects_install)?.path;
        let hint = format!("choose the disk and the installer under `{}`, where they are checked", self.spec.provider);
        Some(Error::input(format!("a patch changes `{path}` of {name}")).with_hint(hint))
    }

    pub(super) fn advise(&mut self) {
        let control_planes = self.spec.control_planes().count();
        if control_planes > 0 && control_planes.is_multiple_of(2) {
            let fewer = control_planes - 1;
            self.warnings
                .push(format!("etcd on {control_planes} control planes survives no more failures than on {fewer}"));
        }
        self.warnings.extend(self.quorum_warning());
        let is_overruled = |pool: &Pool| self.delivery(pool) != chosen_delivery(pool);
        if self.layout.only_delivery.is_none() && self.spec.pools.iter().any(is_overruled) {
            self.warnings.push(format!("`{}` {OPEN_TO_THE_WORLD}", self.spec.network.admitted_to(Api::Talos).0));
        }
        if self.spec.pools.iter().any(|pool| {
            pool.delivery.is_some() && self.layout.only_delivery.is_some_and(|only| Some(only) != pool.delivery)
        }) {
            self.warnings.push(format!("`configDelivery` is not used: {} has only one way", self.spec.provider));
        }
        let mut lists = Api::BOTH.map(|api| self.spec.network.admitted_to(api)).to_vec();
        lists.dedup();
        for (key, _) in lists.iter().filter(|(_, ranges)| !self.layout.has_firewall && *ranges != [AdminRange::Auto]) {
            self.warnings.push(format!("`{key}` is not used: {} has no firewall", self.spec.provider));
        }
        self.warnings.extend(self.endpoint_warnings());
        self.warnings.extend(self.layout.warnings.iter().cloned());
    }

    /// With one region it goes without saying.
    fn quorum_warning(&self) -> Option<String> {
        let mut control_planes = self.spec.pools.iter().filter(|pool| pool.role == Role::ControlPlane);
        let total = self.spec.control_planes().count();
        let has_several_regions = control_planes.clone().count() > 1;
        let vital = control_planes.find(|pool| has_several_regions && total - pool.nodes.len() <= total / 2)?;
        Some(format!(
            "{} has {} of the {total} control planes, so etcd stops if that region is lost: \
             it survives only where every region has fewer than half",
            vital.region.as_ref()?,
            vital.nodes.len(),
        ))
    }
}

const NO_CNI: &str = "a patch switches the CNI off, so nodes stay NotReady and `up` waits until one is installed: \
                      list it as an `early` add-on, or run `up --until talos` and install it yourself";
const OPEN_TO_THE_WORLD: &str = "opens the Talos API to the world, where anyone could claim a machine in \
                                 maintenance mode. So every config goes as user data, from which pods on a control plane \
                                 can read the cluster's keys";

pub(super) fn check_installer(image: &str, spec: &ClusterSpec, talos: &TalosVersion) -> Result<()> {
    if !spec.has_plain_image() {
        return Err(Error::input("an installer image decides the extensions and kernel arguments, so give it or them"));
    }
    let without_digest = image.split('@').next().unwrap_or(image);
    let tag = without_digest.rsplit('/').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
    match tag {
        Some(tag) if tag == talos.to_string() => Ok(()),
        Some(tag) => {
            Err(Error::input(format!("the installer image has the tag {tag}, but `talos.version` is {talos}")))
        }
        None => Err(Error::input(format!("the installer image needs the tag {talos}"))),
    }
}
