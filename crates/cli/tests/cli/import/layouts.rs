//! What each sample becomes, and how a layout is chosen.

use serde_json::{Value, json};
use talos_cloud_terraform::FindingKind::{Changed, Invalid, Missing, NoEquivalent, Obsolete, Secret, Unknown};

use super::{AZURE, HETZNER, HOMELAB, OCI, REQUIRED, import, try_import};
use crate::project::Project;

#[test]
fn each_sample_imports_validates_and_gets_its_machines() {
    for (sample, nodes) in [(HOMELAB, 5), (HETZNER, 6), (OCI, 8), (AZURE, 12)] {
        let project = Project::empty();
        project.write("terraform.tfvars", sample);
        let run = project.run("import terraform.tfvars").exits(0).hides("not-a-real");
        assert!(!run.stderr.contains("not valid"), "{}", run.stderr);
        project.write("talos-cloud.yaml", &run.stdout);
        assert_eq!(project.run("validate -o json").exits(0).json()["nodes"], nodes);

        let expected = import(sample);
        assert_eq!(run.stdout, expected.import.text);
        assert_eq!(expected.reported(Unknown), [""; 0]);
        expected.import.findings.iter().for_each(|finding| assert!(run.stderr.contains(&finding.variable)));

        project.run("up --sandbox --yes --until infrastructure").exits(0);
        let inventory = project.inventory();
        let is_machine =
            |thing: &&Value| matches!(thing["kind"].as_str(), Some("server" | "instance" | "virtual_machine"));
        // A homelab's machines exist already.
        assert_eq!(inventory.iter().filter(is_machine).count(), if sample == HOMELAB { 0 } else { nodes });
    }
}

#[test]
fn json_has_the_text_and_the_findings_and_says_if_the_file_is_not_valid() {
    let project = Project::empty();
    project.write("a.tfvars", HOMELAB.replace("192.0.2.30", "192.0.2.21"));
    let run = project.run("import a.tfvars -o json").exits(0).says("not valid as it stands").hides("not-a-real");
    let report = run.json();
    assert_eq!((&report["layout"], &report["valid"]), (&json!("homelab"), &json!(false)));
    assert!(report["problems"][0].as_str().unwrap().contains("192.0.2.21"), "{report}");
    assert!(report["text"].as_str().unwrap().contains("\nname: basement\n"));
    assert_eq!(
        (&report["findings"][0]["variable"], &report["findings"][0]["kind"]),
        (&json!("gitea_password"), &json!("secret"))
    );
}

#[test]
fn the_homelab_sample() {
    let node = |name, ip, role| json!({"name": name, "ip": ip, "role": role});
    let schematic = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
    assert_eq!(
        import(HOMELAB).file,
        json!({
            "apiVersion": "talos-cloud/v1", "name": "basement", "provider": "metal",
            "talos": {"version": "v1.14.0"}, "kubernetes": {"version": "1.36.4"},
            "argocd": {"chartVersion": "7.7.16", "repository": {
                "url": "https://git.example.com/lab/cluster.git", "username": "argocd", "password": {"env": "GITEA_PASSWORD"},
            }},
            "metal": {
                "endpoint": "https://k8s.lab.example.com:6443", "installDisk": "/dev/vda",
                "installerImage": format!("factory.example.com/metal-installer/{schematic}:v1.14.0"),
                "nodes": [
                    node("cp-1", "192.0.2.11", "controlplane"),
                    {"name": "cp-2", "ip": "192.0.2.12", "role": "controlplane", "bootstrap": true},
                    node("cp-3", "192.0.2.13", "controlplane"),
                    node("worker-1", "192.0.2.21", "worker"),
                    node("nas", "192.0.2.30", "worker"),
                ],
            },
        })
    );
}

#[test]
fn a_homelab_takes_the_layouts_defaults_and_loses_unsupported_versions() {
    let nodes = r#"nodes = [{ name = "a", ip = "192.0.2.1", role = "controlplane", mac = "x" }]"#;
    let plain = import(nodes);
    assert_eq!(plain.file["name"], "home-services");
    assert_eq!(plain.file["talos"]["version"], "v1.14.0");
    assert_eq!(plain.file["argocd"], json!({"chartVersion": "7.7.16"}));
    assert_eq!((plain.reported(Unknown), plain.reported(Missing)), (vec!["nodes[0].mac"], vec!["kubernetes_version"]));

    let old = import(&HOMELAB.replace("v1.14.0", "v1.7.6").replace("1.36.4", "1.29.1").replace("7.7.16", "5.1.0"))
        .validated();
    assert_eq!(
        old.reported(Obsolete),
        ["argocd_chart_version", "kubernetes_version", "talos_installer_image", "talos_version"]
    );
    assert_eq!((&old.file["talos"], &old.file["argocd"]["chartVersion"]), (&Value::Null, &json!("5.1.0")));
}

