//! The cluster file while a layout fills it.

use super::yaml::Yaml;

const COMMENT_WIDTH: usize = 118;
/// The provider's block comes after these.
const ORDER: [&str; 14] = [
    "apiVersion",
    "name",
    "provider",
    "talos",
    "kubernetes",
    "controlPlane",
    "workers",
    "nodes",
    "network",
    "endpoint",
    "registries",
    "tailscale",
    "addons",
    "argocd",
];

#[derive(Default)]
pub struct Draft {
    pub file: Yaml,
    /// What variables set in every node's config. It comes before the user's own patches.
    pub patch: Yaml,
    /// The same for the control planes alone.
    pub control_plane_patch: Yaml,
}

impl Draft {
    pub fn new(provider: &str) -> Self {
        let mut draft = Self::default();
        draft.file.set("apiVersion", "talos-cloud/v1");
        draft.file.set("provider", provider);
        draft
    }

    pub fn finish(mut self, layout: &str, notes: &[String]) -> String {
        for (path, patch) in [("talos.patches", self.patch), ("controlPlane.patches", self.control_plane_patch)] {
            if !patch.is_empty() {
                self.file.list(path).insert(0, patch);
            }
        }
        self.file.map().sort_by_cached_key(|key, _| ORDER.iter().position(|known| known == key).unwrap_or(ORDER.len()));

        let mut text = format!(
            "# Imported from Terraform variables in the {layout} layout. Those left out have that layout's defaults.\n\
             # If the cluster runs already, take it over with `talos-cloud adopt` before any `up`.\n"
        );
        if !notes.is_empty() {
            text.push_str("#\n# Not carried over as written:\n");
        }
        let style = textwrap::Options::new(COMMENT_WIDTH)
            .initial_indent("# - ")
            .subsequent_indent("#   ")
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .break_words(false);
        text.extend(notes.iter().map(|note| textwrap::fill(note, &style) + "\n"));
        format!("{text}\n{}", self.file.document())
    }
}
