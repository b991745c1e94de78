//! Host names. None is looked up outside the world.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use crate::World;

impl World {
    /// Makes a name known to the operator's proxy and to nodes.
    pub fn add_host(&self, name: &str, address: IpAddr) {
        self.change(|state| state.names.insert(normal(name), address) != Some(address));
    }

    /// Replaces all that the world's DNS service answers. A name may come more than once.
    pub fn set_records(&self, records: impl IntoIterator<Item = (String, Vec<IpAddr>)>) {
        let mut merged = BTreeMap::<_, Vec<_>>::new();
        for (name, addresses) in records {
            merged.entry(normal(&name)).or_default().extend(addresses);
        }
        merged.values_mut().for_each(|addresses| addresses.sort());
        self.change(|state| std::mem::replace(&mut state.records, merged) != state.records);
    }

    /// The first of [`World::resolve_all`].
    pub fn resolve(&self, host: &str) -> Option<IpAddr> {
        self.resolve_all(host).first().copied()
    }

    /// The modelled addresses of a host, which is a name or an address. IPv4 comes first.
    pub fn resolve_all(&self, host: &str) -> Vec<IpAddr> {
        let (host, state) = (normal(host), self.state());
        let literal = if host == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { host.parse().ok() };
        match literal.or_else(|| state.names.get(&host).copied()) {
            Some(address) => vec![address],
            None => state.records.get(&host).cloned().unwrap_or_default(),
        }
    }
}

fn normal(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}
