//! What Hetzner would refuse, and what it would accept although no cluster could come of it.

use talos_cloud_core::spec::{AdminRange, Api, Pool, Role};
use talos_cloud_core::{ClusterSpec, Error, Problems};

use super::Settings;
use crate::addresses::MAX_MEMBERS;
use crate::api::Route;
use crate::resources::permit::MAX_RULE_RANGES;
use crate::resources::placement_group::GROUP_SIZE;

const MAX_PLACEMENT_GROUPS: usize = 50;
const MAX_ROUTES: usize = 100;
const MAX_RULES: usize = 50;
/// Each range of each rule counts as one.
const MAX_EFFECTIVE_RULES: usize = 500;
/// One for each API, and one for ping.
const OWN_RULES: usize = 3;

pub fn check(spec: &ClusterSpec, settings: Option<&Settings>, problems: &mut Problems) {
    check_sizes(spec, settings, problems);
    check_firewall(spec, settings, problems);
    if let Some(settings) = settings {
        spec.pools.iter().for_each(|pool| check_way_out(spec, settings, pool, problems));
    }
}

fn most_nodes(pool: &Pool) -> usize {
    pool.autoscale.as_ref().map_or(pool.nodes.len(), |bounds| bounds.max)
}

fn check_sizes(spec: &ClusterSpec, settings: Option<&Settings>, problems: &mut Problems) {
    let nodes: usize = spec.pools.iter().map(most_nodes).sum();
    let groups: usize = spec.pools.iter().map(|pool| pool.nodes.len().div_ceil(GROUP_SIZE)).sum();
    let has_balancer = settings.is_none_or(|settings| settings.load_balancer.is_some());
    let most = MAX_MEMBERS - usize::from(has_balancer);
    if nodes > most
        && let Some(largest) = spec.pools.iter().max_by_key(|pool| most_nodes(pool))
    {
        let balancer = if has_balancer { " and a load balancer" } else { "" };
        let error = Error::input(format!(
            "{nodes} nodes{balancer} do not fit in a Hetzner network, which takes {MAX_MEMBERS} members"
        ));
        let hint = format!("use at most {most} nodes, and fewer if Services need balancers");
        problems.add(error.at(&largest.place).with_hint(hint));
    } else if groups > MAX_PLACEMENT_GROUPS {
        let error = Error::input(format!(
            "these pools need {groups} placement groups, and a Hetzner project takes {MAX_PLACEMENT_GROUPS}"
        ));
        problems.add(error.at(spec.place_of(&["workers"])).with_hint("use fewer and larger pools"));
    }
    let Some(settings) = settings else { return };
    let is_written = spec.file().get(crate::NAME).is_some_and(|block| block.get("nodeSubnet").is_some());
    let blamed = spec.place_in_block(&[if is_written { "nodeSubnet" } else { "networkRange" }]);
    problems.check(settings.addresses.check_room(nodes.min(most)).map_err(|error| error.at(blamed)));
    let (of_pods, which) = match spec.addons.cilium.native_routing {
        true => (nodes.min(most), ", with one for each node's pods,"),
        false => (0, ""),
    };
    let routes = settings.routes.len() + of_pods;
    if routes > MAX_ROUTES {
        let message = format!("{routes} routes{which} are past the {MAX_ROUTES} of a Hetzner network");
        problems.add(Error::input(message).at(spec.place_in_block(&["routes"])));
    }
}

fn check_firewall(spec: &ClusterSpec, settings: Option<&Settings>, problems: &mut Problems) {
    // `auto` can stand for an address of each family.
    let count = |ranges: &[AdminRange]| ranges.len() + usize::from(ranges.contains(&AdminRange::Auto));
    let [kubernetes, talos] = Api::BOTH.map(|api| spec.network.admitted_to(api));
    for (key, ranges) in [kubernetes, talos].into_iter().filter(|(_, ranges)| count(ranges) > MAX_RULE_RANGES) {
        let message = format!("{} ranges are past the {MAX_RULE_RANGES} of a Hetzner firewall rule", count(ranges));
        problems.add(Error::input(message).at(spec.place_of(&["network", key])));
    }
    let Some(Settings { rules, .. }) = settings.filter(|settings| !settings.rules.is_empty()) else { return };
    let effective = count(kubernetes.1) + 2 * count(talos.1) + rules.iter().map(|it| it.ranges.len()).sum::<usize>();
    let message = if rules.len() + OWN_RULES > MAX_RULES {
        format!("{} rules and our {OWN_RULES} are past the {MAX_RULES} of a Hetzner firewall", rules.len())
    } else if effective > MAX_EFFECTIVE_RULES {
        format!("with ours, the rules have {effective} ranges, and a Hetzner firewall takes {MAX_EFFECTIVE_RULES}")
    } else {
        return;
    };
    problems.add(Error::input(message).at(spec.place_in_block(&["firewallRules"])));
}

fn check_way_out(spec: &ClusterSpec, settings: &Settings, pool: &Pool, problems: &mut Problems) {
    let (name, has_ipv4) = (&pool.name, settings.placement(pool).has_ipv4);
    let mut refuse = |message: String, hint: &str| problems.add(Error::input(message).at(&pool.place).with_hint(hint));
    if pool.configured().is_empty() {
        return;
    }
    if !has_ipv4 && settings.network.is_none() && !settings.routes.iter().any(Route::is_default) {
        refuse(format!("pool `{name}` has no public IPv4 and no other way out"), WAY_OUT);
    }
    if !has_ipv4 && pool.role == Role::ControlPlane && settings.has_floating_ip() {
        refuse("a floating IP needs control planes with public IPv4".to_owned(), "use `aliasIp` or the load balancer");
    }
    if (!has_ipv4 || pool.autoscale.is_some()) && settings.nodes_need_admission(spec) {
        let message = format!(
            "nodes would call the Kubernetes API at a public address, and the firewall cannot know where those of \
             pool `{name}` call from"
        );
        refuse(message, "give them a private one: `aliasIp: true`, the load balancer, or `endpoint.privateHost`");
    }
}

pub const WAY_OUT: &str = "nodes pull images from registries that have no IPv6, and Hetzner has no NAT: run a gateway in the \
                           network, and add `routes: [{destination: 0.0.0.0/0, gateway: ITS-ADDRESS}]`";
