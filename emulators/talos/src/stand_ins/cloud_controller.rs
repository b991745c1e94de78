//! A cloud controller's initialisation of Nodes, and its removal of those whose machines are gone. The cloud's
//! emulator says what it would find.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use talos_cloud_emulator_world::{Inquiry, Link, Machine, MachineId, NodeAddress, NodeFacts};

use super::is_running;
use crate::fleet::lock;
use crate::kubelet::{PROVIDED_ADDRESSES, UNINITIALIZED};
use crate::kubernetes::{Client, Object, References, now};
use crate::node::Node;

/// The reason in the `NetworkUnavailable` condition of a Node whose pods have a route.
pub(crate) const ROUTE_CREATED: &str = "RouteCreated";
const CONTROLLER: &str = "cloud-controller-manager";
const NODE_MANAGER: &str = "cloud-node-manager";

pub(super) async fn reconcile(host: &Node, client: &Client, nodes: &[Value], pods: &[Value]) -> Result<()> {
    let is_waiting = |node: &&Value| node.items("/spec/taints").iter().any(|taint| taint["key"] == UNINITIALIZED);
    let waiting: Vec<_> = nodes.iter().filter(is_waiting).collect();
    // Azure's controller does not tolerate the taint, which a pod on each node clears. Its settings are judged anyway.
    let has_node_managers = host.machine.platform == "azure";
    let is_controller = |pod: &&Value| is_program(pod, CONTROLLER) && (has_node_managers || is_running(pod));
    let orphans: Vec<_> = nodes.iter().filter(|node| !node.is_ready() && has_lost_its_machine(host, node)).collect();
    let has_work = !waiting.is_empty() || !orphans.is_empty();
    let Some(pod) = pods.iter().find(is_controller).filter(|_| has_work) else { return Ok(()) };
    let controller = settings(client, pod).await?;
    for node in orphans {
        client.delete_now(&format!("/api/v1/nodes/{}", node.name())).await?;
    }
    let mut outcome = Ok(());
    for node in waiting {
        let is_manager = |pod: &&Value| {
            is_program(pod, NODE_MANAGER) && is_running(pod) && pod.text("/spec/nodeName") == node.name()
        };
        let Some(pod) = (if has_node_managers { pods.iter().find(is_manager) } else { Some(pod) }) else { continue };
        let inquiry = Inquiry {
            host: machine_under(host, pod, nodes),
            node_name: node.name().to_owned(),
            provider_id: node.text("/spec/providerID").to_owned(),
            labels: serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default(),
            ..controller.clone()
        };
        let facts = host.world().describe_node(&host.machine.platform, &inquiry);
        outcome = outcome.and(match facts.and_then(|facts| check_addresses(node, facts)) {
            Ok(facts) => {
                lock(&host.fleet.provider_ids)
                    .extend(machine_behind(host, node).map(|id| (facts.provider_id.clone(), id)));
                initialise(client, node, &facts).await
            }
            Err(reason) => warn(client, node, &reason).await,
        });
    }
    outcome
}

/// Of the controllers here, only Hetzner's is ever asked to route pods.
pub(super) async fn add_routes(host: &Node, client: &Client, nodes: &[Value], pods: &[Value]) -> Result<()> {
    let is_off = |it: &Value| it["name"] == "HCLOUD_NETWORK_ROUTES_ENABLED" && it["value"] == "false";
    let adds_routes = |pod: &&Value| {
        command_line(pod).any(|word| word == "--cloud-provider=hcloud")
            && !pod.items("/spec/containers/0/env").iter().any(is_off)
    };
    let Some(pod) = pods.iter().filter(|pod| is_running(pod)).find(adds_routes) else { return Ok(()) };
    for node in nodes.iter().filter(|node| node.condition("NetworkUnavailable")["reason"] != ROUTE_CREATED) {
        let Ok(range) = node.text("/spec/podCIDR").parse() else { continue };
        let inquiry = Inquiry { node_name: node.name().to_owned(), ..settings(client, pod).await? };
        if host.world().route_pods(&host.machine.platform, &inquiry, range).is_ok() {
            let condition = json!({"type": "NetworkUnavailable", "status": "False", "reason": ROUTE_CREATED});
            let path = format!("/api/v1/nodes/{}/status", node.name());
            client.merge_lists(&path, &json!({"status": {"conditions": [condition]}})).await?;
        }
    }
    Ok(())
}

async fn settings(client: &Client, pod: &Value) -> Result<Inquiry> {
    let mut references = References::of(pod, client);
    let environment = references.environment().await?.map_err(anyhow::Error::msg)?;
    let flags = command_line(pod).filter_map(|word| word.strip_prefix("--")?.split_once('='));
    let flags: BTreeMap<_, _> = flags.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let cloud_config = match flags.get("cloud-config").map(String::as_str) {
        Some("") => {
            let name = flags.get("cloud-config-secret-name").map_or("azure-cloud-provider", String::as_str);
            references.secret(name, "cloud-config").await?
        }
        Some(path) => references.file(path).await?,
        None => None,
    };
    Ok(Inquiry { environment, flags, cloud_config, ..Inquiry::default() })
}

