//! What is allowed, but may not do what the user expects.

use hcloud::models::rule::{Direction, Protocol};
use ipnet::IpNet;
use talos_cloud_core::ClusterSpec;
use talos_cloud_core::spec::{AdminRange, Api, DiskEncryption, Side};

use super::Settings;
use crate::addresses::is_private;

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
