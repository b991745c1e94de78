//! The layouts that are known, and which of them a file has.

mod azure;
mod common;
mod hetzner;
mod homelab;
mod oci;
mod stack;

use talos_cloud_core::{Error, Result};

use super::Finding;
use super::FindingKind::{Invalid, NoEquivalent, Unknown};
use super::draft::Draft;
use super::secrets::quoted;
use super::source::{Inputs, Value};
use super::variable::{Ledger, Variable};

const ALL: [&Layout; 4] = [&homelab::LAYOUT, &hetzner::LAYOUT, &oci::LAYOUT, &azure::LAYOUT];

pub struct Layout {
    pub name: &'static str,
    provider: &'static str,
    /// Whether the variables have marks that those of other modules lack.
    recognises: fn(&Value) -> bool,
    /// Names that other modules may have too. One is enough in a file with nothing that is foreign to the layout.
    hints: &'static [&'static str],
    convert: fn(&Variable<'_>, &mut Draft),
}

impl Layout {
    pub fn apply(&self, inputs: &Inputs) -> (Draft, Vec<Finding>) {
        let (ledger, mut draft) = (Ledger::new(&inputs.variables), Draft::new(self.provider));
        if inputs.module.is_some() {
            meta_arguments(&ledger.root());
        }
        (self.convert)(&ledger.root(), &mut draft);
        (draft, ledger.close())
    }

    fn fits(&self, inputs: &Inputs) -> bool {
        let is_foreign = |finding: &Finding| matches!(finding.kind, Unknown | Invalid);
        (self.recognises)(&inputs.variables)
            || self.hints.iter().any(|name| inputs.variables.has(name)) && !self.apply(inputs).1.iter().any(is_foreign)
    }
}

/// The one set of inputs that has a known layout. `module` narrows the choice to a block.
pub fn choose(mut all: Vec<Inputs>, module: Option<&str>) -> Result<(&'static Layout, Inputs)> {
    if let Some(module) = module {
        all.retain(|inputs| inputs.module.as_deref() == Some(module));
    }
    if all.is_empty() {
        let name = module.map(|name| format!(" {name:?}")).unwrap_or_default();
        return Err(Error::input(format!("it has no `module` block{name}")));
    }
    let layouts_of = |inputs: &Inputs| Vec::from_iter(ALL.into_iter().filter(|layout| layout.fits(inputs)));
    let (mut known, unknown): (Vec<_>, Vec<_>) = all.into_iter().partition(|inputs| !layouts_of(inputs).is_empty());
    if known.len() > 1 {
        let error = Error::input(format!("several of its modules are clusters: {}", module_names(&known)));
        return Err(error.with_hint("choose one with --module NAME"));
    }
    let inputs = known.pop().ok_or_else(|| unknown_layout(&unknown))?;
    match layouts_of(&inputs)[..] {
        [layout] => Ok((layout, inputs)),
        ref several => Err(Error::input(format!("it has variables of several layouts: {}", names(several)))
            .with_hint("give each cluster's variables a file of their own")),
    }
}

/// The arguments of a `module` block that are Terraform's own.
fn meta_arguments(arguments: &Variable<'_>) {
    for name in ["source", "version", "providers", "depends_on"] {
        arguments.get(name).settle();
    }
    for name in ["count", "for_each"] {
        arguments.get(name).dismiss(NoEquivalent, "a file describes one cluster, so make one for each instance");
    }
}

fn unknown_layout(all: &[Inputs]) -> Error {
    if all.iter().any(|inputs| inputs.variables.has("terraform_version") && inputs.variables.has("resources")) {
        return Error::input("it is a state file").with_hint("`import` takes the variables, and `adopt` the state");
    }
    let message = match module_names(all).as_str() {
        "" => "its variables are of no known layout".to_owned(),
        modules => format!("none of its modules has a known layout: {modules}"),
    };
    Error::input(message).with_hint(format!("the layouts are {}", names(&ALL)))
}

fn names(layouts: &[&Layout]) -> String {
    Vec::from_iter(layouts.iter().map(|layout| layout.name)).join(", ")
}

fn module_names(all: &[Inputs]) -> String {
    Vec::from_iter(all.iter().filter_map(|inputs| inputs.module.as_deref().map(quoted))).join(", ")
}
