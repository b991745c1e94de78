//! Checks that need the vendors' specs, Python or libvirt. One that cannot run fails; none is skipped.
//!
//! To add some, write a module with a `check` function and make it a [`Subject`].

mod adopt;
mod azure;
mod hetzner;
mod libvirt;
mod oci;
mod oci_signing;
mod openapi;
mod planted_faults;
mod product;
pub mod python;
mod talos_fields;
mod talos_form;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use crate::report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that holds azure/models.json, hetzner/openapi.json, oci/models.json and talos/config-v1.N.schema.json. Relative to the workspace
    #[arg(long, value_name = "DIR", env = "TALOS_CLOUD_SPECS", default_value = "../shared/specs")]
    specs: PathBuf,
    /// What to check. Default: everything
    subjects: Vec<Subject>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    Python,
    Azure,
    Hetzner,
    Libvirt,
    Oci,
    Talos,
    Adopt,
}

pub async fn run(arguments: Arguments) -> ExitCode {
    let specs = Specs(crate::workspace().join(arguments.specs));
    let mut report = Report::default();
    for subject in if arguments.subjects.is_empty() { Subject::value_variants() } else { &arguments.subjects } {
        match subject {
            Subject::Python => python::check(&mut report).await,
            Subject::Adopt => adopt::check(&mut report).await,
            Subject::Azure => azure::check(&specs, &mut report).await,
            Subject::Hetzner => hetzner::check(&specs, &mut report).await,
            Subject::Libvirt => libvirt::check(&mut report).await,
            Subject::Oci => {
                oci_signing::check(&specs, &mut report);
                oci::check(&specs, &mut report).await;
            }
            Subject::Talos => {
                talos_fields::check(&specs, &mut report);
                talos_form::check(&specs, &mut report).await;
            }
        }
    }
    report.finish()
}

struct Specs(PathBuf);

impl Specs {
    fn read(&self, name: &str) -> Result<Value> {
        let path = self.0.join(name);
        let context = || format!("cannot read {}; name its folder with --specs or TALOS_CLOUD_SPECS", path.display());
        serde_json::from_slice(&std::fs::read(&path).with_context(context)?).with_context(context)
    }
}

/// Fails with one line for each distinct problem, if there is any.
fn expect_none(problems: impl IntoIterator<Item = impl ToString>) -> Result<()> {
    let problems: std::collections::BTreeSet<_> = problems.into_iter().map(|problem| problem.to_string()).collect();
    ensure!(problems.is_empty(), "{}", Vec::from_iter(problems).join("\n"));
    Ok(())
}

/// Anything but an object has none.
fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
