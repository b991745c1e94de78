//! Add-ons: what `validate` refuses, what they put into configs, and one cluster's life with them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use talos_cloud_tools::Tool::{Helm, Kubectl, Talosctl};

use crate::project::{Project, SMALL, STATE};

const DUAL_STACK: &str =
    "network: {podSubnets: [10.244.0.0/16, 'fd00:10:244::/56'], serviceSubnets: [10.96.0.0/12, 'fd00:10:96::/112']}\n";
const PUBLISHED: &str = "repository: 'https://charts.example.com', version: 1.0.0";

#[test]
fn mistakes_are_refused_with_their_place() {
    let cycle = format!("charts: {{a: {{{PUBLISHED}, after: [b]}}, b: {{{PUBLISHED}, after: [a]}}}}");
    let levels = format!(
        "charts: {{a: {{{PUBLISHED}, podSecurity: privileged}}, b: {{{PUBLISHED}, namespace: a, podSecurity: baseline}}}}"
    );
    let cases = [
        ("cilium: {wireGard: true}", "did you mean `wireGuard`?"),
        ("cilium: 1.20.0", "true, false or a mapping"),
        ("cilium: {version: 1.20.0, chart: talos-cloud.yaml}", "not both"),
        ("cilium: {chart: gone}", "there is no chart at gone"),
        ("cilium: {after: [csi]}", "cilium after csi after cloudController after cilium"),
        ("cilium: {nativeRouting: true}", "inside the network"),
        ("csi: {after: [cillium]}", "did you mean `cilium`?"),
        ("csi: {after: [argocd]}", "Argo CD comes last"),
        ("csi: true, cloudController: false", "`csi` needs `cloudController`"),
        (&cycle, "a after b after a"),
        (&levels, "another `podSecurity`"),
        ("charts: {csi: {chart: .}}", "another add-on has the name `csi`"),
        ("charts: {My_Chart: {chart: .}}", "lower-case"),
        ("charts: {a: {repository: 'oci://r.example.com'}}", "needs `repository` and `version`"),
        ("charts: {a: {repository: 'http://example.com', version: 1.0.0}}", "expected an https:// URL"),
        ("manifests: {a: {urls: ['https://u:planted@example.com/a.yaml']}}", "credentials"),
        ("manifests: {a: {paths: [gone.yaml]}}", "cannot read gone.yaml"),
        ("manifests: {a: {}}", "`paths` or `urls`"),
    ];
    let project = Project::empty();
    for (keys, words) in cases {
        project.edit(&format!("addons: {{{keys}}}"));
        let run = project.run("validate").exits(2).says(words).says("talos-cloud.yaml:4:").hides("planted");
        assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
    }
    let with_patch = |patch| format!("addons: {{cilium: true}}\ntalos: {{patches: [{patch}]}}");
    let native = "addons: {cilium: {nativeRouting: true}}\n";
    for (keys, provider, words) in [
        (with_patch("{machine: {features: {kubePrism: {enabled: false}}}}"), "hetzner", "KubePrism"),
        (with_patch("{cluster: {network: {cni: {name: flannel}}}}"), "hetzner", "another CNI"),
        (
            with_patch("{machine: {features: {kubePrism: {port: 7446}}}}").replace("talos:", "controlPlane:"),
            "hetzner",
            "another KubePrism port",
        ),
        (
            format!(
                "{native}network: {{podSubnets: [10.0.128.0/17]}}\ntalos: {{patches: [{{cluster: {{network: {{podSubnets: [10.0.64.0/18]}}}}}}]}}"
            ),
            "hetzner",
            "not in a patch",
        ),
        (DUAL_STACK.to_owned(), "hetzner", "`addons.cilium`"),
        (format!("{native}{}", DUAL_STACK.replace("10.244.0.0/16", "10.0.128.0/17")), "hetzner", "only IPv4"),
        (native.to_owned(), "libvirt", "not available on libvirt"),
    ] {
        project.edit(&keys);
        project.run(&format!("validate --provider {provider}")).exits(2).says(words);
    }
}

