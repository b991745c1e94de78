//! Compare-and-swap on one object, over a network that loses replies.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use talos_cloud_core::Result;

use super::{Bucket, Object, Patience};

/// An object that we alone should be writing. No two of our writes to it may have the same bytes.
pub(crate) struct Slot {
    key: String,
    /// Of the last version known to be ours, or that we started from. `None` while there is no object.
    etag: Option<String>,
    /// What was sent since then, and may have arrived without our hearing of it.
    unconfirmed: Vec<Bytes>,
    is_superseded: bool,
}

impl Slot {
    pub fn new(key: String, found: Option<&Object>) -> Self {
        Self { key, etag: found.map(|object| object.etag.clone()), unconfirmed: Vec::new(), is_superseded: false }
    }

    /// `false` if another has written the object. After an error or a dropped future, the next write still works.
    pub async fn write(&mut self, bucket: &Bucket, bytes: Bytes) -> Result<bool> {
        let mut patience = Patience::new(bucket.pace);
        self.unconfirmed.push(bytes.clone());
        while !self.is_superseded {
            let was_bare = bucket.wants_bare_etags.load(Ordering::Relaxed);
            let failure = match bucket.put(&self.key, bytes.clone(), self.etag.as_deref()).await {
                Ok(etag) => return Ok(self.confirm(etag)),
                Err(failure) => failure,
            };
            let is_unmet = failure.is_unmet_condition();
            let error = bucket.explain("write", &self.key, failure);
            if !error.class().may_pass() {
                return Err(error);
            }
            match bucket.read(&self.key).await? {
                Some(found) if found.bytes == bytes => return Ok(self.confirm(found.etag)),
                found if found.as_ref().map(|found| &found.etag) == self.etag.as_ref() => {
                    // The right ETag was refused, so the server may want it in the other form.
                    if is_unmet && self.etag.is_some() {
                        bucket.wants_bare_etags.store(!was_bare, Ordering::Relaxed);
                    }
                    patience.pause(error).await?;
                }
                Some(found) if self.unconfirmed.contains(&found.bytes) => {
                    (self.etag, self.unconfirmed) = (Some(found.etag), vec![bytes.clone()]);
                }
                _ => self.is_superseded = true,
            }
        }
        Ok(false)
    }

    /// Whatever else is still on its way names an older version, and will be refused.
    fn confirm(&mut self, etag: String) -> bool {
        (self.etag, self.unconfirmed) = (Some(etag), Vec::new());
        true
    }
}
