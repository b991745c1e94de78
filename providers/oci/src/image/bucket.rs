//! The bucket that holds an image until it is imported.
//!
//! It is never declared. The image's step makes and deletes it, and the engine deletes one that a killed run left, but
//! only at the end of `up`, since an import may still be reading from it.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use talos_cloud_core::{Architecture, Diff, Error, Found, Progress, Resource, Result};
use tokio::sync::OnceCell;

use crate::account::Account;
use crate::client::{Call, Client, Service};
use crate::tags::Tags;

pub struct Buckets {
    account: Arc<Account>,
    namespace: OnceCell<String>,
}

#[derive(Clone, Deserialize)]
pub struct Bucket {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    tags: Tags,
}

impl Bucket {
    pub fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["n", &self.namespace, "b", &self.name], rest].concat()
    }

    pub fn abort<'a>(&self, client: &'a Client, upload: &Upload) -> Call<'a> {
        client.delete(Service::Objects, &self.path(&["u", &upload.object])).query("uploadId", &upload.upload_id)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upload {
    pub object: String,
    pub upload_id: String,
}

impl Buckets {
    pub fn new(account: &Arc<Account>) -> Self {
        Self { account: account.clone(), namespace: OnceCell::new() }
    }

    pub async fn ensure(&self, architecture: Architecture) -> Result<Bucket> {
        if let Some(bucket) = self.look(architecture).await? {
            return Ok(bucket);
        }
        let (account, name) = (&self.account, self.name(architecture));
        let body = account.tags_for(&name).on(json!({"name": name, "compartmentId": account.compartment}));
        Ok(account.client.post(Service::Objects, &["n", self.namespace().await?, "b"]).json(body).read().await?)
    }

    pub async fn discard(&self, architecture: Architecture, progress: &Progress) -> Result<()> {
        let Some(bucket) = self.look(architecture).await? else { return Ok(()) };
        self.delete(&bucket, progress).await
    }

    /// There are never more than a page holds.
    pub async fn objects(&self, bucket: &Bucket) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listing {
            objects: Vec<Object>,
        }
        #[derive(Deserialize)]
        struct Object {
            name: String,
        }

        let listing = self.account.client.get(Service::Objects, &bucket.path(&["o"])).optional::<Listing>().await?;
        Ok(listing.into_iter().flat_map(|listing| listing.objects).map(|object| object.name).collect())
    }

    fn name(&self, architecture: Architecture) -> String {
        format!("talos-cloud-{}-{architecture}", self.account.owner.id)
    }

    async fn look(&self, architecture: Architecture) -> Result<Option<Bucket>> {
        let path = ["n", self.namespace().await?, "b", &self.name(architecture)];
        self.account.client.get(Service::Objects, &path).optional().await
    }

    async fn namespace(&self) -> Result<&String> {
        let ask = || async { Ok(self.account.client.get(Service::Objects, &["n"]).read().await?) };
        self.namespace.get_or_try_init(ask).await
    }
}

#[async_trait]
impl Resource for Buckets {
    const KIND: &'static str = "bucket";
    type Spec = ();
    type State = Bucket;

    async fn list(&self) -> Result<Vec<Found<Bucket>>> {
        let account = &self.account;
        let list = account.client.get(Service::Objects, &["n", self.namespace().await?, "b"]);
        let all: Vec<Bucket> = list.compartment(&account.compartment).query("fields", "tags").all().await?;
        let marked = all.into_iter().filter(|bucket| account.is_namesake(&bucket.tags));
        Ok(marked.map(|state| Found::new(state.name.clone(), state.tags.owner(), state)).collect())
    }

    fn diff(&self, (): &(), _: &Bucket) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Bucket> {
        Err(Error::permanent("only an image's import makes a bucket"))
    }

    async fn update(&self, (): &(), bucket: &Bucket, _: &Progress) -> Result<Bucket> {
        Ok(bucket.clone())
    }

    async fn delete(&self, bucket: &Bucket, _: &Progress) -> Result<()> {
        let client = &self.account.client;
        for object in self.objects(bucket).await? {
            client.delete(Service::Objects, &bucket.path(&["o", &object])).ensure_gone().await?;
        }
        let uploads = client.get(Service::Objects, &bucket.path(&["u"])).optional::<Vec<Upload>>().await?;
        for upload in uploads.unwrap_or_default() {
            bucket.abort(client, &upload).ensure_gone().await?;
        }
        client.delete(Service::Objects, &bucket.path(&[])).ensure_gone().await
    }
}
