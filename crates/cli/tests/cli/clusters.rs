//! Whole clusters, judged by the real kubectl, helm, talosctl and Gitea.

use serde_json::{Value, json};
use talos_cloud_sandbox::Gitea;
use talos_cloud_tools::Tool::{Helm, Kubectl, Talosctl};

use crate::project::{Project, SMALL, STATE};

fn releases(project: &Project) -> Vec<String> {
    let list: Vec<Value> = serde_json::from_str(&project.tool(Helm, "list -A -o json")).unwrap();
    let word = |release: &Value, key: &str| release[key].as_str().unwrap().to_owned();
    list.iter().map(|release| ["chart", "revision", "status"].map(|key| word(release, key)).join(" ")).collect()
}

fn hetzner_requests(project: &Project) -> usize {
    project.requests().iter().filter(|request| request["service"] == "hetzner").count()
}

#[test]
fn from_no_file_to_argo_cd_and_back() {
    let project = Project::empty();
    let events = project.run("up --provider hetzner --sandbox --yes -o json").exits(0).events();
    assert_eq!((&events[0]["event"], &events.last().unwrap()["ok"]), (&json!("plan"), &json!(true)));
    assert!(events.iter().all(|event| event["sandbox"] == true));
    let at = |kind: &str, name: &str, state: &str| {
        events
            .iter()
            .position(|event| event["kind"] == kind && event["name"] == name && event["state"] == state)
            .unwrap()
    };
    let order = [
        at("kubernetes", "API", "done"),
        at("release", "hcloud-cloud-controller-manager", "started"),
        at("kubernetes", "nodes", "done"),
        at("release", "argocd", "started"),
        at("kubernetes", "API servers", "done"),
    ];
    assert!(order.is_sorted(), "{order:?}");
    let sent = |call: &str| {
        project.requests().iter().filter(|request| request["path"].as_str().unwrap().ends_with(call)).count()
    };
    assert_eq!((sent("/Bootstrap"), sent("/ApplyConfiguration")), (1, 3));

    project.fetch_credentials();
    let servers = project.tool(Kubectl, "-n kube-system get pods -l k8s-app=kube-apiserver --no-headers");
    assert_eq!(servers.matches(" 1/1 ").count(), 3, "{servers}");
    let nodes = project.tool(Kubectl, "get nodes --no-headers");
    assert_eq!(nodes.lines().filter(|line| line.contains(" Ready ")).count(), 6, "{nodes}");
    let workloads = project.tool(Kubectl, "-n argocd get deployments,statefulsets --no-headers");
    assert!(workloads.contains("argocd-server") && workloads.lines().all(|line| line.contains(" 1/1 ")), "{workloads}");
    assert_eq!(releases(&project), ["argo-cd-10.1.1 1 deployed", "hcloud-cloud-controller-manager-1.35.0 1 deployed"]);
    assert_ne!(
        project.tool(Kubectl, "-n argocd get secret argocd-initial-admin-secret -o jsonpath={.data.password}"),
        ""
    );

    assert!(!project.tool(Helm, "get hooks argocd -n argocd").contains("redis-secret-init"));
    // Client-side apply keeps a copy in an annotation, which cannot hold the real CRD.
    assert!(!project.tool(Kubectl, "get crd applicationsets.argoproj.io -o yaml").contains("last-applied"));

    assert_ne!(project.run("kubeconfig --sandbox").exits(0).stdout, project.read("kubeconfig"));
    assert!(project.run("status --sandbox").exits(0).stdout.contains("every authority is valid until 20"));
    let status = project.run("status --sandbox -o json").exits(0).json();
    assert_eq!(status["etcdMembers"], json!(["demo-cp-1", "demo-cp-2", "demo-cp-3"]));
    assert_eq!(status["certificates"].as_array().unwrap().len(), 4);
    for node in status["nodes"].as_array().unwrap() {
        assert_eq!(
            (&node["ready"], &node["talosVersion"], &node["kubernetesVersion"]),
            (&json!(true), &json!("v1.14.0"), &json!("v1.36.3"))
        );
        let config = project.tool(
            Talosctl,
            &format!("-n {} get machineconfig v1alpha1 -o yaml", node["privateAddress"].as_str().unwrap()),
        );
        assert!(config.contains(node["name"].as_str().unwrap()));
    }

    let versions = || project.tool(Kubectl, "get secrets,deployments -A -o jsonpath={..metadata.resourceVersion}");
    let (writes, requests, before) = (project.writes(), hetzner_requests(&project), versions());
    let summary = project.run("up --sandbox").exits(0).says("no changes").stdout;
    assert!(summary.contains("port-forward service/argocd-server"), "{summary}");
    assert!(hetzner_requests(&project) - requests <= 25);
    assert_eq!((project.writes(), versions()), (writes, before));
    project.run("plan --sandbox --check").exits(0);

    // A sick cluster can be looked at, planned for and deleted, and a wait for it ends with its cause.
    project.run("sandbox fault kill-node demo-general-2").exits(0);
    let status = project.run("status --sandbox -o json").exits(1).json();
    let sick: Vec<_> = status["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["ready"] == false)
        .map(|node| &node["name"])
        .collect();
    assert_eq!(sick, ["demo-general-2"]);
    project.run("plan --sandbox").exits(0).says("the config of demo-general-2 could not be compared");
    project
        .run("up --sandbox --until talos --timeout 2s")
        .exits(1)
        .says("demo-general-2 does not answer")
        .says("`replace demo-general-2`");

    // Nothing inside the cluster is asked to leave, so neither etcd nor a finalizer can hold `down` up.
    project.tool(Kubectl, r#"patch namespace argocd -p '{"metadata": {"finalizers": ["example.com/never"]}}'"#);
    let calls = || project.requests().iter().filter(|request| request["service"] == "talos").count();
    let before = (project.writes(), calls());
    project.run("down --sandbox").exits(1).says("demo-general-3").says("add --yes");
    assert_eq!(project.writes(), before.0);
    project.run("down --sandbox --yes --images").exits(0);
    assert_eq!((project.inventory(), calls()), (Vec::new(), before.1));
}

#[tokio::test]
async fn older_versions_the_other_ways_of_delivery_and_a_private_repository() {
    let gitea = Gitea::start().await.unwrap();
    let commit = gitea.commit("clusters/lab/namespace.yaml", "apiVersion: v1\nkind: Namespace\n").await.unwrap();
    let file = |admin: &str, replicas: u8| {
        format!(
            "talos:
  version: 1.12.6
  patches: [{{machine: {{registries: {{config: {{r.example.com: {{auth: {{username: u, password: planted-in-patch}}}}}}}}}}}}]
controlPlane: {{count: 1, configDelivery: userData}}
workers:
  arm: {{count: 1, type: cax11, configDelivery: api, labels: {{node-role.kubernetes.io/worker: '', tier: web}}}}
  db: {{count: 1, taints: ['dedicated=db:NoSchedule']}}
network: {{adminCidrs: [{admin}]}}
endpoint: {{host: api.example.com}}
argocd:
  chartVersion: v7.7.16
  values: {{repoServer: {{replicas: {replicas}}}}}
  repository: {{url: '{}', username: {}, password: {{env: GIT_TOKEN}}, path: clusters/lab}}
",
            gitea.url, gitea.username
        )
    };
    let mut project = Project::with(&file("192.0.2.0/28", 1));
    project.variables.insert("GIT_TOKEN".to_owned(), gitea.token.clone());
    let run = project
        .run("up --sandbox --yes -v")
        .exits(0)
        .hides(&gitea.token)
        .hides("planted-in-patch")
        .hides("PRIVATE KEY");
    let secrets = &serde_json::from_str::<Value>(&project.read(STATE)).unwrap()["secrets"];
    let run = run
        .hides(secrets["trustdinfo"]["token"].as_str().unwrap())
        .hides(secrets["certs"]["os"]["key"].as_str().unwrap());
    assert!(run.stdout.contains(&format!("Synced, Healthy at {}", &commit[..12])), "{}", run.stdout);
    assert!(run.stdout.contains("api.example.com AAAA 2001:db8:"), "{}", run.stdout);

    project.write("kubeconfig", "apiVersion: v1\nkind: Config\ncontexts: [{name: mine, context: {cluster: mine}}]\n");
    project.run("kubeconfig --sandbox --merge kubeconfig").exits(0);
    assert_eq!(project.mode("kubeconfig"), 0o600);
    assert_eq!(project.tool(Kubectl, "config get-contexts -o name"), "admin@sandbox-lab\nmine\n");
    let selector = "node-role.kubernetes.io/worker,tier=web,kubernetes.io/arch=arm64";
    assert_eq!(project.tool(Kubectl, &format!("get nodes -l {selector} -o name")), "node/lab-arm-1\n");
    assert_eq!(project.tool(Kubectl, "get node lab-db-1 -o jsonpath={.spec.taints[*].key}"), "dedicated");
    assert!(!project.tool(Helm, "get all argocd -n argocd").contains(&gitea.token));

    // From a new address the firewall is mended first. New values upgrade the release and keep the Redis password.
    let redis = || project.tool(Kubectl, "-n argocd get secret argocd-redis -o jsonpath={.data.auth}");
    let password = redis();
    project.edit(&file("192.0.2.99", 2));
    project.run("up --sandbox --yes").exits(0).says("~ firewall");
    assert_eq!((&releases(&project)[0][..], redis()), ("argo-cd-7.7.16 2 deployed", password));
    assert_eq!(project.tool(Kubectl, "-n argocd get deployment argocd-repo-server -o jsonpath={.spec.replicas}"), "2");

    project.tool(
        Kubectl,
        "-n argocd annotate deployment argocd-server argocd.argoproj.io/tracking-id=argocd:apps/Deployment:x",
    );
    project.edit(&file("192.0.2.99", 3));
    project.run("up --sandbox").exits(0).says("no changes");
    assert_eq!(releases(&project)[0], "argo-cd-7.7.16 2 deployed");

    project.edit(&file("192.0.2.99", 3).replace("path:", "revision: gone, path:"));
    project.run("up --sandbox --yes").exits(1).says("Argo CD says: Failed to load target state");

    project.edit(&file("192.0.2.99", 3).replace("planted-in-patch", "planted-again"));
    let plan = project.run("plan --sandbox --check").exits(3).hides("planted").stdout;
    assert!(plan.contains("auth.password: (hidden) -> (hidden)"), "{plan}");
}

#[test]
fn one_node_runs_everything_and_keeps_the_versions_that_it_was_created_with() {
    let project = Project::with(&format!("{SMALL}talos: {{version: v1.13.9}}\nkubernetes: {{version: 1.34.3}}"));
    project.run("up --sandbox --yes --until talos").exits(0);
    project.run("status --sandbox").exits(1);

    project.edit(SMALL);
    project.run("up --sandbox --yes").exits(0);
    let node = &project.run("status --sandbox -o json").exits(0).json()["nodes"][0];
    assert_eq!((&node["talosVersion"], &node["kubernetesVersion"]), (&json!("v1.13.9"), &json!("v1.34.3")));

    project.edit(&format!("{SMALL}endpoint: {{host: api.example.com}}"));
    project.run("up --sandbox --yes").exits(0).says("cluster.apiServer.certSANs");
    project.run("plan --sandbox --check").exits(0);
}
