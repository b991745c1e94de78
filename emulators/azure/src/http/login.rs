//! Entra's token endpoint, for one application, and the tokens that it has issued.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::Method;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;
use tokio::time::Instant;

use super::{Call, Reply};
use crate::arm::Arm;
use crate::error::{ApiError, Result, require};
use crate::{CLIENT, TENANT, new_guid};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const PUBLIC_AUDIENCE: &str = "https://management.azure.com";

pub struct Login {
    pub secret: String,
    pub assertion: String,
    expiries: BTreeMap<String, Instant>,
}

impl Login {
    pub fn new() -> Self {
        Self { secret: format!("sandbox~{}", random_text()), assertion: random_text(), expiries: BTreeMap::new() }
    }

    pub fn issue(&mut self, life: Duration) -> String {
        let token = format!("sandbox.{}", random_text());
        self.expiries.insert(token.clone(), Instant::now() + life);
        token
    }

    pub fn expire_all(&mut self) {
        self.expiries.values_mut().for_each(|expiry| *expiry = Instant::now());
    }

    pub fn verify(&self, call: &Call) -> Result<()> {
        let token = call.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
        require!(token.is_some(), 401, "AuthenticationFailed", "The 'Authorization' header is missing or invalid.");
        let expiry = token.and_then(|token| self.expiries.get(token));
        require!(expiry.is_some(), 401, "InvalidAuthenticationToken", "The access token is invalid.");
        require!(expiry > Some(&Instant::now()), 401, "ExpiredAuthenticationToken", "The access token has expired.");
        Ok(())
    }
}

pub fn answer(arm: &mut Arm, call: &Call) -> Reply {
    if call.path.to_string() == format!("/{TENANT}/v2.0/.well-known/openid-configuration") {
        let tenant = format!("{}/{TENANT}", arm.origins.login);
        return Reply::ok(json!({
            "issuer": format!("{tenant}/v2.0"),
            "authorization_endpoint": format!("{tenant}/oauth2/v2.0/authorize"),
            "token_endpoint": format!("{tenant}/oauth2/v2.0/token"),
        }));
    }
    if let Err(error) = check(arm, call) {
        return refusal(&error);
    }
    let (life, token) = (arm.options.token_life.as_secs(), arm.login.issue(arm.options.token_life));
    Reply::ok(json!({"token_type": "Bearer", "expires_in": life, "ext_expires_in": life, "access_token": token}))
}

/// Each message starts with Entra's number for it.
fn check(arm: &Arm, call: &Call) -> Result<()> {
    let tenant = call.path.segment(0);
    require!(tenant.eq_ignore_ascii_case(TENANT), 400, "invalid_request", "AADSTS90002: Tenant '{tenant}' not found.");
    let is_endpoint = call.method == Method::POST && call.path.to_string() == format!("/{tenant}/oauth2/v2.0/token");
    require!(is_endpoint, 404, "invalid_request", "AADSTS900561: The endpoint only accepts POST requests for tokens.");

    let is_form = call.header("content-type").is_some_and(|it| it.starts_with("application/x-www-form-urlencoded"));
    let form: BTreeMap<_, _> = url::form_urlencoded::parse(&call.body).filter(|_| is_form).collect();
    let field = |name: &str| {
        let message = format!("AADSTS900144: The request body must contain the following parameter: '{name}'.");
        form.get(name).ok_or_else(|| ApiError::new(400, "invalid_request", message))
    };
    let (grant, client, scope) = (field("grant_type")?, field("client_id")?, field("scope")?);
    require!(grant == "client_credentials", 400, "unsupported_grant_type", "AADSTS70003: Unsupported grant type.");
    require!(
        client.eq_ignore_ascii_case(CLIENT),
        400,
        "unauthorized_client",
        "AADSTS700016: Application with identifier '{client}' was not found in the directory 'Sandbox'."
    );
    if let Ok(assertion) = field("client_assertion") {
        let is_valid = field("client_assertion_type")? == ASSERTION_TYPE && assertion.trim() == arm.login.assertion;
        require!(is_valid, 401, "invalid_client", "AADSTS700213: No matching federated identity record found.");
    } else {
        let is_valid = *field("client_secret")? == arm.login.secret;
        require!(is_valid, 401, "invalid_client", "AADSTS7000215: Invalid client secret provided.");
    }
    let audience = scope.strip_suffix("/.default").map(|audience| audience.trim_end_matches('/'));
    require!(audience.is_some(), 400, "invalid_scope", "AADSTS1002012: The scope {scope} must end in /.default.");
    require!(
        audience == Some(&arm.origins.management) || audience == Some(PUBLIC_AUDIENCE),
        400,
        "invalid_resource",
        "AADSTS500011: The resource principal named {scope} was not found in the tenant."
    );
    Ok(())
}

pub fn refusal(ApiError { status, code, message, .. }: &ApiError) -> Reply {
    let number = message.strip_prefix("AADSTS").and_then(|rest| rest.split(':').next()?.parse::<u32>().ok());
    let trace = new_guid();
    let body = json!({
        "error": code,
        "error_description": format!("{message} Trace ID: {trace}"),
        "error_codes": Vec::from_iter(number),
        "trace_id": trace,
    });
    Reply::json(*status, &body)
}

fn random_text() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}
