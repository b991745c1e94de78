//! Locations, types, prices and stock. Sizes follow the real catalogue; ids and prices are only plausible.

use serde_json::{Value, json};

use crate::Shortage;
use crate::call::{Call, Reply};
use crate::error::{ApiError, Result};
use crate::project::Project;
use crate::routes::Routes;
use crate::table::Id;

pub fn routes(routes: Routes) -> Routes {
    routes
        .get("/locations", list::<Location>)
        .get("/locations/{id}", get::<Location>)
        .get("/server_types", list::<ServerType>)
        .get("/server_types/{id}", get::<ServerType>)
        .get("/load_balancer_types", list::<BalancerType>)
        .get("/load_balancer_types/{id}", get::<BalancerType>)
        .get("/pricing", pricing)
}

pub trait Listed: Sized + 'static {
    const NAME: &'static str;
    const ALL: &'static [Self];

    fn name(&self) -> &'static str;
    fn render(&self, stock: &Stock) -> Value;

    fn id(&self) -> Id {
        Self::ALL.iter().take_while(|other| other.name() != self.name()).count() as Id + 1
    }

    fn find(id_or_name: &str) -> Result<&'static Self> {
        let found = Self::ALL.iter().find(|it| it.name() == id_or_name || id_or_name.parse() == Ok(it.id()));
        found.ok_or_else(|| ApiError::invalid(Self::NAME, format!("unknown {}", Self::NAME.replace('_', " "))))
    }
}

fn list<L: Listed>(project: &mut Project, call: &Call) -> Result<Reply> {
    call.page(&format!("{}s", L::NAME), &["name"], L::ALL.iter().map(|it| it.render(&project.stock)))
}

fn get<L: Listed>(project: &mut Project, call: &Call) -> Result<Reply> {
    let found = L::ALL.iter().find(|it| it.id() == call.id).ok_or_else(|| ApiError::not_found(L::NAME, call.id))?;
    Reply::ok(json!({L::NAME: found.render(&project.stock)}))
}

pub struct Location {
    pub name: &'static str,
    pub zone: &'static str,
    /// The legacy name, which the cloud controller still reports as the node's zone.
    pub datacenter: &'static str,
    city: &'static str,
    country: &'static str,
    position: (f64, f64),
}

impl Listed for Location {
    const NAME: &'static str = "location";
    #[rustfmt::skip]
    const ALL: &'static [Self] = &[
        Self { name: "fsn1", zone: "eu-central", datacenter: "fsn1-dc14", city: "Falkenstein", country: "DE", position: (50.48, 12.37) },
        Self { name: "nbg1", zone: "eu-central", datacenter: "nbg1-dc3", city: "Nuremberg", country: "DE", position: (49.45, 11.08) },
        Self { name: "hel1", zone: "eu-central", datacenter: "hel1-dc2", city: "Helsinki", country: "FI", position: (60.17, 24.94) },
        Self { name: "ash", zone: "us-east", datacenter: "ash-dc1", city: "Ashburn, VA", country: "US", position: (39.05, -77.49) },
        Self { name: "hil", zone: "us-west", datacenter: "hil-dc1", city: "Hillsboro, OR", country: "US", position: (45.54, -122.95) },
        Self { name: "sin", zone: "ap-southeast", datacenter: "sin-dc1", city: "Singapore", country: "SG", position: (1.28, 103.83) },
    ];

    fn name(&self) -> &'static str {
        self.name
    }

    fn render(&self, _: &Stock) -> Value {
        json!({
            "id": self.id(),
            "name": self.name,
            "description": self.city,
            "country": self.country,
            "city": self.city,
            "latitude": self.position.0,
            "longitude": self.position.1,
            "network_zone": self.zone,
        })
    }
}

impl Location {
    pub fn first_in_zone(zone: &str) -> Result<&'static Self> {
        let found = Self::ALL.iter().find(|location| location.zone == zone);
        found.ok_or_else(|| ApiError::invalid("network_zone", "unknown network zone"))
    }
}

const EUROPE: &[&str] = &["fsn1", "nbg1", "hel1"];
const AMERICA: &[&str] = &["ash", "hil"];
const EUROPE_AND_ASIA: &[&str] = &["fsn1", "nbg1", "hel1", "sin"];
const EVERYWHERE: &[&str] = &["fsn1", "nbg1", "hel1", "ash", "hil", "sin"];

struct Family {
    category: &'static str,
    architecture: &'static str,
    cpu: &'static str,
    sold_in: &'static [&'static str],
    /// Still listed and priced there, but past the date when it could be ordered.
    retired_in: &'static [&'static str],
}

