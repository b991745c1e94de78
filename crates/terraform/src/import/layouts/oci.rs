//! The oracle/ stack of sergelogvinov/terraform-talos.

use std::collections::BTreeSet;

use super::{Layout, stack};
use crate::import::FindingKind::{Changed, Invalid, Missing, NoEquivalent, Secret};
use crate::import::draft::Draft;
use crate::import::source::Value;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub const LAYOUT: Layout =
    Layout { name: "terraform-talos/oracle", provider: "oci", recognises, hints: &ACCOUNT, convert };

/// A shape, with the OCPUs and gigabytes that it gets if it is flexible.
type Size = (&'static str, usize, usize);

const ACCOUNT: [&str; 2] = ["compartment_ocid", "tenancy_ocid"];
const MICRO: Size = ("VM.Standard.E2.1.Micro", 1, 1);

fn recognises(variables: &Value) -> bool {
    let has_account = ACCOUNT.iter().any(|name| variables.has(name));
    let mut own = ["controlplane", "instances", "kubernetes"].into_iter().filter_map(|name| variables.get(name));
    own.any(|value| has_account || value.has_text_starting("VM.") || value.has("ocpus"))
}

fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    stack::cluster(variables, "talos-k8s-oracle", draft);
    variables.get("project").dismiss(NoEquivalent, "the names of machines start with the cluster's");
    for name in ["tenancy_ocid", "user_ocid", "fingerprint", "key_file"] {
        let message = "credentials stay out of the file: they come from ~/.oci/config, or the OCI_CLI_ variables";
        variables.get(name).dismiss(Secret, message);
    }
    let file = &mut draft.file;
    file.at("oci").note("a new cluster gets a network of its own, unless `subnets` names yours");
    file.set_any("oci.region", variables.get("region").text());
    let compartment = variables.get("compartment_ocid").required("the file means the tenancy's root compartment");
    file.set_any("oci.compartment", compartment.text());
    defined_tags(&variables.get("tags"), file);
    control_planes(&variables.get("controlplane"), file);
    let mut seen = BTreeSet::new();
    for (domain, counts) in variables.get("instances").entries() {
        match domain.rsplit_once("-AD-").and_then(|(_, number)| number.parse().ok()) {
            Some(number) if !seen.insert(number) => {
                counts.dismiss(Invalid, format!("left out, since an earlier key is for domain {number} too"));
            }
            Some(number) => ["web", "worker"].into_iter().for_each(|role| workers(&counts, role, number, file)),
            None if counts.is_expression() => drop(counts.entries()),
            None => counts.dismiss(Invalid, "left out, since an availability domain's name ends in -AD-NUMBER"),
        }
    }
}

fn defined_tags(variable: &Variable<'_>, file: &mut Yaml) {
    for (name, value) in stack::tags(variable, "Kubernetes.Environment") {
        match name.split_once('.') {
            Some((namespace, key)) => *file.at("oci.definedTags").entry(namespace).entry(key) = value.into(),
            None => variable.get(&name).report(Invalid, "left out, since a defined tag's name is NAMESPACE.KEY"),
        }
    }
}

fn control_planes(variable: &Variable<'_>, file: &mut Yaml) {
    // The variable's default, and what the stack falls back on for each key of one that is given.
    let default = if variable.is_set() { ("VM.Standard.E4.Flex", 1, 3) } else { ("VM.Standard.A1.Flex", 2, 8) };
    let count = variable.get("count").number().filter(|count| *count > 0).unwrap_or_else(|| {
        variable.get("count").report(Missing, stack::NO_CONTROL_PLANE);
        3
    });
    let (shape, size) = shape(["type", "ocpus", "memgb"].map(|key| variable.get(key)), default);
    file.set("controlPlane.count", count);
    file.set("controlPlane.type", shape);
    file.set_any("oci.pools.cp", size);
}

/// The stack has a pool for each role in each domain, and so has the file.
fn workers(counts: &Variable<'_>, role: &str, domain: usize, file: &mut Yaml) {
    let counter = counts.get(&format!("{role}_count"));
    let keys = ["shape", "ocpus", "memgb"].map(|key| counts.get(&format!("{role}_instance_{key}")));
    let Some(count) = counter.number().filter(|count| *count > 0) else {
        return keys.iter().for_each(|key| key.unused("no such node is counted"));
    };
    let (name, (shape, mut placement)) = (format!("{role}-ad{domain}"), shape(keys, MICRO));
    if shape == MICRO.0 {
        let message = format!("{shape} is sold in only one domain of a region, so the pool {name} goes to that one");
        counts.get(&format!("{role}_instance_shape")).report(Changed, message);
    } else {
        placement.set("domains", vec![domain]);
    }
    if role == "web" {
        counter.report(Changed, "the nodes get no load balancer for ports 80 and 443: a Service can make one");
    } else {
        placement.set("private", true);
    }
    let pool = file.at("workers").entry(&name);
    pool.set("count", count);
    pool.set("type", shape);
    stack::label(pool, role);
    file.set_any(&format!("oci.pools.{name}"), placement);
}

fn shape([name, ocpus, memory]: [Variable<'_>; 3], default: Size) -> (String, Yaml) {
    let (name, mut size) = (name.text_or(default.0), Yaml::default());
    if name.ends_with(".Flex") || name.ends_with(".Generic") {
        size.set("ocpus", ocpus.number().unwrap_or(default.1));
        size.set("memoryGb", memory.number().unwrap_or(default.2));
    } else {
        [ocpus, memory].iter().for_each(|key| key.unused("the shape has a fixed size"));
    }
    (name, size)
}
