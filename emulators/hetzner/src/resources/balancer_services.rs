use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Balancer;
use super::balancers::revise;
use crate::call::{self, Call, Reply};
use crate::error::{ApiError, Result, require};
use crate::project::Project;
use crate::routes::Routes;

pub fn routes(routes: Routes) -> Routes {
    routes
        .post("/load_balancers/{id}/actions/add_service", add)
        .post("/load_balancers/{id}/actions/update_service", update)
        .post("/load_balancers/{id}/actions/delete_service", delete)
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    protocol: String,
    pub listen_port: NonZeroU16,
    pub destination_port: NonZeroU16,
    pub proxyprotocol: bool,
    pub health_check: HealthCheck,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<HttpSettings>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    protocol: CheckProtocol,
    pub port: NonZeroU16,
    interval: u32,
    timeout: u32,
    retries: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckProtocol {
    Tcp,
    Http,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HttpCheck {
    /// May be null, but must be sent.
    #[serde(deserialize_with = "Option::deserialize")]
    domain: Option<String>,
    pub path: String,
    #[serde(default)]
    response: String,
    #[serde(default = "any_success_or_redirect")]
    status_codes: Vec<String>,
    #[serde(default)]
    pub tls: bool,
}

fn any_success_or_redirect() -> Vec<String> {
    vec!["2??".to_owned(), "3??".to_owned()]
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct HttpSettings {
    cookie_name: String,
    cookie_lifetime: u32,
    timeout_idle: u32,
    sticky_sessions: bool,
    redirect_http: bool,
    /// The project has none to name.
    certificates: [u64; 0],
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            cookie_name: "HCLBSTICKY".to_owned(),
            cookie_lifetime: 300,
            timeout_idle: 50,
            sticky_sessions: false,
            redirect_http: false,
            certificates: [],
        }
    }
}

impl Service {
    fn checked(mut self) -> Result<Self> {
        match self.protocol.as_str() {
            "tcp" => self.http = None,
            "http" => self.http = self.http.or(Some(HttpSettings::default())),
            _ => return Err(ApiError::invalid("protocol", "must be tcp or http: https needs a certificate")),
        }
        let check = &mut self.health_check;
        require((3..=60).contains(&check.interval), "health_check.interval", "must be between 3 and 60")?;
        require((1..=60).contains(&check.timeout), "health_check.timeout", "must be between 1 and 60")?;
        require((1..=5).contains(&check.retries), "health_check.retries", "must be between 1 and 5")?;
        match check.protocol {
            CheckProtocol::Tcp => check.http = None,
            CheckProtocol::Http => require(check.http.is_some(), "health_check.http", "is required")?,
        }
        Ok(self)
    }
}

impl Balancer {
    pub fn add_service(&mut self, service: Service) -> Result<()> {
        if self.services.iter().any(|other| other.listen_port == service.listen_port) {
            return Err(ApiError::new(412, "source_port_already_used", "the source port is already in use"));
        }
        if self.services.len() >= self.balancer_type.services {
            return Err(ApiError::limit_exceeded("services_per_load_balancer"));
        }
        self.services.push(service.checked()?);
        Ok(())
    }
}

fn no_such_service() -> ApiError {
    ApiError::invalid("listen_port", "no service listens on this port")
}

fn add(project: &mut Project, call: &Call) -> Result<Reply> {
    revise(project, call.id, "add_service", |balancer, _| balancer.add_service(call.json()?))
}

fn update(project: &mut Project, call: &Call) -> Result<Reply> {
    let changes: Value = call.json()?;
    revise(project, call.id, "update_service", |balancer, _| {
        let service = balancer.services.iter_mut().find(|service| changes["listen_port"] == service.listen_port.get());
        let service = service.ok_or_else(no_such_service)?;
        *service = call::parse::<Service>(overlay(json!(service), changes))?.checked()?;
        Ok(())
    })
}

/// Unlike a JSON merge patch, this keeps a null as a value.
fn overlay(base: Value, changes: Value) -> Value {
    let (Value::Object(mut base), Value::Object(fields)) = (base, &changes) else { return changes };
    for (key, change) in fields {
        let old = base.remove(key).unwrap_or_default();
        base.insert(key.clone(), overlay(old, change.clone()));
    }
    Value::Object(base)
}

fn delete(project: &mut Project, call: &Call) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        listen_port: NonZeroU16,
    }
    let Request { listen_port } = call.json()?;
    revise(project, call.id, "delete_service", |balancer, _| {
        let removed = balancer.services.extract_if(.., |service| service.listen_port == listen_port).next();
        removed.map(drop).ok_or_else(no_such_service)
    })
}
