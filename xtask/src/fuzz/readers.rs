//! The readers, and what must hold of each whatever it is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, ErrorClass, Secret};
use talos_cloud_sdk::{Cluster, Definition, Environment, Fleet, FleetDefinition, Registry, write_private};
use talos_cloud_talos::compatibility::DEFAULT_TALOS;
use talos_cloud_talos::{MachineConfig, Secrets};
use talos_cloud_terraform::{Import, state};

pub const PROVIDERS: [&str; 5] = ["azure", "hetzner", "libvirt", "metal", "oci"];
/// It has the form of a Tailscale key, so `import` must know it wherever it stands.
pub const PLANTED_SECRET: &str = "tskey-planted";
const MOST_RENDERED_NODES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Reader {
    /// The cluster file, with every provider's block
    Cluster,
    /// The fleet file
    Fleet,
    /// A patch of a config in the 1.12 form
    Patch,
    /// A patch of a config in the 1.14 form
    RecentPatch,
    /// Terraform's variables, as HCL and as JSON
    Tfvars,
    /// Terraform's state
    State,
}

pub enum Outcome {
    Accepted,
    Refused,
    /// It would have had a program run, or a file outside the desk read.
    Untried,
}

/// A folder with the case, and the files that go with it.
pub struct Desk {
    pub registry: Registry,
    pub secrets: Secrets,
    folder: PathBuf,
}

impl Desk {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let registry = Registry::default()
            .with(talos_cloud_azure::Azure)
            .with(talos_cloud_hetzner::Hetzner)
            .with(talos_cloud_libvirt::Libvirt)
            .with(talos_cloud_metal::Metal)
            .with(talos_cloud_oci::Oci);
        let secrets = Secrets::generate()?;
        write_private(&folder.join("secrets.yaml"), &secrets.to_yaml()?)?;
        std::fs::copy(crate::workspace().join("examples/fleet/talos-cloud.yaml"), folder.join("talos-cloud.yaml"))?;
        Ok(Self { registry, secrets, folder: folder.to_owned() })
    }

    pub fn case(&self) -> PathBuf {
        self.folder.join("case")
    }

    pub fn judge(&self, reader: Reader) -> Result<Outcome> {
        let text = std::fs::read_to_string(self.case())?;
        match reader {
            Reader::Cluster | Reader::Fleet if reaches_out(&text) => Ok(Outcome::Untried),
            Reader::Cluster => self.cluster(Definition::load(self.case(), &self.registry, None)),
            Reader::Fleet => {
                let fleet = FleetDefinition::load(self.case(), &self.registry, None);
                let validated = fleet.and_then(|fleet| Fleet::new(fleet, Environment::new([])).validate());
                validated.map_or_else(|error| self.refusal(&error), |_| Ok(Outcome::Accepted))
            }
            Reader::Patch | Reader::RecentPatch => self.cluster(self.patched(reader, "case")),
            Reader::Tfvars => self.import(),
            Reader::State => terraform_state(&text),
        }
    }

    /// The configs that a reader's patches apply to.
    pub fn configs(&self, reader: Reader) -> Result<Vec<String>> {
        self.render(&self.open(self.patched(reader, "")?))
    }

    fn patched(&self, reader: Reader, patch: &str) -> Result<Definition, Error> {
        let form = if reader == Reader::Patch { "1.12" } else { "1.14" };
        let text = format!(
            "{{apiVersion: talos-cloud/v1, name: lab, provider: hetzner, controlPlane: {{count: 1}}, workers: {{}}, \
             talos: {{configContract: {form}, patches: [{patch}]}}}}"
        );
        Definition::from_yaml(&text, &self.folder, &self.registry)
    }

    fn open(&self, definition: Definition) -> Cluster {
        let cluster = Cluster::new(definition, Environment::new([])).with_state_in(self.folder.join("state"));
        cluster.with_secrets_from(self.folder.join("secrets.yaml"))
    }

    fn render(&self, cluster: &Cluster) -> Result<Vec<String>> {
        let configs = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(cluster.render())?;
        Ok(configs.iter().map(|(_, config)| config.expose().to_owned()).collect())
    }

    /// What is valid renders, and each config reads back as valid and the same.
    fn cluster(&self, definition: Result<Definition, Error>) -> Result<Outcome> {
        let checked = definition.and_then(|definition| Ok((self.open(definition.clone()).validate()?, definition)));
        let (validated, definition) = match checked {
            Ok(both) => both,
            Err(error) => return self.refusal(&error),
        };
        let talos = definition.spec().talos_version.clone().unwrap_or(DEFAULT_TALOS);
        if validated.nodes <= MOST_RENDERED_NODES {
            for text in self.render(&self.open(definition)).context("it is valid, and does not render")? {
                let config = MachineConfig::parse("the config", &text, &talos).context("it does not read back")?;
                config.validate().context("it reads back as invalid")?;
                ensure!(config.to_yaml()?.expose() == text, "it reads back as another config");
            }
        }
        Ok(Outcome::Accepted)
    }

    /// What it prints is YAML with no secret in it, and is then a cluster file like any other.
    fn import(&self) -> Result<Outcome> {
        let import = Import::read(&self.case(), None);
        ensure!(!format!("{import:?}").contains(PLANTED_SECRET), "it prints the secret");
        match import {
            Ok(import) => {
                yaml::parse("the output", &import.text)?;
                self.cluster(Definition::from_yaml(&import.text, &self.folder, &self.registry))
            }
            Err(error) => self.refusal(&error),
        }
    }

    /// Each problem is one of input, and has a place or else is about the whole file and names it.
    fn refusal(&self, error: &Error) -> Result<Outcome> {
        for problem in error.problems() {
            ensure!(problem.class() == ErrorClass::Input, "its class is {:?}: {problem}", problem.class());
            let names_file = problem.message().contains(&*self.case().to_string_lossy());
            ensure!(problem.place().is_some() || names_file, "it has no place: {problem}");
        }
        Ok(Outcome::Refused)
    }
}

/// `adopt` puts the file's name before these errors.
fn terraform_state(text: &str) -> Result<Outcome> {
    let read = |bundles: Vec<Secret>| bundles.iter().try_for_each(|it| Secrets::from_yaml("it", it.expose()).map(drop));
    let Err(error) = state::secrets(text).and_then(|bundles| read(bundles.unwrap_or_default())) else {
        return Ok(Outcome::Accepted);
    };
    ensure!(error.problems().all(|problem| problem.class() == ErrorClass::Input), "it is no input error: {error}");
    ensure!(!error.to_string().contains(PLANTED_SECRET), "it repeats a value: {error}");
    Ok(Outcome::Refused)
}

fn reaches_out(text: &str) -> bool {
    fn is_in(node: &Node, key: &str) -> bool {
        let is_outside = |path: &str| path.starts_with(['/', '~', '@']) || path.contains("..");
        let is_path = ["base", "chart", "check", "file", "image", "patches", "paths"].contains(&key);
        key == "command"
            || is_path && node.text().is_some_and(is_outside)
            || node.items().iter().any(|item| is_in(item, key))
            || node.entries().iter().any(|entry| is_in(&entry.value, &entry.key.text))
    }
    yaml::parse("the case", text).unwrap_or_default().iter().any(|document| is_in(document, ""))
}
