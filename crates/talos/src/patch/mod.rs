//! Patches, decoded once and applied to many configs.

mod delete;
mod json;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use talos_cloud_core::spec::ConfigContract;
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{Error, Place, Result, TalosVersion};

use self::delete::Deletion;
use self::json::Operations;
use crate::compatibility::Release;
use crate::config::Documents;
use crate::document::{Decoder, Document};
use crate::table::Table;

/// A strategic merge patch or an RFC 6902 patch, checked against the fields of one Talos version.
#[derive(Clone)]
pub struct Patch {
    release: Release,
    place: Option<Place>,
    steps: Arc<[Step]>,
    is_lenient: bool,
}

enum Step {
    Delete(Deletion),
    Merge(Document),
    Json(Operations),
}

impl Patch {
    /// Decodes the documents of one patch file, and reports every mistake. With no documents it changes nothing.
    pub fn new(documents: Vec<Node>, talos: &TalosVersion) -> Result<Self> {
        let table = Table::of(talos)?;
        let place = documents.first().map(|document| document.place.clone());
        let steps = match &documents[..] {
            [list @ Node { value: yaml::Value::Sequence(items), .. }] if !items.is_empty() => {
                vec![Step::Json(Operations::new(list)?)]
            }
            [Node { value: yaml::Value::Sequence(_), .. }] => Vec::new(),
            _ => strategic_steps(documents, table)?,
        };
        Ok(Self { release: table.release, place, steps: steps.into(), is_lenient: false })
    }

    /// What it deletes may be absent, as when we no longer generate it.
    #[must_use]
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    pub(crate) fn apply(
        &self,
        documents: &mut Documents,
        table: &'static Table,
        contract: ConfigContract,
    ) -> Result<()> {
        self.apply_steps(documents, table, contract).map_err(|error| self.place.iter().fold(error, Error::at))
    }

    fn apply_steps(&self, documents: &mut Documents, table: &'static Table, contract: ConfigContract) -> Result<()> {
        if self.release != table.release {
            return Err(Error::input(format!("the patch was read for Talos {}, not {}", self.release, table.release)));
        }
        for step in self.steps.iter() {
            match step {
                Step::Delete(deletion) => match deletion.apply(documents, table.release, contract) {
                    Err(_) if self.is_lenient => {}
                    outcome => outcome?,
                },
                Step::Json(operations) => operations.apply(documents, table)?,
                Step::Merge(patch) => match documents.get_mut(&patch.identity()) {
                    Some(document) => document.merge(patch)?,
                    None => drop(documents.insert(patch.identity(), patch.clone())),
                },
            }
        }
        Ok(())
    }
}

fn strategic_steps(documents: Vec<Node>, table: &'static Table) -> Result<Vec<Step>> {
    let mut decoder = Decoder::new(table);
    let (mut steps, mut seen) = (Vec::new(), HashSet::new());
    for node in documents {
        let (deletions, rest) = delete::extract(node, &mut decoder);
        steps.extend(deletions.into_iter().map(Step::Delete));
        let Some(rest) = rest else { continue };
        let Some(document) = decoder.document(&rest) else { continue };
        if !seen.insert(document.identity()) && table.release < Release::V1_14 {
            let error = Error::input(format!("this {} document is given twice in one patch", document.kind.name));
            decoder.report(error.at(&rest.place).with_hint("join the two, or make them two patches"));
        }
        steps.push(Step::Merge(document));
    }
    decoder.finish()?;
    // Talos runs every deletion in the v1alpha1 document first.
    steps.sort_by_key(|step| !matches!(step, Step::Delete(deletion) if deletion.kind.is_legacy()));
    Ok(steps)
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patch").field("place", &self.place).finish_non_exhaustive()
    }
}