#[test]
fn every_provider_takes_cilium_with_dual_stack_and_goes_without_a_cloud_controller() {
    let project = Project::empty();
    for provider in ["hetzner", "oci", "azure", "libvirt"] {
        let render = |addons: &str| {
            project.edit(&format!("{SMALL}{DUAL_STACK}addons: {{cilium: true, {addons}}}"));
            project.run(&format!("render --provider {provider} --out {provider}")).exits(0);
            let path = project.path(&format!("{provider}/lab-cp-1.yaml"));
            project.tool(Talosctl, &format!("validate --mode cloud -c {provider}/lab-cp-1.yaml"));
            let text = std::fs::read_to_string(&path).unwrap();
            std::fs::remove_file(path).unwrap();
            text
        };
        let config = render("certificateApprover: true");
        for line in ["name: none", "rotate-server-certificates: \"true\"", "- os:reader", "fd00:10:244::/56"] {
            assert!(config.contains(line), "{provider} lacks {line}");
        }
        assert!(
            !["flannel", "inlineManifests", "extraManifests"].iter().any(|word| config.contains(word)),
            "{provider}"
        );
        assert_eq!(config.contains("externalCloudProvider"), provider != "libvirt");
        assert!(!render("cloudController: false").contains("externalCloudProvider"), "{provider}");
    }
}

const AGENT: &str = "apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: agent, image: agent, securityContext: {privileged: true}}]}
";
const WIDGET: &str = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, size: 1}";
const WIDGET_CRD: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  by: {{ .Values.by }}\n";

/// Helm has the status of a release's first revision in a label, and again in the record itself.
fn set_status(project: &Project, release: &str, status: &str) {
    let secret = format!("secret sh.helm.release.v1.{release}.v1 -n {release}");
    let packed = project.tool(Kubectl, &format!("get {secret} -o 'go-template={{{{base64decode .data.release}}}}'"));
    let mut record: Value = serde_json::from_reader(GzDecoder::new(&STANDARD.decode(packed).unwrap()[..])).unwrap();
    record["info"]["status"] = status.into();
    let data = json!({"release": STANDARD.encode(record.to_string())});
    let patch = json!({"metadata": {"labels": {"status": status}}, "stringData": data});
    project.tool(Kubectl, &format!("patch {secret} -p '{patch}'"));
}

fn file(kubernetes: &str, cilium: &str, csi: &str) -> String {
    format!(
        "controlPlane: {{count: 1}}\nworkers: {{general: {{count: 1}}}}\nkubernetes: {{version: {kubernetes}}}\n{DUAL_STACK}\
addons:
  cilium: {cilium}
  csi: {csi}
  certificateApprover: true
  charts:
    agent: {{chart: agent, podSecurity: privileged, after: [widgets]}}
    far: {{repository: 'oci://r.example.com/charts', name: other, version: v1.2.3, handOver: true}}
  manifests:
    widgets: {{paths: [widgets], urls: ['https://example.com/v1/all.yaml'], namespace: shop}}
"
    )
}

