//! The azure/ stack of sergelogvinov/terraform-talos: one cluster over several regions.

use indexmap::{IndexMap, IndexSet};

use super::{Layout, common, stack};
use crate::import::FindingKind::{Changed, Missing, NoEquivalent, Obsolete};
use crate::import::draft::Draft;
use crate::import::source::Value;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

pub const LAYOUT: Layout =
    Layout { name: "terraform-talos/azure", provider: "azure", recognises, hints: &MARKS, convert };

const MARKS: [&str; 3] = ["gallery_name", "acr", "controlplane_role_definition"];
/// Beside the regions, this key holds the Kubernetes version and its registry.
const ALL: &str = "all";
const MOST_REGIONS: usize = 32;
const KUBERNETES: &str = "v1.27.3";
const REGISTRY: &str = "registry.k8s.io";

/// A pool's count and size in each region where it has nodes.
type Spread = IndexMap<String, (usize, String)>;

fn recognises(variables: &Value) -> bool {
    let has_marks = MARKS.iter().any(|name| variables.has(name));
    let mut own = ["controlplane", "instances", "kubernetes"].into_iter().filter_map(|name| variables.get(name));
    own.any(|value| has_marks || value.has_text_starting("Standard_") || has_region(value))
}

/// Azure alone writes a bearing into one word with the place, as in `uksouth` and `eastus2`.
fn has_region(value: &Value) -> bool {
    let has_bearing = |key: &str| {
        ["north", "east", "south", "west", "central"].into_iter().any(|bearing| key.contains(bearing) && key != bearing)
    };
    let is_region = |key: &String| key.chars().all(|letter| letter.is_ascii_alphanumeric()) && has_bearing(key);
    matches!(value, Value::Object(entries) if entries.keys().any(is_region))
}

fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    stack::cluster(variables, "talos-k8s-azure", draft);
    let file = &mut draft.file;
    let (controlplane, instances) = (variables.get("controlplane"), variables.get("instances"));
    let version = common::kubernetes_version(&controlplane.get(ALL).get("version"), Some(KUBERNETES), None);
    file.set_any("kubernetes.version", version.clone());
    images(&controlplane, &instances, file);

    let control_planes = control_planes(&controlplane);
    let pools = worker_pools(&instances);
    let places = control_planes.keys().chain(pools.values().flat_map(Spread::keys));
    let regions: IndexSet<_> = places.map(String::as_str).collect();
    file.at("azure").note("a new cluster gets a resource group and networks of its own");
    file.set("azure.region", regions.first().copied()).note("the home, which holds the nodes' endpoint");
    regions.iter().for_each(|region| _ = file.at("azure.regions").entry(region));
    spread("controlPlane", &control_planes, &regions, file);
    file.at("controlPlane").note("counts and sizes hold in each region, unless `azure.regions` gives others");

    let kubelet =
        common::kubelet_version(&instances.get(ALL).get("version")).filter(|own| Some(own) != version.as_ref());
    let zones = zones(&variables.get("zones"));
    for (&(role, ephemeral_gb), places) in &pools {
        let name = match ephemeral_gb.filter(|_| pools.keys().filter(|(other, _)| *other == role).count() > 1) {
            Some(gb) => format!("{role}-ephemeral{gb}"),
            None => role.to_owned(),
        };
        spread(&format!("workers.{name}"), places, &regions, file);
        let pool = file.at("workers").entry(&name);
        pool.set_any("kubeletVersion", kubelet.clone());
        stack::label(pool, role);
        let mut keys = Yaml::default();
        keys.set_any("zones", zones.clone());
        keys.set_any("ingress", (role == "web").then_some(true));
        keys.set_any("ephemeralDisk", ephemeral_gb.map(|_| true));
        keys.set_any("diskGb", ephemeral_gb);
        file.set_any(&format!("azure.pools.{name}"), keys);
    }
    if pools.is_empty() {
        variables.get("zones").unused("no worker is counted");
        instances.get(ALL).get("version").unused("no worker is counted");
    }

    file.set_any("azure.tags", stack::tags(&variables.get("tags"), "environment"));
    container_registry(&variables.get("acr"), file);
    for (name, message) in [
        ("gallery_name", "the image is uploaded for you. `azure.gallery` takes the resource id of a gallery of yours"),
        ("arch", "each pool's size decides its architecture"),
        ("ssh_public_key", "Talos has no SSH, so Azure gets a throwaway key unless you set `azure.sshKey`"),
        ("controlplane_role_definition", "the controllers' roles are made for you, unless you set `azure.identity`"),
    ] {
        variables.get(name).dismiss(NoEquivalent, message);
    }
}

