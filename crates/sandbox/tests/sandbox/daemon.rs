use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use rustix::process::{Pid, Signal, getpgid, kill_process};
use serde_json::Value;
use talos_cloud_sandbox::{Client, serve};

use super::*;

/// Starting needs a program that calls `serve`, so this test runs itself as that program.
#[tokio::test]
async fn racing_starts_share_one_daemon_and_a_killed_one_is_replaced() {
    const SERVE: &str = "SANDBOX_TEST_SERVE";
    if let Some(dir) = env::var_os(SERVE) {
        assert_eq!(env::var_os("CARGO_MANIFEST_DIR"), None, "the daemon inherited its starter's environment");
        return serve(dir, &[]).await.unwrap();
    }
    let dir = tempfile::tempdir().unwrap();
    let start = async || {
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg("racing_starts_share_one_daemon").env(SERVE, dir.path());
        Client::start(dir.path(), command).await.unwrap()
    };

    let (first, second) = tokio::join!(start(), start());
    assert_eq!(first.pid(), second.pid());
    let pid = Pid::from_raw(first.pid().try_into().unwrap()).unwrap();
    assert_eq!(getpgid(Some(pid)).unwrap(), pid);
    let variables = first.variables(None).await.unwrap();
    create_network(&variables, "lab").await.unwrap();
    assert_eq!(second.inventory().await.unwrap().len(), 1);

    kill_process(pid, Signal::KILL).unwrap();
    assert!(Client::connect(dir.path()).await.is_none());
    let fresh = start().await;
    assert_eq!(fresh.inventory().await.unwrap(), []);

    let variables = fresh.variables(None).await.unwrap();
    fresh.stop().await.unwrap();
    assert!(Client::connect(dir.path()).await.is_none());
    create_network(&variables, "lab").await.unwrap_err();
}

async fn served(dir: &Path) -> (Client, tokio::task::JoinHandle<anyhow::Result<()>>) {
    let daemon = tokio::spawn(serve(dir.to_owned(), &[]));
    loop {
        if let Some(client) = Client::connect(dir).await {
            return (client, daemon);
        }
        assert!(!daemon.is_finished());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_client_injects_faults_and_reads_the_journal() {
    let dir = tempfile::tempdir().unwrap();
    let (client, _) = served(dir.path()).await;
    client.fault(Fault::Requests(RequestFault::new(Effect::LoseReply))).await.unwrap();
    create_network(&client.variables(None).await.unwrap(), "lab").await.unwrap_err();

    assert_eq!(client.inventory().await.unwrap()[0].name, "lab");
    let expected = json!([{"service": "hetzner", "method": "POST", "path": "/v1/networks", "write": true}]);
    assert_eq!(json!(client.requests().await.unwrap()), expected);
    let refusal = client.fault(Fault::KillNode { name: "nobody".into() }).await.unwrap_err();
    assert!(refusal.to_string().contains("no machine"), "{refusal}");
}

#[tokio::test]
async fn a_client_seeds_the_daemon_and_runs_its_virsh() {
    let dir = tempfile::tempdir().unwrap();
    let (client, _) = served(dir.path()).await;
    client.seed(&json!({"provider": "libvirt", "libvirt": {"pool": "mine"}})).await.unwrap();
    assert_eq!(virsh(&client.variables(None).await.unwrap(), "pool-list --name").await.trim(), "mine");

    assert_eq!(client.loopback_of_host("192.0.2.11").await.unwrap(), None);
    client.seed(&metal_file()).await.unwrap();
    assert!(client.loopback_of_host("192.0.2.11").await.unwrap().unwrap().is_loopback());
}

#[tokio::test]
async fn control_needs_the_token_that_only_the_owner_can_read() {
    let dir = tempfile::tempdir().unwrap();
    let (client, _) = served(dir.path()).await;
    let file = dir.path().join("sandbox.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let contact: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let request = http().post(format!("http://{}/", contact["address"].as_str().unwrap()));
    assert_eq!(request.bearer_auth("wrong").json(&"stop").send().await.unwrap().status(), 401);
    assert_eq!(client.inventory().await.unwrap(), []);
}

#[tokio::test]
async fn the_daemon_ends_when_its_folder_is_deleted() {
    let dir = tempfile::tempdir().unwrap();
    let (_, daemon) = served(dir.path()).await;
    dir.close().unwrap();
    tokio::time::timeout(Duration::from_secs(60), daemon).await.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn a_daemon_that_fails_to_start_is_quoted() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "echo no loopback >&2; exit 1"]);
    let error = Client::start(dir.path(), command).await.err().unwrap();
    assert!(error.to_string().ends_with("no loopback"), "{error}");
}
