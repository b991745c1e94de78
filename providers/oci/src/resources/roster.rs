//! One list of instances for every step that waits, so that polling costs the same for one node as for a hundred.

use std::sync::Arc;

use talos_cloud_core::Result;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::instance::Instance;
use crate::account::Account;
use crate::client::Record;

/// The shortest time from one list to the next, in polls.
const GAP: u32 = 4;

type List = Arc<[Record<Instance>]>;

/// The last list, and when it was asked for. There is no background task: whoever holds the lock asks for all.
#[derive(Default)]
pub struct Roster(Mutex<Option<(Instant, List)>>);

impl Roster {
    /// A list that was asked for after this call began.
    pub async fn next(&self, account: &Account) -> Result<List> {
        let began = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((asked, list)) if *asked > began => return Ok(list.clone()),
            Some((asked, _)) => tokio::time::sleep_until(*asked + account.client.pace.poll * GAP).await,
            None => {}
        }
        let asked = Instant::now();
        Ok(last.insert((asked, account.all().await?.into())).1.clone())
    }
}