#[test]
fn the_oci_sample() {
    let imported = import(OCI);
    let pool = |count, shape, role| json!({"count": count, "type": shape, "labels": {"project.io/node-pool": role}});
    assert_eq!(imported.file["name"], "talos-fra");
    assert_eq!(imported.file["controlPlane"], json!({"count": 3, "type": "VM.Standard.A1.Flex"}));
    assert_eq!(
        imported.file["workers"],
        json!({
            "web-ad1": pool(1, "VM.Standard.E4.Flex", "web"), "worker-ad1": pool(2, "VM.Standard.E4.Flex", "worker"),
            "web-ad2": pool(1, "VM.Standard.E2.1.Micro", "web"), "worker-ad2": pool(1, "VM.Standard.A1.Flex", "worker"),
        })
    );
    assert_eq!(
        imported.file["oci"],
        json!({
            "region": "eu-frankfurt-1", "compartment": "ocid1.compartment.oc1..aaaaaaaaexamplecompartment",
            "definedTags": {"Kubernetes": {"Environment": "Production"}},
            "pools": {
                "cp": {"ocpus": 1, "memoryGb": 6},
                "web-ad1": {"ocpus": 1, "memoryGb": 4, "domains": [1]},
                "worker-ad1": {"ocpus": 2, "memoryGb": 16, "domains": [1], "private": true},
                "worker-ad2": {"ocpus": 2, "memoryGb": 12, "domains": [2], "private": true},
            },
        })
    );
    assert_eq!(imported.file["network"]["podSubnets"], json!(["10.32.0.0/12", "fd40:10:32::/102"]));
    assert_eq!(imported.file["addons"]["cilium"], true);
    assert_eq!(imported.reported(NoEquivalent), ["kubernetes.nodeSubnets", "project"]);
    assert!(imported.reported(Secret).contains(&"key_file"));
}

#[test]
fn the_azure_sample() {
    let imported = import(AZURE);
    let pool = |count, size, role| json!({"count": count, "type": size, "kubeletVersion": "1.34.10", "labels": {"project.io/node-pool": role}});
    assert_eq!(imported.file["kubernetes"], json!({"version": "1.35.3", "imageRepository": "registry.example.com"}));
    assert_eq!(imported.file["controlPlane"], json!({"count": 3, "type": "Standard_B2ms"}));
    assert_eq!(
        imported.file["workers"],
        json!({
            "web": pool(2, "Standard_B2s", "web"), "db": pool(1, "Standard_E2as_v4", "db"),
            "worker-ephemeral64": pool(3, "Standard_D4ds_v5", "worker"), "worker": pool(2, "Standard_D2ps_v5", "worker"),
        })
    );
    let none = json!({"count": 0});
    assert_eq!(
        imported.file["azure"],
        json!({
            "region": "uksouth",
            "regions": {
                "uksouth": {"workers": {"worker": none}},
                "ukwest": {"controlPlane": none, "workers": {"web": {"count": 1}, "worker-ephemeral64": none, "db": none}},
            },
            "pools": {
                "web": {"zones": [1, 3], "ingress": true}, "worker": {"zones": [1, 3]}, "db": {"zones": [1, 3]},
                "worker-ephemeral64": {"zones": [1, 3], "ephemeralDisk": true, "diskGb": 64},
            },
            "tags": {"environment": "Production", "cost-centre": "4711", "owner": "platform@example.com"},
        })
    );
    let login = json!({"username": "pull", "password": {"env": "ACR_PASSWORD"}});
    assert_eq!(imported.file["registries"], json!({"acr.example.com": login}));
    assert_eq!(imported.reported(NoEquivalent), ["arch", "controlplane.ukwest.type", "gallery_name"]);
    assert!(imported.reported(Changed).contains(&"instances.all.repository"));
}

#[test]
fn the_stacks_defaults_stand_for_what_is_left_out() {
    let oci = import("compartment_ocid = \"ocid1.compartment.oc1..a\"\ncontrolplane = { count = 1 }").validated();
    assert_eq!((&oci.file["name"], &oci.file["workers"]), (&json!("talos-k8s-oracle"), &json!({})));
    assert_eq!(oci.file["controlPlane"]["type"], "VM.Standard.E4.Flex");
    assert_eq!(oci.file["oci"]["pools"]["cp"], json!({"ocpus": 1, "memoryGb": 3}));
    assert_eq!(oci.file["oci"]["definedTags"], json!({"Kubernetes": {"Environment": "Develop"}}));

    let azure = import("controlplane = { uksouth = { count = 1 } }").validated();
    assert_eq!(azure.file["endpoint"], json!({"host": "api.cluster.local", "kubeconfig": "publicIp"}));
    assert_eq!(azure.reported(Obsolete), ["controlplane.all.version", "controlplane.uksouth.type"]);
}

