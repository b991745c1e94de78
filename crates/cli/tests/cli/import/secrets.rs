//! No secret is printed, wherever it hides.

use serde_json::json;
use talos_cloud_terraform::FindingKind::Secret;

use super::{HOMELAB, Imported, OCI, hetzner, import, try_import};

#[track_caller]
fn assert_hidden(imported: &Imported, variable: &str) {
    let everything = serde_json::to_string(&imported.import).unwrap();
    assert!(!everything.contains("hunter2"), "{}", imported.import.text);
    assert!(imported.reported(Secret).iter().any(|name| name.starts_with(variable)), "{}", imported.import.text);
}

fn patch(yaml: &str) -> Imported {
    hetzner(&format!("hcloud_token = \"hunter2-again\"\ntalos_control_plane_extra_config_patches = [{}]", json!(yaml)))
}

#[test]
fn a_patch_loses_only_the_part_that_holds_a_secret() {
    for part in [
        "machine: {registries: {config: {r.example.com: {auth: {username: u, password: hunter2}}}}}",
        "machine: {env: {https_proxy: 'http://u:hunter2@proxy.example.com:3128'}}",
        "machine: {env: {INNOCENT: hunter2-again}}",
        "machine: {env: {INNOCENT: hunter2Xk3JqPzR8mWbT5vYcN1aLd}}",
        "machine: {files: [{path: /var/etc/token, content: hunter2, op: create}]}",
        "machine: {files: [{path: /var/etc/a.toml, content: 'password = \"hunter2\"', op: create}]}",
        "machine: {ca: {crt: a, key: hunter2}}",
        "machine: {network: {interfaces: [{interface: wg0, wireguard: {privateKey: hunter2}}]}}",
        "machine: {systemDiskEncryption: {state: {keys: [{static: {passphrase: hunter2}}]}}}",
        "cluster: {secretboxEncryptionSecret: hunter2}",
        "cluster: {extraManifests: ['https://example.com/a.yaml?private_token=hunter2']}",
        "cluster: {extraManifestHeaders: {Authorization: hunter2}}",
        "cluster: {inlineManifests: [{name: a, contents: \"kind: Secret\\ndata: {a: hunter2}\"}]}",
        "cluster: {inlineManifests: [{name: a, contents: \"env:\\n- name: DB_PASSWORD\\n  value: hunter2\"}]}",
        "---\nkind: ExtensionServiceConfig\nname: a\nenvironment: [TS_AUTHKEY=hunter2]",
    ] {
        let imported = patch(&format!("debug: true # hunter2\n{part}"));
        assert_hidden(&imported, "talos_control_plane_extra_config_patches[0]");
        assert_eq!(imported.file["controlPlane"]["patches"], json!([{"debug": true}]), "{part}");
    }
}

#[test]
fn what_only_sounds_like_a_secret_stays() {
    let harmless = json!({
        "machine": {
            "kubelet": {"extraConfig": {"registerWithTaints": [{"key": "a", "effect": "NoSchedule"}]}},
            "files": [{"path": "/etc/cri/conf.d/20-customization.part", "content": "[plugins]\n  a = false\n"}],
            "install": {"image": "r.example.com:5000/a@sha256:613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b62"},
        },
        "cluster": {
            "apiServer": {"extraArgs": {"token-auth-file": "/a", "anonymous-auth": "false", "authorization-mode": "RBAC"}},
            "extraManifests": ["https://cdn.example.com:8443/chart@1.2.3/all.yaml?ref=main"],
        },
    });
    assert_eq!(patch(&harmless.to_string()).file["controlPlane"]["patches"], json!([harmless]));
}

#[test]
fn values_arguments_registries_and_urls_lose_theirs() {
    let values = hetzner(r#"cilium_values = ["a: {b: 1, c: 1}", "a: {c: 2}\ntls: {ca: {cert: x, key: hunter2}}"]"#);
    assert_hidden(&values, "cilium_values[1]");
    assert_eq!(values.file["addons"]["cilium"]["values"], json!({"a": {"b": 1, "c": 2}, "tls": {"ca": {"cert": "x"}}}));

    let registries = hetzner(
        r#"registries = { config = {
          "a-b.example.com" = { auth = { username = "u", password = "hunter2" } }
          "a.b.example.com" = { auth = { username = "v", password = var.password, identityToken = "hunter2" } }
        } }"#,
    );
    assert_hidden(&registries, "registries.config");
    let password = |host: &str| &registries.file["registries"][host]["password"]["env"];
    assert_eq!(password("a-b.example.com"), "REGISTRY_PASSWORD_A__B_EXAMPLE_COM");
    assert_eq!(password("a.b.example.com"), "REGISTRY_PASSWORD_A_B_EXAMPLE_COM");

    for line in [
        r#"kube_api_extra_args = { oidc-client-secret = "hunter2" }"#,
        r#"extraManifests = ["https://hunter2@example.com/a.yaml"]"#,
        r#"registries = { mirrors = { a = { endpoints = ["https://u:a/hunter2@example.com"] } } }"#,
        r#"tailscale = { enabled = true, auth_key = "hunter2" }"#,
    ] {
        assert_hidden(&hetzner(line), line.split(' ').next().unwrap());
    }
    assert_hidden(&import(&OCI.replace("token = \"\"", "token = \"hunter2\"")), "kubernetes.token");

    let login = import(&HOMELAB.replace("https://git.", "https://argocd:hunter2@git."));
    assert_hidden(&login, "gitea_repository_url");
    assert_eq!(login.file, import(HOMELAB).file);
}

