use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use talos_cloud_core::yaml::Node;
use talos_cloud_core::{ClusterName, ClusterSpec, Error, Plugin, Problems, Result, yaml};

use crate::Registry;
use crate::adopt::Heritage;
use crate::blueprint::Blueprint;
use crate::files::read_text;

/// What is wanted of a cluster: a file that has been read, or keys that were set in code, with their provider.
///
/// Its patches are read only by what needs them, so a cluster can be inspected or deleted after they have gone.
#[derive(Clone)]
pub struct Definition {
    pub(crate) spec: Arc<ClusterSpec>,
    pub(crate) plugin: Arc<dyn Plugin>,
    /// Where the file's relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) heritage: Option<Arc<Heritage>>,
    /// The file without its heritage, and what it was read with.
    written: Arc<(Node, Registry)>,
}

impl Definition {
    /// Reads a cluster file. `provider` overrides the file's. The error holds every problem that was found.
    pub fn load(path: impl AsRef<Path>, registry: &Registry, provider: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        let root = only_document(&path.display().to_string(), &read_text(path)?)?;
        Self::from_tree(root, path.parent().unwrap_or(Path::new("")), registry, provider)
    }

    /// Reads the text of a cluster file, as if that stood in `folder`.
    pub fn from_yaml(text: &str, folder: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        let root = only_document("the definition", text.trim_start_matches('\u{feff}'))?;
        Self::from_tree(root, folder.as_ref(), registry, None)
    }

    /// `folder` is where the tree's relative paths start.
    pub(crate) fn from_tree(root: Node, folder: &Path, registry: &Registry, provider: Option<&str>) -> Result<Self> {
        let heritage = Heritage::beside(&root, folder, provider, registry.is_rehearsal)?;
        Self::from_parts(Arc::new((root, registry.clone())), heritage, folder, provider)
    }

    /// The same file, as [`Registry::for_rehearsal`] would have read it.
    #[doc(hidden)]
    pub fn for_rehearsal(&self) -> Result<Self> {
        let (file, registry) = &*self.written;
        let again = Self::from_tree(file.clone(), &self.folder, &registry.for_rehearsal(), Some(self.provider()))?;
        self.spec.only_region.iter().try_fold(again, |again, region| again.only_in(region))
    }

    pub(crate) fn is_rehearsal(&self) -> bool {
        self.written.1.is_rehearsal
    }

    /// The same file with another heritage.
    pub(crate) fn inheriting(&self, heritage: Option<Heritage>) -> Result<Self> {
        Self::from_parts(self.written.clone(), heritage, &self.folder, Some(&self.spec.provider))
    }

    fn from_parts(
        written: Arc<(Node, Registry)>,
        heritage: Option<Heritage>,
        folder: &Path,
        provider: Option<&str>,
    ) -> Result<Self> {
        let (file, registry) = &*written;
        let root = heritage.as_ref().map_or_else(|| file.clone(), |heritage| heritage.complete(file));
        let mut problems = Problems::default();
        let chosen = provider.or_else(|| root.get("provider")?.text()).and_then(|name| registry.plugin(name).ok());
        let spec = ClusterSpec::read(root, provider, registry.names(), chosen.as_deref(), &mut problems);
        let definition = spec.and_then(|mut spec| {
            let plugin = registry.plugin(&spec.provider).map_err(|error| match provider {
                Some(_) => error,
                None => error.at(spec.place_of(&["provider"])),
            });
            spec.argocd.chart = spec.argocd.chart.map(|chart| folder.join(chart));
            let (folder, heritage, written) = (folder.to_owned(), heritage.map(Arc::new), written.clone());
            Some(Self { plugin: problems.check(plugin)?, spec: Arc::new(spec), folder, heritage, written })
        });
        if let Some(definition) = definition.as_ref().filter(|_| !problems.is_empty()) {
            // The rest is checked too, so that one pass over the file mends it.
            problems.check(Blueprint::new(definition, None, "factory.invalid"));
        }
        problems.finish_with(definition)
    }

    /// Limits `plan` and `up` to one of the file's regions.
    pub fn only_in(mut self, region: &str) -> Result<Self> {
        let known: BTreeSet<_> = self.spec.pools.iter().filter_map(|pool| pool.region.as_deref()).collect();
        if !known.contains(region) {
            let hint = match known.is_empty() {
                true => "it is not spread over regions".to_owned(),
                false => format!("it has: {}", Vec::from_iter(known).join(", ")),
            };
            return Err(Error::input(format!("the file has no region `{region}`")).with_hint(hint));
        }
        Arc::make_mut(&mut self.spec).only_region = Some(region.to_owned());
        Ok(self)
    }

    /// The cluster's name.
    pub fn name(&self) -> &ClusterName {
        &self.spec.name
    }

    /// The name of its provider.
    pub fn provider(&self) -> &str {
        &self.spec.provider
    }

    /// The definition as a provider reads it, for a provider's own tests.
    pub fn spec(&self) -> &ClusterSpec {
        &self.spec
    }
}

/// Its keys may hold secrets.
impl std::fmt::Debug for Definition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Definition")
            .field("name", self.name())
            .field("provider", &self.provider())
            .finish_non_exhaustive()
    }
}

/// The one YAML document of the text. `file` names it in errors.
pub(crate) fn only_document(file: &str, text: &str) -> Result<Node> {
    let mut documents = yaml::parse(file, text)?.into_iter();
    let root = documents.next().ok_or_else(|| Error::input(format!("{file} is empty")))?;
    match documents.next() {
        Some(second) => Err(Error::input("the file must hold one YAML document").at(&second.place)),
        None => Ok(root),
    }
}
