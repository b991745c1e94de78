use crate::go::Resolved;
use crate::table::{Scalar, Type};
use crate::value::{Data, Entries, Value};

/// A value as Talos writes it: fields in order, keys sorted, and empty fields either left out or spelt as zero.
pub(crate) fn written(ty: &Type, value: &Value) -> Value {
    let data = match ty {
        Type::Optional(_) if value.is_nil() => Data::Nil,
        Type::Optional(inner) => return written(inner, value),
        Type::Scalar(Scalar::Argument) if matches!(value.data, Data::List(_)) => value.data.clone(),
        Type::Scalar(scalar) if scalar.is_zero(&value.data) => scalar.zero(),
        Type::Scalar(_) => value.data.clone(),
        Type::List(inner) => Data::List(value.items().iter().map(|item| written(inner, item)).collect()),
        Type::Map(inner) => sorted(value, |entry| written(inner, entry)),
        Type::Free => sorted(value, written_free),
        Type::Group(group) => {
            let fields = group.fields.iter().map(|field| (field, value.get(field.key)));
            let kept = fields.filter(|(field, value)| field.always_written || !is_empty(&field.ty, value));
            Data::Map(kept.map(|(field, value)| (field.key.to_owned(), written(&field.ty, value))).collect())
        }
    };
    Value { data, origin: value.origin.clone() }
}

fn written_free(value: &Value) -> Value {
    let data = match &value.data {
        Data::List(items) => Data::List(items.iter().map(written_free).collect()),
        Data::Map(_) => sorted(value, written_free),
        // `2.0` is written as `2`, and comes back as a whole number.
        Data::Verbatim(text) if let Resolved::Int(number) = Resolved::of(text) => Data::Int(number),
        data => data.clone(),
    };
    Value { data, origin: value.origin.clone() }
}

fn sorted(value: &Value, write: impl Fn(&Value) -> Value) -> Data {
    let mut entries: Entries = value.entries().map(|(key, entry)| (key.to_owned(), write(entry))).collect();
    entries.sort_keys();
    Data::Map(entries)
}

fn is_empty(ty: &Type, value: &Value) -> bool {
    match ty {
        _ if value.is_nil() => true,
        Type::Optional(_) => false,
        Type::Scalar(scalar) => scalar.is_zero(&value.data),
        Type::List(_) | Type::Map(_) | Type::Free => !value.is_set(),
        Type::Group(group) => {
            let counts = |key| group.empty_without.is_empty() || group.empty_without.contains(&key);
            group.fields.iter().all(|field| !counts(field.key) || is_empty(&field.ty, value.get(field.key)))
        }
    }
}