#[test]
fn add_ons_come_in_order_and_what_git_has_taken_over_is_never_put_back() {
    let cilium = "{wireGuard: true, serviceMonitors: true}";
    // Later files leave the form out, and keep it.
    let project = Project::with(&(file("1.36.2", cilium, "true") + "talos: {configContract: 1.14}"));
    project.write("agent/Chart.yaml", "{apiVersion: v2, name: agent, version: 0.1.0}");
    project.write("agent/templates/agent.yaml", AGENT);
    project.write("widgets/a.yaml", WIDGET);
    project.write("widgets/b.yaml", WIDGET_CRD);
    let up = "--timeout 2m up --sandbox --yes --until addons";
    let events = project.run(&format!("{up} -o json")).exits(0).events();
    let at = |(kind, name, state): (&str, &str, &str)| {
        events
            .iter()
            .position(|event| event["kind"] == kind && event["name"] == name && event["state"] == state)
            .unwrap()
    };
    let order = [
        ("kubernetes", "API", "done"),
        ("release", "prometheus-operator-crds", "done"),
        ("release", "cilium", "started"),
        ("release", "cilium", "done"),
        ("release", "hcloud-cloud-controller-manager", "started"),
        ("kubernetes", "nodes", "done"),
        ("manifests", "widgets", "started"),
        ("add-on", "widgets", "done"),
        ("release", "agent", "started"),
    ];
    assert!(order.map(at).is_sorted(), "{:?}", order.map(at));
    assert!(at(("add-on", "far", "started")) < at(("add-on", "hcloud-csi", "done")), "these need not take turns");

    project.fetch_credentials();
    let get = |what: &str, path: &str| project.tool(Kubectl, &format!("get {what} -o 'jsonpath={{{path}}}'"));
    let sets = get("daemonsets -n kube-system", "..items[*].metadata.name");
    assert_eq!(sets, "cilium hcloud-csi-node talos-cloud-controller-manager");
    let addresses = get("pods -n agent", "..podIPs[*].ip");
    assert!(addresses.starts_with("10.244.") && addresses.contains(" fd00:10:244:"), "{addresses}");
    let served = get("csr csr-serving-lab-general-1", ".status.conditions[0].type");
    assert_eq!((served, get("widget one -n shop", ".size")), ("Approved".to_owned(), "1".to_owned()));
    assert_eq!(get("widget one -n shop", ".metadata.managedFields[*].operation"), "Apply");
    let state: Value = serde_json::from_str(&project.read(STATE)).unwrap();
    assert_eq!([&state["versions"]["ciliumChart"], &state["configContract"]], [&json!("1.20.0"), &json!("1.14")]);
    let labels = format!("talos-cloud/cluster=lab,talos-cloud/cluster-id={}", state["id"].as_str().unwrap());
    assert_eq!(get("deployment hcloud-csi-controller -n kube-system", "..env[0].value"), labels);

    let versions = || get("secrets,namespaces,widgets -A", "..metadata.resourceVersion");
    let before = (project.writes(), versions());
    project.run(up).exits(0).says("no changes");
    assert_eq!((project.writes(), versions()), before);

    for (keys, words) in [
        (file("1.36.2", "false", "true").replace(DUAL_STACK, ""), "Talos would install Flannel beside"),
        (file("1.36.2", "{version: 1.18.2}", "false\n  cloudController: false"), "no longer initialise new nodes"),
        (
            file("1.36.2", cilium, "true") + "talos: {configContract: 1.12}",
            "has the 1.14 config form, and cannot change",
        ),
    ] {
        project.edit(&keys);
        let run = project.run(up).exits(1).says(words);
        assert_eq!(run.stderr.contains("a release of 1.19 first"), keys.contains("1.18.2"), "{}", run.stderr);
    }

    // Git moves Cilium on and does away with a release. Neither an upgrade nor new values undo that.
    project.tool(Kubectl, "-n kube-system set image daemonset/cilium cilium-agent=quay.io/cilium/cilium:v1.20.9");
    project.tool(Helm, "uninstall far -n far");
    project.write("git.yaml", WIDGET_CRD.replace("plural: widgets", "plural: widgets, singular: gadget"));
    project.tool(Kubectl, "apply --server-side --force-conflicts --field-manager argocd-controller -f git.yaml");
    project.write("widgets/b.yaml", WIDGET_CRD.replace("plural: widgets", "plural: widgets, singular: widget"));
    // A hand edit does not stand in the way of a release that is still ours, and nor do pods that stay old by design.
    project.tool(Kubectl, "-n agent set image daemonset/agent agent=edited");
    project.write("agent/templates/agent.yaml", AGENT.replace("image: agent", "image: newer"));
    project.write("widgets/a.yaml", WIDGET.replace("size: 1", "size: 2"));
    // Nor does a release that Helm 3 has installed, or one whose removal was cut off.
    project.write("old/Chart.yaml", "{apiVersion: v2, name: old, version: 0.1.0}");
    project.write("old/templates/map.yaml", SETTINGS);
    project.tool(Helm, "install old ./old -n old --create-namespace --server-side=false --set by=hand");
    project.tool(Helm, "install cut ./old -n cut --create-namespace --set by=hand");
    set_status(&project, "cut", "uninstalling");
    let inherited = "  charts:\n    old: {chart: old, values: {by: file}}\n    cut: {chart: old, values: {by: file}}\n";
    let label = "talos: {patches: [{apiVersion: v1alpha1, kind: KubeNodeConfig, labels: {tier: new}}]}";
    project.edit(
        &(file("1.36.3", "{handOver: true, values: {MTU: 1400}}", "false").replace("  charts:\n", inherited) + label),
    );
    project.run(up).exits(0).says("handed over as it is");
    assert_eq!(get("configmaps -A --field-selector metadata.name=settings", "..data.by"), "file file");
    assert_eq!(get("nodes -l tier=new", "..nodeInfo.kubeletVersion"), "v1.36.3 v1.36.3");
    assert_eq!(get("daemonset cilium -n kube-system", "..containers[0].image"), "quay.io/cilium/cilium:v1.20.9");
    assert_eq!(get("daemonsets -n kube-system", "..items[*].metadata.name"), sets);
    assert_eq!(get("crd widgets.example.com", ".spec.names.singular"), "gadget");
    assert_eq!(get("daemonset agent -n agent", ".spec..containers[0].image"), "newer");
    assert_eq!(
        (get("all,configmaps -n far -l app.kubernetes.io/managed-by", "..name"), get("widgets one -n shop", ".size")),
        (String::new(), "2".to_owned())
    );
    project.run("plan --sandbox --until addons --check").exits(0);
}
