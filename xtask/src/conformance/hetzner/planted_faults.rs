//! Proof that the checker checks: it passes a recorded exchange, and fails it once one thing is spoiled.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talos_cloud_emulator_hetzner::Exchange;

use super::{reply_problems, request_problems};
use crate::conformance::openapi::Spec;
use crate::conformance::{Report, expect_none};

enum Fault {
    /// Sets a member of the object at a JSON pointer, or removes it.
    Request(&'static str, &'static str, Option<Value>),
    Reply(&'static str, &'static str, Option<Value>),
    Query(&'static str, &'static str),
    Path(&'static str),
    Status(u16),
}

pub fn check(spec: &Spec, exchanges: &[Exchange], report: &mut Report) {
    use Fault::{Path, Query, Reply, Request, Status};
    let cases = [
        ("an unknown request field", "POST /v1/servers", Request("", "datacenter", Some(json!("fsn1-dc14")))),
        ("a missing request field", "POST /v1/servers", Request("", "image", None)),
        ("a request field of the wrong type", "POST /v1/servers", Request("", "labels", Some(json!({"a": 1})))),
        ("an unknown field under oneOf", "POST /v1/load_balancers", Request("/services/0", "port", Some(json!(1)))),
        ("an unknown field under allOf", "POST /v1/load_balancers", Request("/targets/0", "id", Some(json!(1)))),
        ("an unknown query parameter", "GET /v1/actions", Query("sort", "id")),
        ("a query value of the wrong type", "GET /v1/actions", Query("id", "one")),
        ("a removed endpoint", "GET /v1/locations", Path("/v1/datacenters")),
        ("an unknown reply field", "POST /v1/servers", Reply("/server", "datacenter", Some(json!({})))),
        ("a removed reply field", "POST /v1/servers", Reply("/server/server_type", "deprecated", Some(json!(false)))),
        ("a missing reply field", "POST /v1/servers", Reply("/server/image", "deprecation", None)),
        ("a malformed date", "POST /v1/servers", Reply("/action", "started", Some(json!("yesterday")))),
        ("a wrong status", "POST /v1/servers", Status(200)),
    ];
    for (name, request_line, fault) in cases {
        let sample =
            exchanges.iter().find(|it| it.status < 300 && format!("{} {}", it.method, it.path) == request_line);
        let sample = sample.with_context(|| format!("no {request_line} was recorded"));
        report.add(&format!("hetzner: the checker catches {name}"), sample.and_then(|it| is_caught(spec, it, fault)));
    }
}

fn is_caught(spec: &Spec, sample: &Exchange, fault: Fault) -> Result<()> {
    let judge = if matches!(fault, Fault::Reply(..) | Fault::Status(_)) { reply_problems } else { request_problems };
    expect_none(judge(spec, sample)).context("the unspoiled exchange fails")?;
    let mut spoiled = sample.clone();
    match fault {
        Fault::Request(pointer, key, value) => spoiled.request = spoil(&sample.request, pointer, key, value)?,
        Fault::Reply(pointer, key, value) => spoiled.reply = spoil(&sample.reply, pointer, key, value)?,
        Fault::Query(name, value) => spoiled.query.push((name.to_owned(), value.to_owned())),
        Fault::Path(path) => spoiled.path = path.to_owned(),
        Fault::Status(status) => spoiled.status = status,
    }
    ensure!(!judge(spec, &spoiled).is_empty(), "the spoiled exchange passes");
    Ok(())
}

fn spoil(body: &[u8], pointer: &str, key: &str, value: Option<Value>) -> Result<Vec<u8>> {
    let mut body: Value = serde_json::from_slice(body)?;
    let object = body.pointer_mut(pointer).and_then(Value::as_object_mut).context("the sample has no such object")?;
    match value {
        Some(value) => object.insert(key.to_owned(), value),
        None => object.remove(key),
    };
    Ok(serde_json::to_vec(&body)?)
}
