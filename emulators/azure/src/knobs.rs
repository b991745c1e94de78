//! What a test or a user can make go wrong.

use crate::compute::{Size, SoldOut, capacity};
use crate::kind::KINDS;
use crate::regions::Region;
use crate::{Azure, Options};

/// How a size that is out of capacity looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The list of sizes has a restriction, and an order is refused at once.
    Listed,
    /// An order is accepted, and its operation fails.
    Hidden,
}

/// A knob was given a name that the emulator does not have.
#[derive(Debug, thiserror::Error)]
#[error("the Azure emulator has no {what} called {name:?}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
}

impl Azure {
    /// Lags apply at once, also to what exists. Operations that are under way keep their time.
    pub fn set_options(&self, options: Options) {
        self.with(|arm| arm.options = options);
    }

    /// `place` is a region such as `uksouth`, or a zone such as `uksouth-2`. `None` is everywhere.
    pub fn sell_out(&self, size: &str, place: Option<&str>, shortage: Shortage) -> Result<(), UnknownName> {
        let size = Size::named(size).map_err(|_| unknown("size", size))?.name();
        let (mut region, mut zone) = (None, None);
        if let Some(place) = place {
            let (name, number) = place.split_once('-').map_or((place, None), |(name, number)| (name, Some(number)));
            let found = Region::named(name).ok().filter(|it| number.is_none_or(|number| it.zones.contains(&number)));
            (region, zone) =
                (Some(found.ok_or_else(|| unknown("region or zone", place))?.name()), number.map(str::to_owned));
        }
        self.with(|arm| arm.sold_out.push(SoldOut { size, region, zone, shortage }));
        Ok(())
    }

    /// Undoes every [`Azure::sell_out`].
    pub fn restock(&self) {
        self.with(|arm| arm.sold_out.clear());
    }

    /// Limits a kind, named as in the inventory, or each region's `cores`, `lowPriorityCores` or cores of a family,
    /// such as `standardDASv5Family`.
    pub fn set_quota(&self, name: &str, limit: usize) -> Result<(), UnknownName> {
        let name = known("kind or quota", kinds().chain(capacity::quota_names()), name)?;
        self.with(|arm| arm.quotas.insert(name, limit as u64));
        Ok(())
    }

    /// Makes the next long-running PUT or PATCH of a kind end with this code, after it was accepted.
    pub fn fail_next_operation(&self, kind: &str, code: &str) -> Result<(), UnknownName> {
        let slow = KINDS.iter().filter(|kind| kind.write_time > 0).map(|kind| kind.name);
        let kind = known("long-running kind", slow, kind)?;
        self.with(|arm| arm.planned_failures.push((kind, code.to_owned())));
        Ok(())
    }

    /// Withdraws the planned failures that have met nothing yet, and counts them.
    pub fn withdraw_failures(&self) -> usize {
        self.with(|arm| std::mem::take(&mut arm.planned_failures).len())
    }

    /// Takes away the right to write and delete a kind. A Contributor lacks it for roles and their assignments.
    pub fn forbid(&self, kind: &str) -> Result<(), UnknownName> {
        let kind = known("kind", kinds(), kind)?;
        self.with(|arm| arm.forbidden.insert(kind));
        Ok(())
    }

    /// Makes a service such as `Microsoft.Compute` refuse to create anything until it is registered.
    pub fn unregister(&self, namespace: &str) -> Result<(), UnknownName> {
        let namespace = known("namespace", KINDS.iter().map(|kind| kind.namespace()), namespace)?;
        self.with(|arm| arm.unregistered.insert(namespace));
        Ok(())
    }

    /// Ends every token so far, earlier than its holder was told.
    pub fn expire_tokens(&self) {
        self.with(|arm| arm.login.expire_all());
    }

    /// While this is on, a new machine never leaves its firmware, and its creation ends in `OSProvisioningTimedOut`.
    pub fn stall_boots(&self, on: bool) {
        self.with(|arm| arm.stalls_boots = on);
    }
}

fn kinds() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.name)
}

fn known(
    what: &'static str,
    mut names: impl Iterator<Item = &'static str>,
    name: &str,
) -> Result<&'static str, UnknownName> {
    names.find(|known| *known == name).ok_or_else(|| unknown(what, name))
}

fn unknown(what: &'static str, name: &str) -> UnknownName {
    UnknownName { what, name: name.to_owned() }
}
