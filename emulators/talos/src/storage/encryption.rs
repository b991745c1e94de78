//! LUKS2 on STATE and EPHEMERAL. It is settled when a volume is made, and a config that disagrees fails the next boot.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{EPHEMERAL, STATE};
use crate::config::Config;
use crate::fleet::lock;
use crate::node::Node;

/// Opens those that are not open yet. Talos does not look at an open volume again.
pub(super) fn open_system_volumes(node: &Node, config: &Config) {
    for volume in [STATE, EPHEMERAL] {
        if node.read(|state| !matches!(state.opened.get(volume), Some(Ok(_)))) {
            let opened = open(node, volume, config.encryption_keys(volume)).map_err(|error| error.to_string());
            node.update(|state| drop(state.opened.insert(volume, opened)));
        }
    }
}

/// Says whether the volume is encrypted.
fn open(node: &Node, volume: &'static str, configured: &[Value]) -> Result<bool> {
    // Hetzner's servers have no TPM. Any other machine is taken to have one, and any KMS to answer.
    let has_tpm = node.machine.platform != "hcloud";
    let usable: Vec<_> = configured.iter().filter(|key| has_tpm || key["tpm"].is_null()).cloned().collect();
    let mut saved = lock(&node.storage.saved);
    check(saved.enrolled_keys.get(volume).map(Vec::as_slice), !configured.is_empty(), &usable)?;
    saved.enrolled_keys.insert(volume, usable);
    Ok(!configured.is_empty())
}

/// `enrolled` is `None` for a new volume, and empty for a plain one.
fn check(enrolled: Option<&[Value]>, wants_encryption: bool, usable: &[Value]) -> Result<()> {
    let fits = |old: &Value| usable.iter().any(|new| identity(new) == identity(old));
    match (enrolled, wants_encryption) {
        (None | Some([]), false) => {}
        (Some(_), false) => bail!("filesystem type mismatch: luks != xfs"),
        (Some([]), true) => bail!("block dev type mismatch: xfs != luks"),
        (None, true) => ensure!(!usable.is_empty(), "error formatting and encrypting volume: {NO_KEY}"),
        (Some(keys), true) => ensure!(keys.iter().any(fits), "error opening encrypted volume: {NO_KEY}"),
    }
    Ok(())
}

const NO_KEY: &str = "no handlers available to get encryption keys from";

/// What must stay the same for a key to open its slot.
fn identity(key: &Value) -> (u64, [bool; 4], &Value) {
    let traits = [!key["nodeID"].is_null(), !key["tpm"].is_null(), !key["kms"].is_null(), key["lockToState"] == true];
    (key["slot"].as_u64().unwrap_or(0), traits, &key["static"])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_can_change_only_while_one_stays() {
        let [node, kms] = [json!({"slot": 0, "nodeID": {}}), json!({"slot": 1, "kms": {"endpoint": "https://kms"}})];
        let keys = [node, kms];
        assert!(check(Some(&keys[..1]), true, &keys).is_ok() && check(Some(&keys), true, &keys[1..]).is_ok());
        assert!(check(Some(&keys[..1]), true, &keys[1..]).unwrap_err().to_string().contains("error opening"));
        assert!(check(Some(&keys), false, &[]).unwrap_err().to_string().contains("luks != xfs"));
        assert!(check(None, true, &[]).unwrap_err().to_string().contains("error formatting"));
    }
}
