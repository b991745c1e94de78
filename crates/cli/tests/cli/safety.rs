//! What stands between a user and a bill, a twin cluster or lost keys.

use std::process::Command;

use serde_json::{Value, json};

use crate::project::{POLL, Project, Run, SMALL, STATE, side_by_side};

const UP: &str = "up --sandbox --yes --until infrastructure";

/// Each of these spends most of its time waiting for its own emulated cloud, and the harness runs one test a core.
#[test]
fn with_machines_built() {
    side_by_side![
        missing_or_damaged_state_beside_a_live_cluster_stops_every_command,
        a_run_holds_the_lock_stops_on_ctrl_c_and_survives_a_kill,
        without_the_sandbox_flag_the_variables_alone_say_where_the_cloud_is,
        a_token_for_another_project_neither_builds_a_twin_nor_forgets_the_cluster,
        merging_keeps_a_copy_of_credentials_for_another_cluster_of_the_name,
        a_cluster_without_its_load_balancer_does_not_seem_to_have_lost_its_add_ons,
        a_caller_whom_the_firewall_drops_is_told_where_to_look,
    ];
}

#[test]
fn nothing_is_written_without_approval_or_with_a_mistake() {
    let project = Project::with(SMALL);
    project.run("up --sandbox --until infrastructure").exits(1).says("add --yes");
    let plan = project.run("plan --sandbox --check -o json").exits(3).json();
    assert!(
        plan["changes"]
            .as_array()
            .unwrap()
            .contains(&json!({"action": "create", "kind": "server", "name": "lab-cp-1"}))
    );
    assert_eq!(plan["sandbox"], true);
    let text = project.run("plan --sandbox").exits(0).says("firewalls do not cover load balancers").stdout;
    assert!(text.contains("EUR a month") && text.contains("emulated"), "{text}");

    for (keys, words) in [
        ("talos: {version: v1.14.99}", "the Image Factory has no Talos v1.14.99"),
        ("talos: {extensions: [siderolabs/iscsi-tool]}", "did you mean `siderolabs/iscsi-tools`?"),
        ("talos: {patches: [{kind: HostnameConfig, apiVersion: v1alpha1, hostname: x}]}", "changes the hostname"),
        ("argocd: {chartVersion: 999.0.0}", "argo-cd 999.0.0"),
        ("hetzner: {location: fsn2}", "fsn1"),
    ] {
        project.edit(&format!("{SMALL}{keys}"));
        project.run("up --sandbox --yes").exits(2).says(words).says("talos-cloud.yaml:");
    }
    project.edit(SMALL);
    project.run("sandbox fault sold-out cpx22").exits(0);
    let failure = project.run(&format!("{UP} -o json")).exits(1).says("cpx22").says("fsn1").events().pop().unwrap();
    assert_eq!(
        (&failure["event"], &failure["ok"], &failure["error"]["class"]),
        (&json!("result"), &json!(false), &json!("outOfCapacity"))
    );

    assert_eq!(project.writes(), 0);
    assert!(!project.path(STATE).exists());
}

fn missing_or_damaged_state_beside_a_live_cluster_stops_every_command() {
    let project = Project::with(SMALL);
    project.run(UP).exits(0);
    assert_eq!(project.mode(STATE), 0o600);
    let (good, writes) = (project.read(STATE), project.writes());
    let state: Value = serde_json::from_str(&good).unwrap();
    let edited = |pointer: &str, value: Value| {
        let mut state = state.clone();
        *state.pointer_mut(pointer).unwrap() = value;
        state.to_string()
    };
    let key = state["secrets"]["certs"]["os"]["key"].as_str().unwrap();

    for (content, words) in [
        (String::new(), "is damaged"),
        (good[..good.len() / 2].to_owned(), "is damaged"),
        (edited("/secrets/certs/k8s/key", json!(key)), "is damaged"),
        (edited("/format", json!(2)), "has format 2"),
        (edited("/id", json!("0123")), "is another cluster's"),
    ] {
        project.write(STATE, &content);
        project.run(UP).exits(1).says(words).hides(key);
        assert_eq!(project.read(STATE), content);
    }
    std::fs::remove_file(project.path(STATE)).unwrap();
    for command in ["up --yes", "plan", "status", "kubeconfig", "down --yes"] {
        project.run(&format!("{command} --sandbox")).exits(1).says("a cluster named lab exists").says("is missing");
    }
    assert!(!project.path(STATE).exists());
    assert_eq!(project.writes(), writes);

    project.run(&format!("down --sandbox --yes --images --cluster-id {}", state["id"].as_str().unwrap())).exits(0);
    assert_eq!(project.inventory(), [Value::Null; 0]);
}

