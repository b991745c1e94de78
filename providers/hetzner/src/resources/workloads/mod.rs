//! What the cluster's controllers make. It is never declared, only deleted with the cluster.

mod autoscaled;
mod balancers;
mod volumes;

use std::sync::Arc;

pub use autoscaled::{AutoscaledServers, autoscaled, group_name, group_of, is_autoscaled};
use talos_cloud_core::{ClusterSpec, Error, Kind};

use self::balancers::ServiceBalancers;
use self::volumes::Volumes;
use crate::api::Server;
use crate::project::Project;

const PROTECTED: &str = "it is protected from deletion";

/// The autoscaled servers are deleted first, since the other controllers may run on them.
pub fn kinds(project: &Arc<Project>, spec: &ClusterSpec) -> Vec<Arc<dyn Kind>> {
    vec![
        Arc::new(Volumes::new(project)),
        Arc::new(ServiceBalancers::new(project, spec)),
        Arc::new(AutoscaledServers(project.clone())),
    ]
}

#[derive(Clone, serde::Deserialize)]
struct Protection {
    delete: bool,
}

fn is_node(project: &Project, server: &Server) -> bool {
    autoscaled::owner_of(&project.owner, &server.labels).as_ref() == Some(&project.owner.id)
}

fn never_declared() -> Error {
    Error::permanent("only the cluster's controllers make these")
}
