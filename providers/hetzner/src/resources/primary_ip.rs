use std::sync::Arc;

use async_trait::async_trait;
use talos_cloud_core::{Diff, Error, Found, Observed, Progress, Resource, Result};

use crate::api::PrimaryIp;
use crate::labels;
use crate::project::Project;

/// The public addresses that adopted nodes keep from one server to the next. Any other goes with its server.
pub struct PrimaryIps(pub Arc<Project>);

impl PrimaryIps {
    pub fn of<'a>(observed: &'a Observed, node: &'a str) -> impl Iterator<Item = (&'a str, &'a PrimaryIp)> {
        observed.all::<Self>().filter(move |(_, address)| address.labels.get(labels::NAME).is_some_and(|it| it == node))
    }
}

#[async_trait]
impl Resource for PrimaryIps {
    const KIND: &'static str = "primary-ip";
    type Spec = ();
    type State = PrimaryIp;

    async fn list(&self) -> Result<Vec<Found<PrimaryIp>>> {
        // A node may have one of each family.
        let by_own_name = |found: Found<PrimaryIp>| Found::new(found.state.name.clone(), found.owner, found.state);
        Ok(self.0.list(false).await?.into_iter().map(by_own_name).collect())
    }

    fn diff(&self, (): &(), _: &PrimaryIp) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<PrimaryIp> {
        Err(Error::permanent("only an adoption brings these"))
    }

    async fn update(&self, (): &(), address: &PrimaryIp, _: &Progress) -> Result<PrimaryIp> {
        Ok(address.clone())
    }

    fn loss(&self, address: &PrimaryIp) -> String {
        format!("{} is given back", address.ip)
    }

    async fn delete(&self, address: &PrimaryIp, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<PrimaryIp>(address.id).await?)
    }
}