fn regions_of<'a>(variable: &Variable<'a>) -> impl Iterator<Item = (String, Variable<'a>)> + use<'a> {
    // Any others are reported as unused.
    variable.entries().into_iter().filter(|(key, _)| key != ALL).take(MOST_REGIONS)
}

fn control_planes(variable: &Variable<'_>) -> Spread {
    let counted = |(region, keys): (_, Variable<'_>)| Some((region, nodes(&keys, "", "Standard_B2ms")?));
    let mut places: Spread = regions_of(variable).filter_map(counted).collect();
    if places.is_empty() {
        variable.report(Missing, stack::NO_CONTROL_PLANE);
        let region = regions_of(variable).next().map_or("uksouth".to_owned(), |(region, _)| region);
        places.insert(region, (3, "Standard_B2ms".to_owned()));
    }
    places
}

/// By role, and by the size of the ephemeral disk if there is one: a pool has one sort of disk in every region.
fn worker_pools(instances: &Variable<'_>) -> IndexMap<(&'static str, Option<usize>), Spread> {
    let mut pools = IndexMap::<_, Spread>::new();
    for role in ["web", "worker", "db"] {
        for (region, keys) in regions_of(instances) {
            let found = nodes(&keys, &format!("{role}_"), "Standard_B2s");
            let disk = if role == "worker" { ephemeral_gb(&keys, found.is_some()) } else { None };
            if let Some(found) = found {
                pools.entry((role, disk)).or_default().insert(region, found);
            }
        }
    }
    pools
}

fn ephemeral_gb(keys: &Variable<'_>, has_workers: bool) -> Option<usize> {
    let (ephemeral, size) = (keys.get("worker_os_ephemeral"), keys.get("worker_os_disk_size"));
    if !has_workers {
        [ephemeral, size].iter().for_each(|key| key.unused("no such node is counted"));
        return None;
    }
    let message = "the count is fixed, and the stack's second scale set of Spot machines is left out. A pool can have \
                   `autoscale` and `spot`";
    keys.get("worker_count").report(Changed, message);
    if ephemeral.flag_or(false) {
        return Some(size.number().unwrap_or(64));
    }
    size.unused("the disk is not ephemeral");
    None
}

fn nodes(keys: &Variable<'_>, prefix: &str, default_size: &str) -> Option<(usize, String)> {
    let variable = keys.get(&format!("{prefix}type"));
    let Some(count) = keys.get(&format!("{prefix}count")).number().filter(|count| *count > 0) else {
        variable.unused("no such node is counted");
        return None;
    };
    let size = variable.text_or(default_size);
    if size.starts_with("Standard_B") && !size.contains("_v") {
        let message = "the first B series is kept, but Azure retires it in November 2028 and restricts it before then";
        variable.report(Obsolete, message);
    }
    Some((count, size))
}

/// Writes the pool as its first region has it, and under each other region what differs there.
fn spread(path: &str, places: &Spread, regions: &IndexSet<&str>, file: &mut Yaml) {
    let Some((usual_count, usual_size)) = places.values().next() else { return };
    file.at(path).set("count", *usual_count);
    file.at(path).set("type", usual_size.as_str());
    for region in regions {
        let (count, size) = places.get(*region).map_or((0, usual_size), |(count, size)| (*count, size));
        let mut own = Yaml::default();
        own.set_any("count", (count != *usual_count).then_some(count));
        own.set_any("type", (size != usual_size).then_some(size.as_str()));
        file.at("azure.regions").entry(region).set_any(path, own);
    }
}

fn zones(variable: &Variable<'_>) -> Vec<usize> {
    let zones = Vec::from_iter(variable.items().iter().filter_map(Variable::number));
    if !variable.is_set() {
        return vec![1, 3];
    }
    if zones.is_empty() && !variable.is_expression() {
        variable.report(Changed, "with none listed, nodes spread over every zone that their region has");
    }
    zones
}

fn images(controlplane: &Variable<'_>, instances: &Variable<'_>, file: &mut Yaml) {
    for (variable, is_control_plane) in [(controlplane, true), (instances, false)] {
        let variable = variable.get(ALL).get("repository");
        if let Some(repository) = variable.text().filter(|repository| repository != REGISTRY) {
            let message = "the kubelet and pause images come from their usual registries: list `mirrors` for those";
            variable.report(Changed, message);
            file.set_any("kubernetes.imageRepository", is_control_plane.then_some(repository));
        }
    }
}

fn container_registry(acr: &Variable<'_>, file: &mut Yaml) {
    let (username, password) = (acr.get("acrUsername"), acr.get("acrPassword"));
    match acr.get("acrRepo").text().zip(username.text()) {
        Some((host, username)) => {
            let registry = file.at("registries").entry(&host);
            registry.set("username", username);
            registry.set("password", common::secret(&password, "ACR_PASSWORD"));
        }
        None => acr.unused("it lacks a registry or a user name"),
    }
}
