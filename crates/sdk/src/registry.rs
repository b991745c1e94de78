use std::sync::Arc;

use schemars::SchemaGenerator;
use serde_json::{Value, json};
use talos_cloud_core::spec::ClusterFile;
use talos_cloud_core::{ClusterName, Error, Plugin, Result};
use talos_cloud_kube::argocd;
use talos_cloud_talos::compatibility::{DEFAULT_TALOS, default_kubernetes};

/// The providers that a program knows. The default has none.
#[derive(Clone, Default)]
pub struct Registry {
    plugins: Vec<Arc<dyn Plugin>>,
    /// The plugins' names, and those that are only tolerated.
    names: Vec<&'static str>,
    pub(crate) is_rehearsal: bool,
}

impl Registry {
    /// Adds a provider, in place of any that has its name.
    #[must_use]
    pub fn with(mut self, plugin: impl Plugin + 'static) -> Self {
        let name = plugin.name();
        self.plugins.retain(|known| known.name() != name);
        self.plugins.push(Arc::new(plugin));
        self.tolerating(&[name])
    }

    /// Lets files hold blocks for providers that this program lacks, so that one file can serve several.
    #[must_use]
    pub fn tolerating(mut self, names: &[&'static str]) -> Self {
        self.names.extend(names);
        self.names.sort_unstable();
        self.names.dedup();
        self
    }

    /// One for files that are only rehearsed: what their adoption writes, no real cluster reads.
    #[doc(hidden)]
    #[must_use]
    pub fn for_rehearsal(&self) -> Self {
        Self { is_rehearsal: true, ..self.clone() }
    }

    /// The JSON Schema of the cluster file.
    pub fn schema(&self) -> Value {
        let mut generator = SchemaGenerator::default();
        let blocks: Vec<_> = self.plugins.iter().map(|plugin| (plugin.name(), plugin.schema(&mut generator))).collect();
        let mut schema = generator.into_root_schema_for::<ClusterFile>().to_value();
        let properties = &mut schema["properties"];
        properties["provider"]["enum"] = json!(self.names);
        for name in &self.names {
            properties[name] = json!({"type": "object"});
        }
        for (name, block) in blocks {
            properties[name] = block.to_value();
        }
        allow_empty_blocks(&mut schema);
        schema
    }

    /// A commented cluster file to start from.
    pub fn starter_file(&self, provider: &str, name: &ClusterName) -> Result<String> {
        let plugin = self.plugin(provider)?;
        let shared = include_str!("../templates/cluster.yaml")
            .replace("{name}", name.as_str())
            .replace("{provider}", plugin.name())
            .replace("{talos}", &DEFAULT_TALOS.to_string())
            .replace("{kubernetes}", default_kubernetes(&DEFAULT_TALOS).to_string().trim_start_matches('v'))
            .replace("{argocd}", &String::from(argocd::DEFAULT_CHART_VERSION));
        Ok(shared + plugin.template())
    }

    pub(crate) fn names(&self) -> &[&'static str] {
        &self.names
    }

    pub(crate) fn plugin(&self, name: &str) -> Result<Arc<dyn Plugin>> {
        self.plugins.iter().find(|plugin| plugin.name() == name).cloned().ok_or_else(|| {
            let available: Vec<_> = self.plugins.iter().map(|plugin| plugin.name()).collect();
            let available = if available.is_empty() { "none".to_owned() } else { available.join(", ") };
            let built = if self.names.contains(&name) { "was built without it, and " } else { "" };
            Error::input(format!("this program has no provider `{name}`"))
                .with_hint(format!("it {built}has: {available}"))
        })
    }
}

/// A block whose keys are all commented out is null in YAML, and we read it as empty.
fn allow_empty_blocks(schema: &mut Value) {
    let definitions = schema["$defs"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for block in definitions.filter(|block| block["type"] == "object" && block.get("required").is_none()) {
        block["type"] = json!(["object", "null"]);
    }
}
