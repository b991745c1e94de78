use std::collections::BTreeMap;

use talos_cloud_core::{Cost, CostItem, Error, Result};

use super::{Blueprint, server_of, suits};
use crate::api::{LocalPrice, Product, monthly_price};
use crate::resources::snapshot::{Snapshots, is_of};

/// What the cluster will cost at today's prices, with the servers that stay and the first choice for the others.
pub async fn monthly(blueprint: &Blueprint<'_>, balancer: &Product) -> Result<Cost> {
    let (observed, location) = (blueprint.request.observed, &blueprint.catalogue.location.name);
    let pricing = blueprint.project.api.pricing().await?;
    let item = |description: String, count, prices: &[LocalPrice]| match monthly_price(prices, location) {
        Some(monthly_each) => Ok(CostItem { description, count, monthly_each }),
        None => Err(Error::permanent(format!("Hetzner gives no price for {description} in {location}"))),
    };

    let staying = (blueprint.spec.nodes())
        .filter_map(|(pool, node)| server_of(observed, &node.name).filter(|server| suits(pool, server)))
        .map(|server| (&server.server_type, 1));
    let new = blueprint.purchases.iter().map(|each| (&each.choice.first.product, each.missing + each.outdated));
    let mut servers = BTreeMap::new();
    for (Product { name, prices }, count) in new.chain(staying) {
        servers.entry(name).or_insert((0, prices)).0 += count;
    }

    let mut items = Vec::new();
    for (name, (count, prices)) in &servers {
        items.push(item(format!("server {name}"), *count, prices)?);
    }
    let ipv4 = pricing.primary_ips.iter().find(|each| each.family == "ipv4").map_or(&[][..], |each| &each.prices);
    items.push(item("IPv4 address".to_owned(), servers.values().map(|(count, _)| count).sum(), ipv4)?);
    items.push(item(format!("load balancer {}", balancer.name), 1, &balancer.prices)?);
    // A snapshot's size is known only once it exists.
    for (name, image) in observed.all::<Snapshots>().filter(|(_, image)| is_of(blueprint.request.image, image)) {
        if let Some((size, price)) = image.image_size.zip(pricing.image.price_per_gb_month.before_tax()) {
            items.push(CostItem { description: format!("snapshot {name}"), count: 1, monthly_each: size * price });
        }
    }
    Ok(Cost { currency: pricing.currency, items })
}
