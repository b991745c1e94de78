//! `import`. The four samples go through the binary, and their many variations through the library.

mod hetzner;
mod layouts;
mod secrets;
mod syntax;

use serde_json::Value;
use talos_cloud_sdk::Result;
use talos_cloud_terraform::{FindingKind, Import};

const HOMELAB: &str = include_str!("homelab.tfvars");
const HETZNER: &str = include_str!("hetzner.tfvars");
const OCI: &str = include_str!("oci.tfvars");
const AZURE: &str = include_str!("azure.tfvars");
/// What the module hcloud-talos requires.
const REQUIRED: &str = r#"cluster_name = "lab"
location_name = "fsn1"
talos_version = "v1.13.9"
kubernetes_version = "1.35.3"
control_plane_nodes = [{ id = 1, type = "cax11" }]
"#;

struct Imported {
    import: Import,
    /// As a YAML library reads it.
    file: Value,
}

fn try_import(content: impl AsRef<[u8]>) -> Result<Import> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Import::read(file.path(), None)
}

fn import(content: &str) -> Imported {
    let import = try_import(content).unwrap();
    let file = serde_saphyr::from_str(&import.text).unwrap_or_else(|error| panic!("{error}\n{}", import.text));
    Imported { import, file }
}

fn hetzner(more: &str) -> Imported {
    import(&format!("{REQUIRED}{more}\n"))
}

impl Imported {
    /// The variables with a finding of this kind, each of which the file must name too.
    fn reported(&self, kind: FindingKind) -> Vec<&str> {
        let findings = self.import.findings.iter().filter(|finding| finding.kind == kind);
        let mut names = Vec::from_iter(findings.map(|finding| finding.variable.as_str()));
        let comment = self.import.text.split("\n\n").next().unwrap().replace("\n#  ", "");
        names.iter().for_each(|name| assert!(comment.contains(name), "{name} is not in\n{comment}"));
        names.sort();
        names.dedup();
        names
    }

    #[track_caller]
    fn validated(self) -> Self {
        let project = crate::project::Project::empty();
        project.write("talos-cloud.yaml", &self.import.text);
        let run = project.run("validate");
        assert_eq!(run.code, Some(0), "{}\n{}", run.stderr, self.import.text);
        self
    }
}
