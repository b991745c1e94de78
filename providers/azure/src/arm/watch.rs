//! The wait for many operations at once. All in one collection share its list, where each would ask for its status.
//!
//! A list tells no cause, and may lag. So whatever does not plainly succeed is left to its operation's own status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Arm, Id, Life, Record, types};

/// Of these there is one for each node.
const NUMEROUS: [&str; 3] = [types::MACHINE, types::INTERFACE, types::PUBLIC_IP];
/// So many lists may fail to show a resource at work. The first may be older than the write.
const PATIENCE: usize = 3;

impl Arm {
    /// What the first reply showed, once it is ready.
    pub(super) async fn watch_creation(&self, new: &Record) -> Option<Record> {
        let own = incarnation(new)?;
        let has_ended = |it: &Record| incarnation(it) == Some(own) && !it.life().is_passing();
        let listed = self.watch(&new.id, |listed| listed.is_some_and(has_ended)).await;
        listed.filter(|record| record.life() == Life::Ready)
    }

    /// Returns once the operation's status is worth asking for.
    pub(super) async fn watch_deletion(&self, id: &Id) {
        if NUMEROUS.iter().any(|each| id.collection() == id.group().all(each)) {
            self.watch(id, |listed| listed.is_none()).await;
        }
    }

    async fn watch(&self, id: &Id, is_awaited: impl Fn(Option<&Record>) -> bool) -> Option<Record> {
        let (collection, start, mut doubts) = (id.collection(), Instant::now(), 0);
        while doubts < PATIENCE {
            let all = self.next_list(&collection, start.elapsed()).await?;
            let listed = all.get(id);
            if is_awaited(listed) {
                return listed.cloned();
            }
            doubts += usize::from(!listed.is_some_and(|record| record.life().is_passing()));
        }
        None
    }

    /// Pauses grow with the time waited, to 2.5 seconds at the usual pace.
    /// The pause is part of the shared question, so that everyone who comes during it joins in.
    async fn next_list(&self, collection: &Id, waited: Duration) -> Option<Arc<HashMap<Id, Record>>> {
        let asking = async {
            let pause = waited.min(self.pace.poll * 2).max(waited / 10).min(self.pace.poll * 5);
            tokio::time::sleep(pause * if self.transport.is_budget_low() { 2 } else { 1 }).await;
            let all = self.records(collection).await.ok()?;
            Some(Arc::new(all.into_iter().map(|record| (record.id.clone(), record)).collect()))
        };
        self.commons.ask(&format!("next list of {collection}").to_lowercase(), asking).await
    }
}

/// What tells a resource from an earlier one of its name.
fn incarnation(record: &Record) -> Option<&str> {
    ["/vmId", "/resourceGuid"].into_iter().map(|pointer| record.text(pointer)).find(|guid| !guid.is_empty())
}
