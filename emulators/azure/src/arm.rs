//! All that the emulator knows, and what it has yet to do.

use std::collections::{BTreeMap, BTreeSet};

use talos_cloud_emulator_world::World;
use tokio::time::Instant;

use crate::compute::SoldOut;
use crate::http::{Login, Throttle};
use crate::operations::Operation;
use crate::store::Store;
use crate::{Options, SUBSCRIPTION};

type Effect = Box<dyn FnOnce(&mut Arm) + Send>;

#[derive(Clone, Default)]
pub struct Origins {
    pub management: String,
    pub login: String,
    pub blob: String,
}

pub struct Arm {
    pub world: World,
    pub options: Options,
    pub origins: Origins,
    pub store: Store,
    pub login: Login,
    pub throttle: Throttle,
    pub subscriptions: BTreeSet<String>,
    pub operations: BTreeMap<String, Operation>,
    /// How many have been handed out.
    pub public_addresses: u16,
    pub sold_out: Vec<SoldOut>,
    /// By kind, by family of sizes, or by one of the two totals.
    pub quotas: BTreeMap<&'static str, u64>,
    /// Kinds, each with the code that its next operation fails with.
    pub planned_failures: Vec<(&'static str, String)>,
    pub forbidden: BTreeSet<&'static str>,
    pub unregistered: BTreeSet<&'static str>,
    pub stalls_boots: bool,
    agenda: BTreeMap<(Instant, u64), Effect>,
}

impl Arm {
    pub fn new(world: World, options: Options) -> Self {
        Self {
            world,
            options,
            origins: Origins::default(),
            store: Store::default(),
            login: Login::new(),
            throttle: Throttle::default(),
            subscriptions: [SUBSCRIPTION.to_owned()].into(),
            operations: BTreeMap::new(),
            public_addresses: 0,
            sold_out: Vec::new(),
            quotas: BTreeMap::new(),
            planned_failures: Vec::new(),
            forbidden: BTreeSet::new(),
            unregistered: BTreeSet::new(),
            stalls_boots: false,
            agenda: BTreeMap::new(),
        }
    }

    /// Carries out `effect` once the time of so many operations has passed.
    pub fn after(&mut self, operations: u32, effect: impl FnOnce(&mut Self) + Send + 'static) {
        let due = Instant::now() + self.options.operation_time * operations;
        self.agenda.insert((due, self.world.next_id()), Box::new(effect));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.agenda.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn catch_up(&mut self) {
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= Instant::now()) {
            next.remove()(self);
        }
    }
}
