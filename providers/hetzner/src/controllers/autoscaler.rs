//! The cluster autoscaler, which makes and deletes the servers of pools with `autoscale`.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde_json::{Value, json};
use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::{
    Addon, Architecture, BuiltIn, ClusterSpec, Error, Handle, KubernetesVersion, Observed, Owner, Result, Secret,
};

use crate::api::Id;
use crate::labels;
use crate::resources::workloads::{AutoscaledServers, group_name, group_of};
use crate::settings::Settings;

const REPOSITORY: &str = "https://kubernetes.github.io/autoscaler";
const NAME: &str = "cluster-autoscaler";
const CHART_VERSION: &str = "9.59.0";
/// For each minor version of Kubernetes. Older ones cannot put a server into a chosen subnet.
const RELEASES: [(u64, &str); 2] = [(35, "v1.35.2"), (36, "v1.36.1")];
/// It is a file, since a few pools' machine configs would outgrow a variable.
const CONFIG_SECRET: &str = "cluster-autoscaler-config";
const CONFIG_FOLDER: &str = "/etc/cluster-autoscaler";
const CONFIG_FILE: &str = "cluster.json";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub struct Context<'a> {
    pub spec: &'a ClusterSpec,
    pub kubernetes: &'a KubernetesVersion,
    pub owner: &'a Owner,
    pub token: &'a Secret,
    pub network: Handle<Id>,
    pub node_subnet: Ipv4Net,
    pub firewall: Handle<Id>,
    pub ssh_key: Handle<String>,
    pub groups: Vec<Group<'a>>,
}

pub struct Group<'a> {
    pub pool: &'a Pool,
    pub server_type: String,
    pub architecture: Architecture,
    pub location: String,
    pub public_ipv4: bool,
    pub image: Handle<Id>,
    pub user_data: Handle<Option<Secret>>,
}

/// The name of the SSH key for its servers. The key stays until `down`, as the sign that an autoscaler may be running.
pub fn key_name(spec: &ClusterSpec) -> String {
    format!("{}.autoscaler", spec.name.prefix())
}

/// What the autoscaler cannot do, as far as the file shows.
pub fn check(spec: &ClusterSpec, settings: &Settings) -> Result<()> {
    let mut pools = spec.pools.iter().filter(|pool| pool.autoscale.is_some());
    let Some(first) = pools.next() else { return Ok(()) };
    if let Some(other) = pools.find(|pool| settings.placement(pool).has_ipv4 != settings.placement(first).has_ipv4) {
        let error =
            Error::input(format!("the autoscaled pools `{}` and `{}` differ in `publicIpv4`", first.name, other.name));
        return Err(error.at(&other.place).with_hint("the autoscaler has one such setting for all of its servers"));
    }
    spec.kubernetes_version.as_ref().map_or(Ok(()), |version| release(version, first).map(drop))
}

/// With no groups the chart has no Deployment, which stops an autoscaler whose last pool has left the file.
pub fn addon(context: &Context<'_>) -> Result<Addon> {
    let addon = |values| Addon::published(BuiltIn::Autoscaler, REPOSITORY, NAME, CHART_VERSION, values);
    let mut values = json!({"cloudProvider": "hetzner", "fullnameOverride": NAME});
    let Some(first) = context.groups.first() else { return Ok(addon(values)) };

    let groups = context.groups.iter().filter_map(|group| {
        let (bounds, name) = (group.pool.autoscale.as_ref()?, group_name(context.owner, &group.pool.name));
        Some(json!({
            "name": name, "minSize": bounds.min, "maxSize": bounds.max,
            "instanceType": group.server_type, "region": group.location,
        }))
    });
    let taints = context.spec.pools.iter().filter(|pool| pool.role == Role::ControlPlane).flat_map(|pool| &pool.taints);
    let tolerated = std::iter::once(CONTROL_PLANE).chain(taints.map(|taint| taint.key.as_str()));
    values["autoscalingGroups"] = groups.collect();
    values["tolerations"] = tolerated.map(|key| json!({"key": key, "operator": "Exists"})).collect();
    let mut addon = addon(values);
    addon.merge_values(json!({
        "image": {"tag": release(context.kubernetes, first.pool)?},
        "extraArgs": {"enforce-node-group-min-size": true},
        "extraEnv": {
            "HCLOUD_CLUSTER_CONFIG_FILE": format!("{CONFIG_FOLDER}/{CONFIG_FILE}"),
            "HCLOUD_PUBLIC_IPV4": first.public_ipv4,
        },
        "envFromSecret": NAME,
        "extraVolumeSecrets": {"config": {"name": CONFIG_SECRET, "mountPath": CONFIG_FOLDER}},
        "nodeSelector": {CONTROL_PLANE: ""},
        // CoreDNS may be waiting for a worker that only the autoscaler can make.
        "dnsPolicy": "Default",
    }));
    addon.late_secrets = vec![(NAME.to_owned(), variables(context)), (CONFIG_SECRET.to_owned(), config(context))];
    Ok(addon)
}

