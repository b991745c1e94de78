//! Servers and networks that misbehave, and settings that are wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use object_store::{Error, ObjectStore, PutMode, UpdateVersion};
use serde_json::json;
use talos_cloud_sdk::ErrorClass::{Input, Refused};
use talos_cloud_sdk::{Environment, Store};

use super::relay::{Fate, exchange};
use super::{Key, Team, fails, load, save};

pub(super) async fn the_server_itself_enforces_credentials_and_conditions(team: Team) {
    let (client, key) = (&team.server.client, team.key_of("object").into());
    let mut mode = PutMode::Create;
    for round in 0..4 {
        let put = |writer| client.put_opts(&key, format!("{round} {writer}").into(), mode.clone().into());
        let outcomes = futures::future::join_all((0..2).map(put)).await;
        assert_eq!(outcomes.iter().flatten().count(), 1, "{outcomes:?}");
        let late = put(2).await;
        assert!(matches!(late, Err(Error::AlreadyExists { .. } | Error::Precondition { .. })), "{late:?}");
        mode = PutMode::Update(UpdateVersion::from(outcomes.into_iter().flatten().next().unwrap()));
    }
    let unsigned = format!("GET /state/{key} HTTP/1.1\r\nhost: s3\r\n\r\n");
    assert_eq!(exchange(team.server.address, unsigned.as_bytes()).await.unwrap(), 403);
}

pub(super) async fn lost_replies_and_conflicts_are_not_taken_for_a_rival(team: Team) {
    let mut writes = 0;
    team.relay.set(move |request| {
        writes += usize::from(request.is_write());
        match writes % 3 {
            _ if !request.is_write() || request.writes(".probe") => Fate::Pass,
            0 => Fate::Answer(409, "ConditionalRequestConflict"),
            1 => Fate::Answer(503, "SlowDown"),
            _ => Fate::LoseReply,
        }
    });
    for round in 0..2 {
        save(&team.store(&[]), &json!({"round": round})).await;
        assert_eq!(load(&team.rival()).await.unwrap(), Some(json!({"round": round})));
    }
    assert!(String::from_utf8(team.server.read(&team.key_of("lock")).await).unwrap().contains("\"holder\": null"));
}

pub(super) async fn a_server_that_ignores_conditions_is_refused(team: Team) {
    for condition in ["\nif-none-match:", "\nif-match:"] {
        team.relay
            .set(move |request| if request.head.contains(condition) { Fate::Answer(200, "") } else { Fate::Pass });
        fails(team.store(&[]).entry("hetzner", "lab").lock().await, Refused, "ignores If-Match or If-None-Match");
    }
    assert!(team.objects().await.iter().all(|(key, _)| key.ends_with(".probe")));
}

pub(super) async fn a_server_that_wants_bare_etags_gets_them(team: Team) {
    team.relay.set(|request| match request.head.contains("\nif-match: \"") {
        true => Fate::Answer(412, "PreconditionFailed"),
        false => Fate::Pass,
    });
    for round in 0..2 {
        save(&team.store(&[]), &json!({"round": round})).await;
    }
    assert_eq!(load(&team.rival()).await.unwrap(), Some(json!({"round": 1})));
}

pub(super) async fn no_server_is_asked_to_compress(team: Team) {
    team.relay
        .set(|request| if request.head.contains("\naccept-encoding:") { Fate::Answer(406, "") } else { Fate::Pass });
    assert_eq!(load(&team.store(&[])).await.unwrap(), None);
}

pub(super) async fn no_failure_reads_as_no_state(team: Team) {
    assert_eq!(load(&team.store(&[])).await.unwrap(), None);
    save(&team.store(&[]), &json!({"id": "one"})).await;
    let before = team.objects().await;
    for (store, words) in [
        (team.open("s3://mistyped/prefix", &[]), "NoSuchBucket"),
        (team.store(&[("AWS_SECRET_ACCESS_KEY", "wrong")]), "403"),
        (team.store(&[("AWS_SESSION_TOKEN", "wrapped\nby a terminal")]), "header value"),
        (team.store(&[("AWS_ENDPOINT_URL", &format!("s3://{}", team.relay.address))]), "scheme"),
        (team.store(&[("TALOS_CLOUD_STATE_KEY", &Key::new().secret)]), "not encrypted to any key"),
        (team.store(&[("TALOS_CLOUD_STATE_KEY", "")]), "no key was given"),
    ] {
        fails(load(&store).await, Input, words);
        fails(store.entry("hetzner", "lab").lock().await, Input, words);
    }
    for (status, words) in [(404, "404"), (301, "points elsewhere")] {
        team.relay.set(move |_| Fate::Answer(status, ""));
        fails(load(&team.store(&[])).await, Input, words);
    }
    assert_eq!(team.objects().await, before);

    let good = team.server.read(&team.key_of("state.json")).await;
    let plain = team.key.open(&good).unwrap().to_string().into_bytes();
    for (content, words) in [(plain, "is not trusted"), (good[..good.len() - 1].to_vec(), "is damaged")] {
        team.server.write(&team.key_of("state.json"), content.clone()).await;
        fails(load(&team.rival()).await, Refused, words);
        let lock = team.rival().entry("hetzner", "lab").lock().await.unwrap();
        fails(lock.save(&json!({"id": "two"})).await, Refused, words);
        lock.release().await;
        assert_eq!(team.server.read(&team.key_of("state.json")).await, content);
    }
}

