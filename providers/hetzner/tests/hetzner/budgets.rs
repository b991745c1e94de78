use std::time::Duration;

use talos_cloud_emulator_hetzner::Options;

use crate::lab::{Lab, POLL, SIX_NODES};

/// At the real pace of two polls a second, creating a server takes 90 s and every other action 45 s.
const SLOW: Options = Options { action_time: POLL.saturating_mul(90), ..Options::INSTANT };

async fn requests_of_up(lab: &Lab, keys: &str) -> usize {
    let before = lab.requests();
    lab.up(keys).await.unwrap();
    lab.requests() - before
}

#[tokio::test]
async fn six_nodes_with_slow_actions_cost_at_most_120_requests_and_an_unchanged_run_25() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.set_options(SLOW);
    let (first, second) = (requests_of_up(&lab, SIX_NODES).await, requests_of_up(&lab, SIX_NODES).await);
    println!("{first} requests, then {second}");
    assert!(first <= 120 && second <= 25);
}

#[tokio::test]
async fn the_largest_cluster_costs_at_most_six_requests_a_node_and_100_more() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.set_options(SLOW);
    lab.cloud.record_exchanges();
    let keys = "workers: {general: {count: 96}}";
    let (first, second) = (requests_of_up(&lab, keys).await, requests_of_up(&lab, keys).await);
    println!("{first} requests, then {second}");
    assert!(first <= 6 * 99 + 100 && second <= 25);
    let polls = lab.cloud.take_exchanges().into_iter().filter(|exchange| exchange.path == "/v1/actions");
    assert_eq!(polls.map(|poll| poll.query.len()).max(), Some(25));
}

#[tokio::test]
async fn a_drained_rate_limit_is_waited_out_as_it_refills() {
    let mut lab = Lab::start().await;
    lab.poll = Duration::from_millis(250);
    let (_, engine) = lab.connect(SIX_NODES).await.unwrap();
    lab.cloud.record_exchanges();
    lab.cloud.set_remaining_requests(8);
    engine.observe().await.unwrap();
    let refused = lab.cloud.take_exchanges().iter().filter(|exchange| exchange.status == 429).count();
    assert!(refused <= 8, "{refused} requests ran into the limit");
}
