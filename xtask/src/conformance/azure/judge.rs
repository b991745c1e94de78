//! Judges exchanges with Resource Manager. A poll or a further page is in order only at a link that a reply gave out.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talos_cloud_emulator_azure::Exchange;
use url::Url;

use super::bodies::{self, Side};
use super::models::{Models, Operation};

const ASYNC_OPERATION: &str = "azure-asyncoperation";
/// An operation that does not declare one of these may ignore it, whatever its caller hopes.
const CONDITIONAL_HEADERS: [&str; 2] = ["if-match", "if-none-match"];

pub struct Judge<'a> {
    models: &'a Models,
    links: BTreeMap<Address, (Purpose, &'a Operation)>,
}

/// A path and its query.
type Address = (String, BTreeMap<String, String>);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Call,
    Page,
    /// A poll of `Azure-AsyncOperation`.
    Status,
    /// A poll of `Location`.
    Result,
}

impl<'a> Judge<'a> {
    /// The traffic, oldest first, tells which links there are.
    pub fn new(models: &'a Models, traffic: &[Exchange]) -> Self {
        let mut judge = Self { models, links: BTreeMap::new() };
        for exchange in traffic {
            let Some((_, operation)) = judge.purpose(exchange) else { continue };
            let is_paged = operation.described["paged"] == true;
            let page: Option<Value> = is_paged.then(|| serde_json::from_slice(&exchange.reply).ok()).flatten();
            let links = [
                (Purpose::Page, page.as_ref().and_then(|page| page["nextLink"].as_str())),
                (Purpose::Status, header(&exchange.reply_headers, ASYNC_OPERATION)),
                (Purpose::Result, header(&exchange.reply_headers, "location").filter(|_| exchange.status == 202)),
            ];
            for (purpose, url) in links.into_iter().filter_map(|(it, link)| Some((it, Url::parse(link?).ok()?))) {
                let address = (url.path().to_owned(), url.query_pairs().into_owned().collect());
                judge.links.insert(address, (purpose, operation));
            }
        }
        judge
    }

    pub fn problems(&self, exchange: &Exchange) -> Vec<String> {
        [self.request_problems(exchange), self.reply_problems(exchange)].concat()
    }

    pub fn request_problems(&self, exchange: &Exchange) -> Vec<String> {
        self.judge(exchange, "request", |purpose, operation| {
            if purpose != Purpose::Call {
                return self.body(Side::Request, None, &exchange.request);
            }
            let mut problems = parameter_problems(operation, exchange);
            problems.extend(self.body(
                Side::Request,
                operation.text("request").filter(|_| has_body(exchange)),
                &exchange.request,
            ));
            problems
        })
    }

    pub fn reply_problems(&self, exchange: &Exchange) -> Vec<String> {
        let Exchange { method, status, reply, reply_headers, .. } = exchange;
        self.judge(exchange, "reply", |purpose, operation| {
            if *status >= 400 && method != "HEAD" {
                return self.error_problems(reply);
            }
            let result = operation.text("response");
            let (statuses, model) = match purpose {
                Purpose::Call | Purpose::Page => (operation.described["success"].clone(), result),
                Purpose::Status => (json!([200]), Some("arm.AsyncOperationStatus")),
                Purpose::Result => (json!([200, 202, 204]), result),
            };
            let may_be_empty = matches!(status, 202 | 204);
            let mut problems = self.body(Side::Reply, model.filter(|_| !(may_be_empty && reply.is_empty())), reply);
            if !statuses.as_array().is_some_and(|all| all.contains(&json!(status))) {
                problems.push(format!("status {status} is not described"));
            }
            let has = |name| header(reply_headers, name).is_some();
            if has(ASYNC_OPERATION) && operation.described["longRunning"] != true {
                problems.push("it links to a status, and the operation is not long-running".to_owned());
            }
            if *status == 202 && purpose == Purpose::Call && !has(ASYNC_OPERATION) && !has("location") {
                problems.push("it is unfinished, and links to nothing to poll".to_owned());
            }
            problems
        })
    }

    fn judge(
        &self,
        exchange: &Exchange,
        side: &str,
        check: impl Fn(Purpose, &Operation) -> Vec<String>,
    ) -> Vec<String> {
        let Some((purpose, operation)) = self.purpose(exchange) else {
            return vec![format!("{} {}: it is no operation, and no link led to it", exchange.method, exchange.path)];
        };
        check(purpose, operation).iter().map(|problem| format!("{}, {side}: {problem}", operation.name)).collect()
    }

    fn purpose(&self, Exchange { method, path, query, .. }: &Exchange) -> Option<(Purpose, &'a Operation)> {
        let link = self.links.get(&(path.clone(), query.iter().cloned().collect())).filter(|_| method == "GET");
        link.copied().or_else(|| Some((Purpose::Call, self.models.operation(method, path)?)))
    }

    /// The model leaves every field optional, but clients tell errors apart by their codes.
    fn error_problems(&self, body: &[u8]) -> Vec<String> {
        let mut problems = self.body(Side::Reply, Some("arm.ErrorResponse"), body);
        let error = serde_json::from_slice::<Value>(body).unwrap_or_default()["error"].clone();
        let missing = ["code", "message"].into_iter().filter(|key| !error[key].is_string());
        problems.extend(missing.map(|key| format!("body/error/{key}: it is missing")));
        problems
    }

    fn body(&self, side: Side, model: Option<&str>, body: &[u8]) -> Vec<String> {
        bodies::problems(&self.models.document, side, model, body)
    }
}

fn parameter_problems(operation: &Operation, exchange: &Exchange) -> Vec<String> {
    let mut problems = Vec::new();
    for (name, text) in operation.parameters(&exchange.path).unwrap_or_default() {
        let wrong = bodies::limit_problems(&operation.described["pathParams"][name], &json!(text));
        problems.extend(wrong.iter().map(|problem| format!("path parameter {name}{problem}")));
    }
    let (versions, others): (Vec<_>, Vec<_>) = exchange.query.iter().partition(|(name, _)| name == "api-version");
    let version = &operation.described["apiVersion"];
    if !matches!(versions[..], [(_, given)] if version == given) {
        problems.push(format!("the api-version must be {version}"));
    }
    let unknown = others.iter().filter(|(name, _)| !operation.declares("query", name));
    problems.extend(unknown.map(|(name, _)| format!("query parameter {name} is not described")));
    let sent = CONDITIONAL_HEADERS.into_iter().filter(|name| exchange.request_headers.iter().any(|it| it == name));
    let ignored = sent.filter(|name| !operation.declares("headers", name));
    problems.extend(ignored.map(|name| format!("header {name} is not described")));
    problems
}

/// The models do not say which bodies are optional. Of those that we use, only a registration's is.
fn has_body(exchange: &Exchange) -> bool {
    !(exchange.request.is_empty() && exchange.path.ends_with("/register"))
}

fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}
