//! Moving state between back ends, and changing its readers.

use serde_json::{Value, json};
use talos_cloud_sdk::ErrorClass::{Input, Refused};
use talos_cloud_sdk::{ClusterId, Rekey, Store};

use super::relay::Fate;
use super::seaweed::BUCKET;
use super::{Key, Team, fails, load, save};

async fn save_and_retire(store: &Store, id: &str) {
    let lock = store.entry("hetzner", "lab").lock().await.unwrap();
    lock.save(&json!({"id": id})).await.unwrap();
    lock.retire(&ClusterId::new(id).unwrap()).await.unwrap();
    lock.release().await;
}

pub(super) async fn a_whole_store_moves_there_and_back(team: Team) {
    let (root, bucket) = (team.folder.path(), team.store(&[]));
    let (folder, state) = (Store::in_folder(root), json!({"id": "new", "secret": "hunter2"}));
    save_and_retire(&folder, "old").await;
    save(&folder, &state).await;
    save(&Store::in_folder(root.join("rehearsal")), &state).await;
    folder.entry("fleet", "all of them").lock().await.unwrap().save(&json!({"wave": 2})).await.unwrap();

    for _ in 0..2 {
        let moved = folder.move_to(&bucket).await.unwrap();
        assert_eq!(Vec::from_iter(moved.iter().map(|it| &it.name)), ["fleet/all of them", "hetzner/lab"]);
    }
    assert_eq!(load(&bucket).await.unwrap().as_ref(), Some(&state));
    assert_eq!(team.key.open(&team.server.read(&team.key_of("deleted-old.json")).await).unwrap()["id"], "old");
    fails(load(&folder).await, Input, &format!("has moved to {}", team.url()));
    fails(folder.entry("hetzner", "lab").lock().await, Input, "has moved to");
    assert!(std::fs::read_to_string(root.join("hetzner/lab/moved.json")).unwrap().contains("hunter2"));
    assert_eq!(load(&Store::in_folder(root.join("rehearsal"))).await.unwrap(), Some(state));

    save_and_retire(&bucket, "new").await;
    assert_eq!(load(&bucket).await.unwrap(), None);
    save(&bucket, &json!({"id": "newest"})).await;
    bucket.move_to(&folder).await.unwrap();
    assert_eq!(load(&folder).await.unwrap(), Some(json!({"id": "newest"})));
    assert_eq!(folder.entry("fleet", "all of them").load().await.unwrap(), Some(json!({"wave": 2})));
    assert!(root.join("hetzner/lab/deleted-new.json").exists());
    fails(load(&bucket).await, Input, "has moved to /");
}

pub(super) async fn a_move_that_is_cut_at_any_write_leaves_one_state(team: Team) {
    let mut usable_after_cuts = Vec::new();
    for cut in 1.. {
        let [from, to] = ["from", "to"].map(|end| team.open(&format!("{}/{cut}-{end}", team.url()), &[]));
        save_and_retire(&from, "old").await;
        let mut state = json!({"id": "new", "edits": 0});
        save(&from, &state).await;
        let mut writes = 0;
        team.relay.set(move |request| {
            let is_of_state = request.is_write() && !request.writes("lock") && !request.writes(".probe");
            writes += usize::from(is_of_state);
            if is_of_state && writes == cut { Fate::Hold } else { Fate::Pass }
        });
        tokio::select! {
            outcome = from.move_to(&to) => {
                outcome.unwrap();
                break;
            }
            _ = team.relay.held() => team.relay.set(|_| Fate::Pass),
        }

        let usable = [load(&from).await, load(&to).await].map(|it| matches!(it, Ok(Some(_))));
        if usable[0] {
            state["edits"] = json!(1);
            save(&from, &state).await;
        }
        usable_after_cuts.push(usable);
        from.move_to(&to).await.unwrap();
        assert_eq!(load(&to).await.unwrap(), Some(state));
        fails(load(&from).await, Input, "has moved to");
        team.server.read(&format!("{}/{cut}-to/hetzner/lab/deleted-old.json", team.prefix)).await;
    }
    assert_eq!(usable_after_cuts, [[true, false], [true, false], [true, false], [true, false], [false, false]]);
}

