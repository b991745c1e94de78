//! The servers that the cluster autoscaler makes.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use talos_cloud_core::{
    ClusterId, Diff, Found, Lifetime, Machine, NodeName, Observed, Owner, Progress, Resource, Result,
};

use super::never_declared;
use crate::api::{Id, Server, ServerStatus};
use crate::labels::{self, Labels};
use crate::plan::machine;
use crate::project::Project;

/// The autoscaler takes every server in the project whose label names one of its groups for its own.
const GROUP: &str = "hcloud/node-group";
/// A server's name has at most 63 characters, and the autoscaler adds 17 to its group's.
const LONGEST_GROUP: usize = 46;

/// It ends in a mark of the cluster's id. That keeps two clusters' autoscalers apart, and shows whose a server is
/// where the autoscaler is too old to set our labels.
pub fn group_name(owner: &Owner, pool: &str) -> String {
    let (stem, mark) = (format!("{}-{pool}", owner.name.prefix()), mark(&owner.id));
    if stem.len() + mark.len() <= LONGEST_GROUP {
        return stem + &mark;
    }
    let distinction = short_digest(pool, 3);
    let room = LONGEST_GROUP - mark.len() - distinction.len();
    format!("{stem:.room$}{distinction}{mark}")
}

fn mark(id: &ClusterId) -> String {
    format!("-{}", short_digest(id.as_str(), 5))
}

fn short_digest(text: &str, bytes: usize) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

pub fn group_of(labels: &Labels) -> Option<&str> {
    labels.get(GROUP).map(String::as_str)
}

pub fn is_autoscaled(labels: &Labels) -> bool {
    group_of(labels).is_some()
}

/// Of any server, autoscaled or not, if it is a cluster of this name.
pub(super) fn owner_of(us: &Owner, marks: &Labels) -> Option<ClusterId> {
    if group_of(marks).is_some_and(|group| group.ends_with(&mark(&us.id))) {
        return Some(us.id.clone());
    }
    labels::owner(marks).filter(|_| marks.get(labels::CLUSTER).is_some_and(|name| name == us.name.as_str()))
}

pub fn autoscaled(observed: &Observed, network: Option<Id>) -> BTreeMap<NodeName, Machine> {
    let servers = observed.all::<AutoscaledServers>().filter(|(_, server)| server.status != ServerStatus::Deleting);
    servers.filter_map(|(name, server)| Some((NodeName::new(name).ok()?, machine(server, network)))).collect()
}

pub struct AutoscaledServers(pub Arc<Project>);

#[async_trait]
impl Resource for AutoscaledServers {
    const KIND: &'static str = "autoscaled-server";
    const LIFETIME: Lifetime = Lifetime::Spawned;
    type Spec = ();
    type State = Server;

    async fn list(&self) -> Result<Vec<Found<Server>>> {
        let Project { api, owner, recent, .. } = &*self.0;
        let servers = api.list::<Server>(&[("label_selector", GROUP)]).await?.into_iter();
        let found =
            |server: Server| Some(Found::new(server.name.clone(), Some(owner_of(owner, &server.labels)?), server));
        Ok(servers.filter(|server| !recent.is_deleted(server.id)).filter_map(found).collect())
    }

    fn diff(&self, (): &(), _: &Server) -> Diff {
        Diff::Same
    }

    async fn create(&self, _: &str, (): &(), _: &Progress) -> Result<Server> {
        Err(never_declared())
    }

    async fn update(&self, (): &(), _: &Server, _: &Progress) -> Result<Server> {
        Err(never_declared())
    }

    async fn delete(&self, server: &Server, _: &Progress) -> Result<()> {
        self.0.api.delete::<Server>(server.id).await?;
        self.0.recent.note_deleted(server);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use talos_cloud_core::ClusterName;

    use super::*;

    #[test]
    fn long_names_give_distinct_groups_whose_servers_can_be_nodes() {
        let owner = |id| Owner::new(ClusterName::new("a".repeat(40)).unwrap(), ClusterId::new(id).unwrap());
        let [batch, burst, namesake] =
            [("one", "batch"), ("one", "burst"), ("two", "batch")].map(|(id, pool)| group_name(&owner(id), pool));
        assert!(batch != burst && batch != namesake);
        NodeName::new(format!("{batch}-{:x}", i64::MAX)).unwrap();
        let whose = |group: &str| owner_of(&owner("one"), &labels::of([(GROUP, group)]));
        assert_eq!((whose(&batch), whose(&namesake)), (Some(owner("one").id), None));
    }
}
