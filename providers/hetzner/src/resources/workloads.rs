use std::collections::BTreeMap;
use std::sync::Arc;

use talos_cloud_core::{ClusterSpec, Kind, Machine, NodeName, Observed};

use crate::api::Id;
use crate::labels::Labels;
use crate::project::Project;

pub fn kinds(_: &Arc<Project>, _: &ClusterSpec) -> Vec<Arc<dyn Kind>> {
    Vec::new()
}

pub fn is_autoscaled(_: &Labels) -> bool {
    false
}

pub fn autoscaled(_: &Observed, _network: Option<Id>) -> BTreeMap<NodeName, Machine> {
    BTreeMap::new()
}
