//! The module hcloud-talos/talos/hcloud, in version 3 and with the names of version 2.

mod addons;
mod config;
mod firewall;
mod network;
mod nodes;

use super::{Layout, common};
use crate::import::FindingKind::{NoEquivalent, Obsolete, Secret};
use crate::import::draft::Draft;
use crate::import::source::Value;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub const LAYOUT: Layout = Layout {
    name: "hcloud-talos",
    provider: "hetzner",
    recognises,
    hints: &["location_name", "datacenter_name", "control_plane_nodes", "worker_nodes"],
    convert,
};

/// Other modules have one of these, but not two.
const MARKS: [&str; 11] = [
    "hcloud_token",
    "location_name",
    "datacenter_name",
    "control_plane_nodes",
    "control_plane_server_type",
    "cluster_api_host_private",
    "kubeconfig_endpoint_mode",
    "enable_alias_ip",
    "enable_floating_ip",
    "deploy_hcloud_ccm",
    "talos_image_id_x86",
];
const NOT_NEEDED: [(&[&str], &str); 5] = [
    (&["cluster_prefix"], "the name of each new server starts with the cluster's"),
    (&["enable_ipv6"], "every new server has a public IPv6 address, behind the same firewall"),
    (&["ssh_public_key"], "Talos has no SSH, so Hetzner gets a throwaway key"),
    (&["talos_iso_id_x86", "talos_iso_id_arm"], "new servers boot from a snapshot, which is built for you"),
    (&["disable_x86", "disable_arm"], "an image is looked for only if a pool's type needs it"),
];

fn recognises(variables: &Value) -> bool {
    let source = variables.get("source").and_then(Value::spelling).unwrap_or_default();
    source.contains("hcloud-talos") || MARKS.into_iter().filter(|name| variables.has(name)).count() > 1
}

fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    let name = common::name(&variables.get("cluster_name").required("the name is made up"), "imported", draft);
    variables.get("hcloud_token").dismiss(Secret, "a secret, which is read from the variable HCLOUD_TOKEN");
    let images = versions(variables, draft);
    let location = location(variables);
    draft.file.at("hetzner").note("the token comes from HCLOUD_TOKEN").set("location", location.as_str());
    network::convert(variables, draft);
    firewall::convert(variables, &mut draft.file);
    draft.file.set_any("hetzner.images", images);
    nodes::convert(variables, &name, &location, draft);
    config::convert(variables, draft);
    addons::convert(variables, draft);
    for (names, why) in NOT_NEEDED {
        names.iter().for_each(|name| variables.get(name).dismiss(NoEquivalent, format!("not needed: {why}")));
    }
}

/// Sets the versions, and returns the snapshots that have that Talos on them.
fn versions(variables: &Variable<'_>, draft: &mut Draft) -> Yaml {
    let talos = common::talos_version(&variables.get("talos_version"), None, draft);
    let default = variables.get("datacenter_name").is_set().then_some("1.30.3");
    let kubernetes = common::kubernetes_version(&variables.get("kubernetes_version"), default, talos.as_ref());
    draft.file.set_any("kubernetes.version", kubernetes);

    let mut images = Yaml::default();
    for (name, key) in [("talos_image_id_x86", "amd64"), ("talos_image_id_arm", "arm64")] {
        match talos {
            Some(_) => images.set_any(key, variables.get(name).number()),
            None => variables.get(name).dismiss(Obsolete, "left out with the Talos version, which it has to match"),
        }
    }
    images.note("take these out when talos.version changes");
    images
}

fn location(variables: &Variable<'_>) -> String {
    let datacenter = former(variables, "datacenter_name", "location_name").and_then(|variable| variable.text());
    match datacenter {
        Some(name) => name.split('-').next().unwrap_or_default().to_owned(),
        None => variables.get("location_name").required("the file has fsn1").text_or("fsn1"),
    }
}

/// A variable of version 2, if it is set and its successor is not.
fn former<'a>(variables: &Variable<'a>, name: &str, successor: &str) -> Option<Variable<'a>> {
    let variable = variables.get(name);
    if !variable.is_set() || variables.get(successor).is_set() {
        variable.dismiss(Obsolete, format!("a name from version 2 of the module, left out in favour of {successor}"));
        return None;
    }
    variable.report(Obsolete, format!("a name from version 2 of the module, read in place of {successor}"));
    Some(variable)
}
