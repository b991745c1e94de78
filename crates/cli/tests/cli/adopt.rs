//! Moving in and out. `cargo xtask conformance adopt` has the story on Hetzner.

use serde_json::{Value, json};
use talos_cloud_tools::Tool;

use crate::project::{POLL, Project, SMALL};

const HEAD: &str = "apiVersion: talos-cloud/v1\nname: lab\nprovider: metal\n";
const FIRST: &str = "{name: one, ip: 192.168.1.11, role: controlplane}";
const SECOND: &str = "{name: two, ip: 192.168.1.12, role: worker}";
const STATE: &str = ".talos-cloud/rehearsal/metal/lab/state.json";
const FOLDER: &str = ".talos-cloud/rehearsal/adopted/metal/lab";
const TALOSCTL: &str = "--endpoints 192.168.1.11 --nodes 192.168.1.11";
const INSTALLER: &str = "factory.example.com/metal-installer/\
                         613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245:v1.12.6";
/// The worker's own. The last names nothing of the machine's, but belongs with the one before.
const HARDWARE: [&str; 3] = [
    "kind: UserVolumeConfig, name: data, provisioning: {diskSelector: {match: '!system_disk'}, minSize: 1GiB}",
    "kind: DummyLinkConfig, name: dummy0, addresses: [{address: 10.9.9.2/32}]",
    "kind: DHCPv4Config, name: enp1s0",
];
const ROOT: &str = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: apps, namespace: gitops}, \
                    spec: {project: default, destination: {server: 'https://kubernetes.default.svc'}, \
                    source: {repoURL: 'https://git.example.com/lab.git', path: apps, targetRevision: main}}}";

fn list(project: &Project, nodes: &[&str], more: &str) {
    let argocd = "argocd: {repository: {url: 'https://git.example.com/lab.git', path: apps}}";
    project.write("talos-cloud.yaml", format!("{HEAD}metal: {{nodes: [{}]}}\n{argocd}\n{more}\n", nodes.join(", ")));
}

/// Both nodes, with further keys under `metal`.
fn list_with(project: &Project, keys: &str) {
    list(project, &[FIRST, SECOND], "talos: {version: v1.12.6}");
    project.write("talos-cloud.yaml", project.read("talos-cloud.yaml").replace("nodes:", &format!("{keys}, nodes:")));
}

fn adopt(file: &str) -> String {
    format!("adopt --sandbox --yes --secrets {file}")
}

/// With the provider's spelling of each bundle.
fn terraform_state(bundles: &[String]) -> String {
    let resource = |bundle: &String| {
        let Value::Object(bundle) = serde_saphyr::from_str(bundle).unwrap() else { panic!("no bundle") };
        let (keys, certs) = (&bundle["secrets"], &bundle["certs"]);
        let pair = |name: &str| json!({"cert": certs[name]["crt"], "key": certs[name]["key"]});
        json!({"mode": "managed", "type": "talos_machine_secrets", "instances": [{"attributes": {"machine_secrets": {
            "cluster": bundle["cluster"],
            "trustdinfo": bundle["trustdinfo"],
            "secrets": {
                "bootstrap_token": keys["bootstraptoken"],
                "secretbox_encryption_secret": keys["secretboxencryptionsecret"],
                "aescbc_encryption_secret": null,
            },
            "certs": {
                "etcd": pair("etcd"), "k8s": pair("k8s"), "k8s_aggregator": pair("k8saggregator"), "os": pair("os"),
                "k8s_serviceaccount": certs["k8sserviceaccount"],
            },
        }}}]})
    };
    json!({"version": 4, "terraform_version": "1.9.0", "resources": Vec::from_iter(bundles.iter().map(resource))})
        .to_string()
}

