//! The files that may hold a cluster's secrets.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use talos_cloud_core::{Error, Result, Secret, yaml};
use talos_cloud_talos::compatibility::DEFAULT_TALOS;
use talos_cloud_talos::{MachineConfig, Secrets};
use talos_cloud_terraform::state::{self, MAX_BYTES};

/// One bundle, or one for each cluster of a Terraform state.
pub(super) fn read(path: &Path) -> Result<Vec<Secrets>> {
    let (file, text) = (path.display().to_string(), read_text(path)?);
    let text = text.expose().trim_start_matches('\u{feff}');
    match state::secrets(text).map_err(|error| error.context(&file))? {
        Some(bundles) => bundles.iter().map(|bundle| Secrets::from_yaml(&file, bundle.expose())).collect(),
        None => Ok(vec![from_yaml(&file, text)?]),
    }
}

fn from_yaml(file: &str, text: &str) -> Result<Secrets> {
    // The parser's message could quote the file.
    let documents = yaml::parse_generated(file, text).unwrap_or_default();
    let find = |key| documents.iter().find_map(|document| document.get(key));
    // `talosctl get machineconfig -o yaml` puts the config's text under `spec`.
    if let Some(config) = find("spec").and_then(yaml::Node::text).or(find("machine").map(|_| text)) {
        return MachineConfig::parse(file, config, &DEFAULT_TALOS)?.secrets().map_err(|error| error.context(file));
    }
    if find("certs").or(find("trustdinfo")).is_some() {
        return Secrets::from_yaml(file, text);
    }
    let problem = match find("contexts") {
        Some(_) => "holds a client's credentials, not the cluster's keys",
        None => "is not a secrets.yaml, a machine config or a Terraform state",
    };
    Err(Error::input(format!("{file} {problem}"))
        .with_hint("`talosctl -n CONTROL-PLANE get machineconfig v1alpha1 -o yaml` prints a file that will do"))
}

fn read_text(path: &Path) -> Result<Secret> {
    let unreadable = |cause: io::Error| Error::input(format!("cannot read {}: {cause}", path.display()));
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    let size = file.metadata().map_err(unreadable)?.len();
    // A pipe does not tell its size.
    if size > MAX_BYTES || file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_BYTES {
        return Err(Error::input(format!("{} is larger than the limit of 64 MiB", path.display())));
    }
    let not_text = |_| Error::input(format!("{} is not UTF-8 text", path.display())).with_hint("save it as UTF-8");
    String::from_utf8(bytes).map(Secret::new).map_err(not_text)
}
