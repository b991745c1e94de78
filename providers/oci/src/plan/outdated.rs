//! The instances that only a new one brings into line with the file.

use std::collections::BTreeMap;

use talos_cloud_core::NodeName;

use super::{Planner, domain_number, living};
use crate::pools::PoolSettings;
use crate::resources::instance::Instance;

impl Planner<'_> {
    pub(super) fn outdated(&self) -> BTreeMap<NodeName, String> {
        let pools = self.spec.pools.iter().zip(&self.settings.pools);
        let nodes = pools.flat_map(|(pool, settings)| pool.nodes.iter().map(move |node| (&node.name, settings)));
        nodes
            .filter_map(|(name, pool)| Some((name.clone(), difference(pool, &living(self.observed, name)?.instance)?)))
            .collect()
    }
}

/// What the file asks of a pool that one of its instances is not. What the file leaves open stays as it is.
pub fn difference(pool: &PoolSettings, instance: &Instance) -> Option<String> {
    let Instance { shape, availability_domain, metadata: birth, .. } = instance;
    if !pool.shapes.is_empty() && !pool.shapes.contains(shape) {
        return Some(format!("its shape is {shape}, not {}", pool.shapes.join(" or ")));
    }
    if let Some(size) = instance.shape_config.filter(|_| shape.ends_with(".Flex")) {
        for (wanted, actual, unit) in [(pool.ocpus, size.ocpus, "OCPUs"), (pool.memory_gb, size.memory, "GB of memory")]
        {
            if let Some(wanted) = wanted.filter(|wanted| f64::from(*wanted) != actual) {
                return Some(format!("it has {actual} {unit}, not {wanted}"));
            }
        }
    }
    if let Some(actual) = birth.boot_volume_gb.as_ref().filter(|size| **size != pool.boot_volume_gb.to_string()) {
        return Some(format!("its boot volume has {actual} GB, not {}", pool.boot_volume_gb));
    }
    if !pool.domains.is_empty() && domain_number(availability_domain).is_some_and(|own| !pool.domains.contains(&own)) {
        return Some(format!("it is in {availability_domain}, which `domains` does not list"));
    }
    let kind = if pool.is_private() { "public, not private" } else { "private, not public" };
    (pool.subnet_kind != birth.subnet_kind).then(|| format!("it is {kind}"))
}
