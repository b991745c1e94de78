//! The region's availability domains and shapes, and whether they have room.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::json;
use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{Error, Result};

use crate::account::Account;
use crate::client::Service;
use crate::pools::PoolSettings;
use crate::resources::{Offer, Size};

/// The first that the region offers is used.
const DEFAULT_SHAPES: [&str; 3] = ["VM.Standard.E5.Flex", "VM.Standard.E4.Flex", "VM.Standard.E6.Flex"];
const DEFAULT_OCPUS: u32 = 2;
const DEFAULT_GB_PER_OCPU: u32 = 4;

pub struct Catalogue {
    pub domains: BTreeMap<u8, Domain>,
}

pub struct Domain {
    pub name: String,
    shapes: Vec<Shape>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    #[serde(rename = "shape")]
    pub name: String,
    pub is_live_migration_supported: Option<bool>,
    ocpu_options: Option<OcpuOptions>,
    #[serde(default)]
    memory_options: MemoryOptions,
}

#[derive(Clone, Deserialize)]
struct OcpuOptions {
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MemoryOptions {
    min_in_g_bs: Option<f64>,
    max_in_g_bs: Option<f64>,
    min_per_ocpu_in_g_bs: Option<f64>,
    max_per_ocpu_in_g_bs: Option<f64>,
}

/// The N of `PREFIX:REGION-AD-N`.
pub fn domain_number(name: &str) -> Option<u8> {
    name.rsplit('-').next()?.parse().ok()
}

impl Catalogue {
    pub async fn read(account: &Account) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let (client, compartment) = (&account.client, &account.compartment);
        let names = client.get(Service::Identity, &["availabilityDomains"]).compartment(compartment);
        let read = |Named { name }| async move {
            let shapes = client.get(Service::Core, &["shapes"]).compartment(compartment);
            let shapes = shapes.query("availabilityDomain", &name).all().await?;
            let number = domain_number(&name).ok_or_else(|| Error::permanent(format!("{name} has no number")))?;
            Ok::<_, Error>((number, Domain { name, shapes }))
        };
        let domains = try_join_all(names.read::<Vec<Named>>().await?.into_iter().map(read)).await?;
        Ok(Self { domains: domains.into_iter().collect() })
    }

    /// The pool's shapes in order of preference. A pool that names none goes on with the one that it has.
    pub fn shapes_for(&self, pool: &PoolSettings, running: Option<&str>) -> Result<Vec<(&Shape, Option<Size>)>> {
        let all = || self.domains.values().flat_map(|domain| &domain.shapes);
        let find = |name: &str| all().find(|shape| shape.name == name);
        let unknown = |name: &str| {
            let hint = match nearest(name, all().map(|shape| shape.name.as_str())) {
                Some(near) => format!("did you mean `{near}`? OCI also hides shapes whose service limit is 0"),
                None => "`oci compute shape list` shows those that it does".to_owned(),
            };
            Error::input(format!("OCI does not offer {name} in this region")).at(&pool.type_place).with_hint(hint)
        };
        let shapes = if pool.shapes.is_empty() {
            vec![running.into_iter().chain(DEFAULT_SHAPES).find_map(find).ok_or_else(|| unknown(DEFAULT_SHAPES[0]))?]
        } else {
            pool.shapes.iter().map(|name| find(name).ok_or_else(|| unknown(name))).collect::<Result<_>>()?
        };
        if let [first, ..] = shapes[..]
            && shapes.iter().all(|shape| shape.ocpu_options.is_none())
            && pool.ocpus.or(pool.memory_gb).is_some()
        {
            let message = format!("{} has a fixed size, so it takes no `ocpus` or `memoryGb`", first.name);
            return Err(Error::input(message).at(&pool.place));
        }
        shapes.into_iter().map(|shape| Ok((shape, shape.size_for(pool)?))).collect()
    }
}

impl Domain {
    pub fn offers(&self, shape: &Shape) -> bool {
        self.shapes.iter().any(|each| each.name == shape.name)
    }
}

impl Shape {
    fn size_for(&self, pool: &PoolSettings) -> Result<Option<Size>> {
        let Some(ocpu) = &self.ocpu_options else { return Ok(None) };
        let ocpus = pool.ocpus.unwrap_or(DEFAULT_OCPUS);
        let memory = pool.memory_gb.unwrap_or(ocpus.saturating_mul(DEFAULT_GB_PER_OCPU));
        let (ocpus, memory, limits) = (f64::from(ocpus), f64::from(memory), &self.memory_options);
        let check = |value: f64, least: f64, most: f64, unit: &str| {
            let message = format!("{} takes {least} to {most} {unit}, not {value}", self.name);
            if (least..=most).contains(&value) { Ok(()) } else { Err(Error::input(message).at(&pool.place)) }
        };
        check(ocpus, ocpu.min.unwrap_or(1.0), ocpu.max.unwrap_or(f64::INFINITY), "OCPUs")?;
        let for_all = |each: Option<f64>| each.map(|each| each * ocpus);
        let least = limits.min_in_g_bs.into_iter().chain(for_all(limits.min_per_ocpu_in_g_bs)).fold(1.0, f64::max);
        let most = limits.max_in_g_bs.into_iter().chain(for_all(limits.max_per_ocpu_in_g_bs));
        check(memory, least, most.fold(f64::INFINITY, f64::min), &format!("GB with {ocpus} OCPUs"))?;
        Ok(Some(Size { ocpus, memory }))
    }
}

/// Whether OCI's capacity report says that a launch is bound to fail. It needs a right in the tenancy, and without an
/// answer the launch itself finds out.
pub async fn is_sold_out(account: &Account, offer: &Offer) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Report {
        shape_availabilities: Vec<Availability>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Availability {
        availability_status: String,
    }

    let body = json!({
        "compartmentId": account.client.tenancy,
        "availabilityDomain": offer.domain,
        "shapeAvailabilities": [{"instanceShape": offer.shape, "instanceShapeConfig": offer.size}],
    });
    let ask = account.client.post(Service::Core, &["computeCapacityReports"]).json(body).settling(false);
    ask.read::<Report>().await.is_ok_and(|Report { shape_availabilities: all }| {
        !all.is_empty() && all.iter().all(|each| each.availability_status == "OUT_OF_HOST_CAPACITY")
    })
}
