//! When a new cluster reached each milestone, as its nodes recorded it. No contender is asked.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use talos_cloud_sandbox::{Change, History};

/// Each from the start of the contender's process.
#[derive(Debug, PartialEq)]
pub struct Timeline {
    pub machines_run: Duration,
    /// One control plane was bootstrapped, and all had their configs. From here etcd needs no tool.
    pub etcd_may_start: Duration,
    pub etcd_is_whole: Duration,
    pub talos_is_up: Duration,
}

impl Timeline {
    /// `None` until so many nodes have been up.
    pub fn of(history: &History, start: SystemTime, nodes: u32) -> Option<Self> {
        // The first time for each node. Those that cached the image had the same names.
        let times = |change| -> Vec<_> {
            let mut seen = BTreeSet::new();
            let events = history.0.iter().filter(|event| event.at >= start && event.change == change);
            let events = events.filter(|event| seen.insert(&event.node));
            events.filter_map(|event| event.at.duration_since(start).ok()).collect()
        };
        Some(Self {
            machines_run: times(Change::PoweredOn).pop()?,
            etcd_may_start: times(Change::AwaitsEtcd).pop()?.max(*times(Change::StartsEtcd).first()?),
            etcd_is_whole: times(Change::JoinedEtcd).pop()?,
            talos_is_up: *times(Change::Up).get(nodes.checked_sub(1)? as usize)?,
        })
    }

    pub fn etcd_start(&self) -> Duration {
        self.etcd_is_whole.saturating_sub(self.etcd_may_start)
    }
}

#[cfg(test)]
mod tests {
    use talos_cloud_sandbox::Event;

    use super::*;

    fn timeline(second_is_configured: u64, nodes: u32) -> Option<Timeline> {
        let mut events = [
            (10, "a", Change::PoweredOn),
            (11, "b", Change::PoweredOn),
            (12, "a", Change::AwaitsEtcd),
            (second_is_configured, "b", Change::AwaitsEtcd),
            (15, "a", Change::StartsEtcd),
            (16, "a", Change::JoinedEtcd),
            (16, "a", Change::Up),
            (17, "a", Change::Up),
            (22, "b", Change::StartsEtcd),
            (23, "b", Change::JoinedEtcd),
            (24, "b", Change::Up),
        ];
        events.sort_by_key(|(at, ..)| *at);
        let start = SystemTime::UNIX_EPOCH;
        let event =
            |(at, node, change)| Event { node: String::from(node), change, at: start + Duration::from_secs(at) };
        Timeline::of(&History(events.map(event).into()), start, nodes)
    }

    #[test]
    fn talos_is_up_once_each_node_has_been() {
        assert_eq!(timeline(13, 2).unwrap().talos_is_up.as_secs(), 24);
        assert_eq!(timeline(13, 3), None);
    }

    #[test]
    fn a_late_bootstrap_or_a_late_config_is_no_part_of_etcds_start() {
        assert_eq!(timeline(13, 2).unwrap().etcd_start().as_secs(), 8);
        assert_eq!(timeline(20, 2).unwrap().etcd_start().as_secs(), 3);
    }
}
