//! Everything that one Hetzner project holds, and what is due to happen to it.

use std::collections::BTreeMap;
use std::time::Duration;

use talos_cloud_emulator_world::World;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::Instant;

use crate::Options;
use crate::actions::Actions;
use crate::assumed::Assumed;
use crate::catalogue::Stock;
use crate::resources::{
    Balancer, Firewall, FloatingIp, Image, Network, PlacementGroup, PrimaryIp, RrSet, Server, SshKey, Volume, Zone,
    add_system_images,
};
use crate::table::{AnyTable, Id, Table};

pub type Effect = Box<dyn FnOnce(&mut Project) + Send>;

pub struct Project {
    pub world: World,
    pub options: Options,
    pub stock: Stock,
    pub quotas: BTreeMap<&'static str, usize>,
    pub actions: Actions,
    pub balancers: Table<Balancer>,
    pub firewalls: Table<Firewall>,
    pub floating_ips: Table<FloatingIp>,
    pub images: Table<Image>,
    pub networks: Table<Network>,
    pub placement_groups: Table<PlacementGroup>,
    pub primary_ips: Table<PrimaryIp>,
    pub rrsets: Table<RrSet>,
    pub servers: Table<Server>,
    pub ssh_keys: Table<SshKey>,
    pub volumes: Table<Volume>,
    pub zones: Table<Zone>,
    pub assumed: Assumed,
    pub rescue_commands: Vec<String>,
    /// No two things share an id, whatever their kinds.
    last_id: Id,
    /// Ordered by when each effect is due, and then by when it was added.
    agenda: BTreeMap<(Instant, Id), Effect>,
}

impl Project {
    pub fn new(world: World, options: Options) -> Self {
        let mut project = Self {
            // A block of ids that no other cloud has, and beyond 32 bits, as the API's may be.
            last_id: world.next_id() << 32,
            world,
            options,
            stock: Stock::default(),
            quotas: BTreeMap::new(),
            actions: Actions::default(),
            balancers: Table::default(),
            firewalls: Table::default(),
            floating_ips: Table::default(),
            images: Table::default(),
            networks: Table::default(),
            placement_groups: Table::default(),
            primary_ips: Table::default(),
            rrsets: Table::default(),
            servers: Table::default(),
            ssh_keys: Table::default(),
            volumes: Table::default(),
            zones: Table::default(),
            assumed: Assumed::default(),
            rescue_commands: Vec::new(),
            agenda: BTreeMap::new(),
        };
        add_system_images(&mut project);
        project
    }

    pub fn tables(&self) -> [&dyn AnyTable; 12] {
        [
            &self.balancers,
            &self.firewalls,
            &self.floating_ips,
            &self.images,
            &self.networks,
            &self.placement_groups,
            &self.primary_ips,
            &self.rrsets,
            &self.servers,
            &self.ssh_keys,
            &self.volumes,
            &self.zones,
        ]
    }

    pub fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn after(&mut self, delay: Duration, effect: impl FnOnce(&mut Self) + Send + 'static) {
        self.at(Instant::now() + delay, effect);
    }

    pub fn at(&mut self, due: Instant, effect: impl FnOnce(&mut Self) + Send + 'static) {
        let order = self.next_id();
        self.agenda.insert((due, order), Box::new(effect));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.agenda.keys().next().map(|(due, _)| *due)
    }

    /// Carries out the next effect that is due, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let due = self.agenda.first_entry().filter(|entry| entry.key().0 <= Instant::now());
        due.map(|entry| entry.remove()).map(|effect| effect(self)).is_some()
    }
}

pub fn timestamp() -> String {
    OffsetDateTime::now_utc().truncate_to_second().format(&Rfc3339).unwrap_or_default()
}
