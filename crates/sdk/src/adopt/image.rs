//! What the nodes have booted, so that an upgrade keeps their extensions, their overlay or their own installer.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_core::{ClusterSpec, Environment, Error, Layout, Result, yaml};
use talos_cloud_http::Dialer;
use talos_cloud_talos::Schematic;
use talos_cloud_talos_api::Factory;

use super::heritage::{EVERY_NODE, node_scope};
use super::search::{Live, LiveNode};

/// A schematic that the file's keys can stand for.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Recipe {
    extra_kernel_args: Vec<String>,
    system_extensions: Extensions,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Extensions {
    official_extensions: BTreeSet<String>,
}

pub(super) struct Images<'a> {
    live: &'a Live,
    registry: String,
    /// By schematic id, for those that are no more than a recipe.
    recipes: BTreeMap<String, Recipe>,
}

impl<'a> Images<'a> {
    pub async fn read(live: &'a Live, environment: &Environment) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Whole {
            customization: Recipe,
        }

        let (factory, dialer) = (Factory::new(environment)?, Dialer::new(environment)?);
        let mut recipes = BTreeMap::from([(plain(), Recipe::default())]);
        let ids: BTreeSet<_> = live.nodes.iter().filter_map(schematic_of).filter(|id| *id != plain()).collect();
        for id in ids {
            let read = |text: String| yaml::parse("the schematic", &text).ok()?.first()?.read::<Whole>().ok();
            recipes.extend(factory.schematic(&dialer, &id).await?.and_then(read).map(|it| (id, it.customization)));
        }
        Ok(Self { live, registry: factory.registry().to_owned(), recipes })
    }

    /// The recipe that most nodes have.
    pub fn describe(&self, spec: &ClusterSpec, keys: &mut Value) -> Result<()> {
        let recipes: Vec<_> = self.live.nodes.iter().filter_map(|node| self.recipe_of(node)).collect();
        let is_booted = |name: &String| {
            let mut loaded = self.live.nodes.iter().flat_map(|node| &node.examined.extensions.names);
            recipes.iter().any(|recipe| recipe.system_extensions.official_extensions.contains(name))
                || loaded.any(|short| name.rsplit('/').next() == Some(short))
        };
        if let Some(lacking) = spec.extensions.iter().find(|name| !is_booted(name)) {
            let error =
                Error::refused(format!("no node has the extension {lacking}, so the next `up` would upgrade all"));
            return Err(error.at(spec.place_of(&["talos", "extensions"])).with_hint("add it after the adoption"));
        }
        let Some(usual) = recipes.iter().max_by_key(|one| recipes.iter().filter(|other| other == one).count()) else {
            return Ok(());
        };
        if !usual.system_extensions.official_extensions.is_empty() {
            keys["talos"]["extensions"] = json!(usual.system_extensions.official_extensions);
        }
        if !usual.extra_kernel_args.is_empty() {
            keys["talos"]["kernelArgs"] = json!(usual.extra_kernel_args);
        }
        Ok(())
    }

    /// By scope, the repository of each installer that the file's would not stand for.
    pub fn installers(&self, spec: &ClusterSpec, layout: &Layout, notes: &mut Vec<String>) -> BTreeMap<String, String> {
        let system_extensions = Extensions { official_extensions: spec.extensions.iter().cloned().collect() };
        let ours = Recipe { extra_kernel_args: spec.kernel_args.clone(), system_extensions };
        let own =
            self.live.nodes.iter().filter_map(|node| Some((&node.name, self.own_installer(node, &ours, layout)?)));
        let own: BTreeMap<_, _> = own.collect();
        let is_unknown = |node: &&LiveNode| schematic_of(node).is_none() && !own.contains_key(&node.name);
        notes.extend(self.live.nodes.iter().filter(is_unknown).map(|LiveNode { name, examined, .. }| {
            let extensions = examined.extensions.names.join(", ");
            format!("{name} has {extensions} from an image of its own: an upgrade keeps only `talos.extensions`")
        }));
        let repositories: BTreeSet<_> = own.values().collect();
        for repository in &repositories {
            let names: Vec<_> = own.iter().filter(|(_, it)| it == repository).map(|(name, _)| name.as_str()).collect();
            notes.push(format!(
                "{} will be upgraded with {repository}, whatever `talos.extensions` says",
                names.join(", ")
            ));
        }
        match repositories.first() {
            Some(only) if repositories.len() == 1 && own.len() == self.live.nodes.len() => {
                BTreeMap::from([(EVERY_NODE.to_owned(), (*only).clone())])
            }
            _ => own.iter().map(|(name, repository)| (node_scope(name), repository.clone())).collect(),
        }
    }

    fn own_installer(&self, node: &LiveNode, ours: &Recipe, layout: &Layout) -> Option<String> {
        let image = node.config.installer().split('@').next().unwrap_or_default();
        let repository = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name);
        let of_platform = format!("{}-installer", layout.platform);
        // The config names what was installed first, and the node knows what it has been upgraded to since.
        let (start, is_stock) = match repository.rsplit_once('/') {
            Some((start, id)) if id.len() == plain().len() => (
                start.to_owned(),
                start.rsplit('/').next().is_some_and(|name| name == "installer" || name == of_platform),
            ),
            Some((start, "installer")) if start.ends_with("/siderolabs") => {
                (format!("{}/{of_platform}", self.registry), true)
            }
            None if repository.is_empty() => (format!("{}/{of_platform}", self.registry), true),
            _ => return Some(repository.to_owned()),
        };
        schematic_of(node).filter(|_| !is_stock || self.recipe_of(node) != Some(ours)).map(|id| format!("{start}/{id}"))
    }

    fn recipe_of(&self, node: &LiveNode) -> Option<&Recipe> {
        self.recipes.get(&schematic_of(node)?)
    }
}

/// A note for each schematic that nodes have booted and that the file's own installer is not built from.
pub(super) fn losses_with(installer: &str, live: &Live) -> impl Iterator<Item = String> {
    let ids: BTreeSet<_> = live.nodes.iter().filter_map(schematic_of).collect();
    ids.into_iter().filter(|id| *id != plain() && !installer.contains(id)).map(|id| {
        format!("nodes run the schematic {id}, and the file's installer is another: an upgrade may lose extensions")
    })
}

/// Talos's own releases have none, and amount to the plain one.
fn schematic_of(node: &LiveNode) -> Option<String> {
    let extensions = &node.examined.extensions;
    extensions.schematic.clone().or_else(|| extensions.names.is_empty().then(plain))
}

fn plain() -> String {
    Schematic::new(&[], &[]).id()
}
