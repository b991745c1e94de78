//! Mistakes are refused with their place and cause, and the ways in which people save files make no difference.

use talos_cloud_tools::Tool;

use crate::project::{HEAD, Project};

#[track_caller]
fn refuses(keys: &str, words: &str) {
    Project::with(keys).run("validate").exits(2).says(words);
}

#[test]
fn every_problem_is_reported_at_once() {
    let project = Project::with(
        "talos:\n  version: 1.14\n  patches: [all.yaml, gone.yaml]\ncontrolPlane:\n  cuont: 3\nworkers:\n  web: {count: many}\n\
         network:\n  adminCidrs: [192.0.2.7/24]\nhetzner:\n  locaton: hel1\n",
    );
    project.write("all.yaml", "machine:\n  kubelet:\n    extraArg: {}\n");
    let run = project.run("validate").exits(2);
    assert_eq!(run.stderr.matches("error:").count(), 7, "{}", run.stderr);
    run.says("talos-cloud.yaml:5:3: version: `1.14` is not a full version such as v1.14.0")
        .says("all.yaml:3:5: ")
        .says("did you mean `extraArgs`?")
        .says("talos-cloud.yaml:6:23: cannot read gone.yaml")
        .says("talos-cloud.yaml:8:3: unknown key `cuont`\n  hint: did you mean `count`?")
        .says("talos-cloud.yaml:10:9: count: expected a whole number")
        .says("write 192.0.2.0/24 for the range or 192.0.2.7/32 for the address")
        .says("did you mean `location`?");
}

#[test]
fn a_wrong_name_hides_no_other_problem() {
    let project = Project::empty();
    let keys = "talos: {patches: [gone.yaml]}\nhetzner: {locaton: hel1}\nnodes: {my-lab-cp-1: {}}";
    project.write("talos-cloud.yaml", HEAD.replace("lab", "my_lab") + keys);
    let run = project.run("validate").exits(2).says("`my_lab`").says("gone.yaml").says("`locaton`");
    assert_eq!(run.stderr.matches("error:").count(), 3, "{}", run.stderr);
}

#[test]
fn the_three_required_keys_are_required() {
    let project = Project::empty();
    project.write("talos-cloud.yaml", "talos: {}\n");
    project
        .run("validate")
        .exits(2)
        .says("`apiVersion` is required")
        .says("`name` is required")
        .says("`provider` is required");
    project.write("talos-cloud.yaml", "# nothing\n");
    project.run("validate").exits(2).says("is empty");
}

#[test]
fn a_file_gives_the_same_configs_however_it_was_saved() {
    let file = format!("{HEAD}talos:\n  version: v1.13.9\n  patches: [all.yaml]\nkubernetes:\n  version: 1.35.2\n");
    let patch =
        "machine:\n  files:\n    - path: /var/etc/motd\n      op: create\n      content: |\n        one\n        two\n";
    let project = Project::empty();
    project.tool(Tool::Talosctl, "gen secrets -o secrets.yaml");
    let secrets = project.read("secrets.yaml");
    let render = |save: fn(&str) -> String| {
        for (name, text) in [("talos-cloud.yaml", file.as_str()), ("all.yaml", patch), ("secrets.yaml", &secrets)] {
            project.write(name, save(text));
        }
        project.run("render --out out --secrets secrets.yaml").exits(0);
        [project.read("out/lab-cp-1.yaml"), project.read("out/lab-general-3.yaml")]
    };
    let clean = render(str::to_owned);
    assert!(clean[0].contains("kubelet:v1.35.2") && clean[1].contains(":v1.13.9"));
    assert_eq!(render(|text| format!("\u{feff}{text}")), clean);
    assert_eq!(render(|text| text.replace('\n', "\r\n")), clean);
    assert_eq!(render(|text| format!("---\n{}\n---\n", text.trim_end())), clean);
    assert_eq!(render(|text| text.replace(": v1.13.9", ": 1.13.9").replace(": 1.35.2", ": v1.35.2")), clean);
}

#[test]
fn input_past_a_limit_is_refused() {
    refuses(&"# padding\n".repeat(450_000), "larger than the limit of 4 MiB");
    refuses("workers: {a: {count: 4000}, b: {count: 998}}", "5001 nodes are past the limit of 5,000");
    refuses("workers: {a: {count: 18446744073709551615}}", "past the limit of 5,000");
    refuses("workers: {a: {count: 97}}", "100");
    let bomb: String = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    refuses(&format!("k0: &k0 x\n{bomb}"), "with its aliases expanded");
    refuses(&format!("talos: {}{}", "[".repeat(100), "]".repeat(100)), "nested past the limit");

    let project = Project::empty();
    project.write(
        "talos-cloud.yaml",
        HEAD.encode_utf16().flat_map(u16::to_le_bytes).chain([0xff, 0xfe]).collect::<Vec<_>>(),
    );
    project.run("validate").exits(2).says("is not UTF-8 text");
}

#[test]
fn ranges_that_overlap_are_refused_defaults_and_patches_included() {
    refuses(
        "hetzner: {networkRange: 10.100.0.0/16}",
        "the service range 10.96.0.0/12 overlaps the node subnet 10.100.",
    );
    refuses(
        "network: {podSubnets: [10.96.0.0/16]}",
        "the service range 10.96.0.0/12 overlaps the pod range 10.96.0.0/16",
    );
    refuses(
        "talos: {patches: [{cluster: {network: {podSubnets: [10.0.0.0/16]}}}]}",
        "the pod range 10.0.0.0/16 overlaps",
    );
    refuses("network: {podSubnets: [10.244.0.0/22]}", "has room for 4 of 6 nodes");
}

