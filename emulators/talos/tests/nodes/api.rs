//! Nodes before any bootstrap.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talos_cloud_emulator_world::{Effect, Fault, Firewall};
use talos_cloud_tools::Tool;

use crate::lab::{Lab, eventually, fails, id, prints, private_kubelet, until};

async fn configured(lab: &Lab, n: u64) {
    eventually("apid Running OK", async || lab.talosctl(n, "service").await).await;
}

#[tokio::test]
async fn maintenance_mode_differs_by_release_and_ends_with_a_config() {
    let lab = Lab::start().await;
    lab.config("cp.yaml", "controlplane", &[]).await;
    lab.config("new.yaml", "worker", &[json!({"machine": {"kubelet": {"image": "kubelet:v1.36.3"}}})]).await;
    lab.write("broken.yaml", "machine: {typo: 1}");
    for (n, version) in [(2, "v1.12.6"), (3, "v1.14.0")] {
        lab.boot(n, version, None);
        eventually("machine 1 maintenance true", async || lab.talosctl(n, "get machinestatus -i").await).await;
        prints(lab.talosctl(n, "get disks -i").await, "sda 1 80 GB");
        fails(lab.talosctl(n, "get machineconfig -i").await, "PermissionDenied");
        fails(lab.talosctl(n, "version").await, "certificate signed by unknown authority");
    }
    fails(lab.talosctl(2, "version -i").await, "Unimplemented desc = API is not implemented in maintenance mode");
    prints(lab.talosctl(3, "version -i").await, "v1.14.0");
    fails(lab.talosctl(2, "apply-config -i -f cp.yaml -m no-reboot").await, "code = Unimplemented");
    fails(lab.talosctl(2, "apply-config -i -f broken.yaml").await, "code = Unknown");
    fails(lab.talosctl(3, "apply-config -i -f broken.yaml").await, "code = InvalidArgument");
    fails(lab.talosctl(2, "apply-config -i -f new.yaml").await, "too new to be used with Talos 1.12.6");

    let writes = || lab.world.requests().iter().filter(|request| request.service == "talos" && request.write).count();
    let before = writes();
    prints(lab.talosctl(2, "apply-config -i -f cp.yaml --dry-run").await, "does not have a config yet");
    assert_eq!(writes(), before);
    for n in [2, 3] {
        lab.talosctl(n, "apply-config -i -f cp.yaml").await.unwrap();
        configured(&lab, n).await;
        assert!(lab.talosctl(n, "get disks -i").await.is_err());
    }
    assert_eq!(writes(), before + 2);
    prints(lab.talosctl(3, "get machinestatus").await, "booting false");
    prints(lab.talosctl(3, "get extensions").await, "schematic 376567988ad3");
    prints(lab.talosctl(3, "get machineconfig v1alpha1 -o yaml").await, "clusterName: lab");
    fails(lab.talosctl(3, "get machineconfig other").await, "doesn't exist");
    fails(lab.talosctl(3, "memory").await, "the sandbox does not emulate /machine.MachineService/Memory");
}

/// talosctl no longer calls this method, so the call is made by hand.
#[tokio::test]
async fn the_storage_service_lists_the_disk_and_a_config_ends_the_connection() {
    let lab = Lab::start().await;
    lab.config("cp.yaml", "controlplane", &[]).await;
    lab.boot(2, "v1.12.6", None);
    eventually("maintenance", async || lab.talosctl(2, "get machinestatus -i").await).await;
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let disks = async || {
        let request = client.post(format!("https://{}:50000/storage.StorageService/Disks", lab.address(2)));
        request.header("content-type", "application/grpc").body(vec![0; 5]).send().await?.text().await
    };
    assert!(disks().await.unwrap().contains("\u{1a}\u{8}/dev/sda"), "field 3 is the device's name");
    lab.talosctl(2, "apply-config -i -f cp.yaml").await.unwrap();
    configured(&lab, 2).await;
    assert!(disks().await.is_err());
}

#[tokio::test]
async fn user_data_may_be_encoded_and_if_invalid_leaves_no_api() {
    let lab = Lab::start().await;
    let config = lab.config("cp.yaml", "controlplane", &[]).await;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(config.as_bytes()).unwrap();
    lab.boot(2, "v1.14.0", Some(&config.replace("clusterName", "clusterNmae")));
    lab.boot(3, "v1.14.0", Some(&BASE64_STANDARD.encode(&config)));
    lab.boot(4, "v1.14.0", Some(&BASE64_STANDARD.encode(gzip.finish().unwrap())));
    configured(&lab, 3).await;
    configured(&lab, 4).await;
    fails(lab.talosctl(2, "get disks -i").await, "connection refused");
}

