use std::time::Duration;

use base64::prelude::*;
use serde_json::Value as Json;
use talos_cloud_core::spec::Host;
use talos_cloud_talos::{Secrets, kubeconfig, merge_kubeconfig, merge_talosconfig, talosconfig};
use time::OffsetDateTime;
use x509_parser::prelude::{X509Certificate, parse_x509_pem};

use crate::cluster::{Cluster, ROLES, SECRETS, V1_12, documents, text};
use crate::judge::same_values;
use crate::talosctl::Talosctl;

const YEAR: Duration = Duration::from_hours(365 * 24);

fn ours() -> String {
    SECRETS.to_yaml().unwrap().expose().to_owned()
}

fn decoded(value: &Json) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

fn inspect<T>(pem: &str, look: impl FnOnce(X509Certificate<'_>) -> T) -> T {
    look(parse_x509_pem(pem.as_bytes()).unwrap().1.parse_x509().unwrap())
}

/// What a certificate is and may do, without what is random in it.
fn profile(pem: &str) -> String {
    inspect(pem, |certificate| {
        let usage = certificate.key_usage().unwrap().unwrap().value;
        let extended = certificate.extended_key_usage().unwrap().unwrap().value;
        let (subject, issuer, key) = (certificate.subject(), certificate.issuer(), &certificate.public_key().algorithm);
        format!("{subject} by {issuer}, {key:?}, CA {}, {usage}, {extended:?}", certificate.is_ca())
    })
}

#[test]
fn talosctl_s_bundle_is_read_and_written_back_and_ours_is_like_it() {
    let talosctl = Talosctl::new();
    talosctl.run(&["gen", "secrets", "-o", "secrets.yaml"]).unwrap();
    let theirs = talosctl.read("secrets.yaml");
    let secrets = Secrets::from_yaml("secrets.yaml", &theirs).unwrap();
    same_values(secrets.to_yaml().unwrap().expose(), &theirs).unwrap();

    let config = Cluster { secrets: secrets.clone(), ..Cluster::on(V1_12) }.control_plane(&[]).unwrap();
    talosctl.validate(&text(&config), "cloud").unwrap();
    secrets.kubernetes_admin(YEAR).unwrap();
    secrets.talos_admin(YEAR).unwrap();

    let [ours, theirs] = [ours(), theirs].map(|text| documents(&text).remove(0)["certs"].take());
    for (name, pair) in theirs.as_object().unwrap() {
        let label = |pair: &Json| decoded(&pair["key"]).lines().next().unwrap().to_owned();
        assert_eq!(label(&ours[name]), label(pair));
        if name != "k8sserviceaccount" {
            assert_eq!(profile(&decoded(&ours[name]["crt"])), profile(&decoded(&pair["crt"])));
        }
    }
}

#[test]
fn talosctl_signs_with_our_bundle_and_recovers_it_from_our_config() {
    let talosctl = Talosctl::new();
    talosctl.generate(&ours());
    let theirs = documents(&talosctl.read("talosconfig")).remove(0)["contexts"]["demo"].take();
    let admin = SECRETS.talos_admin(YEAR).unwrap();
    assert_eq!(decoded(&theirs["ca"]), admin.ca);
    assert_eq!(profile(&decoded(&theirs["crt"])), profile(&admin.certificate));

    talosctl.write("ours.yaml", &text(&Cluster::on(V1_12).control_plane(&[]).unwrap()));
    talosctl.run(&["gen", "secrets", "--from-controlplane-config", "ours.yaml", "-o", "recovered.yaml"]).unwrap();
    same_values(&ours(), &talosctl.read("recovered.yaml")).unwrap();
}

#[test]
fn a_bundle_survives_state_and_a_windows_editor() {
    let stored: Secrets = serde_json::from_value(serde_json::to_value(&*SECRETS).unwrap()).unwrap();
    let edited = Secrets::from_yaml("secrets.yaml", &format!("\u{feff}{}", ours().replace('\n', "\r\n"))).unwrap();
    for secrets in [stored, edited] {
        assert_eq!(secrets.to_yaml().unwrap().expose(), ours());
    }
}

#[test]
fn a_damaged_bundle_is_refused_with_its_place_and_no_secret() {
    let bundle = documents(&ours()).remove(0);
    let value = |pointer| bundle.pointer(pointer).unwrap().as_str().unwrap();
    for (old, new, expected) in [
        (value("/certs/k8s/key"), value("/certs/etcd/key"), "`certs.k8s`: `key` does not belong to `crt`"),
        (value("/certs/os/crt"), &value("/certs/os/crt")[..80], "`certs.os`: `crt` is not base64 of a certificate"),
        (value("/trustdinfo/token"), "", "`trustdinfo.token`: it is missing"),
        (value("/cluster/secret"), "\"unclosed", "cannot be read as YAML"),
    ] {
        let error = Secrets::from_yaml("secrets.yaml", &ours().replace(old, new)).unwrap_err();
        assert!(error.message().contains(expected) && error.place().is_some(), "{error}");
        assert!(!error.to_string().contains("LS0t"), "{error}");
    }
}

#[test]
fn pitfall_38_credentials_are_issued_afresh_and_expiry_is_known() {
    let now = OffsetDateTime::now_utc();
    let (first, second) = (SECRETS.kubernetes_admin(YEAR).unwrap(), SECRETS.kubernetes_admin(YEAR).unwrap());
    assert_ne!(first.key.expose(), second.key.expose());
    assert_eq!((first.expires - now + time::Duration::HOUR).whole_days(), 365);
    inspect(&first.certificate, |certificate| {
        assert_eq!(certificate.subject().to_string(), "O=system:masters, CN=admin");
        assert_eq!(certificate.validity().not_after.to_datetime(), first.expires);
        assert!(certificate.validity().not_before.to_datetime() < now - time::Duration::HOUR, "clocks may be behind");
    });

    let authorities = SECRETS.authorities();
    assert_eq!(
        Vec::from_iter(authorities.iter().map(|(name, _)| *name)),
        ["talos", "kubernetes", "etcd", "aggregator"]
    );
    assert_eq!(SECRETS.talos_admin(100 * YEAR).unwrap().expires, authorities[0].1);
}

#[test]
fn pitfall_39_no_key_is_in_a_worker_s_config_or_in_debug_output() {
    let bundle = documents(&ours()).remove(0);
    let [control_plane, worker] = ROLES.map(|role| Cluster::on(V1_12).node(role, &[]).unwrap());
    let shown = format!("{} {:?} {control_plane:?} {:?}", text(&worker), *SECRETS, control_plane.to_yaml());
    let keys = bundle["certs"].as_object().unwrap().values().map(|pair| &pair["key"]);
    for key in keys.chain([&bundle["secrets"]["secretboxencryptionsecret"]]).map(|key| key.as_str().unwrap()) {
        assert!(text(&control_plane).contains(key) && !shown.contains(key));
    }
    assert!(!format!("{:?}", SECRETS.talos_admin(YEAR)).contains("PRIVATE KEY"));
}

#[test]
fn talosctl_reads_our_talosconfig_merged_into_its_own() {
    let talosctl = Talosctl::new();
    talosctl.generate(&ours());
    let nodes = ["192.0.2.1".parse().unwrap(), "2001:db8::1".parse().unwrap()];
    let file = talosconfig("007", &SECRETS.talos_admin(YEAR).unwrap(), &nodes.map(Host::Address), &nodes[..1]).unwrap();
    let merged = merge_talosconfig(&talosctl.read("talosconfig"), &file).unwrap();
    assert!(documents(merged.expose())[0]["contexts"]["demo"].is_object());

    talosctl.write("merged", merged.expose());
    let info =
        documents(&talosctl.run(&["--talosconfig", "merged", "config", "info", "-o", "json"]).unwrap()).remove(0);
    assert_eq!((&info["context"], &info["roles"][0]), (&"007".into(), &"os:admin".into()));
    assert_eq!(info["endpoints"], serde_json::json!(nodes));
}

#[test]
fn merging_a_kubeconfig_replaces_only_our_entries() {
    let file = |name, server| kubeconfig(name, &SECRETS.kubernetes_admin(YEAR).unwrap(), server, None).unwrap();
    let existing = merge_kubeconfig(file("demo", "https://old").expose(), &file("other", "https://other")).unwrap();
    let merged = merge_kubeconfig(existing.expose(), &file("demo", "https://new")).unwrap();
    let [existing, merged] = [existing, merged].map(|file| documents(file.expose()).remove(0));
    assert_eq!(merged["current-context"], "admin@demo");
    assert_eq!(merged["clusters"][1]["cluster"]["server"], "https://new");
    for list in ["clusters", "users", "contexts"] {
        assert_eq!((&merged[list][0], merged[list].as_array().unwrap().len()), (&existing[list][1], 2));
    }
    assert!(merge_kubeconfig("machine: {}", &file("demo", "https://new")).is_err());
}