#[test]
fn a_file_with_few_variables_is_recognised_if_none_is_foreign() {
    for (content, layout) in [
        ("cluster_name = \"a\"\nlocation_name = \"nbg1\"", "hcloud-talos"),
        ("tenancy_ocid = \"t\"\ncompartment_ocid = \"ocid1.compartment.oc1..a\"", "terraform-talos/oracle"),
        ("gallery_name = \"g\"\nzones = [1]", "terraform-talos/azure"),
        ("controlplane = { westeurope = { count = 3 } }", "terraform-talos/azure"),
    ] {
        assert_eq!(import(content).validated().import.layout, layout);
    }
    let without_nodes = import("module \"a\" {\nsource = \"./a\"\nnodes = var.nodes\n}");
    assert_eq!(without_nodes.import.layout, "homelab");
    for content in [
        "tenancy_ocid = \"t\"\nprivate_key_path = \"k\"",
        "project = \"a\"\nregion = \"europe-west1\"",
        "controlplane = { europe-west1 = { count = 3 } }",
        "cluster_name = \"a\"\nnodes = 3",
        "cluster_name = \"a\"\nhcloud_token = \"t\"",
    ] {
        assert!(try_import(content).unwrap_err().message().contains("no known layout"), "{content}");
    }
}

#[test]
fn a_version_that_is_lost_says_what_takes_its_place_and_takes_its_images_along() {
    for version in ["\"v1.9.5\"", "\"v1.99.0\"", "\"1.13\"", "var.version", "null"] {
        let variables = HETZNER.replace("\"v1.13.9\"", version).replace("\"1.35.3\"", version);
        let imported = import(&variables);
        for (variable, ours) in [("talos_version", "v1.14.0"), ("kubernetes_version", "v1.36.3")] {
            let words = format!("a new cluster gets {ours}");
            let mut own = imported.import.findings.iter().filter(|finding| finding.variable == variable);
            assert!(own.any(|finding| finding.message.contains(&words)), "{}", imported.import.text);
        }
        assert_eq!(imported.file["hetzner"]["images"], Value::Null);
        assert!(imported.reported(Obsolete).contains(&"talos_image_id_x86"));
    }
}

#[test]
fn the_installers_tag_stands_for_a_talos_version_that_is_not_known() {
    for version in ["null", "var.version"] {
        let imported = import(&HOMELAB.replace("\"v1.14.0\"", version).replace(":v1.14.0", ":v1.13.2")).validated();
        assert_eq!(imported.file["talos"]["version"], "v1.13.2");
        assert_eq!(imported.reported(Changed), ["talos_installer_image"]);
    }
}

#[test]
fn a_second_key_for_an_availability_domain_does_not_replace_the_first() {
    let imported = import(&OCI.replace("Abcd:EU-FRANKFURT-1-AD-2", "Abcd:UK-LONDON-1-AD-1"));
    assert_eq!(imported.file["workers"]["worker-ad1"]["count"], 2);
    assert_eq!(imported.reported(Invalid), [r#"instances["Abcd:UK-LONDON-1-AD-1"]"#]);
}

#[test]
fn an_unknown_or_ambiguous_layout_is_refused() {
    let module = |name| format!("module \"{name}\" {{\nsource = \"hcloud-talos/talos/hcloud\"\n{REQUIRED}}}\n");
    for (content, words) in [
        (String::new(), "no known layout"),
        ("hcloud_token = \"x\"\ncluster_name = \"a\"\ncontrol_plane_nodepools = []".to_owned(), "no known layout"),
        ("controlplane = { GRA7 = { type = \"d2-4\" } }".to_owned(), "no known layout"),
        (format!("{AZURE}\ninstall_disk = \"a\"\nnodes = []"), "several layouts: homelab, terraform-talos/azure"),
        ("module \"dns\" { zone = 1 }".to_owned(), "none of its modules has a known layout: \"dns\""),
        ("variable \"a\" {}".to_owned(), "no `module` block"),
        (r#"{"terraform_version": "1.9.0", "resources": []}"#.to_owned(), "it is a state file"),
    ] {
        let error = try_import(&content).unwrap_err();
        assert!(error.message().contains(words), "{content}: {error}");
    }

    let project = Project::empty();
    project.write("main.tf", module("one") + &module("two").replace("\"lab\"", "\"second\""));
    assert_eq!(project.run("import main.tf").exits(2).says("\"one\", \"two\"").says("--module").stdout, "");
    assert!(project.run("import main.tf --module two").exits(0).stdout.contains("\nname: second\n"));
}
