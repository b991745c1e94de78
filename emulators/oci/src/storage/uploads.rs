//! Multipart uploads. One that is neither committed nor aborted stays, and keeps its bucket from being deleted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::{self, Part};
use super::{NAMESPACE, bucket};
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::store::{Entry, Head, Kind, Ocid, Phase};
use crate::tenancy::Tenancy;

const SMALLEST_PART: usize = 10 << 20;
const MOST_PARTS: u16 = 10_000;

#[derive(Serialize)]
pub struct Upload {
    bucket: String,
    #[serde(skip)]
    bucket_id: Ocid,
    #[serde(skip)]
    parts: BTreeMap<u16, Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    object: String,
    #[serde(rename = "contentType")]
    _content_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Commit {
    parts_to_commit: Vec<Committed>,
    #[serde(default)]
    parts_to_exclude: Vec<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Committed {
    part_num: u16,
    etag: String,
}

impl Kind for Upload {
    const NAME: &str = "multipart_upload";
    const NAME_FIELD: &str = "object";
    const OMITS: &[&str] = &["id", "compartmentId", "lifecycleState", "freeformTags", "definedTags"];

    fn uses(&self) -> Vec<&Ocid> {
        vec![&self.bucket_id]
    }

    fn derived(upload: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"namespace": NAMESPACE, "uploadId": upload.head.id})
    }
}

pub fn routes(routes: Routes) -> Routes {
    let (uploads, item) = ("/n/{namespace}/b/{bucket}/u", "/n/{namespace}/b/{bucket}/u/{*object}");
    routes
        .get(uploads, list)
        .post(uploads, create)
        .get(item, list_parts)
        .put(item, add_part)
        .post(item, commit)
        .delete(item, abort)
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let (bucket, request) = (bucket(tenancy, call)?, call.json::<Request>()?);
    require((1..=1024).contains(&request.object.len()), "Invalid object name")?;
    let head = Head { phase: Phase::Ready, ..Head::new::<Upload>(&bucket.compartment, &request.object, &call.region) };
    let upload = Upload { bucket: bucket.name.clone(), bucket_id: bucket.id.clone(), parts: BTreeMap::new() };
    let id = tenancy.store.insert(head, upload);
    Ok(tenancy.show::<Upload>(&id)?.without("etag"))
}

fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let bucket = &bucket(tenancy, call)?.id;
    let uploads = tenancy.store.live::<Upload>().filter(|upload| upload.bucket_id == *bucket);
    call.page(tenancy, uploads.map(|upload| upload.render(tenancy)).collect())
}

fn list_parts(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let describe = |(number, part): (_, &Part)| json!({"partNumber": number, "etag": part.etag, "md5": part.md5, "size": part.bytes.len()});
    call.page(tenancy, upload(tenancy, call)?.parts.iter().map(describe).collect())
}

fn add_part(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let id = upload(tenancy, call)?.head.id.clone();
    let number = call.typed("uploadPartNum")?.ok_or_else(|| ApiError::missing("uploadPartNum"))?;
    require((1..=MOST_PARTS).contains(&number), format!("uploadPartNum must be from 1 to {MOST_PARTS}"))?;
    let part = Part::of(call)?;
    let reply = Reply::empty().status(200).header("etag", &part.etag).header("opc-content-md5", &part.md5);
    tenancy.store.edit::<Upload, _>(&id, |upload| upload.parts.insert(number, part));
    Ok(reply)
}

fn commit(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let refuse = |message: String| Err(ApiError::new(400, "InvalidUploadPart", message));
    let (upload, request) = (upload(tenancy, call)?, call.json::<Commit>()?);
    let etags: BTreeMap<_, _> = request.parts_to_commit.iter().map(|part| (part.part_num, &part.etag)).collect();
    let last = *etags.keys().next_back().ok_or_else(|| ApiError::missing("partsToCommit"))?;
    let mut parts = Vec::new();
    for (number, etag) in &etags {
        match upload.parts.get(number).filter(|part| part.etag == **etag) {
            Some(part) if *number == last || part.bytes.len() >= SMALLEST_PART => parts.push(part.bytes.clone()),
            Some(_) => {
                return refuse(format!("Part {number} is smaller than {SMALLEST_PART} bytes, and is not the last"));
            }
            None => return refuse(format!("There is no part {number} with the etag {etag}")),
        }
    }
    if let Some(number) =
        upload.parts.keys().find(|it| !etags.contains_key(it) && !request.parts_to_exclude.contains(it))
    {
        return refuse(format!("Part {number} is neither committed nor excluded"));
    }
    abort(tenancy, call)?;
    objects::write(tenancy, call, parts)
}

fn abort(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let id = upload(tenancy, call)?.head.id.clone();
    tenancy.store.edit::<Upload, _>(&id, |upload| (upload.head.phase, upload.parts) = (Phase::Gone, BTreeMap::new()));
    Ok(Reply::empty())
}

fn upload<'a>(tenancy: &'a Tenancy, call: &Call) -> Result<&'a Entry<Upload>> {
    let bucket = &bucket(tenancy, call)?.id;
    let is_meant =
        |it: &&Entry<Upload>| it.head.is_live() && it.bucket_id == *bucket && it.head.name == call.parameter("object");
    let found = tenancy.store.get(call.required("uploadId")?).filter(is_meant);
    found.ok_or_else(|| {
        ApiError::new(404, "NoSuchUpload", "The upload ID is invalid, or the upload was committed or aborted")
    })
}
