//! Works out the state and the heritage under which an `up` would leave the cluster as it is, and plans one to see.

use std::collections::{BTreeMap, BTreeSet};

use talos_cloud_core::spec::{Host, Role};
use talos_cloud_core::{
    Action, ClusterId, Error, Events, Owner, Problems, Result, RunningCluster, RunningNode, Scout, Stage,
};
use talos_cloud_engine::Change;
use talos_cloud_kube::Installed;
use talos_cloud_talos::{MachineConfig, Secrets};

use super::draft::Draft;
use super::heritage::{AFTER, BEFORE, Heritage, patch_path};
use super::image::{self, Images};
use super::patches::{Need, share_out};
use super::record::Inheritance;
use super::search::{Live, LiveNode, Search};
use super::{keys, pools};
use crate::Cluster;
use crate::cloud::Cloud;
use crate::state::{Bootstrap, State, new_cluster_id};

/// What `up` may still add to a cluster that is ours in all else.
const ADDON_KINDS: [&str; 5] = ["application", "manifests", "namespace", "release", "secret"];

pub(super) struct Trial {
    /// With the draft as its heritage.
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub state: State,
    /// `None` if the file alone describes the cluster.
    pub draft: Option<Draft>,
    pub notes: Vec<String>,
    pub pending: Vec<Change>,
}

struct Bench<'a> {
    cluster: Cluster,
    live: &'a Live,
    releases: Vec<Installed>,
    state: State,
    draft: Draft,
    notes: Vec<String>,
}

impl Cluster {
    /// `id` is that of an adoption that has not finished.
    pub(super) async fn try_adoption(&self, bundles: Vec<Secrets>, id: Option<ClusterId>) -> Result<Trial> {
        let mut cluster = self.clone();
        (cluster.definition, cluster.events) = (self.definition.inheriting(None)?, Events::default());
        let (spec, plugin) = (cluster.definition.spec.clone(), &self.definition.plugin);
        let scout = plugin.scout(&spec, &self.environment).await?.ok_or_else(|| {
            Error::refused(format!("`adopt` cannot take over a cluster on {}", spec.provider)).with_hint(
                "its running nodes can be adopted as `metal`: write `provider: metal`, and list them under `metal.nodes`",
            )
        })?;
        let are_listed = plugin.layout(&spec)?.lists_machines;
        let live = Search::new(&cluster, scout.candidates(), are_listed, bundles)?.run().await?;
        let id = self.former_id(&live, are_listed)?.or(id).map_or_else(new_cluster_id, Ok)?;
        let releases = live.kubernetes.installed().await?;
        let state = State {
            id,
            name: spec.name.clone(),
            provider: spec.provider.clone(),
            scope: None,
            credentials_digest: None,
            config_contract: live.config.contract(),
            versions: keys::versions(&spec, &live, &releases)?,
            bootstrap: None,
            nodes: BTreeMap::new(),
            manifests_are_due: false,
            restore: None,
            replaced: BTreeSet::new(),
            rolled_out_by: None,
            inheritance: None,
            secrets: live.secrets.clone(),
        };
        let draft = Draft { cluster_id: Some(state.id.clone()), ..Draft::default() };
        let mut bench = Bench { cluster, live: &live, releases, state, draft, notes: Vec::new() };
        let is_marked = are_listed || live.nodes.iter().all(|node| node.candidate.owner.is_some());
        if is_marked && self.definition.heritage.is_none() && bench.fits_the_file().await.unwrap_or(false) {
            return bench.conclude().await;
        }
        let nodes = bench.describe(&*scout, are_listed).await?;
        bench.derive_patches(&nodes).await?;
        bench.conclude().await
    }

    /// The id that the cluster has had under this name. One that has another name is refused.
    fn former_id(&self, live: &Live, are_listed: bool) -> Result<Option<ClusterId>> {
        let name = &self.definition.spec.name;
        let owners: BTreeSet<_> = live.nodes.iter().filter_map(|node| node.candidate.owner.as_ref()).collect();
        // Listed machines carry no mark, but we leave one on their Nodes.
        let was_ours = are_listed && live.nodes.iter().any(|node| node.report.machine_id().is_some());
        let in_configs = live.config.cluster_name().filter(|_| was_ours && self.definition.heritage.is_none());
        let mut names = owners.iter().map(|(owner, _)| owner.as_str()).chain(in_configs);
        if let Some(other) = names.find(|other| *other != name.as_str()) {
            let error = Error::refused(format!("these nodes belong to the talos-cloud cluster {other}"));
            return Err(error.with_hint(format!("if its state is lost, adopt it under its own name: `name: {other}`")));
        }
        match Vec::from_iter(owners)[..] {
            [] => Ok(None),
            [(_, id)] => Ok(Some(id.clone())),
            _ => Err(Error::refused("these nodes are marked as those of several talos-cloud clusters")),
        }
    }
}

