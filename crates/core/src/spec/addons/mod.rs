//! What the file says of add-ons: the built-in ones, and the user's charts and manifests.

mod keys;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(super) use self::keys::AddonKeys;
use self::keys::{BuiltInKeys, ChartKeys, CiliumKeys, ManifestKeys, Switch};
pub use self::keys::{PodSecurity, RemoteUrl};
use crate::name::is_dns_label;
use crate::yaml::Node;
use crate::{Addon, BuiltIn, Chart, Error, Place, Problems, Result};

/// Helm's limit.
const LONGEST_NAME: usize = 53;
const MAX_OWN_ADDONS: usize = 200;

/// What the file says under `addons`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addons {
    /// All false unless Cilium is on.
    #[doc(hidden)]
    pub cilium: CiliumOptions,
    /// Every built-in add-on, mentioned or not, and then the user's.
    #[doc(hidden)]
    pub entries: Vec<AddonEntry>,
}

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct CiliumOptions {
    pub wire_guard: bool,
    pub native_routing: bool,
    pub service_monitors: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct AddonEntry {
    pub name: String,
    /// `None` leaves it to the default.
    pub enabled: Option<bool>,
    pub hand_over: bool,
    /// All that comes before it, directly or not.
    pub after: BTreeSet<String>,
    /// Nodes may need it to become usable, so it cannot wait for them.
    pub is_early: bool,
    pub pod_security: Option<PodSecurity>,
    pub source: AddonSource,
    pub place: Place,
}

/// Paths are as the file has them.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum AddonSource {
    BuiltIn { version: Option<String>, chart: Option<PathBuf>, values: Map<String, Value> },
    Chart(Addon),
    Manifests { paths: Vec<PathBuf>, urls: Vec<RemoteUrl>, namespace: Option<String> },
}

/// The keys that every entry has.
#[derive(Default)]
struct Common {
    enabled: Option<bool>,
    hand_over: bool,
    after: Vec<String>,
}

impl Addons {
    /// Whether it is switched on or off. `None` leaves it to the default.
    pub fn wants(&self, addon: BuiltIn) -> Option<bool> {
        self.entry(addon)?.enabled
    }

    /// Whether Cilium takes the place of Flannel.
    pub fn has_cilium(&self) -> bool {
        self.wants(BuiltIn::Cilium) == Some(true)
    }

    #[doc(hidden)]
    pub fn entry(&self, addon: BuiltIn) -> Option<&AddonEntry> {
        self.entries.iter().find(|entry| entry.name == addon.key())
    }

    pub(super) fn read(mut keys: AddonKeys, root: &Node, problems: &mut Problems) -> Self {
        let own = keys.charts.len() + keys.manifests.len();
        if own > MAX_OWN_ADDONS {
            let error = Error::input(format!("{own} charts and manifests are past the limit of {MAX_OWN_ADDONS}"));
            problems.add(error.at(root.place_of(&["addons"])).with_hint("leave them to Argo CD"));
            (keys.charts, keys.manifests) = Default::default();
        }
        let (common, cilium) = Switch::open(keys.cilium, CiliumKeys::common);
        let CiliumKeys { version, chart, values, wire_guard, native_routing, service_monitors, .. } = cilium;
        let options = CiliumOptions { wire_guard, native_routing, service_monitors };
        let cilium = if common.enabled == Some(true) { options } else { CiliumOptions::default() };
        let mut built_in = vec![(BuiltIn::Cilium, common, version, chart, values)];
        for (addon, switch) in [
            (BuiltIn::PrometheusCrds, keys.prometheus_crds),
            (BuiltIn::CloudController, keys.cloud_controller),
            (BuiltIn::CertificateApprover, keys.certificate_approver),
            (BuiltIn::Csi, keys.csi),
            (BuiltIn::Autoscaler, keys.autoscaler),
        ] {
            let (common, BuiltInKeys { version, chart, values, .. }) = Switch::open(switch, BuiltInKeys::common);
            built_in.push((addon, common, version, chart, values));
        }

        let mut addons = Self { cilium, entries: Vec::new() };
        for (addon, common, version, chart, values) in built_in {
            let place = root.place_of(&["addons", addon.key()]);
            if version.is_some() && chart.is_some() {
                problems.add(Error::input("give `chart` or `version`, not both").at(place));
            }
            let source = AddonSource::BuiltIn { version: version.map(|version| version.0), chart, values };
            addons.entries.push(AddonEntry::new(addon.key(), common, source, place));
        }
        for (name, keys) in keys.charts.into_iter().filter(|(name, _)| is_whole::<ChartKeys>(root, "charts", name)) {
            let place = root.place_of(&["addons", "charts", &name]);
            let entry = addons.check_name(&name).and_then(|()| AddonEntry::of_chart(&name, keys, place));
            addons.entries.extend(problems.check(entry.map_err(|error| error.at(place))));
        }
        let manifests =
            keys.manifests.into_iter().filter(|(name, _)| is_whole::<ManifestKeys>(root, "manifests", name));
        for (name, keys) in manifests {
            let place = root.place_of(&["addons", "manifests", &name]);
            let entry = addons.check_name(&name).and_then(|()| AddonEntry::of_manifests(&name, keys, place));
            addons.entries.extend(problems.check(entry.map_err(|error| error.at(place))));
        }
        addons.follow_switches(problems);
        addons.check_levels(problems);
        order::resolve(&mut addons.entries, root, problems);
        addons
    }

