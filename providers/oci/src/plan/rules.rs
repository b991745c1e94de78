//! Who may talk to whom.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use talos_cloud_core::Admins;

use crate::client::Ocid;
use crate::resources::rule::Peer::{From, FromGroup, FromMembers, To};
use crate::resources::rule::Traffic::{All, Icmp, IcmpV6, Tcp, Udp};
use crate::resources::rule::{Peer, Permit, Traffic};
use crate::resources::{KUBERNETES_PORT, TALOS_PORT};

const KUBERNETES: Traffic = Tcp(KUBERNETES_PORT, KUBERNETES_PORT);
const TALOS: Traffic = Tcp(TALOS_PORT, TALOS_PORT);

#[derive(Clone)]
pub struct Rules {
    pub admins: Admins,
    /// Holds every node.
    pub network: Ipv4Net,
    /// The subnet of the control planes' load balancer, if there is one.
    pub balancer: Option<Ipv4Net>,
    pub services: Ipv4Net,
    pub has_ipv6: bool,
}

impl Rules {
    /// For every node.
    pub fn talos(&self) -> Vec<Permit> {
        let (ipv4, ipv6) = (IpNet::V4(Ipv4Net::default()), IpNet::V6(Ipv6Net::default()));
        let mut permits = vec![
            permit("anything outbound", To(ipv4), All),
            permit("anything outbound", To(ipv6), All),
            permit("path MTU discovery", From(ipv4), Icmp(Some((3, 4)))),
            permit("path MTU discovery", From(ipv6), IcmpV6(Some((2, 0)))),
            permit("Talos API and trustd", FromMembers, Tcp(TALOS_PORT, TALOS_PORT + 1)),
            permit("KubeSpan", FromMembers, Udp(51820, 51820)),
            permit("kubelet", FromMembers, Tcp(10250, 10250)),
        ];
        permits.extend(self.talos_for_admins());
        self.usable(permits)
    }

    /// For every node.
    pub fn cni(&self) -> Vec<Permit> {
        let services = || From(self.services.into());
        let mut permits = vec![
            permit("Flannel's VXLAN", FromMembers, Udp(4789, 4789)),
            permit("Cilium's VXLAN", FromMembers, Udp(8472, 8472)),
            permit("Cilium's health checks", FromMembers, Tcp(4240, 4240)),
            permit("Cilium's WireGuard", FromMembers, Udp(51871, 51871)),
            permit("Hubble", FromMembers, Tcp(4244, 4244)),
            permit("Cilium's metrics", FromMembers, Tcp(9962, 9965)),
            permit("ping", FromMembers, Icmp(None)),
            permit("node ports for Services", services(), Tcp(30000, 32767)),
            permit("node ports for Services", services(), Udp(30000, 32767)),
            permit("kube-proxy's health for Services", services(), Tcp(10256, 10256)),
        ];
        permits.extend(self.has_ipv6.then(|| permit("ping", FromMembers, IcmpV6(None))));
        permits
    }

    pub fn control_plane(&self, nodes: Ocid) -> Vec<Permit> {
        let mut permits = vec![
            permit("etcd", FromMembers, Tcp(2379, 2380)),
            permit("Kubernetes API for nodes", FromGroup(nodes), KUBERNETES),
        ];
        permits.extend(self.kubernetes_for_admins());
        if let Some(range) = self.balancer {
            permits.extend([KUBERNETES, TALOS].map(|port| permit("load balancer", From(range.into()), port)));
        }
        self.usable(permits)
    }

    /// Backends see only the balancer's address, so it is here that callers are told apart.
    pub fn load_balancer(&self) -> Vec<Permit> {
        let network = self.network.into();
        let admins = self.kubernetes_for_admins();
        let admins = admins.chain(self.talos_for_admins());
        let admins = admins.filter(|permit| matches!(permit.peer, From(IpNet::V4(_))));
        let inside = [
            permit("Kubernetes API for nodes", From(network), KUBERNETES),
            permit("control planes", To(network), KUBERNETES),
            permit("control planes", To(network), TALOS),
        ];
        admins.chain(inside).collect()
    }

    fn talos_for_admins(&self) -> impl Iterator<Item = Permit> {
        self.admins.talos.iter().map(|range| permit("Talos API for admins", From(range.trunc()), TALOS))
    }

    fn kubernetes_for_admins(&self) -> impl Iterator<Item = Permit> {
        self.admins.kubernetes.iter().map(|range| permit("Kubernetes API for admins", From(range.trunc()), KUBERNETES))
    }

    /// A VCN without IPv6 takes no rule that names it.
    fn usable(&self, mut permits: Vec<Permit>) -> Vec<Permit> {
        permits.retain(|permit| self.has_ipv6 || !matches!(permit.peer, From(IpNet::V6(_)) | To(IpNet::V6(_))));
        permits
    }
}

fn permit(purpose: &'static str, peer: Peer, traffic: Traffic) -> Permit {
    Permit { purpose, peer, traffic }
}
