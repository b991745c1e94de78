//! What a rollout applies, gates or skips. It is pure, and every rule about the order of gates is here.

/// What a rollout does with a cluster in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Work {
    /// Makes its changes, and then runs its gate.
    Apply,
    /// It has no changes, but its gate has not passed for it as it is now.
    Gate,
    /// It has no changes, and its gate has passed or cannot be run.
    Skip,
}

/// What is known of a cluster in a wave.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    pub wave: usize,
    pub is_selected: bool,
    pub has_changes: bool,
    /// This gate has passed with these files, and no other run has changed the cluster since.
    pub is_on_record: bool,
    /// It has an etcd, so a change could do harm.
    pub is_running: bool,
}

impl Standing {
    pub fn has_passed(self) -> bool {
        self.is_on_record && !self.has_changes
    }

    /// A run that stops before the last stage runs no gates.
    pub fn work(self, runs_gates: bool) -> Work {
        match self.is_selected {
            true if self.has_changes => Work::Apply,
            true if runs_gates && !self.is_on_record => Work::Gate,
            _ => Work::Skip,
        }
    }
}

/// The indexes of a cluster whose gate would stay open, and of one in a later wave that would go ahead all the same.
///
/// Without gates, clusters that do not run yet may be built in every wave: their gates stay due.
pub(super) fn bypass(all: &[Standing], runs_gates: bool) -> Option<(usize, usize)> {
    let stays_open = |it: &Standing| !(it.has_passed() || it.is_selected && runs_gates);
    let goes_ahead = |it: &Standing| it.work(runs_gates) != Work::Skip && (runs_gates || it.is_running);
    let (open, Standing { wave, .. }) = all.iter().enumerate().find(|(_, it)| stays_open(it))?;
    Some((open, all.iter().position(|it| it.wave > *wave && goes_ahead(it))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSED: Standing =
        Standing { wave: 0, is_selected: true, has_changes: false, is_on_record: true, is_running: true };
    const CHANGED: Standing = Standing { has_changes: true, is_on_record: false, ..PASSED };
    const UNGATED: Standing = Standing { is_on_record: false, ..PASSED };
    const DRIFTED: Standing = Standing { has_changes: true, ..PASSED };
    const NEW: Standing = Standing { is_running: false, ..CHANGED };

    fn left_out(standing: Standing) -> Standing {
        Standing { is_selected: false, ..standing }
    }

    fn in_waves<const N: usize>(all: [Standing; N]) -> Vec<Standing> {
        all.into_iter().zip(0..).map(|(standing, wave)| Standing { wave, ..standing }).collect()
    }

    #[test]
    fn only_a_passed_gate_with_no_changes_is_skipped() {
        let all = [PASSED, CHANGED, UNGATED, DRIFTED, left_out(CHANGED)];
        assert_eq!(all.map(|it| it.work(true)), [Work::Skip, Work::Apply, Work::Gate, Work::Apply, Work::Skip]);
        assert_eq!(all.map(|it| it.work(false)), [Work::Skip, Work::Apply, Work::Skip, Work::Apply, Work::Skip]);
        assert_eq!(all.map(Standing::has_passed), [true, false, false, false, false]);
    }

    #[test]
    fn a_selection_is_no_way_round_an_earlier_gate() {
        for open in [CHANGED, UNGATED, DRIFTED] {
            assert_eq!(bypass(&in_waves([PASSED, left_out(open), PASSED, CHANGED]), true), Some((1, 3)));
            assert_eq!(bypass(&in_waves([left_out(open), UNGATED]), true), Some((0, 1)));
            assert_eq!(bypass(&in_waves([left_out(open), PASSED]), true), None);
            assert_eq!(bypass(&in_waves([open, CHANGED, left_out(open)]), true), None);
            assert_eq!(bypass(&[left_out(open), CHANGED], true), None, "they are in one wave");
        }
        assert_eq!(bypass(&in_waves([left_out(PASSED), CHANGED]), true), None);
    }

    #[test]
    fn without_gates_later_waves_are_built_but_not_changed() {
        assert_eq!(bypass(&in_waves([NEW, NEW, NEW]), false), None);
        assert_eq!(bypass(&in_waves([PASSED, CHANGED]), false), None);
        assert_eq!(bypass(&in_waves([CHANGED, NEW, CHANGED]), false), Some((0, 2)));
        assert_eq!(bypass(&in_waves([UNGATED, DRIFTED]), false), Some((0, 1)));
    }

    #[test]
    fn in_every_fleet_of_three_waves_a_running_cluster_is_changed_only_behind_passed_gates() {
        for bits in 0..1 << 13 {
            let bit = |index: usize| bits >> index & 1 == 1;
            let all = [0, 1, 2].map(|wave| {
                let [is_selected, has_changes, is_on_record, is_running] = [0, 1, 2, 3].map(|at| bit(4 * wave + at));
                Standing { wave, is_selected, has_changes, is_on_record, is_running }
            });
            let runs_gates = bit(12);
            if bypass(&all, runs_gates).is_some() {
                assert!(!runs_gates || all.iter().any(|it| !it.is_selected), "a whole rollout is refused: {all:?}");
                continue;
            }
            let mut is_clear = true;
            for it in all {
                let work = it.work(runs_gates);
                assert!(is_clear || work != Work::Apply || !it.is_running, "{all:?}");
                is_clear &= it.has_passed() || runs_gates && work != Work::Skip;
            }
        }
    }
}
