use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterName, Error, Problems, Result};

use super::file::{self, FleetFile};
use super::together::Failures;
use super::waves::{self, Wave, unknown};
use super::{fingerprint, overrides};
use crate::blueprint::Blueprint;
use crate::definition::only_document;
use crate::files::read_text;
use crate::{Definition, Registry};

const MAX_CLUSTERS: usize = 500;
/// Of a cluster in a wave. An empty wave counts as one.
const MAX_MENTIONS: usize = 5000;
/// Each cluster has a copy of the base.
const MAX_BASE_COPIES_BYTES: usize = 64 << 20;

/// A fleet file that has been read, with its base.
#[derive(Clone)]
pub struct FleetDefinition {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) members: BTreeMap<ClusterName, Member>,
    pub(super) waves: Vec<Wave>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub definition: Definition,
    /// The digest of its keys as they are written, which is the same in every checkout.
    pub keys: String,
}

/// The two files, parsed.
struct Source {
    root: Node,
    file: FleetFile,
    folder: PathBuf,
    /// With its folder.
    base: Option<(Node, PathBuf)>,
}

impl FleetDefinition {
    /// `provider` overrides every member's. The error holds every problem that was found.
    pub fn load(path: impl AsRef<Path>, registry: &Registry, provider: Option<&str>) -> Result<Self> {
        let (path, mut problems, mut failures) = (path.as_ref(), Problems::default(), Failures::default());
        let source = Source::read(path, &mut problems)?;
        let mut members = BTreeMap::new();
        for name in source.file.clusters.keys() {
            let member = source.member(name, registry, provider).and_then(|read| failures.check(name, read));
            members.extend(member.map(|member| (name.clone(), member)));
        }
        let waves = waves::read(&source.file.waves, &source.root, &members, &source.folder, &mut problems);
        check_distinct(&members, &source.root, &mut problems);
        if !problems.is_empty() || !failures.is_empty() {
            // The rest is checked too, so that one pass over the files mends them.
            problems.check(waves::find_checks(&waves));
            for (name, Member { definition, .. }) in &members {
                failures.check(name, Blueprint::new(definition, None, "factory.invalid"));
            }
        }
        problems.check(failures.finish());
        let name = source.file.name.map_or_else(|| name_of(path), |name| name.0);
        problems.finish_with(Some(Self { name, folder: source.folder, members, waves }))
    }

    /// One member. Mistakes in the others and in the waves do not stand in its way.
    pub fn load_member(
        path: impl AsRef<Path>,
        registry: &Registry,
        provider: Option<&str>,
        name: &str,
    ) -> Result<Definition> {
        let mut problems = Problems::default();
        let source = Source::read(path.as_ref(), &mut problems)?;
        let names = || source.file.clusters.keys();
        let found = names().find(|known| known.as_str() == name);
        let name = problems.check(found.ok_or_else(|| unknown("cluster", name, names().map(ClusterName::as_str))));
        let member = name.and_then(|name| problems.check(source.member(name, registry, provider)?));
        problems.finish_with(member.map(|member| member.definition))
    }

    /// Whether there is a fleet file at the path, and not a cluster file or something else.
    #[doc(hidden)]
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        // A pipe can be read only once.
        path.as_ref().is_file() && parse(path.as_ref()).is_ok_and(|root| is_fleet(&root))
    }

    /// The JSON Schema of the fleet file.
    pub fn schema(registry: &Registry) -> serde_json::Value {
        file::schema(registry.schema())
    }

    /// Its `name`, or else the file's without the extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its clusters, by name.
    pub fn members(&self) -> impl Iterator<Item = &Definition> {
        self.members.values().map(|member| &member.definition)
    }

    /// A host in the base is every member's, and yet it can lead to only one of them.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut sharers = BTreeMap::<_, Vec<_>>::new();
        for (name, Member { definition, .. }) in &self.members {
            if let Some(host) = &definition.spec().endpoint.host {
                sharers.entry(host.to_string()).or_default().push(name.as_str());
            }
        }
        let shared = sharers.into_iter().filter(|(_, names)| names.len() > 1);
        let effect = "so their kubeconfigs and checks may reach the wrong cluster";
        shared.map(|(host, names)| format!("{}: all have `endpoint.host` {host}, {effect}", names.join(", "))).collect()
    }
}

