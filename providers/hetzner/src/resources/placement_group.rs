use std::sync::Arc;

use async_trait::async_trait;
use hcloud::models::CreatePlacementgroupRequest;
use hcloud::models::create_placementgroup_request::Type;
use talos_cloud_core::spec::{NodeSpec, Pool};
use talos_cloud_core::{ClusterName, Diff, Found, Progress, Resource, Result};

use crate::api::PlacementGroup;
use crate::labels::Labels;
use crate::project::Project;

/// How many servers a spread group takes.
pub const GROUP_SIZE: usize = 10;

/// Groups that keep their servers on different hosts.
pub struct PlacementGroups(pub Arc<Project>);

/// A node's group follows from its number, so a growing pool never moves a node.
pub fn group_name(cluster: &ClusterName, pool: &Pool, node: &NodeSpec) -> String {
    format!("{}-{}-{}", cluster.prefix(), pool.name, node.number.div_ceil(GROUP_SIZE))
}

#[async_trait]
impl Resource for PlacementGroups {
    const KIND: &'static str = "placement-group";
    type Spec = Labels;
    type State = PlacementGroup;

    async fn list(&self) -> Result<Vec<Found<PlacementGroup>>> {
        self.0.list(false).await
    }

    async fn find(&self, name: &str) -> Result<Option<Found<PlacementGroup>>> {
        self.0.find(name).await
    }

    fn diff(&self, _: &Labels, _: &PlacementGroup) -> Diff {
        Diff::Same
    }

    async fn create(&self, name: &str, labels: &Labels, _: &Progress) -> Result<PlacementGroup> {
        let labels = Some(labels.clone());
        self.0.api.create(&CreatePlacementgroupRequest { name: name.to_owned(), r#type: Type::Spread, labels }).await
    }

    async fn update(&self, _: &Labels, group: &PlacementGroup, _: &Progress) -> Result<PlacementGroup> {
        Ok(group.clone())
    }

    async fn delete(&self, group: &PlacementGroup, _: &Progress) -> Result<()> {
        Ok(self.0.api.delete::<PlacementGroup>(group.id).await?)
    }
}
