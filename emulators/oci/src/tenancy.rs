//! Everything that one tenancy holds, and what is due to happen to it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use talos_cloud_emulator_world::World;
use time::OffsetDateTime;
use time::macros::format_description;
use tokio::time::Instant;

use crate::compute::Stock;
use crate::http::RetryTokens;
use crate::region::Region;
use crate::store::Store;
use crate::{Options, compute, identity};

/// Kept for benchmarks, so it is nobody's. The Hetzner emulator has the other half.
const PUBLIC_ADDRESSES: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);

type Effect = Box<dyn FnOnce(&mut Tenancy) + Send>;

pub struct Tenancy {
    pub world: World,
    pub options: Options,
    pub store: Store,
    pub regions: BTreeSet<Region>,
    pub retry_tokens: RetryTokens,
    pub stock: Stock,
    /// By the name of a kind, or of a shape's limit.
    pub quotas: BTreeMap<&'static str, usize>,
    /// The kinds that the user has no rights to.
    pub forbidden: BTreeSet<&'static str>,
    /// The operations whose next work request fails.
    pub planned_failures: Vec<&'static str>,
    pub stalls_boots: bool,
    /// Whether an administrator has given every instance the rights that the cloud controller needs.
    pub trusts_instances: bool,
    public_addresses: u16,
    /// Ordered by when each effect is due, and then by when it was added.
    agenda: BTreeMap<(Instant, u64), Effect>,
}

impl Tenancy {
    pub fn new(world: World, options: Options) -> Self {
        let mut tenancy = Self {
            world,
            options,
            store: Store::default(),
            regions: [Region::home()].into_iter().chain(Region::parse(Region::CONFIGURED)).collect(),
            retry_tokens: RetryTokens::default(),
            stock: Stock::default(),
            quotas: BTreeMap::new(),
            forbidden: BTreeSet::new(),
            planned_failures: Vec::new(),
            stalls_boots: false,
            trusts_instances: false,
            public_addresses: 0,
            agenda: BTreeMap::new(),
        };
        identity::furnish(&mut tenancy);
        compute::add_platform_images(&mut tenancy);
        tenancy
    }

    pub fn next_public_address(&mut self) -> Ipv4Addr {
        self.public_addresses = self.public_addresses.wrapping_add(1);
        Ipv4Addr::from_bits(PUBLIC_ADDRESSES.to_bits() + u32::from(self.public_addresses))
    }

    /// Carries out `effect` once the time of so many operations has passed.
    pub fn after(&mut self, operations: u32, effect: impl FnOnce(&mut Self) + Send + 'static) {
        let delay: Duration = self.options.operation_time * operations;
        self.agenda.insert((Instant::now() + delay, self.world.next_id()), Box::new(effect));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.agenda.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn catch_up(&mut self) {
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= Instant::now()) {
            entry.remove()(self);
        }
    }
}

pub fn timestamp() -> String {
    let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]Z");
    OffsetDateTime::now_utc().format(format).unwrap_or_default()
}