impl Source {
    fn read(path: &Path, problems: &mut Problems) -> Result<Self> {
        let root = parse(path)?;
        if !is_fleet(&root) {
            let error = Error::input(format!("{} is not a fleet file: it has no `clusters`", path.display()));
            return Err(error.with_hint("name one with -f. A cluster file is applied by `up`, and takes no --cluster"));
        }
        let clusters = root.get("clusters").map_or(0, |clusters| clusters.entries().len());
        if clusters > MAX_CLUSTERS {
            let error = Error::input(format!("{clusters} clusters are past the limit of {MAX_CLUSTERS}"));
            return Err(error.at(root.place_of(&["clusters"])));
        }
        let waves = root.get("waves").map(Node::items).unwrap_or_default().iter();
        let mentions: usize = waves.map(|wave| wave.get("clusters").map_or(0, |it| it.items().len()).max(1)).sum();
        if mentions > MAX_MENTIONS {
            let error = Error::input(format!("the waves' {mentions} entries are past the limit of 5,000"));
            return Err(error.at(root.place_of(&["waves"])));
        }
        let Some(file) = root.salvage::<FleetFile>(problems) else {
            return std::mem::take(problems).finish_with(None);
        };
        for key in ["apiVersion", "base", "clusters"].into_iter().filter(|key| root.get(key).is_none_or(Node::is_null))
        {
            problems.add(Error::input(format!("the key `{key}` is required")).at(root.place_of(&[key])));
        }
        let folder = folder_of(path);
        let base = file.base.as_ref().and_then(|base| {
            let path = folder.join(base);
            let tree =
                problems.check(parse_base(&path, clusters).map_err(|error| error.at(root.place_of(&["base"]))))?;
            Some((tree, folder_of(&path)))
        });
        Ok(Self { root, file, folder, base })
    }

    /// `None` if the base could not be read.
    fn member(&self, name: &ClusterName, registry: &Registry, provider: Option<&str>) -> Option<Result<Member>> {
        let ((base, base_folder), own) = (self.base.as_ref()?, self.file.clusters.get(name)?);
        let (place, mut problems) = (self.root.place_of(&["clusters", name.as_str()]), Problems::default());
        let mut tree = overrides::member(base, name, place, own, &mut problems);
        let keys = fingerprint::of_tree(&tree);
        if *base_folder != self.folder {
            let own = overrides::anchored(own, &problems.check(absolute(&self.folder)).unwrap_or_default(), &[]);
            tree = overrides::member(base, name, place, &own, &mut problems);
        }
        let definition = problems.check(Definition::from_tree(tree, base_folder, registry, provider));
        Some(problems.finish_with(definition.map(|definition| Member { definition, keys })))
    }
}

/// Two members must not take each other's resources or machines for their own.
fn check_distinct(members: &BTreeMap<ClusterName, Member>, root: &Node, problems: &mut Problems) {
    let mut owners = BTreeMap::new();
    for (name, Member { definition, .. }) in members {
        let spec = definition.spec();
        let listed = definition.plugin.listed_nodes(spec.file(), &mut Problems::default()).unwrap_or_default();
        let machines = listed.iter().map(|node| format!("the machine at {}", node.address));
        let mut claims = machines.chain([format!("the names that start with {}- on {}", name.prefix(), spec.provider)]);
        let shared =
            claims.find_map(|claim| Some((owners.insert(claim.clone(), name).filter(|it| *it != name)?, claim)));
        if let Some((other, claim)) = shared {
            let error = Error::input(format!("{other} and {name} would be the same cluster: both have {claim}"));
            problems.add(error.at(root.place_of(&["clusters", name.as_str()])));
        }
    }
}

fn parse(path: &Path) -> Result<Node> {
    only_document(&path.display().to_string(), &read_text(path)?)
}

fn parse_base(path: &Path, clusters: usize) -> Result<Node> {
    let base = parse(path)?;
    if base.size().saturating_mul(clusters) > MAX_BASE_COPIES_BYTES {
        let error = Error::input(format!("{clusters} copies of the base are past the limit of 64 MiB"));
        return Err(error.with_hint("move its patches into files"));
    }
    Ok(base)
}

fn is_fleet(root: &Node) -> bool {
    ["base", "clusters", "waves"].iter().any(|key| root.get(key).is_some())
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(Path::new("")).to_owned()
}

pub(super) fn absolute(folder: &Path) -> Result<PathBuf> {
    std::path::absolute(folder.join("."))
        .map_err(|cause| Error::permanent(format!("cannot find the current folder: {cause}")))
}

/// It becomes part of a path in the store.
fn name_of(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-")
}
