use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::cluster::{Cluster, V1_12, V1_13, V1_14, legacy, text};
use crate::judge::{Outcome, Trial, agree};
use crate::talosctl::Talosctl;

/// The name and text of each file in `tests/patches`.
pub fn cases() -> Vec<(String, String)> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/patches")).unwrap().map(Result::unwrap);
    let read = |file: fs::DirEntry| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap());
    let cases: Vec<_> = files.map(read).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn everyday_patches_give_talosctl_s_result_or_its_refusal() {
    for (name, patch) in cases() {
        let is_refused = name.starts_with("reject-");
        assert_eq!(agree([Trial::of(&[&patch])]) == [Outcome::Refused], is_refused, "{name}");
        for talos in [V1_13, V1_14] {
            assert_eq!(Cluster::on(talos).control_plane(&[&patch]).is_err(), is_refused, "{name}");
        }
    }
}

#[test]
fn a_bom_and_crlf_change_neither_result_nor_message() {
    let outcome = |patch: &str| {
        Cluster::on(V1_12).control_plane(&[patch]).map(|config| text(&config)).map_err(|error| error.to_string())
    };
    for (name, patch) in cases() {
        assert_eq!(outcome(&format!("\u{feff}{}", patch.replace('\n', "\r\n"))), outcome(&patch), "{name}");
    }
}

#[test]
fn awkward_strings_stay_text_through_talosctl() {
    #[rustfmt::skip]
    let pieces = [
        "", "a", " ", "\t", "\n", "\r", "\n---\n", "...", ": ", " #", "- ", "?", "'", "\"", "\\", "{", "]", ",", "&a", "*a",
        "!", "|", ">", "%", "@", "`", "~", "null", "yes", "true", "0", "0x", "7", "e3", ".", "_", ":", "30", "-", "<<", "=",
        "2026-01-02", "\0", "\x7f", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "é", "🦀",
    ];
    let mut strings: Vec<_> = pieces.iter().flat_map(|one| pieces.map(|other| format!("{one}{other}"))).collect();
    strings.push("long ".repeat(300));
    let escaped = |text: &str| text.chars().map(|letter| format!("\\U{:08x}", u32::from(letter))).collect::<String>();
    let quoted = BTreeSet::from_iter(strings.iter().map(|text| format!("\"{}\"", escaped(text))));
    let items: String = quoted.iter().map(|text| format!("{text}, ")).collect();
    let entries: String = quoted.iter().map(|text| format!("? {text} : {text}, ")).collect();
    let patch = format!("machine: {{env: {{{entries}}}, kubelet: {{extraConfig: {{a: [{items}]}}}}}}");

    // Escapes leave no doubt about the patch, so talosctl must read the same strings from our spelling of them.
    let talosctl = Talosctl::new();
    let [base, ours] = [&[][..], &[&*patch]].map(|patches| text(&Cluster::on(V1_12).control_plane(patches).unwrap()));
    let [expected, read] = [talosctl.patch(&base, &[patch]), talosctl.patch(&ours, &[])].map(Result::unwrap);
    // Go's order of keys is not total, so it varies from run to run.
    let [expected, read] = [&expected, &read].map(|text| BTreeSet::from_iter(text.lines()));
    assert_eq!(Vec::from_iter(expected.symmetric_difference(&read)), [&""; 0]);
}

#[test]
fn corners_that_drawing_seldom_reaches() {
    let json = |operation| vec!["{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}", operation];
    let accepted = [
        vec!["machine: {network: {interfaces: [{interface: a, addresses: [10.0.0.1/024]}]}}"],
        vec!["machine: {nodeLabels: &a {a: b}, nodeAnnotations: {<<: *a, c: d}}"],
        vec!["cluster: {apiServer: {admissionControl: [{name: PodSecurity, $patch: delete}, {name: PodSecurity}]}}"],
        json("[{op: add, path: /machine/certSANs/-1, value: a}, {op: remove, path: /cluster/network/podSubnets/-1}]"),
        json("[{op: copy, from: /machine/env, path: /machine/network}, {op: replace, path: /machine/time, value: {}}]"),
    ];
    let refused = [
        vec!["machine: {kubelet: {extraConfig: {a: 2026-01-02}}}"],
        vec!["machine: {kubelet: {extraConfig: {a: {1: a}}}}"],
        vec!["machine: {files: [{op: create}]}", "machine: {files: [{path: {$patch: delete}, $patch: delete}]}"],
        vec!["machine: {acceptedCAs: {crt: YQ==}}"],
        vec!["{apiVersion: v1alpha1, kind: KubeSpanEndpoints}"],
        vec!["{apiVersion: v1alpha1, kind: RegistryTLSConfig, name: a, clientIdentity: {crt: a}}"],
        vec!["{apiVersion: v1alpha1, kind: LinkAliasConfig, name: a, selector: {match: link.permanent_addr == 'a'}}"],
        vec!["{apiVersion: v1alpha1, kind: OOMConfig, triggerExpression: memory_full_avg10 > 12}"],
    ];
    for (patches, outcome) in [(&accepted[..], Outcome::Accepted), (&refused, Outcome::Refused)] {
        assert_eq!(agree(patches.iter().map(|patches| Trial::of(patches))), vec![outcome; patches.len()]);
    }
}

