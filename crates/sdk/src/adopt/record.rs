//! The part of the state that only an adopted cluster has.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use talos_cloud_core::Mark;

/// Where the cluster differed from ours, and the difference is no reason for a change until the file asks for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Inheritance {
    /// Each installer that a node's config named, with the one of ours that it counts as.
    pub installers: BTreeSet<(String, String)>,
    /// The names that we would have put in the certificates, and that the nodes do without or add by themselves.
    pub optional_names: BTreeSet<String>,
    /// The digests of releases and Secrets of ours that the cluster had in its own way.
    pub settled: BTreeSet<String>,
    /// `None` once `adopt` has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks_due: Option<Vec<Mark>>,
}
