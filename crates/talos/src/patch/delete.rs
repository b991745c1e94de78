//! `$patch: delete`.

use talos_cloud_core::spec::ConfigContract;
use talos_cloud_core::yaml::{self, Entry, Node, nearest};
use talos_cloud_core::{Error, Place, Result};

use crate::compatibility::Release;
use crate::config::Documents;
use crate::document::{Decoder, Identity, written};
use crate::form::{self, mistakes};
use crate::table::{Kind, Scalar, Type};
use crate::value::{Data, Value, join_path};

pub(super) struct Deletion {
    pub kind: &'static Kind,
    name: Option<String>,
    target: Target,
}

struct Target {
    place: Place,
    /// Empty for the whole document.
    keys: Vec<String>,
    /// The key and value of the item to delete from the list at `keys`.
    item: Option<(String, String)>,
}

/// Takes the deletions out of a document, and returns them with what is left to merge.
pub(super) fn extract(mut node: Node, decoder: &mut Decoder) -> (Vec<Deletion>, Option<Node>) {
    let kind = decoder.kind_of(&node);
    let name = node.get("name").and_then(Node::text).filter(|name| !name.is_empty()).map(str::to_owned);
    let mut search = Search { keys: Vec::new(), lists: 0, found: Vec::new(), decoder };
    let rest = (!search.strip(&mut node) && !says_nothing(&node)).then_some(node);
    let deletions = match (search.found, kind) {
        (found, _) if found.is_empty() => Vec::new(),
        (found, Ok(kind)) => found.into_iter().map(|target| Deletion { kind, name: name.clone(), target }).collect(),
        (_, Err(error)) => {
            decoder.report(error);
            Vec::new()
        }
    };
    (deletions, rest)
}

fn says_nothing(node: &Node) -> bool {
    matches!(&node.value, yaml::Value::Mapping(entries) if entries.iter().all(|entry| entry.key.text == "version"))
}

fn is_directive(entry: &Entry) -> bool {
    entry.key.text == "$patch" && entry.value.text() == Some("delete")
}

struct Search<'a> {
    keys: Vec<String>,
    /// How many lists the current node is inside.
    lists: usize,
    found: Vec<Target>,
    decoder: &'a mut Decoder,
}

impl Search<'_> {
    /// Removes the directives below a node. Returns whether the node must go too, having one or nothing else.
    fn strip(&mut self, node: &mut Node) -> bool {
        match &mut node.value {
            yaml::Value::Scalar(_) => false,
            yaml::Value::Sequence(items) => {
                let had_items = !items.is_empty();
                items.retain_mut(|item| !self.strip_item(item));
                had_items && items.is_empty()
            }
            yaml::Value::Mapping(entries) => {
                let had_entries = !entries.is_empty();
                let directive = entries.iter().position(is_directive).map(|index| entries.split_off(index));
                entries.retain_mut(|entry| {
                    self.keys.push(entry.key.text.clone());
                    let gone = self.strip(&mut entry.value);
                    self.keys.pop();
                    !gone
                });
                if let Some([directive, ..]) = directive.as_deref() {
                    self.record(&directive.key_place, None);
                }
                directive.is_some() || (had_entries && entries.is_empty())
            }
        }
    }

    fn strip_item(&mut self, item: &mut Node) -> bool {
        let entries = item.entries();
        if !entries.iter().any(|entry| is_directive(entry)) {
            self.lists += 1;
            let gone = self.strip(item);
            self.lists -= 1;
            return gone;
        }
        let selector = entries.iter().find(|entry| !is_directive(entry));
        match selector.filter(|entry| matches!(entry.value.value, yaml::Value::Scalar(_))) {
            Some(Entry { key, value, .. }) => {
                self.record(&item.place, Some((key.text.clone(), value.text().unwrap_or_default().to_owned())));
            }
            None => self.decoder.report(Error::input("a key and value must say which item to delete").at(&item.place)),
        }
        true
    }

    fn record(&mut self, place: &Place, item: Option<(String, String)>) {
        if self.lists > 0 {
            let error = Error::input("Talos cannot delete anything inside a list item").at(place);
            return self.decoder.report(error.with_hint("delete the whole item and add it again"));
        }
        self.found.push(Target { place: place.clone(), keys: self.keys.clone(), item });
    }
}