    fn check_name(&self, name: &str) -> Result<()> {
        if name == "argocd" || self.entries.iter().any(|entry| entry.name == name) {
            Err(Error::input(format!("another add-on has the name `{name}`")))
        } else if !is_dns_label(name) || name.len() > LONGEST_NAME {
            Err(Error::input(format!(
                "an add-on's name is up to {LONGEST_NAME} lower-case letters, digits and inner hyphens"
            )))
        } else {
            Ok(())
        }
    }

    /// Sets the defaults that follow from other add-ons.
    fn follow_switches(&mut self, problems: &mut Problems) {
        let lacks_controller = self.wants(BuiltIn::CloudController) == Some(false);
        for entry in &mut self.entries {
            if entry.is(BuiltIn::PrometheusCrds) && self.cilium.service_monitors {
                entry.enabled.get_or_insert(true);
            }
            if lacks_controller
                && (entry.is(BuiltIn::Csi) || entry.is(BuiltIn::Autoscaler))
                && *entry.enabled.get_or_insert(false)
            {
                problems.add(Error::input(format!("`{}` needs `cloudController`", entry.name)).at(&entry.place));
            }
        }
    }

    fn check_levels(&self, problems: &mut Problems) {
        let mut levels = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.enabled != Some(false)) {
            let Some((namespace, level)) = entry.namespace().zip(entry.pod_security) else { continue };
            let (other, theirs) = *levels.entry(namespace).or_insert((&entry.name, level));
            if theirs != level {
                let problem = format!("`{other}` gives the namespace {namespace} another `podSecurity`");
                problems.add(Error::input(problem).at(&entry.place));
            }
        }
    }
}

/// A key with a mistake has been reported and left out, and would be reported again as missing.
fn is_whole<T: DeserializeOwned>(root: &Node, group: &str, name: &str) -> bool {
    root.get("addons").and_then(|addons| addons.get(group)?.get(name)).is_none_or(|entry| entry.read::<T>().is_ok())
}

impl AddonEntry {
    /// The namespace that one of the user's add-ons asks for.
    pub fn namespace(&self) -> Option<&str> {
        match &self.source {
            AddonSource::BuiltIn { .. } => None,
            AddonSource::Chart(addon) => Some(&addon.namespace),
            AddonSource::Manifests { namespace, .. } => namespace.as_deref(),
        }
    }

    fn is(&self, addon: BuiltIn) -> bool {
        self.name == addon.key()
    }

    fn new(name: &str, Common { enabled, hand_over, after }: Common, source: AddonSource, place: &Place) -> Self {
        let (name, after, place) = (name.to_owned(), after.into_iter().collect(), place.clone());
        Self { name, enabled, hand_over, after, is_early: false, pod_security: None, source, place }
    }

    fn of_chart(release: &str, keys: ChartKeys, place: &Place) -> Result<Self> {
        let common = keys.common();
        let chart = match (keys.chart, keys.repository, keys.version) {
            (Some(path), None, None) if keys.name.is_none() => Chart::Local(path),
            (Some(_), ..) => {
                let error = Error::input("`chart` is a local path, so it takes no `repository`, `name` or `version`");
                return Err(error.with_hint("a chart in a repository is chosen by `name`"));
            }
            (None, Some(repository), Some(version)) => {
                let name = keys.name.unwrap_or_else(|| release.to_owned());
                let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
                if !name.starts_with(|first: char| first.is_ascii_alphanumeric()) || !name.bytes().all(is_word) {
                    return Err(Error::input("`name` is the chart's own name, with no repository before it"));
                }
                let repository = repository.as_url().as_str().trim_end_matches('/').to_owned();
                Chart::Published { repository, name, version: version.0 }
            }
            (None, ..) => return Err(Error::input("a chart needs `repository` and `version`, or a local `chart`")),
        };
        let namespace = keys.namespace.as_ref().map_or(release, |namespace| &namespace.0);
        let source = AddonSource::Chart(Addon::new(release, namespace, chart, Value::Object(keys.values)));
        Ok(Self { is_early: keys.early, pod_security: keys.pod_security, ..Self::new(release, common, source, place) })
    }

    fn of_manifests(name: &str, keys: ManifestKeys, place: &Place) -> Result<Self> {
        let common = keys.common();
        let ManifestKeys { paths, urls, namespace, pod_security, early, .. } = keys;
        if paths.is_empty() && urls.is_empty() {
            return Err(Error::input("manifests need `paths` or `urls`"));
        }
        if urls.iter().any(|url| url.as_url().scheme() == "oci") {
            return Err(Error::input("manifests come from https:// URLs, not from a registry"));
        }
        if pod_security.is_some() && namespace.is_none() {
            return Err(Error::input("`podSecurity` needs `namespace`"));
        }
        let source = AddonSource::Manifests { paths, urls, namespace: namespace.map(|namespace| namespace.0) };
        Ok(Self { is_early: early, pod_security, ..Self::new(name, common, source, place) })
    }
}
