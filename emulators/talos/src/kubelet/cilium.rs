//! How Cilium's agent would fare on this node, from its pod and its ConfigMap.

use std::net::IpAddr;

use anyhow::Result;
use serde_json::Value;

use super::Kubelet;
use super::pods::PodNetwork;
use crate::kubernetes::Object;
use crate::stand_ins::ROUTE_CREATED;

const VXLAN_PORT: u16 = 8472;
const GENEVE_PORT: u16 = 6081;
const WIREGUARD_PORT: u16 = 51871;

/// A DaemonSet that only has the name counts as any other CNI.
pub(super) fn is_agent(pod: &Value) -> bool {
    pod.owner("DaemonSet") == Some("cilium") && pod["spec"].to_string().contains("cilium-config")
}

impl Kubelet<'_> {
    pub(super) async fn cilium_network(&self, object: &Value, agent: &Value, pods: &[Value]) -> Result<PodNetwork> {
        let path = format!("/api/v1/namespaces/{}/configmaps/cilium-config", agent.namespace());
        let Some(settings) = self.client.get(&path).await? else { return Ok(PodNetwork::Absent) };
        let settings = &settings["data"];
        let has_kube_proxy = pods.iter().any(|pod| pod.owner("DaemonSet") == Some("kube-proxy"));
        if let Some(error) = failure(agent, &self.config.machine.features, has_kube_proxy) {
            return Ok(PodNetwork::Failed(error));
        }
        if agent["status"]["phase"] != "Running" {
            return Ok(PodNetwork::Absent);
        }
        let over_ipv6 = settings["underlay-protocol"] == "ipv6" || settings["enable-ipv4"] == "false";
        let Some(own) = self.addresses.iter().copied().find(|address| address.is_ipv6() == over_ipv6) else {
            return Ok(PodNetwork::Failed("the node has no address in the family of the underlay".to_owned()));
        };
        self.node.update(|state| state.overlay_address = Some(own));

        let is_native = settings["routing-mode"] == "native";
        let has_route = object.condition("NetworkUnavailable")["reason"] == ROUTE_CREATED
            || settings["auto-direct-node-routes"] == "true" && self.node.machine.platform != "hcloud";
        let port = match settings {
            _ if settings["enable-wireguard"] == "true" => Some(WIREGUARD_PORT),
            _ if is_native => None,
            _ if settings["tunnel-protocol"] == "geneve" => Some(GENEVE_PORT),
            _ => Some(VXLAN_PORT),
        };
        let has_pods = pods.iter().any(|pod| pod["spec"]["hostNetwork"] != true);
        let harm = harm(settings, &self.config.machine.features, has_kube_proxy, own)
            .or((is_native && !has_route).then_some("the network has no route to this node's pods"))
            .map(str::to_owned)
            .or_else(|| self.lost_tunnel(own, port.filter(|_| has_pods)?));
        Ok(harm.map_or(PodNetwork::Working, PodNetwork::Partitioned))
    }
}

/// Why the agent never comes up.
fn failure(agent: &Value, features: &Value, has_kube_proxy: bool) -> Option<String> {
    let containers = agent.items("/spec/initContainers").iter().chain(agent.items("/spec/containers"));
    if containers.flat_map(|it| it.items("/securityContext/capabilities/add")).any(|name| name == "SYS_MODULE") {
        return Some("unable to apply caps: operation not permitted".to_owned());
    }
    let variable = |name| {
        let variable = agent.items("/spec/containers/0/env").iter().find(|variable| variable["name"] == name);
        variable.map_or("", |variable| variable.text("/value"))
    };
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT"));
    let prism = &features["kubePrism"];
    let is_prism = prism["enabled"] == true && port.parse() == Ok(prism["port"].as_u64().unwrap_or(7445));
    let problem = match host {
        "" if !has_kube_proxy => "its Service does not answer, as no kube-proxy runs".to_owned(),
        "localhost" | "127.0.0.1" if !is_prism => format!("dial tcp 127.0.0.1:{port}: connect: connection refused"),
        _ => return None,
    };
    Some(format!("unable to contact the Kubernetes API: {problem}"))
}

/// What keeps pods from working although the agent runs.
fn harm(settings: &Value, features: &Value, has_kube_proxy: bool, own: IpAddr) -> Option<&'static str> {
    let is_on = |key: &str| settings[key] == "true";
    let bypasses_host = is_on("enable-bpf-masquerade") && !is_on("enable-host-legacy-routing");
    let pool = settings["cluster-pool-ipv4-cidr"].as_str().unwrap_or("10.0.0.0/8");
    let is_in_pool = pool.split(' ').filter_map(crate::network::parse_subnet).any(|range| range.contains(&own));
    let harms = [
        (!has_kube_proxy && !is_on("kube-proxy-replacement"), "no Service answers, as nothing replaces kube-proxy"),
        (
            bypasses_host && features["hostDNS"]["forwardKubeDNSToHost"] == true,
            "names do not resolve, as eBPF host routing passes Talos's DNS cache by",
        ),
        (settings["ipam"] == "cluster-pool" && is_in_pool, "Cilium's own address pool covers the nodes"),
    ];
    harms.into_iter().find_map(|(applies, harm)| applies.then_some(harm))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_agent_needs_capabilities_that_talos_has_and_a_way_to_the_api() {
        let features = json!({"kubePrism": {"enabled": true, "port": 7445}});
        let fails = |capability: &str, host: &str, port: &str, has_kube_proxy| {
            let env = [("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)];
            let env = env.map(|(name, value)| json!({"name": name, "value": value}));
            let container = json!({"env": env, "securityContext": {"capabilities": {"add": [capability]}}});
            failure(&json!({"spec": {"containers": [container]}}), &features, has_kube_proxy).unwrap_or_default()
        };
        assert_eq!((fails("KILL", "localhost", "7445", false), fails("KILL", "", "", true)), Default::default());
        assert!(fails("SYS_MODULE", "localhost", "7445", false).contains("caps"));
        assert!(fails("KILL", "", "", false).contains("no kube-proxy"));
        assert!(fails("KILL", "localhost", "7446", false).contains("refused"));
    }

    #[test]
    fn pods_need_services_names_and_addresses_of_their_own() {
        let features = json!({"hostDNS": {"forwardKubeDNSToHost": true}});
        let with = |key: &str, value: &str| {
            let mut settings = json!({"ipam": "kubernetes", "kube-proxy-replacement": "true"});
            settings[key] = value.into();
            harm(&settings, &features, false, [10, 0, 1, 2].into()).unwrap_or_default()
        };
        assert_eq!(with("enable-bpf-masquerade", "false"), "");
        assert!(with("enable-bpf-masquerade", "true").contains("DNS"));
        assert!(with("kube-proxy-replacement", "false").contains("no Service"));
        assert!(with("ipam", "cluster-pool").contains("covers the nodes"));
    }
}