/// With talosctl, helm and kubectl alone.
fn build_by_hand() -> Project {
    let mut project = Project::empty();
    list_with(&project, &format!("installerImage: '{INSTALLER}'"));
    project.run("plan --sandbox --until infrastructure").exits(0);
    let variables = project.run("sandbox env -o json").exits(0).json();
    project.variables.insert("HTTPS_PROXY".into(), variables["TALOS_CLOUD_PROXY"].as_str().unwrap().into());

    project.tool(Tool::Talosctl, "gen secrets");
    let shared = "{machine: {sysctls: {vm.max_map_count: '262144'}, env: {PROXY_TOKEN: hunter2}}}";
    let generate = "gen config home https://192.168.1.11:6443 --with-secrets secrets.yaml --install-disk /dev/vda";
    project.tool(Tool::Talosctl, &format!(r#"{generate} --install-image {INSTALLER} --config-patch "{shared}""#));
    for (name, address, role) in [("one", "192.168.1.11", "controlplane"), ("two", "192.168.1.12", "worker")] {
        let hostname = format!("{{apiVersion: v1alpha1, kind: HostnameConfig, auto: 'off', hostname: {name}}}");
        let own = format!("{{machine: {{kubelet: {{nodeIP: {{validSubnets: [{address}/32]}}}}}}}}");
        let apply = format!(r#"apply-config --insecure -n {address} -f {role}.yaml -p "{hostname}" -p "{own}""#);
        let hardware = HARDWARE.iter().filter(|_| role == "worker");
        let hardware: String = hardware.map(|keys| format!(r#" -p "{{apiVersion: v1alpha1, {keys}}}""#)).collect();
        project.tool(Tool::Talosctl, &(apply + &hardware));
    }
    project.patiently(Tool::Talosctl, &format!("{TALOSCTL} bootstrap"));
    project.patiently(Tool::Talosctl, &format!("{TALOSCTL} kubeconfig kubeconfig"));
    project.patiently(Tool::Kubectl, "wait node one two --for=condition=Ready");
    let chart = format!("argo-cd --repo {} --version 7.7.16", variables["TALOS_CLOUD_CHART_REPOSITORY"]);
    project.tool(Tool::Helm, &format!("install argo {chart} -n gitops --create-namespace --set server.replicas=2"));
    project.write("root.yaml", ROOT);
    project.patiently(Tool::Kubectl, "apply -f root.yaml");
    project
}

impl Project {
    fn patiently(&self, tool: Tool, line: &str) {
        for _ in 0..100 {
            if self.try_tool(tool, line).code == Some(0) {
                return;
            }
            std::thread::sleep(POLL * 3);
        }
        self.tool(tool, line);
    }
}

#[test]
fn a_cluster_from_talosctl_and_helm_is_adopted_untouched_and_exported() {
    let mut project = build_by_hand();
    let (writes, secrets) = (project.writes(), project.read("secrets.yaml"));
    let bundle: Value = serde_saphyr::from_str(&secrets).unwrap();
    let token = bundle["trustdinfo"]["token"].as_str().unwrap();
    project.tool(Tool::Talosctl, "gen secrets -o other.yaml");
    project.write("rotated.yaml", secrets.replace(token, "abcdef.0123456789abcdef"));
    project.write("terraform.tfstate", format!("\u{feff}{}", terraform_state(&[project.read("other.yaml"), secrets])));

    list(&project, &[FIRST, SECOND], "");
    project.run(&adopt("other.yaml")).exits(1).says("one: the secrets do not fit");
    project.run(&adopt("rotated.yaml")).exits(1).says("its config has another trustdinfo.token").hides(token);
    project.run(&adopt("worker.yaml")).exits(2).says("a worker's config");
    project.run(&adopt("talosconfig")).exits(2).says("a client's credentials");
    let printed = project.tool(Tool::Talosctl, &format!("{TALOSCTL} get machineconfig v1alpha1 -o yaml"));
    project.write("printed.yaml", format!("\u{feff}{}", printed.replace('\n', "\r\n")));
    list_with(&project, "installerImage: 'registry.example.com/installer:v1.12.6'");
    let shown = project.run("adopt --sandbox --secrets printed.yaml").exits(1).says("add --yes");
    shown.says("with machine.sysctls").says("an upgrade may lose extensions");
    list_with(&project, "installDisk: /dev/vdb");
    project.run(&adopt("controlplane.yaml")).exits(1).says("has Talos on /dev/vda, and `replace` would erase");
    list(&project, &[FIRST], "");
    project.run(&adopt("secrets.yaml")).exits(1).says("the Node two at 192.168.1.12, which the file lacks");
    list(&project, &[FIRST, &SECOND.replace("two", "deux")], "");
    project.run(&adopt("secrets.yaml")).exits(1).says("write `name: two`");
    list(&project, &[FIRST, SECOND], "talos: {version: v1.13.9}");
    project.run(&adopt("secrets.yaml")).exits(1).says("the cluster has v1.12.6");
    assert!(!project.path(STATE).exists() && !project.path(FOLDER).exists());

    // The file's patch sets what the nodes have otherwise.
    list(&project, &[FIRST, SECOND], "talos: {patches: [{machine: {sysctls: {vm.max_map_count: '1'}}}]}");
    let file = project.read("talos-cloud.yaml");
    project
        .run(&format!("{} -v", adopt("terraform.tfstate")))
        .exits(0)
        .says("overrides/all.yaml keeps")
        .hides("hunter2");
    project.run("plan --sandbox --check").exits(0);
    assert!(project.run(&adopt("secrets.yaml")).exits(0).stdout.contains("is ours already"));
    assert!(
        project.run("up --sandbox --yes").exits(0).stdout.contains("gitops port-forward service/argo-argocd-server")
    );
    assert_eq!((project.writes(), project.read("talos-cloud.yaml")), (writes, file));
    assert_eq!(project.tool(Tool::Helm, "history argo -n gitops -o json").matches("revision").count(), 1);
    assert_eq!(project.tool(Tool::Kubectl, "get applications -A -o name"), "application.argoproj.io/apps\n");

    let read = |name: &str| project.read(&format!("{FOLDER}/{name}"));
    assert!(read("patches/all.yaml").contains("hunter2") && read(".gitignore").contains("/patches/all.yaml"));
    assert_eq!(project.mode(&format!("{FOLDER}/patches/all.yaml")), 0o600);
    assert!(read("adopted.yaml").contains("replicas: 2") && !read("patches/all.yaml").contains("192.168.1.12"));
    assert!(["name: data", "dummy0", "enp1s0"].iter().all(|it| read("patches/node-two.yaml").contains(it)));
    project.run("status --sandbox").exits(0);
    for (flag, inherits) in [("--sandbox", true), ("", false)] {
        project.run(&format!("render --out rendered --secrets secrets.yaml {flag}")).exits(0);
        assert_eq!(project.read("rendered/two.yaml").contains("hunter2"), inherits, "{flag}");
    }

    // In a fleet, an edit in the folder is a change that the gate has not seen.
    let (index, path) = (read("adopted.yaml"), format!("{FOLDER}/adopted.yaml"));
    let work = || {
        project.run("plan -f fleet.yaml --sandbox -o json").exits(0).json()["waves"][0]["clusters"][0]["work"].take()
    };
    project.fleet("{lab: {}}", "[{clusters: [lab]}]");
    project.run("rollout -f fleet.yaml --sandbox --yes --timeout 1m").exits(0);
    assert_ne!(work(), "gate");
    project.write(&path, format!("{index}leftAlone: [cilium]\n"));
    assert_eq!(work(), "gate");
    project.write(&path, index.replace("clusterId:", "clusterId: of-another-one #"));
    project.run("plan --sandbox").exits(1).says("is from another adoption");
    project.write(&path, index);

    project.variables.clear();
    project.run("export --sandbox --out out").exits(0);
    assert!(
        ["secrets.yaml", "talosconfig", "one.yaml", "two.yaml"]
            .iter()
            .all(|it| project.mode(&format!("out/{it}")) == 0o600)
    );
    project.tool(Tool::Talosctl, "gen config home https://192.168.1.11:6443 --with-secrets out/secrets.yaml -o again");
    project.tool(Tool::Talosctl, "validate --mode metal --config out/two.yaml");
    project
        .try_tool(Tool::Talosctl, "--talosconfig out/talosconfig apply-config --dry-run -f out/one.yaml")
        .says("No changes");
    assert_eq!(project.read("out/.gitignore"), "*\n");
    project.write("patches/two.yaml", "mine");
    project.run("export --sandbox --out patches").exits(1).says("two.yaml exists");
    project.write("secrets.yaml", project.read("other.yaml"));
    project.run("export --sandbox --out .").exits(1).says("is no export of this cluster");

    std::fs::rename(project.path(FOLDER), project.path("lost")).unwrap();
    project.run("plan --sandbox").exits(1).says("the cluster was adopted, and");
    std::fs::rename(project.path("lost"), project.path(FOLDER)).unwrap();
    project.run("sandbox fault kill-node two").exits(0);
    project.run("export --sandbox --out sick").exits(0).says("two does not answer");
    assert!(project.read("sick/two.yaml").contains("hunter2"));
    std::fs::remove_file(project.path(STATE)).unwrap();
    project.run(&adopt("out/secrets.yaml")).exits(1).says("node two: it cannot be reached");
    assert!(!project.path(STATE).exists());
}

#[test]
fn a_file_that_gives_no_secrets_is_refused_with_its_cause() {
    let project = Project::with("");
    std::fs::File::create(project.path("huge")).unwrap().set_len((64 << 20) + 1).unwrap();
    project.run("adopt --secrets huge").exits(2).says("larger than the limit of 64 MiB");
    for (text, cause) in [
        (
            r#"{"version": 4, "resources": [{"instances": [{"attributes": {"id": "1"}}]}]}"#,
            "no `talos_machine_secrets`",
        ),
        (r#"{"version": 4, "resources": [{"instances": "hunter2"#, "damaged near line 1"),
        (r#"{"encrypted_data": "hunter2", "encryption_version": "v0"}"#, "the state is encrypted"),
        (r#"{"terraform_version": "1.9.0", "values": {}}"#, "terraform state pull"),
        ("password: hunter2: x", "is not a secrets.yaml"),
    ] {
        project.write("given", text);
        project.run("adopt --secrets given").exits(2).says(cause).hides("hunter2");
    }
    project.tool(Tool::Talosctl, "gen secrets");
    for provider in ["oci", "azure"] {
        project.run(&format!("adopt --secrets secrets.yaml --provider {provider}")).exits(1).says("adopted as `metal`");
    }
}

#[test]
fn the_end_of_a_rehearsal_leaves_the_folder_of_the_real_cluster() {
    let (project, index) = (Project::with(SMALL), "adopted/hetzner/lab/adopted.yaml");
    project.write(index, "clusterId: the-real-one\n");
    project.run("up --sandbox --yes --until infrastructure").exits(0);
    project.run("down --sandbox --yes").exits(0);
    assert!(project.path(index).exists());
}

#[test]
fn a_pool_may_name_its_first_nodes() {
    let project = Project::with(
        "controlPlane: {count: 1, names: [boss]}\nworkers: {web: {count: 3, names: [a, lab-web-3]}}\n\
         nodes: {lab-web-1: {labels: {rack: upper}}}\n",
    );
    let files = project.run("render --out out").exits(0).stdout;
    assert_eq!(files, "out/boss.yaml\nout/a.yaml\nout/lab-web-3.yaml\nout/lab-web-4.yaml\n");
    assert!(project.read("out/a.yaml").contains("rack: upper"));
    project.edit("controlPlane: {count: 1, names: [a]}\nworkers: {web: {names: [a]}}\n");
    project.run("validate").exits(2).says("two nodes have the name a");
}
