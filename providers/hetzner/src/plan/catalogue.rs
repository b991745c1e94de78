//! What Hetzner sells, and what of it to buy.

use futures::try_join;
use talos_cloud_core::spec::{Pool, Role};
use talos_cloud_core::yaml::nearest;
use talos_cloud_core::{Architecture, ClusterSpec, Error, ErrorClass, Problems, Result};

use crate::api::{Api, Deprecation, LoadBalancerType, Location, Product, Server, ServerType, Stock, monthly_price};
use crate::resources::server::Offer;
use crate::settings::Written;

/// The smallest x86 types with 4 GB of memory that are usually in stock. A location sells one or the other.
const DEFAULT_TYPES: [&str; 2] = ["cpx22", "cpx21"];
const BUILDER_OFFERS: usize = 8;

pub struct Catalogue {
    pub location: Location,
    locations: Vec<Location>,
    server_types: Vec<ServerType>,
    load_balancer_types: Vec<LoadBalancerType>,
}

/// The listed types that a pool's new servers can have, in order of preference. They boot the same image.
pub struct Choice<'a> {
    pub architecture: Architecture,
    pub first: &'a ServerType,
    fallbacks: Vec<&'a ServerType>,
}

impl<'a> Choice<'a> {
    pub fn types(&self) -> impl Iterator<Item = &'a ServerType> {
        std::iter::once(self.first).chain(self.fallbacks.iter().copied())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Supply {
    InStock,
    SoldOut,
    Retired,
    NotSold,
}

impl Supply {
    fn of(server_type: &ServerType, location: &str) -> Self {
        match stock(server_type, location) {
            None => Self::NotSold,
            Some(stock) if stock.deprecation.is_some_and(Deprecation::has_passed) => Self::Retired,
            Some(stock) if stock.available == Some(false) => Self::SoldOut,
            Some(_) => Self::InStock,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::InStock => "in stock",
            Self::SoldOut => "sold out",
            Self::Retired => "no longer sold",
            Self::NotSold => "not sold",
        }
    }
}

impl Catalogue {
    pub async fn read(api: &Api, location: &Written) -> Result<Self> {
        let (locations, server_types, load_balancer_types): (Vec<Location>, _, _) =
            try_join!(api.catalogue(), api.catalogue(), api.catalogue())?;
        let location = look_up("location", &location.name, &locations, |known| &known.name)
            .map_err(|error| error.at(&location.place))?;
        Ok(Self { location: location.clone(), locations, server_types, load_balancer_types })
    }

    /// A location that the cluster's network reaches.
    pub fn nearby(&self, wanted: &Written) -> Result<&Location> {
        let found = look_up("location", &wanted.name, &self.locations, |known| &known.name);
        let (found, home) = (found.map_err(|error| error.at(&wanted.place))?, &self.location);
        if found.network_zone != home.network_zone {
            let message = format!(
                "{} is in {}, and a network stays in one zone: {}",
                found.name, found.network_zone, home.network_zone
            );
            return Err(Error::input(message).at(&wanted.place));
        }
        Ok(found)
    }

    pub fn load_balancer_type(&self, wanted: &Written, spec: &ClusterSpec) -> Result<&Product> {
        let Written { name, place } = wanted;
        let found = look_up("load balancer type", name, &self.load_balancer_types, |known| &known.product.name);
        let found = found.map_err(|error| error.at(place))?;
        let targets = spec.nodes().filter(|(pool, _)| pool.role == Role::ControlPlane).count();
        if found.deprecation.is_some_and(Deprecation::has_passed) {
            return Err(Error::input(format!("the load balancer type {name} is no longer sold")).at(place));
        }
        if targets > found.max_targets {
            let message = format!("an {name} takes {} targets, not {targets} control planes", found.max_targets);
            return Err(Error::input(message).at(place));
        }
        Ok(&found.product)
    }

    /// Picks among the pool's own types, and notes any that it passes over.
    pub fn choose(
        &self,
        pool: &Pool,
        at: &Location,
        running: &[&Server],
        notes: &mut Vec<String>,
    ) -> Result<Choice<'_>> {
        let location = &at.name;
        let listed = self.listed_types(pool, at, running).map_err(|error| error.at(&pool.type_place))?;
        let supply = |server_type: &ServerType| Supply::of(server_type, location);
        let passed_over: Vec<_> =
            listed.iter().copied().take_while(|listed| supply(listed) != Supply::InStock).collect();
        let reason =
            |listed: &&ServerType| format!("{} is {} in {location}", listed.product.name, supply(listed).words());
        let reasons = passed_over.iter().map(reason).collect::<Vec<_>>().join(", and ");

