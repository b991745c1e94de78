//! The fields of each Talos release, with their types and merge rules. The facts are in `fields.txt`.

mod read;
mod scalar;
mod schema;

use std::sync::{Arc, OnceLock};

pub use scalar::{Enum, Scalar};
pub use schema::compare_with_schema;
use talos_cloud_core::{Error, Result, TalosVersion};

use crate::compatibility::Release;

/// The name in the table of the one document that has no `kind`.
pub const LEGACY: &str = "v1alpha1";

pub struct Table {
    pub release: Release,
    pub kinds: Vec<Kind>,
    pub(crate) later_kinds: Vec<Later>,
}

/// A kind or key that comes with a later release.
pub(crate) type Later = (&'static str, Release);

pub struct Kind {
    pub name: &'static str,
    pub ty: Type,
    /// What its `name` stands for, if no other document may configure the same thing.
    pub(crate) names: Option<&'static str>,
    pub(crate) control_plane_only: bool,
}

#[derive(Clone)]
pub enum Type {
    Scalar(Scalar),
    /// Unset differs from zero, so a patch can set zero.
    Optional(Box<Type>),
    List(Box<Type>),
    Map(Box<Type>),
    Group(Arc<Group>),
    /// A mapping that Talos passes on without knowing its keys.
    Free,
}

#[derive(Default)]
pub struct Group {
    pub fields: Vec<Field>,
    pub(crate) later_fields: Vec<Later>,
    pub(crate) whole: bool,
    pub(crate) empty_without: Vec<&'static str>,
}

pub struct Field {
    pub key: &'static str,
    pub ty: Type,
    pub(crate) rule: Rule,
    pub(crate) always_written: bool,
}

pub(crate) enum Rule {
    Merge,
    Replace,
    MergeBy(Vec<&'static str>),
    ReplaceBy(&'static str),
}

impl Table {
    pub fn of(talos: &TalosVersion) -> Result<&'static Self> {
        static TABLES: [OnceLock<Result<Table>>; Release::ALL.len()] = [const { OnceLock::new() }; Release::ALL.len()];
        let release = Release::of(talos)?;
        let table = TABLES[release as usize].get_or_init(|| read::table(include_str!("fields.txt"), release));
        table.as_ref().map_err(Error::clone)
    }

    pub(crate) fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub(crate) fn legacy(&self) -> Result<&Kind> {
        self.kind(LEGACY).ok_or_else(|| Error::permanent("the field table lacks the v1alpha1 document"))
    }
}

impl Kind {
    pub(crate) fn is_legacy(&self) -> bool {
        self.name == LEGACY
    }

    pub(crate) fn is_named(&self) -> bool {
        self.ty.field("name").is_some()
    }

    /// How the paths of its fields start in messages.
    pub(crate) fn path(&self) -> &'static str {
        if self.is_legacy() { "" } else { self.name }
    }
}

impl Type {
    /// The type without its `Optional`.
    pub fn bare(&self) -> &Type {
        if let Self::Optional(inner) = self { inner } else { self }
    }

    pub fn fields(&self) -> &[Field] {
        if let Self::Group(group) = self.bare() { &group.fields } else { &[] }
    }

    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.key == key)
    }
}
