//! What Hetzner would refuse, and what it would accept although no cluster could come of it.

use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;
use talos_cloud_core::spec::{AdminRange, Api, DiskEncryption, Pool, Role, Side};
use talos_cloud_core::{ClusterSpec, Error, Problems};

use super::{Settings, place};
use crate::addresses::{MAX_MEMBERS, is_private};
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
    let blamed = place(spec, &[if is_written { "nodeSubnet" } else { "networkRange" }]);
    problems.check(settings.addresses.check_room(nodes.min(most)).map_err(|error| error.at(blamed)));
    let (of_pods, which) = match spec.addons.cilium.native_routing {
        true => (nodes.min(most), ", with one for each node's pods,"),
        false => (0, ""),
    };
    let routes = settings.routes.len() + of_pods;
    if routes > MAX_ROUTES {
        let message = format!("{routes} routes{which} are past the {MAX_ROUTES} of a Hetzner network");
        problems.add(Error::input(message).at(place(spec, &["routes"])));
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
    problems.add(Error::input(message).at(place(spec, &["firewallRules"])));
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

const KEY_SERVER_OUT_OF_REACH: &str = "a node without public IPv4 has its default route on the encrypted volume, so it boots \
                                       only if the key server is on IPv6 or inside the network";

pub fn warnings(spec: &ClusterSpec, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (key, ranges) in Api::BOTH.map(|api| spec.network.admitted_to(api)) {
        // People list the address that their own machine shows, which no server ever sees.
        let is_unseen = |range: &AdminRange| matches!(range, AdminRange::Fixed(IpNet::V4(range)) if is_private(*range));
        if settings.firewall.is_none() && spec.endpoint.bootstrap == Side::Public && ranges.iter().all(is_unseen) {
            warnings.push(format!(
                "`{key}` has only private ranges, but servers are dialled over the internet, so `up` will not reach \
                 them: list your public address, or `auto`"
            ));
        }
    }
    for (key, ranges) in Api::BOTH.map(|api| spec.network.admitted_to(api)) {
        let is_for_builder = key == "adminCidrs" || key == "talosApiCidrs" && spec.endpoint.bootstrap == Side::Public;
        if settings.firewall.is_some() && ranges != [AdminRange::Auto] {
            let rest = if is_for_builder { ", and guards only the image's builder" } else { "" };
            warnings.push(format!("`{key}` does not apply to nodes behind a `firewall` of yours{rest}"));
        } else if key == "kubernetesApiCidrs" && settings.load_balancer.is_some() {
            warnings.push(format!("`{key}` does not cover the load balancer, whose public address answers everyone"));
        }
    }
    warnings.dedup();
    if matches!(spec.disk_encryption, DiskEncryption::Kms(_))
        && spec.pools.iter().any(|it| !settings.placement(it).has_ipv4)
    {
        warnings.push(KEY_SERVER_OUT_OF_REACH.to_owned());
    }
    if settings.rules.iter().any(|rule| rule.direction == Direction::Out) {
        let needs = [("HTTPS", Protocol::Tcp, 443), ("DNS", Protocol::Udp, 53), ("NTP", Protocol::Udp, 123)];
        let is_closed = |(_, protocol, port): &(&str, Protocol, u16)| {
            !settings.rules.iter().any(|rule| rule.covers(Direction::Out, *protocol, *port))
        };
        warnings.extend(needs.into_iter().filter(is_closed).map(|(name, _, port)| {
            format!("an `out` rule closes all other outbound traffic, and none admits {name} on port {port}, which nodes need")
        }));
    }
    warnings
}
