//! A control plane finds etcd through the cluster's endpoint. One that is the endpoint itself must be sent to a peer,
//! unless it can reach Talos's discovery service.

use super::MachineConfig;
use crate::table::LEGACY;
use crate::value::Value;

const ENDPOINT: &str = "cluster.controlPlane.endpoint";
const ARGUMENTS: &str = "cluster.apiServer.extraArgs";
const ANNOTATIONS: &str = "machine.nodeAnnotations";
const MARK: &str = "talos-cloud/detour";

impl MachineConfig {
    /// Makes a peer's URL the endpoint. Tokens keep the issuer and audience that Talos takes from the real one.
    pub fn begin_detour(&mut self, peer: &str) {
        let Some(legacy) = self.body_mut(LEGACY).filter(|legacy| legacy.at(ENDPOINT).is_set()) else { return };
        let real = std::mem::replace(legacy.slot_at(ENDPOINT), peer.into());
        for flag in ["service-account-issuer", "api-audiences"] {
            let argument = legacy.slot_at(ARGUMENTS).slot(flag);
            if argument.is_nil() {
                argument.clone_from(&real);
            }
        }
        *legacy.slot_at(ANNOTATIONS).slot(MARK) = Value::from(peer);
    }

    pub fn is_on_a_detour(&self) -> bool {
        self.legacy(ANNOTATIONS).get(MARK).is_set()
    }

    /// Takes what the detour has changed from the other config.
    pub fn end_detour(&mut self, wanted: &Self) {
        for path in [ENDPOINT, ARGUMENTS, ANNOTATIONS] {
            if let Some(legacy) = self.body_mut(LEGACY) {
                legacy.slot_at(path).clone_from(wanted.legacy(path));
            }
        }
    }
}
