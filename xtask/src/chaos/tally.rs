//! How many faults really struck. One that met nothing proves nothing.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};

/// Fewer faults of a kind may all miss by chance.
const ENOUGH: usize = 20;

/// By kind: how many were set, and how many of those struck.
#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, (usize, usize)>);

impl Tally {
    pub fn count(&mut self, kind: &'static str, set: usize, struck: usize) {
        let sums = self.0.entry(kind).or_default();
        *sums = (sums.0 + set, sums.1 + struck);
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(kind, (set, struck))| self.count(kind, set, struck));
    }

    pub fn check(&self) -> Result<()> {
        let idle = Vec::from_iter(self.0.iter().filter(|(_, sums)| sums.0 >= ENOUGH && sums.1 == 0).map(|it| it.0));
        ensure!(idle.is_empty(), "these were set {ENOUGH} times or more, and never struck: {idle:?}");
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<32}{:>6}{:>8}", "In the sequences that passed", "Set", "Struck")?;
        self.0.iter().try_for_each(|(kind, (set, struck))| writeln!(f, "{kind:<32}{set:>6}{struck:>8}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_of_fault_that_never_strikes_fails_the_run() {
        let passes =
            |set, struck| Tally(BTreeMap::from([("429", (50, 50)), ("Lost reply", (set, struck))])).check().is_ok();
        assert!(passes(ENOUGH, 1) && passes(ENOUGH - 1, 0) && !passes(ENOUGH, 0));
    }
}
