//! The real binary, with state that is encrypted or in a bucket.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::block_in_place;

use super::relay::{Fate, exchange};
use super::seaweed::SECRET_KEY;
use super::{Key, SHORT_LEASE, Team, load, save};
use crate::project::{Project, Run, SMALL};

const UP: &str = "up --yes --until infrastructure";

fn project_of(team: &Team, changes: &[(&str, &str)]) -> Project {
    let mut project = Project::with(SMALL);
    project.variables = team.variables(changes);
    project.variables.insert("TALOS_CLOUD_STATE".to_owned(), team.url());
    project
}

fn run(project: &Project, line: &str) -> Run {
    block_in_place(|| project.run(line))
}

pub(super) async fn a_writer_that_is_killed_mid_write_is_replaced(team: Team) {
    let (state, newcomer) = (json!({"id": "one"}), Key::new());
    save(&team.rival(), &state).await;
    let project = project_of(&team, &[("TALOS_CLOUD_STATE_LEASE", SHORT_LEASE)]);
    team.relay.once("state.json", Fate::Hold);
    let mut writer = project.spawn(&format!("state rekey --add {}", newcomer.public));
    let write = team.relay.held().await.bytes;
    writer.kill().unwrap();
    writer.wait().unwrap();

    let mut connection = tokio::net::TcpStream::connect(team.server.address).await.unwrap();
    connection.write_all(&write[..write.len() - 100]).await.unwrap();
    drop(connection);
    assert_eq!(load(&team.rival()).await.unwrap().as_ref(), Some(&state));

    // A renewal that was under way has arrived by then.
    tokio::time::sleep(Duration::from_secs(1)).await;
    run(&project, "state rekey").exits(0).says(&format!("process {}", writer.id())).says("taking over the lock");
    assert_eq!(exchange(team.server.address, &write).await.unwrap(), 412);
    assert_eq!(load(&team.rival()).await.unwrap(), Some(state));
    assert_eq!(newcomer.open(&team.server.read(&team.key_of("state.json")).await), None);
}

pub(super) async fn a_cluster_lives_and_dies_with_its_state_in_a_bucket(team: Team) {
    let mut project = project_of(&team, &[]);
    let cloud: Vec<(String, String)> = {
        let variables = run(&project, "sandbox env -o json").exits(0).json();
        variables.as_object().unwrap().iter().map(|(name, it)| (name.clone(), it.as_str().unwrap().into())).collect()
    };
    project.variables.extend(cloud);
    let holder = async || {
        serde_json::from_slice::<Value>(&team.server.read(&team.key_of("lock")).await).unwrap()["holder"].take()
    };

    // A signal in the middle of the first save, which comes before the first write in the cloud.
    team.relay.once("state.json", Fate::Hold);
    let up = project.spawn(UP);
    team.relay.held().await;
    assert_eq!(holder().await["process"], up.id());
    assert!(Command::new("kill").args(["-TERM", &up.id().to_string()]).status().unwrap().success());
    block_in_place(|| Run::of(up)).exits(130);
    assert_eq!((holder().await, block_in_place(|| project.writes())), (Value::Null, 0));

    let up = run(&project, &format!("{UP} -v")).exits(0).hides(SECRET_KEY).hides("AGE-SECRET-KEY");
    assert!(up.stdout.contains(&format!("{}/hetzner/lab/state.json", team.url())), "{}", up.stdout);
    let stored = team.server.read(&team.key_of("state.json")).await;
    let state = team.key.open(&stored).unwrap();
    let (id, secret) = (state["id"].as_str().unwrap(), state["secrets"]["certs"]["os"]["key"].as_str().unwrap());
    run(&project, UP).exits(0).says("no changes");
    run(&project, "down").exits(1).says("add --yes");
    assert_eq!((holder().await, team.server.read(&team.key_of("state.json")).await), (Value::Null, stored));

    let (objects, writes) = (team.objects().await, block_in_place(|| project.writes()));
    project.variables.insert("TALOS_CLOUD_STATE_KEY".to_owned(), Key::new().secret);
    for command in [UP, "status", "down --yes", &format!("down --yes --cluster-id {id}"), "state move --to keys"] {
        run(&project, command).exits(2).says("is not encrypted to any key that was given");
    }
    assert_eq!((team.objects().await, block_in_place(|| project.writes())), (objects, writes));

    project.write("team.key", &team.key.secret);
    let result = run(&project, "down --yes --images --state-key team.key -o json").exits(0).events().pop().unwrap();
    assert_eq!(result["retiredState"], format!("{}/hetzner/lab/deleted-{id}.json", team.url()));
    assert_eq!(block_in_place(|| project.inventory()), [Value::Null; 0]);
    let retired = team.key.open(&team.server.read(&team.key_of(&format!("deleted-{id}.json"))).await).unwrap();
    assert_eq!(retired["secrets"], state["secrets"]);
    for (key, bytes) in team.objects().await {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(secret) && !text.contains(id), "{key}");
        assert!(text.starts_with("age-encryption.org/v1") || key.ends_with("lock") || key.ends_with(".probe"), "{key}");
    }
    assert!(!project.path(".talos-cloud/hetzner").exists());
}

