//! Oracle's request signatures, and URLs spelt as they are signed.

use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, DATE, HeaderValue};
use reqwest::{Body, Method, Request};
use talos_cloud_core::{Error, Result};
use url::{Position, Url};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const JSON: &str = "application/json";

/// Adds `authorization` and the headers that it covers.
pub fn sign(request: &mut Request, key_id: &str, key: &RsaKeyPair, now: SystemTime) -> Result<()> {
    let (url, date) = (request.url(), httpdate::fmt_http_date(now));
    let target =
        format!("{} {}", request.method().as_str().to_lowercase(), &url[Position::BeforePath..Position::AfterQuery]);
    let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
    let mut covered = vec![("date", date.clone()), ("(request-target)", target), ("host", host)];
    request.headers_mut().insert(DATE, header(&date)?);

    if matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH) && !is_upload(request) {
        let body = request.body().and_then(Body::as_bytes).unwrap_or_default();
        let (length, hash) = (body.len(), BASE64_STANDARD.encode(digest(&SHA256, body)));
        let headers = request.headers_mut();
        headers.insert(CONTENT_LENGTH, length.into());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        headers.insert("x-content-sha256", header(&hash)?);
        covered.extend([
            ("content-length", length.to_string()),
            ("content-type", JSON.to_owned()),
            ("x-content-sha256", hash),
        ]);
    }

    let lines: Vec<_> = covered.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), lines.join("\n").as_bytes(), &mut signature)
        .map_err(|_| Error::permanent("the OCI key failed to sign"))?;
    let names = covered.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
    let signature = BASE64_STANDARD.encode(signature);
    let mut authorization = header(&format!(
        r#"Signature algorithm="rsa-sha256",headers="{names}",keyId="{key_id}",signature="{signature}",version="1""#
    ))?;
    authorization.set_sensitive(true);
    request.headers_mut().insert(AUTHORIZATION, authorization);
    Ok(())
}

/// The path and query below `base`, escaped as Oracle's SDKs do it.
pub fn url(base: &Url, segments: &[impl AsRef<str>], query: &[(&str, String)]) -> Url {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let segments: Vec<_> = segments.iter().map(|segment| escape(segment.as_ref())).collect();
    let pairs: Vec<_> =
        query.iter().map(|(name, value)| format!("{name}={}", escape(value).replace("%20", "+"))).collect();
    let mut url = base.clone();
    url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), segments.join("/")));
    url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
    url
}

/// PutObject or UploadPart, whose bodies are not signed.
pub(crate) fn is_upload(request: &Request) -> bool {
    let segments: Vec<_> = request.url().path().split('/').collect();
    request.method() == Method::PUT && matches!(segments[..], [.., "n", _, "b", _, "o" | "u", _])
}

fn header(text: &str) -> Result<HeaderValue> {
    HeaderValue::from_str(text).map_err(|_| Error::input("the OCI credentials hold a character that no header can"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use aws_lc_rs::rsa::KeySize;
    use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};

    use super::*;

    const START: &str = "date: Sun, 09 Sep 2001 01:46:40 GMT\n(request-target): ";

    #[test]
    fn each_kind_of_request_signs_what_oracle_expects() {
        let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let of_body = |length, hash| {
            format!("\ncontent-length: {length}\ncontent-type: application/json\nx-content-sha256: {hash}")
        };
        for (method, target, body, rest) in [
            (Method::GET, "/v/vcns?b=1&a=x%3Ay", None, String::new()),
            (Method::DELETE, "/v/vcns/one", None, String::new()),
            (Method::POST, "/v/vcns", Some("{}"), of_body(2, "RBNvo1WzZ4oRRq0W9+hknpT7T8If536DEMBg9hyq/4o=")),
            (Method::POST, "/v/i?action=START", None, of_body(0, "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=")),
            (Method::PUT, "/n/space/b/bucket/u/disk?uploadPartNum=1", Some("bytes"), String::new()),
        ] {
            let expected = format!("{START}{} {target}\nhost: oci.test:8443{rest}", method.as_str().to_lowercase());
            let mut request = Request::new(method, format!("https://oci.test:8443{target}").parse().unwrap());
            *request.body_mut() = body.map(Body::from);
            sign(&mut request, "id", &key, SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();

            let authorization = request.headers()[AUTHORIZATION].to_str().unwrap();
            let signature = authorization.split("signature=\"").nth(1).unwrap().split('"').next().unwrap();
            let verdict = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref())
                .verify(expected.as_bytes(), &BASE64_STANDARD.decode(signature).unwrap());
            assert!(verdict.is_ok(), "the signature is not over:\n{expected}");
        }
    }

    #[test]
    fn text_stays_text_in_a_url() {
        let base = "http://oci.test/prefix/".parse().unwrap();
        let url = url(&base, &["o", "a b/c?"], &[("name", "x:y z&é=".to_owned())]);
        assert_eq!(url.as_str(), "http://oci.test/prefix/o/a%20b%2Fc%3F?name=x%3Ay+z%26%C3%A9%3D");
    }
}
