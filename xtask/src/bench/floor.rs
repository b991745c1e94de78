//! The longest chain of the sandbox's latencies that any tool must wait through to make the same resources.

use std::time::Duration;

use talos_cloud_emulator_talos::BOOT_TIME;
use talos_cloud_sandbox::{Times, azure};

use super::founding::Provider;

pub struct Floor {
    /// The round trips on the chain.
    pub requests: Duration,
    /// What must be ready before a machine can be ordered.
    pub network: Duration,
    pub machine: Duration,
    pub boot: Duration,
    /// As measured in the run.
    pub etcd: Duration,
    /// How long the rate limit holds the last machine back.
    pub throttling: Duration,
}

impl Floor {
    pub fn new(provider: Provider, times: &Times, nodes: u32, etcd: Duration) -> Self {
        let (requests, network, machine, throttling) = match provider {
            // A network, a balancer for its address, and a server. That joins the network while it is powered on.
            // The project's budget of requests is never reached, as a network has at most 100 members.
            Provider::Hetzner => {
                let cloud = &times.hetzner;
                (3, Duration::ZERO, cloud.action_time * (cloud.machine_factor + 1), Duration::ZERO)
            }
            // A VCN, a subnet and an instance. Routes, security groups and the balancer fit in beside them.
            Provider::Oci => {
                let cloud = &times.oci;
                let launches = cloud.launches_per_second.map(f64::from);
                let throttling = launches.map(|rate| held_back(nodes, rate, rate)).unwrap_or_default();
                (3, cloud.operation_time * 2, cloud.operation_time * cloud.machine_factor, throttling)
            }
            // A login, a group, a network, an interface and a machine. The last two are a write for each node.
            Provider::Azure => {
                let cloud = &times.azure;
                let first_look = Duration::from_secs(cloud.retry_after.unwrap_or_default().into());
                let rate = cloud.refill_speed.map(|speed| azure::WRITES.per_minute / 60.0 * f64::from(speed));
                let throttling = rate.map(|rate| held_back(nodes * 2, azure::WRITES.size, rate)).unwrap_or_default();
                (5, cloud.operation_time.max(first_look), cloud.operation_time * cloud.machine_factor, throttling)
            }
        };
        let requests = times.round_trip(provider.key()) * requests;
        Self { requests, network, machine, boot: BOOT_TIME, etcd, throttling }
    }

    /// The control planes can be ordered first, so etcd starts while the other machines are held back.
    pub fn total(&self) -> Duration {
        self.requests + self.network + self.machine + self.boot + self.etcd.max(self.throttling)
    }
}

/// When the last of so many requests passes a bucket that starts full.
fn held_back(requests: u32, at_once: f64, per_second: f64) -> Duration {
    Duration::from_secs_f64((f64::from(requests) - at_once).max(0.0) / per_second)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETCD: Duration = Duration::from_secs(8);

    /// Five seconds for most operations, a minute for a machine, and no time for requests.
    fn times() -> Times {
        let (mut times, operation) = (Times::default(), Duration::from_secs(5));
        (times.hetzner.action_time, times.hetzner.machine_factor) = (operation, 12);
        (times.oci.operation_time, times.oci.machine_factor) = (operation, 12);
        (times.azure.operation_time, times.azure.machine_factor) = (operation, 12);
        (times.oci.launches_per_second, times.azure.refill_speed, times.azure.retry_after) = (Some(25), Some(1), None);
        times
    }

    fn seconds(provider: Provider, times: &Times, nodes: u32) -> f64 {
        (Floor::new(provider, times, nodes, ETCD).total() - BOOT_TIME).as_secs_f64()
    }

    #[test]
    fn hetzners_floor_is_the_same_for_every_size() {
        assert_eq!([6, 99].map(|nodes| seconds(Provider::Hetzner, &times(), nodes)), [65.0 + 8.0; 2]);
    }

    #[test]
    fn throttling_counts_only_where_it_outlasts_etcds_start() {
        assert_eq!([50, 500].map(|nodes| seconds(Provider::Oci, &times(), nodes)), [70.0 + 8.0, 70.0 + 19.0]);
        assert_eq!([50, 500].map(|nodes| seconds(Provider::Azure, &times(), nodes)), [65.0 + 8.0, 65.0 + 80.0]);
    }

    #[test]
    fn an_operation_is_seen_no_sooner_than_the_service_allows_a_look() {
        let mut times = times();
        for (retry_after, network) in [(3, 5.0), (10, 10.0)] {
            times.azure.retry_after = Some(retry_after);
            assert_eq!(seconds(Provider::Azure, &times, 50), network + 60.0 + 8.0);
        }
    }

    #[test]
    fn the_scale_shortens_the_clouds_times_and_nothing_else() {
        let [full, half] =
            [1.0, 0.5].map(|scale| Floor::new(Provider::Azure, &Times::realistic(scale).unwrap(), 500, ETCD));
        assert!(!half.requests.is_zero());
        assert_eq!((half.requests * 2, half.machine * 2), (full.requests, full.machine));
        assert_eq!((half.boot, half.etcd, half.throttling), (full.boot, full.etcd, full.throttling));
    }
}