/// The servers whose pool the file no longer has. Nobody drains or deletes them but `down`.
pub fn abandoned(spec: &ClusterSpec, owner: &Owner, observed: &Observed) -> Option<String> {
    let pools = spec.pools.iter().filter(|pool| pool.autoscale.is_some());
    let groups: Vec<_> = pools.map(|pool| group_name(owner, &pool.name)).collect();
    let mut servers: Vec<_> = (observed.all::<AutoscaledServers>())
        .filter(|(_, server)| groups.iter().all(|group| group_of(&server.labels) != Some(group)))
        .map(|(name, _)| name)
        .collect();
    servers.sort_unstable();
    (!servers.is_empty()).then(|| {
        format!(
            "These servers' pool is no longer autoscaled, so they keep running and are billed until you drain and \
             delete them: {}.",
            servers.join(", ")
        )
    })
}

fn release(kubernetes: &KubernetesVersion, pool: &Pool) -> Result<&'static str> {
    let [(oldest, _), ..] = RELEASES;
    let suitable = RELEASES.into_iter().rfind(|(minor, _)| *minor <= kubernetes.release().1);
    suitable.map(|(_, tag)| tag).ok_or_else(|| {
        let error =
            Error::input(format!("autoscaling on Hetzner needs Kubernetes 1.{oldest} or later, not {kubernetes}"));
        error.at(&pool.place).with_hint("give the pool a `count` until the cluster is upgraded")
    })
}

fn variables(context: &Context<'_>) -> Handle<BTreeMap<String, Secret>> {
    let token = context.token.clone();
    context.network.zip(&context.firewall).zip(&context.ssh_key).map(move |((network, firewall), ssh_key)| {
        let variables = [
            ("HCLOUD_TOKEN", token.clone()),
            ("HCLOUD_NETWORK", Secret::new(network.to_string())),
            ("HCLOUD_FIREWALL", Secret::new(firewall.to_string())),
            ("HCLOUD_SSH_KEY", Secret::new(ssh_key)),
        ];
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    })
}

fn config(context: &Context<'_>) -> Handle<BTreeMap<String, Secret>> {
    let subnet = context.node_subnet;
    Handle::all(context.groups.iter().map(|group| node_config(context.owner, group))).map(move |groups| {
        // With a subnet, a server also joins the network before it is switched on, as Talos needs.
        let config = json!({"defaultSubnetIPRange": subnet, "nodeConfigs": BTreeMap::from_iter(groups)});
        BTreeMap::from([(CONFIG_FILE.to_owned(), Secret::new(config.to_string()))])
    })
}

fn node_config(owner: &Owner, group: &Group<'_>) -> Handle<(String, Value)> {
    let (pool, name, architecture) = (group.pool, group_name(owner, &group.pool.name), group.architecture.to_string());
    let taints =
        pool.taints.iter().map(|taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect}));
    // The labels and taints only tell it what a new node will be like. The machine config sets them.
    let mut known = json!({
        "labels": pool.labels,
        "taints": taints.collect::<Value>(),
        "serverLabels": BTreeMap::from_iter(labels::of_pool(owner, pool)),
    });
    // It leaves this one out by itself, so an empty pool would never grow for pods that select it, as Argo CD's do.
    known["labels"]["kubernetes.io/os"] = json!("linux");
    group.image.zip(&group.user_data).try_map(move |(image, user_data)| {
        let user_data = user_data.ok_or_else(|| Error::permanent(format!("there is no user data for {name}")))?;
        let mut config = known.clone();
        config["imagesForArch"] = json!({&architecture: image.to_string()});
        config["cloudInit"] = json!(user_data.expose());
        Ok((name.clone(), config))
    })
}
