//! Whether the scenarios have made the product send all that it can.

use std::collections::BTreeSet;

use talos_cloud_emulator_oci::{Exchange, operations};

use super::Models;
use crate::conformance::{Report, expect_none};

/// What the emulator has only for other clients, by method and the end of the path.
const UNSENT: [(&str, &[&str]); 5] = [
    (
        "GET",
        &[
            "/backendSets/{set}",
            "/bootVolumes",
            "/bootVolumes/{id}",
            "/compartments/{id}",
            "/faultDomains",
            "/health",
            "/networkSecurityGroups/{id}/vnics",
            "/tagNamespaces/{id}",
            "/u/{*object}",
            "/vnicAttachments/{id}",
            "/volumeAttachments",
            "/volumeAttachments/{id}",
            "/20160918/workRequests/{id}",
        ],
    ),
    ("HEAD", &["/o/{*object}"]),
    ("POST", &["/backends", "/loadBalancers", "/volumeAttachments", "/volumes"]),
    ("PUT", &["/images/{id}", "/o/{*object}", "/volumes/{id}"]),
    ("DELETE", &["/backendSets/{set}", "/backends/{backend}", "/bootVolumes/{id}", "/volumeAttachments/{id}"]),
];

pub fn check(models: &Models, exchanges: &[Exchange], report: &mut Report) {
    let name = |method: &str, host: &str, path: &str| models.operation(method, host, path).map(ToString::to_string);
    let sent: BTreeSet<_> = exchanges.iter().filter_map(|it| name(&it.method, &it.host, &it.path)).collect();
    let problems = operations().into_iter().filter_map(|[method, host, path]| {
        let is_listed = UNSENT.iter().any(|(verb, ends)| *verb == method && ends.iter().any(|end| path.ends_with(end)));
        match (name(&method, &host, &path).is_some_and(|it| sent.contains(&it)), is_listed) {
            (false, false) => Some(format!("no scenario sent {method} {host} {path}")),
            (true, true) => Some(format!("{method} {host} {path} was sent, and is listed as unsent")),
            _ => None,
        }
    });
    report.add(&format!("oci: product: that covered all {} of its operations", sent.len()), expect_none(problems));
}
