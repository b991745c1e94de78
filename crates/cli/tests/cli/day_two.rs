//! Edits to a running cluster. `cargo xtask day-two` has the long stories, with several control planes and kills.

use age::secrecy::ExposeSecret;
use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use crate::project::{Project, side_by_side};

const UP: &str = "--timeout 2m up --sandbox --yes --until addons";
const PLAN: &str = "plan --sandbox --until addons";
const SECRET: &str = "hunter2-in-a-patch";

#[test]
fn on_a_running_cluster() {
    side_by_side!(pools_change_in_place_and_shrink_within_budgets, upgrades_keep_extensions_and_backups_restore);
}

fn start(keys: &str) -> Project {
    let project = Project::with(keys);
    project.run(UP).exits(0);
    project.fetch_credentials();
    project
}

fn node(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.tool(Tool::Kubectl, &format!("get node {name} -o json"))).unwrap()
}

fn lines(project: &Project) -> Vec<String> {
    let plan = project.run(&format!("{PLAN} -o json")).exits(0).json();
    let line = |change: &Value| ["action", "kind", "name"].map(|key| change[key].as_str().unwrap()).join(" ");
    plan["changes"].as_array().unwrap().iter().map(line).collect()
}

fn pools_change_in_place_and_shrink_within_budgets() {
    let file =
        |db: &str, web: &str| format!("controlPlane: {{count: 1}}\nworkers: {{{db} web: {{count: 1, {web}}}}}\n");
    let old = "labels: {tier: old, node-role.kubernetes.io/old: ''}, taints: [old=x:NoSchedule]";
    let project = start(&file("db: {count: 1},", old));
    let machines = project.inventory();

    project.edit(&file("db: {count: 1, type: cpx32},", old));
    assert!(lines(&project).contains(&"replace node lab-db-1".to_owned()));

    // Pitfalls 11, 12 and 45: the edit reaches the node in place, and the plan shows all of it but the secret.
    let new = format!(
        "labels: {{tier: new, node-role.kubernetes.io/new: ''}}, taints: [new=y:NoSchedule], \
         patches: [{{machine: {{env: {{TOKEN: {SECRET}}}}}}}]"
    );
    project.tool(Tool::Kubectl, "taint node lab-web-1 theirs=z:NoSchedule");
    project.edit(&file("db: {count: 1},", &new));
    let plan = project.run(&format!("{PLAN} --check -v")).exits(3).hides(SECRET).stdout;
    for words in
        ["reboots: machine.env.TOKEN: (unset) -> (hidden)", "machine.nodeLabels.tier: old -> new", "taint new=y"]
    {
        assert!(plan.contains(words), "{plan}");
    }
    assert_eq!(lines(&project), ["update config lab-web-1", "update labels lab-web-1"]);
    project.run(&format!("{UP} -v")).exits(0).hides(SECRET);
    assert_eq!((project.inventory(), lines(&project)), (machines, Vec::new()));
    let web = node(&project, "lab-web-1");
    let labels = ["tier", "node-role.kubernetes.io/new", "node-role.kubernetes.io/old"]
        .map(|key| &web["metadata"]["labels"][key]);
    assert_eq!(labels, [&json!("new"), &json!(""), &Value::Null]);
    let taints = web["spec"]["taints"].as_array().unwrap().iter().map(|taint| taint["key"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(taints.filter(|key| !key.contains('/')).collect::<std::collections::BTreeSet<_>>()),
        ["new", "theirs"]
    );

    // Pitfall 19: the pool before it goes, and it stays as it is. Pitfall 25: a budget holds the drain.
    project.write("guarded.yaml", GUARDED);
    project.tool(Tool::Kubectl, "apply -f guarded.yaml");
    project.tool(Tool::Kubectl, "wait --for=condition=Ready pod/guarded");
    project.edit(&file("", &new));
    assert_eq!(lines(&project), ["delete node lab-db-1"]);
    // The sandbox runs no volume binder.
    let set_phase = |phase: &str| {
        let patch = json!({"status": {"phase": phase}});
        project.tool(Tool::Kubectl, &format!("patch pv data --subresource status -p '{patch}'"))
    };
    set_phase("Bound");
    project.run(UP).exits(1).says("default/data is on lab-db-1 alone");
    set_phase("Released");
    project.run(&format!("{UP} --timeout 10s")).exits(1).says("a disruption budget holds default/guarded");
    assert_eq!(node(&project, "lab-db-1")["spec"]["unschedulable"], true);
    project.edit(&file("db: {count: 1},", &new));
    project.run(UP).exits(0);
    assert_eq!(node(&project, "lab-db-1")["spec"]["unschedulable"], Value::Null);

    // Pitfall 17.
    project.edit(&file("", &new));
    project.run(&format!("{UP} --force")).exits(0);
    assert_eq!(project.tool(Tool::Kubectl, "get nodes -o name"), "node/lab-cp-1\nnode/lab-web-1\n");
    assert!(project.inventory().iter().all(|item| !item["name"].as_str().unwrap().contains("db")));

    // From a new address no node can be seen until the firewall is mended, so the plan cannot announce this reboot.
    project.edit(&(file("", "") + "network: {adminCidrs: [192.0.2.9/32]}"));
    project.run(UP).exits(1).says("lab-web-1 would now be restarted, which the plan did not show");
}

const GUARDED: &str = "
{apiVersion: v1, kind: Pod, metadata: {name: guarded, labels: {app: guarded}},
 spec: {nodeName: lab-db-1, containers: [{name: app, image: app}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard},
 spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
 spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /var/data},
        claimRef: {namespace: default, name: data},
        nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
          {key: kubernetes.io/hostname, operator: In, values: [lab-db-1]}]}]}}}}
