//! Files as people save and type them.

use serde_json::{Map, Value, json};
use talos_cloud_sdk::ErrorClass;
use talos_cloud_terraform::FindingKind::{Expression, Invalid, NoEquivalent, Obsolete, Unknown};

use super::{AZURE, HETZNER, HOMELAB, OCI, REQUIRED, hetzner, import, try_import};

#[test]
fn a_byte_order_mark_crlf_trailing_spaces_and_a_module_block_change_nothing() {
    for sample in [HOMELAB, HETZNER, OCI, AZURE] {
        let in_module = format!(
            "terraform {{}}\nmodule \"dns\" {{ source = \"./dns\" }}\nmodule \"k8s\" {{\nsource = \"./k8s\"\n{sample}\n}}\n"
        );
        for variant in [format!("\u{feff}{}", sample.replace('\n', " \r\n")), sample.trim_end().to_owned(), in_module] {
            assert_eq!(import(&variant).import.text, import(sample).import.text);
        }
    }
}

#[test]
fn each_spelling_of_a_value_gives_the_same_file() {
    let plain = hetzner(
        r#"enable_floating_ip = true
        floating_ip = { id = 7 }
        sysctls_extra_args = { a = "1", b = "-2", c = "true", d = "$${e}%%{f}" }
        talos_control_plane_extra_config_patches = ["debug: true\n\n---\nkind: A\n"]"#,
    );
    assert_eq!(
        plain.file["talos"]["patches"][0]["machine"]["sysctls"],
        json!({"a": "1", "b": "-2", "c": "true", "d": "${e}%{f}"})
    );
    assert_eq!(plain.file["controlPlane"]["patches"], json!([{"debug": true}, {"kind": "A"}]));

    let loose = "enable_floating_ip = \"true\" // on\nfloating_ip = ({ \"id\" : \" 7\" })\ncluster_domain = null\n\
        sysctls_extra_args = { a = 1.0, b = -2, c = true, d = \"$${e}%%{f}\", e = null }\n";
    let heredoc = "[\r\n  <<-EOT\r\n    debug: true\r\n  \r\n    ---\r\n    kind: A\r\n  EOT\r\n]";
    for patches in [
        heredoc,
        "[<<EOT\ndebug: true\nEOT\n, \"kind: A\"]",
        "[yamlencode({ debug = true }), jsonencode({ kind = \"A\" })]",
    ] {
        let imported = hetzner(&format!("{loose}talos_control_plane_extra_config_patches = {patches}"));
        assert_eq!(imported.import.text, plain.import.text);
    }

    let as_json = json!({
        "//": "a comment", "cluster_name": "lab", "location_name": "fsn1", "talos_version": "v1.13.9",
        "kubernetes_version": "v1.35.3", "control_plane_nodes": [{"id": 1.0, "type": "cax11"}],
        "enable_floating_ip": true, "floating_ip": {"id": 7},
        "sysctls_extra_args": {"a": 1.0, "b": -2, "c": true, "d": "${e}%{f}"},
        "talos_control_plane_extra_config_patches": ["debug: true", "kind: A"],
    });
    assert_eq!(import(&format!("\u{feff}{as_json:#}")).import.text, plain.import.text);
}

