//! Every operation that the provider can call, so that none escapes the spec's judgement.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use talos_cloud_emulator_hetzner::{Exchange, operations};
use walkdir::WalkDir;

use super::operation;
use crate::conformance::openapi::Spec;
use crate::conformance::{Report, expect_none};

/// Each collection, with what is sent to it and to one of its members: a method, or an action's command. The list of
/// a member's `actions` is read when it is locked.
#[rustfmt::skip]
const CALLED: &[(&str, &str, &str)] = &[
    ("actions", "GET", ""),
    ("locations", "GET", ""),
    ("pricing", "GET", ""),
    ("server_types", "GET", ""),
    ("load_balancer_types", "GET", ""),
    ("servers", "GET POST", "GET PUT DELETE actions attach_to_network poweron poweroff enable_rescue create_image"),
    ("load_balancers", "GET POST", "GET PUT DELETE actions attach_to_network change_type add_service update_service add_target remove_target"),
    ("networks", "GET POST", "GET PUT DELETE actions add_subnet add_route delete_route"),
    ("firewalls", "GET POST", "GET PUT DELETE actions set_rules apply_to_resources remove_from_resources"),
    ("floating_ips", "GET POST", "GET PUT DELETE actions unassign"),
    ("primary_ips", "GET", "GET PUT DELETE actions"),
    ("placement_groups", "GET POST", "GET PUT DELETE"),
    ("ssh_keys", "GET POST", "GET PUT DELETE"),
    ("images", "GET", "GET DELETE actions"),
    ("volumes", "GET", "GET DELETE actions"),
    ("zones", "GET", "actions"),
    ("zones/{id_or_name}/rrsets", "GET POST", "DELETE set_records change_ttl"),
];

pub fn check(spec: &Spec, exchanges: &[Exchange], report: &mut Report) {
    let accepted = exchanges.iter().filter(|exchange| exchange.status < 400);
    let sent: BTreeSet<_> = accepted.filter_map(|it| operation(spec, it)).map(ToString::to_string).collect();
    let called = called();
    let name = format!("hetzner: product: that covered all {} operations that it can call", called.len());
    report.add(&name, expect_none(called.difference(&sent)));
    report.add("hetzner: product: it called no other operation", expect_none(sent.difference(&called)));
    report.add("hetzner: product: its source names no other action", unlisted_commands(&called).and_then(expect_none));
}

fn called() -> BTreeSet<String> {
    let mut called = BTreeSet::new();
    for (collection, on_all, on_one) in CALLED {
        let member = match *collection {
            "zones" => "/zones/{id_or_name}".to_owned(),
            _ if collection.ends_with("rrsets") => format!("/{collection}/{{rr_name}}/{{rr_type}}"),
            _ => format!("/{collection}/{{id}}"),
        };
        called.extend(on_all.split_whitespace().map(|method| format!("{method} /{collection}")));
        called.extend(on_one.split_whitespace().map(|word| match word {
            "GET" | "PUT" | "DELETE" => format!("{word} {member}"),
            "actions" => format!("GET {member}/actions"),
            command => format!("POST {member}/actions/{command}"),
        }));
    }
    called
}

/// Finds an action that the provider has gained, and that neither the table nor a scenario has.
fn unlisted_commands(called: &BTreeSet<String>) -> Result<Vec<String>> {
    let mut source = String::new();
    for entry in WalkDir::new(crate::workspace().join("providers/hetzner/src")) {
        let entry = entry?;
        if entry.file_type().is_file() {
            source += &fs::read_to_string(entry.path())?;
        }
    }
    let command = |template: &str| template.split_once("/actions/").map(|(_, command)| command.to_owned());
    let listed: BTreeSet<_> = called.iter().filter_map(|operation| command(operation)).collect();
    let emulated = operations().into_iter().filter_map(|(_, template)| command(&template));
    Ok(emulated.filter(|command| source.contains(&format!("\"{command}\"")) && !listed.contains(command)).collect())
}
