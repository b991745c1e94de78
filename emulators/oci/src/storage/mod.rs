//! Object Storage: the namespace and its buckets. It is consistent at once, and has error codes of its own.

mod objects;
mod uploads;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::objects::object;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply, Routes};
use crate::identity::USER;
use crate::store::{Entry, Head, Kind, Phase};
use crate::tenancy::Tenancy;

const NAMESPACE: &str = "frsandbox001";
const NOT_IN_SUMMARY: [&str; 5] = ["id", "metadata", "publicAccessType", "storageTier", "versioning"];

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Bucket {
    public_access_type: Access,
    storage_tier: Tier,
    versioning: Versioning,
}

#[derive(Default, Deserialize, Serialize)]
enum Access {
    #[default]
    NoPublicAccess,
}

#[derive(Default, Deserialize, Serialize)]
enum Tier {
    #[default]
    Standard,
}

#[derive(Default, Deserialize, Serialize)]
enum Versioning {
    #[default]
    Disabled,
}

impl Kind for Bucket {
    const NAME: &str = "bucket";
    const NAME_FIELD: &str = "name";
    const OMITS: &[&str] = &["lifecycleState"];

    fn derived(bucket: &Entry<Self>, _: &Tenancy) -> Value {
        json!({"namespace": NAMESPACE, "createdBy": USER, "etag": bucket.head.etag, "metadata": {}})
    }
}

pub fn routes(routes: Routes) -> Routes {
    let routes = routes
        .get("/n", |_, _| Ok(Reply::json(json!(NAMESPACE))))
        .get("/n/{namespace}/b", list)
        .post("/n/{namespace}/b", create)
        .get("/n/{namespace}/b/{bucket}", |tenancy, call| tenancy.show::<Bucket>(&bucket(tenancy, call)?.id))
        .delete("/n/{namespace}/b/{bucket}", delete);
    uploads::routes(objects::routes(routes))
}

fn create(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    check_namespace(call.parameter("namespace"))?;
    let (head, bucket) = tenancy.draft::<Bucket, Bucket>(call, call.object()?)?;
    require(head.name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)), "Invalid bucket name")?;
    if bucket_named(tenancy, call, NAMESPACE, &head.name).is_ok() {
        let message =
            format!("Either the bucket '{}' already exists or you are not authorized to create it", head.name);
        return Err(ApiError::new(409, "BucketAlreadyExists", message));
    }
    let id = tenancy.store.insert(Head { phase: Phase::Ready, ..head }, bucket);
    tenancy.show::<Bucket>(&id)
}

/// Tags are shown only if they are asked for.
fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["compartmentId", "fields"])?;
    check_namespace(call.parameter("namespace"))?;
    let compartment = tenancy.scope(call)?;
    let tags = if call.optional("fields") == Some("tags") { &[] } else { crate::store::UNTAGGED };
    let buckets = tenancy.listed::<Bucket>(call)?.into_iter().filter(|bucket| bucket.head.compartment == compartment);
    call.page(tenancy, buckets.map(|bucket| bucket.summary(tenancy, &[&NOT_IN_SUMMARY, tags].concat())).collect())
}

fn delete(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let bucket = bucket(tenancy, call)?.clone();
    call.check_etag(&bucket.etag)?;
    let message =
        format!("Bucket named '{}' is not empty. Delete all objects and multipart uploads first.", bucket.name);
    tenancy.check_unused(&bucket).map_err(|_| ApiError::new(409, "BucketNotEmpty", message))?;
    tenancy.store.set_phase(&bucket.id, Phase::Gone);
    Ok(Reply::empty())
}

/// The one in the path.
fn bucket<'a>(tenancy: &'a Tenancy, call: &Call) -> Result<&'a Head> {
    bucket_named(tenancy, call, call.parameter("namespace"), call.parameter("bucket"))
}

fn bucket_named<'a>(tenancy: &'a Tenancy, call: &Call, namespace: &str, name: &str) -> Result<&'a Head> {
    check_namespace(namespace)?;
    let mut buckets = tenancy.store.live::<Bucket>().map(|bucket| &bucket.head);
    let found = buckets.find(|bucket| bucket.name == name && bucket.region.as_ref() == Some(&call.region));
    found.filter(|_| tenancy.permit::<Bucket>().is_ok()).ok_or_else(|| {
        let message = format!("Either the bucket named '{name}' does not exist or you are not authorized to access it");
        ApiError::new(404, "BucketNotFound", message)
    })
}

fn check_namespace(name: &str) -> Result<()> {
    let message =
        "You do not have authorization to perform this request, or the requested resource could not be found.";
    if name == NAMESPACE { Ok(()) } else { Err(ApiError::new(404, "NamespaceNotFound", message)) }
}
