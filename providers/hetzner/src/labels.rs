//! The labels that mark what we make. Live clusters are found by them, so they never change.

use std::collections::HashMap;

use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::{ClusterId, Owner};

use crate::api::Id;

pub type Labels = HashMap<String, String>;

pub const CLUSTER: &str = "talos-cloud/cluster";
pub const CLUSTER_ID: &str = "talos-cloud/cluster-id";
pub const ROLE: &str = "talos-cloud/role";
pub const POOL: &str = "talos-cloud/pool";
/// On a node's server: what it reaches Kubernetes through.
pub const ENDPOINT: &str = "talos-cloud/endpoint";
/// On a node's server: the id of the firewall that we applied to it.
pub const FIREWALL: &str = "talos-cloud/firewall";
/// On what was adopted: the name that we would have given it, or that of its node.
pub const NAME: &str = "talos-cloud/name";

/// On the network, with a destination after it: we added that route.
pub const ROUTE_PREFIX: &str = "talos-cloud/route-";

/// The role of the server, key and firewall that exist only while a snapshot is built.
pub const BUILDER: &str = "builder";
/// The role of a snapshot, which belongs to no cluster.
pub const IMAGE: &str = "image";
pub const VERSION: &str = "talos-cloud/version";
pub const SCHEMATIC: &str = "talos-cloud/schematic";
pub const ARCHITECTURE: &str = "talos-cloud/architecture";

pub fn of<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn of_cluster(owner: &Owner) -> Labels {
    of([(CLUSTER, owner.name.as_str()), (CLUSTER_ID, owner.id.as_str())])
}

pub fn of_builder(owner: &Owner) -> Labels {
    of_cluster(owner).into_iter().chain(of([(ROLE, BUILDER)])).collect()
}

pub fn of_pool(owner: &Owner, pool: &Pool) -> Labels {
    of_cluster(owner).into_iter().chain(of([(ROLE, role(pool.role)), (POOL, &pool.name)])).collect()
}

pub fn of_node(owner: &Owner, pool: &Pool, endpoint: &str, firewall: Option<Id>) -> Labels {
    let firewall = firewall.map(|id| (FIREWALL.to_owned(), id.to_string()));
    of_pool(owner, pool).into_iter().chain(of([(ENDPOINT, endpoint)])).chain(firewall).collect()
}

pub fn is_adopted(labels: &Labels) -> bool {
    labels.contains_key(NAME)
}

pub fn control_plane_selector(owner: &Owner) -> String {
    format!("{CLUSTER_ID}={},{ROLE}={}", owner.id, role(Role::ControlPlane))
}

pub fn includes(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

pub fn owner(labels: &Labels) -> Option<ClusterId> {
    ClusterId::new(labels.get(CLUSTER_ID)?).ok()
}

pub fn is_builder(labels: &Labels) -> bool {
    labels.get(ROLE).is_some_and(|role| role == BUILDER)
}

fn role(role: Role) -> &'static str {
    match role {
        Role::ControlPlane => "controlplane",
        Role::Worker => "worker",
    }
}
