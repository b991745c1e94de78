//! A multipart upload that holds only a few parts in memory.

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use talos_cloud_core::{Error, Result};

use super::bucket::{Bucket, Upload};
use super::source::Source;
use crate::client::{Client, Service};

const PART_BYTES: usize = 16 * 1024 * 1024;
const PARTS_AT_ONCE: usize = 3;

pub async fn in_parts(client: &Client, bucket: &Bucket, object: &str, source: Source<'_>) -> Result<()> {
    let begin = client.post(Service::Objects, &bucket.path(&["u"])).json(json!({"object": object}));
    let (upload, path): (Upload, _) = (begin.read().await?, bucket.path(&["u", object]));
    let send = |(index, part): (usize, Result<Bytes>)| {
        let call = client.put(Service::Objects, &path).query("uploadId", &upload.upload_id);
        async move {
            let answer = call.query("uploadPartNum", index + 1).upload(part?).send().await?;
            let etag = answer.header("etag").ok_or_else(|| Error::transient("OCI gave a part no etag"))?;
            Ok::<_, Error>(json!({"partNum": index + 1, "etag": etag}))
        }
    };
    let sent: Result<Vec<_>> = parts(source).enumerate().map(send).buffered(PARTS_AT_ONCE).try_collect().await;
    if sent.is_err() {
        // Parts are billed until then. If this fails too, the bucket's deletion aborts it.
        bucket.abort(client, &upload).ensure_gone().await.ok();
    }
    let commit = client.post(Service::Objects, &path).query("uploadId", &upload.upload_id);
    commit.json(json!({"partsToCommit": sent?})).send().await?;
    Ok(())
}

fn parts(source: Source<'_>) -> Source<'_> {
    stream::try_unfold((source.fuse(), Bytes::new()), next_part).boxed()
}

type Reading<'a> = (stream::Fuse<Source<'a>>, Bytes);

async fn next_part((mut source, mut rest): Reading<'_>) -> Result<Option<(Bytes, Reading<'_>)>> {
    let mut part = BytesMut::with_capacity(PART_BYTES);
    while part.len() < PART_BYTES {
        if rest.is_empty() {
            let Some(chunk) = source.try_next().await? else { break };
            rest = chunk;
        }
        part.extend_from_slice(&rest.split_to(rest.len().min(PART_BYTES - part.len())));
    }
    Ok((!part.is_empty()).then(|| (part.freeze(), (source, rest))))
}
