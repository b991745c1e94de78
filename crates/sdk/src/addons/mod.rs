//! What goes into Kubernetes before Argo CD: our add-ons, the provider's and the user's, each as the file shapes it.

mod approver;
mod checks;
mod cilium;
mod manifests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use talos_cloud_core::spec::{AddonEntry, AddonSource, PodSecurity, Role};
use talos_cloud_core::{Addon, BuiltIn, Chart, ClusterSpec, Error, Place, Problems, Result};
use talos_cloud_kube::Release;
use talos_cloud_talos::Secrets;

pub(crate) use self::checks::{advice, check_config, check_layout, refusals};
pub(crate) use self::cilium::{chart_version as cilium_version, check_upgrade as check_cilium_upgrade};
pub(crate) use self::manifests::Manifests;
use crate::Definition;
use crate::blueprint::Blueprint;

const PROMETHEUS_REPOSITORY: &str = "https://prometheus-community.github.io/helm-charts";

/// One thing to install. A built-in add-on may consist of several.
#[derive(Clone)]
pub(crate) struct Item {
    pub content: Content,
    /// What `after` calls it.
    pub name: String,
    pub after: BTreeSet<String>,
    pub is_early: bool,
    pub hand_over: bool,
    /// A namespace to prepare, where Helm's way of making it is not enough.
    pub namespace: Option<(String, Option<PodSecurity>)>,
    /// Where the file has shaped it, and so may be at fault.
    pub place: Option<Place>,
}

#[derive(Clone)]
pub(crate) enum Content {
    Release(Arc<Release>),
    Manifests(Arc<Manifests>),
}

impl Content {
    fn release(addon: Addon) -> Result<Self> {
        Release::new(addon).map(|release| Self::Release(Arc::new(release)))
    }
}

/// What the file brings from the disk.
#[derive(Clone)]
pub(crate) struct Listed {
    items: Vec<Item>,
    folder: PathBuf,
}

impl Listed {
    pub fn load(definition: &Definition, problems: &mut Problems) -> Self {
        let folder = definition.folder.clone();
        let entries = definition.spec.addons.entries.iter().filter(|entry| entry.enabled != Some(false));
        let load = |entry: &AddonEntry| problems.check(load(entry, &folder).map_err(|error| error.at(&entry.place)))?;
        Self { items: entries.filter_map(load).collect(), folder }
    }
}

fn load(entry: &AddonEntry, folder: &Path) -> Result<Option<Item>> {
    let content = match &entry.source {
        AddonSource::BuiltIn { chart, .. } => {
            return chart.iter().try_for_each(|path| local_chart(folder, path).map(drop)).map(|()| None);
        }
        AddonSource::Chart(addon) => {
            let mut addon = addon.clone();
            if let Chart::Local(path) = &addon.chart {
                addon.chart = local_chart(folder, path)?;
            }
            Content::release(addon)?
        }
        AddonSource::Manifests { paths, urls, namespace } => {
            Content::Manifests(Arc::new(Manifests::load(folder, paths, urls, namespace.as_deref())?))
        }
    };
    let is_prepared = entry.pod_security.is_some() || matches!(content, Content::Manifests(_));
    let namespace = entry.namespace().filter(|_| is_prepared).map(|name| (name.to_owned(), entry.pod_security));
    Ok(Some(Item { namespace, place: Some(entry.place.clone()), ..Item::of(entry, content) }))
}

fn local_chart(folder: &Path, path: &Path) -> Result<Chart> {
    let path = folder.join(path);
    match path.is_file() || path.join("Chart.yaml").is_file() {
        true => Ok(Chart::Local(path)),
        false => Err(Error::input(format!("there is no chart at {}", path.display()))),
    }
}

impl Item {
    /// A release that no entry under `addons` governs.
    pub fn plain(addon: Addon, place: Option<Place>) -> Result<Self> {
        let name = addon.release.clone();
        let (content, after) = (Content::release(addon)?, BTreeSet::new());
        Ok(Self { content, name, after, is_early: false, hand_over: false, namespace: None, place })
    }

    fn of(entry: &AddonEntry, content: Content) -> Self {
        let (name, after) = (entry.name.clone(), entry.after.clone());
        Self {
            content,
            name,
            after,
            is_early: entry.is_early,
            hand_over: entry.hand_over,
            namespace: None,
            place: None,
        }
    }

    pub fn addon(&self) -> Option<&Addon> {
        match &self.content {
            Content::Release(release) => Some(&release.addon),
            Content::Manifests(_) => None,
        }
    }

