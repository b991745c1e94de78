//! The credential chain: an API key, or the session token of `oci session authenticate`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::signature::RsaKeyPair;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Request;
use serde_json::Value;
use talos_cloud_core::{Error, Problems, Result};

use super::profile::{Profile, read_text};
use super::{Ocid, key, signing};

pub struct Credentials {
    pub tenancy: Ocid,
    key: RsaKeyPair,
    principal: Principal,
}

enum Principal {
    User { id: Ocid, fingerprint: String },
    Session { token_file: PathBuf },
}

impl Credentials {
    pub fn load(profile: &Profile<'_>) -> Result<Self> {
        let tenancy = profile.require("tenancy")?.read(|text| Ocid::parse(text, &["tenancy"]));
        let mut problems = Problems::default();
        let (tenancy, key) = (problems.check(tenancy), problems.check(private_key(profile)));
        let principal = if uses_session(profile)? { session(profile) } else { user(profile, key.as_ref()) };
        let principal = problems.check(principal);
        let ((tenancy, key), principal) = problems.finish_with(tenancy.zip(key).zip(principal))?;
        Ok(Self { tenancy, key, principal })
    }

    pub fn sign(&self, request: &mut Request) -> Result<()> {
        let key_id = match &self.principal {
            Principal::User { id, fingerprint } => format!("{}/{id}/{fingerprint}", self.tenancy),
            // Read each time: an image import can outlast a token, which `oci session refresh` then replaces.
            Principal::Session { token_file } => format!("ST${}", token(token_file)?),
        };
        signing::sign(request, &key_id, &self.key, SystemTime::now())
    }

    /// What to check when OCI does not accept them.
    pub fn advice(&self) -> String {
        match &self.principal {
            Principal::User { id, fingerprint } => format!(
                "check that the user {id} has an API key with the fingerprint {fingerprint}, and that the tenancy \
                 subscribes to the region; a new key takes a few minutes to work"
            ),
            Principal::Session { .. } => RENEW.to_owned(),
        }
    }
}

const RENEW: &str = "run `oci session refresh`, or `oci session authenticate` if that fails";

fn uses_session(profile: &Profile<'_>) -> Result<bool> {
    let Some(chosen) = profile.variable("OCI_CLI_AUTH") else {
        // Either kind of profile can inherit the other's mark from DEFAULT.
        let token = profile.nearness("security_token_file");
        return Ok(token.is_some() && token >= profile.nearness("user"));
    };
    chosen.read(|text| match text {
        "api_key" => Ok(false),
        "security_token" => Ok(true),
        _ => Err(Error::input(format!("`{text}` is not supported: use api_key or security_token"))),
    })
}

fn private_key(profile: &Profile<'_>) -> Result<RsaKeyPair> {
    let pass_phrase = profile.get("passphrase").or_else(|| profile.entry("pass_phrase"));
    let read = |text: &str| key::read(text, pass_phrase.as_ref().map(|setting| setting.text.as_str()));
    match profile.variable("OCI_CLI_KEY_CONTENT") {
        Some(content) => content.read(read),
        None => profile.require("key_file")?.read(|text| {
            if text.contains("-----") {
                return Err(Error::input("this takes a path; OCI_CLI_KEY_CONTENT takes the key itself"));
            }
            let path = profile.path(text);
            read(&read_text(&path)?).map_err(|error| error.context(path.display()))
        }),
    }
}

fn user(profile: &Profile<'_>, key: Option<&RsaKeyPair>) -> Result<Principal> {
    let id = profile.require("user")?.read(|text| Ocid::parse(text, &["user"]))?;
    let actual = key.map(key::fingerprint).transpose()?;
    let fingerprint = profile.require("fingerprint")?.read(|text| {
        let given = text.to_ascii_lowercase();
        let is_pair = |pair: &str| pair.len() == 2 && pair.bytes().all(|byte| byte.is_ascii_hexdigit());
        if given.split(':').count() != 16 || !given.split(':').all(is_pair) {
            return Err(Error::input("a fingerprint is 16 pairs of hexadecimal digits, joined by colons"));
        }
        match actual {
            Some(actual) if actual != given => {
                Err(Error::input(format!("the key's fingerprint is {actual}, not {given}"))
                    .with_hint("the key and the fingerprint belong to different API keys: correct one of them"))
            }
            _ => Ok(given),
        }
    })?;
    Ok(Principal::User { id, fingerprint })
}

fn session(profile: &Profile<'_>) -> Result<Principal> {
    profile.require("security_token_file")?.read(|text| {
        let token_file = profile.path(text);
        token(&token_file).map(|_| Principal::Session { token_file })
    })
}

fn token(file: &Path) -> Result<String> {
    let token = read_text(file)?.trim().to_owned();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"') {
        return Err(Error::input(format!("{} holds no session token", file.display())).with_hint(RENEW));
    }
    let expiry = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?.get("exp")?.as_u64()
    };
    match expiry().zip(SystemTime::UNIX_EPOCH.elapsed().ok()) {
        Some((expiry, now)) if expiry <= now.as_secs() => {
            Err(Error::input("the OCI session has expired").with_hint(RENEW))
        }
        _ => Ok(token),
    }
}
