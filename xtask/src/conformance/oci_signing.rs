//! Our OCI signer, judged by requests that Oracle's Python SDK signed.
//!
//! Their private key is gone. So we sign with a key of our own, and our signature must verify over their signing string.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use talos_cloud_oci::signing;
use url::Url;

use super::{Report, Specs};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vector {
    name: String,
    method: String,
    url: Url,
    headers: BTreeMap<String, String>,
    body: Option<String>,
    key_id: String,
    signed_headers: Vec<String>,
    signing_string: String,
    authorization: String,
}

pub fn check(specs: &Specs, report: &mut Report) {
    let Some((vectors, key)) = report.add("oci: the signing vectors load", load(specs)) else { return };
    for vector in vectors {
        report.add(&format!("oci: the signer reproduces {}", vector.name), reproduce(&vector, &key));
    }
}

fn load(specs: &Specs) -> Result<(Vec<Vector>, RsaKeyPair)> {
    let vectors: Vec<Vector> = serde_json::from_value(specs.read("oci/signing-vectors.json")?["vectors"].take())?;
    ensure!(!vectors.is_empty(), "there are none");
    Ok((vectors, RsaKeyPair::generate(KeySize::Rsa2048).map_err(|_| anyhow!("cannot make a key"))?))
}

fn reproduce(vector: &Vector, key: &RsaKeyPair) -> Result<()> {
    let url = respell(&vector.url)?;
    ensure!(url == vector.url, "we spell the URL {url}");
    let mut request = reqwest::Request::new(vector.method.parse()?, url);
    *request.body_mut() = vector.body.clone().map(Into::into);
    let date = httpdate::parse_http_date(vector.headers.get("date").context("it has no date")?)?;
    signing::sign(&mut request, &vector.key_id, key, date)?;

    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    // The HTTP client sends the host and the request line by itself.
    for name in vector.signed_headers.iter().filter(|name| !["host", "(request-target)"].contains(&name.as_str())) {
        ensure!(header(name) == vector.headers.get(name).map(String::as_str), "our {name} is {:?}", header(name));
    }
    let (ours, signature) = without_signature(header("authorization").context("we send no authorization")?)?;
    ensure!(ours == without_signature(&vector.authorization)?.0, "our authorization is {ours}");
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref())
        .verify(vector.signing_string.as_bytes(), &BASE64_STANDARD.decode(signature)?)
        .map_err(|_| anyhow!("our signature is not over their signing string"))
}

/// The URL as we build it from its decoded parts.
fn respell(url: &Url) -> Result<Url> {
    let segments = url.path_segments().context("the URL has no path")?;
    let segments: Vec<_> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let pairs: Vec<_> = url.query_pairs().collect();
    let query: Vec<_> = pairs.iter().map(|(name, value)| (name.as_ref(), value.to_string())).collect();
    Ok(signing::url(&url.join("/")?, &segments, &query))
}

fn without_signature(authorization: &str) -> Result<(String, &str)> {
    let (before, rest) = authorization.split_once("signature=\"").context("there is no signature")?;
    let (signature, after) = rest.split_once('"').context("the signature does not end")?;
    Ok((format!("{before}{after}"), signature))
}
