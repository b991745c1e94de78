//! The lease: who gets it, who keeps it, and what a holder can still do once it is lost.

use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};
use talos_cloud_sdk::ErrorClass::Refused;
use talos_cloud_sdk::Result;

use super::relay::{Fate, exchange};
use super::{SHORT_LEASE, Team, fails, load, save};

const LEASE: &str = "TALOS_CLOUD_STATE_LEASE";

pub(super) async fn of_racing_writers_one_at_a_time_wins(team: Team) {
    let is_held = AtomicBool::new(false);
    let count_up = async || {
        let entry = team.store(&[]).entry("hetzner", "lab");
        for _ in 0..3 {
            let lock = loop {
                match entry.lock().await {
                    Ok(lock) => break lock,
                    refusal => fails(refusal, Refused, "holds the lock"),
                };
            };
            assert!(!is_held.swap(true, Ordering::SeqCst), "two runs hold the lock");
            let count = entry.load::<Value>().await.unwrap().map_or(0, |state| state["count"].as_u64().unwrap());
            lock.save(&json!({"count": count + 1})).await.unwrap();
            is_held.store(false, Ordering::SeqCst);
            lock.release().await;
        }
    };
    futures::join!(count_up(), count_up());
    assert_eq!(load(&team.rival()).await.unwrap(), Some(json!({"count": 6})));
}

pub(super) async fn a_renewed_lock_outlasts_its_lease_and_names_its_holder(team: Team) {
    let run = "https://ci.example.com/jobs/7";
    let store = team.store(&[(LEASE, SHORT_LEASE), ("USER", "ada"), ("HOSTNAME", "runner-3"), ("CI_JOB_URL", run)]);
    let lock = store.entry("hetzner", "lab").lock().await.unwrap();
    let work = async {
        tokio::time::sleep(Duration::from_secs(9)).await;
        let holder = format!("(user ada, host runner-3, process {}, since 20", std::process::id());
        let refusal = fails(team.rival().entry("hetzner", "lab").lock().await, Refused, &holder);
        assert!(refusal.message().contains(run));
        lock.save(&json!({"by": "ada"})).await
    };
    lock.while_held(work).await.unwrap();
}

pub(super) async fn a_holder_that_cannot_renew_stops_before_it_is_replaced(team: Team) {
    let lock = team.store(&[(LEASE, SHORT_LEASE)]).entry("hetzner", "lab").lock().await.unwrap();
    team.relay.set(|_| Fate::Hold);
    let has_stopped = AtomicBool::new(false);
    let holder = async {
        fails(lock.while_held(pending::<Result<()>>()).await, Refused, "could not be renewed in time");
        has_stopped.store(true, Ordering::SeqCst);
    };
    let rival = async {
        // A renewal that was already under way counts as a sign of life.
        team.relay.held().await;
        let lock = team.rival().entry("hetzner", "lab").lock().await.unwrap();
        assert!(has_stopped.load(Ordering::SeqCst));
        lock
    };
    let ((), rival) = futures::join!(holder, rival);

    // This is a run whose prompt has waited all this time.
    team.relay.set(|_| Fate::Pass);
    fails(lock.while_held::<()>(async { panic!("the work began") }).await, Refused, "has lost the lock");
    fails(lock.save(&json!({"by": "holder"})).await, Refused, "has lost the lock");
    lock.release().await;
    assert!(String::from_utf8(team.server.read(&team.key_of("lock")).await).unwrap().contains("rival"));
    assert_eq!(load(&team.rival()).await.unwrap(), None);
    rival.release().await;
}

/// The holder's clocks say that all is well, as on a virtual machine that was paused.
pub(super) async fn a_holder_whose_lock_is_taken_stops(team: Team) {
    let lock = team.store(&[(LEASE, "30s")]).entry("hetzner", "lab").lock().await.unwrap();
    let lapsed = json!({"format": 1, "holder": {}, "leaseSeconds": 0, "settled": false, "token": "", "serial": 0});
    team.server.write(&team.key_of("lock"), lapsed.to_string()).await;
    let rival = team.rival().entry("hetzner", "lab").lock().await.unwrap();
    fails(lock.save(&json!({"by": "holder"})).await, Refused, "");
    fails(lock.while_held(pending::<Result<()>>()).await, Refused, "this run has lost the lock");
    assert_eq!(load(&team.rival()).await.unwrap(), None);
    rival.save(&json!({"by": "rival"})).await.unwrap();
}

