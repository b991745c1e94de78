//! What the checker must catch.

use serde_json::{Value, json};
use talos_cloud_emulator_oci::Exchange;

use super::Models;
use crate::conformance::Report;
use crate::conformance::planted_faults::{self, Case, edit};

const LAUNCH: (&str, &str) = ("POST", "/instances");
const LIST: (&str, &str) = ("GET", "/instances");

const CASES: &[Case<Exchange>] = &[
    ("an unknown request field", LAUNCH, |it| edit(&mut it.request, |body| body["userData"] = json!(""))),
    ("a missing request field", LAUNCH, |it| edit(&mut it.request, |body| body["compartmentId"] = Value::Null)),
    ("a misspelt nested field", LAUNCH, |it| {
        edit(&mut it.request, |body| body["shapeConfig"]["memoryInGbs"] = json!(8))
    }),
    ("another variant's field", LAUNCH, |it| {
        edit(&mut it.request, |body| body["sourceDetails"]["bootVolumeId"] = json!(""))
    }),
    ("an unknown enum value", LAUNCH, |it| {
        edit(&mut it.request, |body| body["launchOptions"]["firmware"] = json!("UEFI"))
    }),
    ("flat defined tags", LAUNCH, |it| edit(&mut it.request, |body| body["definedTags"] = json!({"Ns.Key": "value"}))),
    ("an unknown query parameter", LIST, |it| it.query.push(("tag".to_owned(), "a".to_owned()))),
    ("a missing query parameter", LIST, |it| it.query.clear()),
    ("the wrong host", LIST, |it| it.host = "identity".to_owned()),
    ("a retry token that is ignored", ("POST", "/addSecurityRules"), |it| {
        it.request_headers.push("opc-retry-token".to_owned())
    }),
    ("an unknown reply field", LAUNCH, |it| edit(&mut it.reply, |body| body["publicIp"] = json!(""))),
    ("a missing reply field", LIST, |it| edit(&mut it.reply, |body| body[0]["region"] = Value::Null)),
    ("a malformed date", LAUNCH, |it| edit(&mut it.reply, |body| body["timeCreated"] = json!("yesterday"))),
    ("a bare list", ("GET", "/networkLoadBalancers"), |it| edit(&mut it.reply, |body| *body = body["items"].take())),
    ("an invented reply header", LIST, |it| it.reply_headers.push("etag".to_owned())),
];

pub fn check(models: &Models, exchanges: &[Exchange], report: &mut Report) {
    let sample = |method: &str, path: &str| {
        exchanges.iter().find(|it| it.status < 300 && it.method == method && it.path.ends_with(path))
    };
    planted_faults::check("oci", CASES, sample, |exchange| models.problems(exchange), report);
}