#[tokio::test]
async fn a_half_moved_copy_is_replaced_only_if_the_source_has_its_keys() {
    for (copied, current) in [("old", None), ("old", Some("new")), ("other", None), ("other", Some("new"))] {
        let root = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|end| Store::in_folder(root.path().join(end)));
        let current = current.map(|id| json!({"id": id}));
        save_and_retire(&from, "old").await;
        if let Some(state) = &current {
            save(&from, state).await;
        }
        let (source, file) =
            (root.path().join("from").canonicalize().unwrap(), root.path().join("to/hetzner/lab/state.json"));
        let copy = json!({"format": 1, "standing": {"arrivingFrom": source}, "id": copied}).to_string();
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, &copy).unwrap();

        if copied == "old" {
            from.move_to(&to).await.unwrap();
            assert_eq!(load(&to).await.unwrap(), current);
            assert!(file.with_file_name("deleted-old.json").exists());
        } else {
            fails(from.move_to(&to).await, Refused, "holds a different state");
            assert_eq!(std::fs::read_to_string(file).unwrap(), copy);
        }
    }
}

pub(super) async fn a_different_state_is_never_overwritten(team: Team) {
    let (folder, bucket) = (Store::in_folder(team.folder.path()), team.store(&[]));
    fails(folder.move_to(&bucket).await, Refused, "no state to move");
    save(&bucket, &json!({"id": "one", "edits": 1})).await;
    let before = team.objects().await;
    for ours in [json!({"id": "two"}), json!({"id": "one", "edits": 0})] {
        save(&folder, &ours).await;
        fails(folder.move_to(&bucket).await, Refused, "holds a different state");
        assert_eq!(load(&folder).await.unwrap(), Some(ours));
    }
    fails(bucket.move_to(&team.open(&format!("s3://{BUCKET}/{}/", team.prefix), &[])).await, Input, "from and to");
    assert_eq!(team.objects().await, before);

    let elsewhere = team.open(&format!("{}/elsewhere", team.url()), &[]);
    let _lock = folder.entry("hetzner", "lab").lock().await.unwrap();
    fails(folder.move_to(&elsewhere).await, Refused, "holds the lock");
    assert_eq!(load(&elsewhere).await.unwrap(), None);
}

pub(super) async fn readers_change_only_when_asked(team: Team) {
    let (first, second, third) = (&team.key, Key::new(), Key::new());
    let with = |keys: &[&Key]| {
        team.store(&[("TALOS_CLOUD_STATE_KEY", &String::from_iter(keys.iter().map(|key| &key.secret[..])))])
    };
    let change = |add: &[&Key], remove: &[&Key]| {
        let mut change = Rekey::default();
        [change.add, change.remove] = [add, remove].map(|keys| keys.iter().map(|key| key.public.clone()).collect());
        change
    };
    let assert_readers = async |expected: [bool; 3]| {
        for file in ["state.json", "deleted-old.json"] {
            let bytes = team.server.read(&team.key_of(file)).await;
            assert_eq!([first, &second, &third].map(|key| key.open(&bytes).is_some()), expected, "{file}");
        }
    };
    save(&with(&[first]), &json!({"id": "old"})).await;
    with(&[first]).rekey(&change(&[&second], &[])).await.unwrap();
    save_and_retire(&with(&[&third, &second]), "old").await;
    save(&with(&[&second]), &json!({"id": "new"})).await;
    assert_readers([true, true, false]).await;

    fails(with(&[first]).rekey(&change(&[&third], &[first])).await, Input, "none of the keys");
    with(&[first, &third]).rekey(&change(&[], &[first])).await.unwrap();
    assert_readers([false, true, true]).await;
    assert_eq!(load(&with(&[&third])).await.unwrap().as_ref().map(Value::to_string).unwrap(), r#"{"id":"new"}"#);
}