impl<'a> Bench<'a> {
    /// Whether it is a cluster that this very file has built.
    async fn fits_the_file(&mut self) -> Result<bool> {
        pools::assign(self.cluster.definition.spec(), self.live)?;
        let cloud = self.observe().await?;
        let configs = self.configs(&cloud).await?;
        if configs.iter().any(|it| !it.ours.changes_to(&it.node.config).is_empty()) {
            return Ok(false);
        }
        let changes = self.cluster.plan(Stage::ArgoCd).await?.changes;
        Ok(changes.iter().all(|change| change.action == Action::Create && ADDON_KINDS.contains(&change.kind)))
    }

    /// Drafts every key, and the marks that follow from them.
    async fn describe(&mut self, scout: &dyn Scout, are_listed: bool) -> Result<Vec<RunningNode>> {
        let (live, plugin) = (self.live, self.cluster.definition.plugin.clone());
        if !are_listed {
            pools::counts(self.cluster.definition.spec(), live, &mut self.draft.defaults);
            self.read_draft()?;
        }
        let spec = self.cluster.definition.spec.clone();
        let assigned = pools::assign(&spec, live)?;
        if !are_listed {
            pools::describe(&spec, &assigned, &mut self.draft.defaults);
        }
        let nodes = assigned.into_iter().map(|(node, _)| node).collect();
        let running = RunningCluster { nodes, endpoint: live.endpoint.clone(), moving: live.config.moving_addresses() };
        self.draft.add_defaults(scout.describe(&running, &mut self.notes)?);

        let layout = plugin.layout(&spec)?;
        keys::of_configs(&spec, &layout, live, &mut self.draft.defaults)?;
        if let Some((installer, _)) = &layout.installer {
            self.notes.extend(image::losses_with(installer, live));
        } else {
            let images = Images::read(live, &self.cluster.environment).await?;
            images.describe(&spec, &mut self.draft.defaults)?;
            self.read_draft()?;
            self.draft.installers = images.installers(self.cluster.definition.spec(), &layout, &mut self.notes);
        }
        let argo_cd = keys::of_argo_cd(&spec, (live, &self.releases), &mut self.draft.defaults, &mut self.notes);
        let knows_repository = argo_cd.await?;
        self.read_draft()?;

        let owner = Owner::new(spec.name.clone(), self.state.id.clone());
        let marks_due = Some(scout.marks(self.cluster.definition.spec(), &owner, &running)?);
        self.state.inheritance = Some(Inheritance { marks_due, ..Inheritance::default() });
        self.observe().await?;
        let running_addons = self.cluster.running_addons(&live.kubernetes, &self.releases, knows_repository);
        let (left_alone, settled) = Box::pin(running_addons).await?;
        self.notes.extend(left_alone.iter().map(|name| format!("`{name}` runs already, so `up` leaves it alone")));
        self.draft.left_alone = left_alone;
        self.record().settled = settled;
        Ok(running.nodes)
    }

    /// Where the file's patches set a field too, ours must follow them. All others come first, so that the file's prevail.
    async fn derive_patches(&mut self, nodes: &[RunningNode]) -> Result<()> {
        let cloud = self.observe().await?;
        let optional_names = self.optional_names(&cloud)?;
        for layer in [BEFORE, AFTER] {
            let mut needs = Vec::new();
            for Configs { node: live, unpatched, ours } in self.configs(&cloud).await? {
                let of_file = if layer == BEFORE { unpatched.edits_to(&ours) } else { Vec::new() };
                let mut edits = ours.edits_to(&live.config.worth_keeping(&ours, &optional_names));
                edits.retain(|edit| !of_file.iter().any(|own| edit.overlaps(own)));
                needs.extend(nodes.iter().find(|node| node.name == live.name).map(|node| Need { node, edits }));
                self.record().installers.insert((live.config.installer().to_owned(), ours.installer().to_owned()));
            }
            for (scope, edits) in share_out(&needs) {
                let path = patch_path(layer, &scope);
                if layer == AFTER {
                    let fields: Vec<_> = edits.iter().map(|edit| edit.path()).collect();
                    let fields = fields.join(", ");
                    self.notes
                        .push(format!("the file's patches give another {fields}: {path} keeps what the nodes have"));
                }
                self.draft.patches.insert(path, edits);
            }
            self.read_draft()?;
        }
        self.record().optional_names = optional_names;
        match self.draft.files().into_iter().find(|(_, text)| self.live.config.is_revealed_by(text.expose())) {
            Some((path, _)) => Err(Error::refused(format!("{path} would hold one of the cluster's keys"))
                .with_hint("a node has it in a place of its own, or in another config form than the others")),
            None => Ok(()),
        }
    }

