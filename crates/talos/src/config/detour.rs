//! A control plane finds etcd through the cluster's endpoint. One that is the endpoint itself must be sent to a peer,
//! unless it can reach Talos's discovery service.

use super::MachineConfig;
use crate::table::LEGACY;
use crate::value::Value;

/// A kind of document, the key in it, and the legacy field that serves where there is no such document.
type Setting = (&'static str, &'static str, &'static str);

const ENDPOINT: Setting = ("KubeClusterConfig", "endpoint", "cluster.controlPlane.endpoint");
const ARGUMENTS: Setting = ("KubeAPIServerConfig", "extraArgs", "cluster.apiServer.extraArgs");
const ANNOTATIONS: Setting = ("KubeNodeConfig", "annotations", "machine.nodeAnnotations");
const MARK: &str = "talos-cloud/detour";

impl MachineConfig {
    /// Makes a peer's URL the endpoint. Tokens keep the issuer and audience that Talos takes from the real one.
    pub fn begin_detour(&mut self, peer: &str) {
        let Some(real) = self.endpoint().map(Value::from) else { return };
        self.edit(ENDPOINT, |endpoint| *endpoint = peer.into());
        self.edit(ANNOTATIONS, |annotations| *annotations.slot(MARK) = peer.into());
        // That document names the issuer by itself.
        if self.body("KubeServiceAccountConfig").is_nil() {
            for flag in ["service-account-issuer", "api-audiences"] {
                if self.setting(ARGUMENTS).get(flag).is_nil() {
                    self.edit(ARGUMENTS, |arguments| arguments.slot(flag).clone_from(&real));
                }
            }
        }
    }

    pub fn is_on_a_detour(&self) -> bool {
        self.setting(ANNOTATIONS).get(MARK).is_set()
    }

    /// Takes what the detour has changed from the other config.
    pub fn end_detour(&mut self, wanted: &Self) {
        for setting in [ENDPOINT, ARGUMENTS, ANNOTATIONS] {
            self.edit(setting, |value| value.clone_from(wanted.setting(setting)));
        }
    }

    fn setting(&self, (kind, key, field): Setting) -> &Value {
        if self.body(kind).is_nil() { self.legacy(field) } else { self.body(kind).get(key) }
    }

    fn edit(&mut self, (kind, key, field): Setting, change: impl FnOnce(&mut Value)) {
        if let Some(document) = self.body_mut(kind) {
            change(document.slot(key));
        } else if let Some(legacy) = self.body_mut(LEGACY) {
            change(legacy.slot_at(field));
        }
    }
}
