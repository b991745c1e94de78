//! One module for each kind of resource: its state, its replies and its endpoints.

mod attachments;
mod balancer_services;
mod balancer_targets;
mod balancers;
mod firewall_rules;
mod firewalls;
mod floating_ips;
mod images;
mod networks;
mod placement_groups;
mod primary_ips;
mod rrsets;
mod server_actions;
mod server_create;
mod servers;
mod ssh_keys;
mod volumes;
mod zones;

use serde::{Deserialize, Serialize};

pub use attachments::{Attachment, check_aliases};
pub use balancer_services::Service;
pub use balancers::Balancer;
pub use firewall_rules::{Direction, Protocol, Rule};
pub use firewalls::Firewall;
pub use floating_ips::FloatingIp;
pub use images::{Disk, Image, add_system_images};
pub use networks::{Network, Route};
pub use placement_groups::PlacementGroup;
pub use primary_ips::{Family, PrimaryIp};
pub use rrsets::{RrSet, add_defaults as add_default_rrsets};
pub use server_actions::Acpi;
pub use servers::{Boot, Server};
pub use ssh_keys::SshKey;
pub use volumes::Volume;
pub use zones::Zone;

use crate::labels::Selector;
use crate::routes::Routes;
use crate::table::Id;

pub fn routes(routes: Routes) -> Routes {
    let modules = [
        balancer_services::routes,
        balancer_targets::routes,
        balancers::routes,
        firewalls::routes,
        floating_ips::routes,
        images::routes,
        networks::routes,
        placement_groups::routes,
        primary_ips::routes,
        rrsets::routes,
        server_actions::routes,
        servers::routes,
        ssh_keys::routes,
        volumes::routes,
        zones::routes,
    ];
    modules.into_iter().fold(routes, |routes, add| add(routes))
}

/// What a firewall applies to, or a load balancer targets.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Selection {
    Server { server: ById },
    LabelSelector { label_selector: BySelector },
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ById {
    id: Id,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BySelector {
    selector: Selector,
}

impl Selection {
    fn server(id: Id) -> Self {
        Self::Server { server: ById { id } }
    }

    fn server_id(&self) -> Option<Id> {
        match self {
            Self::Server { server } => Some(server.id),
            Self::LabelSelector { .. } => None,
        }
    }

    fn includes(&self, candidate: &crate::table::Entry<Server>) -> bool {
        match self {
            Self::Server { server } => server.id == candidate.id,
            Self::LabelSelector { label_selector } => label_selector.selector.matches(&candidate.labels),
        }
    }
}