#[tokio::test]
async fn callers_need_a_client_certificate_with_a_strong_enough_role() {
    let lab = Lab::start().await;
    lab.boot(2, "v1.14.0", Some(&lab.config("cp.yaml", "controlplane", &[]).await));
    configured(&lab, 2).await;

    let secrets: Value = serde_saphyr::from_str(&lab.read("secrets.yaml")).unwrap();
    let pem = |part: &str| BASE64_STANDARD.decode(secrets["certs"]["os"][part].as_str().unwrap()).unwrap();
    let key = rcgen::KeyPair::try_from(pem::parse(pem("key")).unwrap().contents()).unwrap();
    let issuer = rcgen::Issuer::from_ca_cert_pem(std::str::from_utf8(&pem("crt")).unwrap(), key).unwrap();
    let act_as = |role: &str, usages: &[rcgen::ExtendedKeyUsagePurpose]| {
        let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.distinguished_name.push(rcgen::DnType::OrganizationName, role);
        params.extended_key_usages = usages.to_vec();
        let crt = BASE64_STANDARD.encode(params.signed_by(&key, &issuer).unwrap().pem());
        let key = BASE64_STANDARD.encode(key.serialize_pem());
        let context = json!({"ca": secrets["certs"]["os"]["crt"], "crt": crt, "key": key});
        lab.write("talosconfig", &json!({"context": "lab", "contexts": {"lab": context}}).to_string());
    };
    use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
    act_as("os:reader", &[ClientAuth]);
    prints(lab.talosctl(2, "version").await, "v1.14.0");
    for command in ["bootstrap", "kubeconfig -", "apply-config -f cp.yaml", "get machineconfig"] {
        fails(lab.talosctl(2, command).await, "not authorized");
    }
    for usages in [&[ClientAuth, ServerAuth][..], &[]] {
        act_as("os:admin", usages);
        fails(lab.talosctl(2, "version").await, "code = Unavailable");
    }
}

#[tokio::test]
async fn apply_modes_follow_the_release_and_a_reboot_keeps_the_config() {
    let lab = Lab::start().await;
    let config = lab.config("cp.yaml", "controlplane", &[]).await;
    lab.config("label.yaml", "controlplane", &[json!({"machine": {"nodeLabels": {"tried": "out"}}})]).await;
    lab.config("env.yaml", "controlplane", &[json!({"machine": {"env": {"https_proxy": "marker"}}})]).await;
    for (n, version) in [(2, "v1.13.9"), (3, "v1.14.0")] {
        lab.boot(n, version, Some(&config));
        configured(&lab, n).await;
    }
    let active = async |n| lab.talosctl(n, "get machineconfig v1alpha1 -o yaml").await;
    prints(lab.talosctl(2, "apply-config -f cp.yaml --dry-run").await, "No changes.");
    prints(lab.talosctl(2, "apply-config -f label.yaml --dry-run").await, "without a reboot");
    fails(lab.talosctl(2, "apply-config -f env.yaml -m no-reboot").await, "can't be applied in immediate mode");
    prints(lab.talosctl(2, "apply-config -f env.yaml").await, "with a reboot");
    eventually("marker", async || active(2).await).await;

    fails(lab.talosctl(3, "apply-config -f env.yaml -m reboot").await, "the REBOOT mode is not supported");
    prints(lab.talosctl(3, "apply-config -f env.yaml").await, "without a reboot");
    lab.talosctl(3, "apply-config -f label.yaml -m try --timeout 300ms").await.unwrap();
    eventually("marker", async || active(3).await).await;
    prints(lab.talosctl(3, "apply-config -f label.yaml -m staged").await, "Staged");
    prints(active(3).await, "marker");
    lab.change(3, |machine| machine.boots += 1);
    eventually("tried: out", async || active(3).await).await;
}

