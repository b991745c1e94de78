//! Multipart uploads that together hold only a few parts in memory.

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use talos_cloud_core::{Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::bucket::{Bucket, Upload};
use super::source::Source;
use crate::client::{Call, Client, Service};

/// The least that OCI takes.
const PART_BYTES: usize = 10 * 1024 * 1024;
const PARTS_AT_ONCE: usize = 4;

pub struct Uploader {
    room: Semaphore,
}

struct Part<'a> {
    bytes: Bytes,
    _room: Option<SemaphorePermit<'a>>,
}

/// A source, and what is left of its last chunk.
type Reading<'a> = (stream::Fuse<Source<'a>>, Bytes);

impl Uploader {
    pub fn new() -> Self {
        Self { room: Semaphore::new(PARTS_AT_ONCE) }
    }

    pub async fn send(&self, client: &Client, bucket: &Bucket, object: &str, source: Source<'_>) -> Result<()> {
        let begin = client.post(Service::Objects, &bucket.path(&["u"])).json(json!({"object": object}));
        let (upload, path): (Upload, _) = (begin.read().await?, bucket.path(&["u", object]));
        let call = client.put(Service::Objects, &path).query("uploadId", &upload.upload_id);
        let sent = send_parts(call, self.parts(source)).await;
        if sent.is_err() {
            // Parts are billed until then. If this fails too, the bucket's deletion aborts it.
            bucket.abort(client, &upload).ensure_gone().await.ok();
        }
        let commit = client.post(Service::Objects, &path).query("uploadId", &upload.upload_id);
        commit.json(json!({"partsToCommit": sent?})).send().await?;
        Ok(())
    }

    fn parts<'a>(&'a self, source: Source<'a>) -> BoxStream<'a, Result<Part<'a>>> {
        stream::try_unfold((source.fuse(), Bytes::new()), |reading| self.next_part(reading)).boxed()
    }

    async fn next_part<'a>(&'a self, (mut source, mut rest): Reading<'a>) -> Result<Option<(Part<'a>, Reading<'a>)>> {
        let room = self.room.acquire().await.ok();
        let mut part = BytesMut::with_capacity(PART_BYTES);
        while part.len() < PART_BYTES {
            if rest.is_empty() {
                let Some(chunk) = source.try_next().await? else { break };
                rest = chunk;
            }
            part.extend_from_slice(&rest.split_to(rest.len().min(PART_BYTES - part.len())));
        }
        Ok((!part.is_empty()).then(|| (Part { bytes: part.freeze(), _room: room }, (source, rest))))
    }
}

/// Returns their entries for the commit.
fn send_parts<'a>(call: Call<'a>, parts: BoxStream<'a, Result<Part<'a>>>) -> BoxFuture<'a, Result<Vec<Value>>> {
    let send = move |(index, part): (usize, Result<Part<'a>>)| {
        let call = call.clone().query("uploadPartNum", index + 1);
        async move {
            let part = part?;
            let answer = call.upload(part.bytes.clone()).send().await?;
            let etag = answer.header("etag").ok_or_else(|| Error::transient("OCI gave a part no etag"))?;
            Ok(json!({"partNum": index + 1, "etag": etag}))
        }
    };
    parts.enumerate().map(send).buffered(PARTS_AT_ONCE).try_collect().boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_that_go_up_together_share_the_memory_of_one() {
        let uploader = Uploader::new();
        let next_part = || uploader.parts(stream::iter([Ok(Bytes::from("disk"))]).boxed()).next().now_or_never();
        let mut held: Vec<_> = (0..PARTS_AT_ONCE).map(|_| next_part().unwrap()).collect();
        assert!(next_part().is_none());
        held.pop();
        assert!(next_part().is_some());
    }
}
