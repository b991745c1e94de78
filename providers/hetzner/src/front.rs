//! The addresses at which the Kubernetes API answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use talos_cloud_core::spec::Role;
use talos_cloud_core::{ClusterSpec, Endpoints, Machine};

use crate::settings::Settings;

/// Those that only the cloud can give.
#[derive(Clone, Default)]
pub struct Front {
    /// The load balancer's public ones.
    pub balancer: Vec<IpAddr>,
    pub floating: Option<IpAddr>,
    /// They matter only where there is no load balancer.
    pub control_planes: Vec<Machine>,
}

impl Front {
    /// With addresses from the ranges for documentation.
    pub fn example(spec: &ClusterSpec, settings: &Settings) -> Self {
        let ipv4 = |last| IpAddr::from(Ipv4Addr::new(203, 0, 113, last));
        let ipv6 = |subnet, last| IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, subnet, 0, 0, 0, 0, last));
        let first = settings.first_control_plane_is_the_endpoint().then(|| settings.addresses.endpoint());
        let none = Default::default();
        let private = first.into_iter().chain(settings.addresses.free(&none));
        let pools = spec.nodes().map(|(pool, _)| pool).filter(|pool| pool.role == Role::ControlPlane);
        let control_planes = pools.zip(private).zip(1..100).map(|((pool, private), number)| {
            let public = settings.placement(pool).has_ipv4.then(|| ipv4(number));
            let public = public.into_iter().chain([ipv6(number.into(), 1)]).collect();
            Machine::new("", public, Some(private.into()))
        });
        Self {
            balancer: settings.load_balancer.iter().flat_map(|_| [ipv4(10), ipv6(0, 0x10)]).collect(),
            floating: settings.has_floating_ip().then(|| ipv4(100)),
            control_planes: control_planes.collect(),
        }
    }

    pub fn endpoints(&self, settings: &Settings) -> Endpoints {
        let own = if settings.load_balancer.is_some() { &[] } else { &self.control_planes[..] };
        let own_public: Vec<_> = own.iter().flat_map(|machine| machine.public.clone()).collect();
        let own_private: Vec<_> = own.iter().filter_map(|machine| machine.private).collect();
        let nodes = settings.node_endpoint(self.floating);
        let (public, private) = match settings.load_balancer {
            Some(_) => (self.balancer.clone(), vec![nodes]),
            None => (own_public.clone(), own_private.clone()),
        };
        let public = self.floating.map_or(public, |floating| vec![floating]);
        let mut endpoints = Endpoints::at(nodes, public);
        endpoints.private = settings.addresses.alias.map_or(private, |alias| vec![alias.into()]);
        endpoints.others = [&self.balancer[..], &own_public, &own_private].concat();
        endpoints
    }
}

impl Settings {
    pub fn node_endpoint(&self, floating: Option<IpAddr>) -> IpAddr {
        let moving = self.addresses.alias.map(IpAddr::V4).or(floating).filter(|_| self.load_balancer.is_none());
        moving.unwrap_or(self.addresses.endpoint().into())
    }

    pub fn floating_ip_is_the_endpoint(&self) -> bool {
        self.load_balancer.is_none() && self.addresses.alias.is_none() && self.has_floating_ip()
    }

    pub fn first_control_plane_is_the_endpoint(&self) -> bool {
        self.load_balancer.is_none() && self.addresses.alias.is_none() && !self.has_floating_ip()
    }
}