pub(super) async fn a_dropped_save_wedges_nothing_and_cannot_land_later(team: Team) {
    let lock = team.store(&[]).entry("hetzner", "lab").lock().await.unwrap();
    let drop_save = async |state: Value| {
        team.relay.once("state.json", Fate::Hold);
        tokio::select! {
            outcome = lock.save(&state) => panic!("{outcome:?}"),
            request = team.relay.held() => request.bytes,
        }
    };
    let deliver = async |write: Vec<u8>| exchange(team.server.address, &write).await.unwrap();

    assert_eq!(deliver(drop_save(json!({"save": 1})).await).await, 200);
    lock.save(&json!({"save": 2})).await.unwrap();
    let late = drop_save(json!({"save": 3})).await;
    lock.save(&json!({"save": 4})).await.unwrap();
    assert_eq!(deliver(late).await, 412);

    let late = drop_save(json!({"save": 5})).await;
    drop(lock);
    let rival = team.rival().entry("hetzner", "lab").lock().await.unwrap();
    assert_eq!(deliver(late).await, 412);
    assert_eq!(load(&team.rival()).await.unwrap(), Some(json!({"save": 4})));
    rival.release().await;

    // After a clean release, locking leaves the state's bytes alone.
    save(&team.rival(), &json!({"save": 6})).await;
    let before = team.server.read(&team.key_of("state.json")).await;
    team.rival().entry("hetzner", "lab").lock().await.unwrap().release().await;
    assert_eq!(team.server.read(&team.key_of("state.json")).await, before);
}

pub(super) async fn one_process_holds_many_locks_and_drops_them(team: Team) {
    let store = team.store(&[]);
    let entries = Vec::from_iter((0..24).map(|number| store.entry("hetzner", &format!("lab-{number}"))));
    let locks = try_join_all(entries.iter().map(|entry| entry.lock())).await.unwrap();
    let state = json!({"saved": true});
    assert!(join_all(locks.iter().map(|lock| lock.save(&state))).await.iter().all(Result::is_ok));
    let of_a_killed_run = tempfile::TempDir::with_prefix("talos-cloud-scratch-").unwrap();
    std::fs::write(of_a_killed_run.path().join("in-use"), "").unwrap();
    let scratch = [0, 1].map(|index| locks[index].scratch_folder().unwrap());
    assert!(!of_a_killed_run.path().exists());
    assert!(scratch.iter().all(|folder| folder.metadata().unwrap().permissions().mode() & 0o777 == 0o700));

    drop(locks);
    store.settle().await;
    let is_released = |(_, bytes): &&(String, Vec<u8>)| String::from_utf8_lossy(bytes).contains("\"holder\": null");
    assert_eq!(team.objects().await.iter().filter(is_released).count(), 24);
    assert!(scratch.iter().all(|folder| !folder.exists()));
}

pub(super) async fn a_lock_of_format_1_is_understood_and_a_later_one_is_left(team: Team) {
    let (key, old) = (team.key_of("lock"), crate::formats::fixture("lock"));
    team.server.write(&key, old.clone()).await;
    let warnings = Arc::new(std::sync::Mutex::new(String::new()));
    let heard = warnings.clone();
    let store = team.store(&[]).with_listener(move |event| *heard.lock().unwrap() += &format!("{event:?}"));
    let lock = store.entry("hetzner", "lab").lock().await.unwrap();
    let [mut old, new] = [old, team.server.read(&key).await].map(|it| serde_json::from_slice::<Value>(&it).unwrap());
    assert!(old.as_object().unwrap().keys().all(|field| new.get(field).is_some()), "{new}");
    let warnings = warnings.lock().unwrap().clone();
    for fact in old["holder"].as_object().unwrap().values() {
        assert!(warnings.contains(fact.to_string().trim_matches('"')) && warnings.contains("up to 1 s"), "{warnings}");
    }
    lock.release().await;

    (old["format"], old["holder"]) = (json!(2), Value::Null);
    team.server.write(&key, old.to_string()).await;
    fails(store.entry("hetzner", "lab").lock().await, Refused, "has format 2");
    assert_eq!(team.server.read(&key).await, old.to_string().into_bytes());
}
