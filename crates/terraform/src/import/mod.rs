//! Turns a known module's variables into a cluster file.
//!
//! [`source`] reads the values, a layout takes them one by one through [`variable`] and fills a [`draft`], and whatever
//! it did not take is reported.

mod draft;
mod embedded;
mod finding;
mod layouts;
mod secrets;
mod source;
mod variable;
mod yaml;

use std::path::Path;

pub use finding::{Finding, FindingKind};
use serde::Serialize;
use talos_cloud_core::Result;

/// The cluster file that stands for a module's variables. It holds none of their secrets.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Import {
    /// `homelab`, `hcloud-talos`, `terraform-talos/oracle` or `terraform-talos/azure`.
    pub layout: &'static str,
    /// The file, with the findings in its opening comment.
    pub text: String,
    /// Each variable that was not carried over as it stood.
    pub findings: Vec<Finding>,
}

impl Import {
    /// Reads a `.tfvars` or `.tfvars.json` file, or a `module` block of a `.tf` or `.tf.json` file. `module` names
    /// the block, if several would do.
    pub fn read(path: &Path, module: Option<&str>) -> Result<Self> {
        let (layout, inputs) = layouts::choose(source::read(path)?, module)
            .map_err(|error| error.context(format_args!("cannot import {}", path.display())))?;
        let (draft, findings) = layout.apply(&inputs);
        Ok(Self { layout: layout.name, text: draft.finish(layout.name, &finding::notes(&findings)), findings })
    }

    /// The findings as sentences. Those that say the same share one.
    pub fn notes(&self) -> Vec<String> {
        finding::notes(&self.findings)
    }
}