pub(super) async fn azure_errors_show_no_token(team: Team) {
    let connection = format!(
        "AccountName=lab;BlobEndpoint=http://{}/lab;SharedAccessSignature=sv=2022-11-02&sig=the-signature",
        team.relay.address
    );
    let store = team.open("az://state/team", &[("AZURE_STORAGE_CONNECTION_STRING", &connection)]);
    team.relay.set(|request| match request.head.starts_with("get /lab/state/team/hetzner/lab/state.json?sv=") {
        true => Fate::Answer(404, "BlobNotFound"),
        false => Fate::Answer(400, "InvalidUri"),
    });
    assert_eq!(load(&store).await.unwrap(), None);
    for (status, code) in [(404, "ContainerNotFound"), (403, "AuthenticationFailed")] {
        team.relay.set(move |_| Fate::Answer(status, code));
        let error = fails(load(&store).await, Input, code);
        assert!(!format!("{error:?} {store:?}").contains("the-signature"));
    }
}

/// The relay stands for every address that a login could ask.
pub(super) async fn without_credentials_nothing_is_dialled(team: Team) {
    let (requests, relay) = (Arc::new(AtomicUsize::new(0)), format!("http://{}", team.relay.address));
    let count = requests.clone();
    team.relay.set(move |_| {
        count.fetch_add(1, Ordering::SeqCst);
        Fate::Answer(401, "")
    });
    let mut variables =
        vec![("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", ""), ("AZURE_STORAGE_ACCOUNT", "lab")];
    let endpoints = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "IDENTITY_ENDPOINT", "AZURE_STORAGE_SERVICE_ENDPOINT"];
    variables.extend(endpoints.map(|name| (name, &relay[..])));
    variables.extend([("AWS_CONTAINER_CREDENTIALS_FULL_URI", &relay[..]), ("AZURE_CLIENT_ID", "half-a-login")]);
    for url in ["s3://state/team", "az://state/team"] {
        fails(load(&team.open(url, &variables)).await, Input, "there are no credentials");
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);

    let token = team.folder.path().join("token");
    std::fs::write(&token, "the-ci-token").unwrap();
    variables.extend([("AWS_ENDPOINT_URL_STS", &relay[..]), ("AWS_ROLE_ARN", "arn:aws:iam::1:role/ci")]);
    variables.push(("AWS_WEB_IDENTITY_TOKEN_FILE", token.to_str().unwrap()));
    let error = fails(load(&team.store(&variables)).await, Input, "401");
    assert!(requests.load(Ordering::SeqCst) == 1 && !format!("{error:?}").contains("the-ci-token"));
}

#[test]
fn a_location_is_a_folder_only_if_it_cannot_be_a_url() {
    let open = |text: &str| Store::open(text, &Environment::default()).map(|store| store.location());
    for folder in ["keys", "../a//b", "/srv/a:b", "./s3://x", "a/b:c"] {
        assert_eq!(open(folder).unwrap().path(), Some(folder.as_ref()));
    }
    for (typed, shown) in [
        (" S3://team/prod/ \r", "s3://team/prod"),
        ("s3://team", "s3://team"),
        ("az://state/a%20b", "az://state/a b"),
        ("https://lab.blob.core.windows.net/state/prod/", "https://lab.blob.core.windows.net/state/prod"),
    ] {
        let location = open(typed).unwrap();
        assert_eq!((location.to_string(), location.path()), (shown.to_owned(), None));
    }
    for mistyped in [
        " ",
        "s3:/team/prod",
        "s3//team/prod",
        "s3:team",
        "s3://",
        "s3:///prod",
        "s4://team",
        "'s3://team'",
        "s3://team/a//b",
        "s3://localhost:9000/team",
        "s3://id:hunter2@team",
        "https://s3.example.com/team",
        "https://lab.blob.core.windows.net",
        "https://lab.blob.core.windows.net/state?sig=hunter2",
    ] {
        assert!(!format!("{:?}", fails(open(mistyped), Input, "the state's location")).contains("hunter2"));
    }
}
