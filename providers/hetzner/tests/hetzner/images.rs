use std::time::Duration;

use talos_cloud_core::{ErrorClass, TalosVersion};
use talos_cloud_emulator_hetzner::{Options, Shortage};
use talos_cloud_emulator_world::{Effect, Fault};

use crate::lab::{Lab, ONE_NODE, POLL, assert_says, fault};

#[track_caller]
fn assert_no_builder(lab: &Lab, images: usize) {
    let inventory = lab.cloud.inventory();
    assert!(inventory.iter().all(|item| !item.name.contains("builder")), "{inventory:?}");
    assert_eq!(lab.names("image").len(), images, "{inventory:?}");
}

/// The writes of a build, in order.
const BUILD: [(&str, &str); 10] = [
    ("POST", "/ssh_keys"),
    ("POST", "/firewalls"),
    ("POST", "/servers"),
    ("POST", "/enable_rescue"),
    ("POST", "/poweron"),
    ("POST", "/poweroff"),
    ("POST", "/create_image"),
    ("DELETE", "/servers"),
    ("DELETE", "/ssh_keys"),
    ("DELETE", "/firewalls"),
];

/// A project in which `up` has only the image and one server left to make.
async fn lacking_only_an_image() -> Lab {
    let lab = Lab::start().await;
    lab.cloud.fail_next_action("create_image", "action_failed");
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["create_image", "(action_failed)"]);
    assert_no_builder(&lab, 0);
    lab.cloud.set_options(Options { action_time: POLL * 2, selector_lag: POLL * 5, ..Options::INSTANT });
    lab
}

#[tokio::test]
async fn a_snapshot_is_built_once_for_all_clusters_and_anew_for_another_version() {
    let mut lab = Lab::with_cached_image().await;
    lab.name = "other";
    lab.up(ONE_NODE).await.unwrap();
    assert_no_builder(&lab, 1);
    assert_eq!(lab.cloud.rescue_commands().len(), 1);

    lab.image.version = TalosVersion::new(1, 13, 9);
    assert_eq!(lab.plan(ONE_NODE).await.unwrap().lines(), [""; 0], "no missing server needs it");
    lab.up("controlPlane: {count: 2}\nworkers: {}").await.unwrap();
    assert_no_builder(&lab, 2);
}

#[tokio::test]
async fn a_builder_with_a_small_disk_is_found_in_another_location() {
    let lab = Lab::start().await;
    lab.cloud.sell_out("cx23", None, Shortage::Listed).unwrap();
    lab.cloud.sell_out("cpx12", Some("fsn1"), Shortage::Hidden).unwrap();
    lab.up(ONE_NODE).await.unwrap();
    assert_eq!(lab.get("servers", "lab-cp-1").await["image"]["disk_size"].as_f64(), Some(40.0));
}

#[tokio::test]
async fn a_snapshot_too_large_for_a_new_pool_is_joined_by_a_smaller_one() {
    let lab = Lab::start().await;
    for small in ["cx23", "cpx12", "cpx11"] {
        lab.cloud.sell_out(small, None, Shortage::Listed).unwrap();
    }
    lab.up(ONE_NODE).await.unwrap();
    lab.cloud.restock();
    for count in [1, 2] {
        lab.up(&format!("controlPlane: {{count: 1}}\nworkers: {{small: {{count: {count}, type: cx23}}}}"))
            .await
            .unwrap();
        assert_no_builder(&lab, 2);
    }
    lab.down(true).await.unwrap();
    assert_eq!(lab.cloud.inventory(), []);
}

#[tokio::test]
async fn a_failed_download_is_reported_and_leaves_nothing_billed() {
    let mut lab = Lab::start().await;
    lab.image.schematic = "0".repeat(64);
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["writing the image failed", "404", "Image Factory"]);
    assert_no_builder(&lab, 0);
}

#[tokio::test]
async fn a_builder_out_of_reach_is_reported_and_removed() {
    let mut lab = Lab::start().await;
    lab.admin_cidrs = vec!["192.0.2.77/32".parse().unwrap()];
    lab.deadline = Duration::from_secs(24);
    let error = lab.up(ONE_NODE).await.err().unwrap();
    assert_says(&error, &["port 22: no answer", "adminCidrs"]);
    assert_eq!(error.class(), ErrorClass::TimedOut);
    assert_no_builder(&lab, 0);
}

#[tokio::test]
async fn a_lost_reply_at_any_write_gives_one_snapshot_and_no_builder() {
    for (method, path) in BUILD {
        let lab = lacking_only_an_image().await;
        lab.world.arm(fault(Effect::LoseReply, method, path));
        lab.up(ONE_NODE).await.unwrap();
        assert_eq!(lab.world.armed_faults(), []);
        assert_no_builder(&lab, 1);
    }
}

#[tokio::test]
async fn a_kill_after_any_write_gives_one_snapshot_and_no_builder() {
    for (method, path) in BUILD {
        let lab = lacking_only_an_image().await;
        lab.kill_up_at(ONE_NODE, fault(Effect::HoldAfter, method, path)).await;
        lab.up(ONE_NODE).await.unwrap();
        assert_no_builder(&lab, 1);
    }
}

#[tokio::test]
async fn a_half_made_builder_that_the_plan_never_saw_is_cleared_away() {
    for path in ["/poweron", "/create_image"] {
        let lab = lacking_only_an_image().await;
        let planned = lab.plan(ONE_NODE).await.unwrap();
        lab.kill_up_at(ONE_NODE, fault(Effect::HoldAfter, "POST", path)).await;
        planned.apply().await.unwrap();
        assert_no_builder(&lab, 1);
    }
}

#[tokio::test]
async fn a_builder_that_cannot_be_deleted_fails_the_run_although_the_snapshot_exists() {
    let mut lab = Lab::start().await;
    lab.deadline = Duration::from_secs(30);
    lab.world.arm(Fault { count: 1000, ..fault(Effect::Status(503), "DELETE", "/servers") });
    assert_says(&lab.up(ONE_NODE).await.err().unwrap(), &["deleting lab-builder-amd64", "may still be billed"]);
    lab.world.clear_faults();
    lab.up(ONE_NODE).await.unwrap();
    assert_no_builder(&lab, 1);
}

#[tokio::test]
async fn the_longest_cluster_name_leaves_room_for_the_builder() {
    let mut lab = Lab::start().await;
    lab.name = "a23456789-123456789-123456789-123456789-12345678-012345678";
    lab.up(ONE_NODE).await.unwrap();
    assert_no_builder(&lab, 1);
}
