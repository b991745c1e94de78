//! Proof that the checker checks: it passes a recorded exchange, and fails it once one thing is spoiled.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talos_cloud_emulator_oci::Exchange;

use super::Models;
use crate::conformance::{Report, expect_none};

const LAUNCH: (&str, &str) = ("POST", "/instances");
const LIST: (&str, &str) = ("GET", "/instances");

/// What is planted, the method and the end of the path of the exchange, and how.
type Case = (&'static str, (&'static str, &'static str), fn(&mut Exchange));

const CASES: &[Case] = &[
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
    for case in CASES {
        report.add(&format!("oci: the checker catches {}", case.0), is_caught(models, exchanges, case));
    }
}

fn is_caught(models: &Models, exchanges: &[Exchange], (_, (method, path), spoil): &Case) -> Result<()> {
    let problems = |exchange: &Exchange| [models.request_problems(exchange), models.reply_problems(exchange)].concat();
    let sample = exchanges.iter().find(|it| it.status < 300 && it.method == *method && it.path.ends_with(path));
    let mut sample = sample.with_context(|| format!("no {method} {path} was recorded"))?.clone();
    expect_none(problems(&sample)).context("the unspoiled exchange fails")?;
    spoil(&mut sample);
    ensure!(!problems(&sample).is_empty(), "the spoiled exchange passes");
    Ok(())
}

fn edit(bytes: &mut Vec<u8>, change: fn(&mut Value)) {
    if let Ok(mut body) = serde_json::from_slice(bytes) {
        change(&mut body);
        *bytes = body.to_string().into();
    }
}
