//! The consent and the cleanup, always with `--sandbox`. Each run ends before Kubernetes would start.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{XTASK, assert_says, exits, program, script, xtask};

/// An emulated Hetzner project that outlives the run, and ends with its folder.
struct Account(TempDir);

impl Account {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn aimed(&self, mut command: Command) -> Command {
        command.env("TALOS_CLOUD_SANDBOX_DIR", self.0.path().join("sandbox")).current_dir(&self.0);
        command
    }

    fn live(&self, flags: &str) -> Command {
        self.aimed(xtask(format!("live --sandbox --provider hetzner {flags}").trim(), self.0.path()))
    }

    fn cli(&self, words: &str) -> String {
        exits(0, self.aimed(Command::new(program())).args(words.split(' ')))
    }

    fn await_thing(&self, name: &str) {
        let has_come = (0..400).any(|_| {
            std::thread::sleep(Duration::from_millis(300));
            self.cli("sandbox inventory").contains(name)
        });
        assert!(has_come, "nothing named {name} was made");
    }

    fn kept_folder(&self) -> Option<PathBuf> {
        let mut entries = fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        entries.find(|entry| entry.file_name().to_string_lossy().starts_with("live-")).map(|entry| entry.path())
    }

    #[track_caller]
    fn assert_holds_only(&self, inventory: &str) {
        assert_eq!(self.cli("sandbox inventory").trim(), inventory.trim());
        assert_eq!(self.kept_folder(), None);
    }
}

#[test]
fn with_no_one_to_ask_it_states_the_cost_and_makes_nothing() {
    let account = Account::new();
    let printed = exits(1, &mut account.live(""));
    for words in ["EUR an hour", "EUR a month", "-general-2", "add --yes"] {
        assert_says(&printed, words);
    }
    account.assert_holds_only("");
}

#[test]
fn after_a_failure_it_deletes_its_cluster_and_its_own_image() {
    let account = Account::new();
    // This comes late, once there are an image and servers.
    account.cli("sandbox fault fail-action add_target");
    let printed = exits(1, &mut account.live("--yes"));
    for words in ["done: create image", "done: delete image", "the cluster is deleted"] {
        assert_says(&printed, words);
    }
    account.assert_holds_only("");
}

#[test]
fn after_signals_and_with_no_one_reading_it_deletes_its_cluster_and_spares_what_was_there() {
    let account = Account::new();
    let keys = "apiVersion: talos-cloud/v1\nname: prod\nprovider: hetzner\ndeletionProtection: true\n\
                controlPlane: {count: 1}\nworkers: {}\nhetzner: {loadBalancer: false}\n";
    fs::write(account.0.path().join("talos-cloud.yaml"), keys).unwrap();
    account.cli("up --sandbox --yes --until infrastructure");
    let before = account.cli("sandbox inventory");
    assert_says(&before, "image");

    let refusal = account.live("--yes --file talos-cloud.yaml").stderr(Stdio::piped()).output().unwrap();
    assert_says(&String::from_utf8_lossy(&refusal.stderr), "a cluster's own file");

    fs::write(account.0.path().join("account.yaml"), "deletionProtection: true\nhetzner: {loadBalancer: false}\n")
        .unwrap();
    account.cli("sandbox fault hold after --path /networks");
    let mut live = account.live("--yes --file account.yaml").stdout(Stdio::piped()).spawn().unwrap();
    account.await_thing("live-");
    drop(live.stdout.take());
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        kill_process(Pid::from_child(&live), signal).unwrap();
    }
    assert_eq!(live.wait().unwrap().code(), Some(130));
    account.assert_holds_only(&before);
}

#[test]
fn if_down_fails_it_keeps_the_state_and_prints_the_command_that_finishes() {
    let account = Account::new();
    account.cli("sandbox fault quota server 0");
    // The CLI retries a cloud's errors for minutes, so this one fails in its place.
    let (stubborn, outage) = (account.0.path().join("stubborn"), account.0.path().join("outage"));
    script(&stubborn, r#"[ "$1 $2" = "down --yes" ] && [ -e outage ] && exit 1"#);
    fs::write(&outage, "").unwrap();
    let mut live = account.aimed(Command::new(XTASK));
    let printed = exits(1, live.args("live --sandbox --provider hetzner --yes --program stubborn".split(' ')));
    assert_says(&account.cli("sandbox inventory"), "network");
    assert!(account.kept_folder().is_some());

    let (_, advice) = printed.split_once("this finishes the job:\n").unwrap();
    fs::remove_file(outage).unwrap();
    exits(0, account.aimed(Command::new("sh")).args(["-c", advice.lines().next().unwrap()]));
    assert_eq!(account.cli("sandbox inventory").trim(), "");
}
