//! What a cluster file leaves to its user: NAT gateways, and the DNS records for the endpoint's names.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use crate::labels::Labels;
use crate::project::Project;
use crate::resources::Server;
use crate::table::{Entry, Id};

#[derive(Default)]
pub struct Assumed {
    /// Private addresses that count as a NAT gateway, in any network where no server has them.
    pub gateways: BTreeSet<Ipv4Addr>,
    /// By the cluster's name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// By network: the address that its control planes are configured to share.
    pub aliases: BTreeMap<Id, Ipv4Addr>,
}

/// The names that the user of one cluster would keep up to date.
pub struct Endpoint {
    pub host: Option<String>,
    pub private_host: Option<String>,
    /// An existing one, which lacks the cluster's label.
    pub floating_ip: Option<Id>,
    pub may_have_alias: bool,
}

/// Each name leads to the best address that its cluster has now: one that moves, a load balancer, or the control planes.
pub fn records(project: &Project) -> Vec<(String, Vec<IpAddr>)> {
    let of_cluster = |(cluster, endpoint): (&String, &Endpoint)| {
        let public = endpoint.host.clone().map(|host| (host, public_addresses(project, cluster, endpoint)));
        let private = endpoint.private_host.clone().map(|host| (host, private_addresses(project, cluster, endpoint)));
        public.into_iter().chain(private)
    };
    project.assumed.endpoints.iter().flat_map(of_cluster).collect()
}

fn public_addresses(project: &Project, cluster: &str, endpoint: &Endpoint) -> Vec<IpAddr> {
    let floating = project.floating_ips.iter();
    let floating = floating.filter(|ip| endpoint.floating_ip == Some(ip.id) || belongs(&ip.labels, cluster));
    let balancers = project.balancers.iter().filter(|balancer| balancer.public && belongs(&balancer.labels, cluster));
    first_with_any([
        floating.map(|ip| ip.host).collect(),
        balancers.flat_map(|balancer| project.public_ips(balancer.id)).map(|ip| ip.host).collect(),
        control_planes(project, cluster).flat_map(|server| project.public_ips(server.id)).map(|ip| ip.host).collect(),
    ])
}

fn private_addresses(project: &Project, cluster: &str, endpoint: &Endpoint) -> Vec<IpAddr> {
    let places = || control_planes(project, cluster).flat_map(|server| server.attached());
    let alias = places().find_map(|place| project.assumed.aliases.get(&place.network));
    let balancers = project.balancers.iter().filter(|balancer| belongs(&balancer.labels, cluster));
    first_with_any([
        alias.filter(|_| endpoint.may_have_alias).map(|alias| (*alias).into()).into_iter().collect(),
        balancers.filter_map(|balancer| balancer.attached()).map(|place| place.ip.into()).collect(),
        places().map(|place| place.ip.into()).collect(),
    ])
}

fn control_planes<'a>(project: &'a Project, cluster: &'a str) -> impl Iterator<Item = &'a Entry<Server>> {
    let servers = project.servers.iter().filter(move |server| belongs(&server.labels, cluster));
    servers.filter(|server| server.labels.get("talos-cloud/role") == Some("controlplane"))
}

fn belongs(labels: &Labels, cluster: &str) -> bool {
    labels.get("talos-cloud/cluster") == Some(cluster)
}

fn first_with_any(choices: [Vec<IpAddr>; 3]) -> Vec<IpAddr> {
    choices.into_iter().find(|addresses| !addresses.is_empty()).unwrap_or_default()
}