pub(super) async fn a_rollout_keeps_all_in_the_bucket_and_does_nothing_with_a_wrong_key(team: Team) {
    let (mut project, rollout) = (project_of(&team, &[]), "rollout -f fleet.yaml --yes --until infrastructure");
    let cloud: BTreeMap<String, String> = serde_json::from_value(run(&project, "sandbox env -o json").json()).unwrap();
    project.variables.extend(cloud);
    project.fleet("{lab: {}}", "[{clusters: [lab]}]");
    run(&project, rollout).exits(0);
    let objects: BTreeMap<_, _> = team.objects().await.into_iter().collect();
    let read = |file: &str| &objects[&format!("{}/{file}", team.prefix)];
    assert_eq!(team.key.open(read("hetzner/lab/state.json")).unwrap()["rolledOutBy"], "fleet");
    assert_eq!(team.key.open(read("fleet/fleet/state.json")).unwrap()["clusters"][0]["name"], "lab");
    for lock in ["hetzner/lab/lock", "fleet/fleet/lock"] {
        assert_eq!(serde_json::from_slice::<Value>(read(lock)).unwrap()["holder"], Value::Null);
    }
    assert!(!project.path(".talos-cloud/hetzner").exists() && !project.path(".talos-cloud/fleet").exists());

    // In the second fleet the record is new, so only the old member's state can tell that the key is wrong.
    project.fleet("{new: {}, lab: {}}", "[{clusters: [new]}, {clusters: [lab]}]");
    project.write("other.yaml", project.read("fleet.yaml"));
    let before = (team.objects().await, block_in_place(|| project.writes()));
    project.variables.insert("TALOS_CLOUD_STATE_KEY".to_owned(), Key::new().secret);
    for line in [rollout, &rollout.replace("fleet.yaml", "other.yaml")] {
        run(&project, line).exits(2).says("is not encrypted to any key that was given").hides("AGE-SECRET-KEY");
    }
    assert_eq!((team.objects().await, block_in_place(|| project.writes())), before);
}

#[test]
fn state_in_a_folder_is_encrypted_and_moved_on_request() {
    let (mut project, file) = (Project::with(SMALL), ".talos-cloud/hetzner/lab/state.json");
    project.write(file, r#"{"format": 1, "id": "hunter2"}"#);
    let public = project.run("state keygen --out my.key").exits(0).hides("AGE-SECRET-KEY").stdout.trim().to_owned();
    let key = Key { secret: project.read("my.key"), public };
    project.run("state keygen --out my.key").exits(1).says("exists already");
    assert_eq!((project.mode("my.key"), &project.read("my.key")), (0o600, &key.secret));

    project.write("saved.key", format!("\u{feff}{}", key.secret.replace('\n', " \r\n")));
    let rekeyed = project.run("state rekey --state-key saved.key -o json").exits(0).json();
    assert_eq!(rekeyed, json!({"rekeyed": [{"name": "hetzner/lab", "readers": [key.public]}]}));
    assert_eq!(key.open(&std::fs::read(project.path(file)).unwrap()).unwrap()["id"], "hunter2");
    project.run("render --out configs").exits(2).says("is encrypted, and no key was given");

    let secret = key.secret.lines().last().unwrap();
    for mistake in [
        format!("rekey --state-key {secret}"),
        format!("rekey --state-key my.key --add {secret}"),
        "move --state-key my.key --to s3:/team".to_owned(),
        "move --state-key my.key --to keys --sandbox".to_owned(),
    ] {
        project.run(&format!("state {mistake}")).exits(2).hides(secret);
    }

    project.run("state move --to ./.talos-cloud").exits(2).says("is both from and to");
    let mut cat = Command::new("cat").arg(project.path("my.key")).stdout(Stdio::piped()).spawn().unwrap();
    let mut mover = Command::new(env!("CARGO_BIN_EXE_talos-cloud"));
    mover.args(["state", "move", "--to", "keys", "--state-key", "/dev/stdin"]).env_clear();
    mover.current_dir(project.path("")).stdin(cat.stdout.take().unwrap()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run::of(mover.spawn().unwrap()).exits(0).says("still hold keys");
    cat.wait().unwrap();
    project.run("render --out configs").exits(2).says("has moved to /");
    assert_eq!(
        key.open(&std::fs::read(project.path("keys/hetzner/lab/state.json")).unwrap()).unwrap()["id"],
        "hunter2"
    );

    // These need neither credentials nor a key.
    project.variables.insert("TALOS_CLOUD_STATE".to_owned(), "s3://team/prod".to_owned());
    project.run("validate").exits(0);
    project.run("render --out configs --sandbox").exits(0).says("no keys yet");
}
