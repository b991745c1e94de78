//! Capacity, quota and rights, each told from the others.

use std::time::Duration;

use talos_cloud_core::ErrorClass;
use talos_cloud_emulator_oci::{Options, Place, Shortage};
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, assert_says, text};

const A1: &str = "VM.Standard.A1.Flex";
const ARM: &str = "controlPlane: {count: 1, type: VM.Standard.A1.Flex}\nworkers: {}";
const FIRST_DOMAIN: Place = Place { domain: Some(1), fault_domain: None };

#[tokio::test]
async fn a_reported_shortage_stops_the_plan() {
    let lab = Lab::start().await;
    lab.cloud.sell_out(A1, FIRST_DOMAIN, Shortage::Listed).unwrap();
    let error = lab.refusal(ARM).await;
    assert_eq!(error.class(), ErrorClass::OutOfCapacity);
    assert_says(&error, &["out of capacity for VM.Standard.A1.Flex in EU-FRANKFURT-1-AD-1", "oci.pools.cp.domains"]);
}

#[tokio::test]
async fn a_hidden_shortage_is_not_retried_and_no_other_domain_is_tried_unasked() {
    let lab = Lab::start().await;
    lab.cloud.sell_out(A1, FIRST_DOMAIN, Shortage::Hidden).unwrap();
    assert_eq!(lab.up(ARM).await.err().unwrap().class(), ErrorClass::OutOfCapacity);
    let failed = lab.cloud.take_exchanges().into_iter().filter(|exchange| exchange.status == 500);
    assert_eq!(failed.count(), 2, "once in its fault domain and once in any");

    lab.cloud.restock();
    lab.converge(ARM).await;
}

#[tokio::test]
async fn what_the_file_allows_is_tried_in_order() {
    let shapes = "controlPlane: {count: 1, type: [VM.Standard.A1.Flex, VM.Standard.A2.Flex]}\nworkers: {}";
    let domains = format!("{ARM}\noci: {{pools: {{cp: {{domains: [1, 3]}}}}}}");
    for (keys, full, shape, domain, address) in [
        (ARM, Place { fault_domain: Some(1), ..FIRST_DOMAIN }, A1, "AD-1", "172.16.1.11"),
        (shapes, FIRST_DOMAIN, "VM.Standard.A2.Flex", "AD-1", "172.16.1.11"),
        (&domains, FIRST_DOMAIN, A1, "AD-3", "172.16.3.11"),
    ] {
        let lab = Lab::start().await;
        lab.cloud.sell_out(A1, full, Shortage::Hidden).unwrap();
        lab.converge(keys).await;
        let node = &lab.created()["instances"]["lab-cp-1"];
        assert!(node["shape"] == shape && text(&node["availabilityDomain"]).ends_with(domain), "{node}");
        assert_eq!(node["createVnicDetails"]["privateIp"], address);
    }
}

#[tokio::test]
async fn a_limit_is_named_and_is_not_a_shortage() {
    let lab = Lab::start().await;
    lab.cloud.set_quota("standard-a1-core-count", 1).unwrap();
    let error = lab.up(ARM).await.err().unwrap();
    assert_eq!(error.class(), ErrorClass::Permanent);
    assert_says(&error, &[A1, "standard-a1-core-count", "service limit"]);
}

#[tokio::test]
async fn a_shape_or_size_that_the_region_lacks_is_refused() {
    let lab = Lab::start().await;
    for (shape, pool, words) in [
        ("VM.Standard.E5.Flx", "", "did you mean `VM.Standard.E5.Flex`"),
        (A1, "ocpus: 900", "OCPUs, not 900"),
        (A1, "ocpus: 1, memoryGb: 100", "GB with 1 OCPUs, not 100"),
        ("VM.Standard.E2.1.Micro", "ocpus: 2", "has a fixed size"),
        (A1, "domains: [4]", "can use only the availability domains [1, 2, 3]"),
    ] {
        let keys = format!("controlPlane: {{type: {shape}}}\noci: {{pools: {{cp: {{{pool}}}}}}}");
        assert_says(&lab.refusal(&keys).await, &["test.yaml:", words]);
    }
}

#[tokio::test]
async fn what_is_not_yet_visible_is_waited_for() {
    let mut lab = Lab::start().await;
    let lag = Duration::from_millis(150);
    lab.poll = Duration::from_millis(40);
    let slow = Options { read_lag: lag, list_lag: lag, identity_lag: lag * 10, page_size: 2, ..Options::INSTANT };
    lab.cloud.set_options(slow);
    lab.up(ONE_NODE).await.unwrap();
    assert!(lab.cloud.take_exchanges().iter().any(|exchange| exchange.status == 404));
    assert_eq!(lab.kinds().iter().filter(|kind| *kind == "instance").count(), 1);
}

#[tokio::test]
async fn an_instance_that_is_listed_before_it_can_be_read_is_not_taken_for_terminated() {
    let poll = Duration::from_millis(40);
    // The longer delay outlasts the client's time for doubts, which a new policy would extend.
    let keys = format!("{ONE_NODE}\noci: {{identity: false}}");
    for delay_of_reply in [Duration::ZERO, poll * 25] {
        let mut lab = Lab::start().await;
        lab.poll = poll;
        lab.cloud.set_options(Options { read_lag: Duration::from_millis(300), ..Options::INSTANT });
        let delay = async {
            while !lab.cloud.take_exchanges().iter().any(|it| it.status == 404 && it.path.contains("/instances/")) {
                tokio::task::yield_now().await;
            }
            // The client shares this thread.
            std::thread::sleep(delay_of_reply);
            std::future::pending().await
        };
        tokio::select! {
            never = delay => never,
            outcome = lab.up(&keys) => drop(outcome.unwrap()),
        }
        assert_eq!(lab.kinds().iter().filter(|kind| *kind == "instance").count(), 1);
    }
}

#[tokio::test]
async fn what_is_forbidden_is_reported_before_any_write() {
    let lab = Lab::start().await;
    lab.cloud.forbid("policy").unwrap();
    assert_says(&lab.refusal(ONE_NODE).await, &["rights in the tenancy", "identity: false"]);
    lab.converge(&format!("{ONE_NODE}\noci: {{identity: false}}")).await;
    assert_eq!(lab.created()["instances"]["lab-cp-1"].get("definedTags"), None);

    lab.cloud.forbid("vcn").unwrap();
    assert_says(&lab.refusal(ONE_NODE).await, &["GET /vcns", "forbidden"]);
}

#[tokio::test]
async fn a_forbidden_deletion_is_not_taken_for_done() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    for (path, name) in [("instances", "instance lab-cp-1"), ("vcns", "vcn lab")] {
        let (method, path) = (Some("DELETE".to_owned()), Some(path.to_owned()));
        lab.world.arm(Fault { method, path, count: u32::MAX, ..Fault::new(Effect::Status(404)) });
        assert_says(&lab.down("", false).await.unwrap_err(), &[name, "may not delete it", "policies"]);
        lab.world.clear_faults();
    }
}