/// Azure's ids are made of names, so there a new machine takes over the Node of an old one.
fn has_lost_its_machine(host: &Node, node: &Value) -> bool {
    let known = lock(&host.fleet.provider_ids).get(node.text("/spec/providerID")).copied();
    let is_heir = |machine: &Machine| machine.platform == "azure" && machine.name == node.name();
    known.is_some_and(|id| host.world().machine(id).is_none()) && !host.world().machines().iter().any(is_heir)
}

/// The machine of this cluster whose kubelet has the Node's name.
fn machine_behind(host: &Node, node: &Value) -> Option<MachineId> {
    let is_it = |peer: &Node| lock(&peer.storage.saved).kubelet.as_ref().is_some_and(|(name, _)| name == node.name());
    host.cluster(&*host.config()?).iter().find(|peer| is_it(peer)).map(|peer| peer.machine.id)
}

fn machine_under(host: &Node, pod: &Value, nodes: &[Value]) -> Option<MachineId> {
    let node = nodes.iter().find(|node| node.name() == pod.text("/spec/nodeName"))?;
    let addresses = node.annotation(PROVIDED_ADDRESSES);
    let holds = |link: &Link| link.addresses.iter().any(|own| addresses.split(',').any(|it| it.parse() == Ok(*own)));
    let mut neighbours = host.world().machines().into_iter().filter(|machine| is_neighbour(host, machine));
    neighbours.find(|machine| machine.links.iter().any(holds)).map(|machine| machine.id)
}

/// Clusters in different networks may use the same addresses.
fn is_neighbour(host: &Node, other: &Machine) -> bool {
    let are_joined = |one: &Link, other: &Link| match (one.network(), other.network()) {
        (Some(one), Some(other)) => host.world().are_joined(one, other),
        (one, other) => one == other,
    };
    host.machine.links.iter().any(|link| other.links.iter().any(|it| are_joined(link, it)))
}

fn command_line(pod: &Value) -> impl Iterator<Item = &str> {
    pod.items("/spec/containers/0/command").iter().chain(pod.items("/spec/containers/0/args")).filter_map(Value::as_str)
}

fn is_program(pod: &Value, program: &str) -> bool {
    let names = [pod.text("/spec/containers/0/image"), command_line(pod).next().unwrap_or_default()];
    // The Talos controller asks no cloud.
    let is_of_talos = command_line(pod).any(|word| word == "--cloud-provider=talos");
    names.iter().any(|name| name.contains(program))
        && !is_of_talos
        && pod.text("/metadata/deletionTimestamp").is_empty()
}

fn check_addresses(node: &Value, facts: NodeFacts) -> Result<NodeFacts, String> {
    let mut provided = node.annotation(PROVIDED_ADDRESSES).split(',').filter(|address| !address.is_empty());
    match provided.find(|provided| !facts.addresses.iter().any(|known| entry(known)["address"] == *provided)) {
        Some(unknown) => Err(format!("failed to get node address from cloud provider that matches ip: {unknown}")),
        None => Ok(facts),
    }
}

fn entry(address: &NodeAddress) -> Value {
    match address {
        NodeAddress::Hostname(name) => json!({"type": "Hostname", "address": name}),
        NodeAddress::Internal(address) => json!({"type": "InternalIP", "address": address}),
        NodeAddress::External(address) => json!({"type": "ExternalIP", "address": address}),
    }
}

async fn initialise(client: &Client, node: &Value, facts: &NodeFacts) -> Result<()> {
    let path = format!("/api/v1/nodes/{}", node.name());
    let addresses: Value = facts.addresses.iter().map(entry).collect();
    let Some(node) = client.merge(&format!("{path}/status"), &json!({"status": {"addresses": addresses}})).await?
    else {
        return Ok(());
    };
    let taints: Vec<_> = node.items("/spec/taints").iter().filter(|taint| taint["key"] != UNINITIALIZED).collect();
    let patch = json!({
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "labels": facts.labels},
        "spec": {"providerID": facts.provider_id, "taints": taints},
    });
    client.merge(&path, &patch).await.map(drop)
}

/// A real controller would log this. An event is the nearest thing that `kubectl describe node` shows.
async fn warn(client: &Client, node: &Value, reason: &str) -> Result<()> {
    let (events, name) = ("/api/v1/namespaces/default/events", format!("{}.uninitialized", node.name()));
    let event = json!({
        "metadata": {"name": name},
        "involvedObject": {"kind": "Node", "name": node.name(), "uid": node["metadata"]["uid"]},
        "type": "Warning",
        "reason": "InitializationFailed",
        "message": reason,
        "source": {"component": "cloud-node-controller"},
        "lastTimestamp": now(),
    });
    match client.get(&format!("{events}/{name}")).await? {
        None => client.create(events, &event).await.map(drop),
        Some(known) if known["message"] == reason => Ok(()),
        Some(_) => client.merge(&format!("{events}/{name}"), &event).await.map(drop),
    }
}
