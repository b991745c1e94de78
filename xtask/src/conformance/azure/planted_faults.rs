//! What the checker must catch.

use serde_json::{Value, json};
use talos_cloud_emulator_azure::Exchange;

use super::{Judge, Models};
use crate::conformance::Report;
use crate::conformance::planted_faults::{self, Case, edit};

const LAUNCH: (&str, &str) = ("PUT", "/virtualMachines/node");
const NETWORK: (&str, &str) = ("PUT", "/virtualNetworks/net");
const LIST: (&str, &str) = ("GET", "/virtualMachines");
const REMOVAL: (&str, &str) = ("DELETE", "/virtualMachines/node");
/// The end of its path is an operation's id.
const POLL: (&str, &str) = ("GET", "");

const CASES: &[Case<Exchange>] = &[
    ("an unknown request field", LAUNCH, |it| request(it, |body| body["customData"] = json!(""))),
    ("a misspelt nested field", LAUNCH, |it| {
        request(it, |body| body["storageProfile"]["osDisk"]["diskSizeGb"] = json!(50))
    }),
    ("a missing request field", LAUNCH, |it| request(it, |body| body["storageProfile"]["osDisk"] = json!({}))),
    ("a null in a request", LAUNCH, |it| request(it, |body| body["osProfile"]["customData"] = Value::Null)),
    ("a read-only field", LAUNCH, |it| request(it, |body| body["vmId"] = json!(""))),
    ("a read-only field of a child", NETWORK, |it| request(it, |body| body["subnets"][0]["etag"] = json!(""))),
    ("an unknown enum value", LAUNCH, |it| request(it, |body| body["priority"] = json!("Cheap"))),
    ("a zone that is a number", LAUNCH, |it| edit(&mut it.request, |body| body["zones"] = json!([1]))),
    ("a tag that is no text", LAUNCH, |it| edit(&mut it.request, |body| body["tags"] = json!({"max": 3}))),
    ("another api-version", LIST, |it| it.query = vec![pair("api-version", "2024-03-01")]),
    ("a missing api-version", LIST, |it| it.query.clear()),
    ("an unknown query parameter", LIST, |it| it.query.push(pair("$top", "1"))),
    ("a condition that is not described", NETWORK, |it| it.request_headers.push("if-none-match".to_owned())),
    ("an unknown operation", LIST, |it| it.path.push_str("/node/disks")),
    ("a name that breaks its pattern", ("PUT", "/Trial"), |it| it.path.push('!')),
    ("a poll that no link led to", POLL, |it| it.path.push('0')),
    ("an unknown field in a status", POLL, |it| edit(&mut it.reply, |body| body["state"] = json!(""))),
    ("an unknown reply field", LAUNCH, |it| edit(&mut it.reply, |body| body["powerState"] = json!(""))),
    ("a malformed date", LAUNCH, |it| edit(&mut it.reply, |body| body["properties"]["timeCreated"] = json!("now"))),
    ("a bare list", LIST, |it| edit(&mut it.reply, |body| *body = body["value"].take())),
    ("a wrong status", LAUNCH, |it| it.status = 202),
    ("an unfinished operation with no link", REMOVAL, |it| it.reply_headers.clear()),
    ("an error with no code", LIST, |it| (it.status, it.reply) = (404, br#"{"error": {"message": ""}}"#.to_vec())),
];

pub fn check(models: &Models, exchanges: &[Exchange], report: &mut Report) {
    let judge = Judge::new(models, exchanges);
    let sample = |method: &str, path: &str| {
        let fits =
            |it: &Exchange| if path.is_empty() { it.path.contains("/operations/") } else { it.path.ends_with(path) };
        exchanges.iter().find(|it| it.status < 300 && it.method == method && fits(it))
    };
    planted_faults::check("azure", CASES, sample, |exchange| judge.problems(exchange), report);
}

/// Changes the request's `properties`.
fn request(exchange: &mut Exchange, change: fn(&mut Value)) {
    edit(&mut exchange.request, |body| change(&mut body["properties"]));
}

fn pair(name: &str, value: &str) -> (String, String) {
    (name.to_owned(), value.to_owned())
}
