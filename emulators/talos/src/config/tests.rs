use super::*;

/// Not a certificate, which nothing here would notice.
const PEM: &str = "eA==";

pub(crate) fn release(version: &str) -> Release {
    Release::parse(version).unwrap()
}

/// `machine` and `cluster` are further entries of those mappings, in flow style.
pub(crate) fn text(kind: &str, machine: &str, cluster: &str, documents: &[&str]) -> String {
    let key = if kind == "controlplane" { PEM } else { "''" };
    let documents: String =
        documents.iter().map(|fields| format!("---\n{{apiVersion: v1alpha1, {fields}}}\n")).collect();
    format!(
        "version: v1alpha1\nmachine: {{type: {kind}, ca: {{crt: {PEM}, key: {key}}}, {machine}}}\n\
         cluster: {{controlPlane: {{endpoint: 'https://api.example.com:6443'}}, {cluster}}}\n{documents}"
    )
}

pub(crate) fn parse(text: &str) -> Config {
    Config::parse(text.as_bytes(), &release("v1.14.0")).unwrap()
}

pub(crate) fn control_plane(machine: &str, cluster: &str) -> Config {
    parse(&text("controlplane", machine, cluster, &[]))
}

pub(crate) fn worker(machine: &str, cluster: &str) -> Config {
    parse(&text("worker", machine, cluster, &[]))
}

fn refusal(version: &str, text: &str) -> String {
    Config::parse(text.as_bytes(), &release(version))
        .and_then(|config| config.validate(&release(version), Mode::Cloud))
        .err()
        .map(|error| format!("{error:#}"))
        .unwrap_or_default()
}

#[test]
fn the_booted_release_decides_which_kubernetes_is_allowed() {
    let with = |version| text("worker", &format!("kubelet: {{image: 'kubelet:{version}'}}"), "", &[]);
    assert!(refusal("v1.12.6", &with("v1.36.3")).contains("1.36.3 is too new to be used with Talos 1.12.6"));
    assert_eq!(refusal("v1.13.9", &with("v1.36.3")), "");
    assert_eq!(refusal("v1.13.9", &with("v1.31.0")), "");
    assert!(refusal("v1.14.0", &with("v1.31.0")).contains("too old"));
}

