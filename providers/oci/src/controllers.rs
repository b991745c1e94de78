//! Oracle's cloud controller and block volume driver: their charts, their configuration and their rights.
//!
//! They act as the control planes that they run on, so no key of the user's goes into the cluster.

use std::collections::BTreeMap;

use serde_json::json;
use talos_cloud_core::spec::Role;
use talos_cloud_core::{Addon, BuiltIn, Chart, Handle, Secret};

use crate::account::Account;
use crate::client::Ocid;
use crate::settings::Settings;
use crate::tags::{self, DEFINED_CLUSTER_ID, DEFINED_ROLE, NAMESPACE};

/// Oracle's release, and so the version of both charts.
const VERSION: &str = "1.35.0";
const CONTROLLER: &str = "oci-cloud-controller-manager";
const CONTROLLER_FILES: &[(&str, &str)] = &[("templates/controller.yaml", include_str!("../charts/controller.yaml"))];
const CSI_FILES: &[(&str, &str)] = &[
    ("templates/controller.yaml", include_str!("../charts/csi-controller.yaml")),
    ("templates/node.yaml", include_str!("../charts/csi-node.yaml")),
];

pub fn addons(account: &Account, settings: &Settings, vcn: &Handle<Ocid>, subnet: &Handle<Ocid>) -> Vec<Addon> {
    let tags = account.tags.clone().of_cluster(&account.owner).with(tags::ROLE, tags::WORKLOAD);
    let tags = json!({"freeform": tags.freeform, "defined": tags.defined});
    // Release 1.35.0 goes by a Service's annotations alone, so it is `grants` that keeps it out of others' lists.
    let lists = if settings.subnets.is_none() { "Frontend" } else { "None" };
    let compartment = account.compartment.clone();
    let config = vcn.zip(subnet).map(move |(vcn, subnet)| {
        let config = json!({
            "useInstancePrincipals": true,
            "compartment": compartment,
            "vcn": vcn,
            "loadBalancer": {"subnet1": subnet, "securityListManagementMode": lists},
            "tags": {"loadBalancer": tags, "blockVolume": tags},
        });
        Secret::new(format!("{config:#}\n"))
    });
    let addon = |part_of, name: &'static str, files, secret: &str, key: &'static str| {
        let values = json!({"image": format!("ghcr.io/oracle/cloud-provider-oci:v{VERSION}")});
        let mut addon = Addon::new(name, "kube-system", Chart::embedded(name, VERSION, files), values);
        addon.part_of = Some(part_of);
        addon.late_secrets =
            vec![(secret.to_owned(), config.map(move |config| BTreeMap::from([(key.to_owned(), config)])))];
        addon
    };
    let csi = settings.csi.then(|| addon(BuiltIn::Csi, "oci-csi", CSI_FILES, "oci-volume-provisioner", "config.yaml"));
    let controller = addon(BuiltIn::CloudController, CONTROLLER, CONTROLLER_FILES, CONTROLLER, "cloud-provider.yaml");
    [controller].into_iter().chain(csi).collect()
}

pub fn matching_rule(account: &Account) -> String {
    format!(
        "ALL {{instance.compartment.id = '{}', tag.{NAMESPACE}.{DEFINED_CLUSTER_ID}.value = '{}', \
         tag.{NAMESPACE}.{DEFINED_ROLE}.value = '{}'}}",
        account.compartment,
        account.owner.id,
        Role::ControlPlane
    )
}

/// The ends of the policy's statements. `network` is the compartment of existing subnets.
pub fn grants(account: &Account, settings: &Settings, network: Option<&Ocid>) -> Vec<String> {
    let grant = |right: &str, compartment: &Ocid| {
        if *compartment == account.client.tenancy {
            format!("{right} in tenancy")
        } else {
            format!("{right} in compartment id {compartment}")
        }
    };
    let mut rights = vec![
        "read instance-family",
        "use virtual-network-family",
        "manage load-balancers",
        "manage network-load-balancers",
    ];
    rights.extend(network.is_none().then_some("manage security-lists"));
    if settings.csi {
        rights.extend(["use instances", "manage volumes", "manage volume-attachments"]);
    }
    let mut grants: Vec<_> = rights.into_iter().map(|right| grant(right, &account.compartment)).collect();
    grants.extend(
        network.filter(|other| **other != account.compartment).map(|other| grant("use virtual-network-family", other)),
    );
    // Only the user's namespaces: with ours, a control plane could tag other instances into a dynamic group.
    for namespace in account.tags.defined.keys() {
        grants.push(format!("use tag-namespaces in tenancy where target.tag-namespace.name = '{namespace}'"));
    }
    grants
}
