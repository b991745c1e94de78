//! Reads a `google.protobuf.Struct` as JSON, one level at a time: prost's own limit on nesting is too low for CRDs.

use bytes::Bytes;
use prost::Message;
use serde_json::{Map, Value};
use talos_cloud_core::{Error, ErrorClass, Result};

const MAX_DEPTH: usize = 120;

#[derive(Message)]
#[prost(skip_debug)]
struct Struct {
    #[prost(message, repeated, tag = "1")]
    fields: Vec<Field>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Field {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<Item>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct List {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Item>,
}

/// A `google.protobuf.Value`. It has one of these fields, or none for a null.
#[derive(Message)]
#[prost(skip_debug)]
struct Item {
    #[prost(double, optional, tag = "2")]
    number: Option<f64>,
    #[prost(string, optional, tag = "3")]
    text: Option<String>,
    #[prost(bool, optional, tag = "4")]
    flag: Option<bool>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    object: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    list: Option<Bytes>,
}

pub(crate) fn from_struct(encoded: Bytes) -> Result<Value> {
    value(Item { object: Some(encoded), ..Item::default() }, 0)
}

fn value(item: Item, depth: usize) -> Result<Value> {
    let inner = |item| value(item, depth + 1);
    match item {
        _ if depth > MAX_DEPTH => Err(Error::permanent("a manifest is nested too deeply")),
        Item { object: Some(encoded), .. } => {
            let fields = decode::<Struct>(encoded)?.fields.into_iter();
            let entry = |field: Field| Ok((field.key, inner(field.value.unwrap_or_default())?));
            let mut object = fields.map(entry).collect::<Result<Map<_, _>>>()?;
            // Go sends them in a new order each time.
            object.sort_keys();
            Ok(object.into())
        }
        Item { list: Some(encoded), .. } => decode::<List>(encoded)?.values.into_iter().map(inner).collect(),
        // Every number travels as a double, and Kubernetes wants no `2.0` where it expects an integer.
        Item { number: Some(number), .. } if number as i64 as f64 == number => Ok((number as i64).into()),
        Item { number: Some(number), .. } => Ok(number.into()),
        Item { text: Some(text), .. } => Ok(text.into()),
        Item { flag, .. } => Ok(flag.into()),
    }
}

fn decode<M: Message + Default>(encoded: Bytes) -> Result<M> {
    M::decode(encoded).map_err(|cause| Error::from_cause(ErrorClass::Permanent, &cause).context("a manifest"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn zero_values_keep_their_types_at_any_depth_that_a_crd_has() {
        let items: [&[u8]; 7] = [
            b"\x08\0",
            b"\x11\0\0\0\0\0\0\0\0",
            b"\x11\0\0\0\0\0\0\xe0\x3f",
            b"\x1a\0",
            b"\x20\0",
            b"\x2a\0",
            b"\x32\0",
        ];
        let list = List { values: items.map(|item| Item::decode(item).unwrap()).into() };
        let mut item = Item { list: Some(list.encode_to_vec().into()), ..Item::default() };
        let mut expected = json!([null, 0, 0.5, "", false, {}, []]);
        for _ in 0..60 {
            let object = Struct { fields: vec![Field { key: "a".into(), value: Some(item) }] };
            item = Item { object: Some(object.encode_to_vec().into()), ..Item::default() };
            expected = json!({"a": expected});
        }
        assert_eq!(from_struct(item.object.unwrap()).unwrap(), expected);
    }
}