#[tokio::test]
async fn only_control_planes_forward_and_only_where_the_network_allows() {
    let lab = Lab::start().await;
    let config = lab.config("cp.yaml", "controlplane", &[]).await;
    // With a control plane's own address as their endpoint, workers find trustd at once.
    let direct = json!({"cluster": {"controlPlane": {"endpoint": "https://10.0.1.2:6443"}}});
    lab.boot(2, "v1.14.0", Some(&config));
    lab.boot(3, "v1.12.6", Some(&lab.config("direct.yaml", "worker", &[direct]).await));
    lab.boot(4, "v1.14.0", Some(&lab.config("worker.yaml", "worker", &[]).await));
    lab.balance(&[2]);
    configured(&lab, 3).await;

    prints(lab.talosctl_through(2, "10.0.1.3", "version").await, "v1.12.6");
    prints(lab.talosctl_through(2, "10.0.1.3", "get machinestatus").await, "10.0.1.3 runtime MachineStatus");
    fails(lab.talosctl_through(2, "203.0.113.3", "version").await, "dial tcp 203.0.113.3:50000: i/o timeout");
    fails(lab.talosctl_through(3, "10.0.1.2", "version").await, "PermissionDenied desc = no request forwarding");
    let both = lab.talosctl_through(2, "10.0.1.3,10.0.1.4", "service").await.unwrap_or_else(|text| text);
    assert!(
        both.contains("10.0.1.3 apid Running") && both.contains("10.0.1.4:50000: connect: connection refused"),
        "{both}"
    );

    eventually("cri Running", async || lab.talosctl(3, "service").await).await;
    fails(lab.talosctl(3, "bootstrap").await, "FailedPrecondition desc = bootstrap can only be performed on a control");
    fails(lab.talosctl(3, "etcd members").await, "member list is only available on control plane nodes");
    fails(lab.talosctl(3, "kubeconfig -").await, "kubeconfig is only available on control plane nodes");
}

#[tokio::test]
async fn services_say_what_they_wait_for() {
    let lab = Lab::start().await;
    let config = lab.config("cp.yaml", "controlplane", &[]).await;
    lab.boot(2, "v1.14.0", None);
    lab.change(2, |machine| machine.firewall = Some(Firewall { inbound: Vec::new(), outbound: Some(Vec::new()) }));
    eventually("", async || lab.talosctl(2, "apply-config -i -f cp.yaml").await).await;
    let services = eventually("cri Running", async || lab.talosctl(2, "service").await).await;
    assert_eq!(services.matches("Waiting for time sync").count(), 3, "{services}");
    prints(lab.talosctl(2, "get machinestatus -o yaml").await, "time is not synced");
    fails(lab.talosctl(2, "bootstrap").await, "FailedPrecondition desc = time is not in sync yet");

    let no_network = json!({"cluster": {"network": {"$patch": "delete"}}});
    let no_network = lab.config("bare.yaml", "controlplane", &[no_network]).await;
    lab.boot(3, "v1.14.0", Some(&no_network));
    lab.boot(4, "v1.13.9", Some(&no_network));
    eventually("cluster.network is not set", async || lab.talosctl(3, "service").await).await;
    eventually("kubelet Running OK", async || lab.talosctl(4, "service").await).await;

    let dummy = json!({"apiVersion": "v1alpha1", "kind": "DummyLinkConfig", "name": "dummy0"});
    lab.boot(5, "v1.14.0", Some(&lab.config("link.yaml", "controlplane", &[private_kubelet(), dummy]).await));
    eventually("no suitable node IP found", async || lab.talosctl(5, "service").await).await;
    assert!(lab.world.links(id(5))[1].addresses.is_empty());
    lab.write("cp.yaml", &config);
    lab.talosctl(5, "apply-config -f cp.yaml").await.unwrap();
    eventually("kubelet Running OK", async || lab.talosctl(5, "service").await).await;
}

#[tokio::test]
async fn a_call_whose_reply_is_lost_has_taken_effect() {
    let lab = Lab::start().await;
    lab.config("cp.yaml", "controlplane", &[]).await;
    lab.boot(2, "v1.14.0", None);
    eventually("maintenance", async || lab.talosctl(2, "get machinestatus -i").await).await;
    lab.world.arm(Fault { service: Some("talos".to_owned()), ..Fault::new(Effect::LoseReply) });
    fails(lab.talosctl(2, "apply-config -i -f cp.yaml").await, "code = Unavailable");
    configured(&lab, 2).await;

    lab.world.kill(id(2));
    until("silence", Result::is_err, async || lab.talosctl(2, "version").await).await.unwrap_err();
}

#[tokio::test]
async fn a_hundred_nodes_write_nothing_before_a_bootstrap() {
    let lab = Lab::start().await;
    let worker = lab.config("worker.yaml", "worker", &[]).await;
    (2..=100).for_each(|n| lab.boot(n, "v1.14.0", Some(&worker)));
    lab.boot(101, "v1.14.0", Some(&lab.config("cp.yaml", "controlplane", &[]).await));
    eventually("etcd Preparing", async || lab.talosctl(101, "service").await).await;
    assert!(!lab.path("nodes").exists());
}

#[tokio::test]
async fn any_version_of_the_argo_cd_chart_resolves() {
    let lab = Lab::start().await;
    for version in ["10.1.1", "7.7.16", "8.5.3"] {
        let command = format!("template argocd argo-cd --repo {} --version {version}", lab.nodes.chart_repository());
        prints(lab.run(Tool::Helm, &command).await, &format!("helm.sh/chart: argo-cd-{version}"));
    }
}