";

fn upgrades_keep_extensions_and_backups_restore() {
    let file =
        |talos: &str, more: &str| format!("controlPlane: {{count: 1}}\nworkers: {{}}\ntalos: {{{talos}}}\n{more}");
    let old = "version: 1.12.6, extensions: [siderolabs/iscsi-tools]";
    let project = start(&file(old, ""));
    let versions = || {
        let node = &project.run("status --sandbox -o json").json()["nodes"][0];
        format!("{} {}", node["talosVersion"].as_str().unwrap(), node["kubernetesVersion"].as_str().unwrap())
    };
    project.tool(Tool::Kubectl, "create secret generic kept --from-literal=key=value");

    // Pitfall 23, and edits that would lose data or lock people out.
    let writes = project.writes();
    for (keys, words) in [
        (file("version: 1.14.0", ""), "Talos 1.13; Talos 1.14"),
        (file(old, "kubernetes: {version: 1.34.1}"), "cannot go back to v1.34.1"),
        (file(old, "network: {serviceSubnets: [10.112.0.0/12]}"), "`cluster.network.serviceSubnets[0]` cannot change"),
        (file(&format!("{old}, patches: [{{machine: {{install: {{disk: /dev/sdb}}}}}}]"), ""), "`replace lab-cp-1`"),
    ] {
        project.edit(&keys);
        project.run(UP).exits(1).says(words);
    }
    project.edit(&file(old, "deletionProtection: true"));
    project.run("down --sandbox --yes").exits(1).says("protected from deletion");
    project.run("replace lab-cp-9 --sandbox --yes").exits(2).says("the file has no node lab-cp-9");
    assert_eq!(project.writes(), writes);

    // Pitfall 21: Kubernetes stays where it was pinned. Pitfall 22: the extension stays, and another is an upgrade.
    project.edit(&file("version: 1.13.9, extensions: [siderolabs/iscsi-tools]", ""));
    project.run(&format!("{PLAN} --check")).exits(3);
    project.run(UP).exits(0).says("the only control plane reboots");
    assert_eq!(versions(), "v1.13.9 v1.35.2");
    let new = "version: 1.13.9, extensions: [siderolabs/iscsi-tools, siderolabs/nfsd]";
    project.edit(&file(new, "kubernetes: {version: 1.36.3}"));
    assert_eq!(lines(&project), ["update talos lab-cp-1", "update kubernetes lab-cp-1", "update manifests bootstrap"]);
    project.run("sandbox fault fail-upgrade lab-cp-1").exits(0);
    project.run(UP).exits(1).says("has booted its old Talos");
    project.run(UP).exits(0);
    assert_eq!(versions(), "v1.13.9 v1.36.3");
    let extensions = project.tool(Tool::Talosctl, "get extensions");
    assert!(extensions.contains("iscsi-tools") && extensions.contains("nfsd"), "{extensions}");
    assert!(
        project.tool(Tool::Kubectl, "-n kube-system get daemonset kube-proxy -o yaml").contains("kube-proxy:v1.36.3")
    );

    // Pitfall 16: with its only control plane gone, the cluster comes back from the backup and not empty.
    #[expect(deprecated, reason = "the kind that age-keygen makes")]
    let identity = age::x25519::Identity::generate();
    project.write("key.txt", identity.to_string().expose_secret());
    project.run(&format!("backup --sandbox --out etcd.age --recipient {}", identity.to_public())).exits(0);
    assert_eq!(project.mode("etcd.age"), 0o600);
    project.edit(&file(new, "deletionProtection: true"));
    project.run("sandbox fault delete-machine lab-cp-1").exits(0);
    project.run(UP).exits(1).says("`restore FILE`");
    project.run("restore etcd.age --sandbox --yes").exits(2).says("encrypted");
    project.run("restore etcd.age --identity key.txt --sandbox --yes").exits(0);
    assert_eq!(project.tool(Tool::Kubectl, "get secret kept -o jsonpath={.data.key}"), "dmFsdWU=");
    project.run("status --sandbox").exits(0);
}
