//! What the stacks of sergelogvinov/terraform-talos share.

use indexmap::IndexMap;

use super::common;
use crate::import::FindingKind::Secret;
use crate::import::draft::Draft;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub const NO_CONTROL_PLANE: &str = "no control plane is counted, so the file has three";

/// The variable `kubernetes`, and what the stacks' templates give every cluster.
pub fn cluster(variables: &Variable<'_>, default_name: &str, draft: &mut Draft) {
    let kubernetes = variables.get("kubernetes");
    common::name(&kubernetes.get("clusterName"), default_name, draft);
    common::dns_domain(&kubernetes.get("domain"), draft);
    let file = &mut draft.file;
    for (key, default) in
        [("podSubnets", "10.32.0.0/12,fd40:10:32::/102"), ("serviceSubnets", "10.200.0.0/22,fd40:10:200::/112")]
    {
        let ranges = kubernetes.get(key).text_or(default);
        file.at("network").set(key, Vec::from_iter(ranges.split(',').map(str::trim).filter(|range| !range.is_empty())));
    }
    file.set("network.adminCidrs", vec!["auto"]).note("your address; the prepare/ stack has the list that is in force");
    let host = kubernetes.get("apiDomain").text_or("api.cluster.local");
    file.set("endpoint.host", host.as_str());
    if host.ends_with(".local") {
        file.set("endpoint.kubeconfig", "publicIp").note("that name resolves only on the nodes");
    }
    for key in ["clusterID", "clusterSecret", "tokenMachine", "caMachine", "token", "ca"] {
        let message = "the cluster's secrets stay out of the file. `adopt` takes them from a control plane's config";
        kubernetes.get(key).dismiss(Secret, message);
    }
    kubernetes.get("nodeSubnets").unused("the stack takes the nodes' ranges from prepare/");

    file.at("talos").note("the stack boots the newest image that it finds: add that `version`");
    file.set("talos.diskEncryption", true);
    file.set("addons.cilium", true).note("the stack's CNI");
    file.set("addons.certificateApprover", true);
    file.at("workers");
}

pub fn tags(variable: &Variable<'_>, default_key: &str) -> IndexMap<String, String> {
    let tags = variable.text_map();
    if variable.is_set() { tags } else { [(default_key.to_owned(), "Develop".to_owned())].into() }
}

/// The stack's label for the nodes of a role, by which workloads choose them.
pub fn label(pool: &mut Yaml, role: &str) {
    *pool.at("labels").entry("project.io/node-pool") = role.into();
}