#[test]
fn flannel_arguments_need_the_cni_to_be_named_flannel() {
    let with =
        |name| text("controlplane", "", &format!("network: {{cni: {{{name} flannel: {{extraArgs: [a]}}}}}}"), &[]);
    assert_eq!(refusal("v1.14.0", &with("name: flannel,")), "");
    assert!(refusal("v1.14.0", &with("")).contains("cni name should be one of"));
    assert!(refusal("v1.14.0", &with("name: none,")).contains(r#"should be empty for "none" CNI"#));
}

#[test]
fn a_worker_may_hold_no_ca_key() {
    let keys =
        text("controlplane", "", &format!("ca: {{crt: {PEM}, key: {PEM}}}"), &[]).replace("controlplane", "worker");
    let refusal = refusal("v1.14.0", &keys);
    assert!(
        refusal.contains("Talos API CA key is not allowed") && refusal.contains("Kubernetes API CA key is not allowed")
    );
}

#[test]
fn a_hostname_is_set_in_one_place() {
    let with = |machine, document| text("worker", machine, "", &[&format!("kind: HostnameConfig, {document}")]);
    assert_eq!(parse(&with("", "hostname: a, auto: off")).hostname().as_deref(), Some("a"));
    assert_eq!(refusal("v1.12.6", &with("", "hostname: a, auto: off")), "");
    assert!(refusal("v1.12.6", &with("", "hostname: a, auto: stable")).contains("cannot be set at the same time"));
    assert!(
        refusal("v1.12.6", &with("network: {hostname: a}", "auto: stable")).contains("static hostname is already set")
    );
}

#[test]
fn unknown_keys_and_documents_of_later_releases_are_refused() {
    assert!(refusal("v1.14.0", &text("worker", "kublet: {}", "", &[])).contains(".machine.kublet"));
    let later = text("worker", "", "", &["kind: SysctlConfig"]);
    assert!(refusal("v1.13.9", &later).contains("not registered"));
    assert_eq!(refusal("v1.14.0", &later), "");
}

#[test]
fn nocloud_decodes_no_base64_and_metal_reads_no_user_data() {
    let unpacked = |text, platform| unpack_user_data(text, platform).unwrap();
    assert_eq!(unpacked(PEM, "hcloud").unwrap(), b"x");
    assert_eq!(unpacked(PEM, "nocloud").unwrap(), PEM.as_bytes());
    assert_eq!((unpacked("#cloud-config\na: b", "nocloud"), unpacked("a: b", "metal")), (None, None));
}

#[test]
fn a_user_volume_needs_a_selector_and_a_size() {
    let with = |rules| text("worker", "", "", &[&format!("kind: UserVolumeConfig, name: a, provisioning: {rules}")]);
    assert_eq!(refusal("v1.12.6", &with("{diskSelector: {match: 'true'}, minSize: 1GiB}")), "");
    assert!(refusal("v1.12.6", &with("{diskSelector: {match: 'true'}}")).contains("min size or max size is required"));
    assert!(refusal("v1.12.6", &with("{minSize: 1GiB}")).contains("disk selector is required"));
}

#[test]
fn only_some_changes_need_a_reboot() {
    let before = worker("", "");
    assert!(!before.needs_reboot_to_become(&worker("nodeLabels: {a: b}", "clusterName: other")));
    assert!(!before.needs_reboot_to_become(&worker("time: {servers: [ntp.example.com]}", "")));
    assert!(before.needs_reboot_to_become(&worker("env: {A: b}", "")));
}

#[test]
fn shared_addresses_routes_kubespan_extensions_and_encryption_are_checked() {
    let state = |keys| format!("kind: VolumeConfig, name: STATE, encryption: {{provider: luks2, keys: [{keys}]}}");
    let cases = [
        ("kind: HCloudVIPConfig, name: 10.0.1.9, link: eth1".to_owned(), "apiToken must be specified"),
        ("kind: LinkConfig, name: eth1, routes: [{destination: 0.0.0.0/0}]".to_owned(), "must be a valid IP prefix"),
        ("kind: ExtensionServiceConfig, name: tailscale".to_owned(), "no config files found"),
        (state(""), "encryption keys are required"),
        (state("{nodeID: {}}, {tpm: {}}"), "duplicate key slot 0"),
        (state("{slot: 1}"), "key type must be specified for slot 1"),
        (state("{nodeID: {}, lockToState: true}"), "state-locked key is not allowed"),
    ];
    for (document, expected) in cases {
        assert!(refusal("v1.12.6", &text("worker", "", "", &[&document])).contains(expected), "{document}");
    }
    let kubespan = |cluster| refusal("v1.12.6", &text("worker", "network: {kubespan: {enabled: true}}", cluster, &[]));
    assert!(kubespan("id: a, secret: b").contains(".cluster.discovery should be enabled"));
    assert_eq!(kubespan("id: a, secret: b, discovery: {enabled: true}"), "");
}

#[test]
fn a_document_of_1_14_stands_for_its_section_and_is_refused_beside_it() {
    let kubelet = "kind: KubeletConfig, image: 'kubelet:v1.35.0'";
    let with = |machine, document| text("worker", machine, "", &[document]);
    assert_eq!(parse(&with("", kubelet)).image("kubelet", &release("v1.14.0")), "kubelet:v1.35.0");
    assert_eq!(refusal("v1.14.0", &with("", kubelet)), "");
    assert!(refusal("v1.13.9", &with("", kubelet)).contains("not registered"));
    for (machine, document, expected) in [
        ("kubelet: {}", kubelet, ".machine.kubelet is already set"),
        ("nodeTaints: {}", "kind: KubeNodeConfig", ".machine.nodeTaints is already set"),
        ("", "kind: KubeletConfig, extraMounts: []", "unknown keys found"),
        ("", "kind: KubeCoreDNSConfig", "only allowed on control plane machines"),
        ("", "kind: KubeNetworkConfig, podSubnets: ['fd00::/96']", "per-node pod CIDR mask size /64"),
    ] {
        assert!(refusal("v1.14.0", &with(machine, document)).contains(expected), "{document}");
    }
}