#[test]
fn only_metal_checks_the_install_section() {
    for install in ["{extraKernelArgs: [quiet]}", "{disk: {$patch: delete}}", "{diskSelector: {type: tape}}"] {
        let trial = |mode| Trial { mode, ..Trial::of(&[&format!("machine: {{install: {install}}}")]) };
        assert_eq!(agree(["cloud", "metal"].map(trial)), [Outcome::Accepted, Outcome::Refused], "{install}");
    }
}

#[test]
fn pitfall_39_no_message_or_difference_shows_a_value() {
    let cluster = Cluster::on(V1_12);
    for patch in [
        "machine: {install: {wipe: hunter2}}",
        "machine: {registries: {config: {a: {auth: hunter2}}}}",
        "machine: {registries: {config: {a: {auth: {password: !hunter2}}}}}",
        "machine: {nodeLabels: {a: hunter2!}}",
        "machine: {files: [{content: hunter2, $patch: delete}]}",
        "{apiVersion: v1alpha1, kind: WireguardConfig, name: a, privateKey: hunter2}",
        "[{op: hunter2, path: hunter2}]",
    ] {
        let error = cluster.control_plane(&[patch]).unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    let [old, new] = ["a", "hunter2"].map(|password| {
        let patch = format!("{{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: a, password: {password}}}");
        cluster.control_plane(&[&patch]).unwrap()
    });
    assert_eq!(old.changed_paths(&new), ["RegistryAuthConfig/a.password"]);
}

#[test]
fn pitfall_44_empty_patches_are_skipped() {
    let cluster = Cluster::on(V1_12);
    let patched = cluster.control_plane(&["", "# nothing yet\n", "---\n---\n", "{}", "[]"]).unwrap();
    assert_eq!(text(&patched), text(&cluster.control_plane(&[]).unwrap()));
}

#[test]
fn pitfall_44_lists_are_appended_to_from_a_fresh_base() {
    let cluster = Cluster::on(V1_12);
    for _ in 0..2 {
        let config = cluster.control_plane(&["machine: {certSANs: [a]}", "machine: {certSANs: [b]}"]).unwrap();
        assert_eq!(legacy(&config)["machine"]["certSANs"], json!(["a", "b"]));
    }
}

#[test]
fn pitfall_44_the_patch_at_fault_is_named_with_the_place_and_a_hint() {
    for (patch, expected, hint) in [
        (
            "- op: remove\n  path: /debug",
            "patch-1.yaml:1:1: Talos applies no JSON patch (RFC 6902) to a config of several documents",
            Some("write the fields as they stand in the config, starting with `machine:` or `cluster:`"),
        ),
        (
            "machine:\n  kubelet:\n    extraArg: {}\n  install:\n    wipe: 'true'",
            "patch-1.yaml:3:5: Talos 1.12 has no field `machine.kubelet.extraArg`\n\
             patch-1.yaml:5:5: `machine.install.wipe` must be true or false, without quotes",
            Some("did you mean `extraArgs`?"),
        ),
        (
            "cluster:\n  network:\n    cni:\n      name: cilium",
            "patch-1.yaml:4:7: `cluster.network.cni.name` must be one of flannel, custom, none",
            None,
        ),
    ] {
        let error = Cluster::on(V1_12).control_plane(&["debug: true", patch, "cluster: {network: {}}"]).unwrap_err();
        let problems: Vec<_> =
            error.problems().map(|it| format!("{}: {}", it.place().unwrap(), it.message())).collect();
        assert_eq!((problems.join("\n").as_str(), error.hint()), (expected, hint));
    }
}

#[test]
fn a_config_with_a_quoted_no_break_space_reads_back() {
    let config = Cluster::on(V1_12).control_plane(&["machine: {env: {A: '\u{a0}b', C: 'd:\u{a0}e'}}"]).unwrap();
    let read = talos_cloud_talos::MachineConfig::parse("live", &text(&config), &V1_12).unwrap();
    assert_eq!(legacy(&read)["machine"]["env"], json!({"A": "\u{a0}b", "C": "d:\u{a0}e"}));
}
