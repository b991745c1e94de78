//! One document of a machine config or patch, as the typed value that Talos holds.

mod decode;
mod merge;
mod written;

use std::fmt;

pub(crate) use decode::{Decoder, MAX_PROBLEMS, free_value};
use talos_cloud_core::Result;
pub(crate) use written::written;

use crate::table::Kind;
use crate::value::Value;

#[derive(Clone)]
pub(crate) struct Document {
    pub kind: &'static Kind,
    /// Without `apiVersion` and `kind`.
    pub body: Value,
}

/// What tells a document from the others of a config.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub kind: &'static str,
    pub name: Option<String>,
}

impl Document {
    pub fn identity(&self) -> Identity {
        Identity { kind: self.kind.name, name: self.kind.is_named().then(|| self.body.get("name").text().to_owned()) }
    }

    pub fn merge(&mut self, patch: &Document) -> Result<()> {
        merge::merge(&self.kind.ty, &mut self.body, &patch.body, self.kind.path())
    }

    /// The document as Talos would write it, which is what a node goes by.
    pub fn written(&self) -> Value {
        let mut value = written(&self.kind.ty, &self.body);
        if !self.kind.is_legacy() {
            value.entries_mut().shift_insert(0, "apiVersion".into(), "v1alpha1".into());
            value.entries_mut().shift_insert(1, "kind".into(), self.kind.name.into());
        }
        value
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)?;
        self.name.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}
