//! Objects, which are kept in memory.

use std::io::{self, Read};

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde::Serialize;
use serde_json::{Value, json};

use super::{bucket, bucket_named};
use crate::error::{ApiError, Result};
use crate::http::{Call, Reply, Routes};
use crate::store::{Entry, Head, Kind, Ocid, Phase, new_etag};
use crate::tenancy::Tenancy;

#[derive(Serialize)]
pub struct Object {
    bucket: Ocid,
    #[serde(skip)]
    parts: Vec<Bytes>,
}

/// The body of one request.
#[derive(Clone)]
pub struct Part {
    pub bytes: Bytes,
    pub md5: String,
    pub etag: String,
}

impl Kind for Object {
    const NAME: &str = "object";

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.bucket]
    }
}

impl Object {
    pub fn reader(&self) -> impl Read {
        let nothing: Box<dyn Read> = Box::new(io::empty());
        self.parts.iter().fold(nothing, |earlier, part| Box::new(earlier.chain(&part[..])))
    }

    fn size(&self) -> usize {
        self.parts.iter().map(Bytes::len).sum()
    }
}

impl Part {
    pub fn of(call: &Call) -> Result<Self> {
        call.header("content-length")
            .ok_or_else(|| ApiError::new(411, "LengthRequired", "Content-Length is required"))?;
        let md5 = BASE64_STANDARD.encode(Md5::digest(&call.body));
        if call.header("content-md5").is_some_and(|expected| expected != md5) {
            return Err(ApiError::new(
                400,
                "UnmatchedContentMD5",
                "The computed MD5 of the request body does not match",
            ));
        }
        Ok(Self { bytes: call.body.clone(), md5, etag: new_etag() })
    }
}

pub fn routes(routes: Routes) -> Routes {
    let item = "/n/{namespace}/b/{bucket}/o/{*object}";
    routes.get("/n/{namespace}/b/{bucket}/o", list).put(item, put).head(item, head).delete(item, delete)
}

/// By its namespace, bucket and name.
pub fn object<'a>(
    tenancy: &'a Tenancy,
    call: &Call,
    [namespace, bucket, name]: [&str; 3],
) -> Result<&'a Entry<Object>> {
    let id = &bucket_named(tenancy, call, namespace, bucket)?.id;
    let found = tenancy.store.live::<Object>().find(|object| object.bucket == *id && object.head.name == name);
    found.ok_or_else(|| {
        ApiError::new(404, "ObjectNotFound", format!("The object '{name}' was not found in the bucket '{bucket}'"))
    })
}

/// Makes or replaces the object in the path.
pub fn write(tenancy: &mut Tenancy, call: &Call, parts: Vec<Bytes>) -> Result<Reply> {
    let bucket = bucket(tenancy, call)?.clone();
    if let Ok(old) = in_path(tenancy, call).map(|old| old.head.id.clone()) {
        discard(tenancy, &old);
    }
    let head = Head {
        phase: Phase::Ready,
        ..Head::new::<Object>(&bucket.compartment, call.parameter("object"), &call.region)
    };
    let reply = Reply::empty().status(200).header("etag", &head.etag);
    tenancy.store.insert(head, Object { bucket: bucket.id, parts });
    Ok(reply)
}

fn put(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let part = Part::of(call)?;
    Ok(write(tenancy, call, vec![part.bytes])?.header("opc-content-md5", &part.md5))
}

fn head(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let object = in_path(tenancy, call)?;
    Ok(Reply::empty()
        .status(200)
        .header("etag", &object.head.etag)
        .header("content-length", &object.size().to_string()))
}

/// Unlike every other list, it pages by name.
fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["prefix", "start", "fields"])?;
    let (bucket, text) = (&bucket(tenancy, call)?.id, |name| call.optional(name).unwrap_or_default());
    let mut objects: Vec<_> = tenancy.store.live::<Object>().filter(|object| object.bucket == *bucket).collect();
    objects.retain(|object| object.head.name.starts_with(text("prefix")) && *object.head.name >= *text("start"));
    objects.sort_by_key(|object| &object.head.name);
    let limit = call.typed("limit")?.unwrap_or(usize::MAX).min(tenancy.options.page_size);
    let describe = |object: &&Entry<Object>| {
        let extras = [
            ("size", json!(object.size())),
            ("etag", json!(object.head.etag)),
            ("timeCreated", json!(object.head.time_created)),
        ];
        let extras = extras.into_iter().filter(|(name, _)| text("fields").split(',').any(|field| field == *name));
        [("name", json!(object.head.name))].into_iter().chain(extras).collect::<Value>()
    };
    let page: Value = objects.iter().take(limit).map(describe).collect();
    Ok(Reply::json(json!({"objects": page, "nextStartWith": objects.get(limit).map(|next| &next.head.name)})))
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let object = in_path(tenancy, call)?.head.clone();
    call.check_etag(&object.etag)?;
    discard(tenancy, &object.id);
    Ok(Reply::empty())
}

fn discard(tenancy: &mut Tenancy, id: &str) {
    tenancy.store.edit::<Object, _>(id, |object| (object.head.phase, object.parts) = (Phase::Gone, Vec::new()));
}

fn in_path<'a>(tenancy: &'a Tenancy, call: &Call) -> Result<&'a Entry<Object>> {
    object(tenancy, call, ["namespace", "bucket", "object"].map(|name| call.parameter(name)))
}
