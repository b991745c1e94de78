use std::collections::BTreeMap;

use talos_cloud_core::{Cost, CostItem, Error, Result};

use super::{Blueprint, Purchase, difference, server_of};
use crate::api::{AddressPricing, LocalPrice, Product, monthly_price};
use crate::provider::HetznerProvider;
use crate::resources::snapshot::{Snapshots, is_of};
use crate::settings::Switch;

/// What the cluster will cost at today's prices, with the servers that stay and the first choice for the others.
/// An autoscaled pool counts at its smallest.
pub async fn monthly(blueprint: &Blueprint<'_>, balancer: Option<&Product>) -> Result<Cost> {
    let HetznerProvider { project, spec, settings, .. } = blueprint.provider;
    let (observed, home) = (blueprint.request.observed, settings.location.name.as_str());
    let pricing = project.api.pricing().await?;
    let item = |what: String, location: &str, count, prices: &[LocalPrice]| match monthly_price(prices, location) {
        Some(monthly_each) if location == home => Ok(CostItem::new(what, count, monthly_each)),
        Some(monthly_each) => Ok(CostItem::new(format!("{what} in {location}"), count, monthly_each)),
        None => Err(Error::permanent(format!("Hetzner gives no price for {what} in {location}"))),
    };

    let staying = spec.nodes().filter_map(|(pool, node)| {
        let server = server_of(observed, &node.name).filter(|it| difference(settings, pool, node, it).is_none())?;
        Some((pool, &server.server_type, &server.location, 1))
    });
    let new = blueprint.purchases.iter().map(|Purchase { pool, location, missing, outdated, choice }| {
        (*pool, &choice.first.product, *location, pool.autoscale.as_ref().map_or(missing + outdated, |it| it.min))
    });
    let (mut servers, mut addresses) = (BTreeMap::new(), BTreeMap::new());
    for (pool, Product { name, prices }, location, count) in new.chain(staying).filter(|(.., count)| *count > 0) {
        servers.entry((name, &location.name)).or_insert((0, prices)).0 += count;
        if settings.placement(pool).has_ipv4 {
            *addresses.entry(&location.name).or_insert(0) += count;
        }
    }

    let mut items = Vec::new();
    for ((name, location), (count, prices)) in servers {
        items.push(item(format!("server {name}"), location, count, prices)?);
    }
    for (location, count) in addresses {
        items.push(item("IPv4 address".to_owned(), location, count, of_ipv4(&pricing.primary_ips))?);
    }
    if let Some(Product { name, prices }) = balancer {
        items.push(item(format!("load balancer {name}"), home, 1, prices)?);
    }
    if let Switch::On = settings.floating_ip {
        items.push(item("floating IP".to_owned(), home, 1, of_ipv4(&pricing.floating_ips))?);
    }
    // A snapshot's size is known only once it exists.
    for (name, image) in observed.all::<Snapshots>().filter(|(_, image)| is_of(blueprint.request.image, image)) {
        if let Some((size, price)) = image.image_size.zip(pricing.image.price_per_gb_month.before_tax()) {
            items.push(CostItem::new(format!("snapshot {name}"), 1, size * price));
        }
    }
    Ok(Cost::new(pricing.currency, items))
}

fn of_ipv4(families: &[AddressPricing]) -> &[LocalPrice] {
    families.iter().find(|each| each.family == "ipv4").map_or(&[], |each| &each.prices)
}
