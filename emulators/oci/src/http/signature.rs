//! Request signatures: RSA over the headers that the client names, which must include those that Oracle demands.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::body::Bytes;
use axum::http::Method;
use axum::http::request::Parts;
use base64::prelude::{BASE64_STANDARD, Engine};
use time::format_description::StaticFormatDescription;
use time::macros::format_description;
use time::{Duration, OffsetDateTime, PrimitiveDateTime};

use super::Credentials;

const LARGEST_SKEW: Duration = Duration::minutes(5);
const TARGET: &str = "(request-target)";
const BODY_HEADERS: [&str; 3] = ["content-length", "content-type", "x-content-sha256"];
const HTTP_DATE: StaticFormatDescription =
    format_description!("[weekday repr:short], [day] [month repr:short] [year] [hour]:[minute]:[second] GMT");

/// `body` is `None` for an operation whose body need not be signed. The error says what is wrong.
pub fn verify(
    credentials: &Credentials,
    head: &Parts,
    body: Option<&Bytes>,
    now: OffsetDateTime,
) -> Result<(), String> {
    let header = |name: &str| {
        head.headers.get(name).and_then(|value| value.to_str().ok()).ok_or_else(|| format!("there is no {name} header"))
    };
    let parameters = parameters(header("authorization")?).ok_or("the authorization header is malformed")?;
    let parameter = |name| parameters.get(name).copied().ok_or_else(|| format!("the signature has no {name}"));
    if parameter("algorithm")? != "rsa-sha256" || parameter("version").is_ok_and(|version| version != "1") {
        return Err("the algorithm or version is unknown".to_owned());
    }

    let signed: Vec<_> = parameter("headers")?.split(' ').collect();
    let date = if signed.contains(&"x-date") { "x-date" } else { "date" };
    let body = body.filter(|_| [Method::POST, Method::PUT, Method::PATCH].contains(&head.method));
    let mut demanded = [date, TARGET, "host"].into_iter().chain(body.map(|_| BODY_HEADERS).into_iter().flatten());
    if let Some(name) = demanded.find(|name| !signed.contains(name)) {
        return Err(format!("{name} is not signed"));
    }
    let sent = PrimitiveDateTime::parse(header(date)?, HTTP_DATE).map_err(|error| format!("{date}: {error}"))?;
    if (sent.assume_utc() - now).abs() > LARGEST_SKEW {
        return Err("the date is more than five minutes off".to_owned());
    }
    if let Some(body) = body
        && header("x-content-sha256")? != BASE64_STANDARD.encode(digest(&SHA256, body))
    {
        return Err("x-content-sha256 is not the body's".to_owned());
    }

    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    let line = |name: &&str| match *name {
        TARGET => Ok(format!("{TARGET}: {} {target}", head.method.as_str().to_lowercase())),
        name => header(name).map(|value| format!("{name}: {value}")),
    };
    let text = signed.iter().map(line).collect::<Result<Vec<_>, _>>()?.join("\n");
    let key = credentials.public_key(parameter("keyId")?).ok_or("the key id is unknown")?;
    let signature = BASE64_STANDARD.decode(parameter("signature")?).map_err(|error| format!("signature: {error}"))?;
    let verdict = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key).verify(text.as_bytes(), &signature);
    verdict.map_err(|_| "the signature does not match".to_owned())
}

pub fn http_date(time: OffsetDateTime) -> String {
    time.format(HTTP_DATE).unwrap_or_default()
}

fn parameters(authorization: &str) -> Option<BTreeMap<&str, &str>> {
    let pairs = authorization.strip_prefix("Signature ")?.split(',').map(|pair| {
        let (name, value) = pair.trim().split_once('=')?;
        Some((name, value.strip_prefix('"')?.strip_suffix('"')?))
    });
    pairs.collect()
}
