//! Registries, mirrors, and the versions of Kubernetes's images.

use serde_json::json;
use talos_cloud_tools::Tool;

use crate::offline::documents;
use crate::project::Project;

#[test]
fn registries_reach_every_node_and_talosctl_accepts_them() {
    let mut project = Project::with(
        "kubernetes: {version: 1.34.3, imageRepository: Registry.example.com:5000/k8s/}
workers: {old: {count: 1, kubeletVersion: v1.32.9}}
registries:
  Registry.example.com:5000: {username: puller, password: {env: PULL}}
  docker.io: {mirrors: ['https://mirror.example.com', 'http://10.0.0.9:5000/hub']}
",
    );
    project.run("render --out out").exits(0).says("the variable PULL is missing or empty");
    let password = "p: \"#{x}' \\ é";
    project.variables.insert("PULL".to_owned(), password.to_owned());
    project.run("render --out out").exits(0).hides(password);

    for node in ["cp-1", "old-1"] {
        let file = format!("out/lab-{node}.yaml");
        project.tool(Tool::Talosctl, &format!("validate -m cloud -c {file}"));
        let documents = documents(&project, &file);
        let of_kind = |kind: &str| documents.iter().find(|document| document["kind"] == kind).unwrap();
        assert_eq!(of_kind("RegistryAuthConfig")["name"], "registry.example.com:5000");
        assert_eq!(of_kind("RegistryAuthConfig")["password"], password);
        let mirrors = json!([{"url": "https://mirror.example.com/"}, {"url": "http://10.0.0.9:5000/hub"}]);
        assert_eq!(of_kind("RegistryMirrorConfig")["endpoints"], mirrors);
    }
    let [control_plane, worker] = ["cp", "old"].map(|pool| documents(&project, &format!("out/lab-{pool}-1.yaml")));
    assert_eq!(control_plane[0]["cluster"]["proxy"]["image"], "Registry.example.com:5000/k8s/kube-proxy:v1.34.3");
    assert_eq!(control_plane[0]["machine"]["kubelet"]["image"], "ghcr.io/siderolabs/kubelet:v1.34.3");
    assert_eq!(worker[0]["machine"]["kubelet"]["image"], "ghcr.io/siderolabs/kubelet:v1.32.9");
}

#[test]
fn mistakes_are_named_and_no_password_is_repeated() {
    for (keys, words) in [
        ("registries: {'https://docker.io': {}}", "named by its host"),
        ("registries: {docker.io: {password: hunter2}}", "a `username` and a `password`"),
        ("registries: {'*': {username: a, password: hunter2}}", "not to `*`"),
        ("registries: {docker.io: {mirrors: ['mirror.example.com:5000']}}", "starts with https://"),
        ("registries: {docker.io: {mirrors: ['https://a:hunter2@example.com']}}", "not in its URL"),
        ("kubernetes: {imageRepository: 'https://example.com/k8s'}", "a host and a path"),
        ("workers: {a: {kubeletVersion: 1.37.0}}", "takes kubelets from 1.33 to 1.36"),
        ("workers: {a: {kubeletVersion: 1.32.0}}", "takes kubelets from 1.33 to 1.36"),
        ("controlPlane: {kubeletVersion: 1.35.0}", "belongs to a worker pool"),
        ("workers: {a: {autoscale: {min: 0, max: 97}}}", "100 nodes and a load balancer do not fit"),
        ("workers: {a: {count: 1, autoscale: {min: 0, max: 3}}}", "not both"),
    ] {
        Project::with(keys).run("validate").exits(2).says(words).says("talos-cloud.yaml:4").hides("hunter2");
    }
}
