//! What a machine costs in requests, and what it waits for.

use std::time::Duration;

use talos_cloud_emulator_oci::Options;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, assert_says};

fn workers(count: usize) -> String {
    format!("controlPlane: {{count: 1}}\nworkers: {{general: {{count: {count}}}}}")
}

/// Those since the last call: about one machine, and others.
fn requests(lab: &Lab) -> (usize, usize) {
    let all = lab.cloud.take_exchanges();
    let for_one = all.iter().filter(|it| {
        it.path.contains("/vnics/")
            || it.path.contains("/instances/")
            || it.method == "POST" && it.path.ends_with("/instances")
            || it.query.iter().any(|(name, _)| name == "instanceId")
    });
    let count = for_one.count();
    (count, all.len() - count)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_takes_two_requests_to_make_one_to_check_and_two_to_delete() {
    let mut unchanged = Vec::new();
    for nodes in [10, 100] {
        let (mut lab, keys) = (Lab::start().await, workers(nodes - 1));
        lab.poll = Duration::from_millis(50);
        lab.up(&keys).await.unwrap();
        assert_eq!(requests(&lab).0, 2 * nodes);

        assert_eq!(lab.plan(&keys).await, [""; 0]);
        let (for_one, shared) = requests(&lab);
        assert_eq!(for_one, nodes);
        unchanged.push(shared);

        lab.down(&keys, false).await.unwrap();
        assert_eq!(requests(&lab).0, 2 * nodes);
    }
    assert_eq!(unchanged[1], unchanged[0] + 2, "one more page of instances, and one of their attachments");
}

#[tokio::test]
async fn later_rounds_of_a_run_ask_about_no_machine() {
    let lab = Lab::start().await;
    lab.up(&workers(2)).await.unwrap();
    let run = lab.observe("").await.unwrap();
    requests(&lab);
    let again = run.engine.observe().await.unwrap().ours;
    assert_eq!(requests(&lab).0, 0);
    assert_eq!(run.provider.survey(&again).machines, run.provider.survey(&run.observed).machines);
}

#[tokio::test(flavor = "multi_thread")]
async fn throttled_launches_all_get_through() {
    let mut lab = Lab::start().await;
    lab.poll = Duration::from_millis(50);
    lab.cloud.set_options(Options { launches_per_second: Some(10), ..Options::INSTANT });
    lab.converge(&workers(29)).await;
    assert_eq!(lab.kinds().iter().filter(|kind| *kind == "instance").count(), 30);
}

#[tokio::test]
async fn a_used_up_limit_stops_the_launches_that_wait() {
    let lab = Lab::start().await;
    lab.cloud.set_quota("standard-e5-core-count", 2).unwrap();
    assert_says(&lab.up(&workers(40)).await.err().unwrap(), &["standard-e5-core-count"]);
    let refused = lab.cloud.take_exchanges().into_iter().filter(|exchange| exchange.status == 400).count();
    // Four at a time in each of three domains, and the control plane.
    assert!(refused <= 13, "{refused}");
}

#[tokio::test]
async fn no_machine_waits_for_a_gateway() {
    let lab = Lab::start().await;
    let (method, path) = (Some("POST".to_owned()), Some("internetGateways".to_owned()));
    lab.world.arm(Fault { method, path, ..Fault::new(Effect::HoldBefore) });
    let launched = async {
        while !lab.kinds().contains(&"instance".to_owned()) {
            tokio::time::sleep(lab.poll).await;
        }
    };
    tokio::select! {
        () = launched => assert!(!lab.kinds().contains(&"internet_gateway".to_owned())),
        outcome = lab.up(ONE_NODE) => panic!("{:?}", outcome.err()),
    }
}