    /// Its kind and name in plans and events.
    pub fn title(&self) -> (&'static str, &str) {
        self.addon().map_or(("manifests", &self.name), |addon| ("release", &addon.release))
    }

    /// Where it comes from.
    pub fn origin(&self) -> String {
        match &self.content {
            Content::Release(release) => match &release.addon.chart {
                Chart::Published { name, version, .. } => format!("{name} {version}"),
                Chart::Embedded { name, version, .. } => format!("{name} {version}"),
                Chart::Local(path) => path.display().to_string(),
            },
            Content::Manifests(manifests) => manifests.origin.clone(),
        }
    }
}

/// Everything that is switched on, each after what it needs. `of_provider` are the platform's own.
pub(crate) fn assemble(blueprint: &Blueprint, of_provider: &[Addon]) -> Result<Vec<Item>> {
    let (wanted, listed) = (&blueprint.spec.addons, &blueprint.listed_addons);
    let mut items: Vec<Item> = Vec::new();
    for addon in shared(blueprint)?.into_iter().chain(of_provider.iter().cloned()) {
        match addon.part_of.and_then(|built_in| wanted.entry(built_in)) {
            None => items.push(Item::plain(addon, None)?),
            Some(entry) if entry.enabled == Some(false) => {}
            Some(entry) if items.iter().any(|item| item.name == entry.name) => {
                items.push(Item::of(entry, Content::release(addon)?));
            }
            Some(entry) => items.push(shape(addon, entry, &listed.folder).map_err(|error| error.at(&entry.place))?),
        }
    }
    for item in &listed.items {
        if let Some((other, place)) = items.iter().find(|it| it.title() == item.title()).zip(item.place.as_ref()) {
            let error = Error::input(format!("`{}` installs a release named {} already", other.name, item.name));
            return Err(error.at(place).with_hint("give that add-on your `version` and `values`, or switch it off"));
        }
    }
    items.extend(listed.items.iter().cloned());
    items.sort_by_key(|item| (!item.is_early, item.after.len()));
    Ok(items)
}

/// The built-in add-ons that are the same on every provider.
fn shared(blueprint: &Blueprint) -> Result<Vec<Addon>> {
    let (spec, mut addons) = (&blueprint.spec, Vec::new());
    if spec.addons.wants(BuiltIn::PrometheusCrds) == Some(true) {
        let chart = "prometheus-operator-crds";
        addons.push(Addon::published(BuiltIn::PrometheusCrds, PROMETHEUS_REPOSITORY, chart, "29.0.0", json!({})));
    }
    if let Some((version, node)) = blueprint.versions.cilium_chart.clone().zip(spec.control_planes().next()) {
        let config = blueprint.config(&Secrets::placeholder(), node, &blueprint.example_endpoints(), None)?;
        addons.push(cilium::addon(spec, &blueprint.layout, &config, version));
    }
    addons.extend(approver::is_on(spec).then(|| approver::addon(spec)));
    Ok(addons)
}

fn shape(mut addon: Addon, entry: &AddonEntry, folder: &Path) -> Result<Item> {
    let mut place = None;
    if let AddonSource::BuiltIn { version, chart, values } = &entry.source {
        match (&mut addon.chart, version, chart) {
            (ours, _, Some(path)) => *ours = local_chart(folder, path)?,
            (Chart::Published { version: ours, .. }, Some(version), _) => {
                version.trim_start_matches(['v', 'V']).clone_into(ours);
            }
            (_, Some(_), _) => {
                let error = Error::input(format!("the chart of {} is built in, with one version", addon.release));
                return Err(error.with_hint("choose the image through `values`, or give a local `chart`"));
            }
            (_, None, None) => {}
        }
        addon.merge_values(Value::Object(values.clone()));
        place = (version.is_some() || chart.is_some() || !values.is_empty()).then(|| entry.place.clone());
    }
    Ok(Item { place, ..Item::of(entry, Content::release(addon)?) })
}

pub(crate) fn may_bring_cni(spec: &ClusterSpec) -> bool {
    let is_users = |entry: &&AddonEntry| !matches!(entry.source, AddonSource::BuiltIn { .. });
    let mut of_user = spec.addons.entries.iter().filter(is_users);
    spec.addons.has_cilium() || of_user.any(|entry| entry.is_early && entry.enabled != Some(false))
}

/// What the add-ons need in a node's config.
pub(crate) fn patches(spec: &ClusterSpec, role: Role) -> Vec<Value> {
    let mut patches = Vec::new();
    patches.extend((spec.addons.has_cilium() && role == Role::ControlPlane).then(cilium::patch));
    patches.extend(approver::is_on(spec).then(|| approver::patch(role)));
    patches
}
