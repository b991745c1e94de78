//! Small files that would cost minutes or gigabytes, of the kinds that `cargo xtask fuzz` makes.

use crate::project::{Project, SMALL};

/// Entries of a mapping or a list in brackets, with their number in place of `#`.
fn many(count: usize, entry: &str) -> String {
    (0..count).map(|number| entry.replace('#', &number.to_string()) + ",\n ").collect()
}

#[test]
fn what_is_multiplied_has_a_limit() {
    let project = Project::empty();
    project.write("large.yaml", format!("machine: {{env: {{A: {}}}}}", "a".repeat(1 << 20)));
    for (keys, words) in [
        (format!("workers: {{{}}}", many(10_001, "p#: {}")), "past the limit of 10,000 keys"),
        (format!("workers: {{<<: [{{{}}}, {{{}}}]}}", many(6000, "a#: 1"), many(6000, "b#: 1")), "10,000 keys"),
        (format!("workers:\n  ? {}\n  : {{}}", "p".repeat(4097)), "past the limit of 4 KiB"),
        (format!("addons: {{charts: {{{}}}}}", many(201, "c#: {chart: .}")), "201 charts and manifests are past"),
        (format!("registries: {{{}}}", many(201, "r#.example.com: {}")), "201 registries are past"),
        (format!("talos: {{patches: [{}]}}", many(501, "{}")), "past the limit of 500, or 4 MiB"),
        (format!("talos: {{patches: [{}]}}", many(5, "large.yaml")), "past the limit of 500, or 4 MiB"),
    ] {
        project.edit(&keys);
        let run = project.run("validate").exits(2).says(words).says("talos-cloud.yaml:");
        assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
    }
    project.edit(&format!("azure: {{regions: {{{}}}}}", many(33, "region#: {}")));
    project.run("validate --provider azure").exits(2).says("33 regions are past the limit of 32");
    project.edit(&format!("metal: {{dataDisks: [{}]}}", many(257, "{name: d#, disk: /dev/d#}")));
    project.run("validate --provider metal").exits(2).says("257 data disks are past the limit of 256");
    project.edit(&format!("{SMALL}talos: {{patches: [{}]}}", many(500, "{}")));
    project.run("validate").exits(0);
}

#[test]
fn of_countless_mistakes_200_are_shown() {
    let project = Project::with(&format!("addons: {{csi: {{after: [{}]}}}}", many(20_000, "gone#")));
    assert_eq!(project.run("validate").exits(2).stderr.matches("error:").count(), 200);
}

#[test]
fn a_fleet_multiplies_its_base_and_its_waves_only_so_far() {
    let project = Project::with(&format!("argocd: {{values: {{a: {}}}}}", "a".repeat(200_000)));
    project.fleet(&format!("{{{}}}", many(500, "c#: {}")), &format!("[{{clusters: [{}]}}]", many(500, "c#")));
    project.run("validate -f fleet.yaml").exits(2).says("fleet.yaml:2:1: 500 copies of the base are past the limit");
    project.fleet("{a: {}}", &format!("[{}]", many(5001, "{clusters: [a]}")));
    project.run("validate -f fleet.yaml").exits(2).says("fleet.yaml:4:1: the waves' 5001 entries are past the limit");
}

#[test]
fn a_patch_cannot_make_a_config_that_grows_without_end() {
    let project = Project::with(&format!("{SMALL}talos: {{patches: [alone.yaml, patch.yaml]}}"));
    project.write("alone.yaml", "{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}");
    let at = "/machine/kubelet/extraConfig";
    let start = format!("{{op: add, path: {at}, value: {{a: {}}}}}", "a".repeat(100_000));
    let deeper = format!(
        "{{op: copy, from: {at}/a, path: {at}/b}}, {{op: add, path: {at}/a, value: {{}}}}, \
                          {{op: move, from: {at}/b, path: {at}/a/a}}"
    );
    for (patch, words) in [
        (format!("[{start}, {}]", many(40, &format!("{{op: copy, from: {at}, path: {at}/k#}}"))), "4 MiB or 64 levels"),
        (format!("[{{op: add, path: {at}, value: {{a: 1}}}}, {}]", many(70, &deeper)), "4 MiB or 64 levels"),
        (format!("[{}]", many(1001, "{op: remove, path: /a}")), "past the limit of 1,000 operations"),
        (format!("machine: {{network: {{interfaces: [{}]}}}}", many(1001, "{interface: e#}")), "limit of 1,000 items"),
    ] {
        project.write("patch.yaml", patch);
        project.run("validate").exits(2).says("patch.yaml:").says(words);
    }
}