#[test]
fn a_secret_that_an_ordinary_setting_repeats_is_left_out() {
    for line in [
        r#"sysctls_extra_args = { a = "hunter2-and-so-on" }"#,
        r#"extraManifests = ["https://example.com/hunter2-and-so-on/a.yaml"]"#,
        r#"kernel_modules_to_load = [{ name = "a", parameters = ["b=hunter2-and-so-on"] }]"#,
        r#"worker_nodes = [{ id = 1, type = "cx23", labels = { a = "tskey-hunter2" } }]"#,
    ] {
        let imported = hetzner(&format!("hcloud_token = \"hunter2-and-so-on\"\n{line}"));
        assert_hidden(&imported, line.split(' ').next().unwrap());
    }
    assert_eq!(import(&HOMELAB.replace("EXAMPLE#not-a-real-$${password}", "basement")).file["name"], "basement");
}

#[test]
fn no_form_of_a_repositorys_login_is_printed() {
    let sample = HOMELAB.replace("\"argocd\"", "null");
    for start in ["https://hunter2:x-oauth-basic@", "https://hunter2:@", "https://u:1/hunter2@", "u:hunter2@"] {
        assert_hidden(&import(&sample.replace("https://git.", &format!("{start}git."))), "gitea_repository_url");
    }
    for url in ["git@git.example.com:lab/cluster.git", "ssh://git@git.example.com:2222/lab/cluster.git"] {
        let imported = import(&sample.replace("https://git.example.com/lab/cluster.git", url));
        assert_eq!(imported.file["argocd"]["repository"]["url"], url);
    }
}

#[test]
fn mistakes_are_described_without_their_values() {
    let findings = hetzner(
        r#"other = "hunter2"
        enable_alias_ip = "hunter2"
        cluster_domain = "hunter2${var.a}"
        network_id = lookup(var.a, "hunter2")
        cilium_values = ["a: [hunter2", "hunter2"]"#,
    );
    assert!(!serde_json::to_string(&findings.import).unwrap().contains("hunter2"), "{}", findings.import.text);

    for (content, column) in [("a = 1\ntoken = \"hunter2\" b\n", 19), ("{\n\"token\": \"hunter2\" b}", 20)] {
        let error = try_import(content).unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        assert_eq!(error.place().map(|place| (place.line, place.column)), Some((2, column)));
    }
}

#[test]
fn a_secret_is_found_as_a_key_and_among_the_kernels_settings() {
    for line in [
        r#"sysctls_extra_args = { "hunter2-and-so-on" = "1" }"#,
        r#"sysctls_extra_args = { "net.ipv4.tcp_fastopen_key" = "hunter2" }"#,
        r#"kernel_modules_to_load = [{ name = "a", parameters = ["b=1", "password=hunter2"] }]"#,
        r#"kubelet_extra_args = { "token=hunter2" = "" }"#,
        r#"worker_nodes = [{ id = 1, type = "cx23", labels = { tskey-hunter2 = "a" } }]"#,
        r#"registries = { mirrors = { "https://u:hunter2@example.com" = { endpoints = ["https://example.com"] } } }"#,
        r#"cilium_values = ["a: {hunter2-and-so-on: {b: 1}}"]"#,
        r#"talos_control_plane_extra_config_patches = ["machine: {env: {TOKEN=hunter2: a}}", "kind: tskey-hunter2"]"#,
    ] {
        let imported = hetzner(&format!("hcloud_token = \"hunter2-and-so-on\"\n{line}"));
        assert_hidden(&imported, line.split(' ').next().unwrap());
    }
    let modules = hetzner(r#"kernel_modules_to_load = [{ name = "a", parameters = ["psk=hunter2", "b=1"] }]"#);
    assert_eq!(modules.file["talos"]["patches"][0]["machine"]["kernel"]["modules"][0]["parameters"], json!(["b=1"]));
    assert_hidden(&import(&HOMELAB.replace("/lab/", "/glpat-hunter2/")), "gitea_repository_url");

    let findings = hetzner("tskey-hunter2 = 1\ncilium_values = [\"{tskey-hunter2: 1, tskey-hunter2: 2}\"]");
    assert!(!format!("{:?}", findings.import).contains("hunter2"), "{}", findings.import.text);
    for content in [
        "a = { tskey-hunter2 = 1, \"tskey-hunter2\" = 2 }",
        r#"{"tskey-hunter2": 1, "tskey-hunter2": 2}"#,
        "module \"tskey-hunter2\" {}",
    ] {
        let error = try_import(content).unwrap_err().to_string();
        assert!(error.contains("(hidden)") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn each_of_ten_thousand_secrets_is_found_among_as_many_settings() {
    let secrets = Vec::from_iter((0..10_000).map(|number| format!("hunter2-{number:08}")));
    let value = |number: usize| if number.is_multiple_of(2) { secrets[number].as_str() } else { "plain" };
    let settings: String = (0..10_000).map(|number| format!("s{number} = \"{}\"\n", value(number))).collect();
    let imported = hetzner(&format!("passwords = {secrets:?}\nsysctls_extra_args = {{\n{settings}}}"));
    assert!(!imported.import.text.contains("hunter2"));
    assert_eq!(imported.file["talos"]["patches"][0]["machine"]["sysctls"].as_object().unwrap().len(), 5000);
}
