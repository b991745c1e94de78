//! How many faults really struck. One that met nothing proves nothing.

use std::collections::BTreeMap;
use std::fmt;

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
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<32}{:>6}{:>8}", "In the sequences that passed", "Set", "Struck")?;
        self.0.iter().try_for_each(|(kind, (set, struck))| writeln!(f, "{kind:<32}{set:>6}{struck:>8}"))
    }
}
