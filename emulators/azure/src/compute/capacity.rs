//! What a region offers, has in stock, and allows the subscription.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::sizes::SERIES;
use super::{MACHINE, SCALE_SET, Size};
use crate::Shortage;
use crate::arm::Arm;
use crate::error::{Result, require};
use crate::http::{Call, Reply};
use crate::json::Json;
use crate::regions::Region;
use crate::store::Resource;

const CORES: &str = "cores";
const SPOT_CORES: &str = "lowPriorityCores";
const DEFAULT_LIMIT: u64 = 10_000;

/// `None` is everywhere.
pub struct SoldOut {
    pub size: String,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub shortage: Shortage,
}

pub fn quota_names() -> BTreeSet<&'static str> {
    SERIES.iter().map(|series| series.family).chain([CORES, SPOT_CORES]).collect()
}

/// With no zone, whether the whole region is out.
fn is_sold_out(arm: &Arm, size: Size, region: &str, zone: Option<&str>, shortage: Shortage) -> bool {
    arm.sold_out.iter().any(|it| {
        let is_there = it.region.as_ref().is_none_or(|own| own == region)
            && it.zone.as_deref().is_none_or(|own| Some(own) == zone);
        is_there && it.shortage == shortage && it.size == size.name()
    })
}

fn zones(body: &Value) -> impl Iterator<Item = Option<&str>> {
    body.items("/zones").iter().map(Value::as_str).chain([None])
}

/// What is refused at once.
pub fn check_order(arm: &Arm, draft: &Resource, size: Size) -> Result<()> {
    let (region, name) = (draft.location(), size.name());
    require!(
        size.is_offered_in(region)
            && !zones(&draft.body).any(|zone| is_sold_out(arm, size, region, zone, Shortage::Listed)),
        409,
        "SkuNotAvailable",
        "The requested VM size for resource '{}' is currently not available in location '{region}': {name}. Please try \
         another size or deploy to a different location or different zone.",
        draft.id
    );
    for quota in [CORES, size.series.family, SPOT_CORES] {
        let more = demand(draft, quota).saturating_sub(arm.store.get(&draft.id).map_or(0, |old| demand(old, quota)));
        if more == 0 {
            continue;
        }
        let (limit, used) = (limit(arm, quota), usage(arm, draft.id.segment(1), region, quota));
        require!(
            used + more <= limit,
            409,
            "OperationNotAllowed",
            "Operation could not be completed as it results in exceeding approved {} quota. Additional details - \
             Location: {region}, Current Limit: {limit}, Current Usage: {used}, Additional Required: {more}.",
            title(quota)
        );
    }
    Ok(())
}

/// What only the operation finds out.
pub fn allocate(arm: &Arm, body: &Value, size: Size) -> Result<()> {
    require!(
        !zones(body).any(|zone| is_sold_out(arm, size, body.text("/location"), zone, Shortage::Hidden)),
        409,
        if body.items("/zones").is_empty() { "AllocationFailed" } else { "ZonalAllocationFailed" },
        "Allocation failed. We do not have sufficient capacity for the requested VM size in this region or zone."
    );
    Ok(())
}

/// The cores that a machine or a scale set takes from a quota. Spot has its own, and takes from no other.
fn demand(resource: &Resource, quota: &str) -> u64 {
    let body = &resource.body;
    let (size, priority, count) = match resource.kind {
        kind if kind == &MACHINE => ("/properties/hardwareProfile/vmSize", "/properties/priority", Some(1)),
        kind if kind == &SCALE_SET => {
            ("/sku/name", "/properties/virtualMachineProfile/priority", body.at("/sku/capacity").as_u64())
        }
        _ => return 0,
    };
    let counts = |size: &Size| match body.is(priority, "Spot") {
        true => quota == SPOT_CORES,
        false => quota == CORES || quota == size.series.family,
    };
    Size::named(body.text(size)).ok().filter(counts).map_or(0, |size| size.cores * count.unwrap_or_default())
}

