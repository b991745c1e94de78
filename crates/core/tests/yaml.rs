#![cfg(test)]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use talos_cloud_core::spec::{GitUrl, LabelKey};
use talos_cloud_core::yaml::{self, Node};
use talos_cloud_core::{ClusterSpec, Problems};

fn node(text: &str) -> Node {
    yaml::parse("file", text).unwrap().remove(0)
}

#[test]
fn untyped_values_mean_what_they_mean_to_helm() {
    let values: Value =
        node("{a: yes, b: 'yes', c: 0644, d: 1.50, e: 1_000, f: ~, g: !!str 1, h: nan, i: 1.2.3, j: -3}")
            .read()
            .unwrap();
    let expected = json!({"a": true, "b": "yes", "c": 420, "d": 1.5, "e": 1000, "f": null, "g": "1", "h": "nan", "i": "1.2.3", "j": -3});
    assert_eq!(values, expected);
}

#[test]
fn text_keeps_its_spelling() {
    assert_eq!(node("[007, 1.10, yes, 0x1F]").read::<Vec<String>>().unwrap(), ["007", "1.10", "yes", "0x1F"]);
}

#[test]
fn a_merge_key_yields_to_written_keys_and_to_earlier_merges() {
    let values: Value = node("{x: &x {a: 1, b: 1}, y: &y {b: 2, c: 2}, z: {<<: [*x, *y], a: 3}}").read().unwrap();
    assert_eq!(values["z"], json!({"a": 3, "b": 1, "c": 2}));
}

#[test]
fn a_repeated_key_is_refused_at_its_second_place() {
    assert_eq!(
        yaml::parse("file", "a: 1\nb: 2\na: 3").unwrap_err().to_string(),
        "file:3:1: the key `a` is given twice"
    );
}

#[test]
fn a_no_break_space_is_named_where_it_breaks_the_structure_and_kept_in_text() {
    for text in ["a:_1", "a:_1\nb: 2", "a:\n__b: 1", "a:\n  -_b"] {
        let error = yaml::parse("file", &text.replace('_', "\u{a0}")).unwrap_err();
        assert!(error.hint().unwrap().contains("U+00A0"), "{text}");
    }
    assert_eq!(node("[5\u{a0}kg, 'a:\u{a0}b']").read::<Vec<String>>().unwrap(), ["5\u{a0}kg", "a:\u{a0}b"]);
}

#[test]
fn both_ssh_spellings_of_a_repository_are_understood() {
    for (text, host, path) in [
        ("git@example.com:lab/a.git", "example.com", "lab/a.git"),
        ("ssh://git@example.com:2222/a.git", "example.com", "/a.git"),
    ] {
        let url = GitUrl::try_from(text.to_owned()).unwrap();
        assert_eq!(
            (url.is_ssh(), url.parsed().host_str(), url.ssh_path(), url.as_str()),
            (true, Some(host), path, text)
        );
    }
}

#[test]
fn a_kubelet_may_not_set_reserved_labels() {
    let settable = |key: &str| LabelKey::try_from(key.to_owned()).unwrap().is_settable_by_kubelet();
    assert!(
        ["tier", "node.kubernetes.io/pool", "topology.kubernetes.io/zone", "notk8s.io/a"].into_iter().all(settable)
    );
    assert!(
        !["node-role.kubernetes.io/worker", "k8s.io/a", "node-restriction.kubernetes.io/a"].into_iter().any(settable)
    );
}

const FILE: &str = "apiVersion: talos-cloud/v1
name: lab
provider: cloud
talos: {version: v1.14.0, extensions: [a/b], patches: [a.yaml, {machine: {}}]}
controlPlane: &pool {count: 3, type: {cloud: [a, b]}, taints: ['a=b:NoExecute', {key: a, effect: NoSchedule}]}
workers: {web: {<<: *pool, labels: {a: b}}}
nodes: {lab-web-1: {labels: {a: c}}}
network: {adminCidrs: [auto, 192.0.2.1], podSubnets: [10.244.0.0/16]}
argocd: {values: {a: [1]}, repository: {url: 'git@example.com:a.git', sshKey: {command: [a]}}}
";

fn read(text: &str) -> talos_cloud_core::Result<ClusterSpec> {
    let mut problems = Problems::default();
    let root = yaml::parse("file", text)?.into_iter().next();
    let spec = root.and_then(|root| ClusterSpec::read(root, None, &["cloud"], None, &mut problems));
    problems.finish_with(spec)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_mistyped_file_is_read_or_refused_with_a_place(start in 0..FILE.len(), cut in 0..12_usize, typed in "[a-z0-9é:,&*<!~'{}\\[\\] \n-]{0,4}") {
        prop_assert_eq!(read(FILE).unwrap().nodes().count(), 6);
        let text = format!("{}{typed}{}", &FILE[..start], &FILE[FILE.len().min(start + cut)..]);
        if let Err(error) = read(&text) {
            prop_assert!(error.problems().all(|problem| problem.place().is_some()), "{error}");
        }
    }
}