const CX: Family =
    Family { category: "cost_optimized", architecture: "x86", cpu: "shared", sold_in: EUROPE, retired_in: &[] };
const OLD_CX: Family = Family { sold_in: &[], retired_in: EUROPE, ..CX };
const CAX: Family = Family { architecture: "arm", ..CX };
const CPX: Family = Family { category: "regular_purpose", sold_in: EUROPE_AND_ASIA, ..CX };
const OLD_CPX: Family = Family { sold_in: AMERICA, retired_in: EUROPE_AND_ASIA, ..CPX };
const CCX: Family = Family { category: "general_purpose", cpu: "dedicated", sold_in: EVERYWHERE, ..CX };

pub struct ServerType {
    pub name: &'static str,
    pub disk: u32,
    family: Family,
    cores: u32,
    memory: u32,
    monthly: f64,
}

const fn sized(name: &'static str, family: Family, cores: u32, memory: u32, disk: u32, monthly: f64) -> ServerType {
    ServerType { name, disk, family, cores, memory, monthly }
}

impl Listed for ServerType {
    const NAME: &'static str = "server_type";
    const ALL: &'static [Self] = &[
        sized("cpx11", OLD_CPX, 2, 2, 40, 17.49),
        sized("cpx21", OLD_CPX, 3, 4, 80, 31.99),
        sized("cpx31", OLD_CPX, 4, 8, 160, 62.49),
        sized("cpx41", OLD_CPX, 8, 16, 240, 120.49),
        sized("cpx51", OLD_CPX, 16, 32, 360, 237.99),
        sized("cax11", CAX, 2, 4, 40, 5.99),
        sized("cax21", CAX, 4, 8, 80, 10.49),
        sized("cax31", CAX, 8, 16, 160, 20.99),
        sized("cax41", CAX, 16, 32, 320, 40.99),
        sized("ccx13", CCX, 2, 8, 80, 42.99),
        sized("ccx23", CCX, 4, 16, 160, 85.99),
        sized("ccx33", CCX, 8, 32, 240, 138.49),
        sized("ccx43", CCX, 16, 64, 360, 275.99),
        sized("ccx53", CCX, 32, 128, 600, 533.49),
        sized("ccx63", CCX, 48, 192, 960, 853.49),
        sized("cx22", OLD_CX, 2, 4, 40, 3.79),
        sized("cx32", OLD_CX, 4, 8, 80, 6.30),
        sized("cx42", OLD_CX, 8, 16, 160, 15.90),
        sized("cx52", OLD_CX, 16, 32, 320, 31.90),
        sized("cpx12", CPX, 1, 2, 40, 11.49),
        sized("cpx22", CPX, 2, 4, 80, 19.49),
        sized("cpx32", CPX, 4, 8, 160, 35.49),
        sized("cpx42", CPX, 8, 16, 320, 69.49),
        sized("cpx52", CPX, 12, 24, 480, 100.49),
        sized("cpx62", CPX, 16, 32, 640, 129.99),
        sized("cx23", CX, 2, 4, 40, 5.49),
        sized("cx33", CX, 4, 8, 80, 8.49),
        sized("cx43", CX, 8, 16, 160, 15.99),
        sized("cx53", CX, 16, 32, 320, 29.49),
    ];

    fn name(&self) -> &'static str {
        self.name
    }

    fn render(&self, stock: &Stock) -> Value {
        let retired = json!({"announced": "2025-10-16T06:00:00Z", "unavailable_after": "2025-12-31T23:59:59Z"});
        let offer = |location: &Location| {
            let sold = self.family.sold_in.contains(&location.name);
            let available = sold && stock.shortage(self, location) != Some(Shortage::Listed);
            json!({
                "id": location.id(),
                "name": location.name,
                "deprecation": (!sold).then_some(&retired),
                "available": available,
                "recommended": available,
            })
        };
        json!({
            "id": self.id(),
            "name": self.name,
            "description": self.name.to_uppercase(),
            "cores": self.cores,
            "memory": f64::from(self.memory),
            "disk": self.disk,
            "storage_type": "local",
            "cpu_type": self.family.cpu,
            "category": self.family.category,
            "architecture": self.family.architecture,
            "deprecation": self.family.sold_in.is_empty().then_some(&retired),
            "locations": self.locations().map(offer).collect::<Value>(),
            "prices": self.prices(),
        })
    }
}

impl ServerType {
    pub fn architecture(&self) -> &'static str {
        self.family.architecture
    }

    fn locations(&self) -> impl Iterator<Item = &'static Location> {
        let Family { sold_in, retired_in, .. } = self.family;
        Location::ALL.iter().filter(move |it| sold_in.contains(&it.name) || retired_in.contains(&it.name))
    }

    fn prices(&self) -> Value {
        self.locations().map(|location| price_with_traffic(location, self.monthly)).collect()
    }
}