fn a_run_holds_the_lock_stops_on_ctrl_c_and_survives_a_kill() {
    let project = Project::with(SMALL);
    project.run("sandbox fault hold after --path create_image").exits(0);
    let first = project.spawn(UP);
    project.await_request("create_image");
    let keys = project.read(STATE);
    project.run("down --sandbox --yes").exits(1).says(&format!("another run (process {})", first.id()));
    assert!(Command::new("kill").args(["-INT", &first.id().to_string()]).status().unwrap().success());
    Run::of(first).exits(130).says("`talos-cloud up --until infrastructure --sandbox` carries on from here");

    project.run("sandbox fault clear").exits(0);
    project.run("sandbox fault hold after --path /v1/servers --nth 2").exits(0);
    let mut second = project.spawn(UP);
    let is_server = |item: &Value| item["name"] == "lab-cp-1" && item["kind"] == "server";
    while !project.inventory().iter().any(is_server) {
        assert!(second.try_wait().unwrap().is_none(), "{:#?}", Run::of(second));
        std::thread::sleep(POLL);
    }
    second.kill().unwrap();
    second.wait().unwrap();

    project.run("sandbox fault clear").exits(0);
    project.run(UP).exits(0);
    let [before, after] = [&keys, &project.read(STATE)].map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_eq!((&before["id"], &before["secrets"]), (&after["id"], &after["secrets"]));
    let keys = project.read(STATE);
    let count = |kind: &str| project.inventory().iter().filter(|item| item["kind"] == kind).count();
    assert_eq!((count("server"), count("image")), (1, 1));

    assert!(project.run("down --sandbox --yes").exits(0).stdout.contains("Cached images stay"));
    assert_eq!((project.inventory().len(), count("image")), (1, 1));
    let id = serde_json::from_str::<Value>(&keys).unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(project.read(&STATE.replace("state.json", &format!("deleted-{id}.json"))), keys);
}

#[test]
fn with_the_talos_port_open_to_the_world_no_machine_waits_in_maintenance_mode() {
    let project = Project::with(&format!("{SMALL}network: {{adminCidrs: [0.0.0.0/0]}}"));
    let plan =
        project.run("plan --sandbox --until talos -o json").exits(0).says("opens the Talos API to the world").json();
    let config = json!({"action": "create", "kind": "config", "name": "lab-cp-1", "detail": "as user data"});
    assert!(plan["changes"].as_array().unwrap().contains(&config), "{plan:#}");
}

fn without_the_sandbox_flag_the_variables_alone_say_where_the_cloud_is() {
    let mut project = Project::with(SMALL);
    project.variables = serde_json::from_value(project.run("sandbox env -o json").exits(0).json()).unwrap();
    let token = project.variables.remove("HCLOUD_TOKEN").unwrap();
    project.run("up --yes").exits(2).says("HCLOUD_TOKEN");
    project.variables.insert("HCLOUD_TOKEN".to_owned(), "w".repeat(64));
    project.run("up --yes -v").exits(2).says("unauthorized").hides(&"w".repeat(64));

    // An unknown address must not turn into an open firewall.
    project.variables.insert("HCLOUD_TOKEN".to_owned(), token.clone());
    let address_url =
        project.variables.insert("TALOS_CLOUD_ADDRESS_URL".to_owned(), project.variables["HCLOUD_ENDPOINT"].clone());
    project.run("up --yes").exits(1).says("list your address in `network.adminCidrs`");
    assert_eq!(project.writes(), 0);

    project.variables.insert("TALOS_CLOUD_ADDRESS_URL".to_owned(), address_url.unwrap());
    project.run("up --yes -v --until infrastructure --state keys").exits(0).hides(&token);
    assert!(project.path("keys/hetzner/lab/state.json").exists() && !project.path(STATE).exists());
    assert_eq!(project.read("keys/hetzner/lab/.gitignore"), "*\n");
}