#[test]
fn a_patch_keeps_the_spelling_that_gives_a_value_its_type() {
    let imported =
        hetzner(r#"talos_control_plane_extra_config_patches = ["a: {mode: 0o644, b: yes, c: '1.10', d: ~}"]"#);
    assert!(imported.import.text.contains(r#"{mode: 0o644, b: yes, c: "1.10", d: null}"#), "{}", imported.import.text);
}

#[test]
fn expressions_at_any_depth_are_reported_and_never_become_text() {
    let imported = hetzner(
        r#"cluster_api_host = "kube.${var.zone}"
        firewall_kube_api_source = ["192.0.2.0/24", local.zone]
        worker_nodes = [{ id = 1, type = var.zone, labels = { a = "b", (var.zone) = "c", d = upper("zone") } }]
        network_routes = [{ destination = "10.9.0.0/24", gateway = true ? var.zone : null }]
        extraManifests = [for zone in var.zones : zone]
        talos_worker_extra_config_patches = [file("zone.yaml"), yamlencode({ a = [var.zone] }), <<-EOT
          a: %{ if true }zone%{ endif }
        EOT
        ]"#,
    );
    assert_eq!(
        imported.reported(Expression),
        [
            "cluster_api_host",
            "extraManifests",
            "firewall_kube_api_source[1]",
            "network_routes[0].gateway",
            "talos_worker_extra_config_patches[0]",
            "talos_worker_extra_config_patches[1]",
            "talos_worker_extra_config_patches[2]",
            "worker_nodes[0].labels.d",
            "worker_nodes[0].labels[\"entry 2\"]",
            "worker_nodes[0].type",
        ]
    );
    assert!(!imported.import.text.contains("zone"), "{}", imported.import.text);
    assert_eq!(imported.file["workers"], json!({"worker": {"count": 1, "labels": {"a": "b"}}}));
    assert_eq!(imported.file["network"]["kubernetesApiCidrs"], json!(["192.0.2.0/24"]));
    assert_eq!(imported.file["hetzner"]["routes"], Value::Null);
}

#[test]
fn whatever_no_mapping_takes_is_reported() {
    let imported = hetzner(
        r#"enable_alais_ip = false
        worker_nodes = [{ id = 1, type = "cx23", count = 3, taints = "a" }]
        tailscale = { enabled = "maybe", "a\nb: c" = 1 }
        talos_control_plane_extra_config_patches = [jsonencode([{ op = "remove", path = "/debug" }])]
        cilium_version = "~> 1.19""#,
    );
    assert_eq!(imported.reported(Unknown), ["enable_alais_ip", r#"tailscale["a\nb: c"]"#, "worker_nodes[0].count"]);
    assert_eq!(imported.reported(Invalid), ["cilium_version", "tailscale.enabled", "worker_nodes[0].taints"]);
    assert_eq!(imported.reported(Obsolete), ["talos_control_plane_extra_config_patches[0]"]);
    assert!(imported.import.text.contains("the nearest is enable_alias_ip"));
    assert_eq!(import(&format!("module \"a\" {{\ncount = 2\n{REQUIRED}}}")).reported(NoEquivalent), ["count"]);
}

#[test]
fn any_text_comes_back_as_it_went_in() {
    const PIECES: &str = "a|No|y|null|~|0|1.5|0x1F|1_0|.inf|2001-01-01|:|: | #|-|- |---|...|?|,|[|]|{|}|&|*|!|>|'|\"|\\|%|@|`|\
        <<|=|/|.| |\n|\n\n|\t|\r|\0|\u{1b}|\u{7f}|\u{85}|\u{a0}|\u{2028}|\u{feff}|é|🦀";
    let pieces = Vec::from_iter(PIECES.split('|').chain(["|"]));
    let mut seed = 9_u64;
    let mut draw = |below: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % below
    };
    // A few entries go in brackets, and many in a block.
    for size in [1; 150].into_iter().chain([1000]) {
        let mut text = || (0..=draw(4)).map(|_| pieces[draw(pieces.len())]).collect::<String>();
        let tags: Map<_, _> = (0..size).map(|_| (text(), json!(text()))).collect();
        let imported = import(&json!({"controlplane": {"uksouth": {"count": 1}}, "tags": tags}).to_string());
        assert_eq!(imported.file["azure"]["tags"], Value::Object(tags), "{}", imported.import.text);
    }
}

#[test]
fn a_file_that_cannot_be_read_gets_its_cause() {
    let nested = |open: &str, close: &str| format!("a = {}1{}", open.repeat(20_000), close.repeat(20_000)).into_bytes();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (content, words) in [
        (utf16("\u{feff}a = 1"), "UTF-16"),
        (utf16("a = 1"), "UTF-16"),
        (vec![b'#'; (1 << 20) + 1], "limit of 1 MiB"),
        (nested("[", "]"), "nested"),
        (nested("(", ")"), "nested"),
        (nested("1 + ", ""), "operator"),
        (format!("{{\"a\": {}", "[".repeat(20_000)).into(), "recursion limit"),
        ("a = 1\na = 2".into(), ":2:1: not valid HCL: invalid attribute; expected unique"),
        ("a = { b = 1, \"b\" = 2 }".into(), ":1:14: the key \"b\" is given twice"),
        (r#"{"a": {"b": 1, "b": 2}}"#.into(), "the key \"b\" is given twice"),
        ("a = \u{201c}b\u{201d}".into(), "U+201C"),
        ("a = 1\nkubernetes {}".into(), "needs `=`"),
    ] {
        // The parser's deepest calls need more than a test thread's stack, in a build that is not optimised.
        let reader = std::thread::Builder::new().stack_size(8 << 20).spawn(|| try_import(content));
        let error = reader.unwrap().join().unwrap().unwrap_err();
        assert_eq!(error.class(), ErrorClass::Input);
        assert!(format!("{error} {:?}", error.hint()).contains(words), "{words}: {error}");
    }

    let bomb = hetzner(&format!("cluster_domain = {}\"a\"{}", "jsonencode(".repeat(12), ")".repeat(12)));
    assert_eq!(bomb.reported(Expression), ["cluster_domain"]);
}

#[test]
fn a_module_in_json_has_templates_for_strings() {
    let arguments = json!({
        "//": "a comment", "source": "hcloud-talos/talos/hcloud", "cluster_name": "lab", "location_name": "fsn1",
        "talos_version": "v1.13.9", "kubernetes_version": "1.35.3", "control_plane_nodes": [{"id": 1, "type": "cax11"}],
        "cluster_api_host": "kube.${var.zone}", "sysctls_extra_args": {"a": "$${b}%%{c}", "${var.zone}": "1"},
    });
    let in_hcl = hetzner(
        r#"cluster_api_host = "kube.${var.zone}"
        sysctls_extra_args = { a = "$${b}%%{c}", (var.zone) = "1" }"#,
    );
    let dns = json!({"source": "./dns"});
    for modules in [json!({"dns": dns, "talos": arguments}), json!([{"dns": [dns]}, {"talos": [arguments]}])] {
        assert_eq!(import(&json!({"terraform": {}, "module": modules}).to_string()).import.text, in_hcl.import.text);
    }
}

#[test]
fn what_would_be_multiplied_has_a_limit() {
    let keys: String = (0..=10_000).map(|number| format!("k{number} = 1\n")).collect();
    for content in [format!("a = {{ {} = [1, 2] }}", "k".repeat(1024)), format!("a = {{\n{keys}}}")] {
        assert!(try_import(content).unwrap_err().message().contains("is past the limit of"));
    }
    let levels: String = (1..14).map(|level| format!(", k{level}: &k{level} [*k{0}, *k{0}]", level - 1)).collect();
    for texts in [vec![format!("{{k0: &k0 a{levels}}}"); 10], vec!["a: 1".to_owned(); 101]] {
        assert_eq!(hetzner(&format!("cilium_values = {texts:?}")).reported(Invalid), ["cilium_values"]);
    }
}

#[test]
fn a_key_too_long_to_stand_before_its_colon_is_still_a_key() {
    let key = "k".repeat(2000);
    let imported = hetzner(&format!("cilium_values = [\"a:\\n- ? {key}\\n  : b: [c]\\n? {key}\\n: d\"]"));
    assert_eq!(imported.file["addons"]["cilium"]["values"], json!({"a": [{&key: {"b": ["c"]}}], &key: "d"}));
}

#[test]
fn a_json_file_that_starts_badly_is_not_taken_for_hcl() {
    let file = tempfile::NamedTempFile::with_suffix(".tf.json").unwrap();
    std::fs::write(&file, "// a comment\n{}").unwrap();
    let error = talos_cloud_terraform::Import::read(file.path(), None).unwrap_err();
    assert!(error.message().starts_with("not valid JSON"), "{error}");
}

#[test]
fn a_name_with_no_letter_that_can_stay_gives_way_to_the_default() {
    assert_eq!(import(&REQUIRED.replace("lab", "実験")).file["name"], "imported");
}