pub struct BalancerType {
    name: &'static str,
    pub services: usize,
    pub targets: usize,
    connections: u32,
    monthly: f64,
}

impl Listed for BalancerType {
    const NAME: &'static str = "load_balancer_type";
    const ALL: &'static [Self] = &[
        Self { name: "lb11", services: 5, targets: 25, connections: 10_000, monthly: 7.49 },
        Self { name: "lb21", services: 15, targets: 75, connections: 20_000, monthly: 21.49 },
        Self { name: "lb31", services: 30, targets: 150, connections: 40_000, monthly: 42.99 },
    ];

    fn name(&self) -> &'static str {
        self.name
    }

    fn render(&self, _: &Stock) -> Value {
        json!({
            "id": self.id(),
            "name": self.name,
            "description": self.name.to_uppercase(),
            "max_connections": self.connections,
            "max_services": self.services,
            "max_targets": self.targets,
            "max_assigned_certificates": self.services * 2,
            "deprecation": null,
            "prices": self.prices(),
        })
    }
}

impl BalancerType {
    fn prices(&self) -> Value {
        Location::ALL.iter().map(|location| price_with_traffic(location, self.monthly)).collect()
    }
}

/// Shortages by server type and location.
#[derive(Default)]
pub struct Stock(std::collections::BTreeMap<(&'static str, &'static str), Shortage>);

impl Stock {
    pub fn sell_out(&mut self, server_type: &ServerType, location: &Location, shortage: Shortage) {
        self.0.insert((server_type.name, location.name), shortage);
    }

    fn shortage(&self, server_type: &ServerType, location: &Location) -> Option<Shortage> {
        self.0.get(&(server_type.name, location.name)).copied()
    }

    pub fn check(&self, server_type: &ServerType, location: &Location) -> Result<()> {
        if !server_type.family.sold_in.contains(&location.name) {
            return Err(ApiError::invalid("server_type", "unsupported location for server type"));
        }
        match self.shortage(server_type, location) {
            Some(_) => Err(ApiError::new(412, "resource_unavailable", "error during placement")),
            None => Ok(()),
        }
    }
}

pub const INCLUDED_TRAFFIC: u64 = 20 << 40;
const VAT_PERCENT: f64 = 19.0;
/// A month costs no more than this many hours.
const HOURS_BILLED: f64 = 624.0;

fn amount(net: f64) -> Value {
    json!({"net": format!("{net:.10}"), "gross": format!("{:.10}", net * (1.0 + VAT_PERCENT / 100.0))})
}

fn price(location: &Location, monthly: f64) -> Value {
    let hourly = (monthly / HOURS_BILLED * 1e4).round() / 1e4;
    json!({"location": location.name, "price_hourly": amount(hourly), "price_monthly": amount(monthly)})
}

fn price_with_traffic(location: &Location, monthly: f64) -> Value {
    let mut price = price(location, monthly);
    price["included_traffic"] = json!(INCLUDED_TRAFFIC);
    price["price_per_tb_traffic"] = amount(1.0);
    price
}

fn pricing(_: &mut Project, _: &Call) -> Result<Reply> {
    let everywhere = |price: &dyn Fn(&Location) -> Value| Location::ALL.iter().map(price).collect::<Value>();
    let primary = |family, monthly| json!({"type": family, "prices": everywhere(&|it| price(it, monthly))});
    let floating = |family, monthly| {
        let prices = everywhere(&|it| json!({"location": it.name, "price_monthly": amount(monthly)}));
        json!({"type": family, "prices": prices})
    };
    let servers = ServerType::ALL.iter().map(|it| json!({"id": it.id(), "name": it.name, "prices": it.prices()}));
    let balancers = BalancerType::ALL.iter().map(|it| json!({"id": it.id(), "name": it.name, "prices": it.prices()}));
    Reply::ok(json!({"pricing": {
        "currency": "EUR",
        "vat_rate": format!("{VAT_PERCENT:.6}"),
        "primary_ips": [primary("ipv4", 0.5), primary("ipv6", 0.0)],
        "floating_ips": [floating("ipv4", 3.0), floating("ipv6", 1.0)],
        "floating_ip": {"price_monthly": amount(3.0)},
        "image": {"price_per_gb_month": amount(0.0143)},
        "volume": {"price_per_gb_month": amount(0.0572)},
        "server_backup": {"percentage": "20.0000000000"},
        "server_types": servers.collect::<Value>(),
        "load_balancer_types": balancers.collect::<Value>(),
    }}))
}
