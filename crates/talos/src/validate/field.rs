//! The words that rules are written in. Messages name fields but never values, which may be secrets.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use talos_cloud_core::spec::Role;
use talos_cloud_core::{Error, Place, Problems, Result, TalosVersion};

use super::formats::Format;
use crate::compatibility::Release;
use crate::document::MAX_PROBLEMS;
use crate::go;
use crate::value::{Data, Value, join_path};

pub(super) struct Report {
    pub talos: TalosVersion,
    pub release: Release,
    pub role: Role,
    pub errors: RefCell<Vec<Error>>,
}

impl Report {
    /// Fails with what has been reported, if anything has.
    pub fn finish(&self) -> Result<()> {
        let mut problems = Problems::default();
        self.errors.take().into_iter().for_each(|error| problems.add(error));
        problems.finish()
    }
}

/// A field of a written document, set or not. Every check but [`Field::required`] passes a field that is unset.
#[derive(Clone)]
pub(super) struct Field<'a> {
    value: &'a Value,
    path: String,
    /// The patch that last set this field, or else the nearest thing around it.
    place: Option<&'a Place>,
    report: &'a Report,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, path: &str, report: &'a Report) -> Self {
        Self { value, path: path.to_owned(), place: value.origin.as_ref(), report }
    }

    fn child(&self, value: &'a Value, path: String) -> Self {
        Self { value, path, place: value.origin.as_ref().or(self.place), report: self.report }
    }

    /// Follows keys that are joined by dots.
    pub fn get(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |field, key| field.child(field.value.get(key), join_path(&field.path, key)))
    }

    pub fn items(&self) -> Vec<Self> {
        let item = |(index, item)| self.child(item, format!("{}[{index}]", self.path));
        self.value.items().iter().enumerate().map(item).collect()
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.value.entries().map(|(key, value)| (key, self.child(value, join_path(&self.path, key)))).collect()
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_patched(&self) -> bool {
        self.value.origin.is_some()
    }

    pub fn text(&self) -> &'a str {
        self.value.text()
    }

    pub fn int(&self) -> i128 {
        self.value.int()
    }

    /// Written at all, even as false, zero or empty.
    pub fn exists(&self) -> bool {
        !self.value.is_nil()
    }

    pub fn is_set(&self) -> bool {
        self.value.is_set()
    }

    pub fn is_false(&self) -> bool {
        self.value.data == Data::Bool(false)
    }

    pub fn if_exists(self) -> Option<Self> {
        self.exists().then_some(self)
    }

    pub fn since(&self, release: Release) -> bool {
        self.report.release >= release
    }

    /// Whether the node has a change that came with these patch versions of Talos 1.12 and 1.13.
    pub fn since_patches(&self, of_1_12: u64, of_1_13: u64) -> bool {
        let first = match self.report.release {
            Release::V1_12 => TalosVersion::new(1, 12, of_1_12),
            Release::V1_13 => TalosVersion::new(1, 13, of_1_13),
            _ => return true,
        };
        self.report.talos >= first
    }

    pub fn release(&self) -> Release {
        self.report.release
    }

    pub fn on_worker(&self) -> bool {
        self.report.role == Role::Worker
    }

    /// Completes the sentence that starts with the field's path.
    pub fn refuse(&self, fault: &str) {
        self.report(Error::input(format!("`{}` {fault}", self.path)));
    }

    pub fn report(&self, error: Error) {
        let mut errors = self.report.errors.borrow_mut();
        if errors.len() < MAX_PROBLEMS {
            errors.push(self.place.into_iter().fold(error, Error::at));
        }
    }

    pub fn refuse_if(&self, condition: bool, fault: &str) -> &Self {
        if condition {
            self.refuse(fault);
        }
        self
    }

    pub fn required(&self) -> &Self {
        self.refuse_if(!self.is_set(), "is required")
    }

    /// Refuses it unless it is false, zero or empty.
    pub fn unset_if(&self, condition: bool, circumstance: &str) -> &Self {
        self.refuse_if(condition && self.is_set(), &format!("cannot be set {circumstance}"))
    }

    /// Refuses it even if it is false, zero or empty.
    pub fn absent_if(&self, condition: bool, circumstance: &str) -> &Self {
        self.refuse_if(condition && self.exists(), &format!("cannot be given {circumstance}"))
    }

    pub fn excludes(&self, other: &Self) -> &Self {
        self.unset_if(other.is_set(), &format!("together with `{}`", other.path))
    }

    pub fn is(&self, format: Format) -> &Self {
        if self.is_set() && !(format.accepts)(self.text()) {
            self.refuse(&format!("must be {}", format.description));
        }
        self
    }

    /// Checks the items of a list or the values of a mapping, empty ones too.
    pub fn each_is(&self, format: Format) -> &Self {
        for item in self.items().into_iter().chain(self.entries().into_iter().map(|(_, entry)| entry)) {
            item.refuse_if(!(format.accepts)(item.text()), &format!("must be {}", format.description));
        }
        self
    }

    pub fn keys_are(&self, format: Format) -> &Self {
        for (key, entry) in self.entries() {
            entry.refuse_if(!(format.accepts)(key), &format!("needs a key that is {}", format.description));
        }
        self
    }

    pub fn one_of(&self, words: &[&str]) -> &Self {
        self.refuse_if(self.is_set() && !words.contains(&self.text()), &format!("must be one of {}", words.join(", ")))
    }

    pub fn each_one_of(&self, words: &[&str]) {
        for item in self.items() {
            item.required().one_of(words);
        }
    }

    pub fn longest(&self, bytes: usize) -> &Self {
        self.refuse_if(self.text().len() > bytes, &format!("can have at most {bytes} characters"))
    }

    pub fn between(&self, range: RangeInclusive<i128>) -> &Self {
        let fault = format!("must be from {} to {}", range.start(), range.end());
        self.refuse_if(self.exists() && !range.contains(&self.int()), &fault)
    }

    pub fn at_least(&self, least: i128) -> &Self {
        self.refuse_if(self.exists() && self.int() < least, &format!("must be at least {least}"))
    }

    pub fn lasts_at_least(&self, least: Duration) -> &Self {
        let is_short =
            go::parse_duration(self.text()).is_some_and(|nanos| i128::from(nanos) < least.as_nanos() as i128);
        self.refuse_if(is_short, &format!("must be at least {}s", least.as_secs()))
    }

    /// For a duration or a size.
    pub fn not_negative(&self) -> &Self {
        self.refuse_if(self.text().starts_with('-'), "cannot be negative")
    }

    /// How many of these keys are written.
    pub fn count(&self, keys: &[&str]) -> usize {
        keys.iter().filter(|key| !self.value.get(key).is_nil()).count()
    }

    pub fn needs_exactly_one(&self, keys: &[&str]) -> &Self {
        self.refuse_if(self.count(keys) != 1, &format!("needs exactly one of `{}`", keys.join("`, `")))
    }

    /// Refuses two items of a list that agree on a key.
    pub fn unique_by(&self, key: &str) -> &Self {
        distinct(self.items().iter().map(|item| item.get(key)));
        self
    }

    /// The items of a list in which Talos cannot cope with a null.
    pub fn filled_items(&self) -> Vec<Self> {
        self.items().into_iter().filter(|item| item.refuse_if(!item.exists(), "is empty").exists()).collect()
    }
}

pub(super) fn distinct<'a>(fields: impl Iterator<Item = Field<'a>>) {
    let mut seen = HashSet::new();
    for field in fields.filter(Field::exists) {
        field.refuse_if(!seen.insert((field.text(), field.int())), "repeats an earlier item's");
    }
}
