//! What a test or a user can make go wrong.

use std::io;
use std::sync::atomic::Ordering;

use crate::balancer::Balancer;
use crate::balancer::classic::ClassicBalancer;
use crate::compute::{ConsoleHistory, Image, Instance, SHAPES, Shape, Stock, Volume};
use crate::identity::{DynamicGroup, Policy, Tag, TagNamespace};
use crate::network::{InternetGateway, NatGateway, RouteTable, SecurityGroup, SecurityList, Subnet, Vcn};
use crate::storage::Bucket;
use crate::store::{Kind, Phase};
use crate::{Oci, Options, work};

const KINDS: [&str; 18] = [
    Balancer::NAME,
    Bucket::NAME,
    ClassicBalancer::NAME,
    ConsoleHistory::NAME,
    DynamicGroup::NAME,
    Image::NAME,
    Instance::NAME,
    InternetGateway::NAME,
    NatGateway::NAME,
    Policy::NAME,
    RouteTable::NAME,
    SecurityGroup::NAME,
    SecurityList::NAME,
    Subnet::NAME,
    Tag::NAME,
    TagNamespace::NAME,
    Vcn::NAME,
    Volume::NAME,
];

/// A part of every region, by numbers from 1. The default is all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub domain: Option<usize>,
    pub fault_domain: Option<usize>,
}

/// How a shape that is out of capacity looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// A capacity report says so.
    Listed,
    /// A capacity report says that it is available, and only a launch fails.
    Hidden,
}

/// A knob was given a name that the emulator does not have.
#[derive(Debug, thiserror::Error)]
#[error("the OCI emulator has no {what} called {name:?}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
}

impl Oci {
    /// Lags apply at once, also to what exists. Operations that are under way keep their time.
    pub fn set_options(&self, options: Options) {
        self.with(|tenancy| tenancy.options = options);
    }

    /// Makes launching this shape fail with HTTP 500 and "Out of host capacity."
    pub fn sell_out(&self, shape: &str, place: Place, shortage: Shortage) -> Result<(), UnknownName> {
        let shape = Shape::named(shape).ok_or_else(|| UnknownName { what: "shape", name: shape.to_owned() })?;
        self.with(|tenancy| tenancy.stock.sell_out(shape, place, shortage));
        Ok(())
    }

    /// Undoes every [`Oci::sell_out`].
    pub fn restock(&self) {
        self.with(|tenancy| tenancy.stock = Stock::default());
    }

    /// Limits a kind, named as in the inventory, or a shape's OCPUs, named as in `standard-a1-core-count`.
    pub fn set_quota(&self, name: &str, limit: usize) -> Result<(), UnknownName> {
        let name = known("kind or limit", KINDS.into_iter().chain(SHAPES.iter().map(|shape| shape.limit)), name)?;
        self.with(|tenancy| tenancy.quotas.insert(name, limit));
        Ok(())
    }

    /// Takes away the user's rights to a kind, so that every request about one gets a 404.
    pub fn forbid(&self, kind: &str) -> Result<(), UnknownName> {
        let kind = known("kind", KINDS, kind)?;
        self.with(|tenancy| tenancy.forbidden.insert(kind));
        Ok(())
    }

    /// Shows a subnet as one that has no IPv4 range.
    pub fn make_ipv6_only(&self, subnet: &str) -> Result<(), UnknownName> {
        let edited = self.with(|tenancy| tenancy.store.edit::<Subnet, _>(subnet, |it| it.is_ipv6_only = true));
        edited.ok_or_else(|| UnknownName { what: "subnet", name: subnet.to_owned() })
    }

    /// Puts every load balancer into the state `FAILED`.
    pub fn fail_balancers(&self) {
        self.with(|tenancy| {
            let ids: Vec<_> = tenancy.store.live::<Balancer>().map(|it| it.head.id.clone()).collect();
            ids.iter().for_each(|id| tenancy.store.set_phase(id, Phase::Failed));
        });
    }

    /// While this is on, a new instance runs but never leaves its firmware, whatever its image.
    pub fn stall_boots(&self, on: bool) {
        self.with(|tenancy| tenancy.stalls_boots = on);
    }

    /// Makes the next work request of an operation fail, such as `CreateImage` or `CREATE_NETWORK_LOAD_BALANCER`.
    pub fn fail_next_work_request(&self, operation: &str) -> Result<(), UnknownName> {
        let operation = known("operation", work::OPERATIONS, operation)?;
        self.with(|tenancy| tenancy.planned_failures.push(operation));
        Ok(())
    }

    /// Withdraws the planned failures that have met nothing yet, and counts them.
    pub fn withdraw_failures(&self) -> usize {
        self.with(|tenancy| std::mem::take(&mut tenancy.planned_failures).len())
    }

    /// Puts the services' clock ahead of this machine's. Beyond five minutes either way, they refuse every signature.
    pub fn set_clock_offset(&self, seconds: i32) {
        self.gate.clock_offset.store(seconds.into(), Ordering::Relaxed);
    }

    /// Gives the user another API key, from the DER form of its `PUBLIC KEY`, and returns its fingerprint.
    pub fn add_key(&self, public_der: &[u8]) -> String {
        self.gate.credentials.add_key(public_der)
    }

    /// Ends the `SESSION` profile's token, and writes a new one over its file.
    pub fn renew_session(&self) -> io::Result<()> {
        self.gate.credentials.renew_session().map(drop)
    }
}

fn known(
    what: &'static str,
    names: impl IntoIterator<Item = &'static str>,
    name: &str,
) -> Result<&'static str, UnknownName> {
    names.into_iter().find(|known| *known == name).ok_or_else(|| UnknownName { what, name: name.to_owned() })
}
