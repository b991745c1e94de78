//! DNS record sets, which live under their zone and have a name and a type in place of an id.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use talos_cloud_core::Result;

use super::{Api, Id, Zone, path};
use crate::labels::Labels;

#[derive(Clone, Deserialize)]
pub struct RecordSet {
    pub zone: Id,
    /// Relative to the zone, or `@`.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub ttl: Option<u32>,
    pub labels: Labels,
    pub records: Vec<Record>,
    /// A set of its zone was being deleted when it was listed. The action does not say which.
    #[serde(skip)]
    pub may_be_going: bool,
}

#[derive(Clone, Deserialize)]
pub struct Record {
    pub value: String,
}

impl RecordSet {
    fn path(&self) -> String {
        format!("{}/{}/{}", collection(self.zone), self.name, self.kind)
    }
}

impl Api {
    pub async fn record_sets(&self, zone: Id, filters: &[(&str, &str)]) -> Result<Vec<RecordSet>> {
        self.list_at(&collection(zone), "rrsets", filters).await
    }

    pub async fn create_record_set(&self, zone: Id, body: &impl Serialize) -> Result<RecordSet> {
        let mut reply = self.write::<Zone>(zone, self.request(Method::POST, &collection(zone)).json(body)).await?;
        let created = reply.take("rrset")?;
        Ok(self.wait(reply.into_actions()).await.map(|()| created)?)
    }

    pub async fn act_on_record_set(&self, set: &RecordSet, command: &str, body: &impl Serialize) -> Result<()> {
        let request = self.request(Method::POST, &format!("{}/actions/{command}", set.path())).json(body);
        Ok(self.wait(self.write::<Zone>(set.zone, request).await?.into_actions()).await?)
    }

    pub async fn delete_record_set(&self, set: &RecordSet) -> Result<()> {
        match self.write::<Zone>(set.zone, self.request(Method::DELETE, &set.path())).await {
            Err(failure) if failure.is("not_found") => Ok(()),
            reply => Ok(self.wait(reply?.into_actions()).await?),
        }
    }
}

fn collection(zone: Id) -> String {
    format!("{}/rrsets", path::<Zone>(zone))
}