        let mut in_stock = listed.iter().copied().filter(|listed| supply(listed) == Supply::InStock);
        // The autoscaler tries again by itself, so a shortage need not hold up the rest of the cluster.
        let awaited =
            listed.iter().copied().find(|listed| pool.autoscale.is_some() && supply(listed) == Supply::SoldOut);
        let Some(first) = in_stock.next().or(awaited) else {
            let may_return = listed.iter().any(|listed| supply(listed) == Supply::SoldOut);
            let class = if may_return { ErrorClass::OutOfCapacity } else { ErrorClass::Input };
            let reasons = if listed.is_empty() { "none of its types is sold any more" } else { &reasons };
            let error = Error::new(class, format!("pool `{}` can get no server: {reasons}", pool.name));
            return Err(error.at(&pool.type_place).with_hint(self.alternatives(at, &listed)));
        };
        let name = &first.product.name;
        if supply(first) != Supply::InStock {
            notes.push(format!("Pool `{}` cannot grow for now, because {reasons}.", pool.name));
        } else if !passed_over.is_empty() {
            notes.push(format!("New servers of pool `{}` are of type {name}, because {reasons}.", pool.name));
        }
        if let Some(Deprecation { unavailable_after }) = stock(first, location).and_then(|stock| stock.deprecation) {
            notes.push(format!("Hetzner sells {name} in {location} only until {}.", unavailable_after.date()));
        }
        let foreign = || Error::input(format!("Talos has no image for the processor of {name}")).at(&pool.type_place);
        let architecture = first.architecture().ok_or_else(foreign)?;
        let fallbacks = in_stock.filter(|next| next.architecture() == Some(architecture)).collect();
        Ok(Choice { architecture, first, fallbacks })
    }

    /// Servers that can build an image for disks of that size. A snapshot keeps its builder's disk size and works in
    /// every location, so the smallest disk comes first, then the nearest place, then the lowest price.
    pub fn builders(&self, architecture: Architecture, disk: f64) -> Vec<Offer> {
        let fitting =
            self.server_types.iter().filter(|each| each.architecture() == Some(architecture) && each.disk <= disk);
        let mut offers: Vec<_> = fitting
            .flat_map(|server_type| self.locations.iter().map(move |location| (server_type, location)))
            .filter(|(server_type, location)| Supply::of(server_type, &location.name) == Supply::InStock)
            .collect();
        offers.sort_by_key(|(server_type, location)| {
            let distance = (location.network_zone != self.location.network_zone, location.name != self.location.name);
            let price = monthly_price(&server_type.product.prices, &location.name).unwrap_or(f64::MAX);
            (server_type.disk as u64, distance, price as u64)
        });
        offers.into_iter().take(BUILDER_OFFERS).map(|(server_type, location)| offer(server_type, location)).collect()
    }

    fn listed_types(&self, pool: &Pool, at: &Location, running: &[&Server]) -> Result<Vec<&ServerType>> {
        let find = |name: &str| look_up("server type", name, &self.server_types, |known| &known.product.name);
        if pool.types.is_empty() {
            let is_sold = |each: &&ServerType| matches!(Supply::of(each, &at.name), Supply::InStock | Supply::SoldOut);
            let default = DEFAULT_TYPES.into_iter().filter_map(|name| find(name).ok()).find(is_sold);
            let none = || Error::input(format!("no default type is sold in {}", at.name));
            return Ok(vec![default.ok_or_else(|| none().with_hint(self.alternatives(at, &[])))?]);
        }
        let mut problems = Problems::default();
        let mut listed = Vec::new();
        for name in &pool.types {
            match find(name) {
                Ok(server_type) => listed.push(server_type),
                // A type leaves the catalogue while its servers run on.
                Err(_) if running.iter().any(|server| server.server_type.name == *name) => {}
                Err(error) => problems.add(error.at(&pool.type_place)),
            }
        }
        problems.finish().map(|()| listed)
    }

    fn alternatives(&self, at: &Location, listed: &[&ServerType]) -> String {
        let is_in_stock = |each: &ServerType, location: &Location| Supply::of(each, &location.name) == Supply::InStock;
        let here = self.server_types.iter().filter(|each| is_in_stock(each, at));
        let here: Vec<_> = here.map(|each| each.product.name.as_str()).collect();
        let elsewhere = self.locations.iter().filter(|location| listed.iter().any(|each| is_in_stock(each, location)));
        let elsewhere: Vec<_> = elsewhere.map(|location| location.name.as_str()).collect();
        let mut hint = match &here[..] {
            [] => format!("nothing is in stock in {}", at.name),
            _ => format!("`type` takes a list in order of preference; in stock there: {}", here.join(", ")),
        };
        if !elsewhere.is_empty() {
            hint += &format!(". Or choose another location: {}", elsewhere.join(", "));
        }
        hint
    }
}

pub fn offer(server_type: &ServerType, location: &Location) -> Offer {
    Offer { server_type: server_type.product.name.clone(), location: location.name.clone() }
}

fn stock<'a>(server_type: &'a ServerType, location: &str) -> Option<&'a Stock> {
    server_type.locations.iter().find(|stock| stock.name == location)
}

fn look_up<'a, T>(what: &str, name: &str, known: &'a [T], name_of: fn(&T) -> &String) -> Result<&'a T> {
    known.iter().find(|each| name_of(each) == name).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|each| name_of(each).as_str()).collect();
        let hint = match nearest(name, names.iter().copied()) {
            Some(near) => format!("did you mean `{near}`? Hetzner has: {}", names.join(", ")),
            None => format!("Hetzner has: {}", names.join(", ")),
        };
        Error::input(format!("unknown {what} `{name}`")).with_hint(hint)
    })
}
