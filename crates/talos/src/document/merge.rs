//! Talos's strategic merge. It merges Go values, not YAML trees, so what a patch leaves out counts as zero.

use std::mem::discriminant;

use talos_cloud_core::{Error, Result};

use super::written;
use crate::go::{Resolved, Url};
use crate::table::{Field, Rule, Scalar, Type};
use crate::value::{Data, Value, join_path};

/// Each new item is compared with all before it.
const MAX_MERGED_ITEMS: usize = 1000;

pub(super) fn merge(ty: &Type, base: &mut Value, patch: &Value, path: &str) -> Result<()> {
    match ty {
        Type::Scalar(scalar) => return merge_scalar(scalar, base, patch, path),
        Type::Group(group) if group.whole => base.clone_from(patch),
        // Even a group that the patch leaves out is merged, since that erases sizes and selectors in it.
        Type::Group(group) if !(base.is_nil() && patch.is_nil()) => {
            for field in &group.fields {
                let (old, new) = (base.get(field.key), patch.get(field.key));
                if !(old.is_nil() && new.is_nil()) {
                    merge_field(field, base.slot(field.key), new, &join_path(path, field.key))?;
                }
            }
        }
        Type::Group(_) => {}
        _ if patch.is_nil() => {}
        _ if base.is_nil() => base.clone_from(patch),
        Type::Optional(inner) => match **inner {
            Type::Group(_) | Type::Scalar(Scalar::Url | Scalar::SizeTest) => merge(inner, base, patch, path)?,
            _ => base.clone_from(patch),
        },
        Type::List(_) => base.items_mut().extend_from_slice(patch.items()),
        Type::Map(inner) => merge_entries(base, patch, path, |old, new, path| merge(inner, old, new, path))?,
        Type::Free => merge_entries(base, patch, path, merge_free)?,
    }
    blame(base, patch);
    Ok(())
}

fn blame(base: &mut Value, patch: &Value) {
    if patch.origin.is_some() {
        base.origin.clone_from(&patch.origin);
    }
}

fn fault(patch: &Value, message: String) -> Error {
    patch.origin.iter().fold(Error::input(message), Error::at)
}

fn merge_field(field: &Field, base: &mut Value, patch: &Value, path: &str) -> Result<()> {
    match (&field.rule, &field.ty) {
        (Rule::Replace, Type::Free) if !patch.is_set() => return Ok(()),
        (Rule::Replace, _) if patch.is_nil() => return Ok(()),
        (Rule::Replace, _) => base.clone_from(patch),
        (Rule::MergeBy(_) | Rule::ReplaceBy(_), _)
            if patch.is_set() && base.items().len() + patch.items().len() > MAX_MERGED_ITEMS =>
        {
            return Err(fault(patch, format!("`{path}` is past the limit of 1,000 items")));
        }
        (Rule::MergeBy(keys), Type::List(ty)) => {
            for item in patch.items() {
                if item.is_nil() || base.items().iter().any(Value::is_nil) {
                    return Err(fault(patch, format!("`{path}` has an empty item")));
                }
                match base.items().iter().position(|old| is_same_item(ty, keys, old, item)) {
                    Some(index) => merge(ty, &mut base.items_mut()[index], item, &format!("{path}[{index}]"))?,
                    None => base.items_mut().push(item.clone()),
                }
            }
        }
        (Rule::ReplaceBy(key), _) => {
            let existing = base.items().len();
            for item in patch.items() {
                match base.items()[..existing].iter().rposition(|old| old.get(key).text() == item.get(key).text()) {
                    Some(index) => base.items_mut()[index].clone_from(item),
                    None => base.items_mut().push(item.clone()),
                }
            }
        }
        _ => return merge(&field.ty, base, patch, path),
    }
    blame(base, patch);
    Ok(())
}

fn is_same_item(ty: &Type, keys: &[&str], old: &Value, new: &Value) -> bool {
    let agree = |key: &str| {
        ty.field(key).is_some_and(|field| written(&field.ty, old.get(key)) == written(&field.ty, new.get(key)))
    };
    let is_given = |key: &&&str| new.get(key).is_set() || matches!(new.get(key).data, Data::Map(_));
    match keys {
        [key] => agree(key),
        // Talos compares `physical` by its address in memory, so a selector that has it matches nothing.
        _ => keys.iter().find(is_given).is_some_and(|key| agree(key) && new.get(key).get("physical").is_nil()),
    }
}

fn merge_scalar(scalar: &Scalar, base: &mut Value, patch: &Value, path: &str) -> Result<()> {
    let cannot = || fault(patch, format!("Talos cannot merge `{path}` with the value that it already has"));
    let is_percentage = |value: &Value| value.text().ends_with('%');
    let replaces = match scalar {
        Scalar::Bool | Scalar::Argument | Scalar::Cel | Scalar::Size => true,
        Scalar::Base64 | Scalar::Mac => !patch.is_nil(),
        Scalar::SizeTest => return Err(cannot()),
        // Talos holds both then, and writes the bytes.
        Scalar::Share if is_percentage(patch) && base.is_set() && !is_percentage(base) => false,
        Scalar::Url if base.is_set() && patch.is_set() => {
            let both = Url::parse(base.text()).zip(Url::parse(patch.text()));
            base.data = Data::Text(both.and_then(|(old, new)| old.merge(new)).ok_or_else(cannot)?.to_string());
            blame(base, patch);
            false
        }
        _ => !scalar.is_zero(&patch.data),
    };
    if replaces {
        base.clone_from(patch);
    }
    Ok(())
}

fn merge_entries(
    base: &mut Value,
    patch: &Value,
    path: &str,
    merge_entry: impl Fn(&mut Value, &Value, &str) -> Result<()>,
) -> Result<()> {
    for (key, new) in patch.entries() {
        match base.slot(key) {
            old if old.is_nil() => old.clone_from(new),
            old => merge_entry(old, new, &join_path(path, key))?,
        }
    }
    Ok(())
}

fn merge_free(base: &mut Value, patch: &Value, path: &str) -> Result<()> {
    let is_huge = |value: &Value| value.int() > i64::MAX.into();
    if discriminant(&base.data) != discriminant(&patch.data) || is_huge(base) != is_huge(patch) {
        let error = fault(patch, format!("`{path}` already has a value of another type"));
        return Err(error.with_hint("remove it first with `$patch: delete`"));
    }
    match &patch.data {
        Data::List(items) => base.items_mut().extend_from_slice(items),
        Data::Map(_) => merge_entries(base, patch, path, merge_free)?,
        Data::Verbatim(text) if matches!(Resolved::of(text), Resolved::Int(0) | Resolved::Float(0.0)) => {}
        data if patch.is_set() || matches!(data, Data::Bool(_)) => base.data.clone_from(data),
        _ => {}
    }
    blame(base, patch);
    Ok(())
}