fn a_token_for_another_project_neither_builds_a_twin_nor_forgets_the_cluster() {
    let (mut project, elsewhere) = (Project::with(SMALL), Project::empty());
    let variables = |of: &Project| serde_json::from_value(of.run("sandbox env -o json").exits(0).json()).unwrap();
    let file = ".talos-cloud/hetzner/lab/state.json";
    project.variables = variables(&project);
    project.run("up --yes --until infrastructure").exits(0);
    let mut state: Value = serde_json::from_str(&project.read(file)).unwrap();
    state["bootstrap"] = json!({"node": "lab-cp-1", "confirmed": true});
    state["credentialsDigest"] = json!("of-an-earlier-token");
    project.write(file, state.to_string());
    project.run("up --until infrastructure").exits(0).says("no changes");
    let state = project.read(file);
    assert!(!state.contains("of-an-earlier-token") && !state.contains(&project.variables["HCLOUD_TOKEN"]));

    project.variables = variables(&elsewhere);
    for command in ["up --yes", "down --yes", "status"] {
        project.run(command).exits(1).says("not the credentials that it last ran with");
    }
    assert_eq!((elsewhere.writes(), project.read(file)), (0, state.clone()));
    let id = serde_json::from_str::<Value>(&state).unwrap()["id"].as_str().unwrap().to_owned();
    project.run(&format!("down --cluster-id {id}")).exits(0);
    assert!(!project.path(file).exists());
}

fn merging_keeps_a_copy_of_credentials_for_another_cluster_of_the_name() {
    let project = Project::with(SMALL);
    project.run(UP).exits(0);
    for (command, theirs) in [
        ("kubeconfig", "clusters: [{name: sandbox-lab, cluster: {certificate-authority-data: b3RoZXI=}}]"),
        ("talosconfig", "contexts: {sandbox-lab: {ca: b3RoZXI=, key: b25seQ==}}"),
    ] {
        let (merge, copy) = (format!("{command} --sandbox --merge {command}"), format!("{command}.replaced-1"));
        project.write(command, theirs);
        project.run(&merge).exits(0).says(&copy);
        assert_eq!((&project.read(&copy)[..], project.mode(&copy)), (theirs, 0o600));
        project.run(&merge).exits(0).hides("replaces");
    }
    let _socket = std::os::unix::net::UnixListener::bind(project.path("socket")).unwrap();
    project.run("kubeconfig --sandbox --merge socket").exits(2).says("not a regular file");
}

fn a_cluster_without_its_load_balancer_does_not_seem_to_have_lost_its_add_ons() {
    let project = Project::with(SMALL);
    project.run("sandbox fault hold before --path /v1/load_balancers").exits(0);
    let mut up = project.spawn(UP);
    project.await_request("attach_to_network");
    up.kill().unwrap();
    up.wait().unwrap();
    let mut state: Value = serde_json::from_str(&project.read(STATE)).unwrap();
    state["bootstrap"] = json!({"node": "lab-cp-1", "confirmed": true});
    project.write(STATE, state.to_string());
    let plan = project.run("plan --sandbox").exits(0).says("the add-ons could not be compared").hides("+ secret");
    assert!(plan.stdout.contains("+ load-balancer"), "{}", plan.stdout);
}

fn a_caller_whom_the_firewall_drops_is_told_where_to_look() {
    let mut project = Project::with(SMALL);
    project.variables = serde_json::from_value(project.run("sandbox env -o json").exits(0).json()).unwrap();
    project.run("up --yes --until infrastructure").exits(0);
    project.edit(&format!("{SMALL}network: {{adminCidrs: [192.0.2.99]}}"));
    project.run("up --yes --until infrastructure").exits(0);
    project.run("up --yes --until talos --timeout 1s").exits(1).says("from an address in `network.adminCidrs`");
}

#[test]
fn a_login_that_is_throttled_or_down_is_tried_again() {
    let project = Project::with(SMALL);
    for fault in ["429", "503 --nth 2"] {
        project.run(&format!("sandbox fault status {fault} --service azure --reads --path oauth2")).exits(0);
    }
    project.run("plan --sandbox --provider azure --until infrastructure").exits(0);
    assert_eq!(project.requests().iter().filter(|it| it["path"].as_str().unwrap().contains("oauth2")).count(), 3);
}
