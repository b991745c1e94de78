//! The private network, and the addresses and names of the APIs.

use ipnet::Ipv4Net;

use super::former;
use crate::import::FindingKind::Invalid;
use crate::import::draft::Draft;
use crate::import::variable::Variable;
use crate::import::yaml::Yaml;

/// The module's alias IP is this host of the node subnet.
const ALIAS_HOST: usize = 100;
const PUBLIC_IP: &str = "publicIp";
const PRIVATE_IP: &str = "privateIp";

pub fn convert(variables: &Variable<'_>, draft: &mut Draft) {
    let file = &mut draft.file;
    let subnet = variables.get("node_ipv4_cidr").text_or("10.0.1.0/24");
    let nodes = subnet.parse::<Ipv4Net>().ok();
    file.set("network.podSubnets", vec![pod_range(variables)]);
    file.set("network.serviceSubnets", vec![variables.get("service_ipv4_cidr").text_or("10.0.8.0/21")]);
    file.set_any("network.kubeSpan", variables.get("enable_kube_span").flag_or(false).then_some(true));
    endpoints(variables, file.at("endpoint"));

    let hetzner = file.at("hetzner");
    hetzner.set("loadBalancer", false).note("the module makes none");
    if variables.get("enable_alias_ip").flag_or(true) {
        let address = nodes.and_then(|nodes| nodes.hosts().nth(ALIAS_HOST - 1));
        hetzner.set("aliasIp", address.map_or(Yaml::from(true), |address| address.to_string().into()));
    }
    floating_ip(variables, hetzner);
    hetzner.set_any("publicIpv4", variables.get("disable_public_ipv4").flag_or(false).then_some(false));
    hetzner.set_any("network", variables.get("network_id").number());
    hetzner.set("networkRange", variables.get("network_ipv4_cidr").text_or("10.0.0.0/16"));
    hetzner.set("nodeSubnet", subnet);
    for variable in variables.get("network_routes").whole_items() {
        let mut route = Yaml::default();
        ["destination", "gateway"].into_iter().for_each(|key| route.set_any(key, variable.get(key).text()));
        hetzner.list("routes").push(route);
    }
    if let Some(length) = nodes.map(|nodes| nodes.prefix_len()).filter(|length| *length != 24) {
        let path = "cluster.controllerManager.extraArgs.node-cidr-mask-size-ipv4";
        draft.control_plane_patch.set(path, length.to_string()).note("the module takes it from the node subnet");
    }
}

pub fn pod_range(variables: &Variable<'_>) -> String {
    variables.get("pod_ipv4_cidr").text_or("10.0.16.0/20")
}

pub fn is_dialled_privately(variables: &Variable<'_>) -> bool {
    mode(&variables.get("bootstrap_endpoint_mode")) == PRIVATE_IP
}

fn floating_ip(variables: &Variable<'_>, hetzner: &mut Yaml) {
    if !variables.get("enable_floating_ip").flag_or(false) {
        return ["floating_ip", "floating_ip_id"]
            .into_iter()
            .for_each(|name| variables.get(name).unused("enable_floating_ip is off"));
    }
    let id =
        former(variables, "floating_ip_id", "floating_ip").unwrap_or_else(|| variables.get("floating_ip").get("id"));
    hetzner.set("floatingIp", id.number().map_or(Yaml::from(true), Yaml::from));
}

fn endpoints(variables: &Variable<'_>, endpoint: &mut Yaml) {
    endpoint.set_any("host", variables.get("cluster_api_host").text());
    endpoint.set_any("privateHost", variables.get("cluster_api_host_private").text());
    let both = former(variables, "output_mode_config_cluster_endpoint", "kubeconfig_endpoint_mode");
    let both = both.map(|variable| mode(&variable));
    let bootstrap = mode(&variables.get("bootstrap_endpoint_mode"));
    endpoint.set_any("bootstrap", Some(bootstrap).filter(|mode| *mode != PUBLIC_IP));
    for (key, name) in [("kubeconfig", "kubeconfig_endpoint_mode"), ("talosconfig", "talosconfig_endpoints_mode")] {
        let variable = variables.get(name);
        let own = mode(&variable);
        let mode = both.filter(|_| !variable.is_set()).unwrap_or(own);
        let host =
            [("publicHost", "host"), ("privateHost", "privateHost")].into_iter().find(|(named, _)| *named == mode);
        match host.filter(|(_, host)| endpoint.get(host).is_none()) {
            Some((_, host)) => variable.report(Invalid, format!("left out, since the file has no `endpoint.{host}`")),
            None => _ = endpoint.set(key, mode),
        }
    }
}

fn mode(variable: &Variable<'_>) -> &'static str {
    match variable.text_or("public_ip").as_str() {
        "public_ip" => PUBLIC_IP,
        "private_ip" => PRIVATE_IP,
        "public_endpoint" | "cluster_endpoint" => "publicHost",
        "private_endpoint" => "privateHost",
        _ => {
            variable.report(Invalid, "the module has no such mode, so the file has its default");
            PUBLIC_IP
        }
    }
}
