//! State in a bucket, against SeaweedFS, and encrypted state in a folder.

mod commands;
mod locks;
mod moves;
mod relay;
mod seaweed;
mod servers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use talos_cloud_sdk::{Environment, Error, ErrorClass, Result, Store};
use tempfile::TempDir;

use self::relay::Relay;
use self::seaweed::{BUCKET, KEY_ID, SECRET_KEY, Seaweed};

/// Long enough for a busy machine to renew it.
const SHORT_LEASE: &str = "8s";

#[tokio::test(flavor = "multi_thread")]
async fn in_a_real_s3_server() {
    let server = Arc::new(Seaweed::start().await);
    let mut failed = Vec::new();
    macro_rules! together {
        ($($module:ident::$scenario:ident),+ $(,)?) => {
            let running = [$({
                let scenario = $module::$scenario(Team::new(&server, stringify!($scenario)).await);
                (stringify!($scenario), tokio::spawn(tokio::time::timeout(Duration::from_mins(4), scenario)))
            }),+];
            for (name, task) in running {
                failed.extend((!matches!(task.await, Ok(Ok(())))).then_some(name));
            }
        };
    }
    together![
        servers::the_server_itself_enforces_credentials_and_conditions,
        servers::lost_replies_and_conflicts_are_not_taken_for_a_rival,
        servers::a_server_that_ignores_conditions_is_refused,
        servers::a_server_that_wants_bare_etags_gets_them,
        servers::no_server_is_asked_to_compress,
        servers::no_failure_reads_as_no_state,
        servers::azure_errors_show_no_token,
        servers::without_credentials_nothing_is_dialled,
        locks::of_racing_writers_one_at_a_time_wins,
        locks::a_holder_that_cannot_renew_stops_before_it_is_replaced,
        locks::a_holder_whose_lock_is_taken_stops,
        locks::a_dropped_save_wedges_nothing_and_cannot_land_later,
        locks::a_lock_of_format_1_is_understood_and_a_later_one_is_left,
        moves::a_whole_store_moves_there_and_back,
        moves::a_move_that_is_cut_at_any_write_leaves_one_state,
        moves::a_different_state_is_never_overwritten,
        moves::readers_change_only_when_asked,
        commands::a_writer_that_is_killed_mid_write_is_replaced,
        commands::a_cluster_lives_and_dies_with_its_state_in_a_bucket,
        commands::a_rollout_keeps_all_in_the_bucket_and_does_nothing_with_a_wrong_key,
    ];
    // These need every answer within seconds, which the server may not give while it starts and serves the others.
    together![
        locks::a_renewed_lock_outlasts_its_lease_and_names_its_holder,
        locks::one_process_holds_many_locks_and_drops_them,
    ];
    assert_eq!(failed, [""; 0]);
}

/// One scenario's prefix, key and folder, and its relay to the server.
struct Team {
    server: Arc<Seaweed>,
    relay: Relay,
    prefix: &'static str,
    folder: TempDir,
    key: Key,
}

struct Key {
    secret: String,
    public: String,
}

impl Key {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let public = Store::create_key_file(folder.path().join("key")).unwrap();
        Self { secret: std::fs::read_to_string(folder.path().join("key")).unwrap(), public }
    }

    /// By the age library alone.
    fn open(&self, bytes: &[u8]) -> Option<Value> {
        let keys = age::IdentityFile::from_buffer(self.secret.as_bytes()).unwrap().into_identities().unwrap();
        let plain = age::Decryptor::new(bytes).ok()?.decrypt(keys.iter().map(|key| key.as_ref() as _)).ok()?;
        serde_json::from_reader(plain).ok()
    }
}

impl Team {
    async fn new(server: &Arc<Seaweed>, prefix: &'static str) -> Self {
        let (relay, folder) = (Relay::to(server.address).await, tempfile::tempdir().unwrap());
        Self { server: server.clone(), relay, prefix, folder, key: Key::new() }
    }

    fn url(&self) -> String {
        format!("s3://{BUCKET}/{}", self.prefix)
    }

    /// For a client that goes through the relay.
    fn variables(&self, changes: &[(&str, &str)]) -> BTreeMap<String, String> {
        let endpoint = format!("http://{}", self.relay.address);
        let usual = [
            ("AWS_ENDPOINT_URL", &endpoint[..]),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("TALOS_CLOUD_STATE_KEY", &self.key.secret),
        ];
        usual.iter().chain(changes).map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }

    fn open(&self, location: &str, changes: &[(&str, &str)]) -> Store {
        let mut environment = Environment::new(self.variables(changes));
        environment.pace.poll = Duration::from_millis(200);
        Store::open(location, &environment).unwrap()
    }

    fn store(&self, changes: &[(&str, &str)]) -> Store {
        self.open(&self.url(), changes)
    }

    /// A teammate, whom the relay's faults do not touch.
    fn rival(&self) -> Store {
        self.store(&[("AWS_ENDPOINT_URL", &format!("http://{}", self.server.address)), ("USER", "rival")])
    }

    fn key_of(&self, file: &str) -> String {
        format!("{}/hetzner/lab/{file}", self.prefix)
    }

    async fn objects(&self) -> Vec<(String, Vec<u8>)> {
        self.server.objects(self.prefix).await
    }
}

async fn save(store: &Store, state: &Value) {
    let lock = store.entry("hetzner", "lab").lock().await.unwrap();
    lock.save(state).await.unwrap();
    lock.release().await;
}

async fn load(store: &Store) -> Result<Option<Value>> {
    store.entry("hetzner", "lab").load().await
}

#[track_caller]
fn fails<T>(outcome: Result<T>, class: ErrorClass, words: &str) -> Error {
    let error = outcome.err().unwrap_or_else(|| panic!("there is no error with {words:?}"));
    assert!(error.class() == class && error.message().contains(words), "{error:?} is not {class:?} with {words:?}");
    error
}