    /// A name that the file gives is needed, unless the API's certificate has it already.
    fn optional_names(&self, cloud: &Cloud) -> Result<BTreeSet<String>> {
        let blueprint = self.cluster.blueprint(Some(&self.state))?;
        let is_served = |host: &&Host| **host == self.live.endpoint.0 || self.live.config.certifies(&host.to_string());
        let needed: Vec<_> = blueprint.spec.endpoint.names().filter(|it| !is_served(it)).map(Host::to_string).collect();
        let ours = cloud.survey.endpoints.iter().flat_map(|endpoints| blueprint.certificate_names(endpoints));
        Ok(ours.filter(|name| !needed.contains(name)).collect())
    }

    async fn conclude(mut self) -> Result<Trial> {
        let has_draft = self.state.inheritance.is_some();
        if has_draft {
            self.read_draft()?;
        }
        let cloud = self.observe().await?;
        let plan = self.cluster.plan(Stage::ArgoCd).await?;
        plan.check_applicable()?;
        let mut problems = Problems::default();
        for Change { kind, name, detail, fields, .. } in plan.changes.iter().filter(|change| is_grave(change)) {
            let how: Vec<_> = fields.iter().chain([detail]).filter(|it| !it.is_empty()).map(String::as_str).collect();
            let error = Error::refused(format!("the next `up` would change {kind} {name}: {}", how.join("; ")));
            problems.add(error.with_hint("make the file describe the cluster as it is. Nothing was changed"));
        }
        problems.finish()?;
        let Self { cluster, state, draft, notes, .. } = self;
        Ok(Trial { cluster, cloud, state, draft: has_draft.then_some(draft), notes, pending: plan.changes })
    }

    fn read_draft(&mut self) -> Result<()> {
        let definition = &self.cluster.definition;
        self.cluster.definition = definition.inheriting(Some(self.draft.heritage(Heritage::folder_of(definition))?))?;
        Ok(())
    }

    fn record(&mut self) -> &mut Inheritance {
        self.state.inheritance.get_or_insert_default()
    }

    /// Brings the state up to date with the draft and the cloud, and makes it the one that the cluster is planned with.
    async fn observe(&mut self) -> Result<Cloud> {
        let (spec, state) = (self.cluster.definition.spec.clone(), &mut self.state);
        state.nodes.clear();
        let cloud = self.cluster.observe(Some(state)).await?;
        state.enrol(&spec, &cloud.survey.machines);
        spec.nodes().for_each(|(_, node)| state.set_intent(&node.name, None));
        state.bootstrap = spec.control_planes().next().map(|node| Bootstrap { node: node.clone(), confirmed: true });
        (state.scope, state.credentials_digest) = (cloud.provider.scope(), cloud.provider.credentials_digest());
        self.cluster.trial_state = Some(Box::new(state.clone()));
        Ok(cloud)
    }

    async fn configs(&self, Cloud { survey, .. }: &Cloud) -> Result<Vec<Configs<'a>>> {
        let mut blueprint = self.cluster.blueprint(Some(&self.state))?;
        blueprint.references = self.cluster.references(self.cluster.placeholder_secrets).await?;
        let mut nodes: Vec<_> = self.live.nodes.iter().collect();
        nodes.sort_by_key(|node| node.config.role() == Role::Worker);
        let of_node = |node: &'a LiveNode| {
            let (machine, secrets) = (survey.machines.get(&node.name), &self.state.secrets);
            let unseen = || Error::refused(format!("with this file, {} would not be found again", node.name));
            let endpoints = survey.endpoints.as_ref().filter(|_| machine.is_some()).ok_or_else(unseen)?;
            let unpatched = blueprint.unpatched_config(secrets, &node.name, endpoints, machine)?;
            Ok(Configs { node, unpatched, ours: blueprint.config(secrets, &node.name, endpoints, machine)? })
        };
        nodes.into_iter().map(of_node).collect()
    }
}

struct Configs<'a> {
    node: &'a LiveNode,
    unpatched: MachineConfig,
    ours: MachineConfig,
}

/// Whether it takes anything out of service, adds a machine, or points Argo CD at something else.
fn is_grave(Change { action, kind, reboots, .. }: &Change) -> bool {
    *reboots
        || matches!(action, Action::Delete | Action::Replace)
        || matches!((action, *kind), (Action::Create, "config" | "etcd") | (Action::Update, "application"))
}
