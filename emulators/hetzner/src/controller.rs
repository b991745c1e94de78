//! What hcloud-cloud-controller-manager would report about a node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};
use talos_cloud_emulator_world::{CloudController, Inquiry, NodeAddress, NodeFacts};

use crate::cloud::Cloud;
use crate::gate::Gate;
use crate::project::Project;

pub struct Controller {
    pub cloud: Cloud,
    pub gate: Arc<Gate>,
}

impl CloudController for Controller {
    fn describe(&self, inquiry: &Inquiry) -> Result<NodeFacts, String> {
        let settings = Settings(&inquiry.environment);
        let token = settings.text("HCLOUD_TOKEN").ok_or("environment variable \"HCLOUD_TOKEN\" is required")?;
        if !self.gate.knows(token) {
            return Err("hcloud/newCloud: unable to authenticate (unauthorized)".to_owned());
        }
        self.cloud.with(|project| describe(project, &settings, inquiry))
    }

    fn route_pods(&self, inquiry: &Inquiry, pods: IpNet) -> Result<(), String> {
        self.describe(inquiry)?;
        let IpNet::V4(pods) = pods else { return Err("networks route only IPv4".to_owned()) };
        self.cloud.with(|project| {
            let network = inquiry.environment.get("HCLOUD_NETWORK").and_then(|name| project.networks.find(name));
            let network = network.ok_or("routes need HCLOUD_NETWORK")?.id;
            let server = project.servers.iter().find(|server| server.name == inquiry.node_name);
            let place = server.and_then(|server| server.attached().find(|place| place.network == network));
            let gateway = place.ok_or("the server is not in the network")?.ip;
            let routed = project.networks.get_mut(network).and_then(|network| network.route_pods(pods, gateway));
            routed.map_err(|_| format!("the network takes no route to {pods}"))
        })
    }
}

fn describe(project: &Project, settings: &Settings, inquiry: &Inquiry) -> Result<NodeFacts, String> {
    let node_name = inquiry.node_name.as_str();
    let in_family: fn(&IpAddr) -> bool = match settings.text("HCLOUD_INSTANCES_ADDRESS_FAMILY") {
        None | Some("ipv4") => IpAddr::is_ipv4,
        Some("ipv6") => IpAddr::is_ipv6,
        Some("dualstack") => |_| true,
        Some(other) => return Err(format!("invalid value {other:?} for \"HCLOUD_INSTANCES_ADDRESS_FAMILY\"")),
    };
    let find = |name| project.networks.find(name).ok_or(format!("hcloud/newCloud: Network {name} not found"));
    let network = settings.text("HCLOUD_NETWORK").map(find).transpose()?;
    let pods = inquiry.flags.get("cluster-cidr").and_then(|range| range.parse::<Ipv4Net>().ok());
    let is_unroutable = network.is_some_and(|network| pods.is_none_or(|pods| !network.range.contains(&pods)));
    if is_unroutable && settings.flag("HCLOUD_NETWORK_ROUTES_ENABLED")?.unwrap_or(true) {
        return Err("the controller would add a route for each node, but the pod range lies outside the network: \
                    with an overlay CNI, set HCLOUD_NETWORK_ROUTES_ENABLED=false"
            .to_owned());
    }
    let server = project.servers.iter().find(|server| server.name == node_name);
    let server = server.ok_or_else(|| format!("no matching server found for node '{node_name}'"))?;

    let mut addresses = vec![NodeAddress::Hostname(server.name.clone())];
    addresses.extend(project.public_ips(server.id).map(|ip| ip.host).filter(in_family).map(NodeAddress::External));
    let private = server.attached().filter(|place| network.is_some_and(|network| network.id == place.network));
    addresses.extend(private.map(|place| NodeAddress::Internal(place.ip.into())));

    let zoned = settings.flag("HCLOUD_INSTANCES_ZONE_LABEL_ENABLED")?.unwrap_or(true);
    let labels = [
        ("instance.hetzner.cloud/provided-by", "cloud"),
        ("node.kubernetes.io/instance-type", server.server_type.name),
        ("topology.kubernetes.io/region", server.location.name),
    ];
    let labels = labels.into_iter().chain(zoned.then_some(("topology.kubernetes.io/zone", server.location.datacenter)));
    let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    Ok(NodeFacts { provider_id: format!("hcloud://{}", server.id), addresses, labels })
}

struct Settings<'a>(&'a BTreeMap<String, String>);

impl Settings<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Takes the spellings that Go's `strconv.ParseBool` does.
    fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        match self.0.get(name).map(String::as_str) {
            None => Ok(None),
            Some("1" | "t" | "T" | "true" | "TRUE" | "True") => Ok(Some(true)),
            Some("0" | "f" | "F" | "false" | "FALSE" | "False") => Ok(Some(false)),
            Some(other) => Err(format!("failed to parse {name}: {other:?} is not a boolean")),
        }
    }
}
