//! Finds what a patch has written for the other form, where Talos would refuse it or pass it over.

use talos_cloud_core::spec::ConfigContract;

use super::{Field, conflicts};
use crate::compatibility::Release;
use crate::form::{self, mistakes};

/// Kinds beside which Talos accepts a legacy field, and never reads it.
const SHADOWED: [(&str, &str); 3] = [
    ("KubeAPIServerCAConfig", "cluster.acceptedCAs"),
    ("KubeAuthorizerConfig", "cluster.apiServer.authorizationConfig"),
    ("UdevRulesConfig", "machine.udev.rules"),
];

pub(super) fn check(contract: ConfigContract, kind: &str, document: &Field, legacy: &Field) {
    if form::moves_to(kind).next().is_none() || !document.since(Release::V1_14) {
        return;
    }
    let refused = conflicts::rivals(kind, document, legacy);
    let shadowed = SHADOWED.iter().filter(|row| row.0 == kind).map(|row| legacy.get(row.1));
    let ignored = shadowed.filter(|field| field.is_set() && refused.is_empty()).collect::<Vec<_>>();
    if contract == ConfigContract::V1_14 {
        refused.iter().for_each(|field| blame_settings(field, "Talos would refuse it"));
        ignored.iter().for_each(|field| blame_settings(field, "Talos would ignore it"));
    } else if let Some(field) = refused.iter().find(|field| !is_of_both_forms(kind, field)) {
        blame_document(kind, document, &format!("Talos would refuse it beside `{}`", field.path()));
    } else if let Some(field) = ignored.first() {
        blame_document(kind, document, &format!("beside it Talos would ignore `{}`", field.path()));
    }
}

/// Talos 1.12 already has these settings both as fields and in a document.
fn is_of_both_forms(kind: &str, field: &Field) -> bool {
    kind == "ResolverConfig" && field.path().starts_with("machine.network.")
}

/// Only an API server that has a document of its own is told of this one.
pub(super) fn authentication(contract: ConfigContract, document: Option<&Field>, has_server_document: bool) {
    if let Some(document) = document.filter(|_| contract == ConfigContract::V1_12 && !has_server_document) {
        blame_document("KubeAuthenticationConfig", document, "Talos would ignore it");
    }
}

/// Reports each setting in a section by itself, as they go to different documents.
fn blame_settings(field: &Field, fate: &str) {
    let inner = patched(field);
    if inner.is_empty() || !is_section(field.path()) {
        return field.report(mistakes::old_field(field.path(), fate));
    }
    inner.iter().for_each(|(_, field)| blame_settings(field, fate));
}

fn is_section(path: &str) -> bool {
    form::moves().any(|it| it.field.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
}

fn blame_document(kind: &str, document: &Field, fate: &str) {
    let keys: Vec<_> = patched(document).into_iter().map(|(key, _)| key).collect();
    document.report(mistakes::new_document(kind, &keys, fate));
}

fn patched<'a>(field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    field.entries().into_iter().filter(|(_, inner)| inner.is_patched()).collect()
}