fn usage(arm: &Arm, subscription: &str, region: &str, quota: &str) -> u64 {
    let is_there = |it: &&Resource| it.location() == region && it.id.segment(1).eq_ignore_ascii_case(subscription);
    arm.store.all(&MACHINE).chain(arm.store.all(&SCALE_SET)).filter(is_there).map(|it| demand(it, quota)).sum()
}

fn limit(arm: &Arm, quota: &str) -> u64 {
    arm.quotas.get(quota).copied().unwrap_or(DEFAULT_LIMIT)
}

fn title(quota: &str) -> String {
    match quota {
        CORES => "Total Regional vCPUs".to_owned(),
        SPOT_CORES => "Total Regional Low-priority vCPUs".to_owned(),
        family => format!(
            "Standard {} Family vCPUs",
            family.trim_end_matches("Family").get("standard".len()..).unwrap_or(family)
        ),
    }
}

pub fn usages(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let region = Region::named(call.path.owner().name())?.name();
    let names = quota_names().into_iter().filter(|_| !arm.unregistered.contains(MACHINE.namespace()));
    Ok(Reply::list(names.map(|quota| {
        let (name, used) =
            (json!({"value": quota, "localizedValue": title(quota)}), usage(arm, call.path.segment(1), &region, quota));
        json!({"unit": "Count", "currentValue": used, "limit": limit(arm, quota), "name": name})
    })))
}

pub fn skus(arm: &mut Arm, call: &Call) -> Result<Reply> {
    let (arm, wanted) = (&*arm, call.filter("location")?);
    let regions =
        Region::all().filter(|region| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(&region.name())));
    Ok(Reply::list(regions.flat_map(|region| {
        let sizes = Size::all().filter(move |size| size.is_offered_in(&region.name()));
        let aligned = json!([{"name": "MaximumPlatformFaultDomainCount", "value": "2"}]);
        let others = [("availabilitySets", "Aligned", aligned), ("disks", "Premium_LRS", json!([]))];
        let others = others.map(|(resource_type, name, capabilities)| sku(region, resource_type, name, capabilities));
        others.into_iter().chain(sizes.map(move |size| size_sku(arm, region, size)))
    })))
}

/// The real list spells some regions in mixed case, and its zones in any order.
fn sku(region: Region, resource_type: &str, name: &str, capabilities: Value) -> Value {
    let location = if region.title.starts_with("UK") { region.name() } else { region.title.replace(' ', "") };
    let zones: Vec<_> = region.zones.iter().rev().collect();
    json!({
        "resourceType": resource_type,
        "name": name,
        "locations": [location],
        "locationInfo": [{"location": location, "zones": zones, "zoneDetails": []}],
        "capabilities": capabilities,
        "restrictions": [],
    })
}

fn size_sku(arm: &Arm, region: Region, size: Size) -> Value {
    let (name, mut sku) = (region.name(), sku(region, "virtualMachines", &size.name(), size.capabilities()));
    let is_out = |zone| is_sold_out(arm, size, &name, zone, Shortage::Listed);
    let restriction = |kind: &str, info: Value| json!({"type": kind, "values": [name], "restrictionInfo": info, "reasonCode": "NotAvailableForSubscription"});
    let zones: Vec<_> = region.zones.iter().filter(|zone| is_out(Some(zone))).collect();
    let of_zones = (!zones.is_empty()).then(|| restriction("Zone", json!({"locations": [name], "zones": zones})));
    let of_region = is_out(None).then(|| restriction("Location", json!({"locations": [name]})));
    sku.set("/restrictions", of_region.into_iter().chain(of_zones).collect::<Value>());
    sku.set("/tier", "Standard");
    sku.set("/size", size.name().trim_start_matches("Standard_"));
    sku.set("/family", size.series.family);
    sku
}
