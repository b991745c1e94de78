//! Rollouts in the sandbox.

use std::collections::BTreeMap;
use std::future::ready;
use std::process::Command;

use serde_json::{Value, json};
use talos_cloud_sdk::{
    Cancel, Environment, Error, ErrorClass, Fleet, FleetDefinition, Registry, RolloutOptions, Stage, Store,
};
use talos_cloud_tools::Tool;
use tokio::runtime::Runtime;

use crate::project::{POLL, Project, Run, SMALL, side_by_side};

const ROLLOUT: &str = "rollout -f fleet.yaml --sandbox --yes -o json";
const BUILD: &str = "rollout -f fleet.yaml --sandbox --yes -o json --until infrastructure";

#[test]
fn rollouts() {
    side_by_side![
        a_gate_that_has_not_passed_is_never_skipped,
        waves_halt_at_a_failure_or_for_approval_and_go_on_from_there,
        only_what_was_planned_is_applied,
        a_cluster_that_has_begun_is_finished_after_another_fails,
    ];
}

fn result(run: &Run) -> Value {
    run.events().pop().unwrap()
}

fn servers(project: &Project) -> Vec<String> {
    let all = project.inventory().into_iter().filter(|item| item["kind"] == "server");
    let mut names: Vec<_> = all.map(|item| item["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

/// What a rollout would do with its first cluster.
fn work(project: &Project) -> Value {
    project.run("plan -f fleet.yaml --sandbox -o json").exits(0).json()["waves"][0]["clusters"][0]["work"].take()
}

/// The fleet that `--sandbox` works on, for the SDK.
fn in_process(project: &Project) -> Fleet {
    let variables: BTreeMap<String, String> =
        serde_json::from_value(project.run("sandbox env -o json").json()).unwrap();
    let registry = Registry::default().with(talos_cloud_hetzner::Hetzner);
    let definition = FleetDefinition::load(project.path("fleet.yaml"), &registry, None).unwrap();
    let store = Store::in_folder(project.path(".talos-cloud/rehearsal"));
    Fleet::new(definition, Environment::new(variables)).with_state(store)
}

fn await_that(what: &str, is_so: impl Fn() -> bool) {
    for _ in 0..1000 {
        if is_so() {
            return;
        }
        std::thread::sleep(POLL);
    }
    panic!("never so: {what}");
}

fn a_gate_that_has_not_passed_is_never_skipped() {
    let mut project =
        Project::with(&format!("{SMALL}argocd: {{repository: {{url: 'https://git.invalid/a.git', path: a}}}}"));
    let runtime = Runtime::new().unwrap();
    let kubectl = runtime.block_on(talos_cloud_tools::pinned(Tool::Kubectl)).unwrap();
    project.variables.insert("KUBECTL".to_owned(), kubectl.display().to_string());
    project.variables.insert("HCLOUD_TOKEN".to_owned(), "not-for-logs".to_owned());
    let check = r#"echo "$TALOS_CLOUD_CLUSTER $1 $(stat -c %a "$KUBECONFIG")" >> calls; echo "$KUBECONFIG" > path
        case $(cat mode) in
            fail) cat "$KUBECONFIG"; "$KUBECTL" get nodes -o name; echo "token $HCLOUD_TOKEN"; exit 3;;
            hang) sleep 600 & echo $! > pid; wait;;
        esac"#;
    project.script("smoke.sh", check);
    // Only the canary ever runs Kubernetes, which is what takes time.
    let gate = "soak: 1s, check: [./smoke.sh, 'a; b']";
    let alone = |canary: &str, gate: &str| {
        project.fleet(&format!("{{canary: {canary}}}"), &format!("[{{clusters: [canary], {gate}}}]"));
    };
    let (both, in_turn) = ("{canary: {}, eu: {}}", format!("[{{clusters: [canary], {gate}}}, {{clusters: [eu]}}]"));
    let calls = || project.read("calls").lines().count();
    project.fleet(both, &in_turn);

    project.write("mode", "fail");
    let run = project.run(ROLLOUT).exits(1).says("exit status: 3").says("node/canary-cp-1");
    let halt = result(&run.says("client-key-data: (hidden)").says("token (hidden)").hides("not-for-logs"));
    assert_eq!((&halt["ok"], &halt["wave"], &halt["cluster"]), (&json!(false), &json!("1"), &json!("canary")));
    assert_eq!((project.read("calls").as_str(), servers(&project)), ("canary a; b 600\n", vec!["canary-cp-1".into()]));
    assert!(!project.path(project.read("path").trim()).exists());
    project.run(&format!("{ROLLOUT} --wave 2")).exits(1).says("the gate of wave 1 has not passed for canary");

    // However the run ends, what the check has started ends too, its kubeconfig goes, and the gate stays due.
    alone("{}", gate);
    project.write("mode", "hang");
    for (signal, code) in [("-TERM", Some(130)), ("-KILL", None)] {
        project.write("pid", "");
        let child = project.spawn(ROLLOUT);
        await_that("the check hangs", || project.read("pid").ends_with('\n'));
        let sleeper = project.read("pid").trim().to_owned();
        project.run(ROLLOUT).exits(1).says("holds the lock");
        assert!(Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap().success());
        assert_eq!(Run::of(child).code, code);
        // What has ended has no command line, even before it is reaped.
        await_that("the check has ended", || {
            std::fs::read(format!("/proc/{sleeper}/cmdline")).unwrap_or_default().is_empty()
        });
        assert!(!project.path(project.read("path").trim()).exists());
    }

    project.write("mode", "pass");
    let run = project.run(ROLLOUT).exits(0);
    let events = run.events();
    assert_eq!((&events[0]["waves"][0]["clusters"][0]["work"], calls()), (&json!("gate"), 3 + 2));
    assert!(events[1..events.len() - 1].iter().all(|it| it["wave"].is_string() && it.get("cluster").is_some()));
    assert!(!project.path(project.read("path").trim()).exists());

    let writes = project.writes();
    let again = result(&project.run("rollout -f fleet.yaml --sandbox -o json").exits(0));
    assert_eq!((&again["waves"][0]["phase"], calls(), project.writes()), (&json!("skipped"), 5, writes));
    let status = project.run("status -f fleet.yaml --sandbox").exits(0).stdout;
    assert_eq!(status.lines().filter(|line| line.ends_with("Synced,Healthy  passed  healthy")).count(), 1, "{status}");

    alone("{}", &gate.replace("1s", "2s"));
    assert_eq!(work(&project), "gate");
    alone("{}", gate);
    project.script("smoke.sh", "true");
    assert_eq!(work(&project), "gate");
    project.script("smoke.sh", check);

    project.write("kubeconfig", project.run("kubeconfig -f fleet.yaml --cluster canary --sandbox").exits(0).stdout);
    let set_health = |health: &str| {
        let patch = json!({"status": {"health": {"status": health}}});
        project.tool(Tool::Kubectl, &format!("-n argocd patch application root --type merge -p '{patch}'"));
    };
    set_health("Degraded");
    for waves in [&in_turn, &format!("[{{clusters: [canary, eu], {gate}}}]")] {
        project.fleet(both, waves);
        let run = project.run(ROLLOUT).exits(1).says("since its gate passed").says("Degraded");
        assert!(run.events().iter().all(|event| event["cluster"] != "eu"));
    }
    set_health("Healthy");

    for canary in ["{network: {adminCidrs: [auto, 192.0.2.0/24]}}", "{}"] {
        alone(canary, gate);
        project.run("up -f fleet.yaml --cluster canary --sandbox --yes --until infrastructure").exits(0);
    }
    assert_eq!(work(&project), "gate");
    project.fleet(both, &in_turn.replace("[eu]", "[eu], approval: true"));
    let halt = result(&project.run(ROLLOUT).exits(1));
    assert_eq!((&halt["wave"], &halt["awaitsApproval"], calls()), (&json!("2"), &json!(true), 5 + 2));

    alone("{}", gate);
    runtime.block_on(a_program_has_its_own_gate_and_can_cancel(&project));
}

async fn a_program_has_its_own_gate_and_can_cancel(project: &Project) {
    let fleet = in_process(project);
    let halt = async |fleet: Fleet| fleet.rollout(&RolloutOptions::default()).await.unwrap().apply().await.unwrap_err();

    let cancel = Cancel::default();
    let cancelled = fleet.clone().with_cancel(cancel.clone()).with_gate("endless", move |_| {
        cancel.cancel();
        std::future::pending()
    });
    assert_eq!(halt(cancelled).await.error.class(), ErrorClass::Cancelled);
    let refused = fleet.with_gate("own", |it| ready(Err(Error::permanent(it.status.etcd_members.join(" ")))));
    assert_eq!(halt(refused).await.to_string(), "wave 1, cluster canary: gate own: canary-cp-1");
}

fn waves_halt_at_a_failure_or_for_approval_and_go_on_from_there() {
    let project = Project::with(SMALL);
    let last = "{name: last, clusters: [c], approval: true}";
    project.fleet("{a: {}, b: {}, c: {}}", &format!("[{{clusters: [a, b], concurrency: 1}}, {last}]"));
    project
        .run("rollout -f fleet.yaml --sandbox --until infrastructure")
        .exits(1)
        .says("add --yes")
        .says("EUR a month");
    assert_eq!(project.writes(), 0);

    project.run("sandbox fault quota network 0").exits(0);
    let run = project.run(BUILD).exits(1).says("wave 1, cluster a: ");
    assert!(run.events().iter().all(|event| event["cluster"] != "b" && event["wave"] != "last"));
    project.run("sandbox fault quota network 10").exits(0);
    let halt = result(&project.run(BUILD).exits(1).says("--approve last"));
    assert_eq!((&halt["awaitsApproval"], &halt["wave"]), (&json!(true), &json!("last")));
    assert_eq!(servers(&project), ["a-cp-1", "b-cp-1"]);

    project.fleet("{a: {}, c: {}}", &format!("[{{clusters: [a]}}, {last}]"));
    let down = "`talos-cloud down -f fleet.yaml --cluster b --provider hetzner --sandbox`";
    let done = result(&project.run(&format!("{BUILD} --approve last")).exits(0).says(down));
    assert_eq!((&done["dropped"][0]["name"], &done["waves"][1]["phase"]), (&json!("b"), &json!("applied")));
    assert_eq!(servers(&project), ["a-cp-1", "b-cp-1", "c-cp-1"]);
    project.write(".talos-cloud/rehearsal/hetzner/b/state.json", "{");
    project.run("plan -f fleet.yaml --sandbox --check --until infrastructure").exits(0).says(down);
    assert!(!project.read(".talos-cloud/rehearsal/fleet/fleet/state.json").contains('*'), "a gate is on record");
}

fn a_cluster_that_has_begun_is_finished_after_another_fails() {
    let project = Project::with(SMALL);
    project.fleet("{a: {}, b: {hetzner: {floatingIp: true}}}", "[{clusters: [a, b]}]");
    project.run("sandbox start").exits(0);
    project.run("sandbox fault quota floating_ip 0").exits(0);
    // This keeps b from failing before a has begun.
    project.run("sandbox fault hold before --path floating_ips").exits(0);
    let child = project.spawn(BUILD);
    await_that("both have begun", || project.inventory().iter().filter(|it| it["kind"] == "network").count() == 2);
    project.run("sandbox fault clear").exits(0);
    let run = Run::of(child).exits(1).says("wave 1, cluster b: ");
    assert!(run.events().iter().any(|event| event["cluster"] == "a" && event["phase"] == "applied"));
    assert!(servers(&project).contains(&"a-cp-1".to_owned()));
}

fn only_what_was_planned_is_applied() {
    let (project, runtime) = (Project::with(SMALL), Runtime::new().unwrap());
    let mut options = RolloutOptions::default();
    options.until = Stage::Infrastructure;
    let halt_after = |meddle: &dyn Fn()| {
        let rollout = runtime.block_on(in_process(&project).rollout(&options)).unwrap();
        meddle();
        let writes = project.writes();
        let halt = runtime.block_on(rollout.apply()).unwrap_err();
        assert_eq!(project.writes(), writes);
        halt.error.message().to_owned()
    };
    project.fleet("{lab: {talos: {patches: [patch.yaml]}}}", "[{clusters: [lab]}]");
    project.write("patch.yaml", "");
    let halt = halt_after(&|| project.write("patch.yaml", "machine: {sysctls: {a: b}}"));
    assert_eq!(halt, "wave 1, cluster lab: a patch, chart or manifest has been edited since the plan");

    let halt = halt_after(&|| {
        project.edit(&format!("{SMALL}hetzner: {{floatingIp: true}}"));
        project.run("up --sandbox --yes --until infrastructure").exits(0);
    });
    assert_eq!(halt, "wave 1, cluster lab: it would now delete floating-ip lab, which the plan did not show");
}
