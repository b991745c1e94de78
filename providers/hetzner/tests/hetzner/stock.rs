use talos_cloud_core::ErrorClass;
use talos_cloud_emulator_hetzner::Shortage;
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, SIX_NODES, assert_says, fault};

const WITH_FALLBACKS: &str = "controlPlane: {count: 1, type: [cx33, cpx32, cpx42]}\nworkers: {}";

async fn type_of_node(lab: &Lab) -> serde_json::Value {
    lab.get("servers", "lab-cp-1").await["server_type"]["name"].clone()
}

#[tokio::test]
async fn a_sold_out_type_is_refused_before_any_write_and_nothing_unlisted_is_bought() {
    let lab = Lab::start().await;
    lab.cloud.sell_out("cpx32", Some("fsn1"), Shortage::Listed).unwrap();
    let error = lab.refusal("controlPlane: {type: cpx32}").await;
    assert_says(&error, &["test.yaml:4:22", "cpx32 is sold out in fsn1", "cpx42", "hel1"]);
    assert_eq!(error.class(), ErrorClass::OutOfCapacity);
}

#[tokio::test]
async fn the_next_listed_type_is_taken_and_noted() {
    let lab = Lab::start().await;
    lab.cloud.sell_out("cx33", None, Shortage::Listed).unwrap();
    let notes = lab.up(WITH_FALLBACKS).await.unwrap().declared.notes.join("\n");
    assert!(notes.contains("type cpx32, because cx33 is sold out in fsn1"), "{notes}");
    assert_eq!(type_of_node(&lab).await, "cpx32");

    lab.cloud.restock();
    assert_eq!(lab.plan(WITH_FALLBACKS).await.unwrap().lines(), [""; 0]);
}

#[tokio::test]
async fn a_shortage_that_the_catalogue_hides_falls_back_at_create() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.sell_out("cx33", None, Shortage::Hidden).unwrap();
    lab.cloud.fail_next_action("create_server", "placement_error");
    lab.up(WITH_FALLBACKS).await.unwrap();
    assert_eq!(type_of_node(&lab).await, "cpx42");
}

#[tokio::test]
async fn stock_does_not_matter_to_servers_that_exist() {
    let lab = Lab::start().await;
    lab.up(ONE_NODE).await.unwrap();
    lab.cloud.sell_out("cpx22", None, Shortage::Listed).unwrap();
    assert_eq!(lab.plan(ONE_NODE).await.unwrap().lines(), [""; 0]);
}

#[tokio::test]
async fn stock_quota_and_rate_limit_are_told_apart() {
    let lab = Lab::with_cached_image().await;
    lab.cloud.sell_out("cpx22", None, Shortage::Hidden).unwrap();
    let error = lab.up(ONE_NODE).await.err().unwrap();
    assert_says(&error, &["server lab-cp-1", "no cpx22 in fsn1", "(resource_unavailable)", "out of stock"]);
    assert_eq!(error.class(), ErrorClass::OutOfCapacity);

    lab.cloud.restock();
    lab.cloud.set_quota("server", 5).unwrap();
    let error = lab.up(SIX_NODES).await.err().unwrap();
    assert_says(&error, &["cpx22 in fsn1", "(resource_limit_exceeded)", "quota"]);
    assert_eq!(error.class(), ErrorClass::Permanent);

    lab.world.arm(Fault { count: 1000, ..fault(Effect::Status(429), "GET", "/locations") });
    let error = lab.refusal(SIX_NODES).await;
    assert_says(&error, &["(rate_limit_exceeded)", "rate limit"]);
    assert_eq!(error.class(), ErrorClass::Throttled);
}

#[tokio::test]
async fn unknown_names_get_their_place_and_a_suggestion() {
    let lab = Lab::start().await;
    let error = lab.refusal("hetzner: {location: FSN1}").await;
    assert_says(&error, &["test.yaml:4:21", "unknown location `FSN1`", "did you mean `fsn1`"]);

    let error = lab.refusal("controlPlane: {type: [cpx22, cpx-32]}\nhetzner: {loadBalancerType: lb-11}").await;
    assert_says(&error, &["test.yaml:4:22", "did you mean `cpx32`", "test.yaml:5:29", "did you mean `lb11`"]);
    assert_eq!(error.class(), ErrorClass::Input);

    assert_says(
        &lab.refusal("hetzner: {location: ash}\ncontrolPlane: {type: cax11}").await,
        &["cax11 is not sold in ash"],
    );
    assert_says(&lab.refusal("controlPlane: {type: cpx21}").await, &["cpx21 is no", "sold in fsn1"]);
    assert_says(&lab.refusal("controlPlane: {count: 27}").await, &["25 targets"]);
}

#[tokio::test]
async fn every_location_has_a_default_type() {
    let lab = Lab::start().await;
    for (location, expected) in
        [("nbg1", "cpx22"), ("hel1", "cpx22"), ("sin", "cpx22"), ("ash", "cpx21"), ("hil", "cpx21")]
    {
        let cost = lab.plan(&format!("hetzner: {{location: {location}}}")).await.unwrap().declared.cost.unwrap();
        assert_eq!(cost.items[0].description, format!("server {expected}"));
    }
}

#[tokio::test]
async fn a_failing_price_list_does_not_stop_the_plan() {
    let lab = Lab::start().await;
    lab.world.arm(Fault { count: 1000, ..fault(Effect::Status(500), "GET", "/pricing") });
    let declared = lab.plan(ONE_NODE).await.unwrap().declared;
    assert!(declared.cost.is_none() && declared.notes.iter().any(|note| note.starts_with("The cost is unknown")));
}

#[tokio::test]
async fn a_sold_out_autoscaled_pool_holds_nothing_up() {
    let lab = Lab::start().await;
    lab.cloud.sell_out("cpx32", None, Shortage::Listed).unwrap();
    let planned = lab.plan("workers: {batch: {autoscale: {min: 0, max: 3}, type: cpx32}}").await.unwrap();
    assert!(planned.declared.notes.iter().any(|note| note.contains("`batch` cannot grow for now")));
}
