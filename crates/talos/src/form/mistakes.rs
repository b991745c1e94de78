//! What to say of a patch that was written for the other form.

use talos_cloud_core::Error;
use talos_cloud_core::spec::ConfigContract;

use super::{CONTROL_PLANE_ROLE, CUSTOM_CNI, How, Move, moves, moves_to};
use crate::config::Documents;
use crate::table::{Kind, LEGACY};
use crate::value::{NIL, join_path, rest_of};

const CHOICE: &str = "`talos.configContract` chooses the form when a cluster is made";

/// For a v1alpha1 field in a cluster of the 1.14 form. `fate` says what Talos would do.
pub(crate) fn old_field(path: &str, fate: &str) -> Error {
    let instead = match (path, move_of(path)) {
        ("cluster.network.cni.name", _) => format!(
            "delete the KubeFlannelCNIConfig document to do without Flannel, and put another CNI's URL in a \
             KubeExternalManifestConfig named {CUSTOM_CNI}"
        ),
        ("cluster.allowSchedulingOnControlPlanes" | "cluster.allowSchedulingOnMasters", _) => {
            format!("delete `{CONTROL_PLANE_ROLE}` from `taints` in the KubeNodeConfig document, or set it there")
        }
        ("cluster.discovery", _) => {
            "patch the DiscoveryServiceConfig named default, or delete it to do without discovery".to_owned()
        }
        ("machine.features.kubePrism", _) => {
            "patch the KubePrismConfig document, or delete it to do without KubePrism".to_owned()
        }
        ("machine.install.extraKernelArgs", _) => "list them under `talos.kernelArgs`".to_owned(),
        ("machine.install.extensions", _) => "list them under `talos.extensions`".to_owned(),
        (_, None) => "the 1.14 form has no such setting".to_owned(),
        (_, Some(it)) => match it.key().filter(|_| rest_of(path, it.field).is_some()) {
            Some(key) if it.how == How::Negated => format!("set `{key}` to the opposite in the {} document", it.kind()),
            Some(key) => format!("patch `{key}` in the {} document instead", it.kind()),
            None => format!("patch the {} document instead", it.kind()),
        },
    };
    Error::input(format!("`{path}` is for the 1.12 config form, but this cluster has the 1.14 form: {fate}"))
        .with_hint(format!("{instead}; {CHOICE}"))
}

/// For a document in a cluster of the 1.12 form. `keys` are those that the patch touches.
pub(crate) fn new_document(kind: &str, keys: &[&str], fate: &str) -> Error {
    Error::input(format!("this {kind} is for the 1.14 config form, but this cluster has the 1.12 form: {fate}"))
        .with_hint(instead_of(kind, keys))
}

pub(crate) fn instead_of(kind: &str, keys: &[&str]) -> String {
    let is_touched = |it: &Move| it.key().is_none_or(|own| keys.iter().any(|key| rest_of(own, key).is_some()));
    let mut fields: Vec<_> = moves_to(kind).filter(is_touched).map(|it| it.field).collect();
    fields.extend(moves_to(kind).next().filter(|_| fields.is_empty() && keys.is_empty()).map(|it| it.field));
    match &fields[..] {
        [] if kind == "KubeAuthenticationConfig" => format!("patch `cluster.apiServer.extraArgs` instead; {CHOICE}"),
        [] => format!("the 1.12 form has no such setting; {CHOICE}"),
        fields => format!("patch `{}` instead; {CHOICE}", fields.join("` or `")),
    }
}

/// The error for a deletion that misses only because the config has the other form.
pub(crate) fn of_deletion(
    documents: &Documents,
    contract: ConfigContract,
    kind: &Kind,
    keys: &[String],
) -> Option<Error> {
    const FATE: &str = "there is nothing to delete";
    let first = |kind: &str| documents.values().find(|document| document.kind.name == kind);
    let legacy = first(LEGACY).map_or(&NIL, |document| &document.body);
    if kind.is_legacy() {
        let path = keys.iter().fold(String::new(), |path, key| join_path(&path, key));
        let is_absent = legacy.follow(keys).is_nil();
        let has_moved = contract == ConfigContract::V1_14 && first(move_of(&path)?.kind()).is_some();
        return (is_absent && has_moved).then(|| old_field(&path, FATE));
    }
    let keys: Vec<_> = keys.iter().take(1).map(String::as_str).collect();
    let is_in_force = match kind.name {
        // Even with no field set.
        "KubeFlannelCNIConfig" | "KubeNodeConfig" => true,
        // The rest of it belongs to both forms.
        "ResolverConfig" => keys == ["hostDNS"],
        _ => moves_to(kind.name).any(|it| !it.target.contains('/') && legacy.at(it.field).is_set()),
    };
    (contract == ConfigContract::V1_12 && is_in_force && first(kind.name).is_none())
        .then(|| new_document(kind.name, &keys, FATE))
}

/// The move that holds this field, or else the first inside it.
fn move_of(path: &str) -> Option<Move> {
    moves()
        .find(|it| rest_of(path, it.field).is_some())
        .or_else(|| moves().find(|it| rest_of(it.field, path).is_some()))
}
