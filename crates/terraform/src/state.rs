//! The Talos secrets in a state file of Terraform or OpenTofu.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use talos_cloud_core::{Error, Result, Secret};

/// The largest state file that is read.
pub const MAX_BYTES: u64 = 64 << 20;

/// All that is not named here is skipped without being copied.
#[derive(Deserialize)]
struct State {
    resources: Option<Vec<Resource>>,
    terraform_version: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    attributes: Option<Attributes>,
}

/// `talos_machine_secrets` has it, and so does each `talos_machine_configuration` that is made from it.
#[derive(Deserialize)]
struct Attributes {
    machine_secrets: Option<Value>,
}

/// Each cluster's secrets, as the text of a `secrets.yaml`. `None` for a file that is no state.
pub fn secrets(text: &str) -> Result<Option<Vec<Secret>>> {
    if !text.trim_start().starts_with('{') {
        return Ok(None);
    }
    // serde's own message may quote a value.
    let damaged = |cause: serde_json::Error| Error::input(format!("its JSON is damaged near line {}", cause.line()));
    let resources = match serde_json::from_str(text).map_err(damaged)? {
        State { resources: Some(resources), .. } => resources,
        State { encrypted_data: Some(_), .. } => {
            return Err(Error::input("the state is encrypted").with_hint("`tofu state pull` prints it in the clear"));
        }
        State { terraform_version: Some(_), .. } => {
            return Err(Error::input("it comes from Terraform, but has no `resources`").with_hint(PULL));
        }
        _ => return Ok(None),
    };
    let instances = resources.into_iter().flat_map(|resource| resource.instances);
    let mut bundles: Vec<_> = instances.filter_map(|it| it.attributes?.machine_secrets).map(as_bundle).collect();
    bundles.sort();
    bundles.dedup();
    if bundles.is_empty() {
        let hint = format!("{PULL}. If the secrets are ephemeral, give a control plane's machine config");
        return Err(Error::input("the state has no `talos_machine_secrets`").with_hint(hint));
    }
    Ok(Some(bundles.into_iter().map(Secret::new).collect()))
}

const PULL: &str = "`terraform state pull` prints the state of the workspace that built the cluster";

fn as_bundle(secrets: Value) -> String {
    // The provider's first releases kept the file itself.
    if let Value::String(text) = secrets {
        return text;
    }
    let (keys, certs) = (&secrets["secrets"], &secrets["certs"]);
    let pair = |name: &str| json!({"crt": certs[name]["cert"], "key": certs[name]["key"]});
    let bundle = json!({
        "cluster": secrets["cluster"],
        "secrets": {
            "bootstraptoken": keys["bootstrap_token"],
            "aescbcencryptionsecret": keys["aescbc_encryption_secret"],
            "secretboxencryptionsecret": keys["secretbox_encryption_secret"],
        },
        "trustdinfo": secrets["trustdinfo"],
        "certs": {
            "etcd": pair("etcd"),
            "k8s": pair("k8s"),
            "k8saggregator": pair("k8s_aggregator"),
            "k8sserviceaccount": certs["k8s_serviceaccount"],
            "os": pair("os"),
        },
    });
    bundle.to_string()
}
