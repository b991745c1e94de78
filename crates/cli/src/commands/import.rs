//! From a Terraform module's variables to a cluster file.

use std::path::PathBuf;

use serde::Serialize;
use talos_cloud_sdk::{Cluster, Definition, Environment, Error, Result};
use talos_cloud_terraform::Import;

use super::Context;
use crate::Exit;

#[derive(clap::Args)]
pub struct ImportOptions {
    /// A .tfvars or .tfvars.json file, or a .tf or .tf.json file with a `module` block
    #[arg(value_name = "FILE")]
    variables: PathBuf,
    /// The `module` block to read, if several are clusters
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    import: &'a Import,
    valid: bool,
    /// What `validate` would say of the text.
    problems: Vec<String>,
}

impl Context<'_> {
    pub(super) fn import(&self, options: &ImportOptions) -> Result<Exit> {
        let import = Import::read(&options.variables, options.module.as_deref())?;
        let checked = Definition::from_yaml(&import.text, "", self.registry)
            .and_then(|definition| Cluster::new(definition, Environment::new([])).validate());
        let problems = Vec::from_iter(checked.as_ref().err().into_iter().flat_map(Error::problems).map(describe));
        let report = Report { import: &import, valid: problems.is_empty(), problems };
        self.terminal.data(&report, || import.text.trim_end_matches('\n').to_owned());

        import.notes().iter().for_each(|note| self.terminal.warn(note));
        for problem in &report.problems {
            self.terminal.warn(&format!("the file is not valid as it stands: {problem}"));
        }
        checked.iter().flat_map(|validated| &validated.warnings).for_each(|warning| self.terminal.warn(warning));
        Ok(Exit::Done)
    }
}

fn describe(problem: &Error) -> String {
    let line = problem.place().map(|place| format!("line {}: ", place.line)).unwrap_or_default();
    let hint = problem.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("{line}{}{hint}", problem.message())
}