impl Deletion {
    pub fn apply(&self, documents: &mut Documents, release: Release, contract: ConfigContract) -> Result<()> {
        let identity = Identity { kind: self.kind.name, name: self.name.clone() };
        let Target { place, keys, .. } = &self.target;
        if release >= Release::V1_14
            && let Some(error) = mistakes::of_deletion(documents, contract, self.kind, keys)
        {
            return Err(error.at(place));
        }
        match documents.get_mut(&identity) {
            _ if keys.is_empty() && self.kind.is_legacy() => {
                Err(Error::input("the v1alpha1 document cannot be deleted"))
            }
            None if release >= Release::V1_14 => Ok(()),
            None => Err(Error::input(format!("there is no such {} document to delete from", self.kind.name))),
            Some(_) if keys.is_empty() => {
                documents.shift_remove(&identity);
                Ok(())
            }
            Some(document) if form::bars_workloads(self.kind.name, keys) && document.body.follow(keys).is_nil() => {
                Ok(())
            }
            Some(document) => self.target.remove(Some(&self.kind.ty), &mut document.body, keys).map_err(|error| {
                let path = keys.iter().fold(self.kind.path().to_owned(), |path, key| join_path(&path, key));
                error
                    .context(format!("cannot delete {}`{path}`", if self.target.item.is_some() { "from " } else { "" }))
            }),
        }
        .map_err(|error| error.at(place))
    }
}

impl Target {
    /// Inside a free-form mapping there is no type.
    fn remove(&self, ty: Option<&Type>, value: &mut Value, keys: &[String]) -> Result<()> {
        let missing = || Error::input("it is not in the config");
        if value.is_nil() && !matches!(ty, Some(Type::Group(_))) {
            return Err(missing());
        }
        value.origin = Some(self.place.clone());
        let Some((key, rest)) = keys.split_first() else { return self.remove_item(ty, value) };
        let inner = match ty.map(Type::bare) {
            Some(Type::Group(group)) if group.whole => return Err(Error::input("it goes only with its parent")),
            Some(group @ Type::Group(_)) => Some(&group.field(key).ok_or_else(|| no_such_field(group, key))?.ty),
            _ if !value.entries().any(|(present, _)| present == key) => return Err(missing()),
            Some(Type::Map(inner)) => Some(&**inner),
            _ => None,
        };
        if rest.is_empty() && self.item.is_none() {
            value.entries_mut().shift_remove(key);
            return Ok(());
        }
        self.remove(inner, value.slot(key), rest)
    }

    fn remove_item(&self, ty: Option<&Type>, list: &mut Value) -> Result<()> {
        let found = self.item.as_ref().and_then(|(key, wanted)| {
            let Type::List(item) = ty? else { return None };
            let field = item.field(key).filter(|field| can_select(&field.ty))?;
            list.items().iter().position(|item| {
                let spelling = written(&field.ty, item.get(key)).data;
                !item.is_nil() && matches!(spelling, Data::Text(text) | Data::Verbatim(text) if text == *wanted)
            })
        });
        let no_match =
            || Error::input("no item matches").with_hint("an item is found by its first key, which must hold text");
        list.items_mut().remove(found.ok_or_else(no_match)?);
        Ok(())
    }
}

/// Talos compares the value as text, which numbers and booleans never equal.
fn can_select(ty: &Type) -> bool {
    matches!(ty.bare(), Type::Scalar(scalar) if !matches!(scalar, Scalar::Base64 | Scalar::DiskSize))
}

fn no_such_field(group: &Type, key: &str) -> Error {
    let suggestion = nearest(key, group.fields().iter().map(|field| field.key));
    let error = Error::input(format!("there is no field `{key}`"));
    suggestion.iter().fold(error, |error, nearest| error.with_hint(format!("did you mean `{nearest}`?")))
}
