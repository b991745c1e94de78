//! The configs that we render in the 1.14 form, judged by the JSON Schema of Talos 1.14.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use talos_cloud_azure::Azure;
use talos_cloud_core::yaml;
use talos_cloud_hetzner::Hetzner;
use talos_cloud_libvirt::Libvirt;
use talos_cloud_metal::Metal;
use talos_cloud_oci::Oci;
use talos_cloud_sdk::{Cluster, Definition, Environment, Registry};
use talos_cloud_talos::manifest_json;

use super::{Report, Specs, expect_none, members};

const COUNTED: &str = "controlPlane: {count: 1}\nworkers: {general: {count: 1, taints: [a=b:NoSchedule]}}";
const LISTED: &str = "metal: {installDisk: {minSize: 100GB}, nodes: [\
    {name: a, ip: 192.0.2.1, role: controlplane}, {name: b, ip: 192.0.2.2, role: worker}]}";
const PLAIN: &str = "talos: {configContract: 1.14}";
const FEATURES: &str = "talos: {configContract: 1.14, diskEncryption: true}
network: {kubeSpan: true, podSubnets: [10.244.0.0/16, 'fd00:10:244::/64'], serviceSubnets: [10.96.0.0/12, 'fd00:10:96::/112']}
addons: {cilium: true, certificateApprover: true}
registries: {docker.io: {mirrors: ['https://mirror.example.com']}}";
/// Talos reads these, and its schema leaves them out as deprecated.
const UNLISTED: [(&str, &str); 2] = [("", "persist"), ("/machine", "sysctls")];

pub async fn check(specs: &Specs, report: &mut Report) {
    for provider in ["hetzner", "oci", "azure", "libvirt", "metal"] {
        let title = format!("talos: configs of the 1.14 form for {provider} agree with the v1.14 schema");
        report.add(&title, judge(specs, provider).await);
    }
}

async fn judge(specs: &Specs, provider: &str) -> Result<()> {
    let schema = specs.read("talos/config-v1.14.schema.json")?;
    let registry = Registry::default().with(Hetzner).with(Oci).with(Azure).with(Libvirt).with(Metal);
    let (folder, nodes) = (tempfile::tempdir()?, if provider == "metal" { LISTED } else { COUNTED });
    let path = folder.path().join("talos-cloud.yaml");
    for keys in [PLAIN, FEATURES] {
        std::fs::write(&path, format!("apiVersion: talos-cloud/v1\nname: lab\nprovider: {provider}\n{nodes}\n{keys}"))?;
        let configs = Cluster::new(Definition::load(&path, &registry, None)?, Environment::default()).render().await?;
        ensure!(configs.len() == 2, "there is not one config for each role");
        for (name, config) in configs {
            for document in yaml::parse(name.as_str(), config.expose())? {
                judge_document(&schema, manifest_json(&document)).with_context(|| format!("the config of {name}"))?;
            }
        }
    }
    Ok(())
}

fn judge_document(schema: &Value, mut document: Value) -> Result<()> {
    for (section, key) in UNLISTED {
        document.pointer_mut(section).and_then(Value::as_object_mut).map(|section| section.remove(key));
    }
    // The schema misspells this kind.
    if document["kind"] == "UnattendedInstallConfig" {
        document["kind"] = json!("UnattendedInstall");
    }
    let kind = &document["kind"];
    let of_kind =
        members(&schema["$defs"]).find(|(_, definition)| definition["properties"]["kind"]["enum"][0] == *kind);
    let name = if kind.is_null() { "v1alpha1.Config" } else { of_kind.with_context(|| format!("no kind {kind}"))?.0 };
    let own = json!({"$ref": format!("#/$defs/{name}"), "$defs": schema["$defs"]});
    let validator = jsonschema::draft202012::new(&own).map_err(|error| anyhow!("{error}"))?;
    expect_none(
        validator.iter_errors(&document).map(|error| format!("{name}{}: {}", error.instance_path(), error.masked())),
    )
}
