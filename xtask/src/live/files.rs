//! The cluster file in its two sizes: the smallest cluster that the account's keys allow, and one worker more.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use talos_cloud_core::yaml;

pub struct Files {
    pub smaller: Value,
    pub larger: Value,
}

impl Files {
    pub fn new(name: &str, provider: &str, keys: Option<&Path>, is_rehearsal: bool) -> Result<Self> {
        let mut file = json!({
            "apiVersion": "talos-cloud/v1",
            "controlPlane": {"count": 1},
            "workers": {"general": {"count": 1}},
        });
        match keys {
            Some(keys) => json_patch::merge(&mut file, &read(keys)?),
            None if provider == "metal" && is_rehearsal => file["metal"] = emulated_machines(),
            None => {}
        }
        // Whatever the keys say, this is no cluster that exists, and it can be deleted.
        json_patch::merge(&mut file, &json!({"name": name, "provider": provider, "deletionProtection": null}));
        if provider == "metal" { Self::of_listed(file) } else { Self::of_counted(file) }
    }

    fn of_counted(smaller: Value) -> Result<Self> {
        let mut larger = smaller.clone();
        let count = larger.pointer_mut("/workers/general/count").context("the pool `general` needs a `count`")?;
        let number: u16 = count.to_string().trim_matches('"').parse().context("`workers.general.count`")?;
        *count = json!(u32::from(number) + 1);
        Ok(Self { smaller, larger })
    }

    fn of_listed(larger: Value) -> Result<Self> {
        let mut smaller = larger.clone();
        let nodes = smaller.pointer_mut("/metal/nodes").and_then(Value::as_array_mut);
        let nodes = nodes.context("metal needs --file, with the machines under `metal.nodes`")?;
        let spare = nodes.iter().rposition(|node| node["role"] == "worker");
        nodes.remove(spare.context("`metal.nodes` needs a worker to add and remove")?);
        Ok(Self { smaller, larger })
    }
}

fn read(path: &Path) -> Result<Value> {
    let name = path.display().to_string();
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let [document] = &yaml::parse(&name, text.trim_start_matches('\u{feff}'))?[..] else {
        bail!("{name} must hold one YAML document");
    };
    let keys: Value = document.read()?;
    ensure!(keys.is_object(), "{name} must hold keys of a cluster file");
    // Its repository, names and addresses would be used by a second cluster.
    ensure!(keys.get("name").is_none(), "{name} is a cluster's own file: copy just the account's keys to another");
    Ok(keys)
}

fn emulated_machines() -> Value {
    json!({"nodes": [
        {"name": "cp-1", "ip": "192.0.2.11", "role": "controlplane"},
        {"name": "worker-1", "ip": "192.0.2.21", "role": "worker"},
        {"name": "worker-2", "ip": "192.0.2.22", "role": "worker"},
    ]})
}