#[test]
fn dual_stack_needs_both_ranges_in_the_nodes_order_and_a_cni_that_carries_it() {
    let dual =
        "network: {podSubnets: [10.244.0.0/16, 'fd40:1::/56'], serviceSubnets: [10.96.0.0/12, 'fd40:2::/112']}\n";
    let no_flannel = "talos: {patches: [{cluster: {network: {cni: {name: none}}}}]}\n";
    refuses(dual, "dual-stack pods do not work with Flannel here");
    Project::with(&format!("{dual}{no_flannel}")).run("validate").exits(0).says("switches the CNI off");
    refuses(
        &format!("{}{no_flannel}", dual.replace(", 'fd40:2::/112'", "")),
        "needs an IPv6 range in `serviceSubnets` too",
    );
    let v6_first = dual.replace("10.96.0.0/12, 'fd40:2::/112'", "'fd40:2::/112', 10.96.0.0/12");
    refuses(&format!("{v6_first}{no_flannel}"), "takes an IPv4 range, as nodes have, then");
}

#[test]
fn ranges_that_the_recent_form_cannot_hold_are_refused_at_their_key() {
    for (ranges, words) in [
        ("serviceSubnets: [10.96.0.0/11]", "the 1.14 config form takes no service range wider than /12"),
        ("serviceSubnets: [10.96.0.0/12, 'fd40:2::/112']", "needs an IPv6 range in `podSubnets` too"),
    ] {
        let project = Project::with(&format!("network: {{{ranges}}}\ntalos: {{configContract: 1.14}}"));
        let run = project.run("validate").exits(2).says("talos-cloud.yaml:4:").says(words);
        assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn versions_that_do_not_go_together_are_refused() {
    refuses("talos: {version: v1.12.6}\nkubernetes: {version: 1.36.3}", "talos-cloud.yaml:5:14");
    refuses("talos: {version: v1.11.0}", "talos-cloud.yaml:4:9");
    refuses("kubernetes: {version: 1.36.3+k3s1}", "leave out the `+`");
    Project::with("talos: {version: v1.12.6}").run("validate").exits(0);
    let run = Project::with("talos: {version: v1.15.0, patches: [{machine: {}}]}").run("validate").exits(2);
    assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
}

#[test]
fn a_config_too_big_for_user_data_is_refused_unless_it_goes_over_the_api() {
    let patches =
        format!("patches: [{{machine: {{files: [{{path: /var/big, op: create, content: {}}}]}}}}]", "x".repeat(33_000));
    refuses(&format!("workers: {{web: {{{patches}}}}}"), "and user data holds 32768");
    Project::with(&format!("workers: {{web: {{configDelivery: api, {patches}}}}}")).run("validate").exits(0);
}

#[test]
fn names_are_checked_as_the_cloud_and_kubernetes_would() {
    refuses(&format!("workers: {{{}: {{}}}}", "w".repeat(60)), "is not a node name");
    refuses("workers: {Web: {}}", "`Web` is not a pool name");
    refuses("control-plane:\n", "did you mean `controlPlane`?");
    refuses("workers:\n", "write `workers: {}`");
    refuses("controlPlane: {count: 0}", "at least one control plane");
    refuses("controlPlane: {type: {hetzer: cpx22}}", "did you mean `hetzner`?");
    refuses("nodes: {lab-cp-4: {}}", "no pool has a node `lab-cp-4`");
    refuses("workers: {web: {taints: ['a=b:Never']}}", "is not a taint");
    refuses("endpoint: {host: 'https://api.example.com'}", "no scheme, port or path");
}

#[test]
fn an_error_never_repeats_a_secret() {
    for keys in [
        "argocd: {repository: {url: 'https://me:hunter2@git.example.com/a.git'}}",
        "argocd: {repository: {url: 'https://hunter2@git.example.com/a.git'}}",
        "argocd: {repository: 'https://me:hunter2@git.example.com/a.git'}",
        "argocd: {repository: {url: 'https://git.example.com/a.git', password: !hunter2 x}}",
        "argocd: {repository: {url: 'https://git.example.com/a.git', password: *hunter2}}",
        "argocd: {repository: {url: 'https://git.example.com/a.git', password: [hunter2]}}",
        "talos: {patches: ['machine: {token: hunter2}']}",
        "talos: {patches: [{machine: {registries: {config: {a: {auth: hunter2}}}}}]}",
    ] {
        Project::with(keys).run("validate -v -o json").exits(2).says("talos-cloud.yaml:4:").hides("hunter2");
    }
}

#[test]
fn each_mistake_that_a_patch_causes_elsewhere_has_a_place() {
    let project = Project::with("talos: {configContract: 1.14}\ncontrolPlane: {patches: [{machine: {type: worker}}]}");
    let run = project.run("validate").exits(2).says("`KubeAuditPolicyConfig` is only for control planes");
    assert_eq!(run.stderr.matches("error:").count(), run.stderr.matches("error: talos-cloud.yaml:").count(), "{run:?}");
}
